"""Loads and saves sessions' memories, and keeps them within their share of the spool."""

import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field

from cachetools import LRUCache
from msgspec import DecodeError, Struct, msgpack

from seamgate.processors.memory.entries import EntryKind, MemoryEntry
from seamgate.processors.memory.fingerprints import Fingerprinter
from seamgate.processors.memory.session import MOST_ENTRIES, Memory
from seamgate.spool import memories, retention
from seamgate.spool.database import Db
from seamgate.spool.retention import Loss
from seamgate.spool.store import Spool

_SHARE_OF_SPOOL, _STORED_ENTRY = 0.1, 64
_CACHED_BYTES, _SESSION_BYTES, _ENTRY_BYTES = 24 << 20, 4000, 1000
_FORGETTING_EVERY = 60.0


class _Contents(Struct, array_like=True):
    entries: list[MemoryEntry]
    struck_records: set[bytes]
    discarded_through: float
    calls: dict[bytes, str]


_decode = msgpack.Decoder(_Contents).decode


@dataclass(slots=True, eq=False)
class Remembered:
    """All that is known of one session. Records of no session get one that is never saved."""

    memory: Memory
    key: bytes = b""
    sender: bytes = b""
    label: str | None = None
    stored_bytes: int = 0
    may_have_records: bool = False
    had_exposures: bool = False
    """Whether it has any but those in `exposed`."""
    struck_records: set[bytes] = field(default_factory=set)
    discarded_through: float = 0.0
    """The time of the last record whose exposures a person has erased."""
    exposed: dict[bytes, int] = field(default_factory=dict)
    """Its credentials, with how often the source of each may still be sought."""
    spoken: set[tuple[bytes, bytes]] = field(default_factory=set)
    """Credentials, with their labels, that came in a prompt or a reply and so from no tool."""
    struck: Counter[str] | None = None
    """During a strike, how many texts its stored records have lost, by pipeline."""


class MemoryStore:
    def __init__(self, spool: Spool) -> None:
        self._spool, self.fingerprinter = spool, Fingerprinter(spool.key)
        self._cache: LRUCache[bytes, Remembered] = LRUCache(_CACHED_BYTES, _cost)
        self._bytes: Counter[bytes] = Counter()
        self._next_forgetting = 0.0
        self.traces: set[bytes] = set()
        """The keys of those traces that wait for their session and have a memory."""
        # Of the transaction under way.
        self._used: dict[bytes, Remembered] = {}
        self.unsaved: dict[bytes, Remembered] = {}

    def recount(self, db: Db) -> None:
        self._bytes, self.traces = memories.bytes_by_sender(db), memories.traces(db)

    def load(self, db: Db, key: bytes, sender: str = "") -> Remembered:
        if session := self._used.get(key):
            return session
        try:
            session = self._cache[key]
        except KeyError:
            session = self._cache[key] = self._read(db, key, sender.encode())
        session.memory.room = self._room(db, session.sender)
        self._used[key] = session
        return session

    def save(self, db: Db, unchecked: Container[bytes]) -> None:
        """Ends a transaction."""
        rows, now = [], time.time()
        for key, session in self.unsaved.items():
            entries = list(session.memory.entries.values())
            kept = _Contents(
                entries, session.struck_records, session.discarded_through, session.memory.calls
            )
            contents = msgpack.encode(kept)
            struck = bool(session.struck_records) or EntryKind.STRUCK in {it.kind for it in entries}
            rows.append(memories.Row(key, session.sender, now, struck, key in unchecked, contents))
            self._count(session, len(contents) + memories.ROW_BYTES)
            self._cache[key] = session
        memories.put(db, rows)
        if full := [it.memory for it in self._used.values() if it.memory.refused]:
            retention.note_loss(db, Loss.FULL_MEMORY)
        for memory in full:
            memory.refused = False

    def end(self, *, committed: bool) -> None:
        for key in () if committed else self._used:
            self._cache.pop(key, None)
        self._used.clear()
        self.unsaved.clear()

    def delete(self, db: Db, session: Remembered) -> None:
        memories.delete(db, session.key)
        self._count(session, 0)
        self.traces.discard(session.key)
        for table in (self._cache, self._used, self.unsaved):
            table.pop(session.key, None)

    def _read(self, db: Db, key: bytes, sender: bytes) -> Remembered:
        session = Remembered(Memory(self.fingerprinter), key, sender)
        row, session.may_have_records, session.had_exposures = memories.get(db, key)
        if row:
            session.sender = row.sender
            session.stored_bytes = len(row.contents) + memories.ROW_BYTES
            try:
                contents = _decode(row.contents)
            except DecodeError:
                retention.note_loss(db, Loss.MEMORY)
            else:
                session.memory = Memory(self.fingerprinter, contents.entries, contents.calls)
                session.struck_records = contents.struck_records
                session.discarded_through = contents.discarded_through
        return session

    def _room(self, db: Db, sender: bytes) -> int:
        """How many entries a session may have, so that no sender or session crowds others out.

        A sender may use as much as it leaves free, and each session an eighth of what remains.
        """
        free = int(self._spool.limit * _SHARE_OF_SPOOL) - self._bytes.total() - self._bytes[sender]
        room = free // (2 * 8 * _STORED_ENTRY)
        if room < MOST_ENTRIES and time.monotonic() >= self._next_forgetting:
            self._next_forgetting = time.monotonic() + _FORGETTING_EVERY
            memories.forget_idle(db, time.time() - self._spool.config.retention)
            self._bytes = memories.bytes_by_sender(db)
        return min(room, MOST_ENTRIES)

    def _count(self, session: Remembered, size: int) -> None:
        self._bytes[session.sender] += size - session.stored_bytes
        session.stored_bytes = size


def _cost(session: Remembered) -> int:
    size = _SESSION_BYTES + _ENTRY_BYTES * len(session.memory.entries) + 3 * session.memory.size
    return min(size, _CACHED_BYTES)
