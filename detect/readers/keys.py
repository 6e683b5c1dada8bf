"""Private keys, with or without their first and last lines, however their lines are framed."""

import binascii
from collections.abc import Iterator
from string import hexdigits

from seamgate.detect.finding import Finding
from seamgate.detect.lexicon import regex
from seamgate.detect.shapes import SAMPLE, is_wordy
from seamgate.detect.signs import WHOLE, CandidateReader

_RULE = "private-key"
_EDGE = r"-{4,5} ?%s[A-Z0-9 ]{0,30}(?:PRIVATE KEY(?: BLOCK)?|OpenVPN Static key V1) ?-{4,5}"
_HEADER, _FOOTER = _EDGE % "BEGIN", _EDGE % "END"
# What nearly every line of a key holds, and no hash and few names.
_MIXED = r"[0-9+]{base_digit}*[G-Zg-z]{base_digit}{33,}[A-Za-z1-9+/]"
_KEY_SIGN = rf"""(?P<private>{_HEADER}|Private-Lines: \d+)|(?P<public>-----BEGIN |Public-Lines: )
    |(?<![A-Za-z0-9+/\\])\+?(?:(?P<known>{{key_starts}})|{{base_digit}}{{64}}){{base_digit}}*+={{0,2}}"""
# Whatever lies between two lines is their frame: a margin, quotes, escapes or PEM's own headers.
_RUN_START = r"(?:\\[nr]|\\u000[aA]|(?<![A-Za-z0-9+/\\])|(?<=^\+)|(?<=^//))"
_NEXT_LINE = rf"""(?:(?!----|Private-)[\s\S]){{0,240}}?{_RUN_START}
    ((?:(?=[a-z0-9+/]*+[A-Z])(?![A-F0-9]{{40}}){{base_digit}}{{40,}}+%s)={{0,2}})"""
# Below a header, lines with no frame are taken in one go.
_PLAIN_LINES = (
    r"\r?\n((?:(?:{base_digit}{70}|{base_digit}{64})\r?\n)+(?:{base_digit}{70}|{base_digit}{64})$)"
)
# Between a header and its footer, lines may have been wrapped anew, or be hexadecimal.
_ANY_WIDTH = r"""|(?={base_digit}*?{jumble}){base_digit}{14,}+|[\da-f]{32}(?=\r?$|\\[rn])"""
_SHORT_LINE = rf"""{_RUN_START}(=?(?!(?:\+|//?)-){{base_digit}}++={{0,2}})
    (?=(?:\\+[rn])*+["',;+ ]*+\r?$|\\+[rn]|["']| ?----)"""
# A key may be cut short in its first line, which then follows the header closely. So does any
# one line that the footer follows.
_CUT_LINE = r"""{break}(\w[\w +/=]{11,200}+)(?={break}-----END)
    |(?:\\+[nr]|{break}|["' +])++({base_digit}{8,}+={0,2})"""
_FRAME = 200

Span = tuple[int, int]


def readers() -> list[CandidateReader]:
    cues = (
        _HEADER,
        _FOOTER,
        "Private-Lines: ",
        "{key_starts}",
        rf"(?#in long words){_MIXED}{{no_blob}}[^A-Za-z0-9+/=_-]",
    )
    return [CandidateReader(cues, _keys, _RULE, reach=WHOLE)]


def _keys(text: bytes, start: int, end: int) -> Iterator[Finding]:
    position = max(start - 2 * _FRAME, 0)  # A key's first line may have had no cue.
    while sign := regex(_KEY_SIGN).search(text, position, end):
        kind, position = sign.lastgroup, sign.end()
        lines = _lines(text, position, [] if kind in ("private", "public") else [sign.span()])
        if kind == "private" and not lines and (cut := regex(_CUT_LINE).match(text, position)):
            is_key = cut[1] or _is_random(cut[2]) or cut[2].startswith(b"MI")
            lines = [cut.span(cut.lastindex or 0)] if is_key else []
        if not lines:
            continue
        position = lines[-1][1]
        if kind == "private":
            header = [sign.span()] if sign[0].endswith(b"-") else []
            yield from _findings(text, header + lines)
        elif kind == "known" or (not kind and _is_headless_key(text, lines)):
            yield from _findings(text, lines)


def _lines(text: bytes, position: int, lines: list[Span]) -> list[Span]:
    """Add the full lines that follow, and the short one that ends them."""
    is_closed = not lines and regex(_FOOTER).match(
        text, max(text.find(b"----", position), position)
    )
    if not lines and (plain := regex(_PLAIN_LINES).match(text, position)):
        lines, position = [plain.span(1)], plain.end()
    next_line = regex(_NEXT_LINE % (_ANY_WIDTH if is_closed else "")).match
    while not (lines and text[position - 1] == ord("=")) and (line := next_line(text, position)):
        lines.append(line.span(1))
        position = line.end()
    # What follows another header belongs to that.
    stop = position + len(text[position : position + 2 * _FRAME].partition(b"BEGIN ")[0])
    footer = regex(_FOOTER).search(text, position, stop)
    limit = footer.start() + 4 if footer else min(position + _FRAME, stop)
    for short in regex(_SHORT_LINE).finditer(text, position, limit) if lines or footer else ():
        is_margin = text.startswith(b" ----", short.end()) and regex(r"\n|\\n").search(
            text, position, limit
        )
        is_tail = short[1].endswith(b"=") or _is_random(short[1])
        if (is_tail or (footer and (lines or len(short[1]) > 11))) and not is_margin:
            lines.append(short.span(1))
        if not footer:
            break
    return lines


def _is_random(line: bytes) -> bool:
    is_hash = len(line) > 15 and not line.strip(hexdigits.encode())
    return len(line) > 7 and len(set(line[:24])) > 4 and not is_hash and not is_wordy(line[:SAMPLE])


def _is_headless_key(text: bytes, lines: list[Span]) -> bool:
    """Whether base64 with no header is a key: by its footer, or by the width of its lines."""
    (start, first_end), end = _without_mark(text, *lines[0]), lines[-1][1]
    if footer := regex(r"-----END [^-]*-----").search(text, end, end + _FRAME):
        return regex(_FOOTER).match(footer[0]) is not None
    if text.startswith((b"-", b"_"), first_end):
        return False  # It is a part of a run in base64's other alphabet.
    widths = [last - at for at, last in (_without_mark(text, *line) for line in lines)]
    if not (full := widths.count(64) + widths.count(70)) or full < len(widths) - 2:
        return False
    first = text[start:first_end]
    is_text = regex(r"[\t\r\n -~]{30}").match(binascii.a2b_base64(first[:40]))
    if is_text or regex("{media}|{public_starts}").match(first) or not _is_random(first):
        return False
    line = text.rfind(b"\n", max(start - _FRAME, 0), start) + 1
    is_alone = regex("{margin} *").fullmatch(text, line, start) and regex(r"\r?$").match(text, end)
    return bool((full > 1 or is_alone) and regex(_MIXED).search(text, start, min(end, start + 400)))


def _without_mark(text: bytes, start: int, end: int) -> Span:
    """A plus or a slash is base64 too, so only the length of its line shows it to be a margin."""
    width = (end - start - 64) % 6 if 64 < end - start < 73 else 0
    return start + width * (text[start : start + width] in (b"+", b"//")), end


def _findings(text: bytes, lines: list[Span]) -> Iterator[Finding]:
    """One finding for lines with only space between them. Other frames are not the key's."""
    if footer := regex(_FOOTER).search(text, lines[-1][1], lines[-1][1] + _FRAME):
        lines = [*lines, footer.span()]
    # Where one line has such a mark, the short ones have it too.
    mark = max(text[line[0] : _without_mark(text, *line)[0]] for line in lines)
    (start, end), *rest = ((at + len(mark) * text.startswith(mark, at), last) for at, last in lines)
    for first, last in rest:
        if text[end:first].strip():
            yield Finding(start, end, _RULE)
            start = first
        end = last
    yield Finding(start, end, _RULE)
