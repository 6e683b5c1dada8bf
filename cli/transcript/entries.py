"""The two ways to read a session: as a conversation, or record by record with nothing left out."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from seamgate.cli.terminal import by_name, counted, size
from seamgate.cli.transcript.reader import Held
from seamgate.otlp.tree import Tree, envelope_tree, record_tree
from seamgate.profiles.chat import Message, as_text, parsed
from seamgate.profiles.model import Profile
from seamgate.service.conversation import Merger, Said

_HEADINGS = {
    "user": "User",
    "assistant": "Assistant",
    "reasoning": "Reasoning",
    "call": "Tool call",
    "result": "Result",
    "title": "Title",
    "note": "",
}
_LONGEST_DETAIL, _LONGEST_NAME, _MOST_NAMES = 100, 60, 5
_is_bare = re.compile(r"[\w./:@+-]+").fullmatch


class LabelledText(Struct, gc=False):
    label: str
    text: str


class TranscriptEntry(Struct, gc=False):
    number: str
    """The record's, as `strike --record` takes it."""
    time: float
    role: str
    heading: str
    covered: bool
    only_for: list[str]
    """The exporters that get this form of a record, if others get another."""
    blocks: list[LabelledText]
    details: str = ""
    context: str = ""
    """The resource and the scope, if they are new."""


class ConversationView:
    """Each message once. It counts what it leaves out."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._folded: dict[str, str] = {}
        self._size = 0

    def entries(self, records: Iterable[Held]) -> Iterator[TranscriptEntry]:
        # What would leave must not pass for a repeat of what stays.
        mergers = {covered: Merger(self._profile) for covered in (False, True)}
        for held in records:
            for form, (exporters, record) in enumerate(held.forms):
                events = mergers[held.covered].reader.events(record.data, held.signal)
                if held.covered and not form:
                    self._folded[held.number] = events[0].name[:_LONGEST_NAME]
                    self._size += len(record.data)
                origin = held.number, held.covered, exporters if len(held.forms) > 1 else []
                due = mergers[held.covered].add(events, held.signal, origin, held.seq, form)
                yield from map(self._entry, due)
        for merger in mergers.values():
            yield from map(self._entry, merger.finish())

    def folded(self) -> str:
        """What else would leave, once `entries` has been read to its end."""
        if not self._size:
            return ""
        names = Counter(self._folded.values())
        common = by_name(dict(names.most_common(_MOST_NAMES)))
        more = f", and {len(names) - _MOST_NAMES:,} more kinds" * (len(names) > _MOST_NAMES)
        others = f"{counted(names.total(), 'other record')} ({common}{more}), and " * bool(names)
        return (
            f"Folded, and would leave too: {others}the other fields of those shown, such as ids, "
            f"repeats, and any system prompt or tool schemas. In all it is {size(self._size)}."
        )

    def _entry(self, said: Said) -> TranscriptEntry:
        (number, covered, only_for), message = said.record, said.message
        if covered:
            self._folded.pop(number, None)
        heading = " ".join(filter(None, (_HEADINGS[message.role], message.tool)))
        blocks = [LabelledText("", _text_of(message))] if message.text else []
        return TranscriptEntry(
            number, said.time / 1e9, message.role, heading, covered, only_for, blocks
        )


class RecordView:
    """Every value of every record. Prose is set apart, and the rest shares a line."""

    def __init__(self, profile: Profile) -> None:
        self._event_type = profile.session.event_type
        self._context: Tree = {}

    def entries(self, records: Iterable[Held]) -> Iterator[TranscriptEntry]:
        for held in records:
            for exporters, record in held.forms:
                fields, blocks = record_tree(record.data, held.signal), list[LabelledText]()
                attributes = fields.pop("attributes", {})
                name = attributes.get(self._event_type) or fields.get("event_name")
                yield TranscriptEntry(
                    held.number,
                    held.time / 1e9,
                    "record",
                    str(name or fields.get("name") or "record"),
                    held.covered,
                    exporters if len(held.forms) > 1 else [],
                    blocks,
                    f"{_line(attributes, blocks)} {_line(fields, blocks)}".strip(),
                    self._new_context(envelope_tree(record.envelope, held.signal)),
                )

    def folded(self) -> str:
        return ""

    def _new_context(self, context: Tree) -> str:
        before, self._context = self._context, context
        return "" if context == before else _line(context, None)


def _text_of(message: Message) -> str:
    """A call's arguments get a line each, free of JSON's escapes."""
    if message.role != "call" or type(given := parsed(message.text)) is not dict:
        return message.text
    return "\n".join(f"{key}: {as_text(it)}" for key, it in given.items())


def _line(tree: Tree, blocks: list[LabelledText] | None) -> str:
    """The details as `key=value`. What is prose goes to `blocks`, if they are given."""
    values = ((key, _value(value, key, blocks)) for key, value in tree.items())
    return " ".join(f"{_word(key)}={shown}" for key, shown in values if shown is not None)


def _value(value: Any, key: str, blocks: list[LabelledText] | None) -> str | None:
    if type(value) is dict:
        return f"{{{_line(value, blocks)}}}"
    if type(value) is list:
        items = (_value(each, key[:_LONGEST_DETAIL], blocks) for each in value)
        return f"[{' '.join(each or '…' for each in items)}]"
    if type(value) is not str:
        return json.dumps(value)
    if blocks is not None and (len(value) > _LONGEST_DETAIL or "\n" in value or '"' in value):
        blocks.append(LabelledText(key, value))
        return None
    return _word(value)


def _word(text: str) -> str:
    return text if _is_bare(text) else json.dumps(text, ensure_ascii=False)
