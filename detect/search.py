"""Runs the readers over texts, and again over each view of them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple, Protocol

from seamgate.detect import views
from seamgate.detect.finding import THRESHOLD, Finding, Verdict
from seamgate.detect.lexicon import regex
from seamgate.detect.names import DEEP_ENCODING, MEDIA
from seamgate.detect.patterns import KnownValues, PatternSet
from seamgate.detect.signs import (
    FOUND,
    TOKEN,
    WHOLE,
    Candidate,
    CandidateReader,
    explain,
    is_masked,
)
from seamgate.detect.views import SHORTEST_BLOB, View

# What is still encoded this many layers down is masked unread, which bounds the work.
MAX_LAYERS = 10
# A longer text is read a piece at a time, with this much of its neighbours, which bounds memory.
PIECE, _OVERLAP = 1 << 20, 1 << 15
# Cues this close together are read in one go.
_NEAR = 160
_WIDEST_LINE = 1 << 14

_ESC, _IS_MEDIA = 0x1B, itemgetter(2)
# Such a candidate adds nothing to another rule's finding.
_ONLY_NEAR = (("near a label",), ("near a password",), ("literal nearby",))
_FOUND, _TOKEN, _APART = bytes([FOUND]), bytes([TOKEN]), b' \r\n"='
_WHOLE_LINES = CandidateReader((), lambda *_: (), reach=WHOLE)
_IN_ESCAPE = r"(?<=\\)[nrtux]|(?<=%)[0-7][0-9A-F]"

Span = tuple[int, int]
Opened = list[tuple[int, View]]
Found = dict[int, list[Finding | Verdict]]


class Cues(Protocol):
    def scan(self, text: bytes) -> dict[int, list[int]]: ...


class Group(NamedTuple):
    """Readers, and the prefilter that has their cues in the same order."""

    readers: Sequence[CandidateReader]
    prefilter: Cues


@dataclass(frozen=True, slots=True)
class Search:
    encodings: Cues
    groups: Sequence[Group]
    patterns: PatternSet
    known: KnownValues
    active: Set[str]
    tokens: Set[str] = frozenset()
    """The rules whose findings a label need not report again."""
    explains: bool = False
    """Whether each candidate is reported, as a verdict, whether or not it is masked."""

    def run(self, texts: Sequence[bytes], layers: int = MAX_LAYERS) -> Found:
        """What is found in each text that has anything, by its index, in no order."""
        found: Found = defaultdict(list)
        plain = list(texts)
        # Views that are read in place of their texts, and decodings, which use up a layer.
        without_blobs: Opened = []
        decoded: Opened = []
        documents: dict[int, View] = {}
        opaque: list[tuple[int, bytes]] = []
        for index in [n for n, t in enumerate(texts) if len(t) >= SHORTEST_BLOB or _ESC in t]:
            text = texts[index]
            if not text.isascii() and views.is_binary(text):
                if not views.is_media(text):
                    decoded.append((index, views.strings(text)))
                elif MEDIA in self.active:
                    found[index].append(Finding(0, len(text), MEDIA))
            elif blobs := views.blobs(text):
                without_blobs.append((index, views.without_blobs(text, blobs)))
                for start, end, is_media in blobs:
                    if is_media and MEDIA in self.active:
                        found[index].append(Finding(start, end, MEDIA))
                    # Text in a picture's metadata is left as it is.
                    elif not is_media and (view := views.text_in_blob(text, start, end)):
                        decoded.append((index, view))
                if not all(map(_IS_MEDIA, blobs)):
                    opaque.append((index, text))
            elif len(text) > PIECE + 2 * _OVERLAP:
                found[index] += self._in_pieces(text, layers)
            elif shown := views.without_colours(text):
                decoded.append((index, shown))
            elif parted := views.documents_apart(text):
                documents[index], plain[index] = parted[0], parted[0].content
                decoded.append((index, parted[1]))
                continue
            else:
                continue
            plain[index] = b""
        if opaque:  # A long token is a blob too.
            self._find_own(opaque, b"\n".join([text for _, text in opaque]), found)
        if opened := self._read(plain, found):
            decoded += [each for each in opened if each[0] not in documents]
        if without_blobs or decoded:
            for index in documents.keys() & found.keys():
                found[index] = documents[index].locate(found[index])
            self._look_under(without_blobs, layers, found)
            self._look_under(decoded, layers - 1, found)
        return found

    def _in_pieces(self, text: bytes, layers: int) -> Iterator[Finding | Verdict]:
        for start in range(0, len(text), PIECE):
            low = max(start - _OVERLAP, 0)
            piece = View.of(low, [text[low : start + PIECE + _OVERLAP]], bytes)
            for found in piece.locate(self.run([piece.content], layers)[0]):
                if start <= found.start < start + PIECE:
                    yield found

    def _look_under(self, opened: Opened, layers: int, found: Found) -> None:
        """Add what views hold to what is found in their texts."""
        if layers < 0:
            for index, view in opened if DEEP_ENCODING in self.active else ():
                found[index].append(Finding(view.start, view.end, DEEP_ENCODING))
        elif opened:
            for number, inner in self.run([view.content for _, view in opened], layers).items():
                index, view = opened[number]
                found[index] += view.locate(inner)

    def _read(self, texts: Sequence[bytes], found: Found) -> Opened:
        """Add what the texts hold as they stand, and open their encoded lines."""
        joined = b"\n".join([b"", *texts, b""])
        starts: list[int] = []
        marks = bytearray()
        for readers, prefilter in self.groups:
            for number, ends in sorted(cued.items()) if (cued := prefilter.scan(joined)) else ():
                reader, marks = readers[number], marks or bytearray(len(joined))
                if least := reader.yields_to:
                    ends[:] = [end for end in ends if marks[end - 2] < least]
                if not ends or (reader.rule and reader.rule not in self.active):
                    continue
                for index, span in _spans(texts, starts, ends, reader):
                    text = texts[index]
                    if not reader.lines:
                        found[index] += self._weighed(reader, text, span, marks, starts[index])
                    elif size := len((view := views.without_margins(text, *span)).content):
                        inner = self._weighed(reader, view.content, (0, size), bytearray(size), 0)
                        found[index] += view.locate(inner)
        self._find_own(enumerate(texts), joined, found)
        encoded = self.encodings.scan(joined)
        return list(_opened(texts, starts, encoded)) if encoded else []

    def _find_own(self, texts: Iterable[tuple[int, bytes]], joined: bytes, found: Found) -> None:
        """Add what users' patterns and known values match in texts, given with their indexes."""
        if finders := [own for own in (self.patterns, self.known) if own.may_match(joined)]:
            for index, text in texts:
                found[index] += [
                    f for own in finders for f in own.find(text) if f.rule in self.active
                ]

    def _weighed(
        self, reader: CandidateReader, text: bytes, span: Span, marks: bytearray, offset: int
    ) -> list[Finding | Verdict]:
        """The verdicts on a reader's proposals. The text's `marks` are those from `offset` on."""
        found: list[Finding | Verdict] = []
        for each in reader.read(text, *span):
            if not isinstance(each, Candidate):
                start, end, rule = each
                found.append(each)
                marks[offset + start : offset + end] = _FOUND * (end - start)
                continue
            rule, origin, facts, end = each.label.rule, each.origin, each.facts, each.end
            # A token is weighed without its prefix, and masked with it.
            start = origin if "token" in facts else each.start
            least = FOUND if facts[-1:] in _ONLY_NEAR else reader.yields_to
            if (
                least
                and marks[offset + end - 1] >= least
                and (least == FOUND or marks[offset + start])
            ):
                each.score = THRESHOLD
                continue
            # What begins with the end of an escape is read once the text is decoded.
            if rule not in self.active or (
                text[origin - 1] in b"\\%" and regex(_IN_ESCAPE).match(text, origin)
            ):
                continue
            if self.explains:
                found.append(explain(text, each)._replace(start=start))
            if is_masked(text, each):
                found += () if self.explains else [tuple.__new__(Finding, (start, end, rule))]
                is_token = rule in self.tokens and text[end : end + 1] in _APART
                mark = _TOKEN if is_token and text[start - 1 : start] in _APART else _FOUND
                marks[offset + start : offset + end] = mark * (end - start)
        return found


def _spans(
    texts: Sequence[bytes], starts: list[int], ends: list[int], reader: CandidateReader
) -> Iterator[tuple[int, Span]]:
    """Where to read, for cues that end at these places in the joined texts.

    That is their lines as far as `reach`, or with `lines` more above and below. No two spans meet.
    """
    if not starts:
        starts += accumulate([len(text) + 1 for text in texts], initial=1)
    ends.sort()
    reach, lines = reader.reach, reader.lines
    extent = _WIDEST_LINE * lines or reach
    ahead = extent if reader.ahead else 1
    done, count = 0, len(ends)
    while done < count:
        index = bisect_right(starts, ends[done] - 1, 1) - 1
        text, offset = texts[index], starts[index] + 1
        start, end = -1, -2
        limit = bisect_right(ends, starts[index + 1], done)
        while done < limit:
            first, done = done, done + 1
            while done < limit and ends[done] - ends[done - 1] <= _NEAR:
                done = bisect_right(ends, ends[done] + _NEAR, done, limit)
            low, high = max(ends[first] - offset, 0), ends[done - 1] - offset
            floor, ceiling = max(low - extent, end, 0), min(high + ahead, len(text))
            if (
                reader.yields_to == TOKEN
                and floor > max(end, 0)
                and text.find(b" ", low - _NEAR // 4, low) < 0
            ):
                # A cue may end with a word of any length, and reaches back from that word's start.
                floor = max(end, 0)
                floor += max(len(text[floor:low].rstrip(views.DIGITS + b"=")) - extent, 0)
            low, high = text.rfind(b"\n", floor, low), text.find(b"\n", high, ceiling)
            for _ in range(lines):
                if low < 0 and high < 0:
                    break
                low = text.rfind(b"\n", floor, low) if low >= 0 else low
                high = text.find(b"\n", high + 1, ceiling) if high >= 0 else high
            low = low + 1 if low >= 0 else floor
            if low > end + 1:
                if start >= 0:
                    yield index, (start, end)
                start = low
            end = max(end, high if high >= 0 else ceiling)
            if end == len(text) or (reach >= WHOLE and not lines):
                done = bisect_right(ends, end + offset, done, limit)
        yield index, (start, end)


def _opened(
    texts: Sequence[bytes], starts: list[int], encoded: dict[int, list[int]]
) -> Iterator[tuple[int, View]]:
    """The views of the lines that show an encoding, each with the index of its text."""
    for number, ends in encoded.items():
        encoding, read_to = views.ENCODINGS[number], dict[int, int]()
        for index, (start, end) in _spans(texts, starts, ends, _WHOLE_LINES):
            for view in encoding.open(texts[index], max(start, read_to.get(index, 0)), end):
                read_to[index] = view.start + sum(map(len, view.sources[:2]))
                yield index, view
