"""Searches the stored records' text, in any letter case, with no index.

Hyperscan finds the chunks and records that may hold the text, however it is cased or escaped.
Only those are opened.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cache
from typing import Any

import hyperscan

from seamgate.otlp.batch import Record, Signal
from seamgate.otlp.tree import envelope_tree, record_tree
from seamgate.profiles.chat import parsed
from seamgate.profiles.model import Profile
from seamgate.service.admin.listing import RecordsOf
from seamgate.service.conversation import MessageReader, name_part
from seamgate.spool import sessions, stats
from seamgate.spool.database import Db
from seamgate.spool.outbox import Slice
from seamgate.spool.store import Spool

_LONGEST_PATTERN, _AROUND, _DEEPEST = 20, 40, 128
_LAST_CASED = 0x1E943
# In bytes: what one transaction reads, and what a chunk costs beyond its own.
_STEP, _CHUNK_COST = 32 << 20, 4 << 10
# What may stand between two fragments in a list of texts, in JSON and in protobuf.
_SEAM = r'(?:\\*", ?\\*"|\n(?s:.)\n(?s:.))?'


class SessionSearch:
    def __init__(self, text: str, profiles: Mapping[str, Profile], records_of: RecordsOf) -> None:
        self._wanted, self._records_of = _folded(text), records_of
        self._reader = cache(lambda name: MessageReader(profiles.get(name) or Profile()))
        start = self._wanted[:_LONGEST_PATTERN]
        spellings = {_pattern(unicodedata.normalize(form, start)) for form in ("NFC", "NFD")}
        sources = (source for it in profiles.values() for source in it.conversation.sources)
        streams = {re.escape(name_part(name)) for it in sources if it.streamed for name in it.event}
        self._found: dict[int | None, Slice] = {}
        self._last_chunk = 0
        self._database = hyperscan.Database()
        self._database.compile([it.encode() for it in spellings | streams])

    def run(self, spool: Spool) -> dict[str, Slice]:
        """Where each session that has the text has it first, by the session's key."""
        while spool.step(self._step):
            pass
        with spool.transaction() as db:
            rows = (sessions.get(db, session) for session in self._found if session)
            return {row.key.hex(): self._found[row.id] for row in rows if row}

    def around(self, db: Db, owed: Slice) -> str:
        """The text around the first match."""
        return self._first_match(db, owed, self._records_of(db, owed))

    def is_in(self, text: str) -> bool:
        return self._wanted in _folded(text)

    def _step(self, db: Db) -> bool:
        """Returns whether there may be more to read."""
        size = 0
        with closing(stats.chunks_after(db, self._last_chunk)) as stored:
            for self._last_chunk, session, contents in stored:
                if session not in self._found and self._may_hold(contents):
                    self._check(db, self._last_chunk)
                if (size := size + len(contents) + _CHUNK_COST) > _STEP:
                    return True
        return False

    def _check(self, db: Db, chunk: int) -> None:
        for owed in stats.slices_of(db, chunk):
            if owed.session not in self._found:
                records = self._records_of(db, owed)
                plain = (it.data.decode(errors="replace").casefold() for it in records)
                if any(self._wanted in it for it in plain) or self._first_match(db, owed, records):
                    self._found[owed.session] = owed

    def _may_hold(self, data: bytes) -> bool:
        try:
            self._database.scan(data, match_event_handler=lambda *_: True)
        except hyperscan.ScanTerminated:
            return True
        return False

    def _first_match(self, db: Db, owed: Slice, records: list[Record]) -> str:
        signal, row = Signal(owed.signal), sessions.get(db, owed.session or 0)
        reader = self._reader(row.profile if row else "")
        for record in records:
            if self._may_hold(record.data) and (
                match := self._match(_read(record, signal, reader))
            ):
                return match
        return self._match(_texts(envelope_tree(records[0].envelope, signal))) if records else ""

    def _match(self, texts: Iterator[str]) -> str:
        for text in filter(self.is_in, texts):
            line = " ".join(unicodedata.normalize("NFC", text).split())
            at = line.casefold().find(self._wanted)
            # Folding can lengthen a text, which would move the place.
            at = max(at - len(line[:at].casefold()) + len(line[:at]), 0)
            start, stop = max(at - _AROUND, 0), at + len(self._wanted) + _AROUND
            return f"{'…' * bool(start)}{line[start:stop]}{'…' * (stop < len(line))}"
        return ""


def _read(record: Record, signal: Signal, reader: MessageReader) -> Iterator[str]:
    """Messages come first, since they read best and have their fragments joined."""
    yield from (it.text for it in reader.all_messages(record.data, signal) if it.role != "call")
    yield from _texts(record_tree(record.data, signal))


def _texts(value: Any, depth: int = 0) -> Iterator[str]:
    inside = parsed(value) if depth < _DEEPEST else None
    if type(inside) is dict:
        inside = [*inside.values(), "\0".join(inside), None]
    if type(inside) is list and {*map(type, inside)} == {str}:
        yield "".join(inside)
    if type(inside) is list:
        for each in inside:
            yield from _texts(each, depth + 1)
    if type(value) is str:
        yield value


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def _pattern(folded: str) -> str:
    """Matches whatever folds to this, in UTF-8 or behind JSON's escapes."""
    parts, at = [], 0
    while at < len(folded):
        # One letter may fold to several, as ß does.
        size = next((n for n in (3, 2) if folded[at : at + n] in _unfoldings()), 1)
        piece, at = folded[at : at + size], at + size
        letters = _SEAM.join(_either(it, *_unfoldings().get(it, ())) for it in piece)
        whole = _unfoldings()[piece] if len(piece) > 1 else ()
        parts.append(f"(?:{letters}|{_either(*whole)})" if whole else letters)
    return _SEAM.join(parts)


def _either(*characters: str) -> str:
    if characters == (" ",):
        return r"(?:\s|\\+[nrt]|\xc2\xa0|\xe3\x80\x80)+"
    return f"(?:{'|'.join(spelling for it in characters for spelling in _spellings(it))})"


def _spellings(character: str) -> Iterator[str]:
    plain = "".join(rf"\x{byte:02x}" for byte in character.encode(errors="replace"))
    yield rf"\\*{plain}" if character in '"/\\' else plain
    if not (character.isascii() and character.isalnum()):
        units = character.encode("utf-16-be", "replace").hex(" ", 2).split()
        yield "".join(rf"\\+u(?i:{unit})" for unit in units)


@cache
def _unfoldings() -> dict[str, list[str]]:
    found = defaultdict(list)
    for character in map(chr, range(_LAST_CASED + 1)):
        if (folded := character.casefold()) != character:
            found[folded].append(character)
    return dict(found)
