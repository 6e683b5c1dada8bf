import json

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from seamgate.otlp.batch import Encoding, Signal
from seamgate.otlp.codec import decode, encode, largest_record
from seamgate.otlp.errors import MAX_NESTING, MAX_RECORDS, Invalid, TooLarge
from seamgate.otlp.wire import field
from tests.support.records import plain

UNKNOWN = field(15, b"PRIVATE")
GOOD = LogRecord(body={"string_value": "good"}).SerializeToString()


def read(*records, signal=Signal.LOGS):
    scope = field(2, field(1, UNKNOWN), UNKNOWN, *(field(2, record) for record in records))
    return decode(signal, Encoding.PROTOBUF, field(1, field(1, UNKNOWN), scope, UNKNOWN) + UNKNOWN)


def bodies(batch):
    request = ExportLogsServiceRequest.FromString(encode(batch, Encoding.PROTOBUF))
    return [plain(record.body) for record in request.resource_logs[0].scope_logs[0].log_records]


def nested(depth):
    value = field(7, b"\xff")
    for _ in range(depth):
        value = field(5, field(1, value))
    return field(5, value)


@pytest.mark.parametrize("neighbour", [GOOD, field(3, b"\xff")], ids=["whole", "one by one"])
def test_unknown_fields_cannot_carry_text_past_redaction(neighbour):
    batch = read(field(5, field(1, b"known"), UNKNOWN) + UNKNOWN, neighbour)
    assert bodies(batch)[0] == "known"
    assert b"PRIVATE" not in encode(batch, Encoding.PROTOBUF)


def test_bad_utf8_is_replaced():
    assert bodies(read(field(5, field(1, b"a\xed\xa0b")), GOOD)) == ["a\ufffd\ufffdb", "good"]


def test_what_is_too_deep_to_parse_becomes_one_json_string():
    value, depth = bodies(read(nested(MAX_NESTING)))[0], 0
    while value != "/w==":
        value, depth = (json.loads(value) if isinstance(value, str) else value)[0], depth + 1
    assert depth == MAX_NESTING


@pytest.mark.parametrize(
    ("signal", "bad", "reason"),
    [
        (Signal.LOGS, nested(MAX_NESTING + 1), "too_deep"),
        (Signal.LOGS, field(5, b"\x0a\x7f"), "malformed"),
        (Signal.LOGS, LogRecord(trace_id=b"PRIVATE").SerializeToString(), "malformed"),
        (Signal.TRACES, Span(parent_span_id=b"short").SerializeToString(), "malformed"),
        (Signal.TRACES, Span(links=[{"span_id": b"short"}]).SerializeToString(), "malformed"),
        (
            Signal.METRICS,
            Metric(sum={"data_points": [{"exemplars": [{"trace_id": b"x"}]}]}).SerializeToString(),
            "malformed",
        ),
    ],
)
def test_a_bad_record_costs_only_itself(signal, bad, reason):
    assert [each.withheld for each in read(b"", bad, signal=signal).records] == [None, reason]


@pytest.mark.parametrize("bad", [b"", field(2, field(5, b"\x0a\x7f"))], ids=["valid", "faulty"])
def test_a_request_is_read_the_same_in_pieces_of_any_size(monkeypatch, bad):
    def part(name, children):
        return b"".join(
            [*(field(2, child) for child in children), field(3, name.encode()), UNKNOWN]
        )

    records = [LogRecord(time_unix_nano=n + 1).SerializeToString() + UNKNOWN for n in range(5)]
    scopes = [part(f"scope {n}", records[:n]) + bad * (n == 2) for n in range(6)]
    body = b"".join(field(1, part(f"resource {n}", scopes[n:])) for n in range(7))
    whole = decode(Signal.LOGS, Encoding.PROTOBUF, body)
    assert len(whole.records) == 70 + 3 * bool(bad)
    assert len({record.envelope for record in whole.records}) == 20
    # The limit is met exactly, so nothing may be counted twice.
    parts = len(whole.records) + 21 + 7
    for size in (0, 30, 100, 300, 1000, len(body)):
        monkeypatch.setattr("seamgate.otlp.binary._WHOLE_UP_TO", size)
        monkeypatch.setattr("seamgate.otlp.errors.MAX_RECORDS", parts)
        assert decode(Signal.LOGS, Encoding.PROTOBUF, body) == whole
        monkeypatch.setattr("seamgate.otlp.errors.MAX_RECORDS", parts - 1)
        with pytest.raises(TooLarge):
            decode(Signal.LOGS, Encoding.PROTOBUF, body)


def test_the_largest_record_or_envelope_is_found_among_small_ones():
    small, large = field(2, GOOD) * 10_000, field(3, bytes(100_000))
    for resource in (field(2, small, field(2, large)), field(2, small, large), large):
        body = field(1, field(2, small)) + field(1, resource)
        assert largest_record(Signal.LOGS, Encoding.PROTOBUF, body) == len(large)


@pytest.mark.parametrize("body", [b"\x0a\x7f", b"\x00", b"PRIVATE text", b'{"resourceLogs":[]}'])
def test_a_broken_frame_is_refused(body):
    with pytest.raises(Invalid, match="not OTLP protobuf"):
        decode(Signal.LOGS, Encoding.PROTOBUF, body)


@pytest.mark.parametrize("count", [MAX_RECORDS, 10 * MAX_RECORDS])
def test_a_flood_of_records_is_refused(count):
    with pytest.raises(TooLarge):
        decode(Signal.LOGS, Encoding.PROTOBUF, field(1, field(2, b"\x12\x00" * count)))
