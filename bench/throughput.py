"""Records per CPU-second and per second, from the first request to the last arrival."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from bench import text
from bench.options import Options, Row
from bench.payloads import Payload, payloads
from bench.subjects import TEN_PATTERNS, Subject, collector, gateway
from bench.transcripts import Json, as_strings, short_sessions
from seamgate.otlp.batch import Encoding, Signal

JSON, PROTOBUF = Encoding.JSON, Encoding.PROTOBUF


@dataclass(frozen=True)
class Case:
    name: str
    writer: type[text.Writer] = text.Writer
    encoding: Encoding = JSON
    records: int = 40_960
    batch: int = 512
    signal: Signal = Signal.LOGS
    over_grpc: bool = False
    strings: bool = False
    exporter: Json = field(default_factory=dict)
    own_patterns: Sequence[str] = ()
    """A user's, beside the built-in rules. The Collector keeps its ten."""


EFFICIENCY = (
    Case("Replay, JSON"),
    Case("Replay, protobuf", encoding=PROTOBUF),
    Case("Tool-heavy, JSON", text.SourceCode),
    Case("Tool-heavy, protobuf", text.SourceCode, PROTOBUF),
)
WIDE = (
    Case("Single-record requests", records=2048, batch=1),
    Case("gRPC", encoding=PROTOBUF, over_grpc=True),
    Case("Traces", encoding=PROTOBUF, signal=Signal.TRACES),
    Case("Metrics", encoding=PROTOBUF, signal=Signal.METRICS, records=163_840),
    Case("Events as JSON strings", strings=True),
    Case("JSON output", exporter={"encoding": "json"}),
    Case("Dense secrets", text.DenseSecrets, records=10_240),
    Case("Near-misses", text.NearMisses, records=10_240),
    Case("Chinese text", text.Chinese),
    Case("200 user patterns", own_patterns=[rf"\bacme{n}_[a-z0-9]{{12,}}" for n in range(200)]),
    Case("A 50 MB record", text.HugeOutput, records=22),
)


class Rates(NamedTuple):
    per_cpu_second: float
    per_second: float


def efficiency(options: Options) -> Iterator[Row]:
    """Every rule on, beside the Collector with ten patterns (target: 5x by CPU, 2x by wall)."""
    return _compare(EFFICIENCY, options, plain_too=True)


def wide(options: Options) -> Iterator[Row]:
    """The same comparison on other transports, signals and kinds of text."""
    return _compare(WIDE, options, plain_too=False)


def _compare(cases: Sequence[Case], options: Options, *, plain_too: bool) -> Iterator[Row]:
    for case in cases:
        if options.only.lower() not in case.name.lower():
            continue
        writer = case.writer()
        events = options.events(writer) if case in EFFICIENCY else short_sessions(writer)
        events = as_strings(events) if case.strings else events
        shape = (case.signal, case.encoding)
        warm_up = list(payloads(short_sessions(text.Writer(1)), 512, 512, *shape))
        load = list(payloads(events, max(22, options.scaled(case.records)), case.batch, *shape))
        size = sum(payload.size for payload in load) / sum(payload.records for payload in load)

        rules = {f"own-{n}": {"pattern": own} for n, own in enumerate(case.own_patterns)}
        subject = gateway(
            over_grpc=case.over_grpc,
            exporter=case.exporter,
            redaction={"rules": rules},
            sets=options.sets,
        )
        ours = _rates(subject, warm_up, load, options.pause)
        row = {
            "Workload": case.name,
            "KB a record": f"{size / 1e3:,.1f}",
            "Records/CPU-s": f"{ours.per_cpu_second:,.0f}",
            "MB/CPU-s": f"{ours.per_cpu_second * size / 1e6:,.1f}",
            "Records/s": f"{ours.per_second:,.0f}",
        }
        if not options.alone:
            rival = collector(TEN_PATTERNS, over_grpc=case.over_grpc, exporter=case.exporter)
            theirs = _rates(rival, warm_up, load)
            row["Collector/CPU-s"] = f"{theirs.per_cpu_second:,.0f}"
            row["By CPU"] = f"{ours.per_cpu_second / theirs.per_cpu_second:.2f}x"
            row["By wall"] = f"{ours.per_second / theirs.per_second:.2f}x"
        if plain_too and not options.alone:
            plain = _rates(collector(()), warm_up, load)
            row["Unredacting Collector/CPU-s"] = f"{plain.per_cpu_second:,.0f}"
        yield row


def _rates(
    starting: AbstractContextManager[Subject],
    warm_up: list[Payload],
    load: list[Payload],
    pause: float = 0.0,
) -> Rates:
    records = sum(payload.records for payload in load)
    with starting as subject:
        subject.send(warm_up)
        subject.drain(warm_up[0].records)
        time.sleep(pause)
        cpu, started = subject.process.cpu(), time.perf_counter()
        subject.send(load)
        subject.drain(warm_up[0].records + records)
        cpu = max(subject.process.cpu() - cpu, 0.01)
        return Rates(records / cpu, records / (subject.sink.last_arrival - started))
