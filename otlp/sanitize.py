"""Reads what a parser cannot: bad UTF-8 and deep nesting are rewritten, and the rest salvaged."""

import base64
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.errors import MAX_NESTING, Malformed, TooDeep
from seamgate.otlp.wire import field, fields

T = TypeVar("T")

# Parsers stop at 100 messages inside one another, and a map takes three.
_DEEPEST_CONTAINER = 96
_ARRAY, _MAP = AnyValue.ARRAY_VALUE_FIELD_NUMBER, AnyValue.KVLIST_VALUE_FIELD_NUMBER


def sanitize(kind: type[Message], data: memoryview, depth: int) -> Message:
    """Parse a message that stands `depth` levels below the request, so that any parser can."""
    try:
        message = kind.FromString(_sanitized(kind.DESCRIPTOR, data, depth, 0))
    except DecodeError:
        raise Malformed("a field does not match its type") from None
    message.DiscardUnknownFields()
    return message


def salvage(parts: Iterable[T], read: Callable[[T], bytes]) -> bytes:
    """What can be read of a log record, field by field. It says if any had to be dropped."""
    kept, dropped = bytearray(), 0
    for part in parts:
        try:
            kept += read(part)
        except Malformed:
            dropped += 1
    return bytes(kept) + LogRecord(dropped_attributes_count=dropped).SerializeToString()


def _sanitized(descriptor: Any, data: memoryview, depth: int, nesting: int) -> bytes:
    is_value = descriptor is AnyValue.DESCRIPTOR
    pieces: list[bytes | memoryview] = []
    for number, whole, payload in fields(data):
        known = descriptor.fields_by_number.get(number)
        if known is None or payload is None:
            pieces.append(whole)
        elif is_value and number in (_ARRAY, _MAP) and depth > _DEEPEST_CONTAINER:
            text = msgspec.json.encode(_plain(whole, nesting))
            pieces.append(field(AnyValue.STRING_VALUE_FIELD_NUMBER, text))
        elif known.message_type:
            inner = _sanitized(known.message_type, payload, depth + 1, nesting + is_value)
            pieces.append(field(number, inner))
        elif known.type == known.TYPE_STRING:
            pieces.append(field(number, _text(payload).encode()))
        else:
            pieces.append(whole)
    return b"".join(pieces)


def _plain(value: memoryview, nesting: int) -> Any:
    """An `AnyValue` as the plain data that it stands for."""
    plain: Any = None
    for number, whole, payload in fields(value):
        if payload is None or number not in (_ARRAY, _MAP):
            plain = _scalar(whole, plain)
            continue
        if nesting >= MAX_NESTING:
            raise TooDeep(f"maps and arrays nest more than {MAX_NESTING} deep")
        children = [child for n, _, child in fields(payload) if n == 1 and child is not None]
        if number == _ARRAY:
            plain = [_plain(child, nesting + 1) for child in children]
            continue
        plain = {}
        for child in children:
            pair = {n: part for n, _, part in fields(child) if part is not None}
            key = _text(pair.get(KeyValue.KEY_FIELD_NUMBER, child[:0]))
            plain[key] = _plain(pair.get(KeyValue.VALUE_FIELD_NUMBER, child[:0]), nesting + 1)
    return plain


def _scalar(encoded: memoryview, otherwise: Any) -> Any:
    for _, value in sanitize(AnyValue, encoded, 0).ListFields():
        return base64.b64encode(value).decode() if isinstance(value, bytes) else value
    return otherwise


def _text(payload: memoryview) -> str:
    return str(payload, errors="replace")
