"""What is remembered of a session apart from its records."""

import hmac
from collections.abc import Iterable, Sequence
from itertools import repeat, starmap
from operator import attrgetter

from msgspec import Struct, json, msgpack, structs

from seamgate.otlp.identity import Position, Session
from seamgate.spool import rows
from seamgate.spool.database import Db

_SOUGHT_AT_ONCE = 32
_AT_POSITIONS = """session = ?1 AND (seq, time) IN (
    SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?2)
)"""


class Row(Struct):
    id: int
    key: bytes
    label: str
    has_seqs: bool
    versioned: bool
    """Whether its records state a format version."""
    seen: float = 0.0
    identities: int = 0
    history: bytes | None = None
    profile: str = ""
    sender: str = ""
    in_doubt: bool = False
    """Whether a gap keeps one of its consents from reaching all of its run."""
    damaged_through: int | None = None
    """A run boundary may have been lost at or below this seq, to damage or to a kill."""
    discarded: int = 0
    """The time of the latest record that a person has erased. Such a row is never deleted."""


_CHANGING = Row.__struct_fields__[2:]
_UPDATE = "ON CONFLICT (id) DO UPDATE SET " + ",".join(f"{it} = excluded.{it}" for it in _CHANGING)


def key_of(installation_key: bytes, session: Session) -> bytes:
    """What a session is stored under. Its form is part of the spool's format."""
    fields = structs.asdict(session)
    return hmac.digest(installation_key, msgpack.encode((fields.pop("profile"), fields)), "sha256")


def find(db: Db, keys: Sequence[bytes]) -> dict[bytes, Row]:
    found: dict[bytes, Row] = {}
    for start in range(0, len(keys), _SOUGHT_AT_ONCE):
        some = keys[start : start + _SOUGHT_AT_ONCE]
        query = f"SELECT * FROM sessions WHERE key IN ({','.join('?' * len(some))})"
        found |= {values[1]: Row(*values) for values in db.execute(query, some)}
    return found


def get(db: Db, session: int) -> Row | None:
    found = db.execute("SELECT * FROM sessions WHERE id = ?", (session,)).fetchone()
    return Row(*found) if found else None


def holder(db: Db, at: Position) -> int | None:
    """The session with an event at this position, if there is just one."""
    query = """SELECT id FROM sessions WHERE EXISTS (
                   SELECT 1 FROM identities WHERE session = id AND seq = ? AND time = ?
               )"""
    found = db.execute(query, (at.seq, at.time)).fetchall() if at.time else []
    return found[0][0] if len(found) == 1 else None


def is_label(db: Db, label: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sessions WHERE label = ? LIMIT 1", (label,)).fetchone())


def put(db: Db, sessions: Iterable[Row]) -> None:
    rows.put(db, "sessions", list(map(structs.astuple, sessions)), _UPDATE)


def remember(pending: rows.Pending, session: int, positions: list[Position]) -> None:
    seqs, times = map(attrgetter("seq"), positions), map(attrgetter("time"), positions)
    pending.add("identities (session, seq, time)", zip(repeat(session), seqs, times))


def twins(db: Db, session: int, positions: list[Position]) -> set[Position]:
    """For each position, the nearest known ones with its seq: at or before its time, and after."""
    same_seq = "FROM identities WHERE session = ?1 AND seq = given.seq"
    # Positions go in and out as one JSON value, since each row would let go of the GIL.
    (found,) = db.execute(
        f"""WITH given (seq, time) AS (
                SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?2)
            ), nearest (seq, time) AS (
                SELECT seq, (SELECT max(time) {same_seq} AND time <= given.time) FROM given
                UNION ALL
                SELECT seq, (SELECT min(time) {same_seq} AND time > given.time) FROM given
            )
            SELECT json_group_array(json_array(seq, time)) FROM nearest WHERE time NOT NULL""",
        (session, json.encode(positions).decode()),
    ).fetchone()
    return json.decode(found, type=set[Position])


def note_missed(db: Db, session: int, exporter: str | None, missed: list[Position]) -> None:
    """Let a resend bring these records to an exporter. With `None`, keep any resend out."""
    db.execute(
        f"""UPDATE identities SET missed_by = CASE WHEN ?3 NOT NULL
            THEN json_insert(coalesce(missed_by, '[]'), '$[#]', ?3) END WHERE {_AT_POSITIONS}""",
        (session, json.encode(missed).decode(), exporter),
    )


def take_missed(db: Db, session: int, resent: list[Position]) -> dict[Position, frozenset[str]]:
    """The exporters that each of these records never reached, which its resend now makes good."""
    (found,) = db.execute(
        f"""SELECT json_group_array(json_array(json_array(seq, time), json(missed_by)))
            FROM identities WHERE {_AT_POSITIONS} AND missed_by NOT NULL""",
        (session, json.encode(resent).decode()),
    ).fetchone()
    missed = dict(json.decode(found, type=list[tuple[Position, frozenset[str]]]))
    if missed:
        note_missed(db, session, None, list(missed))
    return missed


def forget_missed(db: Db, session: int) -> None:
    query = "UPDATE identities SET missed_by = NULL WHERE session = ? AND missed_by NOT NULL"
    db.execute(query, (session,))


def in_doubt(db: Db) -> list[Row]:
    return [Row(*values) for values in db.execute("SELECT * FROM sessions WHERE in_doubt")]


def positions(db: Db, session: int, first: int = -(2**63), last: int = 2**63 - 1) -> list[Position]:
    query = "SELECT seq, time FROM identities WHERE session = ? AND seq BETWEEN ? AND ?"
    return list(starmap(Position, db.execute(query, (session, first, last))))
