import json
import math

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.batch import Encoding, Signal
from seamgate.otlp.codec import decode, encode
from seamgate.otlp.errors import MAX_JSON_VALUES, MAX_NESTING, MAX_RECORDS, Invalid, TooLarge
from tests.support.records import any_value, plain

GOOD = b'{"body":{"stringValue":"good"}}'


def read(*records):
    body = b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[%b]}]}]}' % b",".join(records)
    return decode(Signal.LOGS, Encoding.JSON, body)


def body_of(value):
    """As an upstream with a default parser sees it."""
    request = encode(read(b'{"body":%b}' % value), Encoding.PROTOBUF)
    scope = ExportLogsServiceRequest.FromString(request).resource_logs[0].scope_logs[0]
    return plain(scope.log_records[0].body)


def nested(depth, inside=b'{"stringValue":"core"}'):
    return b'{"kvlistValue":{"values":[{"key":"k","value":' * depth + inside + b"}]}}" * depth


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (b'{"intValue":7}', 7),
        (b'{"intValue":"-9223372036854775808"}', -(2**63)),
        (b'{"intValue":1e3}', 1000),
        (b'{"intValue":1e+21}', 1e21),
        (b'{"intValue":9223372036854775808}', 2.0**63),
        (b'{"intValue":"9223372036854775808"}', 2.0**63),
        (b'{"intValue":1%b}' % (b"0" * 400), math.inf),
        (b'{"doubleValue":"1.5"}', 1.5),
        (b'{"doubleValue":2}', 2.0),
        (b'{"doubleValue":"-Infinity"}', -math.inf),
        (b'{"bytesValue":"AAH/"}', b"\x00\x01\xff"),
        (b"{}", None),
        (b"null", None),
        (b'{"doubleValue":null}', None),
        (b'{"string_value":"snake"}', "snake"),
        (b'{"arrayValue":{"values":[{"int_value":1},{"intValue":2}]}}', [1, 2]),
        (b'{"stringValue":"known","future":{"text":"unknown"}}', "known"),
        (b'{"stringValue":"a\\u0000\xe2\x80\xa8b"}', "a\x00\u2028b"),
        (b'{"stringValue":"\\ud83d \\uDE00 \\ud83d\\ude00 \\\\ud83d"}', "\ufffd \ufffd 😀 \\ud83d"),
        (b'{"stringValue":"\\ud83d\\ud83d\\ude00"}', "\ufffd😀"),
        (b'{"stringValue":"a\xffb"}', "a\ufffdb"),
        (b'{"kvlistValue":{"values":[{"key":"\\udc00"}]}}', {"\ufffd": None}),
    ],
)
def test_odd_values_are_forwarded(written, value):
    found = body_of(written)
    assert (type(found), found) == (type(value), value)


@pytest.mark.parametrize("size", [1, 200], ids=["small", "large"])
def test_null_is_absent_without_the_slow_decoder(monkeypatch, size):
    monkeypatch.delattr("seamgate.otlp.json.plain.serialize")
    pairs = b",".join([b'{"key":"k","value":{"doubleValue":null}}'] * size)
    [record] = read(b'{"body":null,"traceId":null,"attributes":[%b]}' % pairs).records
    assert LogRecord.FromString(record.data) == LogRecord(
        attributes=[{"key": "k", "value": {}}] * size
    )


@pytest.mark.parametrize("escaped", [False, True])
def test_a_huge_text_is_read_in_pieces_wherever_they_end(monkeypatch, escaped):
    monkeypatch.setattr("seamgate.otlp.json.typed._HUGE", 0)
    text = 'some text \\ and "quotes" \\u0041\n\x1b[0m with 😀 and 文件 in it' * 100
    for size in range(1, 20):
        monkeypatch.setattr("seamgate.otlp.json.syntax._TEXT_AT_ONCE", size)
        assert body_of(json.dumps(any_value([text]), ensure_ascii=escaped).encode()) == [text]


@pytest.mark.parametrize("depth", [24, 25, 31, 32, 200, MAX_NESTING])
def test_what_is_too_deep_to_parse_becomes_one_json_string(depth):
    value = body_of(nested(depth))
    for level in range(depth):
        assert isinstance(value, str) == (level == 31)
        value = (json.loads(value) if level == 31 else value)["k"]
    assert value == "core"


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 300, 2_000, 20_000])
def test_a_record_past_the_nesting_limit_is_withheld_alone(depth):
    deep = b'{"timeUnixNano":"5","body":%b}' % nested(depth, b'{"stringValue":"]}\\"]"}')
    records = read(GOOD, deep, GOOD).records
    assert [record.withheld for record in records] == [None, "too_deep", None]
    assert LogRecord.FromString(records[1].data) == LogRecord(time_unix_nano=5)


@pytest.mark.parametrize(
    "bad",
    [
        b"7",
        b'{"traceId":"abcd"}',
        b'{"spanId":"not hex, of 16 ch"}',
        b'{"timeUnixNano":"-1"}',
        b'{"severityNumber":"SEVERITY_NUMBER_LOUD"}',
        b'{"attributes":{}}',
        b'{"body":"text"}',
        b'{"body":{"bytesValue":"!"}}',
        b'{"flags":1%b}' % (b"0" * 5000),
    ],
)
def test_a_malformed_record_costs_only_itself(bad):
    assert [record.withheld for record in read(bad, GOOD).records] == ["malformed", None]
    with pytest.raises(Invalid, match="no record in the request is valid"):
        read(bad)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"resourceLogs":"PRIVATE"}',
        b'{"resourceLogs":[{"resource":{"attributes":"PRIVATE"}}]}',
        b'{"resourceLogs":[{"PRIVATE\xff":1,"scopeLogs":7}]}',
        b'{"PRIVATE":' + b"[" * 5000,
        b'{"resourceLogs":[]} PRIVATE',
    ],
)
def test_a_broken_frame_is_refused_without_quoting_it(body):
    with pytest.raises(Invalid) as refusal:
        decode(Signal.LOGS, Encoding.JSON, body)
    assert "PRIVATE" not in str(refusal.value)


@pytest.mark.parametrize("body", [b"{}", b'{"resourceLogs":null}', b'{"resourceLogs":[{}],"x":1}'])
def test_a_request_may_hold_no_record(body):
    assert decode(Signal.LOGS, Encoding.JSON, body).records == []


def test_floods_are_refused():
    with pytest.raises(TooLarge, match="records"):
        read(*[b"{}"] * MAX_RECORDS)
    with pytest.raises(TooLarge, match="JSON values"):
        read(b'{"attributes":[%b{}]}' % (b"{}," * MAX_JSON_VALUES))


def test_commas_in_text_are_no_flood():
    assert len(body_of(b'{"stringValue":"%b"}' % (b"1," * MAX_JSON_VALUES))) == 2 * MAX_JSON_VALUES


def test_a_remembered_part_is_not_mistaken_for_another_of_its_length():
    for name in ("first", "other", "first", "first"):
        tools = [{"name": f"{name}-{n}", "required": [True, n]} for n in range(90)]
        body = {"header": {"tools": tools, "empty": {}}, "reason": name, "none": None}
        written = json.dumps(any_value(body), separators=(",", ":")).encode()
        assert body_of(written) == body
        again = decode(
            Signal.LOGS, Encoding.JSON, encode(read(b'{"body":%b}' % written), Encoding.JSON)
        )
        assert plain(LogRecord.FromString(again.records[0].data).body) == body
