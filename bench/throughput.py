"""Records per CPU-second and per second, from the first request to the last arrival."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from bench import agents, recordings, text
from bench.options import Options, Row
from bench.payloads import Payload, payloads, sessions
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
    agent: agents.Agent | None = None
    """In place of the harness. It has 16 senders, and `records` counts its sessions."""
    recording: str = ""
    """The same, for a real agent's recording."""
    exporter: Json = field(default_factory=dict)
    own_patterns: Sequence[str] = ()
    """A user's, beside the built-in rules. The Collector keeps its ten."""


AGENTS = (
    Case("Claude Code", agent=agents.claude_code, encoding=PROTOBUF, records=1500),
    Case("Three log records a request", agent=agents.three_logs, encoding=PROTOBUF, records=1500),
    Case(
        "Claude Code's metrics", agent=agents.claude_code_metrics, encoding=PROTOBUF, records=5000
    ),
    Case("An address on each of 200 lines", text.Addresses, records=10_240),
    Case("Codex", agent=agents.codex, encoding=PROTOBUF, records=100),
    Case("Gemini CLI", agent=agents.gemini_cli, records=250),
    Case("Copilot CLI", agent=agents.copilot_cli, encoding=PROTOBUF, records=400),
)
RECORDED = [Case(name, recording=name, records=n) for name, n in recordings.AGENTS.items()]
EFFICIENCY = (
    Case("Replay, JSON"),
    Case("Replay, protobuf", encoding=PROTOBUF),
    Case("Tool-heavy, JSON", text.SourceCode),
    Case("Tool-heavy, protobuf", text.SourceCode, PROTOBUF),
)
WIDE = (
    Case("gRPC", encoding=PROTOBUF, over_grpc=True),
    Case("Traces", encoding=PROTOBUF, signal=Signal.TRACES),
    Case("Metrics", encoding=PROTOBUF, signal=Signal.METRICS, records=163_840),
    Case("Events as JSON strings", strings=True),
    Case("JSON output", exporter={"encoding": "json"}),
    Case("Dense secrets", text.DenseSecrets, records=10_240),
    Case("A home path on each of 200 lines", text.HomePaths, records=10_240),
    Case("Coloured logs", text.ColouredLog, records=10_240),
    Case("Near-misses", text.NearMisses, records=10_240),
    Case("Chinese text", text.Chinese),
    Case("200 user patterns", own_patterns=[rf"\bacme{n}_[a-z0-9]{{12,}}" for n in range(200)]),
    Case("A 50 MB record", text.HugeOutput, records=22),
)


class Rates(NamedTuple):
    per_cpu_second: float
    per_second: float


def traffic(options: Options) -> Iterator[Row]:
    """What agents send, beside the Collector with ten patterns (target: 2x by CPU or more)."""
    return _compare(AGENTS, options, plain_too=False)


def recorded(options: Options) -> Iterator[Row]:
    """The same on the recordings that `python -m tests.interop.record` makes of real agents."""
    return _compare(RECORDED if recordings.FOLDER.exists() else (), options, plain_too=False)


def efficiency(options: Options) -> Iterator[Row]:
    """The same on the harness's batches of 512 records (target: 5x by CPU)."""
    return _compare(EFFICIENCY, options, plain_too=True)


def wide(options: Options) -> Iterator[Row]:
    """The same comparison on other transports, signals and kinds of text."""
    return _compare(WIDE, options, plain_too=False)


def requests(case: Case, options: Options) -> tuple[list[Payload], list[Payload]]:
    """Those that warm a subject up, and those that are timed."""
    writer, count = case.writer(), options.scaled(case.records)
    if case.recording:
        warm_up = recordings.replay(case.recording, text.Writer(1), 4)
        return list(warm_up), list(recordings.replay(case.recording, writer, count))
    if case.agent:
        warm_up = sessions(case.agent, text.Writer(1), 4, case.encoding)
        return list(warm_up), list(sessions(case.agent, writer, count, case.encoding))
    events = options.events(writer) if case in EFFICIENCY else short_sessions(writer)
    events = as_strings(events) if case.strings else events
    shape = case.batch, case.signal, case.encoding
    warm_up = payloads(short_sessions(text.Writer(1)), 512, *shape)
    return list(warm_up), list(payloads(events, max(22, count), *shape))


def _compare(cases: Sequence[Case], options: Options, *, plain_too: bool) -> Iterator[Row]:
    for case in cases:
        if options.only.lower() not in case.name.lower():
            continue
        warm_up, load = requests(case, options)
        senders = 16 if case.agent or case.recording else 2
        records = sum(payload.records for payload in load)
        size = sum(payload.size for payload in load) / records

        rules = {f"own-{n}": {"pattern": own} for n, own in enumerate(case.own_patterns)}
        subject = gateway(
            over_grpc=case.over_grpc,
            exporter=case.exporter,
            redaction={"rules": rules},
            sets=options.sets,
        )
        ours = _rates(subject, warm_up, load, senders, options.pause)
        row = {
            "Workload": case.name,
            "KB a record": f"{size / 1e3:,.1f}",
            "CPU ms a request": f"{1e3 * records / len(load) / ours.per_cpu_second:,.2f}",
            "Records/CPU-s": f"{ours.per_cpu_second:,.0f}",
            "MB/CPU-s": f"{ours.per_cpu_second * size / 1e6:,.1f}",
            "Records/s": f"{ours.per_second:,.0f}",
        }
        if not options.alone:
            rival = collector(TEN_PATTERNS, over_grpc=case.over_grpc, exporter=case.exporter)
            theirs = _rates(rival, warm_up, load, senders)
            row["Collector/CPU-s"] = f"{theirs.per_cpu_second:,.0f}"
            row["By CPU"] = f"{ours.per_cpu_second / theirs.per_cpu_second:.2f}x"
            row["By wall"] = f"{ours.per_second / theirs.per_second:.2f}x"
        if plain_too and not options.alone:
            plain = _rates(collector(()), warm_up, load, senders)
            row["Unredacting Collector/CPU-s"] = f"{plain.per_cpu_second:,.0f}"
        yield row


def _rates(
    starting: AbstractContextManager[Subject],
    warm_up: list[Payload],
    load: list[Payload],
    senders: int,
    pause: float = 0.0,
) -> Rates:
    records, early = (sum(payload.records for payload in each) for each in (load, warm_up))
    with starting as subject:
        subject.send(warm_up)
        subject.drain(early)
        time.sleep(pause)
        cpu, started = subject.process.cpu(), time.perf_counter()
        subject.send(load, senders)
        subject.drain(early + records)
        cpu = max(subject.process.cpu() - cpu, 0.01)
        return Rates(records / cpu, records / (subject.sink.last_arrival - started))
