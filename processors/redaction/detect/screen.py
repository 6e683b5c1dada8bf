"""One native pass over many texts, to tell which lines need which matcher."""

import hashlib
import platform
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import hyperscan

from seamgate.processors.redaction.detect.cache import cached
from seamgate.processors.redaction.detect.finding import Matcher

# The index of a matcher, the index of a text, and a span of that text.
Place = tuple[int, int, int, int]


def join(texts: Sequence[bytes]) -> bytes:
    """The texts as cues expect them, each between line breaks."""
    return b"\n".join([b"", *texts, b""])


def every_place(matchers: Sequence[Matcher], texts: Sequence[bytes]) -> Iterator[Place]:
    """What a screen that let everything through would give."""
    for index, text in enumerate(texts):
        start = 0
        for line in text.split(b"\n"):
            for number, matcher in enumerate(matchers):
                if not matcher.whole:
                    yield number, index, start, start + len(line)
                elif start == 0:
                    yield number, index, 0, len(text)
            start += len(line) + 1


class Screen:
    """The cues of all matchers, compiled together."""

    def __init__(self, matchers: Sequence[Matcher], cache_directory: Path) -> None:
        self._whole = [matcher.whole for matcher in matchers]
        self._threads = threading.local()
        cues = [(cue.encode(), n) for n, matcher in enumerate(matchers) for cue in matcher.cues]

        def build(cues: Sequence[tuple[bytes, int]] = cues) -> bytes:
            database = hyperscan.Database()
            database.compile([cue for cue, _ in cues], ids=[number for _, number in cues])
            return hyperscan.dumpb(database)

        # A database runs only on the version and the CPU features that it was compiled for, and
        # even the smallest one records both.
        probe = hyperscan.loadb(build([(b"a", 0)]), hyperscan.HS_MODE_BLOCK)
        key = hashlib.sha256(repr((cues, probe.info(), platform.machine())).encode()).hexdigest()
        compiled = cached(cache_directory / f"screen-{key[:16]}", build)
        self._database = hyperscan.loadb(compiled, hyperscan.HS_MODE_BLOCK)

    def places(self, texts: Sequence[bytes], joined: bytes) -> Iterator[Place]:
        """Each line of `texts` that holds a cue, once for each matcher that was cued."""
        lines = self._cued_lines(joined)
        if not lines:
            return
        starts = list(accumulate([len(text) + 1 for text in texts], initial=1))
        seen = set()
        for number, start, end in lines:
            index = bisect_right(starts, start) - 1
            if not self._whole[number]:
                yield number, index, start - starts[index], end - starts[index]
            elif (number, index) not in seen:
                seen.add((number, index))
                yield number, index, 0, len(texts[index])

    def _cued_lines(self, joined: bytes) -> list[tuple[int, int, int]]:
        lines: list[tuple[int, int, int]] = []
        latest = [(0, 0, -1)] * len(self._whole)

        def on_cue(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            _, first, last = latest[number]
            end -= 1
            if not first <= end <= last:
                line = number, joined.rfind(b"\n", 0, end) + 1, joined.find(b"\n", end)
                latest[number] = line
                lines.append(line)

        if not hasattr(self._threads, "scratch"):
            self._threads.scratch = hyperscan.Scratch(self._database)
        self._database.scan(joined, on_cue, scratch=self._threads.scratch)
        return lines
