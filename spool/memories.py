"""What a session remembers of its secrets. It goes by key, so it outlives the session's row."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct, json, structs

from seamgate.spool import rows
from seamgate.spool.database import Db

ROW_BYTES = 100
_TRACE_BYTES, _SOUGHT_AT_ONCE = 8, 32
_REPLACE = """ON CONFLICT (session) DO UPDATE SET (seen, struck, unchecked, contents)
              = (excluded.seen, excluded.struck, excluded.unchecked, excluded.contents)"""


class Row(Struct):
    session: bytes
    """A session's key, or the `trace_key` of a trace that waits for its session."""
    sender: bytes
    seen: float
    struck: int
    """Whether a person has struck something. Such a row is never deleted."""
    unchecked: int
    """Whether stored records may still hold a value that it has learned."""
    contents: bytes


class Found(Struct):
    row: Row | None
    has_records: bool
    has_exposures: bool


def trace_key(trace: int) -> bytes:
    return trace.to_bytes(_TRACE_BYTES, signed=True)


def find(db: Db, keys: Sequence[bytes]) -> dict[bytes, Found]:
    """Those of which anything is stored. A trace may always have records."""
    found = {}
    for start in range(0, len(keys), _SOUGHT_AT_ONCE):
        some = keys[start : start + _SOUGHT_AT_ONCE]
        query = f"""
            SELECT column1, length(column1) = {_TRACE_BYTES} OR EXISTS (
                       SELECT 1 FROM sessions JOIN outbox ON session = sessions.id
                       WHERE key = column1
                   ) AS has_records,
                   EXISTS (SELECT 1 FROM exposures WHERE session = column1) AS has_exposures,
                   memories.*
            FROM (VALUES {",".join(["(?)"] * len(some))}) LEFT JOIN memories ON session = column1
            WHERE has_records OR has_exposures OR session NOT NULL"""
        for key, has_records, has_exposures, *values in db.execute(query, some):
            found[key] = Found(Row(*values) if values[0] else None, has_records, has_exposures)
    return found


def put(db: Db, memories: Iterable[Row]) -> None:
    rows.put(db, "memories", list(map(structs.astuple, memories)), _REPLACE)


def delete(db: Db, session: bytes) -> None:
    db.execute("DELETE FROM memories WHERE session = ?", (session,))


def unchecked(db: Db) -> list[bytes]:
    return [session for (session,) in db.execute("SELECT session FROM memories WHERE unchecked")]


def traces(db: Db) -> set[int]:
    query = f"SELECT session FROM memories WHERE length(session) = {_TRACE_BYTES}"
    return {int.from_bytes(key, signed=True) for (key,) in db.execute(query)}


def mark_checked(db: Db, session: bytes) -> None:
    db.execute("UPDATE memories SET unchecked = 0 WHERE session = ?", (session,))


def stored_chunks(db: Db, session: bytes) -> list[tuple[int, str]]:
    """The chunks that hold the session's records, each with its signal."""
    query = "SELECT DISTINCT parcel, signal FROM outbox WHERE "
    if len(session) == _TRACE_BYTES:
        return db.execute(f"{query} trace = ?", (int.from_bytes(session, signed=True),)).fetchall()
    query += "session = (SELECT id FROM sessions WHERE key = ?)"
    return db.execute(query, (session,)).fetchall()


def waiting_chunks(db: Db, traces: Iterable[int]) -> list[tuple[int, str]]:
    """Those of these traces that still have no session."""
    query = """SELECT DISTINCT parcel, signal FROM outbox
               WHERE trace IN (SELECT value FROM json_each(?)) AND +session IS NULL"""
    return db.execute(query, (json.encode(list(traces)).decode(),)).fetchall()


def bytes_by_sender(db: Db) -> Counter[bytes]:
    query = f"SELECT sender, sum(length(contents) + {ROW_BYTES}) FROM memories GROUP BY sender"
    return Counter(dict(db.execute(query).fetchall()))


def forget_idle(db: Db, before: float) -> None:
    """Delete those of sessions that have nothing stored, and have sent nothing since `before`."""
    db.execute(
        """DELETE FROM memories WHERE NOT struck AND seen < ?1 AND session NOT IN (
               SELECT key FROM sessions
               WHERE seen >= ?1 OR EXISTS (SELECT 1 FROM outbox WHERE session = sessions.id)
           )""",
        (before,),
    )
