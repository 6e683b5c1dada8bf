"""Loads and saves what is known of each session, and keeps it within its share of the spool.

All of it is guarded by the database's lock, so a `db` is that of a transaction under way.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter

from cachetools import LRUCache
from msgspec import DecodeError, Struct, msgpack

from seamgate.processors.memory.finder import ValueKind
from seamgate.processors.memory.fingerprints import Fingerprinter
from seamgate.processors.memory.session import MOST_ENTRIES, Memory, MemoryEntry, seal
from seamgate.service.memory.exposures import Exposures
from seamgate.service.memory.recent import Arrivals, Recent
from seamgate.spool import exposures, memories, retention
from seamgate.spool.database import Db
from seamgate.spool.retention import Loss
from seamgate.spool.store import Spool

_SHARE_OF_SPOOL, _STORED_ENTRY, _SHARE_OF_EXPOSURES = 0.1, 64, 0.02
_CACHED_BYTES, _EXPOSURE_BYTES = 24 << 20, 400
_KIND = attrgetter("kind")
_FORGETTING_EVERY = 60.0


class _Stored(Struct, array_like=True):
    entries: list[MemoryEntry]
    struck_records: set[bytes]
    discarded_through: float
    calls: dict[bytes, str]


_decode = msgpack.Decoder(_Stored).decode


@dataclass(slots=True, eq=False)
class Remembered:
    """All that is known of one session. Records of no session get one with no key."""

    key: bytes
    sender: bytes
    memory: Memory
    exposures: Exposures
    recent: Recent
    is_behind: bool = False
    """Whether stored records may hold values of which its memory has only the fingerprints."""
    stored_bytes: int = 0
    struck_records: set[bytes] = field(default_factory=set)


class MemoryStore:
    def __init__(self, spool: Spool) -> None:
        self.spool, self.fingerprinter = spool, Fingerprinter(spool.key)
        self.arrivals = Arrivals()
        self.traces: set[int] = set()
        """Those that wait for their session, and may have a memory."""
        self.due: dict[bytes, dict[int, str]] = {}
        """By session, the chunks that may hold a value that it has learned, with their signals."""
        self.needs_wiping = False
        """Whether the database's log may hold a text that its rows have lost."""
        self.work = threading.Event()
        """Set for either of those."""
        self._cache: LRUCache[bytes, Remembered] = LRUCache(_CACHED_BYTES, _cost)
        self._bytes: Counter[bytes] = Counter()
        self._generation: int | None = None
        self._next_forgetting = self._until_trimming = 0.0
        # Of the transaction under way.
        self._used: dict[bytes, Remembered] = {}
        self._passing: list[Remembered] = []
        self._rooms: dict[bytes, int] = {}
        self.unsaved: dict[bytes, Remembered] = {}

    @contextmanager
    def transaction(self) -> Iterator[Db]:
        with self.spool.transaction() as db, self.saving(db, commit=True):
            yield db

    @contextmanager
    def saving(self, db: Db, *, commit: bool = False) -> Iterator[None]:
        """The commit comes here, so that a failure is undone while the lock is still held."""
        try:
            self.resume(db)
            yield
            self._save(db)
            if commit:
                db.commit()
        except BaseException:
            self._generation = None
            for key in self._used:
                self._cache.pop(key, None)
            raise
        finally:
            for table in (self._used, self._passing, self._rooms, self.unsaved):
                table.clear()

    def resume(self, db: Db) -> None:
        """Take up what a crash, a rollback or a salvage has left."""
        if self._generation != self.spool.database.generation:
            self.due = {it: dict(memories.stored_chunks(db, it)) for it in memories.unchecked(db)}
            self._bytes, self.traces = memories.bytes_by_sender(db), memories.traces(db)
            self._generation = self.spool.database.generation
            self.arrivals.clear()
            if self.due:
                self.work.set()

    def load(self, db: Db, senders: Mapping[bytes, str]) -> Mapping[bytes, Remembered]:
        """Takes each session's sender by its key. The answer may have other sessions too."""
        used, cache = self._used, self._cache
        keys = senders.keys() - used.keys()
        cached = {key: cache[key] for key in keys if key in cache}
        found = memories.find(db, list(keys - cached.keys()))
        for key in keys:
            if not (session := cached.get(key)):
                session = self._read(db, key, senders[key].encode(), found.get(key))
            session.memory.room = self._room(db, session.sender)
            used[key] = session
        return used

    def get(self, db: Db, key: bytes, sender: str = "") -> Remembered:
        return self._used.get(key) or self.load(db, {key: sender})[key]

    def passing(self) -> Remembered:
        """For records of no session. Only its exposures outlast the transaction."""
        self._passing.append(session := self._blank(b"", b""))
        return session

    def learned(self, db: Db, session: Remembered, *, is_unaffected: bool = False) -> None:
        """Have the memory saved, and all that is stored of the session checked against it."""
        self.unsaved[session.key] = session
        session.memory.changed = False
        session.exposures.mask(session.memory)
        if not is_unaffected:
            self.check(session, memories.stored_chunks(db, session.key))

    def check(self, session: Remembered, chunks: Iterable[tuple[int, str]]) -> None:
        if due := dict(chunks):
            self.due.setdefault(session.key, {}).update(due)
            self.unsaved[session.key] = session
            self.work.set()

    def wipe_soon(self) -> None:
        self.needs_wiping = True
        self.work.set()

    def move_exposures(self, db: Db, source: Remembered, session: Remembered) -> None:
        if source.exposures.rows:
            self._save_exposures(db, [source.exposures, session.exposures])
            exposures.move(db, source.key, session.key, session.exposures.session_id)
            source.exposures.rows = {}
            session.exposures.rows = exposures.of_session(db, session.key)
            session.exposures.mask(session.memory)

    def delete_trace(self, db: Db, trace: int) -> None:
        session = self.get(db, memories.trace_key(trace))
        memories.delete(db, session.key)
        self._count(session, 0)
        self.traces.discard(trace)
        for table in (self._cache, self._used, self.unsaved, self.due):
            table.pop(session.key, None)

    def _blank(self, key: bytes, sender: bytes) -> Remembered:
        memory = Memory(self.fingerprinter)
        return Remembered(key, sender, memory, Exposures(key), Recent(is_whole=True))

    def _read(self, db: Db, key: bytes, sender: bytes, found: memories.Found | None) -> Remembered:
        session = self._blank(key, sender)
        if not found:
            return session
        session.recent.is_whole = not found.has_records
        if found.has_exposures:
            session.exposures.rows = exposures.of_session(db, key)
        if row := found.row:
            session.sender, session.is_behind = row.sender, key in self.due
            session.stored_bytes = len(row.contents) + memories.ROW_BYTES
            try:
                stored = _decode(row.contents)
            except DecodeError:
                retention.note_loss(db, Loss.MEMORY)
            else:
                session.memory = Memory(self.fingerprinter, stored.entries, stored.calls)
                session.struck_records = stored.struck_records
                session.exposures.discarded_through = stored.discarded_through
        return session

    def _save(self, db: Db) -> None:
        rows, now = [], time.time()
        seal(self.fingerprinter, [it.memory for it in self.unsaved.values()])
        for key, session in self.unsaved.items():
            memory, records = session.memory, session.struck_records
            stored = _Stored(
                memory.entries, records, session.exposures.discarded_through, memory.calls
            )
            contents = msgpack.encode(stored)
            struck = bool(records) or ValueKind.STRUCK in map(_KIND, memory.entries)
            rows.append(
                memories.Row(key, session.sender, now, int(struck), int(key in self.due), contents)
            )
            self._count(session, len(contents) + memories.ROW_BYTES)
        memories.put(db, rows)
        self._save_exposures(db, [it.exposures for it in (*self._used.values(), *self._passing)])
        is_full = False
        for key, session in self._used.items():
            is_full, session.memory.refused = is_full or session.memory.refused, False
            if key in self.unsaved or key not in self._cache:
                self._cache[key] = session
        if is_full:
            retention.note_loss(db, Loss.FULL_MEMORY)

    def _save_exposures(self, db: Db, sessions: list[Exposures]) -> None:
        rows: list[exposures.Row] = []
        for each in sessions:
            if each.is_edited:
                exposures.delete(db, each.key)
                each.unsaved, each.is_edited = each.rows, False
                self.wipe_soon()
            if each.unsaved:
                rows += each.unsaved.values()
                each.unsaved = {}
        exposures.put(db, rows)
        self._until_trimming -= len(rows)
        if self._until_trimming < 0:
            most = int(self.spool.limit * _SHARE_OF_EXPOSURES) // exposures.ROW_BYTES
            exposures.trim(db, most)
            self._until_trimming = most // 10

    def _room(self, db: Db, sender: bytes) -> int:
        """How many entries a session may have, so that no sender or session crowds others out.

        A sender may use as much as it leaves free, and each session an eighth of what remains.
        """
        if sender not in self._rooms:
            share, taken = int(self.spool.limit * _SHARE_OF_SPOOL), self._bytes.total()
            room = (share - taken - self._bytes[sender]) // (2 * 8 * _STORED_ENTRY)
            if room < MOST_ENTRIES and time.monotonic() >= self._next_forgetting:
                self._next_forgetting = time.monotonic() + _FORGETTING_EVERY
                memories.forget_idle(db, time.time() - self.spool.config.retention)
                self._bytes = memories.bytes_by_sender(db)
            self._rooms[sender] = min(room, MOST_ENTRIES)
        return self._rooms[sender]

    def _count(self, session: Remembered, size: int) -> None:
        self._bytes[session.sender] += size - session.stored_bytes
        session.stored_bytes = size


def _cost(session: Remembered) -> int:
    return min(session.memory.size() + _EXPOSURE_BYTES * len(session.exposures.rows), _CACHED_BYTES)
