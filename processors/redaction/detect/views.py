"""Decoded views of a text, so that no rule needs to know how a secret was escaped or encoded."""

import binascii
import html
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from seamgate.processors.redaction.detect.finding import Finding, regex

_BACKSLASH = r"\\(?:[nrt\"'\\/e]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|033)"
_PERCENT = (
    r"%(?:25)*(?:[2-7][0-9A-Fa-f]|0[9ADad]|1[Bb])|%[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f])+"
)
_ENTITY = r"&(?:amp;)*(?:amp|quot|apos|lt|gt|#\d{2,3}|#[xX][0-9a-fA-F]{1,2});"
# Colour codes, the NULs of UTF-16, and zero-width characters.
_UNSEEN = r"\x1b\[[0-9;:?]*[A-Za-z]|\x1b\(B|\x00|\xe2\x80[\x8b-\x8d]|\xef\xbb\xbf"
_ESCAPES = regex(f"({_BACKSLASH}|{_PERCENT}|{_ENTITY}|{_UNSEEN})")
_LETTERS = {b"\\n": b"\n", b"\\r": b"\r", b"\\t": b"\t", b"\\e": b"\x1b", b"\\033": b"\x1b"}

_DIGITS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/_-"
_STANDARD = bytes.maketrans(b"-_", b"+/")
# Four digits of base64 that stand for three of ASCII text. Few names hold four in a row.
_TEXT_QUAD = "[CDI-Za-f][AC-HQS-Xgi-nwyz0-3][ABEFIJMNQRUVYZcdghklopstwx014589][A-Za-z0-9+/_-]"
_ENCODED_TEXT = regex(_TEXT_QUAD * 4 + f"(?:{_TEXT_QUAD})*+")
_RUN = regex(r"(?:[\w+/-]{60,}+\r?\n[ \t]*+(?=[\w+/-]++={0,2}(?:\r?$|[\"'])))*+[\w+/-]*+={0,2}")
_READABLE = regex(r"(?:[\t\n\r\x1b -~]++|[\xc2-\xef][\x80-\xbf]{1,2})++")


class Encoding(NamedTuple):
    """A way to encode text, and whether it calls for a view of its line or of the whole text."""

    pattern: str
    whole: bool

    @property
    def cues(self) -> tuple[str]:
        # Running on to the line break makes the cue fire once a line, and not once an escape.
        return (rf"(?:{self.pattern})[^\n]*\n",)


_BASE64 = Encoding(_TEXT_QUAD * 4, whole=True)
ENCODINGS = (
    Encoding(f"{_BACKSLASH}|{_PERCENT}", whole=False),
    Encoding(f"{_ENTITY}|{_UNSEEN}", whole=True),
    _BASE64,
)


class View(NamedTuple):
    """What `text[start:end]` reads as, one layer of encoding down."""

    content: bytes
    start: int
    end: int
    is_base64: bool = False

    def locate(self, text: bytes, findings: Sequence[Finding]) -> list[Finding]:
        """Where findings in the content lie in the text. Base64 is masked as a whole."""
        if self.is_base64:
            return [Finding(self.start, self.end, finding.rule) for finding in findings]
        # Parts alternate between plain text and escapes.
        parts = _ESCAPES.split(text[self.start : self.end])
        sources = list(accumulate(map(len, parts), initial=self.start))
        parts[1::2] = map(_decode, parts[1::2])
        offsets = list(accumulate(map(len, parts), initial=0))
        located = []
        for start, end, rule in findings:
            first, last = bisect_right(offsets, start) - 1, bisect_left(offsets, end) - 1
            start = sources[first] + (0 if first % 2 else start - offsets[first])
            end = sources[last + 1] if last % 2 else sources[last] + end - offsets[last]
            located.append(Finding(start, end, rule))
        return located


def encoded_places(texts: Sequence[bytes]) -> Iterator[tuple[Encoding, int, int, int]]:
    """What a screen of the encodings gives, found without one."""
    for index, text in enumerate(texts):
        for encoding in ENCODINGS:
            for line in re.finditer(rf"(?:{encoding.pattern}).*".encode(), text):
                yield encoding, index, *((0, len(text)) if encoding.whole else line.span())
                if encoding.whole:
                    break


def open_views(
    texts: Sequence[bytes], places: Iterable[tuple[Encoding, int, int, int]]
) -> list[tuple[int, View]]:
    """Views of the encoded places, each with the index of its text."""
    views = []
    escaped = defaultdict(list)
    for encoding, index, start, end in places:
        if encoding is _BASE64:
            views += [(index, view) for view in _base64_views(texts[index])]
        else:
            # An escaped line break ends no line here: it is what the view is for.
            escaped[index].append((texts[index].rfind(b"\n", 0, start) + 1, end))
    for index, spans in escaped.items():
        views += [(index, _unescaped(texts[index], *span)) for span in _stretches(spans)]
    return views


def _stretches(spans: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Neighbouring lines as one, since a secret may span them."""
    (first, last), *rest = sorted(spans)
    for start, end in rest:
        if start > last + 1:
            yield first, last
            first = start
        last = max(last, end)
    yield first, last


def _unescaped(text: bytes, start: int, end: int) -> View:
    parts = _ESCAPES.split(text[start:end])
    parts[1::2] = map(_decode, parts[1::2])
    return View(b"".join(parts), start, end)


@lru_cache(maxsize=1024)
def _decode(escape: bytes) -> bytes:
    if escape.startswith(b"%"):
        is_ascii = escape[1] <= ord("7")
        return binascii.a2b_hex(escape[-2:] if is_ascii else escape.replace(b"%", b""))
    if escape.startswith(b"&"):
        return html.unescape(f"&{escape[1:].replace(b'amp;', b'').decode() or 'amp;'}").encode()
    if escape.startswith(b"\\u"):
        return chr(int(escape[2:], 16)).encode(errors="replace")
    if escape.startswith(b"\\x"):
        return binascii.a2b_hex(escape[2:])
    return _LETTERS.get(escape, escape[1:]) if escape.startswith(b"\\") else b""


def _base64_views(text: bytes) -> Iterator[View]:
    """The readable text in each run of base64, wrapped or not."""
    end = 0
    while encoded := _ENCODED_TEXT.search(text, end):
        start = end + len(text[end : encoded.start()].rstrip(_DIGITS))
        # The letter of an escape, or the digits of one, are not part of the run.
        if escape := _ESCAPES.match(text, max(start - 1, 0)):
            start = max(start, escape.end())
        end = _RUN.match(text, start).end()  # type: ignore[union-attr]
        digits = text[start:end].translate(_STANDARD, b" \t\r\n=")
        # A run may begin with something else, such as a path, so its text says how it is aligned.
        shifts = sorted({match.start() % 4 for match in _ENCODED_TEXT.finditer(digits)})
        pieces = (p for shift in shifts for p in _READABLE.findall(_from_base64(digits[shift:])))
        yield View(b"\n".join(p for p in pieces if len(p) >= 12), start, end, is_base64=True)


def _from_base64(digits: bytes) -> bytes:
    return binascii.a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + b"==")
