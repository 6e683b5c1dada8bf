"""Decodes a request header in parts, so that the tool schemas in it are decoded once."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue, KeyValueList
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.json.typed import TypedDecoder
from seamgate.otlp.repeats import WORTH_KEEPING, Repeats
from seamgate.otlp.wire import framing

HEADER_SIZES = range(4 << 10, 1 << 20)
_SECOND_LEVEL = ("body", "kvlistValue", "values", "value", "kvlistValue", "values")


def may_be_header(raw: Raw) -> bool:
    """Either answer decodes the same. Other large records are mostly text, and slower in parts."""
    return b'"header"' in bytes(memoryview(raw)[:1024])


class SplittingDecoder:
    def __init__(self) -> None:
        self._record = TypedDecoder(LogRecord, camel=True, unread=_SECOND_LEVEL)
        self._pair = TypedDecoder(KeyValue, camel=True)
        self._repeats = Repeats[bytes]()

    def decode(self, raw: Raw) -> bytes:
        tree = self._record.tree(raw)
        if not (pairs := _pairs(tree.get("body"))):
            return self._record.serialize(tree)
        del tree["body"]
        body = framing(LogRecord.BODY_FIELD_NUMBER, _map(map(self._outer, pairs)))
        return b"".join([self._record.serialize(tree), *body])

    def _outer(self, pair: dict[str, Any]) -> list[bytes]:
        if not (parts := _pairs(pair.get("value"))):
            return [self._pair.serialize(pair)]
        del pair["value"]
        value = framing(KeyValue.VALUE_FIELD_NUMBER, _map([self._inner(raw)] for raw in parts))
        return [self._pair.serialize(pair), *value]

    def _inner(self, raw: Raw) -> bytes:
        if data := self._repeats.get(raw):
            return data
        data = self._pair.decode(raw)
        # Only structure is slow to decode, and only structure shrinks as protobuf.
        if len(raw) >= WORTH_KEEPING and len(data) < 0.85 * len(raw):
            self._repeats.keep(raw.copy(), data)
        return data


def _pairs(value: dict[str, Any] | None) -> Any:
    return value and value.get("kvlistValue", {}).get("values")


def _map(pairs: Iterable[list[bytes]]) -> list[bytes]:
    pieces: list[bytes] = []
    for pair in pairs:
        pieces += framing(KeyValueList.VALUES_FIELD_NUMBER, pair)
    return framing(AnyValue.KVLIST_VALUE_FIELD_NUMBER, pieces)
