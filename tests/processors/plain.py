"""Runs processors on records that are written as plain Python data."""

import json
import re
from types import SimpleNamespace

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.processors import values
from seamgate.processors.chain import Chain, Context
from seamgate.processors.config import PROCESSOR_TYPES

CONTEXT = Context(
    hash_key=b"this installation's own key",
    known_secrets=(),
)


def chain(blocks, context=CONTEXT):
    kinds = {name: PROCESSOR_TYPES[name.partition("/")[0]] for name in blocks}
    return Chain({name: kinds[name](**block) for name, block in blocks.items()}, context)


def seam(context=CONTEXT, **block):
    return chain({"seam_redaction": block}, context)


def envelope(resource=None, scope="harness"):
    around = ResourceLogs()
    values.write_map(resource or {}, around.resource.attributes)
    return Envelope(
        around.SerializeToString(), ScopeLogs(scope={"name": scope}).SerializeToString()
    )


def log(
    body=None, attributes=None, *, event="user/message", resource=None, profile="dsh", **fields
):
    message = LogRecord(**fields)
    if body is not None:
        values.write(body, message.body)
    values.write_map(attributes or {}, message.attributes)
    return Record(
        envelope(resource), message.SerializeToString(), event_type=event, profile=profile
    )


def log_in_json(body, attributes=None, *, event="user/message"):
    """The same event as later harness releases send it."""
    content = json.dumps({"type": event, "seq": 3, "time": 17, "data": body}, separators=(",", ":"))
    return log("session-log", {**(attributes or {}), "content": content}, event=event)


def span(name, attributes=None, *, events=(), resource=None, profile="genai", **fields):
    """`events` are pairs of a name and attributes."""
    message = Span(name=name, **fields)
    values.write_map(attributes or {}, message.attributes)
    for event, its_attributes in events:
        values.write_map(its_attributes, message.events.add(name=event).attributes)
    return Record(envelope(resource), message.SerializeToString(), profile=profile)


def metric(*points, exemplar=None, resource=None, profile="genai", **fields):
    """A sum, with a data point for each set of attributes."""
    message = Metric(**{"name": "tokens"} | fields)
    for attributes in points:
        values.write_map(attributes, (point := message.sum.data_points.add(as_int=1)).attributes)
        if exemplar:
            values.write_map(exemplar, point.exemplars.add().filtered_attributes)
    return Record(envelope(resource), message.SerializeToString(), profile=profile)


def run_span(processors, record):
    processors.process(Batch(Signal.TRACES, [record]))
    message = Span.FromString(record.data)
    return SimpleNamespace(message=message, attributes=values.read_map(message.attributes))


def series(processors, *records):
    """The attributes of each data point, with those of its resource."""
    processors.process(Batch(Signal.METRICS, list(records)))
    return [
        values.read_map([*resource.attributes, *point.attributes])
        for record in records
        for resource in [ResourceLogs.FromString(record.envelope.resource).resource]
        for point in Metric.FromString(record.data).sum.data_points
    ]


def is_hash(text, rule):
    return re.fullmatch(rf"\[REDACTED:{rule}:[0-9a-f]{{16}}\]", text) is not None


def read(record):
    message = LogRecord.FromString(record.data)
    attributes = values.read_map(message.attributes)
    assert len(attributes) == len(message.attributes)
    body = values.read(message.body)
    if str(attributes.get("content")).startswith('{"type"'):
        body = json.loads(attributes["content"]).get("data")
    resource = ResourceLogs.FromString(record.envelope.resource).resource
    return SimpleNamespace(
        body=body,
        attributes=attributes,
        resource=values.read_map(resource.attributes),
        scope=ScopeLogs.FromString(record.envelope.scope).scope.name,
        message=message,
        findings=record.findings,
        withheld=record.withheld,
        secrets=record.secrets,
    )


def run(processors, *records):
    processors.process(Batch(Signal.LOGS, list(records)))
    return [read(record) for record in records]


def redact(processors, record):
    """What a record becomes, having checked that a second pass leaves it so."""
    (result,) = run(processors, record)
    again = Record(
        record.envelope, record.data, event_type=record.event_type, profile=record.profile
    )
    if not record.withheld:
        run(processors, again)
        assert (again.data, again.envelope, again.findings) == (record.data, record.envelope, None)
    return result
