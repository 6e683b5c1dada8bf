"""Screens a batch as a whole, and opens only the records that hold a hit."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from seamgate.otlp.batch import Batch, Envelope, Record
from seamgate.otlp.signals import SCHEMAS, Schema
from seamgate.otlp.text.collect import collect
from seamgate.otlp.text.messages import open_message
from seamgate.otlp.text.needles import MOST_NEEDLES, Needles, key_needle, text_needle
from seamgate.otlp.text.substitute import Reserved, Substitution
from seamgate.processors.context import Context
from seamgate.processors.landmarks import Landmarks
from seamgate.processors.outcome import (
    RULE_ERROR,
    WITHHELD_BY_RULE,
    Failures,
    add_findings,
    summed,
)
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.processors.redaction.inspection import Inspection
from seamgate.processors.redaction.rules import Rules
from seamgate.processors.redaction.screen import Hits, Screen

_GROUP_RECORDS, _GROUP_BYTES = 48, 16 << 10
_PASSES = 6
# Swapping holds three copies for each level that it descends, and inspecting only one.
_LARGEST_SWAPPED = 1 << 20
_ENVELOPES, _ENVELOPE_BYTES = 128, 4096


class _Group(NamedTuple):
    """Neighbouring records, with the needles for every hit in any of them."""

    records: list[Record]
    plain: list[bytes]
    """For texts that can simply be swapped."""
    contextual: list[bytes]


class _Wrapping(NamedTuple):
    """A redacted envelope."""

    envelope: Envelope
    counts: dict[str, int]
    secrets: dict[bytes, str]
    withhold: bool


class Redactor:
    def __init__(self, name: str, config: RedactionConfig, context: Context) -> None:
        self.name = name
        self.rules = Rules(config, context)
        self.landmarks = Landmarks(context)
        self._forget()

    def _forget(self) -> None:
        self._memory: tuple[Screen, dict[tuple[Envelope, str], _Wrapping]] = Screen(self.rules), {}

    def learn(self, secrets: Iterable[str]) -> None:
        self.rules.detector.learn(secrets)
        self._forget()

    def process(self, batch: Batch) -> None:
        run = _Run(self, SCHEMAS[batch.signal], *self._memory)
        run.redact([record for record in batch.records if record.withheld is None])
        # A marker can lay bare what was glued to a secret, so those records go again until still.
        records = run.unsettled.copy()
        for _ in range(_PASSES):
            before = [(record, record.data) for record in records if record.withheld is None]
            if not before:
                break
            run.redact([record for record, _ in before])
            records = [record for record, data in before if record.data != data]


class _Run:
    """The work on one batch."""

    def __init__(
        self,
        redactor: Redactor,
        schema: Schema,
        screen: Screen,
        wrappings: dict[tuple[Envelope, str], _Wrapping],
    ) -> None:
        self._rules, self._landmarks = redactor.rules, redactor.landmarks
        self._schema, self._screen, self._wrappings = schema, screen, wrappings
        self.unsettled: list[Record] = []
        self._failures = Failures(redactor.name, RULE_ERROR)
        self._counts: dict[tuple[bytes, ...], dict[str, int]] = {}
        self._last: tuple[tuple[Envelope, str], _Wrapping] | None = None

    def redact(self, records: list[Record]) -> None:
        try:
            groups, hits = self._screened(records)
        except Exception as error:
            if len(records) == 1:
                return self._failures.withhold(records[0], error)
            for record in records:
                self.redact([record])
            return None
        swaps = {text: verdict.swap[0] for text, verdict in hits.texts.items() if verdict.swap}
        substitution = Substitution(self._schema.record, swaps, self._landmarks.identity_keys)
        for group in groups:
            for record in group.records:
                try:
                    self._redact(record, group, hits, substitution)
                except Exception as error:
                    self._failures.withhold(record, error)
        return None

    def _screened(self, records: list[Record]) -> tuple[list[_Group], Hits]:
        collected = [(members, *self._doubtful(members)) for members in _neighbours(records)]
        hits = self._screen.hits(
            set().union(*(keys for _, keys, _ in collected)),
            set().union(*(texts for _, _, texts in collected)),
        )
        groups = []
        for members, keys, texts in collected:
            group = _group(members, keys, texts, hits)
            if len(members) > 1 and len(group.plain) + len(group.contextual) > MOST_NEEDLES:
                groups += [_group([r], *self._collect([r]), hits) for r in members]
            else:
                groups.append(group)
        return groups, hits

    def _collect(self, records: list[Record]) -> tuple[set[bytes], set[bytes]]:
        return collect(self._schema.record, b"".join([record.data for record in records]))

    def _doubtful(self, records: list[Record]) -> tuple[set[bytes], set[bytes]]:
        keys, texts = self._collect(records)
        return keys - self._screen.keys.harmless, texts - self._screen.texts.harmless

    def _redact(self, record: Record, group: _Group, hits: Hits, swaps: Substitution) -> None:
        rules, data = self._rules, record.data
        wrapping = self._wrapping(record)
        needles: Needles = None
        contextual = group.contextual
        if len(group.plain) + len(contextual) <= MOST_NEEDLES:
            contextual = contextual and [needle for needle in contextual if needle in data]
            needles = contextual + [needle for needle in group.plain if needle in data]
        if (
            contextual
            or (needles != [] and len(data) > _LARGEST_SWAPPED)
            or (rules.selects and rules.may_select(record))
            or (wrapping.secrets and any(secret in data for secret in wrapping.secrets))
        ):
            wrapping = self._inspect(record, needles, hits, wrapping)
        elif needles != []:
            try:
                record.data, swapped = swaps.apply(data, needles)
                add_findings(record, self._count(swapped, hits))
            except Reserved:
                wrapping = self._inspect(record, needles, hits, wrapping)
        record.envelope = wrapping.envelope
        if wrapping.counts:
            add_findings(record, wrapping.counts)
        if wrapping.withhold:
            record.withheld = WITHHELD_BY_RULE

    def _count(self, swapped: tuple[bytes, ...], hits: Hits) -> dict[str, int]:
        if swapped not in self._counts:
            counts: dict[str, int] = {}
            for text in swapped:
                swap = hits.texts[text].swap
                counts = summed(counts, swap[1] if swap else {})
            self._counts[swapped] = counts
        return self._counts[swapped]

    def _inspect(
        self, record: Record, needles: Needles, hits: Hits, wrapping: _Wrapping
    ) -> _Wrapping:
        inspection = Inspection(self._rules, self._screen, self._landmarks, record.event_type)
        root = open_message(self._schema.record, record.data)
        inspection.examine(root, needles, hits)
        marks = inspection.finish(wrapping.secrets)
        record.data = root.encode()
        add_findings(record, dict(marks.counts))
        if marks.withhold:
            record.withheld = WITHHELD_BY_RULE
        if marks.unsettled:
            self.unsettled.append(record)
        around = wrapping.envelope.resource + wrapping.envelope.scope
        if any(secret in around for secret in inspection.secrets):
            return self._rewrap(record, inspection.secrets)
        return wrapping

    def _wrapping(self, record: Record) -> _Wrapping:
        key = record.envelope, record.event_type if self._rules.by_event else ""
        wrapping = self._wrappings.get(key)
        if wrapping is None:
            # One too large to keep still serves the records that follow it.
            if not self._last or self._last[0] != key:
                self._last = key, self._rewrap(record, {})
            wrapping = self._last[1]
            if len(self._wrappings) >= _ENVELOPES:
                self._wrappings.clear()
            if len(key[0].resource) + len(key[0].scope) + len(key[1]) <= _ENVELOPE_BYTES:
                self._wrappings[key] = wrapping
        return wrapping

    def _rewrap(self, record: Record, secrets: Mapping[bytes, str]) -> _Wrapping:
        wrapping = _Wrapping(record.envelope, {}, {}, False)
        for _ in range(_PASSES):
            inspection = Inspection(self._rules, self._screen, self._landmarks, record.event_type)
            resource = open_message(self._schema.resource, wrapping.envelope.resource)
            scope = open_message(self._schema.scope, wrapping.envelope.scope)
            inspection.examine(resource)
            inspection.examine(scope)
            marks = inspection.finish(secrets)
            wrapping = _Wrapping(
                Envelope(resource.encode(), scope.encode()),
                summed(wrapping.counts, marks.counts),
                wrapping.secrets | inspection.secrets,
                wrapping.withhold or marks.withhold,
            )
            if not marks.unsettled:
                break
        return wrapping


def _neighbours(records: list[Record]) -> Iterator[list[Record]]:
    """Small records share the cost of collecting. A large one has only its own needles sought."""
    group: list[Record] = []
    size = 0
    for record in records:
        if len(record.data) > _GROUP_BYTES // 4:
            yield [record]
            continue
        group.append(record)
        size += len(record.data)
        if len(group) == _GROUP_RECORDS or size > _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _group(records: list[Record], keys: set[bytes], texts: set[bytes], hits: Hits) -> _Group:
    plain: list[bytes] = []
    contextual = [key_needle(key) for key in hits.keys.keys() & keys]
    for text in hits.texts.keys() & texts:
        (plain if hits.texts[text].swap else contextual).append(text_needle(text))
    return _Group(records, plain, contextual)
