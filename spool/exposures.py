"""The credentials that each session has seen, by fingerprint. No row holds a value."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct, structs

from seamgate.spool import rows
from seamgate.spool.database import Db

ROW_BYTES = 300
_SHOWN_BYTES = 8
# A session with more than this is a dump or a test suite, and gives way first.
_USUAL = 64
_MERGE = """ON CONFLICT (session, fingerprint) DO UPDATE SET
    label = iif(length(excluded.label) > length(label), excluded.label, label),
    source = iif(source = '', excluded.source, source),
    first = min(first, excluded.first),
    last = max(last, excluded.last),
    seen = max(seen, excluded.seen)"""


class Row(Struct, gc=False):
    fingerprint: bytes
    session: bytes
    """As for a memory, and empty for records of no session."""
    session_id: str | None
    rule: str
    label: str
    source: str
    first: float
    last: float
    """By the records' own clock."""
    seen: float
    """When it last arrived."""


class Exposure(Struct):
    """A credential that an agent saw. Times are in seconds since 1970."""

    fingerprint: str
    """Keyed, so it is the same for one value in one installation, and says nothing elsewhere."""
    rule: str
    label: str | None
    """The variable, key or flag that it stood under."""
    source: str | None
    """The file or command that it came from, as redacted."""
    sessions: list[str]
    first: float
    last: float


def put(db: Db, exposures: Iterable[Row]) -> None:
    rows.put(db, "exposures", list(map(structs.astuple, exposures)), _MERGE)


def listing(db: Db) -> list[Exposure]:
    """One for each distinct credential, the most recently seen first."""
    alike: dict[bytes, list[Row]] = defaultdict(list)
    for values in db.execute("SELECT * FROM exposures ORDER BY first"):
        alike[values[0]].append(Row(*values))
    listed = [
        Exposure(
            fingerprint=fingerprint[:_SHOWN_BYTES].hex(),
            rule=seen[0].rule,
            label=max((it.label for it in seen), key=len) or None,
            source=next((it.source for it in seen if it.source), None),
            sessions=list(dict.fromkeys(it.session_id for it in seen if it.session_id)),
            first=seen[0].first,
            last=max(it.last for it in seen),
        )
        for fingerprint, seen in alike.items()
    ]
    return sorted(listed, key=attrgetter("last"), reverse=True)


def delete(db: Db, session: bytes) -> None:
    db.execute("DELETE FROM exposures WHERE session = ?", (session,))


def of_session(db: Db, session: bytes) -> dict[bytes, Row]:
    """By fingerprint."""
    found = db.execute("SELECT * FROM exposures WHERE session = ?", (session,))
    return {values[0]: Row(*values) for values in found}


def move(db: Db, former: bytes, session: bytes, session_id: str | None) -> None:
    moved = of_session(db, former).values()
    delete(db, former)
    put(db, [structs.replace(row, session=session, session_id=session_id) for row in moved])


def count_since(db: Db, since: float) -> int:
    """How many distinct credentials have arrived since a time."""
    query = "SELECT count(DISTINCT fingerprint) FROM exposures WHERE seen >= ?"
    return int(db.execute(query, (since,)).fetchone()[0])


def trim(db: Db, most: int) -> None:
    if (excess := db.execute("SELECT count(*) FROM exposures").fetchone()[0] - most) > 0:
        db.execute(
            f"""DELETE FROM exposures WHERE (session, fingerprint) IN (
                    SELECT session, fingerprint FROM exposures ORDER BY
                    row_number() OVER (PARTITION BY session ORDER BY first) <= {_USUAL}, seen
                    LIMIT ?
                )""",
            (excess,),
        )
