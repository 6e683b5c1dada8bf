"""How a corrupt spool is recognised, and where it is kept afterwards."""

import logging
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

_log = logging.getLogger("seamgate.spool")
_SUFFIXES = ("", "-wal", "-shm", "-journal")
# Damage that SQLite and its Python module report under no code of its own.
_SYMPTOMS = ("unsupported file format", "Could not decode to UTF-8")


class Corrupt(sqlite3.DatabaseError):
    """SQLite can read the file, but it is not a spool."""


def is_shown_by(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    coded = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return coded or isinstance(error, Corrupt) or str(error).startswith(_SYMPTOMS)


def move_aside(database: Path) -> None:
    aside = database.with_name(f"corrupt-{time.time_ns()}.db")
    for suffix in _SUFFIXES:
        with suppress(FileNotFoundError):
            Path(f"{database}{suffix}").rename(f"{aside}{suffix}")
    aside.touch()  # Its retention starts now.
    _log.error(
        "THE SPOOL IS CORRUPT. It was moved aside to %s, and its records will not be sent. "
        "The gateway goes on with an empty spool.",
        aside,
    )


def copies(directory: Path) -> list[Path]:
    return sorted(directory.glob("corrupt-*.db"))


def expire(directory: Path, before: float) -> None:
    """A copy holds records that nobody consented to share, so it is not kept for ever either."""
    for copy in copies(directory):
        with suppress(OSError):
            if copy.stat().st_mtime < before:
                for suffix in reversed(_SUFFIXES):
                    Path(f"{copy}{suffix}").unlink(missing_ok=True)
                _log.warning("The corrupt spool %s has expired, and was deleted.", copy)
