"""Which fields of an agent's records make the conversation.

A path names an attribute, or `body`, and may go on into it with dots, also into JSON in a text.
`*` stands for every item of a list, and `attributes.body` is an attribute of that name.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from seamgate.profiles.chat import (
    Message,
    Speaker,
    arguments_of,
    as_text,
    output_of,
    parsed,
    read_chat,
)
from seamgate.settings.model import Settings

Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: (given,) if type(given) is str else given)
]
_DEEPEST = 16


class Source(Settings):
    """One place where an agent puts messages. A message in several places is shown once."""

    event: Texts = ()
    """The names of the log events, spans or span events that have it. `*` matches anything."""
    when: Mapping[str, str] = Field(default_factory=dict)
    """Paths, each with a pattern that its value must match. `|` separates alternatives."""
    unless: Mapping[str, str] = Field(default_factory=dict)
    """Paths, each with a pattern that its value must not match."""
    role: Speaker
    """Whose words they are, unless they say so themselves."""
    text: Texts = ()
    """The path of the text, of a call's arguments or of a result. The first with a value counts."""
    chat: Texts = ()
    """In place of `text`, the path of messages in the format of any model API or convention."""
    tool: Texts = ()
    """The path of the tool's name."""
    id: Texts = ()
    """The path of the id that a call and its result share."""
    resent: bool = False
    """Whether each record repeats the conversation so far."""
    streamed: bool = False
    """Whether a reply may be here only in fragments, which a search must then join."""
    at: Literal["start", "end"] | None = None
    """Which end of a span gives the time. By default it is the end for a reply or a result."""
    follows: str = ""
    """A span that ends as the record is written, and whose start is the message's true time."""

    def read(self, fields: Mapping[str, Any]) -> list[Message]:
        if not all(_matches(fields, *it) for it in self.when.items()):
            return []
        if any(_matches(fields, *it) for it in self.unless.items()):
            return []
        if self.chat:
            return list(_joined(self._read_chat(first_at(fields, self.chat))))
        value = first_at(fields, self.text)
        tool, call = (as_text(first_at(fields, paths)) for paths in (self.tool, self.id))
        if value is None and not tool:
            return []
        text = arguments_of(value) if self.role == "call" else output_of(value)
        return [Message(self.role, text, tool, call)]

    def _read_chat(self, value: Any) -> list[Message]:
        found = list(read_chat(parsed(value), self.role))
        if type(value) is not str:
            return found
        # A history that was cut short is no longer JSON, and a plain reply may happen to be.
        if self.resent:
            return [] if found == [Message(self.role, value)] and value[:1] in "[{" else found
        is_chat = '"role"' in value or '"type"' in value or '"candidates"' in value
        return found if is_chat else [Message(self.role, value)]


class Conversation(Settings):
    sources: tuple[Source, ...] = ()
    """Where the messages are. With none, the conventions' are tried, and any prose is shown."""
    ignore: tuple[re.Pattern[str], ...] = ()
    """What the agent adds to a person's words or to a call's id, as regular expressions."""
    project: Texts = ()
    """Attributes that name the working directory."""
    project_patterns: tuple[re.Pattern[str], ...] = ()
    """Failing those, regular expressions whose first group finds it in a record's text."""


def first_at(fields: Mapping[str, Any], paths: Iterable[str]) -> Any:
    for path in paths:
        if (value := _at(fields, path)) not in (None, "", []):
            return value
    return None


def _at(node: Any, path: str) -> Any:
    if not path:
        return node
    node = parsed(node)
    if type(node) is list:
        step, _, rest = path.partition(".")
        if step == "*":
            return [found for each in node if (found := _at(each, rest)) is not None]
        return _at(node[int(step)], rest) if step.isdecimal() and int(step) < len(node) else None
    if type(node) is not dict:
        return None
    # A key may have dots of its own, so the longest one that begins the path is taken.
    key = path
    while key and key not in node:
        key = key.rpartition(".")[0]
    if key:
        return _at(node[key], path[len(key) + 1 :])
    start = f"{path}."
    flat = [(it.removeprefix(start), value) for it, value in node.items() if it.startswith(start)]
    return _nested(flat) if flat else None


def _nested(flat: list[tuple[str, Any]], depth: int = 0) -> Any:
    """Undoes the flattening of a structure into keys such as `0.message.role`."""
    if not flat[0][0] or depth > _DEEPEST:
        return flat[0][1]
    groups: dict[str, list[tuple[str, Any]]] = {}
    for key, value in flat:
        step, _, rest = key.partition(".")
        groups.setdefault(step, []).append((rest, value))
    if all(map(str.isdecimal, groups)):
        in_order = sorted(groups, key=lambda step: (len(step), step))
        return [_nested(groups[step], depth + 1) for step in in_order]
    return {step: _nested(inside, depth + 1) for step, inside in groups.items()}


def _matches(fields: Mapping[str, Any], path: str, pattern: str) -> bool:
    value = as_text(_at(fields, path))
    return any(fnmatchcase(value, it) for it in pattern.split("|"))


def _joined(messages: list[Message]) -> Iterator[Message]:
    """A reply that was streamed comes in fragments."""
    for role, run in groupby(messages, attrgetter("role")):
        if role in ("assistant", "reasoning"):
            yield Message(role, "".join(each.text for each in run))
        else:
            yield from run
