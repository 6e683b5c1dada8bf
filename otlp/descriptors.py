"""Other descriptors for OTLP's bytes, under which the native parser does the walking.

Two are here, for what the schema cannot say: how long a record's ids are, and what it counts as.
"""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric

from seamgate.otlp.errors import Malformed

ID_SIZES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}

Redeclare = Callable[[DescriptorProto], None]

_adding = Lock()


@cache
def redeclared(kind: Any, redeclare: Redeclare) -> Any:
    """The class of one of OTLP's messages, once `redeclare` has changed every message type."""
    with _adding:
        _add(kind.DESCRIPTOR.file, redeclare)
        return GetMessageClass(_pool(redeclare).FindMessageTypeByName(kind.DESCRIPTOR.full_name))


@cache
def _pool(redeclare: Redeclare) -> DescriptorPool:
    return DescriptorPool()


@cache
def _add(file: Any, redeclare: Redeclare) -> None:
    for dependency in file.dependencies:
        _add(dependency, redeclare)
    declared = FileDescriptorProto.FromString(file.serialized_pb)
    messages = list(declared.message_type)
    for message in messages:
        messages += message.nested_type
        redeclare(message)
    _pool(redeclare).Add(declared)


def check_id(size: int, name: str) -> None:
    if size and size != ID_SIZES[name]:
        raise Malformed(f"{name} is not {ID_SIZES[name]} bytes long")


def check_ids(record: Message) -> None:
    Merged(type(record), record.SerializeToString()).check_ids()


class Merged:
    """A record or request, parsed so that all the elements of a list merge into one.

    However large it is, only a few messages are left to look at.
    """

    def __init__(self, kind: Any, data: bytes) -> None:
        self._message = redeclared(kind, _merge_lists).FromString(data)

    def check_ids(self) -> None:
        messages = [self._message]
        for message in messages:
            for name in _ways_to_ids(message.DESCRIPTOR):
                if name in ID_SIZES:
                    for size in set(map(len, getattr(message, name)[:])):
                        check_id(size, name)
                elif message.HasField(name):
                    messages.append(getattr(message, name))

    def has_unknown_fields(self) -> bool:
        size = self._message.ByteSize()
        self._message.DiscardUnknownFields()
        return bool(self._message.ByteSize() < size)


@cache
def _ways_to_ids(descriptor: Any) -> list[str]:
    """The fields that are ids, or have one below them. A value, which may hold itself, has none."""
    return [
        field.name
        for field in descriptor.fields
        if field.name in ID_SIZES
        or ((inner := field.message_type) and inner.name != "AnyValue" and _ways_to_ids(inner))
    ]


def _merge_lists(message: Any) -> None:
    del message.oneof_decl[:]
    for field in message.field:
        field.ClearField("oneof_index")
        field.ClearField("proto3_optional")
        is_packed = field.label == field.LABEL_REPEATED and field.type != field.TYPE_MESSAGE
        if is_packed or field.type == field.TYPE_STRING:
            field.type = field.TYPE_BYTES
        field.label = field.LABEL_REPEATED if field.name in ID_SIZES else field.LABEL_OPTIONAL


def count_points(metric: bytes) -> int:
    parsed = redeclared(Metric, _unread_points).FromString(metric)
    kind = parsed.WhichOneof("data")
    # A metric with no points still counts as one, so that the counters account for every record.
    return (kind and len(getattr(parsed, kind).data_points)) or 1


def _unread_points(message: Any) -> None:
    for field in message.field:
        if field.name == "data_points":
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")
