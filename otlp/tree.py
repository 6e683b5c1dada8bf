"""A record as plain dicts and lists, with nothing left out."""

import base64
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from seamgate.otlp.batch import Envelope, Signal
from seamgate.otlp.descriptors import ID_SIZES
from seamgate.otlp.signals import SCHEMAS

Tree = dict[str, Any]

# Tool definitions make a few bodies large, and the harness repeats those word for word.
_LARGE = range(16 << 10, 1 << 20)


def record_tree(data: bytes, signal: Signal) -> Tree:
    """The fields by their names in OTLP's protobuf. Records may share a body, so change none."""
    return _message(SCHEMAS[signal].record.FromString(data))


@lru_cache(8)
def envelope_tree(envelope: Envelope, signal: Signal) -> Tree:
    resource = _message(SCHEMAS[signal].resource.FromString(envelope.resource))
    scope = _message(SCHEMAS[signal].scope.FromString(envelope.scope))
    return {
        "resource": resource.pop("resource", {}) | resource,
        "scope": scope.pop("scope", {}) | scope,
    }


def members(pairs: Iterable[tuple[str, Any]]) -> Tree:
    """A key that is repeated gets a number, since every one of its values would leave."""
    tree: Tree = {}
    for number, (key, value) in enumerate(pairs, 1):
        while key in tree:
            key = f"{key}#{number}"
        tree[key] = value
    return tree


def _message(message: Any) -> Tree:
    tree: Tree = {}
    for field, value in message.ListFields():
        name = field.name
        if name == "attributes":
            tree[name] = _pairs(value)
        elif name == "body":
            data = value.SerializeToString()
            tree[name] = _large(data) if len(data) in _LARGE else _value(value)
        elif field.message_type:
            tree[name] = list(map(_message, value)) if field.is_repeated else _message(value)
        elif name in ID_SIZES:
            tree[name] = value.hex()
        else:
            tree[name] = list(value) if field.is_repeated else value
    return tree


@lru_cache(4)
def _large(data: bytes) -> Any:
    return _value(AnyValue.FromString(data))


def _pairs(pairs: Any) -> Tree:
    tree = {pair.key: _value(pair.value) for pair in pairs[:]}
    if len(tree) == len(pairs):
        return tree
    return members((pair.key, _value(pair.value)) for pair in pairs)


def _value(value: Any) -> Any:
    if text := value.string_value:
        return text
    match value.WhichOneof("value"):
        case None:
            return None
        case "kvlist_value":
            return _pairs(value.kvlist_value.values)
        case "array_value":
            return list(map(_value, value.array_value.values[:]))
        case "bytes_value":
            return _bytes(value.bytes_value)
        case "double_value" if not math.isfinite(value.double_value):
            return str(value.double_value)
        case choice:
            return getattr(value, choice)


def _bytes(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"base64:{base64.b64encode(data).decode()}"
