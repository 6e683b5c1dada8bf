"""Replaces a damaged spool with a sound one that has all its readable rows, and counts the rest.

The damaged file is not kept, since no expiry and no erasure could reach into it.
"""

import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct, json, structs

from seamgate.spool import chunks, counters, integrity, last_run, outbox, retention, sessions
from seamgate.spool.counters import Account, Entries
from seamgate.spool.damaged import DamagedFile, DamageError, Row
from seamgate.spool.database import Db, connect
from seamgate.spool.outbox import Authority, Slice, State
from seamgate.spool.retention import Loss

_log = logging.getLogger("seamgate.spool")


class _IndexedSlice(Struct):
    """What the indexes say of a row of the outbox, as far as they can be read."""

    chunk: int | None
    session: int | None
    first_seq: int | None
    trace: int | None
    exporter: str | None
    signal: str | None
    """This and `exporter` are known only if it was queued."""

    def contradicts(self, row: Slice) -> bool:
        other_session = self.first_seq is not None and self.session != row.session
        return other_session or self.chunk not in (None, row.chunk)


def salvage(path: Path) -> None:
    """It can be cut short at any point, and begun again."""
    _log.error("THE SPOOL IS CORRUPT. What can be read of %s is being salvaged.", path)
    sound = path.with_name("salvaged.db")
    _delete(sound)
    try:
        with closing(DamagedFile(path)) as damaged:
            with closing(connect(sound, damaged.format)) as db, db:
                db.execute("BEGIN")
                incomplete = _copy(damaged, db)
            with closing(connect(sound)) as db, db:
                db.execute("BEGIN")
                _repair(damaged, db, incomplete)
        _delete(path, but_itself=True)
        sound.replace(path)
    finally:
        _delete(sound)


def _delete(path: Path, *, but_itself: bool = False) -> None:
    for suffix in ("", "-wal", "-shm", "-journal")[but_itself:]:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _copy(damaged: DamagedFile, db: Db) -> set[str]:
    """Returns the tables that could not be read whole."""
    incomplete: set[str] = set()
    for table, sql in db.execute(
        "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name != 'sqlite_sequence'"
    ).fetchall():
        columns = db.execute(f"SELECT name, pk FROM pragma_table_info('{table}')").fetchall()
        insert = f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(columns))})"
        try:
            db.executemany(insert, damaged.read(f"SELECT * FROM {table}"))
        except DamageError:
            incomplete.add(table)
            key = [name for name, place in sorted(columns, key=lambda it: it[1]) if place]
            db.executemany(insert, damaged.remains(table, key if "WITHOUT ROWID" in sql else None))
    with suppress(DamageError):
        used = list(damaged.read("SELECT name, seq FROM sqlite_sequence"))
        used += db.execute("SELECT name, seq FROM sqlite_sequence")
        db.execute("DELETE FROM sqlite_sequence")
        highest: dict[str, int] = dict(sorted(used, key=lambda it: it[1]))
        db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", highest.items())
    return incomplete


def _repair(damaged: DamagedFile, db: Db, incomplete: set[str]) -> None:
    """Make the rows agree with each other. Whatever is in doubt stays local."""
    for table in integrity.CHECKED_TABLES:
        if db.execute(f"DELETE FROM {table} WHERE {integrity.absurd(db, table)}").rowcount:
            incomplete.add(table)
    before, indexed = counters.read(db), _indexed_slices(damaged)
    if _remove_unsound_slices(db, indexed):
        incomplete.add("outbox")
    if "outbox" in incomplete and "trash" not in incomplete:
        _restore_slices(db, indexed)
    if incomplete & {"outbox", "trash"}:
        db.execute("INSERT OR IGNORE INTO trash SELECT id, 0 FROM parcels")
    _mark_sessions(damaged, db)
    if "books" in incomplete:
        sent = db.execute("SELECT exporter, sum(records) FROM ledger GROUP BY exporter")
        in_ledger = Entries({(name, Account.SENT, ""): records for name, records in sent})
        counters.post(db, in_ledger - before)
    for name, missing in integrity.unaccounted(db).items():
        account = (Account.DROPPED, Loss.CORRUPT) if missing > 0 else (Account.ACCEPTED, "")
        counters.post(db, Entries({(name, *account): abs(missing)}))

    added = counters.read(db) - before
    lost = (records for (*_, reason), records in added.items() if reason == Loss.CORRUPT)
    retention.note_loss(db, Loss.CORRUPT, max(lost, default=0))
    if "memories" in incomplete:
        retention.note_loss(db, Loss.MEMORY)
    if damaged.has_stale_pages:
        retention.note_loss(db, Loss.LOG)


def _indexed_slices(damaged: DamagedFile) -> dict[int, _IndexedSlice]:
    """By id."""

    def indexed(columns: str, index: str) -> dict[int, Row]:
        return damaged.rows_by_id(f"SELECT id, {columns} FROM outbox INDEXED BY {index}")

    by_session = "holdings WHERE state = 'held'" if damaged.format == 1 else "outbox_by_session"
    places = indexed("session, first_seq", by_session)
    traces = indexed("trace", "outbox_by_trace WHERE trace NOT NULL")
    queues = indexed("exporter, signal", "queue WHERE state = 'queued'")
    owners, neither = indexed("parcel", "outbox_by_parcel"), (None, None)
    return {
        row: _IndexedSlice(
            *owners.get(row, [None]),
            *places.get(row, neither),
            *traces.get(row, [None]),
            *queues.get(row, neither),
        )
        for row in owners.keys() | places.keys()
    }


def _remove_unsound_slices(db: Db, indexed: dict[int, _IndexedSlice]) -> bool:
    """Returns whether any went uncounted. Those that stay in `indexed` may be restored."""
    counted = (name for name, account, _ in counters.read(db) if account is Account.ACCEPTED)
    unsound, exporters = [], {*last_run.origins(db), *counted}
    for (chunk,) in db.execute("SELECT DISTINCT parcel FROM outbox").fetchall():
        manifest = None
        with suppress(chunks.Damaged):
            manifest = chunks.load(db, chunk).manifest
        for each in list(outbox.select(db, "parcel = ?", chunk)):
            other = indexed.get(each.id or 0)
            # If the two disagree on whose records these are, nothing says which is right.
            if not manifest or (other and other.contradicts(each)):
                indexed.pop(each.id or 0, None)
                outbox.drop(db, Loss.CORRUPT, "id = ?", each.id)
            elif not integrity.fits(each, manifest) or each.exporter not in exporters:
                unsound.append(each)
    outbox.remove(db, unsound)
    return bool(unsound)


def _restore_slices(db: Db, indexed: dict[int, _IndexedSlice]) -> None:
    """Give each exporter its records back, as far as its counters say that it lacks any."""
    kept, lost = {row for (row,) in db.execute("SELECT id FROM outbox")}, defaultdict(list)
    for row, known in indexed.items():
        if known.chunk and row not in kept:
            lost[known.chunk].append(known)
    missing, restored = integrity.unaccounted(db), []
    # The oldest come last, since they are the likeliest to have been sent in part.
    for chunk in sorted(lost, reverse=True):
        with suppress(chunks.Damaged):
            for each in _replacements(db, chunk, lost[chunk]):
                if 0 < each.items <= missing[each.exporter]:
                    restored.append(each)
                    missing[each.exporter] -= each.items
    outbox.put(db, reversed(restored))


def _replacements(db: Db, chunk: int, lost: list[_IndexedSlice]) -> Iterator[Slice]:
    """The lost slices' authority is gone, so these are held, unless all were queued in FULL."""
    stored, kept = chunks.load(db, chunk), list(outbox.select(db, "parcel = ?", chunk))
    positions, lowest = stored.manifest.positions, min(it.first_seq or 0 for it in lost)
    start = next((index for index, at in enumerate(positions) if at.seq >= lowest), 0)
    in_trash = db.execute("SELECT 1 FROM trash WHERE parcel = ?", (chunk,)).fetchone()
    if in_trash or not all(record.data for record in stored.records[start:]):
        return
    # Format 1 had no index of a queued row's session.
    session = max(it.session or 0 for it in lost) or sessions.holder(db, positions[start])
    new = Slice(None, chunk, 0, 0, "", "", session, State.HELD, None, None, None, time.time())
    new = new.cut(stored.manifest, start, len(positions), trace=lost[0].trace)
    queues, origins = (
        {(it.exporter, it.signal) for it in lost if it.exporter},
        last_run.origins(db),
    )
    is_full = json.decode(last_run.gate(db) or "{}").get("mode") == "FULL"
    if is_full and all(it.exporter for it in lost) and all(it.authority for it in kept):
        new.state, new.authority = State.QUEUED, Authority.FULL
    else:
        query = "SELECT exporters, signal FROM parcels WHERE id = ?"
        names, signal = db.execute(query, (chunk,)).fetchone()
        if names:
            queues |= {(name, signal) for name in json.decode(names)}
        elif len(origins) == 1:  # Format 1 did not say, and held only logs.
            queues = queues or {(name, "logs") for name in origins}
    for exporter, signal in queues - {(it.exporter, it.signal) for it in kept if it.stop > start}:
        origin = origins.get(exporter) if new.authority else None
        if new.authority or (signal != "metrics" and (session or new.trace)):
            yield structs.replace(new, exporter=exporter, signal=signal, origin=origin)


def _mark_sessions(damaged: DamagedFile, db: Db) -> None:
    """With its row, its history or its identities, a session may have lost a run boundary."""
    known = db.execute(
        """SELECT session, max(seq), sum(identity) FROM (
               SELECT session, seq, 1 AS identity FROM identities
               UNION ALL SELECT id, NULL, 0 FROM sessions WHERE history NOT NULL
               UNION ALL SELECT session, last_seq, 0 FROM outbox WHERE session NOT NULL
           ) GROUP BY session"""
    ).fetchall()
    # Their index may have outlived their rows.
    keys = damaged.rows_by_id("SELECT id, key FROM sessions ORDER BY key")
    for session, highest, identities in known:
        row = sessions.get(db, session)
        is_intact = row and integrity.is_sealed(row)
        if row and is_intact and row.identities == identities:
            continue
        if row and not is_intact:
            row.history, row.has_seqs, row.versioned = None, bool(identities), False
        if not row:
            (key,) = keys.get(session, [None])
            if not isinstance(key, bytes) or sessions.find(db, [key]):
                key = secrets.token_bytes(32)
            row = sessions.Row(session, key, "", bool(identities), False, seen=time.time())
        row.identities, row.damaged_through = identities, highest
        sessions.put(db, [row])
