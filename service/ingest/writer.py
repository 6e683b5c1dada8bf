"""Writes requests' records to the spool, for every pipeline, and counts each of them."""

from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import attrgetter

from msgspec import Struct

from seamgate.otlp.batch import Batch, Record
from seamgate.otlp.errors import TooLarge
from seamgate.otlp.identity import Position
from seamgate.processors.processor import total_findings
from seamgate.spool import chunks, counters, outbox
from seamgate.spool.chunks import MOST_BYTES, MOST_RECORDS
from seamgate.spool.counters import NOBODY, Account, Entries
from seamgate.spool.database import Db
from seamgate.spool.outbox import Authority, Slice, State
from seamgate.spool.rows import Pending

DUPLICATE = "duplicate"

_NOWHERE = Position(0, 0)
# SQLite binds plain text at once, and looks for an adapter for each enum.
_QUEUED, _HELD = str(State.QUEUED), str(State.HELD)
_envelope, _data, _seq = attrgetter("envelope"), attrgetter("data"), attrgetter("seq")
_items, _withheld, _findings = attrgetter("items"), attrgetter("withheld"), attrgetter("findings")


@dataclass(frozen=True, slots=True)
class Output:
    """What one pipeline made of a request."""

    pipeline: str
    rules: str
    origins: dict[str, str]
    """By exporter."""
    batch: Batch


@dataclass(slots=True)
class Request:
    """As it reaches the writer: decoded, identified and processed."""

    sender: str
    outputs: list[Output]
    """One for each pipeline. Their records correspond by index."""
    arrival: int
    """When it had been read whole, in nanoseconds. No two requests share one."""
    overtook: bool
    """Whether an earlier request of its sender is still being processed."""


class Placement(Struct, gc=False):
    """Whose some records are, and on what authority they may leave. With none, they are held."""

    session: int | None = None
    trace: int | None = None
    authority: Authority | None = None
    consent: Position | None = None
    refusal: str | None = None
    """Why they are dropped and not held: no consent could ever release them."""
    exporters: frozenset[str] | None = None
    """For a resend, those that missed the first copy."""


class SpoolWriter:
    """Serves one transaction. Records are named by their index, the same in every output."""

    def __init__(self, db: Db, usage: Container[str], now: float, limit: int) -> None:
        """The pipelines in `usage` need no other authority."""
        self._db, self._usage, self._now, self._limit = db, usage, now, limit
        self.pending = Pending(db)
        self._entries = Entries()
        self._outputs: Sequence[Output] = ()
        self.queued: list[Slice] = []
        self.stored = 0
        """In bytes."""

    def begin(self, outputs: Sequence[Output]) -> None:
        """Go on to the next request."""
        self._outputs = outputs
        for output in outputs:
            self._count(output, Account.ACCEPTED, output.batch.signal, output.batch.records)

    def drop(self, indexes: Sequence[int], reason: str) -> None:
        for output in self._outputs if indexes else ():
            self._count(output, Account.DROPPED, reason, _pick(output, indexes))

    def store(self, indexes: Sequence[int], placement: Placement) -> None:
        for output in self._outputs if indexes else ():
            records, place = _pick(output, indexes), placement
            if output.pipeline in self._usage:
                place = Placement(place.session, place.trace, Authority.USAGE)
            if place.refusal:
                self._count(output, Account.DROPPED, place.refusal, records)
                continue
            if placement.exporters is not None:
                output = self._without_served(output, placement.exporters, records)
            if any(map(_withheld, records)):
                for reason, alike in groupby(records, _withheld):
                    if reason:
                        self._count(output, Account.DROPPED, reason, list(alike))
                records = [record for record in records if not record.withheld]
            if place.consent:
                self._count(output, Account.RELEASED, "", records)
            if any(map(_findings, records)):
                for rule, count in total_findings(records).items():
                    self._entries[NOBODY, Account.FINDINGS, rule] += count
            for neighbours in _chunks(records) if output.origins else ():
                self._store_chunk(output, neighbours, place)

    def finish(self) -> None:
        self.pending.flush()
        counters.post(self._db, self._entries)

    def _without_served(
        self, output: Output, missed_by: frozenset[str], records: list[Record]
    ) -> Output:
        if missed_by.isdisjoint(name for each in self._outputs for name in each.origins):
            return output  # They have been renamed since.
        origins = {}
        for exporter, origin in output.origins.items():
            if exporter in missed_by:
                origins[exporter] = origin
            else:
                self._entries[exporter, Account.DROPPED, DUPLICATE] += len(records)
        return Output(output.pipeline, output.rules, origins, output.batch)

    def _store_chunk(self, output: Output, records: list[Record], place: Placement) -> None:
        positions = [record.identity.at if record.identity else _NOWHERE for record in records]
        signal = str(output.batch.signal)
        chunk, manifest = chunks.store(
            self.pending,
            output.pipeline,
            output.rules,
            records,
            positions,
            [*output.origins],
            signal,
        )
        size, items = sum(manifest.sizes) + manifest.envelope_size, sum(manifest.items)
        seqs, authority, consent = list(map(_seq, positions)), place.authority, place.consent
        for exporter, origin in output.origins.items():
            stored = Slice(
                id=None,
                chunk=chunk,
                start=0,
                stop=len(records),
                exporter=exporter,
                signal=signal,
                session=place.session,
                state=_QUEUED if authority else _HELD,
                origin=origin,
                consent_seq=consent.seq if consent else None,
                consent_time=consent.time if consent else None,
                since=self._now,
                first_seq=min(seqs),
                last_seq=max(seqs),
                items=items,
                size=size,
                authority=authority and str(authority),
                trace=place.trace,
            )
            outbox.add(self.pending, stored)
            if authority:
                self.queued.append(stored)
        # Each chunk repeats its resource, so a request can take more room than its own size.
        self.stored += size
        if self.stored > self._limit:
            raise TooLarge("the request is larger than the whole spool")

    def _count(self, output: Output, account: Account, detail: str, records: list[Record]) -> None:
        items = sum(map(_items, records))
        for exporter in output.origins:
            self._entries[exporter, account, detail] += items


def _pick(output: Output, indexes: Sequence[int]) -> list[Record]:
    return list(map(output.batch.records.__getitem__, indexes))


def _chunks(records: list[Record]) -> Iterator[list[Record]]:
    for _, sharing in groupby(records, _envelope):
        group, start = list(sharing), 0
        if len(group) <= MOST_RECORDS and sum(map(len, map(_data, group))) <= MOST_BYTES:
            yield group
            continue
        ends = [0, *accumulate(map(len, map(_data, group)))]
        while start < len(group):
            fitting = bisect_right(ends, ends[start] + MOST_BYTES) - 1
            stop = min(max(fitting, start + 1), start + MOST_RECORDS)
            yield group[start:stop]
            start = stop
