"""Lists that are read as one text: a file's lines, a command's words, a header's two halves."""

import re

from seamgate.otlp.text.fields import Field
from seamgate.processors.patterns import compile_pattern
from seamgate.processors.redaction.passages import BETWEEN_ARGUMENTS, Passage, is_streamed

_FLAG = re.compile(rb"(?:-[A-Za-z]\S{0,38}|--[a-z][\w-]*)\Z")
_NEEDS_NEIGHBOURS = re.compile(
    # Line numbers, diff marks and quotes may stand around it. Lower-case hex is a digest.
    rb"""[\s\d:|>+#"'-]{0,24}+(?:(?:BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY"""
    rb"|(?=[a-z\d+/]{0,76}+[A-Z])[A-Za-z\d+/]{40,76}+(?:\\n|\W){0,6}\Z)"
    rb"|\s{0,8}password \S+\Z|[ \t]{1,16}-[pPuaw][ '\"\w]|" + _FLAG.pattern
)
_LABELS = tuple(
    "password passwd passphrase pwd _pass secret token _key -key apikey cookie authorization 密码 "
    "passwords secrets _keys </key </name".encode().split()
)
_AFTER_LABEL = b" \r\"',:=|>[({-"
# An `import token` is no reason to open every line of a source file.
_STATEMENT = re.compile(
    rb"\s*+(?:(?:import|from|return|yield|if|elif|for|while|class) "
    rb"|(?!name|key).* = (?:\w|''|\"\"))"
)
_CUE_IN_JSON = compile_pattern(
    r'[A-Za-z0-9+/]{40}={0,2}(?:\\r)?"|" *password [^ "]+"|" +-[pPuaw]'
    rf"""|(?i:{b"|".join(_LABELS).decode()})(?:[ ',:=|>\[({{-]|\\["r])*" ?[,\]}}]"""
)
_PUBLIC = re.compile(rb"-----BEGIN (CERTIFICATE|PUBLIC KEY)-----([A-Za-z0-9+/=\s]++)-----END \1")
_HEADER_NAME = re.compile(rb"(?i)(?:\w+(?:-\w+)+|cookie|authorization)\Z")


def cues_column(text: bytes) -> bool:
    """Whether a text calls for reading the list that it stands in.

    A line of a key does, and so do a flag and a label, which may belong with other texts.
    """
    ends_in_label = len(text) < 200 and text.rstrip(_AFTER_LABEL).lower().endswith(_LABELS)
    return bool((ends_in_label and not _STATEMENT.match(text)) or _NEEDS_NEIGHBOURS.match(text))


def holds_column_cue(document: bytes) -> bool:
    """Whether a key's line or such a label may be among the strings of a JSON document."""
    return _CUE_IN_JSON.search(document) is not None


class Columns:
    """The lists that lines stand in: of plain texts, or of maps with a line under one key."""

    def __init__(self) -> None:
        self._cells: dict[Field, dict[bytes | None, list[Field]]] = {}
        self.passages: list[Passage] = []
        self.public: set[bytes] = set()
        """The lines of the whole certificates and public keys in them."""

    def take(self, line: Field) -> None:
        """Add a line's column to `passages`, unless it was taken already."""
        rows = line.parent
        if rows and line.key is not None:
            rows = rows.parent
        # A stream's fragments are no lines or words, and are read as the stream that they are.
        if not rows or not rows.is_list or is_streamed(rows):
            return
        if rows not in self._cells:
            columns = self._cells[rows] = {None: [rows]}
            for row in rows.children():
                for cell in () if row.is_list else row.children():
                    columns.setdefault(cell.key, []).append(cell)
        if holders := self._cells[rows].pop(line.key, None):
            separator = _separator(rows.texts()) if line.key is None else b"\n"
            self.passages.append(Passage.joining(holders, separator))
            for block in _PUBLIC.finditer(self.passages[-1].text):
                self.public.update(block[2].split())


def _separator(texts: list[bytes]) -> bytes:
    if any(map(_FLAG.match, texts)):
        return BETWEEN_ARGUMENTS
    return b": " if len(texts) == 2 and _HEADER_NAME.match(texts[0]) else b"\n"
