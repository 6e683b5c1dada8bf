"""Reads the write-ahead log that a crash has left, before SQLite does.

SQLite takes the first frame that fails its checksum for the end of the log, and drops every commit
after it in silence. That is right for a write that the crash tore, and wrong for damage.
The log's format is at https://www.sqlite.org/fileformat2.html, and its index's in walformat.html.
"""

import os
import sys
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from struct import Struct
from typing import BinaryIO, NamedTuple

# The log's header and each frame's end alike: with the salts, and the checksum up to there.
_HEADER, _FRAME = Struct(">I12x8sII"), Struct(">II8sII")
# In the index, `-shm`: how many frames are synced, and their salts. It states that twice.
_INDEX = Struct("=16xI12x8s8x")
_BIG_ENDIAN = 0x377F0683

Checksum = tuple[int, int]


class _Frame(NamedTuple):
    page: int
    database_pages: int
    """Zero, unless the frame ends a commit."""
    salts: bytes
    """They change whenever the log starts over, on top of its former frames."""
    is_sound: bool


_MISSING = _Frame(0, 0, b"", is_sound=False)


class WriteAheadLog:
    def __init__(self, database: Path, page_size: int) -> None:
        self._path, self._index = Path(f"{database}-wal"), Path(f"{database}-shm")
        self._page_size = page_size
        self._frames = self._committed() if self._path.exists() else []
        self.is_damaged = not all(frame.is_sound for frame in self._frames)
        """Whether SQLite would drop a commit that was acknowledged."""
        self.has_holes = _MISSING in self._frames[1:]
        """Whether a frame is lost without a trace of its page, which then stays out of date."""

    def checkpoint(self, database: BinaryIO) -> None:
        """Write every commit to the database, with zeros for a page whose last copy is damaged."""
        if not self._frames:
            return
        size = self._page_size
        # A damaged frame can name any page.
        pages = database.seek(0, os.SEEK_END) // size + len(self._frames)
        latest = {frame.page: place for place, frame in enumerate(self._frames)}
        with self._path.open("rb") as log:
            for page, place in latest.items():
                is_sound = self._frames[place].is_sound
                if page and (is_sound or page <= pages):
                    log.seek(_HEADER.size + place * (_FRAME.size + size) - size)
                    database.seek((page - 1) * size)
                    database.write(log.read(size) if is_sound else bytes(size))
        if (last := self._frames[-1]).is_sound:
            database.truncate(last.database_pages * size)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
        self._index.unlink(missing_ok=True)

    def _committed(self) -> list[_Frame]:
        """The header and the frames up to the last commit, or nothing if there is none."""
        found = list(self._read())
        salts = next((frame.salts for frame in found if frame.is_sound), None)
        frames = [frame if frame.salts == salts else _MISSING for frame in found]
        # Nothing is written after a commit until it is synced, so such a commit was not torn.
        followed = (
            place
            for place, (frame, after) in enumerate(pairwise(frames))
            if frame.database_pages and after.is_sound
        )
        end = max([self._synced(salts), *followed])
        for place in range(end + 1, len(frames)):
            if not frames[place].is_sound:
                break
            if frames[place].database_pages:
                end = place
        return [*frames, _MISSING][: end + 1] if end else []

    def _read(self) -> Iterator[_Frame]:
        """The header and each frame. A checksum goes on from the one that is stated before it."""
        size = _FRAME.size + self._page_size
        with self._path.open("rb") as log:
            if len(header := log.read(_HEADER.size)) < _HEADER.size:
                return
            magic, salts, *stated = _HEADER.unpack(header)
            order = {_BIG_ENDIAN: "big", _BIG_ENDIAN - 1: "little"}.get(magic, sys.byteorder)
            checksum = partial(_checksum, swap=order != sys.byteorder)
            before, computed = (stated[0], stated[1]), checksum(header[:-8], (0, 0))
            yield _Frame(0, 0, salts, before == computed)
            while len(frame := log.read(size)) == size:
                page, database_pages, salts, *stated = _FRAME.unpack_from(frame)
                # The checksum before may itself be what was damaged.
                covered = frame[:8] + frame[_FRAME.size :]
                sums = [checksum(covered, start) for start in dict.fromkeys((before, computed))]
                before = stated[0], stated[1]
                is_sound = page > 0 and before in sums
                computed = before if is_sound else sums[0]
                yield _Frame(page, database_pages, salts, is_sound)

    def _synced(self, salts: bytes | None) -> int:
        """How many frames the index vouches for. After a power cut, it can be behind the log."""
        index = self._index.read_bytes()[: 2 * _INDEX.size] if self._index.exists() else b""
        if len(index) < 2 * _INDEX.size or index[: _INDEX.size] != index[_INDEX.size :]:
            return 0
        frames, its_salts = _INDEX.unpack_from(index)
        return int(frames) if its_salts == salts else 0


def _checksum(data: bytes, start: Checksum, *, swap: bool) -> Checksum:
    (first, second), words = start, array("I", data)
    if swap:
        words.byteswap()
    pairs = iter(words)
    for one, other in zip(pairs, pairs, strict=True):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return first, second
