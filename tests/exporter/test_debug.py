import json

from seamgate.exporter.protocol import Delivered
from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.signals import SCHEMAS

HOSTILE = "你好\x1b[2J\x9b\u202e\nlogs: 9 records"


def test_basic_shows_no_text(exporter, capfd):
    assert type(exporter("debug")()) is Delivered
    assert capfd.readouterr() == ("", "logs: 2 records\n")


def test_normal_shows_each_record_on_one_harmless_line(exporter, logs, capfd):
    send = exporter("debug", verbosity="Normal", use_internal_logger=False)
    send(logs(HOSTILE))
    value = {"array_value": {"values": [{"int_value": 1}, {}]}}
    span = SCHEMAS[Signal.TRACES].record(name="call", attributes=[{"key": "n", "value": value}])
    send(Batch(Signal.TRACES, [Record(Envelope(b"", b""), span.SerializeToString())]))
    assert capfd.readouterr().out.splitlines() == [
        "logs: 1 record",
        r"  你好\u001b[2J\u009b\u202e\nlogs: 9 records",
        "traces: 1 record",
        "  call n=[1, null]",
    ]


def test_detailed_shows_the_whole_request_harmlessly(exporter, logs, capfd):
    exporter("debug", verbosity="detailed")(logs(HOSTILE))
    _, *lines = capfd.readouterr().err.splitlines()
    assert all(line.isprintable() for line in lines)
    [record] = json.loads("".join(lines))["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    assert record["body"] == {"stringValue": HOSTILE}
