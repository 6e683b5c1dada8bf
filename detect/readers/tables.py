"""Credentials known by their column or their block: tables, INSERTs, Secrets and cookie headers."""

from collections.abc import Iterator

from seamgate.detect.labels import key_label, place
from seamgate.detect.lexicon import end_of, regex
from seamgate.detect.signs import WHOLE, Candidate, CandidateReader, Label, sign

_WIDEST = 2000
_COLUMN = r"(?:{strong}|(?i:token|credentials?))(?:[ _]\w{1,12})?"
_IN_HEADER = rf"""{_COLUMN}"?(?:,[\w"]|\t| *\|(?!\|))"""
_ENDS_HEADER = rf"""(?:[,|]|[a-z"]\t)[\w "]{{0,24}}{_COLUMN}"? *\r?"""
_HEADER = f"{_IN_HEADER}|{_ENDS_HEADER}$"
_HEADING = r"""[ "`*]*+(?![^\n]*\d\d)[\w\x80-\xff .#-]{0,40}+[ "`*\r]*+"""
_CELL = r"""[ "`]*+([^"]{0,200}?)(?:[ "`\r]*|"[}\]]+)"""
_INSERT = r"(?i)insert into [^\s(]{1,80}+\s*+\(([^()]{1,1000}+)\)\s*+values"
_ROW_ITEM = (
    r"""\s*+(?:'((?:[^'"\\\n]|\\.|'')*+)'|"([^"\\\n]*+)"|(?:[^,()'"\n]|\([^()\n]*+\))*+)\s*+[,)]"""
)
_SECRET_KIND = r"""kind"?: ["']?[Ss]ecret["']?,?\r?$"""
_COOKIE_HEADER = r"""(?i:cookies?["']?\]?(?: ?[:=] ?|(?<=["']), ?|, (?=\w*(?:sid|sess))|[ ]
    |, ?["']?value["']?: ?)\[?["'`]?|\s-b ["']?)
    (?=[\w.%$\[\]-]{1,80}=)"""
_COOKIE = r"""([\w.%$\[\]-]{1,80})(?:=(?:"(?=[\w+/=%.:|-]+"))?
    ((?:[^\x00-\x20;,"'`\\&)\xe2-\xef]|\)(?![\x00-\x20"'\\]|$)|&(?![#\w]+;))*+))?(?:"?; ?)?"""


def readers() -> list[CandidateReader]:
    return [
        CandidateReader((_IN_HEADER, rf"{_ENDS_HEADER}\n"), _tables, reach=_WIDEST),
        CandidateReader(
            (r"(?i:insert into) [^\s(]+[^\S\n]*[(\n][^)]*{stem}",), _inserts, lines=WHOLE
        ),
        CandidateReader((_SECRET_KIND,), _manifests, "secret", lines=WHOLE),
        CandidateReader((_COOKIE_HEADER.replace("(?=", "(?:"),), _cookie_headers, "cookie"),
    ]


def _columns(names: list[bytes]) -> dict[int, Label]:
    """The labels among a header's names, by how far from its end they stand."""
    labels = {n - len(names): key_label(name.strip(b' "`*[]\r\n')) for n, name in enumerate(names)}
    least = sign("plausible label").weight
    return {number: label for number, label in labels.items() if label and label.weight >= least}


def _tables(text: bytes, start: int, end: int) -> Iterator[Candidate]:
    """Columns are counted from the right, since a first cell may pass for a margin."""
    while heading := regex(_HEADER).search(text, start, end):
        low = text.rfind(b"\n", max(heading.start() - _WIDEST, 0), heading.start()) + 1
        start = text.find(b"\n", heading.end(), heading.end() + _WIDEST)
        if start < 0 or start - low > _WIDEST:
            start = heading.end() + _WIDEST // 2
            continue
        # In a tool's arguments, a file's first line follows the quote that opens its text.
        header = regex(r'\A{margin}(?:.*\w": ?"(?![^"]*"[,}]))?').sub(b"", text[low:start].rstrip())
        for delimiter in (b"|", b",", b"\t"):
            if _is_header(names := header.split(delimiter), delimiter):
                yield from _rows(text, start, delimiter, names)


def _is_header(names: list[bytes], delimiter: bytes) -> bool:
    """A first name may follow a margin of an unknown kind, where the others leave no doubt."""
    if delimiter == b"|":
        is_code, headings = b"" in names[1:-1], names[len(names) > 2 :]
    else:
        is_code, headings = any(name[:1] in b" " for name in names[1:]) or not names[0], names[1:]
    return len(names) > 1 and not is_code and all(map(regex(_HEADING).fullmatch, headings))


def _rows(text: bytes, end: int, delimiter: bytes, names: list[bytes]) -> Iterator[Candidate]:
    names[0] = names[0].rpartition(b"  ")[2] or names[0]
    columns = _columns(names) if sum(bool(name.strip()) for name in names) > 1 else {}
    while columns and end < len(text):
        start = end + 1
        end = start + len(row := text[start : start + _WIDEST].partition(b"\n")[0].rstrip(b"\r"))
        end += text.startswith(b"\r", end)
        if b"---" in row and row.rstrip(b" :|+").endswith(b"-"):
            continue
        margin = end_of("{margin}", row)
        if row.count(delimiter, margin) < len(names) - 1:
            margin = 0
        cells = row[margin:].split(delimiter)
        extra = len(cells) - len(names)
        # Another header starts another table, which keeps this linear.
        is_header = regex(_HEADER).search(row) and all(map(regex(_HEADING).fullmatch, cells))
        if extra < 0 or (extra and margin) or (is_header and _columns(cells)):
            return
        start += margin
        for number, cell in enumerate(cells, -len(cells)):
            if number in columns and (value := regex(_CELL).fullmatch(cell)) and value[1]:
                first, last = start + value.start(1), start + value.end(1)
                yield Candidate(columns[number], first, last, first, ("quoted", "cell"))
            start += len(cell) + 1


def _inserts(text: bytes, position: int, end: int) -> Iterator[Candidate]:
    while insert := regex(_INSERT).search(text, position, end):
        position, names = insert.end(), insert[1].split(b",")
        columns = _columns(names)
        while columns and (row := regex(r"\s*+,?\s*+\(").match(text, position)):
            position, number = row.end(), -len(names)
            while item := regex(_ROW_ITEM).match(text, position, position + _WIDEST):
                position = item.end()
                if item.lastindex and item[item.lastindex] and number in columns:
                    first, last = item.span(item.lastindex)
                    yield Candidate(columns[number], first, last, first, ("quoted", "cell"))
                if item[0].endswith(b")"):
                    break
                number += 1


def _manifests(text: bytes, start: int, end: int) -> Iterator[Candidate]:
    """The values of a Kubernetes Secret, whatever their keys are called."""
    label = place("Secret's data", "secret", "sure label", "It is data of a Kubernetes Secret.")
    entries = regex(r"""([ \t]*+)(?:"?[\w.-]++"?: ++["']?|(?=\S++\r?$))([^\s"'\\]*+)[^\n]*+\n?""")
    for stop in [*(line.start() for line in regex("^ *--").finditer(text, start, end)), end]:
        if regex(_SECRET_KIND).search(text, start, stop):
            for block in regex(r'^([ \t]*+)"?(?:data|stringData)"?:(?: \{)?\r?\n').finditer(
                text, start, stop
            ):
                at = block.end()
                while (entry := entries.match(text, at)) and len(entry[1]) > len(block[1]):
                    at = entry.end()
                    if entry[2]:
                        yield Candidate(label, *entry.span(2), entry.start(2), ("quoted",))
        start = stop


def cookies(text: bytes, start: int) -> Iterator[Candidate]:
    """The cookies from `start` on. A name that speaks of a session is as good as a label."""
    while cookie := regex(_COOKIE).match(text, start):
        start = cookie.end()
        if cookie[2] and not regex("(?i){cookie_settings}").match(cookie[1]):
            is_session = regex("(?i){session_cookies}|{stem}").search(cookie[1])
            strength = "sure label" if is_session else "vague label"
            label = place("cookie", "cookie", strength, "It is a cookie's value.", cookie[1])
            yield Candidate(label, *cookie.span(2), cookie.start(), ("quoted",))


def _cookie_headers(text: bytes, start: int, end: int) -> Iterator[Candidate]:
    while header := regex(_COOKIE_HEADER).search(text, start, end):
        start = header.end()
        for cookie in cookies(text, start):
            start = cookie.end
            yield cookie
