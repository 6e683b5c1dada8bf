"""Other descriptors for OTLP's bytes, under which the native parser does the walking."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Declared
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from seamgate.otlp.shape import ID_SIZES
from seamgate.otlp.signals import SCHEMAS

Kind = Any
"""One of OTLP's message classes."""


def is_text(field: Any) -> bool:
    return field.type in (Declared.TYPE_STRING, Declared.TYPE_BYTES) and field.name not in ID_SIZES


def holds_text(field: Any) -> bool:
    return is_text(field) or field.type == Declared.TYPE_MESSAGE


def _derive(redeclare: Callable[[Any], None]) -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    files = [schema.record.DESCRIPTOR.file for schema in SCHEMAS.values()]
    for file in dict.fromkeys([*(shared for own in files for shared in own.dependencies), *files]):
        declared = FileDescriptorProto.FromString(file.serialized_pb)
        messages = list(declared.message_type)
        for message in messages:
            messages += message.nested_type
            redeclare(message)
        pool.Add(declared)
    return pool


def _flatten(message: Any) -> None:
    del message.oneof_decl[:]
    for field in list(message.field):
        field.ClearField("oneof_index")
        field.ClearField("proto3_optional")
        if is_text(field):
            field.type, field.label = field.TYPE_BYTES, field.LABEL_REPEATED
        elif holds_text(field):
            field.label = field.LABEL_OPTIONAL
        else:
            message.field.remove(field)


def _close(message: Any) -> None:
    for field in message.field:
        if is_text(field) or (holds_text(field) and field.label == field.LABEL_REPEATED):
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")


_FLAT, _SHALLOW = _derive(_flatten), _derive(_close)


@cache
def flat(kind: Kind) -> Any:
    """Messages are singular and texts repeated, so parsing merges a tree into a few lists."""
    return GetMessageClass(_FLAT.FindMessageTypeByName(kind.DESCRIPTOR.full_name))


@cache
def shallow(kind: Kind) -> Any:
    """Texts are bytes, and so are the elements of lists, so parsing opens one level only."""
    return GetMessageClass(_SHALLOW.FindMessageTypeByName(kind.DESCRIPTOR.full_name))


def element_kind(field: Any) -> Kind | None:
    """The class of what a field holds, or `None` for text."""
    return GetMessageClass(field.message_type) if field.message_type else None
