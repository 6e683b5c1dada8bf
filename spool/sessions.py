"""What is remembered of a session apart from its records."""

from collections.abc import Iterator

from msgspec import Struct, json

from seamgate.otlp.batch import Position
from seamgate.spool.database import Db

# What a row costs on disk, with its share of the tree.
_IDENTITY_BYTES, _SESSION_BYTES = 24, 200


class Row(Struct):
    id: int
    label: str
    has_seqs: bool
    versioned: bool
    """Whether its records state a format version."""
    history: bytes | None


# Positions go in and out as one JSON value. SQLite lets go of the GIL for each row, and beside a
# busy thread each row would wait to have it back.
_GIVEN = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?2)"
_ROW = "SELECT id, label, has_seqs, versioned, history FROM sessions"


def find(db: Db, key: bytes) -> Row | None:
    found = db.execute(f"{_ROW} WHERE key = ?", (key,)).fetchone()
    return Row(*found) if found else None


def get(db: Db, session: int) -> Row | None:
    found = db.execute(f"{_ROW} WHERE id = ?", (session,)).fetchone()
    return Row(*found) if found else None


def create(db: Db, key: bytes, label: str, *, has_seqs: bool, versioned: bool) -> Row:
    query = "INSERT INTO sessions (key, label, has_seqs, versioned) VALUES (?, ?, ?, ?)"
    session = db.execute(query, (key, label, has_seqs, versioned)).lastrowid or 0
    return Row(session, label, has_seqs, versioned, None)


def update(db: Db, session: int, history: bytes, added: int, now: float) -> None:
    db.execute(
        "UPDATE sessions SET history = ?, identities = identities + ?, seen = ? WHERE id = ?",
        (history, added, now, session),
    )


def remember(db: Db, session: int, positions: list[Position]) -> None:
    query = f"INSERT INTO identities SELECT ?1, * FROM ({_GIVEN})"
    db.execute(query, (session, json.encode(positions).decode()))


def twins(db: Db, session: int, positions: list[Position]) -> set[Position]:
    """For each position, the nearest known ones with its seq: at or before its time, and after."""
    same_seq = "FROM identities WHERE session = ?1 AND seq = given.seq"
    (found,) = db.execute(
        f"""WITH given (seq, time) AS ({_GIVEN}), nearest (seq, time) AS (
                SELECT seq, (SELECT max(time) {same_seq} AND time <= given.time) FROM given
                UNION ALL
                SELECT seq, (SELECT min(time) {same_seq} AND time > given.time) FROM given
            )
            SELECT json_group_array(json_array(seq, time)) FROM nearest WHERE time NOT NULL""",
        (session, json.encode(positions).decode()),
    ).fetchone()
    return json.decode(found, type=set[Position])


def positions(db: Db, session: int) -> Iterator[Position]:
    for seq, time in db.execute("SELECT seq, time FROM identities WHERE session = ?", (session,)):
        yield Position(seq, time)


def forget_oldest(db: Db, most_bytes: int) -> bool:
    """Forget some sessions with nothing stored, if all take too much room. Returns whether any."""
    cost = f"identities * {_IDENTITY_BYTES} + {_SESSION_BYTES}"
    excess = (db.execute(f"SELECT sum({cost}) FROM sessions").fetchone()[0] or 0) - most_bytes
    if excess <= 0:
        return False
    idle = db.execute(
        f"""SELECT id, {cost} FROM sessions
            WHERE id NOT IN (SELECT session FROM outbox WHERE session NOT NULL)
            ORDER BY seen LIMIT 1024"""
    ).fetchall()
    excess = min(excess, 4 << 20)
    for session, size in idle:
        db.execute("DELETE FROM identities WHERE session = ?", (session,))
        db.execute("DELETE FROM sessions WHERE id = ?", (session,))
        if (excess := excess - size) <= 0:
            break
    return bool(idle)
