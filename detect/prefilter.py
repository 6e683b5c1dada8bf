"""One native pass over many texts, to tell which places are worth reading."""

import contextlib
import hashlib
import platform
import re
import tempfile
import threading
import zlib
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

import hyperscan
from stringzilla import find, translate

# Hyperscan then takes what it cannot match exactly, such as a lookahead, as matching.
_FLAGS = hyperscan.HS_FLAG_PREFILTER | hyperscan.HS_FLAG_MULTILINE
_IN_LONG_WORDS = "(?#in long words)"
_LONG_WORD, _AROUND = b"x" * 30, 4
_MARK_WORDS = re.sub(rb"[\w+/-]", b"x", re.sub(rb"[^\w+/-]", b" ", bytes(range(256))))


class Prefilter:
    """Groups of cues, compiled together. A cue may match too often, and never too seldom.

    A cue with no literal in it costs a slow pass of its own. If it starts with the comment
    `(?#in long words)`, it sees only runs of 30 or more of `[\\w+/-]`, with four bytes around each.
    """

    def __init__(self, groups: Sequence[Sequence[str]], cache_directory: Path) -> None:
        cues = [(cue, number) for number, group in enumerate(groups) for cue in group]
        narrow = [it for it in cues if _IN_LONG_WORDS in it[0]]
        self._everywhere = _Database([it for it in cues if it not in narrow], cache_directory)
        self._in_long_words = _Database(narrow, cache_directory) if narrow else None

    def scan(self, text: bytes) -> dict[int, list[int]]:
        """Where the cues of each group end, by the group's number."""
        ends = self._everywhere.scan(text)
        if self._in_long_words and (places := _long_words(text)):
            words = list(map(text.__getitem__, places))
            if found := self._in_long_words.scan(b"".join(words)):
                limits = list(accumulate(map(len, words)))
                for number, its in found.items():
                    ends.setdefault(number, []).extend(
                        places[n].stop - limits[n] + end
                        for end in its
                        for n in [bisect_left(limits, end)]
                    )
        return ends


def _long_words(text: bytes) -> list[slice]:
    marked, size, end, places = translate(text, _MARK_WORDS), len(text), 0, []
    while (start := find(marked, _LONG_WORD, end)) >= 0:
        end = marked.find(b" ", start) % (size + 1)
        places.append(slice(max(start - _AROUND, 0), min(end + _AROUND, size)))
    return places


class _Database:
    def __init__(self, numbered: Sequence[tuple[str, int]], cache_directory: Path) -> None:
        self._threads = threading.local()
        cues = [(cue.encode(), number) for cue, number in numbered]
        # A database runs only on the version and the CPU features that it was compiled for, and
        # even the smallest one records both.
        target = _load(_compile([(b"a", 0)])).info(), platform.machine()
        name = hashlib.sha256(repr((cues, target)).encode()).hexdigest()[:16]
        self._database = _load(cached(cache_directory / f"cues-{name}", lambda: _compile(cues)))

    def scan(self, text: bytes) -> dict[int, list[int]]:
        ends: dict[int, list[int]] = {}

        def on_cue(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            try:
                ends[number].append(end)
            except KeyError:
                ends[number] = [end]

        try:
            scratch = self._threads.scratch
        except AttributeError:
            scratch = self._threads.scratch = hyperscan.Scratch(self._database)
        self._database.scan(text, on_cue, scratch=scratch)
        return ends


def cached(path: Path, build: Callable[[], bytes]) -> bytes:
    """Read `path`, or build its content and store it. A damaged or read-only cache costs time."""
    with contextlib.suppress(OSError, zlib.error):
        # zlib is here for its checksum.
        return zlib.decompress(path.read_bytes())
    content = build()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(zlib.compress(content, 1))
        Path(draft.name).replace(path)
    return content


def _compile(cues: Sequence[tuple[bytes, int]]) -> bytes:
    database = hyperscan.Database()
    database.compile([cue for cue, _ in cues], ids=[number for _, number in cues], flags=_FLAGS)
    return hyperscan.dumpb(database)


def _load(compiled: bytes) -> hyperscan.Database:
    return hyperscan.loadb(compiled, hyperscan.HS_MODE_BLOCK)
