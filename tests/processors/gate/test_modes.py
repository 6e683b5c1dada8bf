import json
import logging

import pytest

from seamgate.processors.gate.config import DISABLED_NOTICE
from tests.support.records import OPS, event, feedback, message, request, shutdown

SPAN = {"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "tool call"}]}]}]}
METRIC = {
    "resourceMetrics": [
        {"scopeMetrics": [{"metrics": [{"name": "tokens", "sum": {"dataPoints": [{}, {}]}}]}]}
    ]
}


def send_everything(gateway):
    gateway.send(shutdown(ms=-5), message(0), feedback(1), message(2), message(3, scope="other"))
    assert gateway.post(SPAN, "/v1/traces")[0] == gateway.post(METRIC, "/v1/metrics")[0] == 200
    return gateway.drain()


def test_full_sends_everything(start, collector):
    status = send_everything(start("FULL"))
    assert sorted(collector.seqs(), key=str) == [0, 1, 2, 3, None]
    assert {received.signal for received in collector.accepted} == {"logs", "traces", "metrics"}
    assert (status.sent, status.held, status.dropped) == (8, 0, {})


def test_feedback_only_sends_the_prefix_and_counts_the_rest(start, collector):
    status = send_everything(start("FEEDBACK_ONLY"))
    assert collector.seqs() == [0, 1]
    assert {received.signal for received in collector.attempts} == {"logs"}
    assert (status.sent, status.released, status.held) == (2, 2, 1)
    assert status.dropped == {
        "ops": 1,
        "no_session": 2,
        "metrics_need_full_mode": 2,
    }


def test_disabled_answers_and_keeps_nothing(start, collector, caplog):
    gateway = start("DISABLED", exporter={"endpoint": "${env:NEVER_SET_ANYWHERE}"})
    with caplog.at_level(logging.WARNING):
        send_everything(gateway)
    gateway.stop()
    assert not collector.attempts
    assert not gateway.directory.exists()
    assert caplog.messages == [DISABLED_NOTICE]
    assert DISABLED_NOTICE == (
        "session telemetry is DISABLED; nothing will be shared and this feedback remains local"
    )


@pytest.mark.parametrize("mode", ["FULL", "FEEDBACK_ONLY"])
def test_a_resend_is_dropped_but_a_reused_seq_is_not(start, collector, mode):
    gateway = start(mode)
    gateway.send(message(0), message(0), feedback(1))
    gateway.send(message(0), feedback(1))
    assert gateway.drain().dropped == {"duplicate": 3}
    assert collector.seqs() == [0, 1]
    gateway.send(message(0, ms=500))
    assert gateway.drain().dropped == {"duplicate": 3}


def test_ops_records_are_never_duplicates(start, collector):
    gateway = start("FULL")
    gateway.send(shutdown(ms=5), shutdown(ms=5))
    gateway.drain()
    assert [log.scope for log in collector.logs()] == [OPS, OPS]


def test_a_record_arrives_as_it_was_sent(start, collector):
    gateway = start("FULL", exporter={"encoding": "json"})
    record = event(0, "tool/result", {"n": 1.5, "ok": True, "none": None, "list": ["a", 2.0]})
    record.extra = {"traceId": "ab" * 16, "spanId": "cd" * 8, "flags": 1, "eventName": "result"}
    sent = request(record)
    scope = sent["resourceLogs"][0]["scopeLogs"][0]
    scope["logRecords"][0]["attributes"][2]["value"] = {"intValue": "0"}
    scope["scope"]["version"], scope["schemaUrl"] = "0.1.0", "https://example.com/1"
    gateway.post(sent)
    gateway.drain()
    assert json.loads(collector.accepted[0].body) == sent


def test_a_bad_record_is_withheld_alone(gateway, collector):
    bad = message(1)
    bad.extra = {"severityNumber": {"not": "a number"}}
    status, body = gateway.post(request(message(0), bad, feedback(2)))
    assert (status, json.loads(body)["partialSuccess"]["rejectedLogRecords"]) == (200, "1")
    assert gateway.drain().dropped == {"malformed": 1}
    assert collector.seqs() == [0, 2]
