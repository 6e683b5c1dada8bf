"""Opens the spool's file with the right settings, and brings it to today's format."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from seamgate.settings.errors import SetupError
from seamgate.spool.corruption import Corrupt
from seamgate.spool.directory import write_private
from seamgate.spool.schema import MIGRATIONS

PAGE = 8192
_HEADER = 100
_PRAGMAS = f"""
    PRAGMA page_size = {PAGE};
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cell_size_check = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192;
    PRAGMA journal_size_limit = {16 << 20};
"""


def connect(path: Path | None) -> sqlite3.Connection:
    """With no path, the spool is in memory."""
    if path:
        if path.exists() and path.stat().st_size < _HEADER:
            raise Corrupt  # SQLite would start afresh, and say nothing.
        write_private(path, b"", os.O_APPEND)
        refuse_newer(path)
    db = sqlite3.connect(
        path or ":memory:", isolation_level=None, check_same_thread=False, cached_statements=256
    )
    try:
        db.executescript(_PRAGMAS)
        _migrate(db, path)
    except BaseException as error:
        db.close()
        if path and not path.stat().st_size:  # As on a full disk. It must not look like damage.
            path.unlink()
        if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damaged schema.
            raise Corrupt from None
        raise
    return db


def refuse_newer(path: Path) -> None:
    # An immutable connection writes nothing, and each migration ends with its version in this file.
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as probe:
        # A checkpoint that was cut short leaves a header that only the log makes true.
        probe.execute("PRAGMA writable_schema = ON")
        _format_of(probe, path)


def _format_of(db: sqlite3.Connection, path: Path | None) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise SetupError(
            f"{path}: this spool has format {version}, and this seamgate reads up to format "
            f"{len(MIGRATIONS)}. It was left untouched. Upgrade seamgate, or use another directory."
        )
    return version


def _migrate(db: sqlite3.Connection, path: Path | None) -> None:
    found = max(_format_of(db, path), 0)
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(";".join(MIGRATIONS[:found]))
        expected, present = _columns(model), _columns(db)
    if expected - present or (present and not found):
        raise Corrupt
    for version, step in enumerate(MIGRATIONS[found:], found + 1):
        db.executescript(f"BEGIN; {step}; PRAGMA user_version = {version}; COMMIT")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _columns(db: sqlite3.Connection) -> set[tuple[object, ...]]:
    query = """SELECT tables.name, columns.*
               FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
               WHERE tables.type = 'table'"""
    return set(db.execute(query))
