"""Reads the live rows of a damaged database. Free pages are never read, so no erased row is."""

import os
import re
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from struct import iter_unpack
from typing import Any, BinaryIO

from seamgate.spool.database import PAGE, empty
from seamgate.spool.schema import MIGRATIONS
from seamgate.spool.wal import WriteAheadLog

Row = tuple[Any, ...]

_LOWEST_ID, _HIGHEST_ID = -(2**63), 2**63 - 1
# From https://www.sqlite.org/fileformat2.html: places in the header, the kinds of page in the
# pointer map, and the first byte of a b-tree's interior pages.
_WAL_MODE, _PAGE_COUNT, _USER_VERSION = slice(18, 20), slice(28, 32), slice(60, 64)
_ROOT, _CHILD, _MAPPED_PAGES = 1, 5, PAGE // 5
_INTERIOR = b"\2", b"\5"


class DamageError(Exception):
    """A failure of the damaged file, which is expected, and not of the one that replaces it."""


class DamagedFile:
    def __init__(self, path: Path) -> None:
        """Gives the file a header and a schema that can be trusted, and opens it."""
        log = WriteAheadLog(path, PAGE)
        self.has_stale_pages = log.has_holes
        with path.open("r+b") as file:
            log.checkpoint(file)
            roots, self._children = _pointer_map(file)
            self._broken = {it for it, its in self._children.items() if _is_broken(file, it, its)}
            self.format = _format(_page(file, 1), roots)
            file.seek(0)
            file.write(_first_page(self.format))
            file.flush()
            os.fsync(file.fileno())
        log.delete()
        self._db = sqlite3.connect(path)
        # The first lets a file that was cut short be opened.
        for pragma in ("writable_schema = ON", "cell_size_check = ON", "synchronous = OFF"):
            self._db.execute(f"PRAGMA {pragma}")

    def close(self) -> None:
        self._db.close()

    def read(self, query: str, *values: object) -> Iterator[Row]:
        try:
            yield from self._db.execute(query, values)
        except (sqlite3.Error, MemoryError):
            raise DamageError from None

    def rows_by_id(self, query: str) -> dict[int, Row]:
        """The answer to a query, up to any damage, by its first column."""
        found = {}
        with suppress(DamageError):
            for first, *others in self.read(query):
                found[first] = tuple(others)
        return found

    def remains(self, table: str, key: Sequence[str] | None) -> Iterator[Row]:
        """The rows of a table that cannot be read whole. With no `key`, it has row ids."""
        [(root,)] = self.read("SELECT rootpage FROM sqlite_master WHERE name = ?", table)
        for page in (root, *self._cut_off_below(root)):
            # Each subtree is read as if it were the table.
            self._db.execute("UPDATE sqlite_master SET rootpage = ? WHERE name = ?", (page, table))
            self._db.executescript("PRAGMA writable_schema = RESET; PRAGMA writable_schema = ON")
            yield from self._from_both_ends(table, key) if key else self._one_by_one(table)

    def _cut_off_below(self, page: int) -> Iterator[int]:
        """The subtrees to which a damaged interior page no longer leads."""
        for child in self._children.pop(page, ()):
            if page in self._broken:
                yield child
            yield from self._cut_off_below(child)

    def _from_both_ends(self, table: str, key: Sequence[str]) -> Iterator[Row]:
        for order in ("ASC", "DESC"):
            with suppress(DamageError):
                ordered = ", ".join(f"{column} {order}" for column in key)
                yield from self.read(f"SELECT * FROM {table} ORDER BY {ordered}")

    def _one_by_one(self, table: str) -> Iterator[Row]:
        """Seeks past each damaged stretch in steps that double."""

        def first_from(lowest: int) -> list[Row] | None:
            query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
            with suppress(DamageError):
                return list(self.read(query, lowest)) if lowest <= _HIGHEST_ID else []
            return None

        def is_readable(lowest: int) -> bool:
            return first_from(lowest) is not None

        # From below, the steps would pass over all the small ids at once.
        for at, end in ((_LOWEST_ID, 0), (0, _HIGHEST_ID)):
            while at < end and (found := first_from(at)) != []:
                if found:
                    at = max(at, found[0][0]) + 1
                    yield found[0][1:]
                    continue
                step = next(2**n for n in range(65) if is_readable(at + 2**n))
                skipped = range(at + step // 2, min(at + step, end))[: 2**62]
                at = skipped.start + bisect_left(skipped, True, key=is_readable)


def _page(file: BinaryIO, number: int) -> bytes:
    file.seek((number - 1) * PAGE)
    return file.read(PAGE)


def _pointer_map(file: BinaryIO) -> tuple[int, dict[int, list[int]]]:
    """How many trees there are, and each interior page's children, as auto-vacuum records them."""
    roots, children, first = 0, defaultdict(list), 2
    while len(page := _page(file, first)) == PAGE:
        entries = iter_unpack(">BI", page[: 5 * _MAPPED_PAGES])
        for number, (kind, parent) in enumerate(entries, first + 1):
            roots += kind == _ROOT
            if kind == _CHILD and parent:
                children[parent].append(number)
        first += _MAPPED_PAGES + 1
    return roots, children


def _is_broken(file: BinaryIO, parent: int, children: list[int]) -> bool:
    page = _page(file, parent)
    return not (page.startswith(_INTERIOR) and all(it.to_bytes(4) in page for it in children))


def _format(header: bytes, roots: int) -> int:
    """As the header states it, or else the newest with this many tables and indexes."""
    formats = range(1, len(MIGRATIONS) + 1)
    stated = abs(int.from_bytes(header[_USER_VERSION], signed=True))
    if header.startswith(b"SQLite format 3") and stated in formats:
        return stated
    for version in reversed(formats):
        with closing(empty(version)) as model:
            if model.execute("SELECT count(*) FROM sqlite_master").fetchone() == (roots,):
                return version
    return formats[-1]


def _first_page(version: int) -> bytes:
    with closing(empty(version)) as model, closing(sqlite3.connect(":memory:")) as db:
        # No spool has a negative format, so the file still counts as damaged after a crash.
        db.executescript(f"PRAGMA page_size = {PAGE}; PRAGMA user_version = {-version}")
        db.execute("PRAGMA writable_schema = ON")
        for *named, sql in model.execute("SELECT * FROM sqlite_master"):
            compact = sql and " ".join(re.sub("--.*", "", sql).split())
            db.execute("INSERT INTO sqlite_master VALUES (?, ?, ?, ?, ?)", (*named, compact))
        db.commit()
        page = bytearray(db.serialize())
    assert len(page) == PAGE, "the schema must fit one page"
    # With no count, SQLite goes by the size of the file.
    page[_WAL_MODE], page[_PAGE_COUNT] = b"\2\2", bytes(4)
    return bytes(page)
