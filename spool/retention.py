"""What goes from the spool, and when: by age, for room, or on a person's word."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from enum import StrEnum

from seamgate.spool import chunks, ledger, outbox, traces
from seamgate.spool.database import Db, SpoolError, bytes_used

DISCARDED = "discarded"

_NO_SESSION = "no_session"
_UNLISTED = "state = 'held' AND session IS NULL"
# Consent has been given for these, though some of their records are still marked as held.
_NOT_RELEASING = """session NOT IN (
    SELECT session FROM releases UNION SELECT session FROM waiting_consents
)"""
# The times by which rows expire.
_AGES = (
    ("outbox", "since"),
    ("sessions", "seen"),
    ("traces", "seen"),
    ("memories", "seen"),
    ("losses", "at"),
)
# Both stop short of the limit, so that feedback still gets into a full spool.
_HOLDING_SHARE, _QUEUE_SHARE = 0.9, 0.95
# Eviction looks at every session, so each one makes room for many requests.
_HEADROOM = 0.01
# However large a queue grows, it leaves this much to held sessions.
_SMALLEST_SESSIONS_SHARE = 0.05
_LEDGER_SHARE, _SESSIONS_SHARE, _TRACES_SHARE = 0.05, 0.1, 0.02
# One session's identities then take about half of all sessions' share.
_BYTES_FOR_EACH_IDENTITY = 512
_FORGOTTEN_AT_ONCE = 100_000
# What a row costs on disk, with its share of the tree.
_IDENTITY_BYTES, _SESSION_BYTES = 24, 200

_log = logging.getLogger("seamgate.spool")
_WARNED_FOR = 7 * 24 * 3600.0
# A full spool evicts again and again.
_LOGGED_EVERY = 60.0


class Loss(StrEnum):
    """One that nobody asked for. `status` warns of it for a week, though its cause has passed."""

    EXPIRED = "expired"
    EVICTED = "evicted"
    CORRUPT = "corrupt"
    KEY = "key"
    LOG = "log"
    MEMORY = "memory"
    FULL_MEMORY = "full_memory"


_WARNINGS = {
    Loss.EXPIRED: "Records that were allowed to leave expired unsent ({:,}).",
    Loss.EVICTED: "The spool was full, so held records were evicted from the largest sessions "
    "({:,}). Raise file_storage's max_size_mib to keep more.",
    Loss.CORRUPT: "The spool was damaged on disk. What could be read was kept, and the other "
    "records ({:,}) were dropped as corrupt.",
    Loss.KEY: "The spool's key was lost, so its sessions go on as new ones: feedback does not "
    "reach what they held, and what was struck or discarded can arrive again.",
    Loss.LOG: "A part of the spool's log was lost whole. The counts, and what sessions remember of "
    "their secrets, may lack the last requests before the crash.",
    Loss.MEMORY: "The damage reached what sessions remember of their secrets and struck texts. "
    "Read a session before you share it, and strike again where needed.",
    Loss.FULL_MEMORY: "A session's memory is full, so it learns no more secrets. The rules still "
    "mask what they find, but not where it recurs with nothing to know it by.",
}


def note_loss(db: Db, loss: Loss, records: int = 0) -> None:
    now = time.time()
    db.execute("DELETE FROM losses WHERE at < ?", (now - _WARNED_FOR,))
    found = db.execute("SELECT records, at FROM losses WHERE reason = ?", (loss,)).fetchone()
    earlier, at = found or (0, 0.0)
    db.execute("INSERT OR REPLACE INTO losses VALUES (?, ?, ?)", (loss, earlier + records, now))
    if now // _LOGGED_EVERY != at // _LOGGED_EVERY:
        _log.warning("%s", _WARNINGS[loss].format(earlier + records))


def note_lost_key(db: Db) -> None:
    if db.execute("SELECT 1 FROM sessions").fetchone():
        note_loss(db, Loss.KEY)


def warnings(db: Db) -> list[str]:
    query = "SELECT reason, records FROM losses WHERE at >= ? ORDER BY at"
    rows = db.execute(query, (time.time() - _WARNED_FOR,))
    return [_WARNINGS[reason].format(records) for reason, records in rows]


def _lose(db: Db, loss: Loss, where: str, *values: object) -> None:
    """Drop slices, and leave a warning. With several exporters, each record counts once."""
    query = f"SELECT sum(items) AS n FROM outbox WHERE {where} GROUP BY +exporter ORDER BY n DESC"
    if most := db.execute(query, values).fetchone():
        outbox.drop(db, loss, where, *values)
        note_loss(db, loss, most[0])


def drop_damaged(db: Db, chunk: int, exporter: str) -> None:
    """For one exporter: another may have a sound copy on its way."""
    _lose(db, Loss.CORRUPT, "parcel = ? AND exporter = ?", chunk, exporter)


def discard(db: Db, session: int) -> None:
    """Drop a session's records, and note the time up to which no resend of them may leave."""
    strays = json.dumps([chunk for chunk, _ in traces.strays(db, session)])
    listed = "parcel IN (SELECT value FROM json_each(?1))"
    # Where a session is not numbered, its records' times stand in for their seqs.
    db.execute(
        f"""UPDATE sessions SET discarded = max(discarded, (SELECT max(time) FROM (
                SELECT 1 AS time UNION ALL SELECT time FROM identities WHERE session = ?2
                UNION ALL SELECT last_seq FROM outbox
                WHERE {listed} OR session = ?2 AND NOT has_seqs
            ))) WHERE id = ?2""",
        (strays, session),
    )
    outbox.drop(db, _NO_SESSION, listed, strays)
    outbox.drop(db, DISCARDED, "session = ?", session)


# By age


def expire(db: Db, before: float, *, queued_too: bool) -> None:
    outbox.drop(db, _NO_SESSION, f"{_UNLISTED} AND since < ?", before)
    outbox.drop(db, Loss.EXPIRED, f"state = 'held' AND {_NOT_RELEASING} AND since < ?", before)
    unsent = "since < ?1 AND (state = 'set_aside' OR ?2 AND state = 'queued')"
    _lose(db, Loss.EXPIRED, unsent, before, queued_too)


def shift_times(db: Db, seconds: float) -> None:
    """Keep every age as it was, across a jump of the clock."""
    for table, column in _AGES:
        db.execute(f"UPDATE {table} SET {column} = {column} + ?", (seconds,))


def clamp_times(db: Db, now: float) -> None:
    """A record from the future would never expire."""
    for table, column in _AGES:
        db.execute(f"UPDATE {table} SET {column} = ?1 WHERE {column} > ?1", (now,))


# For room


def make_room(db: Db, limit: int, now: float, consenting: Collection[int]) -> bool:
    """After a write: evict what must go, or refuse the write. Returns whether any is to wipe."""
    if bytes_used(db) <= limit * _HOLDING_SHARE:
        return False
    if _used(db) > limit * _HOLDING_SHARE:
        trim_bookkeeping(db, limit)
        excess = _used(db) - int(limit * (_HOLDING_SHARE - _HEADROOM))
        _evict(db, excess, consenting, now, int(limit * _SMALLEST_SESSIONS_SHARE))
    if _used(db) > limit * (1 if consenting else _QUEUE_SHARE):
        raise SpoolError("it is full of records that wait for the upstream")
    # Wiping is left to the background, unless senders outrun it.
    while (excess := bytes_used(db) - limit) > 0 and chunks.wipe_trash(db, excess):
        pass
    return bool(chunks.trash_size(db))


def _evict(db: Db, size: int, spared: Collection[int], now: float, reserve: int) -> None:
    """Drop held records to free `size` bytes: first traces with no session, then whole sessions.

    What is arriving now is not dropped: if it does not fit, its sender must be told. Nor are the
    last `reserve` bytes of sessions, the smallest, which would free too little to be worth them.
    """
    unlisted = f"{_UNLISTED} AND since != ?"
    query = f"""SELECT parcel, sum(size) / count(DISTINCT exporter) FROM outbox WHERE {unlisted}
                GROUP BY +parcel ORDER BY parcel"""
    last = None
    for chunk, freed in db.execute(query, (now,)).fetchall():
        if size > 0:
            size, last = size - freed, chunk
    outbox.drop(db, _NO_SESSION, f"{unlisted} AND +parcel <= ?", now, last)

    held = list(_largest_first(db, spared, now)) if size > 0 else []
    size = min(size, sum(freed for _, freed in held) - reserve)
    chosen = []
    for session, freed in held:
        if size > 0:
            size -= freed
            chosen.append(session)
    if chosen:
        earlier = "state = 'held' AND session IN (SELECT value FROM json_each(?)) AND since != ?"
        _lose(db, Loss.EVICTED, earlier, json.dumps(chosen), now)


def _largest_first(db: Db, spared: Collection[int], now: float) -> Iterator[tuple[int, int]]:
    """Each time, the largest session of the sender that then holds the most, and its size."""
    by_sender: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    totals: Counter[str] = Counter()
    for session, sender, held, earlier in db.execute(
        f"""SELECT session, sender, sum(size) / count(DISTINCT exporter),
                   sum(size * (since != ?)) / count(DISTINCT exporter) AS earlier
            FROM outbox JOIN sessions ON session = sessions.id
            WHERE state = 'held' AND {_NOT_RELEASING}
            GROUP BY session ORDER BY earlier, seen DESC""",
        (now,),
    ):
        totals[sender] += held
        if earlier and session not in spared:
            by_sender[sender].append((session, earlier))
    while by_sender:
        sender = max(by_sender, key=totals.__getitem__)
        session, size = by_sender[sender].pop()
        totals[sender] -= size
        if not by_sender[sender]:
            del by_sender[sender]
        yield session, size


def trim_bookkeeping(db: Db, limit: int) -> bool:
    """Forget the oldest ledger entries and idle sessions past their share. Returns if more may."""
    ledger.trim(db, int(limit * _LEDGER_SHARE))
    shortened = _shorten_longest(db, limit // _BYTES_FOR_EACH_IDENTITY)
    return _forget_idle(db, int(limit * _SESSIONS_SHARE)) or shortened


def forget_traces(db: Db, before: float, limit: int) -> None:
    traces.forget(db, before, int(limit * _TRACES_SHARE))


def _forget_idle(db: Db, most_bytes: int) -> bool:
    """Forget some sessions with nothing stored, if all take too much room. Returns whether any.

    One that a person has discarded goes last, and leaves the bare row that says up to when.
    """
    cost = f"identities * {_IDENTITY_BYTES} + {_SESSION_BYTES}"
    known = "sessions WHERE (NOT discarded OR identities OR history NOT NULL)"
    query = f"SELECT total({cost}), total({cost}) FILTER (WHERE discarded) FROM {known}"
    used, by_discarded = db.execute(query).fetchone()
    if (excess := used - most_bytes) <= 0:
        return False
    idle = db.execute(
        f"""SELECT id, {cost} FROM {known}
            AND id NOT IN (SELECT session FROM outbox WHERE session NOT NULL)
            AND (? OR NOT discarded) ORDER BY discarded != 0, seen LIMIT 1024""",
        (by_discarded > most_bytes,),
    ).fetchall()
    excess = min(excess, 4 << 20)
    for session, size in idle:
        db.execute("DELETE FROM identities WHERE session = ?", (session,))
        db.execute("DELETE FROM sessions WHERE id = ? AND NOT discarded", (session,))
        db.execute("UPDATE sessions SET identities = 0, history = NULL WHERE id = ?", (session,))
        if (excess := excess - size) <= 0:
            break
    return bool(idle)


def _shorten_longest(db: Db, most: int) -> bool:
    """A session that never ends is never idle, so it forgets its lowest seqs instead.

    Resends and crashes both repeat recent seqs, and the run boundaries are kept apart.
    """
    query = "SELECT id, identities FROM sessions WHERE identities > ? ORDER BY identities DESC"
    if not (longest := db.execute(query, (most,)).fetchone()):
        return False
    session, count = longest[0], min(longest[1] - most, _FORGOTTEN_AT_ONCE)
    db.execute(
        """DELETE FROM identities WHERE session = ?1 AND (seq, time) IN (
               SELECT seq, time FROM identities WHERE session = ?1 ORDER BY seq, time LIMIT ?2
           )""",
        (session, count),
    )
    db.execute("UPDATE sessions SET identities = identities - ? WHERE id = ?", (count, session))
    return True


def _used(db: Db) -> int:
    return bytes_used(db) - chunks.trash_size(db)
