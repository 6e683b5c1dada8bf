"""Decodes large log records in parts, and a part that repeats only once.

A harness sends its tool schemas with every model request, and they are most of its bytes.
"""

from typing import Any

from msgspec import Raw
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue, KeyValueList
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.json.typed import TypedDecoder
from seamgate.otlp.wire import field

WORTH_SPLITTING = range(4 << 10, 1 << 20)
_WORTH_KEEPING = 2 << 10
_MOST_KEPT = 4 << 20
_SECOND_LEVEL = ("body", "kvlistValue", "values", "value", "kvlistValue", "values")


class SplittingDecoder:
    """Safe from any thread: at worst, a race forgets a part or miscounts the bound by one."""

    def __init__(self) -> None:
        self._record = TypedDecoder(LogRecord, camel=True, unread=_SECOND_LEVEL)
        self._pair = TypedDecoder(KeyValue, camel=True)
        # Parts are found by their length, which costs nothing to hash, and then compared.
        self._kept: dict[int, tuple[Raw, bytes]] = {}
        self._kept_bytes = 0

    def decode(self, raw: Raw) -> bytes:
        tree = self._record.tree(raw)
        if not (pairs := _pairs(tree.get("body"))):
            return self._record.serialize(tree)
        del tree["body"]
        body = field(LogRecord.BODY_FIELD_NUMBER, _map([self._outer(pair) for pair in pairs]))
        return self._record.serialize(tree) + body

    def _outer(self, pair: dict[str, Any]) -> bytes:
        if not (parts := _pairs(pair.get("value"))):
            return self._pair.serialize(pair)
        del pair["value"]
        value = field(KeyValue.VALUE_FIELD_NUMBER, _map([self._inner(raw) for raw in parts]))
        return self._pair.serialize(pair) + value

    def _inner(self, raw: Raw) -> bytes:
        size = len(raw)
        if (kept := self._kept.get(size)) and kept[0] == raw:
            return kept[1]
        data = self._pair.decode(raw)
        # Only structure is slow to decode, and only structure shrinks as protobuf.
        if size >= _WORTH_KEEPING and len(data) < 0.85 * size:
            if self._kept_bytes > _MOST_KEPT:
                self._kept, self._kept_bytes = {}, 0
            self._kept[size] = raw.copy(), data
            self._kept_bytes += size + len(data)
        return data


def _pairs(value: dict[str, Any] | None) -> Any:
    return value and value.get("kvlistValue", {}).get("values")


def _map(pairs: list[bytes]) -> bytes:
    framed = [field(KeyValueList.VALUES_FIELD_NUMBER, pair) for pair in pairs]
    return field(AnyValue.KVLIST_VALUE_FIELD_NUMBER, *framed)
