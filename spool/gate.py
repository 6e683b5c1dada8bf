"""The gate that the spool last ran under, for commands that find no gateway running."""

from seamgate.spool.database import Db


def save(db: Db, config: str) -> None:
    db.execute("INSERT OR REPLACE INTO gate VALUES (1, ?)", (config,))


def load(db: Db) -> str | None:
    found = db.execute("SELECT config FROM gate").fetchone()
    return found[0] if found else None
