"""Between OTLP's values and Python's."""

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

Value = str | bytes | bool | int | float | list["Value"] | dict[str, "Value"] | None

_SCALARS = (
    (str, "string_value"),
    (bytes, "bytes_value"),
    (bool, "bool_value"),
    (int, "int_value"),
    (float, "double_value"),
)


def read(value: AnyValue) -> Value:
    match value.WhichOneof("value"):
        case None:
            return None
        case "kvlist_value":
            return read_map(value.kvlist_value.values)
        case "array_value":
            return [read(element) for element in value.array_value.values]
        case choice:
            scalar: Value = getattr(value, choice)
            return scalar


def read_map(pairs: Iterable[KeyValue]) -> dict[str, Value]:
    return {pair.key: read(pair.value) for pair in pairs}


def write(value: object, into: AnyValue) -> None:
    into.SetInParent()
    if isinstance(value, Mapping):
        into.kvlist_value.SetInParent()
        write_map(value, into.kvlist_value.values)
    elif isinstance(value, list | tuple):
        into.array_value.SetInParent()
        for element in value:
            write(element, into.array_value.values.add())
    elif value is not None:
        choice = next((name for kind, name in _SCALARS if isinstance(value, kind)), None)
        if choice is None:
            raise TypeError("OTLP has no such value")
        setattr(into, choice, value)


def write_map(values: Mapping[str, object], into: Any) -> None:
    for key, value in values.items():
        write(value, into.add(key=key).value)
