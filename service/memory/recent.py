"""What has arrived lately, as redacted. It spares reading back what has only just been stored."""

from collections import deque

from msgspec import Struct

from seamgate.processors.memory.session import Contents, Memory

_ALL_BYTES, _SEARCHED_BYTES, _PART_BYTES, _TEXT_BYTES = 8 << 20, 1 << 20, 1000, 48
_LAST_RECORDS, _LARGEST_CALL = 16, 4096


class _Part(Struct, gc=False):
    contents: Contents
    size: int
    traces: int
    is_whole: bool


class Recent:
    """The latest records of a session, or of a program's traces that have no session."""

    __slots__ = ("is_whole", "parts")

    def __init__(self, *, is_whole: bool) -> None:
        self.parts: list[_Part] = []
        self.is_whole = is_whole
        """Whether nothing was stored before them."""

    def is_unaffected_by(self, memory: Memory) -> bool:
        """Whether no stored record can hold what the memory has just learned."""
        return self.is_whole and len(self._unaffected(memory)) == len(self.parts)

    def traces_unaffected_by(self, memory: Memory) -> int:
        """For how many of the latest traces the same holds."""
        return sum(part.traces for part in self._unaffected(memory))

    def last(self) -> list[Contents]:
        return [_last_of(part.contents) for part in self.parts[-_LAST_RECORDS:]]

    def _unaffected(self, memory: Memory) -> list[_Part]:
        parts: list[_Part] = []
        size = 0
        for part in reversed(self.parts):
            size += part.size
            if size > _SEARCHED_BYTES or not part.is_whole:
                break
            parts.append(part)
        texts = [text for part in parts for text in part.contents.parts()]
        return [] if texts and memory.has_news_for(b"\n".join(texts)) else parts


class Arrivals:
    """Keeps all that is recent within one bound, by forgetting the oldest."""

    def __init__(self) -> None:
        self._order: deque[Recent] = deque()
        self._size = 0

    def add(self, recent: Recent, contents: Contents, traces: int = 0) -> None:
        if not (is_whole := (size := _size(contents)) <= _SEARCHED_BYTES):
            size = _size(contents := _last_of(contents))
        recent.parts.append(_Part(contents, size, traces, is_whole))
        self._order.append(recent)
        self._size += size + _PART_BYTES
        self._keep(_ALL_BYTES)

    def clear(self) -> None:
        self._keep(0)

    def _keep(self, most: int) -> None:
        while self._size > most:
            oldest = self._order.popleft()
            self._size -= oldest.parts.pop(0).size + _PART_BYTES
            oldest.is_whole = False


def _last_of(contents: Contents) -> Contents:
    """Enough to find a tool's call in, whose result often comes in a later request."""
    last = [it for it in contents.records[-_LAST_RECORDS:] if len(it) < _LARGEST_CALL]
    return Contents(contents.signal, last, [], [])


def _size(contents: Contents) -> int:
    return sum(map(len, parts := contents.parts())) + _TEXT_BYTES * len(parts)
