"""Finds known values in a text, however they are escaped there."""

import json
import re
from collections.abc import Iterable, Iterator
from copy import copy
from enum import IntEnum
from itertools import compress, repeat
from operator import attrgetter
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind
from msgspec import Struct
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from stringzilla import contains, count, find, translate

from seamgate.detect.finding import Finding
from seamgate.detect.lexicon import is_ordinary
from seamgate.detect.views import unescaped

_LAYERS = 4
# A long text is read a window at a time. Escapes make a byte at most this much longer, in practice.
_WINDOW, _GROWTH = 1 << 15, 10
# An automaton of up to 64 needles searches with vector instructions, which is 30 times as fast.
_NEEDLES_AT_ONCE, _FEW, _NEEDLE = 60, 8, 7
# In bytes, what could be searched for a needle in the same time.
_CALL_COST, _BUILDING_COST = 4 << 10, 128 << 10
# A shorter value turns up by chance inside words, ids and base64.
_SURELY_ITSELF = 8
_RUNS = re.compile(rb"[a-z0-9]+|[\x80-\xff]+")
_LAST_RUN = re.compile(rb"(?s).*([a-z0-9]{%d})" % _NEEDLE).match
# Two letters or digits that are neither the end of an escape, nor a field's tag and size.
_IN_A_WORD = re.compile(rb"[^\\%\[]*[^\Wbjrz2_][a-z0-9]").fullmatch
_ALPHANUMERIC = re.compile(rb"[A-Za-z0-9]{2}")
_BASE64 = re.compile(rb"(?=(?:[^A-Z]*+[A-Z]){12})(?=(?:[^a-z]*+[a-z]){12})[\w+/-]{64}")
_MARK_BASE64 = re.sub(rb"[\w+/-]", b"x", bytes(range(256)))
_LOWER_CASE = bytes(range(256)).lower()
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mk]")
_ESCAPED_COLOUR = re.compile(rb"\\\\*u001b\[[0-9;]*[mk]")
# Where a word is a login: in a prompt, a branch, a file's listing, a folder's name or a setting.
_AS_LOGIN = (
    rb"NAME(?:@[a-z]|/[a-z0-9]+[-_/]| +(?:staff|wheel|users|admin|root|NAME) +\d"
    rb"|(?<=NAME NAME)|(?<=-of-NAME)|(?<=-users-NAME)|(?<=-home-NAME)"
    rb"|(?<=user=NAME)|(?<=name=NAME)|(?<=\d\(NAME)\))"
)
_TEXT = attrgetter("text")


class ValueKind(IntEnum):
    """Of two kinds for one text, the higher stays."""

    NAME = 1
    IDENTITY = 2
    CREDENTIAL = 3
    STRUCK = 4


ANY_CASE = frozenset({ValueKind.NAME, ValueKind.STRUCK})


class KnownValue(Struct, eq=False, gc=False):
    """A text to mask. One that is short is masked only as a whole word, unless it was struck."""

    text: bytes
    """In lower case, if any case will do."""
    kind: ValueKind
    rule: str
    credential: bytes
    """What exposures know it by, which is the same for all its forms. Empty for other kinds."""

    def fits(self, screened: bytes) -> bool:
        """Whether bytes that hold a needle also hold the rest of what a match needs."""
        if place := self._place():
            return place.search(screened) is not None
        if (text := self.text.lower()).isdigit():
            return True
        if len(text) < _SURELY_ITSELF and text.isalnum() and self.kind is not ValueKind.STRUCK:
            at: int = find(screened, text)
            while at > 0 and _IN_A_WORD(screened, max(at - 16, 0), at):
                at = find(screened, text, at + 1)
            return at >= 0
        runs = _RUNS.findall(text[:256])[:8]
        return all(contains(screened, run) for run in runs if run.isascii())

    def spans(self, text: bytes, lowered: bytes) -> list[Finding]:
        haystack, size = lowered if self.kind in ANY_CASE else text, len(self.text)
        place, is_struck = self._place(), self.kind is ValueKind.STRUCK
        is_unmistakable = (size >= _SURELY_ITSELF and not place) or (
            is_struck and not contains(text.translate(_MARK_BASE64), b"x" * 64)
        )
        found, start = [], 0
        while (start := find(haystack, self.text, start)) >= 0:
            end = start + size
            if is_unmistakable or (
                (not place or place.match(lowered, start)) and self._is_itself(text, start, end)
            ):
                found.append(Finding(start, end, self.rule))
                start = end
            else:
                start += 1
        return found

    def _place(self) -> re.Pattern[bytes] | None:
        """Where it must stand, if it is a name that is also a word."""
        if self.kind is ValueKind.STRUCK or not is_ordinary(self.text):
            return None
        return re.compile(_AS_LOGIN.replace(b"NAME", self.text.lower()))

    def _is_itself(self, text: bytes, start: int, end: int) -> bool:
        is_glued = _ALPHANUMERIC.match(text, end - 1) or (
            start and _ALPHANUMERIC.match(text, start - 1)
        )
        if is_glued and self.kind is not ValueKind.STRUCK:
            return False
        sides = text[max(end - 64, 0) : end], text[start : start + 64]
        return not any(map(_BASE64.match, sides))


class _Needles(NamedTuple):
    """Each stands for the value at its index."""

    needles: list[bytes]
    values: list[KnownValue]

    def held_in(self, text: bytes) -> Iterator[KnownValue]:
        return compress(self.values, map(contains, repeat(text), self.needles))


class Finder:
    """For a growing set of values."""

    __slots__ = ("_automata", "_longest", "_loose", "_searched", "added", "matched")

    def __init__(self) -> None:
        self.added: list[KnownValue] = []
        """Append to it. The next search takes them in."""
        self.matched: set[KnownValue] = set()
        self._automata: tuple[tuple[BytesAhoCorasick, _Needles], ...] = ()
        self._loose = _Needles([], [])
        """They are looked for one by one, until that has cost as much as an automaton would."""
        self._longest = self._searched = 0

    def copy(self) -> "Finder":
        other = copy(self)
        other.added = self.added.copy()
        return other

    def likely(self, data: bytes) -> list[KnownValue]:
        """The values that some bytes may hold in any spelling. They need not be a text."""
        if self.added:
            self._take_in()
        found: list[KnownValue] = []
        for _, part in windows(data, self._longest, 8 * _WINDOW):
            found += self._screen(lowered := _lower(part))
            # What reads as a colour here may be a field's size, and the start of its text.
            if (plain := _without_colours(lowered)) != lowered:
                found += self._screen(plain)
        return found

    def __call__(self, text: bytes) -> list[Finding]:
        if self.added:
            self._take_in()
        if len(text) <= _WINDOW:
            return self._find(text, _LAYERS)
        findings = {
            Finding(offset + start, offset + end, rule)
            for offset, window in windows(text, self._longest)
            for start, end, rule in self._find(window, _LAYERS)
            # At an edge it may be part of a longer word. The next window shows that.
            if (start or not offset) and (end < len(window) or offset + end == len(text))
        }
        return sorted(findings)

    def _find(self, text: bytes, depth: int) -> list[Finding]:
        screened = _without_colours(lowered := _lower(text))
        findings: list[Finding] = []
        may_be_escaped = False
        for value in self._screen(screened):
            if found := value.spans(text, lowered):
                self.matched.add(value)
                findings += found
            needles = map(count, repeat(screened), _needles_of(value.text))
            may_be_escaped |= sum(needles) > len(found)
            # As it stands, it may also begin or end inside an escape.
            may_be_escaped |= value.text[0] in b"\"'/\\" or value.text[-1] in b"\\&%"
        if may_be_escaped and depth and (view := unescaped(text)):
            return sorted({*findings, *view.locate(self._find(view.content, depth - 1))})
        return sorted(findings)

    def _screen(self, lowered: bytes) -> list[KnownValue]:
        """The values that may be there."""
        self._searched += len(lowered) + _CALL_COST
        if self._searched > _BUILDING_COST and len(self._loose.needles) > _FEW:
            self._build()
        held = list(self._loose.held_in(lowered))
        for automaton, needles in self._automata:
            if matches := automaton.find_matches_as_indexes(lowered):
                # Only a search for matches that do not overlap is fast, and one may hide another.
                around = {lowered[start : end + _NEEDLE] for _, start, end in matches}
                held += needles.held_in(b"\n".join(around))
        return held and [it for it in dict.fromkeys(held) if it.fits(lowered)]

    def _take_in(self) -> None:
        needles, values = self._loose.needles.copy(), self._loose.values.copy()
        for value in self.added:
            for needle in _needles_of(value.text):
                needles.append(needle)
                values.append(value)
        self._longest = max(self._longest, *map(len, map(_TEXT, self.added)))
        self._loose, self.added = _Needles(needles, values), []

    def _build(self) -> None:
        (needles, values), automata = self._loose, list(self._automata)
        if automata and len(automata[-1][1].needles) < _NEEDLES_AT_ONCE // 2:
            last = automata.pop()[1]
            needles, values = last.needles + needles, last.values + values
        for start in range(0, len(needles), _NEEDLES_AT_ONCE):
            some = slice(start, start + _NEEDLES_AT_ONCE)
            built = BytesAhoCorasick(
                needles[some], MatchKind.LeftmostFirst, Implementation.NoncontiguousNFA
            )
            automata.append((built, _Needles(needles[some], values[some])))
        self._automata, self._loose, self._searched = tuple(automata), _Needles([], []), 0


def layers(text: bytes) -> Iterator[bytes]:
    """A text, and what it reads as with each layer of escapes undone."""
    yield text
    for _ in range(_LAYERS):
        if not (view := unescaped(text)):
            return
        yield (text := view.content)


def windows(text: bytes, longest: int, size: int = _WINDOW) -> Iterable[tuple[int, bytes]]:
    """Each with its offset. Any spelling of a value this long lies well inside one of them."""
    if len(text) <= size:
        return ((0, text),)
    overlap = longest * _GROWTH + 256
    step = max(size, 4 * overlap)
    starts = range(0, max(len(text) - overlap, 1), step)
    return ((start, text[start : start + step + overlap]) for start in starts)


def _lower(text: bytes) -> bytes:
    """As `bytes.lower`, with vector instructions."""
    lowered: bytes = translate(text, _LOWER_CASE)
    return lowered


def _without_colours(lowered: bytes) -> bytes:
    """A highlighted match cuts a value in two."""
    if contains(lowered, b"\x1b["):
        lowered = _COLOUR.sub(b"", lowered)
    return _ESCAPED_COLOUR.sub(b"", lowered) if contains(lowered, b"u001b[") else lowered


def _needles_of(text: bytes) -> tuple[bytes, ...]:
    """In lower case, every spelling of a value holds one of these.

    Letters and digits are never escaped. Other scripts are, in JSON and in URLs.
    """
    value = text.lower()
    if value.isdigit() and len(value) < 19:
        as_number = AnyValue(int_value=int(value)).SerializeToString()
        return value[-_NEEDLE:], as_number.lower()[:_NEEDLE]
    if (end := value[-_NEEDLE:]).isalnum():
        return (end,)
    if last := _LAST_RUN(value):
        return (last[1],)
    if not (run := max(_RUNS.findall(value), key=len, default=b"")):
        return end, b"\\", b"%", b"&"
    if run.isascii():
        return (run[-_NEEDLE:],)
    first = run.decode(errors="replace")[0]
    in_url = first.encode().hex("%").encode()
    return run[:_NEEDLE], json.dumps(first)[2:7].encode(), in_url[:_NEEDLE], in_url[:3] + b"25"
