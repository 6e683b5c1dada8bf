"""What the spool runs under, or last did: the gate, the exporters, and the last fault of each."""

from msgspec import Struct

from seamgate.spool.database import Db

QUOTE = ". It said: "
"""In a fault's message, what stands before the upstream's own words."""


class Fault(Struct):
    exporter: str
    message: str
    at: float
    failing: bool


def save_gate(db: Db, config: str) -> None:
    db.execute("INSERT OR REPLACE INTO gate VALUES (1, ?)", (config,))


def gate(db: Db) -> str | None:
    """For commands that find no gateway running."""
    found = db.execute("SELECT config FROM gate").fetchone()
    return found[0] if found else None


def origins(db: Db) -> dict[str, str]:
    return dict(db.execute("SELECT name, origin FROM exporters"))


def destinations(db: Db) -> dict[str, str]:
    return dict(db.execute("SELECT name, destination FROM exporters"))


def register(db: Db, exporters: list[tuple[str, str, str]]) -> None:
    """Each exporter's name, origin and destination."""
    db.execute("DELETE FROM exporters")
    db.executemany("INSERT INTO exporters VALUES (?, ?, ?)", exporters)
    db.execute("DELETE FROM faults WHERE exporter NOT IN (SELECT name FROM exporters)")
    db.execute("UPDATE faults SET failing = 0")


def rename(db: Db, old: str, new: str) -> None:
    db.execute("UPDATE outbox SET exporter = ? WHERE exporter = ?", (new, old))
    db.execute(
        """INSERT INTO books SELECT ?, account, detail, count FROM books WHERE exporter = ?
           ON CONFLICT (exporter, account, detail) DO UPDATE SET count = count + excluded.count""",
        (new, old),
    )
    db.execute("DELETE FROM books WHERE exporter = ?", (old,))


def note_fault(db: Db, exporter: str, signal: str, fault: str, now: float, failing: bool) -> None:
    """With no fault, the last one stays on record as one that has passed."""
    sender = exporter, signal
    if fault:
        values = *sender, fault, now, failing
        db.execute("INSERT OR REPLACE INTO faults VALUES (?, ?, ?, ?, ?)", values)
    else:
        db.execute("UPDATE faults SET failing = 0 WHERE exporter = ? AND signal = ?", sender)


def forget_quotes(db: Db) -> None:
    """An upstream may have echoed text that a person is now erasing."""
    db.execute(
        "UPDATE faults SET message = substr(message, 1, instr(message, ?1) - 1) "
        "WHERE instr(message, ?1)",
        (QUOTE,),
    )


def faults(db: Db) -> list[Fault]:
    """Oldest first, and those that last after those that have passed."""
    rows = db.execute("SELECT exporter, message, at, failing FROM faults ORDER BY failing, at")
    return [Fault(exporter, message, at, bool(failing)) for exporter, message, at, failing in rows]
