"""Spans of a text: which findings stand, and what the text becomes without them."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from stringzilla import contains

from seamgate.detect.finding import Finding
from seamgate.otlp.text.fields import is_document
from seamgate.processors.patterns import compile_pattern

Span = tuple[int, int]
Offsets = tuple[int, ...]

_INSIDE_CHARACTER = frozenset(range(0x80, 0xC0))
_JSON_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+')
_JSON_ESCAPE = re.compile(rb"\\(?:u[dD][89abAB]..\\u[dD]...|u....|.)")
_JSON_KEY_END = re.compile(rb'(\\*")\s?:\s?\Z')
_NUMBER_END = re.compile(rb"\s*[,}]|\\+[rn]|\r?\n")


class Edit(NamedTuple):
    start: int
    end: int
    text: bytes


class AllowList:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [compile_pattern(pattern) for pattern in patterns]

    def sift(self, text: bytes, findings: list[Finding]) -> list[Finding]:
        """The findings that no allowed match contains whole."""
        for pattern in self._patterns:
            allowed = [match.span() for match in pattern.finditer(text)] if findings else []
            findings = [
                found
                for found in findings
                if not any(a <= found.start and found.end <= b for a, b in _meeting(allowed, found))
                # An anchored pattern is meant for the finding, wherever that stands.
                and not pattern.fullmatch(text[found.start : found.end])
            ]
        return findings


def outside(spans: Sequence[Span], findings: list[Finding]) -> list[Finding]:
    """What is left of the findings beside these spans, which are in order and apart."""
    left = []
    for found in findings:
        start = found.start
        for before, after in [*_meeting(spans, found), (found.end, found.end)]:
            if start < before:
                left.append(Finding(start, before, found.rule))
            start = after
    return left


def _meeting(spans: Sequence[Span], found: Finding | Edit) -> Iterator[Span]:
    index = bisect_right(spans, found.start, key=itemgetter(1))
    while index < len(spans) and spans[index][0] < found.end:
        yield spans[index]
        index += 1


def merge(findings: list[Finding]) -> list[Finding]:
    """Overlapping findings as one, under the rule of the first and longest."""
    if len(findings) < 2:
        return findings
    merged: list[Finding] = []
    for found in sorted(findings, key=_first_and_longest):
        if not merged or found.start >= merged[-1].end:
            merged.append(found)
        elif found.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=found.end)
    return merged


def _first_and_longest(span: Finding | Edit) -> Span:
    return span.start, -span.end


def divide(edits: Iterable[Edit], sizes: Sequence[int], gap: int) -> Iterator[tuple[int, Edit]]:
    """Hand edits of a joined text to its pieces, by index. Pieces stand `gap` bytes apart.

    Fragments of one stream get the new text once, so that they still join up. Lines each get it.
    """
    starts = [0, *accumulate(size + gap for size in sizes)]
    for start, end, text in edits:
        for index in range(bisect_right(starts, start) - 1, len(sizes)):
            offset = starts[index]
            if offset >= end:
                break
            edit = Edit(max(start - offset, 0), min(end - offset, sizes[index]), text)
            if edit.start < edit.end:
                yield index, edit
                text = text if gap else b""


def replaced(text: bytes, starts: Offsets, ends: Offsets, new: list[bytes]) -> bytes:
    """As `edited`, for spans that are in order and apart, with next to no work for each."""
    pieces = [b""] * (2 * len(new) + 1)
    pieces[::2] = [text[a:b] for a, b in zip((0, *ends), (*starts, None), strict=True)]
    pieces[1::2] = new
    result = b"".join(pieces)
    if (
        (not text.isascii() and _splits_character(text, starts + ends))
        or (contains(text, b'":') and any(text[it].isdigit() for it in map(slice, starts, ends)))
        or breaks_json(text, result)
    ):
        return edited(text, map(Edit, starts, ends, new))
    return result


def _splits_character(text: bytes, offsets: Offsets) -> bool:
    return not _INSIDE_CHARACTER.isdisjoint(itemgetter(*offsets)(text + b" "))


def breaks_json(text: bytes, result: bytes) -> bool:
    return text[:1] in b"{[" and not is_document(result) and is_document(text)


def edited(text: bytes, edits: Iterable[Edit]) -> bytes:
    """The text with its edits made. UTF-8 stays UTF-8, and JSON stays JSON."""
    ordered = [_quoted(text, edit) for edit in sorted(edits, key=_first_and_longest)]
    result = _spliced(text, ordered)
    whole = ordered and ordered[0][:2] == (0, len(text))
    if not whole and breaks_json(text, result):
        return _spliced(text, _within_scalars(text, ordered))
    return result


def _spliced(text: bytes, edits: Iterable[Edit]) -> bytes:
    pieces: list[bytes] = []
    done = 0
    for start, end, new in edits:
        while start and text[start] & 0xC0 == 0x80 and start > done:
            start -= 1
        while end < len(text) and text[end] & 0xC0 == 0x80:
            end += 1
        if start >= done:
            pieces += (text[done:start], new)
        done = max(done, end)
    pieces.append(text[done:])
    return b"".join(pieces)


def _quoted(text: bytes, edit: Edit) -> Edit:
    """A marker in place of a JSON number needs quotes, escaped as deeply as those of its key."""
    start, end, new = edit
    if text[start:end].isdigit() and _NUMBER_END.match(text, end):
        key = _JSON_KEY_END.search(text, max(start - 40, 0), start)
        return Edit(start, end, key[1] + new + key[1]) if key else edit
    return edit


def _within_scalars(document: bytes, edits: Iterable[Edit]) -> Iterator[Edit]:
    """The edits cut to fit a document's strings and numbers, and widened to whole escapes."""
    scalars = [match.span() for match in _JSON_SCALAR.finditer(document)]
    escapes = [match.span() for match in _JSON_ESCAPE.finditer(document)]
    for edit in edits:
        cut = list(_meeting(escapes, edit)) or [edit[:2]]
        start, end = min(edit.start, cut[0][0]), max(edit.end, cut[-1][1])
        for first, last in _meeting(scalars, edit):
            if document[first] != ord('"'):
                yield Edit(first, last, b'"%b"' % edit.text.strip(b'"'))
            elif max(start, first + 1) < min(end, last - 1):
                yield Edit(max(start, first + 1), min(end, last - 1), edit.text)
