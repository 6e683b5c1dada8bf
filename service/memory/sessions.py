"""Applies each session's memory to what arrives, and brings its stored records up to date with it.

All its state is guarded by the database's lock, so a method that takes a `db` must be called inside
a transaction.
"""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby

from cachetools import FIFOCache
from msgspec import msgpack

from seamgate.detect.names import HOME_PATH
from seamgate.otlp.batch import Batch, Record, Secret, Signal
from seamgate.otlp.identity import Position, Session
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.views import shallow
from seamgate.processors.chain import Chain
from seamgate.processors.gate.config import Gate
from seamgate.processors.memory.session import Memory, Sighting
from seamgate.receiver.answers import describe
from seamgate.service.memory.exposures import Exposures
from seamgate.service.memory.masking import Batches, Masking, ProcessedRequest
from seamgate.service.memory.store import MemoryStore, Remembered
from seamgate.spool import memories, sessions
from seamgate.spool.database import Db, SpoolError
from seamgate.spool.outbox import Slice
from seamgate.spool.store import Spool

Owner = sessions.Row | int
"""A session, or a trace that waits for its session."""

_log = logging.getLogger("seamgate.memory")
_GATHERING, _STEP = 0.25, 0.01
# A long session that keeps learning is read again and again, so that gets a tenth of the time.
_REST, _LONGEST_REST = 10, 10.0
_RESOURCES, _WITH_STRAYS, _STRAYS = 4096, 256, 1024
_LARGE = 4096


class SessionMemory:
    def __init__(self, spool: Spool, gate: Gate) -> None:
        self.spool, self._store, self.exposures = spool, MemoryStore(spool), Exposures(spool)
        self._accounts: tuple[Secret, ...] = ()
        self._latest: FIFOCache[tuple[str, int], bytes] = FIFOCache(_RESOURCES)
        """The session that last came from a sender and a resource."""
        self._strays: FIFOCache[tuple[str, int], deque[int]] = FIFOCache(_WITH_STRAYS)
        """The latest traces from a sender and a resource that had no session."""
        self._admitted: dict[bytes, bool] = {}
        """The sessions that have records in this transaction, and if they learned after some."""
        self._due: dict[bytes, dict[int, str]] = {}
        """By session, the chunks that may hold a value that it has learned, with their signals."""
        self._generation: int | None = None
        self._needs_wiping = False
        self._settling = threading.Lock()
        self._work, self._stopping = threading.Event(), threading.Event()
        self.use(gate, {})

    def use(self, gate: Gate, chains: Mapping[str, Chain]) -> None:
        """Mask as these pipelines do."""
        self.masking = Masking(self.spool.key, gate, chains)
        self._masks_names = self.masking.has_rule(HOME_PATH)
        self.exposures.use(gate.profiles)
        if chains:
            self._work.set()

    def learn_account(self, name: str) -> None:
        """Take this for the user's name in every session from now on."""
        account = Secret(name.encode(errors="replace"), HOME_PATH, kind="name")
        self._accounts = tuple({*self._accounts, account})

    @contextmanager
    def running(self) -> Iterator["SessionMemory"]:
        """Rewrite in the background, and finish before leaving."""
        thread = threading.Thread(target=self._run, name="memory", daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._stopping.set()
            self._work.set()
            thread.join()

    @contextmanager
    def transaction(self) -> Iterator[Db]:
        """A transaction of the spool that also saves what is learned in it."""
        with self.spool.transaction() as db, self._learning(db, commit=True):
            yield db

    def of(self, db: Db, owner: Owner, sender: str = "") -> Remembered:
        if isinstance(owner, int):
            return self._store.load(db, memories.trace_key(owner), sender)
        session = self._store.load(db, owner.key, owner.sender)
        session.label = owner.label
        return session

    # What arrives

    def admit(
        self, db: Db, owner: Owner, request: ProcessedRequest, indexes: Collection[int]
    ) -> None:
        """Learn from these records of a request, and mask in them all that their session knows."""
        session, batches = (
            self.of(db, owner, request.sender),
            self.masking.batches(request, indexes),
        )
        origin = request.sender, hash(batches[0][1].records[0].envelope.resource)
        known = len(session.memory.entries)
        self._apply(db, session, batches)
        if isinstance(owner, int):
            self._store.traces.add(session.key)
        else:
            if self._latest.get(origin) != owner.key:
                self._latest[origin] = owner.key
            if len(session.memory.entries) > known and origin in self._strays:
                self._check(session, memories.waiting_chunks(db, self._strays[origin]))
        self._admitted.setdefault(session.key, False)
        session.may_have_records = True

    def admit_loose(
        self, db: Db, request: ProcessedRequest, by_trace: Mapping[int | None, Collection[int]]
    ) -> None:
        """For the records of no session: by the trace that waits for one, or `None`."""
        # They are most often the housekeeping of a program whose session has the same resource.
        records = request.outputs[0].batch.records
        beside: defaultdict[bytes, list[int]] = defaultdict(list)
        for resource, alike in groupby(by_trace.items(), lambda it: _resource(records, it[1])):
            traces = dict(alike)
            origin = request.sender, hash(resource)
            if key := self._latest.get(origin):
                theirs = (index for indexes in traces.values() for index in indexes)
                beside[key] += (it for it in theirs if records[it].envelope.resource == resource)
            self._strays.setdefault(origin, deque(maxlen=_STRAYS)).extend(filter(None, traces))
        shared: list[int] = []
        for trace, indexes in by_trace.items():
            found = (it.batch.records[n].secrets for it in request.outputs for n in indexes)
            if trace is not None and (
                memories.trace_key(trace) in self._store.traces
                or any(secret.kind != "identity" for secrets in found for secret in secrets)
            ):
                self.admit(db, trace, request, indexes)
            else:
                shared += indexes
        if shared:
            passing = Remembered(Memory(self._store.fingerprinter))
            self._apply(db, passing, self.masking.batches(request, shared))
        for key, indexes in beside.items():
            for chain, batch in self.masking.batches(request, indexes):
                self._store.load(db, key, request.sender).memory.mask(chain, batch, learning=False)

    def mask_ahead(self, request: ProcessedRequest) -> None:
        """Mask a large request with copies of its sessions' memories, from any thread.

        The writer then has only to learn from it, unless those sessions learn more meanwhile.
        """
        by_session: defaultdict[Session, list[int]] = defaultdict(list)
        for index, record in enumerate(request.outputs[0].batch.records):
            if (it := record.identity) and it.named and it.session and len(record.data) > _LARGE:
                by_session[it.session].append(index)
        for session, indexes in by_session.items():
            memory, batches = (
                Memory(self._store.fingerprinter),
                self.masking.batches(request, indexes),
            )
            with suppress(SpoolError), self.transaction() as db:
                key = sessions.key_of(self.spool.key, session)
                memory.absorb(self._store.load(db, key, session.sender).memory)
            self._mask(memory, batches)
            for record in (record for _, batch in batches for record in batch.records):
                record.remembered = memory.state

    def merge(self, db: Db, former: Owner, row: sessions.Row, has_records: bool) -> None:
        """Say that a trace is joining a session, with its stored records if it has any."""
        key = memories.trace_key(former) if isinstance(former, int) else former.key
        has_memory = not isinstance(former, int) or key in self._store.traces
        if not (has_records or has_memory):
            return
        session = self.of(db, row)
        session.may_have_records |= has_records
        if has_memory:
            source = self.of(db, former, row.sender)
            session.memory.absorb(source.memory)
            session.struck_records |= source.struck_records
            self.exposures.move(db, source, session)
            if session.memory.changed or source.struck_records:
                self.learned(db, session)
            if isinstance(former, int):
                self._store.delete(db, source)
                self._due.pop(key, None)
        if has_records and session.memory.state:
            self._check(session, memories.stored_chunks(db, key))

    def learned(self, db: Db, session: Remembered, also: Sequence[tuple[int, str]] = ()) -> None:
        """Have the memory saved, and the session's chunks checked against it, and `also` these."""
        self._check(session, also)
        self._store.unsaved[session.key] = session
        session.memory.changed = False
        if session.may_have_records:
            self._check(session, memories.stored_chunks(db, session.key))
        if session.key in self._admitted:
            self._admitted[session.key] = True
        if self.exposures.mask(db, session):
            self._wipe_soon()

    # Striking and discarding

    def keep_out(self, session: Remembered, record: Record, signal: Signal, at: Position) -> None:
        """Have a resend of this stored record removed too."""
        session.struck_records.add(self._name_of(record, signal, at))
        self._store.unsaved[session.key] = session

    def discard(self, db: Db, row: sessions.Row) -> None:
        """Erase a session's exposures. Its fingerprints stay, to mask what it sends next."""
        with self._learning(db):
            if self.exposures.discard(db, session := self.of(db, row)):
                self._store.unsaved[session.key] = session

    # What is stored

    def rewrite_first(self, db: Db, slices: Iterable[Slice]) -> bool:
        """Bring these up to date now. Returns whether any changed, and must be read again."""
        self._resume(db)
        if not self._due:
            return False
        wanted, changed = {each.chunk for each in slices}, False
        with self._learning(db):
            for key, due in list(self._due.items()):
                rewritten = {}
                while not wanted.isdisjoint(due):
                    # Any chunk may hold a command's output, which the others must then lose too.
                    is_all_needed = self._store.load(db, key).memory.calls
                    for chunk in list(due) if is_all_needed else wanted & due.keys():
                        if self._rewrite(db, key, chunk, signal := due.pop(chunk)):
                            rewritten[chunk] = signal
                due |= rewritten  # The caller's transaction may yet fail.
                changed |= bool(rewritten)
        return changed

    def settle(self) -> None:
        """Return once no file of the spool holds a value that was learned before the call."""
        with self._settling:
            with self.transaction():
                keys = list(self._due)
                work = [(key, chunk) for key in keys for chunk in self._due[key]]
            while keys:
                with self.transaction() as db:
                    deadline = time.monotonic() + _STEP
                    while work and time.monotonic() < deadline:
                        key, chunk = work.pop()
                        if signal := self._due.get(key, {}).pop(chunk, None):
                            self._rewrite(db, key, chunk, signal)
                        if self._store.unsaved.get(key):  # It held a command's output.
                            work += [(key, chunk) for chunk in self._due.get(key, ())]
                            break
                    while keys and not work:
                        if not self._due.get(key := keys.pop()):
                            self._due.pop(key, None)
                            memories.mark_checked(db, key)
                time.sleep(0.001)  # Lets a waiting request have the lock.
            if self._needs_wiping:
                self._needs_wiping = False
                self.spool.database.shrink()

    @contextmanager
    def _learning(self, db: Db, *, commit: bool = False) -> Iterator[None]:
        """The commit comes here, so that a failure is undone while the lock is still held."""
        committed = False
        try:
            self._resume(db)
            yield
            for key in filter(self._admitted.get, self._admitted):
                # Only now have the records of this transaction been written.
                self._check(self._store.load(db, key), memories.stored_chunks(db, key))
            self.exposures.save(db)
            self._store.save(db, self._due)
            if commit:
                db.commit()
            committed = True
        finally:
            self._store.end(committed=committed)
            self._admitted.clear()
            self.exposures.unsaved.clear()
            if not committed:
                self._generation = None

    def _resume(self, db: Db) -> None:
        """Take up what a crash, a rollback or a salvage has left."""
        if self._generation != self.spool.database.generation:
            self._due = {it: dict(memories.stored_chunks(db, it)) for it in memories.unchecked(db)}
            self._store.recount(db)
            self._generation = self.spool.database.generation
            if self._due:
                self._work.set()

    def _name_of(self, record: Record, signal: Signal, at: Position) -> bytes:
        """What a struck record is known by. Redaction changes nothing of it."""
        message = shallow(SCHEMAS[signal].record).FromString(record.data)
        parts = signal, at, record.event_type, getattr(message, "span_id", b"")
        return self._store.fingerprinter.digest(msgpack.encode(parts))

    def _mask(self, memory: Memory, batches: Batches) -> list[Sighting]:
        for account in self._accounts if self._masks_names else ():
            memory.learn(account)
        # Metrics name their people on every point, and have no text in which those recur.
        people = batches[0][1].signal is not Signal.METRICS
        found = [it for _, batch in batches for it in memory.observe(batch.records, people=people)]
        return found + [it for chain, batch in batches for it in memory.mask(chain, batch)]

    def _apply(self, db: Db, session: Remembered, batches: Batches) -> None:
        memory = session.memory
        sightings = self._mask(memory, batches)
        for _, batch in batches if session.struck_records else ():
            for record in batch.records:
                at = record.identity and record.identity.at
                if at and self._name_of(record, batch.signal, at) in session.struck_records:
                    self.masking.remove(record, batch.signal)
        if memory.changed and session.key:
            self.learned(db, session)
        self.exposures.note(session, batches[0][1], sightings)

    def _check(self, session: Remembered, stored: Sequence[tuple[int, str]]) -> None:
        if stored:
            self._due.setdefault(session.key, {}).update(stored)
            self._store.unsaved[session.key] = session
            self._work.set()

    def _rewrite(self, db: Db, key: bytes, chunk: int, signal: str) -> bool:
        session = self._store.load(db, key)
        changed, sightings = self.masking.rewrite(db, session, chunk, Signal(signal))
        if session.memory.changed:
            self.learned(db, session)
        if sightings:
            self.exposures.note(session, Batch(Signal(signal), []), sightings)
        if changed:
            self._wipe_soon()
        return changed

    def _wipe_soon(self) -> None:
        self._needs_wiping = True
        self._work.set()

    def _run(self) -> None:
        pause, stopping = _GATHERING, False
        while not stopping:
            if not self._stopping.is_set():
                self._work.wait()
            stopping = self._stopping.wait(pause)
            self._work.clear()
            started = time.thread_time()
            try:
                self.settle()
            except SpoolError:  # Ingest and delivery report it.
                self._work.set()
            except Exception as error:
                _log.error("Stored records could not be rewritten: %s", describe(error))
            pause = max(_GATHERING, min((time.thread_time() - started) * _REST, _LONGEST_REST))


def _resource(records: list[Record], indexes: Collection[int]) -> bytes:
    return records[min(indexes)].envelope.resource
