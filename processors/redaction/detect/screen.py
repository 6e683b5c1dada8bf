"""One native pass over many texts, to tell which lines are worth a closer look."""

import hashlib
import platform
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import hyperscan

from seamgate.processors.redaction.detect.cache import cached
from seamgate.processors.redaction.detect.lines import line_at, lines_of


class Cued(Protocol):
    @property
    def cues(self) -> tuple[str, ...]: ...

    @property
    def whole(self) -> bool: ...


T = TypeVar("T", bound=Cued)


class Texts:
    """Texts, and all of them as cues expect them: joined, each between line breaks."""

    def __init__(self, each: Sequence[bytes]) -> None:
        self.each = each
        self.joined = b"\n".join([b"", *each, b""])

    @cached_property
    def starts(self) -> list[int]:
        return list(accumulate([len(text) + 1 for text in self.each], initial=1))


class Screen(Generic[T]):
    """The cues of some readers, compiled together."""

    def __init__(self, readers: Sequence[T], cache_directory: Path) -> None:
        self._readers = readers
        self._threads = threading.local()
        cues = [(cue.encode(), n) for n, reader in enumerate(readers) for cue in reader.cues]
        # A database runs only on the version and the CPU features that it was compiled for, and
        # even the smallest one records both.
        target = _load(_compile([(b"a", 0)])).info(), platform.machine()
        self.key = hashlib.sha256(repr(cues).encode()).hexdigest()
        name = hashlib.sha256(repr((self.key, target)).encode()).hexdigest()[:16]
        self._database = _load(cached(cache_directory / f"screen-{name}", lambda: _compile(cues)))

    def places(self, texts: Texts) -> Iterator[tuple[T, int, int, int]]:
        """Each reader that was cued, with the index of the text and the span that it should read."""
        seen = set()
        for number, start, end in self._cued_lines(texts.joined):
            reader, starts = self._readers[number], texts.starts
            index = bisect_right(starts, start) - 1
            if not reader.whole:
                yield reader, index, start - starts[index], end - starts[index]
            elif (number, index) not in seen:
                seen.add((number, index))
                yield reader, index, 0, len(texts.each[index])

    def every_place(self, texts: Texts) -> Iterator[tuple[T, int, int, int]]:
        """What `places` would give if every cue matched everywhere."""
        for index, text in enumerate(texts.each):
            lines = lines_of(text)
            for reader in self._readers:
                for start, end in [(0, len(text))] if reader.whole else lines:
                    yield reader, index, start, end

    def _cued_lines(self, joined: bytes) -> list[tuple[int, int, int]]:
        lines: list[tuple[int, int, int]] = []
        latest: dict[int, tuple[int, int, int]] = {}

        def on_cue(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            line = latest.get(number)
            if line is None or not line[1] < end <= line[2] + 1:
                line = number, *line_at(joined, end - 1)
                latest[number] = line
                lines.append(line)

        if not hasattr(self._threads, "scratch"):
            self._threads.scratch = hyperscan.Scratch(self._database)
        self._database.scan(joined, on_cue, scratch=self._threads.scratch)
        return lines


def _compile(cues: Sequence[tuple[bytes, int]]) -> bytes:
    database = hyperscan.Database()
    database.compile([cue for cue, _ in cues], ids=[number for _, number in cues])
    return hyperscan.dumpb(database)


def _load(compiled: bytes) -> hyperscan.Database:
    return hyperscan.loadb(compiled, hyperscan.HS_MODE_BLOCK)
