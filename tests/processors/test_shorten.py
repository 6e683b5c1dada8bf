import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.processors.shorten import Shortener
from seamgate.profiles.model import built_in
from tests.support import records
from tests.support.records import export, metric

CUT = re.compile(r"(.*)\[TRUNCATED:(\d+) bytes]", re.S)


def pairs(attributes):
    return [{"key": key, "value": {"string_value": text}} for key, text in attributes.items()]


def shortened(most, message, signal=Signal.LOGS):
    batch = Batch(signal, [Record(Envelope(b"", b""), message.SerializeToString())])
    count = Shortener(most, built_in().values()).shorten(batch)
    after = type(message).FromString(batch.records[0].data)
    assert count == (after != message)
    return after, {pair.key: pair.value.string_value for pair in after.attributes}


def test_the_longest_texts_are_cut_and_no_more_than_it_takes():
    texts = {"long": "a" * 91_000, "longer": "b" * 200_000, "short": "c" * 2000}
    record, after = shortened(65_536, LogRecord(attributes=pairs(texts)))
    assert 64_000 < record.ByteSize() <= 65_536
    assert after["short"] == texts["short"]
    for key in ("long", "longer"):
        kept, missing = CUT.fullmatch(after[key]).groups()
        assert len(kept) + int(missing) == len(texts[key])


def test_a_record_that_fits_is_untouched():
    record = LogRecord(body={"string_value": "a" * 1000})
    assert shortened(record.ByteSize(), record)[0] == record


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["a", "é", "😀", "[REDACTED:email]"]), min_size=1),
    st.integers(256, 300),
)
def test_no_character_and_no_marker_is_split(pieces, most):
    text = "".join(pieces) * 300
    record, _ = shortened(most, LogRecord(body={"string_value": text}))
    kept = CUT.fullmatch(record.body.string_value)[1]
    assert record.ByteSize() <= most
    assert text.startswith(kept)
    assert "[" not in kept.replace("[REDACTED:email]", "")


def test_json_stays_valid_in_a_spans_events_too():
    messages = json.dumps([{"role": "user", "content": 'a "line"\n' * 5000}])
    span = Span(name="chat", events=[{"attributes": pairs({"messages": messages})}])
    span, _ = shortened(2000, span, Signal.TRACES)
    [message] = json.loads(span.events[0].attributes[0].value.string_value)
    assert 1900 < span.ByteSize() <= 2000
    assert message["role"] == "user"
    assert CUT.fullmatch(message["content"])


def test_json_of_many_small_values_is_cut_as_text():
    record, after = shortened(1000, LogRecord(attributes=pairs({"rows": str(list(range(5000)))})))
    assert record.ByteSize() <= 1000
    assert CUT.fullmatch(after["rows"])


def test_a_record_of_many_small_fields_loses_the_ends_of_its_lists():
    texts = {f"key.{number}": "value" for number in range(900)} | {"session.id": "s-1"}
    body = {"array_value": {"values": [{"int_value": number} for number in range(900)]}}
    record, after = shortened(2000, LogRecord(body=body, attributes=pairs(texts)))
    assert 1900 < record.ByteSize() <= 2000
    assert (after["session.id"], len(after) + record.dropped_attributes_count) == ("s-1", 901)
    *kept, mark = record.body.array_value.values
    assert mark.string_value == f"[TRUNCATED:{900 - len(kept)} entries]"


def test_what_the_next_gate_reads_stays_whole():
    session = "s" * 300
    for filling in ("text " * 2000, list(range(5000))):
        event = {"type": "feedback/record", "seq": 7, "data": {"sessionId": session, "x": filling}}
        texts = {"session.id": session, "content": json.dumps(event)}
        record, after = shortened(900, LogRecord(attributes=pairs(texts)))
        kept = json.loads(after["content"])
        assert record.ByteSize() <= 900
        assert (after["session.id"], kept["data"]["sessionId"], kept["seq"]) == (
            session,
            session,
            7,
        )


@pytest.mark.parametrize("description", ["Tokens used.", "word " * 900], ids=["short", "long"])
def test_a_metric_of_many_points_is_divided_and_keeps_every_series(start, collector, description):
    sent = metric("tokens") | {"description": description}
    sent["sum"]["dataPoints"] = [
        {"asInt": n, "attributes": records.pairs({"model": f"model-{n}"})} for n in range(500)
    ]
    gateway = start(exporter={"max_record_bytes": 1000})
    gateway.post(*export(sent))
    status = gateway.drain().exporters["otlp_http"]
    [received] = collector.accepted
    parts = received.message.resource_metrics[0].scope_metrics[0].metrics
    assert max(it.ByteSize() for it in parts) <= 1000
    assert {(it.name, it.sum.aggregation_temporality) for it in parts} == {("tokens", 1)}
    points = [point for it in parts for point in it.sum.data_points]
    assert [(it.as_int, it.attributes[0].value.string_value) for it in points] == [
        (n, f"model-{n}") for n in range(500)
    ]
    assert (status.sent, status.shortened) == (500, 500 * (len(description) > 500))
