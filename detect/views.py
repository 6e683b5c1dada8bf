"""A text without its escapes, base64, margins or blobs, so that no rule need know of them."""

import binascii
import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby, pairwise, takewhile
from operator import itemgetter
from string import ascii_letters, digits
from typing import NamedTuple, TypeVar

from stringzilla import find, translate

from seamgate.detect.finding import Finding, Verdict
from seamgate.detect.lexicon import end_of, regex

Located = TypeVar("Located", bound=Finding | Verdict)

_BACKSLASH = (
    r"\\(?:[nrt\"'\\/e]|u(?:[dD][89abAB][0-9a-fA-F]{2}\\u)?[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|033)"
)
# Source code is full of escapes that hide nothing, such as a line break at the end of a literal.
_HIDING_BACKSLASH = r"\\(?:[nrt][^\"'\n]|[\"'/e]|u[0-9a-fA-F]{4}|x[0-7eE][0-9a-fA-F]|033)"
_PERCENT = (
    r"%(?:25)*(?:[2-7][0-9A-Fa-f]|0[9ADad]|1[Bb])|%[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f])+"
)
_COLOUR = r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B)"
_ENTITY = r"&(?:amp;)*(?:amp|quot|apos|lt|gt|#\d{2,3}|#[xX][0-9a-fA-F]{1,2});"
# The NULs of UTF-16, and zero-width characters.
_UNSEEN = r"\x00|\xe2\x80[\x8b-\x8d]|\xef\xbb\xbf"
_ESCAPE = f"({_BACKSLASH}|{_PERCENT}|{_ENTITY}|{_UNSEEN}|{_COLOUR})"
# Only in a form's field does a plus stand for a space.
_FORM_FIELD = r"=[\w%.*-]+\+[\w%.*-]+\+"
_LETTERS = {b"\\n": b"\n", b"\\r": b"\r", b"\\t": b"\t", b"\\e": b"\x1b", b"\\033": b"\x1b"}

# From a JSON string's first line break to its end.
_LATER_LINES = r'(\\n(?<!\\\\n)(?:[^"\\]++|\\.)*+)'

DIGITS = f"{ascii_letters}{digits}+/_-".encode()
# How four digits of base64 start that stand for three bytes of ASCII text, or for one ideograph.
_ASCII_QUAD = ("[CDI-Za-f]", "[AC-HQS-Xgi-nwyz0-3]", "[ABEFIJMNQRUVYZcdghklopstwx014589]")
_CJK_QUAD = ("[56]", "[I-LYZabo-r4-7]", "[CGKOSWaeimquy26+-]")
_ASCII, _CJK = (f"{''.join(quad)}[A-Za-z0-9+/_-]" for quad in (_ASCII_QUAD, _CJK_QUAD))
_BASE64_TEXT = f"(?:{_ASCII * 4}|{_CJK * 2})"
_BASE64_RUN = r"(?:[\w+/-]{60,}+\r?\n[ \t]*+(?=[\w+/-]++={0,2}(?:\r?$|[\"'])))*+[\w+/-]*+={0,2}"
_WRAP = r"(?:\r?\n *+|(?:\\+r)?\\+n)"
_BLOB = rf"""(?:[\w+/-]{{60,80}}+(?:{_WRAP}[\w+/-]{{60,80}}+(?![\w+/-]))++(?:{_WRAP}[\w+/-]*+(?==))?
    |(?:[\w+/-]++|\\++/)++)={{0,2}}"""
_READABLE = r"(?:[\t\n\r\x1b -~]|[\xc2-\xef][\x80-\xbf]{1,2}){4,}+"


def _marking(marked: bytes) -> bytes:
    """A table that turns these bytes into x and others into spaces, so that `find` can see runs."""
    return bytes(b" x"[byte in marked] for byte in range(256))


_MARK_BASE64, _MARK_TEXT = _marking(DIGITS + b"\\"), _marking(bytes(range(32, 127)) + b"\t\r\n")
# For each byte, a bit for each place in either kind of quad at which it can stand.
_PLACES = bytes(
    sum(
        bool(re.match(digits_there, chr(byte))) << bit
        for bit, digits_there in enumerate((*_ASCII_QUAD, "$", *_CJK_QUAD))
    )
    for byte in range(256)
)
_STANDARD = bytes.maketrans(b"-_", b"+/")
_CAPITALS = ascii_letters[26:].encode()
_NUMBERS = f"{digits} \t".encode()
# These need no space after them. A quote is one only if it opens no literal.
_MARK = r"""[!%|;#]|//|--|>>?(?=>>> |[^>]|\Z)|'(?=[^']*+(?:'[^']*+'[^']*+)*+\Z)"""
_LEADING_WORDS = r"(?:[ \t]*+(?!-\s|>>>|In \[|[^\s\\]*+\\n)\S{1,60}+[ \t]){0,8}+"

_AROUND = 100
SHORTEST_BLOB = 256
_LINE_OF_BASE64 = b"x" * 60
# Wrapped base64 that is shorter may be a private key.
_WRAPPED_BLOB, _BLOB_HEAD, _BLOB_TAIL = 4096, 96, 48


class View(NamedTuple):
    """A stretch of a text, and what it reads as. Its parts are kept and changed in turn."""

    content: bytes
    start: int
    sources: list[bytes]
    parts: list[bytes]

    @classmethod
    def of(cls, start: int, sources: list[bytes], change: Callable[[bytes], bytes]) -> "View":
        parts = sources.copy()
        parts[1::2] = map(change, sources[1::2])
        return cls(b"".join(parts), start, sources, parts)

    @property
    def end(self) -> int:
        return self.start + sum(map(len, self.sources))

    def locate(self, findings: Sequence[Located]) -> list[Located]:
        """Where findings in the content lie in the text. A changed part is covered whole."""
        if not findings:
            return []
        sources = list(accumulate(map(len, self.sources), initial=self.start))
        offsets = list(accumulate(map(len, self.parts), initial=0))
        located = []
        for found in findings:
            start, end = found.start, found.end
            first, last = bisect_right(offsets, start) - 1, bisect_left(offsets, end) - 1
            start = sources[first] + (0 if first % 2 else start - offsets[first])
            end = sources[last + 1] if last % 2 else sources[last] + end - offsets[last]
            located.append(tuple.__new__(type(found), (start, end, *found[2:])))
        return located


class TextEncoding(NamedTuple):
    """A way to encode text, and how to open the lines on which `cue` shows it."""

    cue: str
    open: Callable[[bytes, int, int], Iterable[View]]


def unescaped(text: bytes) -> View | None:
    """The text with one layer of escapes, entities and colour codes undone, if it has any."""
    sources = regex(_ESCAPE).split(text)
    return View.of(0, sources, _unescape) if len(sources) > 1 else None


@lru_cache(maxsize=1024)
def _unescape(escape: bytes) -> bytes:
    if escape.startswith(b"%"):
        is_ascii = escape[1] <= ord("7")
        return binascii.a2b_hex(escape[-2:] if is_ascii else escape.replace(b"%", b""))
    if escape.startswith(b"&"):
        return html.unescape(f"&{escape[1:].replace(b'amp;', b'').decode() or 'amp;'}").encode()
    if escape.startswith(b"\\u"):
        return binascii.a2b_hex(escape.replace(b"\\u", b"")).decode("utf-16-be", "replace").encode()
    if escape.startswith(b"\\x"):
        return binascii.a2b_hex(escape[2:])
    if escape.startswith(b"\x1b[") and escape[-1] in b"ABCDEFGH":
        return b" "  # It moves the cursor.
    return _LETTERS.get(escape, escape[1:]) if escape.startswith(b"\\") else b""


def without_colours(text: bytes) -> View | None:
    """The text as a terminal shows it, if it has colour codes."""
    sources = regex(f"({_COLOUR})").split(text) if 0x1B in text else []
    return View.of(0, sources, _unescape) if len(sources) > 1 else None


def documents_apart(text: bytes) -> tuple[View, View] | None:
    """JSON without the later lines of its strings, and all of it unescaped."""
    if not text.startswith((b'{"', b'[{"', b'["', b'"')) or b"\n" in text or b"\\n" not in text:
        return None
    if regex(r'\\[^"\\/bfnrtu]').search(text.replace(b"\\\\", b"")):
        return None  # It is no JSON, and a backslash in it may stand for itself.
    sources = regex(_LATER_LINES).split(text)
    whole = View.of(0, regex(f"({_BACKSLASH})").split(text), _unescape)
    # The line break stays, to end a bare value, and to stand for the rest of a quoted one.
    return View.of(0, sources, lambda lines: lines[:2]), whole


def _open_escapes(text: bytes, start: int, end: int) -> Iterator[View]:
    escapes = _ESCAPE
    if text.find(b"&", start, end) >= 0 and regex(_ENTITY).search(text, start, end):
        # HTML leaves backslashes as they are, and some lines too, such as the label above a value.
        escapes = f"({_ENTITY})"
        start = text.rfind(b"\n", max(start - 2 * _AROUND, 0), max(start - _AROUND, 0)) + 1 or max(
            start - _AROUND, 0
        )
        end = max(text.find(b"\n", end + _AROUND, end + 2 * _AROUND), end + _AROUND)
    if len(sources := regex(escapes).split(text[start:end])) > 1:
        yield View.of(start, sources, _unescape)


def _open_form_fields(text: bytes, start: int, end: int) -> Iterator[View]:
    for field in regex(rf"{_FORM_FIELD}[\w%.*+-]*").finditer(text, start, end):
        yield View(spaced := field[0].replace(b"+", b" "), field.start(), [field[0]], [spaced])


def _open_base64(text: bytes, done: int, limit: int) -> Iterator[View]:
    while encoded := regex(_BASE64_TEXT).search(text, done, limit):
        start = done + len(text[done : encoded.start()].rstrip(DIGITS))
        # The letter of an escape, or the digits of one, are not part of the run.
        if escape := regex(_ESCAPE).match(text, max(start - 1, 0)):
            start = max(start, escape.end())
        done = end_of(_BASE64_RUN, text, start)
        yield View.of(start, [b"", text[start:done]], _text_of_base64)


def _text_of_base64(run: bytes) -> bytes:
    if b"\\" in run and (plain := unescaped(run)):
        run = plain.content
    run = run.translate(_STANDARD, b" \t\r\n=\\")
    # A run may begin with something else, such as a path, so its text says how it is aligned.
    shifts = {found.start() % 4 for found in regex(_BASE64_TEXT).finditer(run, 0, SHORTEST_BLOB)}
    pieces = []
    for shift in sorted(shifts) or [0]:
        raw = binascii.a2b_base64(run[shift : len(run) - ((len(run) - shift) % 4 == 1)] + b"==")
        runs = regex(_READABLE).findall(raw) if shifts else strings(raw, 20).sources[2::2]
        pieces += [piece for piece in runs if len(piece) >= 12]
    return b"\n".join(pieces)


def without_margins(text: bytes, start: int, end: int) -> View:
    """Lines without line numbers, diff and comment marks, or any prefix that neighbours share."""
    lines = text[start:end].split(b"\n")
    margin = regex("{margin}").match
    known = [
        found.end() if (found := margin(line, mark)) else mark
        for line, mark in zip(lines, _marks(lines), strict=True)
    ]
    rests = [line[width:] for line, width in zip(lines, known, strict=True)]
    shared = pairwise([0, *map(_shared, rests, rests[1:]), 0])
    sources = [b""]
    for line, width, rest, (above, below) in zip(lines, known, rests, shared, strict=True):
        if count := min(above, below) or above or below:
            width = end_of("{margin}", line, width + sum(map(len, _first_words(rest)[:count])))
        sources += (line[:width], line[width:] + b"\n")
    sources[-1] = sources[-1][:-1]
    return View.of(start, sources, lambda _margin: b"")


def _marks(lines: list[bytes]) -> Iterator[int]:
    """The width of the mark that each line shares with its neighbours, if no space follows it."""
    marks = (line[: end_of(_MARK, line)] if line[:1] in b"!%|;#/->'" else b"" for line in lines)
    for mark, pairs in groupby(zip(marks, lines, strict=True), itemgetter(0)):
        follows = [line[len(mark) : len(mark) + 1].strip() for _, line in pairs]
        yield from [len(mark) if len(follows) > 1 and any(follows) else 0] * len(follows)


def _first_words(line: bytes) -> list[bytes]:
    """The words that could be a margin: those before any list item or prompt."""
    return regex(r"[ \t]*\S+[ \t]?").findall(line, 0, end_of(_LEADING_WORDS, line))


def _shared(line: bytes, other: bytes) -> int:
    """How many words two lines start with that differ only in their numbers."""
    if line[:40].translate(None, _NUMBERS)[:1] != other[:40].translate(None, _NUMBERS)[:1]:
        return 0
    pairs = zip(_first_words(line), _first_words(other), strict=False)
    alike = (one.translate(None, _NUMBERS) == two.translate(None, _NUMBERS) for one, two in pairs)
    return sum(takewhile(bool, alike))


def _open_margins(text: bytes, start: int, end: int) -> Iterator[View]:
    if regex(r"^[\w./-]{1,200}-\d++-").search(text, start, end):
        view = without_margins(text, start, end)
        yield from [view] * (len(view.content) < end - start)


ENCODINGS = (
    # Running on to the line break makes a cue match once a line, and not once an escape.
    TextEncoding(rf"(?:{_HIDING_BACKSLASH}|{_PERCENT}|{_ENTITY}|{_UNSEEN})[^\n]*\n", _open_escapes),
    TextEncoding(rf"{_BASE64_TEXT}[^\n]*\n", _open_base64),
    TextEncoding(_FORM_FIELD, _open_form_fields),
    # Around a match, grep's margin ends in a dash, and so runs on into the line's first word.
    TextEncoding(r"[./g-zA-Z][a-f]{0,3}-\d{1,6}-[^\s\d][^\n]*\n", _open_margins),
)


Blob = tuple[int, int, bool]
"""A long run of base64, in which only chance could spell a secret, and whether it is media."""


def blobs(text: bytes) -> list[Blob]:
    marked, end, found = translate(text, _MARK_BASE64), 0, []
    while (start := find(marked, _LINE_OF_BASE64, end)) >= 0:
        end = marked.find(b" ", start) % (len(text) + 1)
        if is_plain := end - start > 80 and text.find(b"\\", start, end) < 0:
            end += text.count(b"=", end, end + 2) * text.startswith(b"=", end)
        else:
            start = end_of(rf"(?:{_BACKSLASH})++|\\++", text, start)
            end = end_of(_BLOB, text, start)
        if end - start >= SHORTEST_BLOB:
            run = text[start:end]
            is_wrapped = not is_plain and (b"\n" in run or b"\\n" in run)
            holds_media = regex("{media}").match(run) is not None
            if holds_media or (_is_opaque(run) and (not is_wrapped or len(run) >= _WRAPPED_BLOB)):
                found.append((start, end, holds_media))
    return found


def _is_opaque(run: bytes) -> bool:
    """Whether a run is in one alphabet of base64, with as many capitals as that has."""
    plus, slash, dash, underscore = b"+/-_"
    if (plus in run or slash in run) and (dash in run or underscore in run):
        return False
    quarter = len(run) // 4
    first, second = run[quarter : quarter + 128], run[2 * quarter : 2 * quarter + 128]
    return (
        30
        < len(first.translate(None, _CAPITALS))
        < 104
        > len(second.translate(None, _CAPITALS))
        > 30
    )


def text_in_blob(text: bytes, start: int, end: int) -> View | None:
    """The text that a blob holds, if it holds any."""
    if ord("\\") not in (run := text[start:end]):
        # As one number, the run is searched for six quads of text at every offset at once.
        places = int.from_bytes(run.translate(_PLACES, b" \r\n"), "little")
        quads = places & places >> 9 & places >> 18
        pairs = quads & quads >> 32
        if not pairs & pairs >> 64 & pairs >> 128:
            return None
    view = View.of(start, [b"", run], _text_of_base64)
    return view if view.content else None


def without_blobs(text: bytes, found: Iterable[Blob]) -> View:
    """Of each blob only the ends stay, so that a label or a prefix before it finds all of it."""
    sources, parts, done = list[bytes](), list[bytes](), 0
    for start, end, holds_media in found:
        head, tail = start + (0 if holds_media else _BLOB_HEAD), end - _BLOB_TAIL
        before, kept = text[done:head], text[tail:end].rstrip(b"=")
        sources += before, text[head:tail], kept, b""
        parts += before, b"", kept, b"0000"  # The lexicon's `no_blob` says why.
        done = tail + len(kept)
    return View(b"".join([*parts, rest := text[done:]]), 0, [*sources, rest], [*parts, rest])


def is_media(data: bytes) -> bool:
    return regex("{media}").match(binascii.b2a_base64(data[:24])) is not None


def is_binary(data: bytes) -> bool:
    """Whether bytes are no text in any encoding, so that chance could spell an address in them."""
    sample = data[:4096]
    if "\ufffd" not in sample.decode(errors="replace")[:-1]:
        return False
    controls = len(sample) - len(sample.translate(None, bytes([*range(1, 8), *range(14, 27)])))
    return controls > len(sample) // 32 or (is_media(data) and b"\xef\xbf\xbd" not in sample)


def strings(data: bytes, shortest: int = 12) -> View:
    """The runs of printable characters in binary data, each on a line."""
    marked, cuts = data.translate(_MARK_TEXT), [0, 0]
    while (start := marked.find(b"x" * shortest, cuts[-1])) >= 0:
        cuts += start, end_of("x+", marked, start)
    sources = [data[start:end] for start, end in pairwise([*cuts, len(data)])]
    return View.of(0, sources, lambda _between: b"\n")
