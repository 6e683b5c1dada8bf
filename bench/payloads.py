"""Events as the gzipped requests that a sender would post."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any
from uuid import uuid4

import msgspec
from isal import igzip

from bench.text import MARK
from bench.transcripts import Event, Json
from seamgate.client.provider import LEDGER_SCOPE, OPS_SCOPE
from seamgate.otlp import codec
from seamgate.otlp.batch import Encoding, Signal


@dataclass(frozen=True)
class Payload:
    signal: Signal
    encoding: Encoding
    gzipped: bytes
    size: int
    records: int
    secrets: int


def payloads(
    events: Iterator[Event],
    records: int,
    batch: int = 512,
    signal: Signal = Signal.LOGS,
    encoding: Encoding = Encoding.JSON,
) -> Iterator[Payload]:
    for done in range(0, records, batch):
        taken = list(islice(events, min(batch, records - done)))
        body = msgspec.json.encode(_request(taken, signal))
        if encoding is Encoding.PROTOBUF:
            body = codec.encode(codec.decode(signal, Encoding.JSON, body), encoding)
        secrets = body.count(MARK.encode())
        yield Payload(signal, encoding, igzip.compress(body), len(body), len(taken), secrets)


def _request(events: list[Event], signal: Signal) -> Json:
    plural, field, render = _SHAPES[signal]
    scopes: dict[str, list[Json]] = {}
    for event in events:
        scope = OPS_SCOPE if "telemetry.op" in event.attributes else LEDGER_SCOPE
        scopes.setdefault(scope, []).append(render(event, str(time.time_ns())))
    who = {"service.name": "deepseek-harness", "service.version": "0.1.0", "user.id": "bench"}
    resource = {
        "resource": {"attributes": _pairs(who), "droppedAttributesCount": 0},
        f"scope{plural}": [
            {"scope": {"name": name, "version": "0.1.0"}, field: records}
            for name, records in scopes.items()
        ],
    }
    return {f"resource{plural}": [resource]}


def _log_record(event: Event, now: str) -> Json:
    return {
        "timeUnixNano": now,
        "observedTimeUnixNano": now,
        "severityNumber": 9,
        "severityText": "INFO",
        "body": _value(event.body),
        "attributes": _pairs(event.attributes),
        "droppedAttributesCount": 0,
    }


def _span(event: Event, now: str) -> Json:
    return {
        "traceId": uuid4().hex,
        "spanId": uuid4().hex[:16],
        "name": event.attributes.get("event.type", "shutdown"),
        "startTimeUnixNano": now,
        "endTimeUnixNano": now,
        # As instrumentations write it. The Collector does not look into a span's nested maps.
        "attributes": _pairs(event.attributes | {"data": msgspec.json.encode(event.body).decode()}),
    }


def _metric(event: Event, now: str) -> Json:
    labels = event.attributes | {"title": event.body.get("title", "")}
    point = {"timeUnixNano": now, "asInt": "1", "attributes": _pairs(labels)}
    return {"name": "harness.events", "sum": {"aggregationTemporality": 1, "dataPoints": [point]}}


_SHAPES = {
    Signal.LOGS: ("Logs", "logRecords", _log_record),
    Signal.TRACES: ("Spans", "spans", _span),
    Signal.METRICS: ("Metrics", "metrics", _metric),
}
_SCALARS = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}


def _value(value: Any) -> Json:
    if kind := _SCALARS.get(type(value)):
        return {kind: value}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {} if value is None else {"kvlistValue": {"values": _pairs(value)}}


def _pairs(values: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in values.items()]
