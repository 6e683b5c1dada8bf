"""Writes a request as OTLP/JSON."""

import base64
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from seamgate.otlp import binary
from seamgate.otlp.batch import Batch
from seamgate.otlp.descriptors import ID_SIZES
from seamgate.otlp.repeats import RepeatCache
from seamgate.otlp.signals import SCHEMAS

_WIDE = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)
_LONG_ARRAY = 8


def encode(batch: Batch) -> bytes:
    request = SCHEMAS[batch.signal].request.FromString(binary.encode(batch))
    return msgspec.json.encode(_message(request))


def _message(message: Any) -> dict[str, Any]:
    tree = {}
    for field, value in message.ListFields():
        write = _writer(field)
        tree[field.json_name] = list(map(write, value)) if field.is_repeated else write(value)
    return tree


# Nearly every message is a pair or a value, and these two skip the reflection for them.
def _pair(pair: KeyValue) -> dict[str, Any]:
    return {"key": pair.key, "value": _value(pair.value)}


def _value(value: AnyValue) -> dict[str, Any] | msgspec.Raw:
    if text := value.string_value:
        return {"stringValue": text}
    if value.HasField("kvlist_value"):
        return {"kvlistValue": {"values": list(map(_pair, value.kvlist_value.values))}}
    if len(value.array_value.values) >= _LONG_ARRAY:
        return _long_arrays.of(msgspec.Raw(value.SerializeToString()))
    return _message(value)


def _long_array(data: msgspec.Raw | bytes) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(_message(AnyValue.FromString(bytes(data)))))


_long_arrays = RepeatCache(_long_array)


@cache
def _writer(field: Any) -> Callable[[Any], Any]:
    if field.message_type is KeyValue.DESCRIPTOR:
        return _pair
    if field.message_type:
        return _value if field.message_type is AnyValue.DESCRIPTOR else _message
    if field.type == field.TYPE_BYTES:
        return bytes.hex if field.name in ID_SIZES else lambda data: base64.b64encode(data).decode()
    if field.type == field.TYPE_DOUBLE:
        return _double
    return str if field.cpp_type in _WIDE else lambda value: value


def _double(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
