"""Fuzz both OTLP decoders: `python -m tests.fuzz.decoders -max_total_time=120`.

A request is either refused, or gives records that any parser reads and that survive a round trip.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["seamgate"]):
    from seamgate.otlp.batch import Batch, Encoding, Signal
    from seamgate.otlp.codec import decode, encode
    from seamgate.otlp.errors import Malformed, Refusal
    from seamgate.otlp.json import plain
    from seamgate.otlp.signals import SCHEMAS
    from seamgate.processors.gate.config import Gate, GateConfig

from tests.support.records import event, request

GATE = Gate(GateConfig())
KINDS = [(signal, encoding) for signal in Signal for encoding in Encoding]
_SPAN = {"traceId": "ab" * 16, "kind": "SPAN_KIND_SERVER", "links": [{"spanId": "cd" * 8}]}
_POINT = {"count": "3", "sum": "NaN", "bucketCounts": [1, "2"], "exemplars": [{"asInt": -1}]}
SEEDS = {
    Signal.LOGS: request(
        event(1, "feedback/message-put", {"a": [1e21, None, "\ud83d", 2**70]}, content="{}")
    ),
    Signal.TRACES: {"resource_spans": [{"scopeSpans": [{"spans": [_SPAN, {"name": None}]}]}]},
    Signal.METRICS: {
        "resourceMetrics": [
            {"scopeMetrics": [{"metrics": [{"histogram": {"dataPoints": [_POINT]}}]}]}
        ]
    },
}


def check(data):
    if not data:
        return
    signal, encoding = KINDS[data[0] % len(KINDS)]
    try:
        batch = decode(signal, encoding, data[1:])
    except Refusal:
        return
    GATE.identify(batch, "")
    kept = Batch(signal, [record for record in batch.records if not record.withheld])
    SCHEMAS[signal].request.FromString(encode(kept, Encoding.PROTOBUF))
    written = encode(kept, Encoding.JSON)
    assert encode(decode(signal, Encoding.JSON, written), Encoding.JSON) == written
    if encoding is Encoding.JSON and kept.records and len(kept.records) == len(batch.records):
        _check_against_the_plain_decoder(signal, data[1:], written)


def _check_against_the_plain_decoder(signal, body, written):
    try:
        reference = plain.serialize(SCHEMAS[signal].request, plain.parse(body), 0)
    except Malformed:
        return
    expected = encode(decode(signal, Encoding.PROTOBUF, reference), Encoding.JSON)
    assert written == expected or b"\\ud" in body.lower()


def main():
    with tempfile.TemporaryDirectory() as corpus:
        for index, (signal, encoding) in enumerate(KINDS):
            body = json.dumps(SEEDS[signal]).encode()
            if encoding is Encoding.PROTOBUF:
                body = encode(decode(signal, Encoding.JSON, body), encoding)
            Path(corpus, str(index)).write_bytes(bytes([index]) + body)
        atheris.Setup([*sys.argv, f"-artifact_prefix={tempfile.gettempdir()}/", corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
