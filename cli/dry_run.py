"""A pipeline's processors, run with no gateway: nothing is stored and nothing is sent."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import copy

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.batch import Batch, Encoding, Envelope, Record, Signal
from seamgate.otlp.codec import decode
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.fields import Field, open_message
from seamgate.processors.chain import Chain, Context
from seamgate.processors.gate.config import Gate, GateConfig
from seamgate.processors.layout import Layout, Layouts
from seamgate.processors.memory.session import remember
from seamgate.processors.redaction.explain import Reason, explain
from seamgate.service.consent import is_usage
from seamgate.service.plan import Pipeline, ProcessingPlan
from seamgate.settings.errors import SetupError


def dry_context(gate: GateConfig) -> Context:
    """An installation's hash key lives in its spool, which a dry run leaves alone."""
    return Context(secrets.token_bytes(32), (), profiles=gate.all_profiles())


class DryRun:
    """Takes all of a file first, since a later record can give away an earlier one's secret."""

    def __init__(self, plan: ProcessingPlan, pipeline: str | None) -> None:
        self.findings: Counter[str] = Counter()
        self.withheld: Counter[str] = Counter()
        self._pipelines = [each for each in plan.pipelines if pipeline in (None, each.name)]
        if not self._pipelines:
            names = ", ".join(each.name for each in plan.pipelines)
            raise SetupError(f"--pipeline must be one of {names}.")
        self._gate, self._context = Gate(plan.gate), dry_context(plan.gate)
        self._layouts = Layouts(self._context)
        self._chains: list[tuple[Pipeline, Chain]] = []
        self._given: list[Batch] = []
        self._batches: list[Batch] = []

    def add_text(self, text: str, event_type: str) -> None:
        """As the body of a log record."""
        data = LogRecord(body=AnyValue(string_value=text)).SerializeToString()
        record = Record(Envelope(b"", b""), data, event_type=event_type)
        self._given.append(Batch(Signal.LOGS, [record]))

    def add_request(self, signal: Signal, body: bytes) -> None:
        """In OTLP/JSON. May raise a `Refusal`."""
        self._gate.identify(batch := decode(signal, Encoding.JSON, body), "")
        self._given.append(batch)

    def finish(self) -> list[Batch]:
        """The records of each request that are not withheld."""
        by_chain: defaultdict[Chain, list[Batch]] = defaultdict(list)
        for given in self._given:
            self._batches.append(batch := Batch(given.signal, list(map(copy, given.records))))
            chain = self._chain(self._pipeline(batch))
            chain.process(batch)
            by_chain[chain].append(batch)
        for chain, batches in by_chain.items():
            remember(chain, batches)
        for batch in self._batches:
            if is_usage(pipeline := self._pipeline(batch), self._gate.config):
                self._chain(pipeline).strip(batch)
            for record in batch.records:
                self.findings.update(record.findings)
                self.withheld.update([record.withheld] if record.withheld else ())
        return [
            Batch(batch.signal, [record for record in batch.records if not record.withheld])
            for batch in self._batches
        ]

    def text(self) -> str | None:
        """What the one text has become, unless it is withheld."""
        (record,) = self._batches[0].records
        return None if record.withheld else LogRecord.FromString(record.data).body.string_value

    def readable(self, batch: Batch) -> Iterator[str]:
        """Each record as lines of `path: value`, with the paths that rules take."""
        envelope = None
        for record in batch.records:
            around, own = self._texts(record, batch.signal)
            if record.envelope != envelope:
                envelope = record.envelope
                yield from map(_line, around)
            yield f"- {record.event_type or batch.signal}".replace("\n", " ")
            yield from (f"  {_line(field)}" for field in own)

    def reasons(self) -> list[Reason]:
        """One that holds for a field in record after record is given for the first."""
        firsts: dict[object, Reason] = {}
        for it in self._reasons():
            firsts.setdefault(len(firsts) if it.line else (it.path, it.rule), it)
        return list(firsts.values())

    def _reasons(self) -> Iterator[Reason]:
        number, envelopes = 0, None
        for given, batch in zip(self._given, self._batches, strict=True):
            redactors = self._chain(self._pipeline(batch)).redactors
            for before, after in zip(given.records, batch.records, strict=True):
                number += 1
                old, new = (self._texts(record, batch.signal) for record in (before, after))
                is_repeated = envelopes == (envelopes := (before.envelope, after.envelope))
                for fields, redacted in list(zip(old, new, strict=True))[is_repeated:]:
                    yield from explain(number, fields, redacted, redactors)

    def _texts(self, record: Record, signal: Signal) -> tuple[list["_Leaf"], list["_Leaf"]]:
        """Those of its envelope, and its own."""
        schema, layout = SCHEMAS[signal], self._layouts.of(record.profile, signal)
        resource = open_message(schema.resource, record.envelope.resource)
        scope = open_message(schema.scope, record.envelope.scope)
        own = open_message(schema.record, record.data)
        return [*_leaves(resource, layout), *_leaves(scope, layout)], list(_leaves(own, layout))

    def _pipeline(self, batch: Batch) -> Pipeline:
        serving = (each for each in self._pipelines if each.signal is batch.signal)
        return next(serving, self._pipelines[0])

    def _chain(self, pipeline: Pipeline) -> Chain:
        for other, chain in self._chains:
            if list(other.processors.items()) == list(pipeline.processors.items()):
                return chain
        self._chains.append((pipeline, chain := Chain(pipeline.processors, self._context)))
        return chain


_Leaf = tuple[str, bytes]
"""A scalar's path, and its value as text."""


def _leaves(field: Field, layout: Layout) -> Iterator[_Leaf]:
    holder = layout.open_event(field) or field
    if (value := holder.value) is not None:
        yield field.path, value if isinstance(value, bytes) else msgspec.json.encode(value)
    for child in holder.children():
        yield from _leaves(child, layout)


def _line(leaf: _Leaf) -> str:
    return f"{leaf[0]}: {leaf[1].decode(errors='replace')}".replace("\n", "\n      ")
