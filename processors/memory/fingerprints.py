"""Finds values in a text by their fingerprints alone, in time that is linear in the text.

A fingerprint is a keyed digest of the whole value, its size, and a hint of 16 bits: a keyed sliding
hash of more than half of the value. The sliding hash of every position of a text takes a few passes
of native code, and a digest is computed only where a hint matches. No part of a value has a digest
of its own, so a value cannot be guessed piece by piece.
"""

import hmac
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import accumulate, count, islice

from msgspec import Struct

SHORTEST = 3

_BLOCK = 1 << 18
_LOWER_CASE = bytes(range(256)).lower()
# Two hashes are read as one UTF-16 character, so none may begin a surrogate.
_NO_SURROGATES = bytes.maketrans(bytes(range(0xD8, 0xE0)), bytes(range(8)))


class Fingerprint(Struct, frozen=True, array_like=True, gc=False):
    digest: bytes
    size: int
    hint: int
    any_case: bool


class Fingerprinter:
    def __init__(self, key: bytes) -> None:
        self._keyed = blake2b(key=hmac.digest(key, b"fingerprints", "sha256"), digest_size=16)
        self._table = cache(self._shuffled)

    def digest(self, value: bytes) -> bytes:
        state = self._keyed.copy()
        state.update(value)
        return state.digest()

    def of(self, values: Sequence[bytes], any_case: Iterable[bool]) -> list[Fingerprint]:
        """Each pass has a cost of its own, so the values share them.

        Those for which `any_case` holds are in lower case.
        """
        sizes = list(map(len, values))
        windows = list(map(_window, sizes))
        ends = [value[-window - 1 :] for value, window in zip(values, windows, strict=True)]
        levels = max(windows, default=1).bit_length() - 1
        hashes = dict(islice(self.sliding(b"".join(ends)), levels))
        hints = [
            hashes[window][at] | hashes[window][at + 1] << 8
            for window, at in zip(windows, accumulate(map(len, ends), initial=0), strict=False)
        ]
        return list(map(Fingerprint, map(self.digest, values), sizes, hints, any_case))

    def sliding(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        """For windows of 2, 4, 8 bytes and so on: a byte of hash for each position."""
        hashes = text.translate(self._table(0))
        for level in count(1):
            # One large integer stands in for a vector of bytes.
            halves, window = int.from_bytes(hashes, "little"), 1 << level
            joined = (halves ^ halves >> 4 * window).to_bytes(len(text), "little")
            hashes = joined.translate(self._table(level))
            yield window, hashes

    def _shuffled(self, level: int) -> bytes:
        order = sorted(range(256), key=lambda byte: self.digest(bytes((level, byte))))
        table = bytes(order).translate(_NO_SURROGATES)
        return table if level else _LOWER_CASE.translate(table)


class FingerprintSearch:
    """For one set of fingerprints. It costs little more for thousands than for one."""

    def __init__(self, fingerprinter: Fingerprinter, fingerprints: Iterable[Fingerprint]) -> None:
        self._fingerprinter = fingerprinter
        self._by_hint: dict[int, dict[str, list[Fingerprint]]] = defaultdict(dict)
        self.longest = 0
        for each in fingerprints:
            self.longest = max(self.longest, each.size)
            self._by_hint[_window(each.size)].setdefault(chr(each.hint), []).append(each)
        self._patterns = {
            window: re.compile(f"[{re.escape(''.join(hints))}]")
            for window, hints in self._by_hint.items()
        }
        self._widest = max(self._patterns, default=0)

    def find(self, text: bytes) -> dict[Fingerprint, bytes]:
        """The values that the text holds anywhere, in lower case if any case will do."""
        found: dict[Fingerprint, bytes] = {}
        for end, alike in self._hinted(text) if self._widest else ():
            for each in alike:
                if each not in found:
                    value = text[max(end - each.size, 0) : end]
                    value = value.lower() if each.any_case else value
                    if self._fingerprinter.digest(value) == each.digest:
                        found[each] = value
        return found

    def _hinted(self, text: bytes) -> Iterator[tuple[int, list[Fingerprint]]]:
        """Where values may end, and which."""
        for start in range(0, len(text), _BLOCK):
            block = text[start : start + _BLOCK + self._widest]
            for window, hashes in self._fingerprinter.sliding(block):
                for first in (0, 1) if window in self._patterns else ():
                    pairs = hashes[first : first + (len(hashes) - first) // 2 * 2]
                    for match in self._patterns[window].finditer(pairs.decode("utf-16-le")):
                        end = start + first + 2 * match.start() + window + 1
                        yield end, self._by_hint[window][match[0]]
                if window == self._widest:
                    break


@lru_cache(1024)
def _window(size: int) -> int:
    """The widest that fits twice into a value, one byte apart."""
    return 1 << (size - 1).bit_length() - 1
