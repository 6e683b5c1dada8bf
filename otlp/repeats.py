"""Remembers the work done on large parts that come again and again.

A harness sends its tool schemas with every model request, and they are most of its bytes.
"""

from collections.abc import Sized
from typing import Generic, TypeVar

V = TypeVar("V")

WORTH_KEEPING = 2 << 10
_MOST_BYTES = 2 << 20


class Repeats(Generic[V]):
    """Safe from any thread: at worst, a race forgets a part or miscounts the bound by one."""

    def __init__(self) -> None:
        # Parts are found by their length, which costs nothing to hash, and then compared.
        self._kept: dict[int, tuple[Sized, V]] = {}
        self._size = 0

    def get(self, part: Sized) -> V | None:
        kept = self._kept.get(len(part))
        return kept[1] if kept and kept[0] == part else None

    def keep(self, part: Sized, result: V) -> None:
        if self._size > _MOST_BYTES:
            self._kept, self._size = {}, 0
        self._kept[len(part)] = part, result
        self._size += len(part)
