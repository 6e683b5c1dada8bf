"""The spool's one connection: its transactions, its space, and its replacement when corrupt."""

import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock

from seamgate.settings.errors import SetupError
from seamgate.spool import corruption
from seamgate.spool.connection import PAGE, connect
from seamgate.spool.directory import DATABASE, unusable
from seamgate.spool.errors import Closed, SpoolError

Db = sqlite3.Connection

_DISK_RESERVE, _ROOM_TO_OPEN = 16 << 20, 256 << 10
_VACUUMED_AT_ONCE = 1024


class Database:
    """Safe from any thread. The caller holds the directory's lock."""

    def __init__(self, directory: Path | None) -> None:
        """With no directory, the spool is in memory."""
        self._path = directory and directory / DATABASE
        self._lock = RLock()
        self._closed = False
        self._incoming = 0
        self.generation = 0
        """Rises when a corrupt spool is replaced. Row ids mean nothing across generations."""
        self.on_replaced: Callable[[Db], None] = lambda db: None
        try:
            self._db: Db | None = self._open()
        except sqlite3.Error as error:
            # With no room for its side files, SQLite says only "disk I/O error".
            full = directory and shutil.disk_usage(directory).free < _ROOM_TO_OPEN
            cause = "the disk is full" if full else error
            raise SetupError(f"{self._path}: the spool cannot be opened: {cause}.") from None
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
        self._incoming = incoming
        if self._path and not _disk_takes(self._path, incoming):
            self.shrink()
            if not self._path.exists():
                # Writes to the open file would succeed, and vanish with the process.
                raise SpoolError(f"{self._path} was deleted. Restart the gateway")
            if not _disk_takes(self._path, incoming):
                raise SpoolError("the disk is full")

    def shrink(self) -> None:
        """Give free pages back, and empty the log, which holds old copies of pages."""
        while self._vacuum_some():
            time.sleep(0.001)  # Lets a waiting request have the lock.
        with self._exclusive() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def is_disk_full(self) -> bool:
        """Whether a request like the latest would be refused."""
        path = self._path
        return bool(path and path.exists() and not _disk_takes(path, self._incoming))

    def corrupt_copies(self) -> list[Path]:
        return corruption.copies(self._path.parent) if self._path else []

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    @contextmanager
    def _exclusive(self) -> Iterator[Db]:
        with self._lock:
            try:
                yield self._db or self._reopen()
            except sqlite3.Error as error:
                if not (self._path and corruption.is_shown_by(error)):
                    raise SpoolError(str(error)) from None
                self._disconnect()
                self.generation += 1
                with suppress(OSError):
                    corruption.move_aside(self._path)
                raise SpoolError("it was corrupt, and has been replaced") from None

    def _open(self) -> Db:
        try:
            return connect(self._path)
        except sqlite3.Error as error:
            if not (self._path and corruption.is_shown_by(error)):
                raise
            corruption.move_aside(self._path)
            return connect(self._path)

    def _reopen(self) -> Db:
        """Each use tries, since whatever damaged the spool may also keep a new one from opening."""
        if self._closed:
            raise Closed("it is closed")
        try:
            self._db = db = self._open()
            with db:
                db.execute("BEGIN")
                self.on_replaced(db)
        except (OSError, sqlite3.Error) as error:
            self._disconnect()
            raise SpoolError(f"a new one cannot be started: {error}") from None
        return db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _vacuum_some(self) -> bool:
        with self._exclusive() as db:
            before = bytes_free(db)
            db.executescript(f"PRAGMA incremental_vacuum({_VACUUMED_AT_ONCE})")
            return 0 < bytes_free(db) < before


def bytes_used(db: Db) -> int:
    return _bytes(db, "page_count") - bytes_free(db)


def bytes_free(db: Db) -> int:
    return _bytes(db, "freelist_count")


def _bytes(db: Db, pages: str) -> int:
    count: int = db.execute(f"PRAGMA {pages}").fetchone()[0]
    return count * PAGE


def _disk_takes(path: Path, incoming: int) -> bool:
    try:
        disk, log = shutil.disk_usage(path), Path(f"{path}-wal").stat().st_size
    except FileNotFoundError:
        return False
    # A page is written twice: to the log, and later to the database.
    return disk.free > 2 * incoming + log + min(_DISK_RESERVE, disk.total // 8)
