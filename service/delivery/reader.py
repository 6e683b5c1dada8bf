"""Delivery's side of the spool, for one exporter's queue of one signal.

It reads records for a request, and writes down what became of them. Each call blocks.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter

from seamgate.exporter.protocol import Delivered
from seamgate.otlp.batch import Batch, Record, Signal
from seamgate.processors.shorten import Shortener
from seamgate.service.consent import authorities
from seamgate.service.memory.sessions import SessionMemory
from seamgate.service.plan import Route
from seamgate.service.processing import Processing
from seamgate.spool import chunks, counters, last_run, ledger, queue
from seamgate.spool.counters import Account, Entries
from seamgate.spool.database import Db, SpoolError
from seamgate.spool.outbox import Slice, State
from seamgate.spool.queue import Amount, Extent, Piece, SessionLabel
from seamgate.spool.retention import DISCARDED
from seamgate.spool.store import Spool

_log = logging.getLogger("seamgate.delivery")
_LISTED_AT_ONCE = 10_000
_LONGEST_QUOTE = 300


class Salvaged(SpoolError):
    """The spool was rebuilt, so the ids of its rows mean something else."""


@dataclass(slots=True, eq=False)
class InFlightBatch:
    """It holds no record, so that it can wait in memory while the spool cannot be written."""

    generation: int
    slices: list[Slice]
    gone: list[Extent]
    """What was asked for, and is no longer there."""
    may_leave: bool = True
    entries: dict[object, ledger.Entry] = field(default_factory=dict)
    withheld: Counter[str] = field(default_factory=Counter)
    """What today's rules withhold, though the rules at ingest did not."""
    shortened: int = 0
    delivered: Delivered | None = None
    """With none, the records are set aside."""
    at: float = 0.0

    @property
    def records(self) -> int:
        return sum(each.stop - each.start for each in self.slices)

    @property
    def size(self) -> int:
        return sum(map(attrgetter("size"), self.slices))

    @property
    def items(self) -> int:
        return sum(map(attrgetter("records"), self.entries.values()))


class QueueReader:
    def __init__(
        self,
        name: str,
        signal: Signal,
        route: Route,
        spool: Spool,
        processing: Processing,
        memory: SessionMemory | None,
        only_session: int | None = None,
    ) -> None:
        self.name, self.signal, self.route = name, signal, route
        self.most = Amount(route.batching.max_records, route.batching.max_bytes)
        self._origin = route.exporter.origin
        self._destination = route.exporter.destination_of(signal)
        self._spool, self._processing, self._memory = spool, processing, memory
        self._only_session = only_session
        self._authorities = authorities(processing.gate.config)
        limit = route.max_record_bytes
        self._shortener = Shortener(limit, processing.gate.profiles.values()) if limit else None
        self._generation = spool.database.generation
        self.in_flight: set[InFlightBatch] = set()
        self.unsettled: deque[InFlightBatch] = deque()
        """Finished, but not yet written down: on a full disk, delivery goes on past them."""
        self._noted: tuple[str, str, bool] = "", "", False
        self._unwritten: tuple[str, bool] | None = None
        self._logged = ""

    def start_over(self) -> bool:
        """Whether the queue may be listed from its start, with nothing in it sent twice."""
        self.write_down()
        self._generation = self._spool.database.generation
        return not self.unsettled

    def extents(self, state: State, after: int) -> list[Extent]:
        found: list[Extent] = []
        while True:
            # Reading needs no clock. Following one that has jumped takes a write, and so a disk.
            with self._spool.database.transaction() as db:
                self._check_generation()
                page = queue.extents(db, self.name, self.signal, state, after, _LISTED_AT_ONCE)
            found += (it for it in page if self._only_session in (None, it.session))
            if len(page) < _LISTED_AT_ONCE:
                return found
            after = page[-1].id

    def load(
        self, wanted: Sequence[Extent], state: State, most_records: int
    ) -> tuple[InFlightBatch, Batch]:
        """Each attempt reads afresh, so that what was discarded meanwhile does not leave."""
        with self._spool.database.transaction() as db:
            self._check_generation()
            pieces, gone = queue.read(db, wanted, state, self.most, most_records)
            if self._memory and self._memory.rewrite_first(db, (piece.slice for piece in pieces)):
                pieces, gone = queue.read(db, wanted, state, self.most, most_records)
            in_flight = InFlightBatch(self._generation, [piece.slice for piece in pieces], gone)
            # Starting up has seen to this already. It is checked again where it matters.
            if strays := [it for it in in_flight.slices if not self._may_leave(it)]:
                in_flight.slices, in_flight.may_leave, pieces = strays, False, []
            labels = queue.labels(db, {each.session for each in in_flight.slices})
            self.in_flight.add(in_flight)
        batch = Batch(self.signal, [])
        for piece in sorted(pieces, key=attrgetter("slice.id")):
            batch.records += self._take(in_flight, piece, labels.get(piece.slice.session or 0))
        if self._shortener:
            in_flight.shortened = self._shortener.shorten(batch)
        return in_flight, batch

    def finish(self, in_flight: InFlightBatch, remark: str, quote: str) -> None:
        """The records were delivered, or are to be set aside."""
        in_flight.at = time.time()
        self.unsettled.append(in_flight)
        self.note(remark, quote, failing=False)

    def note(self, reason: str, quote: str = "", *, failing: bool = True) -> None:
        """Keep the latest fault for `status`, if it is news. With no reason, it has passed."""
        before, self._noted = self._noted, (reason, quote, failing)
        if reason and reason != self._logged:
            _log.warning("%s (%s): %s", self.name, self.signal, reason)
            self._logged = reason
        elif before[2] and not reason:
            _log.info("%s (%s): delivering again", self.name, self.signal)
            self._logged = ""
        if (reason, quote, failing) != before:
            said = _escaped(self._redacted(quote)) if quote else ""
            self._unwritten = f"{reason}{last_run.QUOTE}{said}" if said else reason, failing
        self.write_down()

    def write_down(self) -> None:
        with suppress(SpoolError):
            while self.unsettled or self._unwritten:
                self._write_next()

    def _write_next(self) -> None:
        """Safe from several threads, since it takes its work while it has the spool."""
        in_flight = fault = None
        try:
            with self._spool.transaction() as db:
                if self.unsettled:
                    in_flight = self.unsettled.popleft()
                    if in_flight.generation == self._spool.database.generation:
                        self._settle(db, in_flight)
                    self.in_flight.discard(in_flight)
                fault, self._unwritten = self._unwritten, None
                if fault:
                    last_run.note_fault(db, self.name, self.signal, fault[0], time.time(), fault[1])
        except SpoolError:
            self.unsettled.extendleft([in_flight] if in_flight else [])
            self._unwritten = self._unwritten or fault
            raise

    def _redacted(self, text: str) -> str:
        for chain in set(self._processing.chains.values()):
            text = chain.redact_text(text)
        return text

    def _check_generation(self) -> None:
        if self._generation != self._spool.database.generation:
            raise Salvaged

    def _may_leave(self, queued: Slice) -> bool:
        return queued.authority in self._authorities and queued.origin == self._origin

    def _take(
        self, in_flight: InFlightBatch, piece: Piece, label: SessionLabel | None
    ) -> list[Record]:
        """Those of the piece's records that today's rules let leave, entered for the ledger."""
        taken, records, items = piece.slice, piece.records, piece.slice.items
        batch = Batch(self.signal, records)
        rules = self._processing.refresh(batch, piece.pipeline, piece.rules, self.name)
        if rules != piece.rules:
            for record in records:
                if record.withheld:
                    in_flight.withheld[record.withheld] += record.items
                    items -= record.items
            records = [record for record in records if not record.withheld]
        if not records:
            return records
        key = taken.session, taken.authority, taken.consent_seq, taken.consent_time, rules
        if not (entry := in_flight.entries.get(key)):
            entry = in_flight.entries[key] = self._entry(taken, label, rules)
        elif entry.first_seq is not None and entry.last_seq is not None:
            entry.first_seq = min(entry.first_seq, taken.first_seq)
            entry.last_seq = max(entry.last_seq, taken.last_seq)
        entry.records += items
        for findings in filter(None, map(attrgetter("findings"), records)):
            for rule, count in findings.items():
                entry.findings[rule] = entry.findings.get(rule, 0) + count
        return records

    def _entry(self, taken: Slice, label: SessionLabel | None, rules: str) -> ledger.Entry:
        numbered = bool(label and label.has_seqs)
        has_seqs = numbered and self.signal is Signal.LOGS
        return ledger.Entry(
            id=None,
            at=0.0,
            exporter=self.name,
            destination=self._destination,
            signal=taken.signal,
            session_id=label.name if label else None,
            first_seq=taken.first_seq if has_seqs else None,
            last_seq=taken.last_seq if has_seqs else None,
            records=0,
            authority=taken.authority or "",
            feedback_seq=taken.consent_seq if numbered else None,
            feedback_time=taken.consent_time,
            rules=rules,
            findings={},
            digest="",
            rejected=0,
            session=taken.session,
        )

    def _settle(self, db: Db, in_flight: InFlightBatch) -> None:
        if not (delivered := in_flight.delivered):
            queue.set_aside(db, in_flight.slices, time.time())
            return
        removed = queue.remove(db, in_flight.slices)
        chunks.free_delivered(db, {each.chunk for each in removed})
        rejected = min(delivered.rejected, in_flight.items)
        dropped = {**in_flight.withheld, "rejected_by_upstream": rejected}
        sent = in_flight.items - rejected
        if missing := sum(it.items for it in in_flight.slices) - sum(it.items for it in removed):
            # Those that were discarded on their way have left all the same. Any others are counted.
            discarded = min(missing, counters.read(db)[self.name, Account.DROPPED, DISCARDED])
            dropped[DISCARDED], sent = -discarded, sent - missing + discarded
        entries = Entries({(self.name, Account.DROPPED, why): n for why, n in dropped.items()})
        entries[self.name, Account.SENT, self.signal.value] = sent
        if in_flight.shortened:
            entries[self.name, Account.SHORTENED, self.signal.value] = in_flight.shortened
        counters.post(db, entries)
        for entry in in_flight.entries.values():
            entry.at, entry.digest, entry.rejected = in_flight.at, delivered.digest, rejected
        ledger.append(db, list(in_flight.entries.values()))


def _escaped(text: str) -> str:
    """As one short line, in which nothing can drive a terminal or reorder what is shown."""
    line = " ".join(text.split())
    if len(line) > _LONGEST_QUOTE:
        line = f"{line[:_LONGEST_QUOTE]}..."
    return "".join(it if it.isprintable() else it.encode("unicode_escape").decode() for it in line)
