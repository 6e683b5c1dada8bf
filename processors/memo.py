"""Which texts are harmless and what was found in the others, within a bound on memory."""

from collections.abc import Callable
from typing import Generic, TypeVar

V = TypeVar("V")

_ENTRY_BYTES = 128


class Memo(Generic[V]):
    """Holds about `limit` bytes at most, and starts afresh when it is full.

    Threads may share it: each step on a set or a dict is atomic, and a lost entry costs a scan.
    """

    def __init__(
        self, judge: Callable[[list[bytes]], dict[bytes, V]], weigh: Callable[[V], int], limit: int
    ) -> None:
        self._judge, self._weigh, self._limit = judge, weigh, limit
        self._forget()

    def _forget(self) -> None:
        self.harmless: set[bytes] = set()
        self._hits: dict[bytes, V] = {}
        self._size = 0

    def hits(self, texts: set[bytes]) -> dict[bytes, V]:
        doubtful = texts - self.harmless
        if not doubtful:
            return {}
        remembered = self._hits
        known = {text: remembered[text] for text in remembered.keys() & doubtful}
        new = doubtful.difference(known)
        found = self._judge(list(new)) if new else {}
        self._remember(new, found)
        return known | found

    def _remember(self, texts: set[bytes], found: dict[bytes, V]) -> None:
        size = sum(map(len, texts)) + _ENTRY_BYTES * len(texts)
        size += sum(map(self._weigh, found.values()))
        if size > self._limit // 2:
            return
        if self._size + size > self._limit:
            self._forget()
        self._size += size
        self._hits.update(found)
        self.harmless.update(texts.difference(found))
