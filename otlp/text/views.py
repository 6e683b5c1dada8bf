"""Ways to read OTLP's bytes without building every message in them.

Most are other descriptors, under which the native parser does the walking.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Declared
from google.protobuf.message_factory import GetMessageClass

from seamgate.otlp.descriptors import ID_SIZES, redeclared
from seamgate.otlp.wire import header

MessageClass = Any
"""One of OTLP's message classes."""
Pieces = list[bytes | memoryview]
"""Bytes that are joined only once, so that no level of a large message holds a copy."""

_VARINT, _FIXED_64, _DELIMITED = 0, 1, 2


def is_text(field: Any) -> bool:
    return field.type in (Declared.TYPE_STRING, Declared.TYPE_BYTES) and field.name not in ID_SIZES


def holds_text(field: Any) -> bool:
    return is_text(field) or field.type == Declared.TYPE_MESSAGE


def _holds_attributes(field: Any) -> bool:
    return bool(field.type_name.endswith(".KeyValue") and field.name != "values")


def _leave_serialized(field: Any) -> None:
    field.type = field.TYPE_BYTES
    field.ClearField("type_name")


def _flatten(message: Any, closed: Callable[[Any], bool] = lambda field: False) -> None:
    del message.oneof_decl[:]
    for field in list(message.field):
        field.ClearField("oneof_index")
        field.ClearField("proto3_optional")
        if is_text(field) or closed(field):
            _leave_serialized(field)
            field.label = field.LABEL_REPEATED
        elif holds_text(field):
            field.label = field.LABEL_OPTIONAL
        elif field.name == "int_value":
            field.label = field.LABEL_REPEATED
        else:
            message.field.remove(field)


def _close_lists(message: Any) -> None:
    for field in message.field:
        if is_text(field) or (holds_text(field) and field.label == field.LABEL_REPEATED):
            _leave_serialized(field)


def _close_values(message: Any) -> None:
    for field in message.field:
        if is_text(field) or field.type_name.endswith((".KeyValue", ".AnyValue")):
            if field.type_name.endswith(".AnyValue") and field.label != field.LABEL_REPEATED:
                # An empty value differs from none, and bytes have presence only in a choice.
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"has_{field.name}")
            _leave_serialized(field)


_FLAT_TO_ATTRIBUTES = partial(_flatten, closed=_holds_attributes)
_FLAT_TO_PAIRS = partial(_flatten, closed=lambda field: field.type_name.endswith(".KeyValue"))


def flat(kind: MessageClass) -> Any:
    """Messages are singular and texts repeated, so parsing merges a tree into a few lists."""
    return redeclared(kind, _flatten)


def flat_to_attributes(kind: MessageClass) -> Any:
    """As `flat`, but each attribute stays serialized."""
    return redeclared(kind, _FLAT_TO_ATTRIBUTES)


def flat_to_pairs(kind: MessageClass) -> Any:
    """As `flat`, but each attribute and each member of a map stays serialized."""
    return redeclared(kind, _FLAT_TO_PAIRS)


def shallow(kind: MessageClass) -> Any:
    """Texts are bytes, and so are the elements of lists, so parsing opens one level only."""
    return redeclared(kind, _close_lists)


def outline(kind: MessageClass) -> Any:
    """The message as it is, but texts are bytes, and attributes and the body stay serialized."""
    return redeclared(kind, _close_values)


def element_kind(field: Any) -> MessageClass | None:
    """The class of what a field holds, or `None` for text."""
    return GetMessageClass(field.message_type) if field.message_type else None


def delimited(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Of each field with a length: where it begins, its number, and its payload's start and end.

    The message must be valid. Nothing is checked, and nothing copied.
    """
    while at < end:
        head, tag = at, data[at]
        at += tag > 0x7F
        if tag & 7 == _DELIMITED:
            start, at = (
                (at + 2, at + 2 + size) if (size := data[at + 1]) < 0x80 else payload(data, at)
            )
            yield head, tag >> 3, start, at
        elif tag & 7 == _VARINT:
            at = payload(data, at)[0]
        else:
            at += 9 if tag & 7 == _FIXED_64 else 5


def payload(data: bytes, at: int) -> tuple[int, int]:
    """The start and end of a field's payload, from the last byte of its tag."""
    size, at = data[at + 1], at + 2
    if size > 0x7F:
        size, shift, byte = size & 0x7F, 7, size
        while byte > 0x7F:
            byte = data[at]
            size |= (byte & 0x7F) << shift
            at, shift = at + 1, shift + 7
    return at, at + size


def framed(number: int, pieces: Pieces) -> Pieces:
    return [header(number, sum(map(len, pieces))), *pieces]
