"""What a memory does to records under one configuration, as they arrive and once stored."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from operator import attrgetter
from typing import Protocol

from seamgate.otlp.batch import Batch, Record, Signal
from seamgate.otlp.identity import Role
from seamgate.processors.chain import Chain, Context
from seamgate.processors.gate.config import Gate
from seamgate.processors.layout import Layouts, keep_gate_fields
from seamgate.processors.memory.session import Memory, Sighting
from seamgate.processors.processor import total_findings
from seamgate.processors.redaction.mask import STRUCK
from seamgate.service.memory.store import Remembered
from seamgate.spool import chunks, counters, rewrite
from seamgate.spool.counters import NOBODY, Account, Entries
from seamgate.spool.database import Db

Batches = list[tuple[Chain, Batch]]
"""The same records as each pipeline made them, with its processors."""

_CONTENT = attrgetter("data", "envelope")


class PipelineOutput(Protocol):
    @property
    def pipeline(self) -> str: ...
    @property
    def batch(self) -> Batch: ...


class ProcessedRequest(Protocol):
    @property
    def sender(self) -> str: ...
    @property
    def outputs(self) -> Sequence[PipelineOutput]: ...


class Masking:
    def __init__(self, key: bytes, gate: Gate, chains: Mapping[str, Chain]) -> None:
        """Records of a pipeline that is not in `chains` get the plain marker."""
        context = Context(key, (), profiles=gate.profiles)
        self.gate, self._chains = gate, chains
        self._plain, self._layouts = Chain({}, context), Layouts(context)

    def has_rule(self, rule: str) -> bool:
        redactors = (it for chain in self._chains.values() for it in chain.redactors)
        return any(rule in redactor.detector.active for redactor in redactors)

    def batches(self, request: ProcessedRequest, indexes: Collection[int]) -> Batches:
        return [
            (
                self._chains.get(it.pipeline, self._plain),
                Batch(it.batch.signal, list(map(it.batch.records.__getitem__, indexes))),
            )
            for it in request.outputs
        ]

    def remove(self, record: Record, signal: Signal) -> bool:
        """Withhold a struck record. Returns whether it was emptied instead, as gates need it."""
        if record.identity and record.identity.role not in (Role.EVENT, Role.OPS):
            self._empty(record, signal)
            return True
        record.withheld = STRUCK
        return False

    def rewrite(
        self, db: Db, session: Remembered, chunk: int, signal: Signal
    ) -> tuple[bool, list[Sighting]]:
        """Mask a chunk in place. Returns whether it changed, and the credentials that it held."""
        try:
            stored = chunks.load(db, chunk)
        except chunks.Damaged:
            return False, []  # Or it has left.
        memory, chain = session.memory, self._chains.get(stored.pipeline, self._plain)
        records = stored.records
        batch = Batch(signal, [record for record in records if record.data])
        if not self._prepare(memory, chain, batch):
            return False, []
        before = list(map(copy, records))
        sightings = memory.mask(chain, batch)
        # A stored record has its place in a queue, so where its rule withholds, it is masked.
        for index in [index for index, record in enumerate(records) if record.withheld]:
            record = records[index] = copy(before[index])
            memory.mask(self._plain, Batch(signal, [record]))
            if record.withheld:  # It cannot be masked.
                self._empty(record, signal)
        changed = {n: it for n, it in enumerate(records) if _CONTENT(it) != _CONTENT(before[n])}
        found = Counter(total_findings(records)) - Counter(total_findings(before))
        if found:
            entries = {(NOBODY, Account.FINDINGS, rule): n for rule, n in found.items()}
            counters.post(db, Entries(entries))
        if session.struck is not None:
            session.struck[stored.pipeline] += found[STRUCK]
        rewrite.replace_records(db, chunk, changed)
        return bool(changed), sightings

    def _prepare(self, memory: Memory, chain: Chain, batch: Batch) -> bool:
        """Make stored records ready to be masked, unless they surely hold nothing to mask."""
        self.gate.identify(first := Batch(batch.signal, batch.records[:1]), "")
        profile = self.gate.profiles.get(first.records[0].profile) if first.records else None
        if profile and not profile.convention:  # An agent is known by what its records share.
            for record in batch.records:
                record.profile = first.records[0].profile
            chain.joined(batch)
            if not memory.may_change(batch):
                return False
        self.gate.identify(batch, "")
        chain.joined(batch)
        return True

    def _empty(self, record: Record, signal: Signal) -> None:
        keep_gate_fields(record, signal, self._layouts.of(record.profile, signal))
