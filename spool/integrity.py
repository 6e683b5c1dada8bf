"""Finds the damage that SQLite does not: a changed value in a row that it can still read.

Whatever decides who may leave is checked where it is used, and the rest by `scrub`. Each check
raises `Corrupt`, so that the spool is salvaged, and salvage repairs by the same tests.
"""

from collections import Counter
from collections.abc import Collection

from msgspec import json

from seamgate.spool import counters, sessions, stats
from seamgate.spool.chunks import Manifest
from seamgate.spool.counters import Account
from seamgate.spool.database import Corrupt, Db
from seamgate.spool.outbox import Slice, State
from seamgate.spool.schema import SEAL_BYTES, sealed

_SIGNS = {Account.ACCEPTED: 1, Account.SENT: -1, Account.DROPPED: -1}
_WORDS: dict[str, dict[str, tuple[str, ...]]] = {
    "outbox": {"state": tuple(State), "signal": ("logs", "traces", "metrics")},
    "books": {"account": tuple(Account)},
    "sessions": {},
}
CHECKED_TABLES = tuple(_WORDS)


def fits(stored: Slice, manifest: Manifest) -> bool:
    """A slice that has come to name other records no longer has their size."""
    span = slice(stored.start, stored.stop)
    return (
        0 <= stored.start < stored.stop <= len(manifest.sizes)
        and stored.size == sum(manifest.sizes[span]) + manifest.envelope_size
        and stored.items == sum(manifest.items[span])
        and stored.first_seq <= manifest.positions[stored.start].seq <= stored.last_seq
    )


def check_slice(stored: Slice, manifest: Manifest) -> None:
    if not fits(stored, manifest):
        raise Corrupt


def check_held(db: Db, session: int, slices: Collection[int | None]) -> None:
    """These ids came from an index. The table must agree on whose they are."""
    query = """SELECT count(*) FROM outbox NOT INDEXED
               WHERE id IN (SELECT value FROM json_each(?)) AND session = ? AND state = 'held'"""
    listed = json.encode(list(slices)).decode()
    if db.execute(query, (listed, session)).fetchone() != (len(slices),):
        raise Corrupt


def seal_history(row: sessions.Row, history: bytes) -> None:
    row.history = sealed(row.key, row.has_seqs, row.versioned, history)


def is_sealed(row: sessions.Row) -> bool:
    if isinstance(stored := row.history, bytes) and isinstance(row.key, bytes):
        return stored == sealed(row.key, row.has_seqs, row.versioned, stored[SEAL_BYTES:])
    return stored is None


def history(row: sessions.Row) -> bytes | None:
    if not is_sealed(row):
        raise Corrupt
    return row.history and row.history[SEAL_BYTES:]


def scrub(db: Db) -> None:
    """Look for damage that would leave records stuck or miscounted. It reads no record."""
    for table in CHECKED_TABLES:
        is_sound = db.execute(f"PRAGMA integrity_check({table})").fetchall() == [("ok",)]
        if (
            not is_sound
            or db.execute(f"SELECT 1 FROM {table} WHERE {absurd(db, table)}").fetchone()
        ):
            raise Corrupt
    last_ids = dict(db.execute("SELECT name, seq FROM sqlite_sequence"))
    for table in ("parcels", "sessions"):  # Their next ids are taken from there unchecked.
        if db.execute(f"SELECT 1 FROM {table} WHERE id > ?", (last_ids.get(table, 0),)).fetchone():
            raise Corrupt
    if any(unaccounted(db).values()):
        raise Corrupt


def absurd(db: Db, table: str) -> str:
    """A condition for the rows with a value of the wrong type, or with an unknown word."""
    columns = db.execute("SELECT name, lower(type) FROM pragma_table_info(?)", (table,))
    tests = [f"typeof({name}) NOT IN ('{kind}', 'null')" for name, kind in columns]
    tests += (f"{name} NOT IN {tuple(map(str, its))}" for name, its in _WORDS[table].items())
    return " OR ".join(tests)


def unaccounted(db: Db) -> Counter[str]:
    """By exporter: what was accepted, less what was sent or dropped or is stored."""
    missing: Counter[str] = Counter()
    for (name, account, _), count in counters.read(db).items():
        missing[name] += _SIGNS.get(account, 0) * count
    for total in stats.totals(db):
        missing[total.exporter] -= total.items
    return missing
