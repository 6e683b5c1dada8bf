"""The spool's one connection: opening it in today's format, its transactions and its space."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock

from seamgate.settings.errors import SetupError
from seamgate.spool.directory import DATABASE, unusable, write_private
from seamgate.spool.schema import FUNCTIONS, MIGRATIONS
from seamgate.spool.wal import WriteAheadLog

Db = sqlite3.Connection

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
# Damage that SQLite and its Python module report under no code of its own.
_SYMPTOMS = ("unsupported file format", "Could not decode to UTF-8")
_DISK_RESERVE, _ROOM_TO_OPEN = 16 << 20, 256 << 10
_VACUUMED_AT_ONCE = 1024


class SpoolError(Exception):
    """The transaction was rolled back. A later one may succeed. It never quotes a record."""


class Closed(SpoolError):
    """Its gateway has stopped."""


class Corrupt(sqlite3.DatabaseError):
    """SQLite can read the file, but it is not what was written."""


class Database:
    """Safe from any thread. The caller holds the directory's lock."""

    def __init__(self, directory: Path | None, salvage: Callable[[Path], None]) -> None:
        """With no directory, the spool is in memory. `salvage` replaces a damaged file."""
        self._path, self._salvage = directory and directory / DATABASE, salvage
        self._is_damaged = False
        self._lock = RLock()
        self._closed = False
        self._incoming = 0
        self.generation = 0
        """Rises when a damaged spool is salvaged. What was read before that may be gone."""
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
                if not (self._path and _shows_damage(error)):
                    raise SpoolError(str(error)) from None
                self._disconnect()
                self.generation += 1
                self._is_damaged = True
                self._reopen()
                raise SpoolError("it was damaged, and has been salvaged. Try again") from None

    def _open(self) -> Db:
        try:
            if not self._is_damaged:
                return connect(self._path)
        except sqlite3.Error as error:
            if not _shows_damage(error):
                raise
        assert self._path is not None
        self._salvage(self._path)
        self._is_damaged = False
        return connect(self._path)

    def _reopen(self) -> Db:
        """Each use tries, since whatever damaged the spool may also keep it from being salvaged."""
        if self._closed:
            raise Closed("it is closed")
        try:
            self._db = db = self._open()
            with db:
                db.execute("BEGIN")
                self.on_replaced(db)
        except (OSError, sqlite3.Error) as error:
            self._disconnect()
            raise SpoolError(f"it is damaged, and cannot be salvaged yet: {error}") from None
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


def connect(path: Path | None, version: int = len(MIGRATIONS)) -> Db:
    """Open a spool, and bring it up to the format `version`. With no path, it is in memory."""
    if path:
        if path.exists() and path.stat().st_size < _HEADER:
            raise Corrupt  # SQLite would start afresh, and say nothing.
        write_private(path, b"", os.O_APPEND)
        refuse_newer(path)
        if WriteAheadLog(path, PAGE).is_damaged:
            raise Corrupt
    db = _connection(path)
    try:
        db.executescript(_PRAGMAS)
        _migrate(db, path, version)
    except BaseException as error:
        db.close()
        if path and not path.stat().st_size:  # As on a full disk. It must not look like damage.
            path.unlink()
        if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damaged schema.
            raise Corrupt from None
        raise
    return db


def empty(version: int) -> Db:
    """A spool of that format in memory. Its tables start on the same pages as a file's."""
    db = _connection(None)
    db.executescript(";".join([_PRAGMAS, *MIGRATIONS[:version]]))
    return db


def _connection(path: Path | None) -> Db:
    db = sqlite3.connect(
        path or ":memory:", isolation_level=None, check_same_thread=False, cached_statements=256
    )
    for function in FUNCTIONS:
        db.create_function(function.__name__, -1, function)
    return db


def refuse_newer(path: Path) -> None:
    # An immutable connection writes nothing, and each migration ends with its version in this file.
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as probe:
        # A checkpoint that was cut short leaves a header that only the log makes true.
        probe.execute("PRAGMA writable_schema = ON")
        _format_of(probe, path)


def _format_of(db: Db, path: Path | None) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise SetupError(
            f"{path}: this spool has format {version}, and this seamgate reads up to format "
            f"{len(MIGRATIONS)}. It was left untouched. Upgrade seamgate, or use another directory."
        )
    return version


def _migrate(db: Db, path: Path | None, wanted: int) -> None:
    found = max(_format_of(db, path), 0)
    with closing(empty(found)) as model:
        expected, present = _columns(model), _columns(db)
    if expected - present or (present and not found):
        raise Corrupt
    for version, step in enumerate(MIGRATIONS[found:wanted], found + 1):
        db.executescript(f"BEGIN; {step}; PRAGMA user_version = {version}; COMMIT")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _columns(db: Db) -> set[tuple[object, ...]]:
    query = """SELECT tables.name, columns.*
               FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
               WHERE tables.type = 'table'"""
    return set(db.execute(query))


def _shows_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    coded = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return coded or isinstance(error, Corrupt) or str(error).startswith(_SYMPTOMS)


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
