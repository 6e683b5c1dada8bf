"""Decoded views of a text, so that no rule needs to know how a secret was escaped or encoded."""

import binascii
import html
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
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
_ESCAPE = f"{_BACKSLASH}|{_PERCENT}|{_ENTITY}|{_UNSEEN}"
_ESCAPES = regex(f"({_ESCAPE})")
_LETTERS = {b"\\n": b"\n", b"\\r": b"\r", b"\\t": b"\t", b"\\e": b"\x1b", b"\\033": b"\x1b"}

# Four characters of base64 that stand for three of ASCII text. Few names hold four in a row.
_TEXT_QUAD = "[CDI-Za-f][AC-HQS-Xgi-nwyz0-3][ABEFIJMNQRUVYZcdghklopstwx014589][A-Za-z0-9+/_-]"
_ENCODED_TEXT = regex(f"(?:{_TEXT_QUAD}){{4,}}+")
_READABLE = regex(r"(?:[\t\n\r\x1b -~]|[\xc2-\xef][\x80-\xbf]{1,2}){10,}+")
_STANDARD = bytes.maketrans(b"-_", b"+/")

# Each runs on to the line break, so that it fires once a line.
ESCAPE_CUE = rf"(?:{_ESCAPE})[^\n]*\n"
BASE64_CUE = rf"(?:{_TEXT_QUAD}){{4}}[^\n]*\n"


class View(NamedTuple):
    """What `text[start:end]` reads as, one layer of encoding down."""

    content: bytes
    start: int
    end: int
    is_base64: bool = False

    def locate(self, text: bytes, findings: Sequence[Finding]) -> list[Finding]:
        """Where findings in the content lie in the text that it came from."""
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


def has_escape(text: bytes, start: int, end: int) -> bool:
    return _ESCAPES.search(text, start, end) is not None


def unescaped(text: bytes, start: int, end: int) -> View:
    """The span without its backslash, percent and entity escapes, and without colour codes."""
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


def base64_decoded(text: bytes) -> Iterator[View]:
    """The readable text in each run of base64, wrapped or not."""
    position = 0
    while encoded := _ENCODED_TEXT.search(text, position):
        first = position + len(text[position : encoded.start()].rstrip(_ALPHABET))
        if text[first - 1 : first] == b"\\":
            first += 1  # The letter of an escape.
        position = _WRAPPED.match(text, first).end()  # type: ignore[union-attr]
        digits = text[first:position].translate(_STANDARD, b" \t\r\n=")
        # A run may begin with something else, such as a path, so the text says how it is aligned.
        shifts = {match.start() % 4 for match in _ENCODED_TEXT.finditer(digits)}
        decoded = (_from_base64(digits[shift:]) for shift in sorted(shifts))
        content = b"\n".join(piece for each in decoded for piece in _READABLE.findall(each))
        yield View(content, first, position, is_base64=True)


_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/_-"
_WRAPPED = regex(r"(?:[\w+/-]{60,}+\r?\n[ \t]*+(?=[\w+/-]++={0,2}(?:\r?$|[\"'])))*+[\w+/-]*+={0,2}")


def _from_base64(digits: bytes) -> bytes:
    return binascii.a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + b"==")
