"""The spool's one connection: its transactions, its space, and what it does when damaged."""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import RLock

from seamgate.settings.errors import SetupError
from seamgate.spool.directory import DATABASE, unusable, write_private
from seamgate.spool.errors import SpoolError
from seamgate.spool.schema import MIGRATIONS

Db = sqlite3.Connection

_log = logging.getLogger("seamgate.spool")
_PAGE = 8192
_DISK_RESERVE = 16 << 20
_SIDE_FILES = ("-wal", "-shm")
_PRAGMAS = f"""
    PRAGMA page_size = {_PAGE};
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192;
    PRAGMA journal_size_limit = {16 << 20};
"""


class Database:
    """Safe from any thread. The caller holds the directory's lock."""

    def __init__(self, directory: Path | None) -> None:
        """With no directory, the spool is in memory."""
        self._path = directory and directory / DATABASE
        self._lock = RLock()
        self.generation = 0
        """Rises when a corrupt spool is replaced. Row ids mean nothing across generations."""
        self.on_replaced: Callable[[Db], None] = lambda db: None
        try:
            try:
                self._db = self._connect()
            except sqlite3.DatabaseError as error:
                if not _is_corruption(error):
                    raise
                self._replace_corrupt()
        except sqlite3.Error as error:
            raise SetupError(f"{self._path}: the spool cannot be opened: {error}.") from None
        except OSError as error:
            raise unusable(directory or Path(), error) from None

    @contextmanager
    def transaction(self) -> Iterator[Db]:
        """All or nothing, and on disk before it returns. It raises `SpoolError`."""
        with self._exclusive() as db, db:
            db.execute("BEGIN")
            yield db

    def check_disk(self, incoming: int) -> None:
        """Stop short of filling the disk: even deleting a delivered record takes some room."""
        if self._path and not self._disk_takes(self._path, incoming):
            self.shrink()
            if not self._disk_takes(self._path, incoming):
                raise SpoolError("the disk is full")

    def shrink(self) -> None:
        """Give free pages back, and empty the log, which holds old copies of pages."""
        while self._vacuum_some():
            time.sleep(0.001)  # Lets a waiting request have the lock.
        with self._exclusive() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def corrupt_copies(self) -> list[Path]:
        return sorted(self._path.parent.glob("corrupt-*.db")) if self._path else []

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _exclusive(self) -> Iterator[Db]:
        with self._lock:
            try:
                yield self._db
            except sqlite3.Error as error:
                if _is_corruption(error):
                    self._db.close()
                    with suppress(OSError, sqlite3.Error):
                        self._replace_corrupt()
                raise SpoolError(str(error)) from None

    def _vacuum_some(self) -> bool:
        with self._exclusive() as db:
            db.executescript("PRAGMA incremental_vacuum(1024)")
            return bool(db.execute("PRAGMA freelist_count").fetchone()[0])

    def _disk_takes(self, path: Path, incoming: int) -> bool:
        # A page is written twice: to the log, and later to the database.
        disk, log = shutil.disk_usage(path.parent), Path(f"{path}-wal").stat().st_size
        return disk.free > 2 * incoming + log + min(_DISK_RESERVE, disk.total // 8)

    def _connect(self) -> Db:
        if self._path:
            write_private(self._path, b"", os.O_APPEND)
            refuse_newer(self._path)
        db = sqlite3.connect(
            self._path or ":memory:", isolation_level=None, check_same_thread=False
        )
        try:
            db.executescript(_PRAGMAS)
            found = db.execute("PRAGMA user_version").fetchone()[0]
            for version, step in enumerate(MIGRATIONS[found:], found + 1):
                db.executescript(f"BEGIN; {step}; PRAGMA user_version = {version}; COMMIT")
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            db.execute("SELECT count(*) FROM books")
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _replace_corrupt(self) -> None:
        assert self._path
        aside = self._path.with_name(f"corrupt-{time.time_ns()}.db")
        self._path.rename(aside)
        for suffix in _SIDE_FILES:
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        _log.error(
            "THE SPOOL IS CORRUPT. It was moved aside to %s, and its records will not be sent. "
            "The gateway goes on with an empty spool.",
            aside,
        )
        self.generation += 1
        self._db = self._connect()
        self.on_replaced(self._db)


def bytes_used(db: Db) -> int:
    pages: int = db.execute("PRAGMA page_count").fetchone()[0]
    free: int = db.execute("PRAGMA freelist_count").fetchone()[0]
    return (pages - free) * _PAGE


def refuse_newer(path: Path) -> None:
    # An immutable connection writes nothing, and each migration ends with its version in this file.
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as probe:
        # A checkpoint that was cut short leaves a header that only the log makes true.
        probe.execute("PRAGMA writable_schema = ON")
        version = probe.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise SetupError(
            f"{path}: this spool has format {version}, and this seamgate reads up to format "
            f"{len(MIGRATIONS)}. It was left untouched. Upgrade seamgate, or use another directory."
        )


def _is_corruption(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
