"""Reads records as a conversation: each message once and in order, as the profile places them."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import product
from typing import Any

from msgspec import Struct
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from seamgate.otlp.batch import Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.fields import key_needle
from seamgate.otlp.text.views import outline
from seamgate.otlp.tree import Tree, record_tree
from seamgate.profiles.chat import Message, as_text, parsed
from seamgate.profiles.conversation import Source, first_at
from seamgate.profiles.model import Profile, built_in

_TARGETS = ("command", "cmd", "file_path", "filePath", "absolute_path", "path", "url")
_ANSWERS = ("assistant", "result")
_SHORTEST_PROSE = 40
_NAMES, _LONGEST_TYPE = 512, 256
_SAME_MOMENT = 10**9
# A span is stored by one of its ends and speaks at both, so messages wait for this many records.
_LOOKAHEAD = 4096


class ProfileEvent(Struct, gc=False):
    """A log record, a span or a span's event, as a profile's paths see it."""

    name: str
    fields: Tree
    start: int
    end: int


class Said(Struct, gc=False):
    """A message in its place."""

    message: Message
    time: int
    order: tuple[int, int]
    record: Any
    """Whatever the caller knows the record by."""
    follows: str = ""


def events_of(data: bytes, signal: Signal, profile: Profile) -> list[ProfileEvent]:
    """The record itself, and then a span's events."""
    tree = record_tree(data, signal)
    attributes = tree.get("attributes", {})
    fields = attributes | {"attributes": attributes, "body": tree.get("body")}
    if (it := profile.session.numbering) and it.json_event in fields:
        fields["body"] = first_at(fields, (f"{it.json_event}.{it.json_body}", "body"))
    name = fields.get(profile.session.event_type) or tree.get("event_name") or tree.get("name")
    logged: int = tree.get("time_unix_nano") or tree.get("observed_time_unix_nano", 0)
    start, end = tree.get("start_time_unix_nano", logged), tree.get("end_time_unix_nano", logged)
    events = [ProfileEvent(str(name or signal.value[:-1]), fields, start, end)]
    for each in tree.get("events", ()):
        time, own = each.get("time_unix_nano", end), each.get("attributes", {})
        events.append(ProfileEvent(each.get("name", ""), fields | own, time, time))
    return events


class MessageReader:
    """Finds the messages in the records of one profile."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.sources = profile.conversation.sources or _conventions()
        self._sources_of = lru_cache(_NAMES)(self._reading)
        self._unread_name = lru_cache(_NAMES)(self._name_if_unread)
        self._type_key = key_needle(profile.session.event_type.encode())

    def events(self, data: bytes, signal: Signal) -> list[ProfileEvent]:
        """As `events_of`, but a log record that can hold no message is left closed."""
        if signal is Signal.LOGS and self.profile.conversation.sources:
            record = outline(SCHEMAS[signal].record).FromString(data)
            for attribute in record.attributes:
                if attribute.startswith(self._type_key):
                    if len(attribute) < _LONGEST_TYPE and (name := self._unread_name(attribute)):
                        time = record.time_unix_nano or record.observed_time_unix_nano
                        return [ProfileEvent(name, {}, time, time)]
                    break
        return events_of(data, signal, self.profile)

    def messages(self, event: ProfileEvent) -> Iterator[tuple[Source, list[Message]]]:
        is_usual = len(event.name) < _LONGEST_TYPE
        for source in (self._sources_of if is_usual else self._reading)(event.name):
            if messages := source.read(event.fields):
                for pattern, message in product(self.profile.conversation.ignore, messages):
                    message.id = pattern.sub("", message.id)
                    if message.role == "user":
                        message.text = pattern.sub("", message.text)
                yield source, [it for it in messages if it.tool or it.id or it.text.strip()]

    def all_messages(self, data: bytes, signal: Signal) -> list[Message]:
        events = self.events(data, signal)
        return [it for event in events for _, said in self.messages(event) for it in said]

    def _reading(self, name: str) -> list[Source]:
        def reads(source: Source) -> bool:
            return not source.event or any(fnmatchcase(name, it) for it in source.event)

        return list(filter(reads, self.sources))

    def _name_if_unread(self, attribute: bytes) -> str:
        name = KeyValue.FromString(attribute).value.string_value
        return "" if self._sources_of(name) else name


def name_part(pattern: str) -> str:
    """A piece of text that every name which matches a pattern has."""
    return max(pattern.split("*"), key=len)


def target_of(arguments: str) -> str:
    """The command, file or address that a call's arguments name."""
    given = parsed(arguments)
    target = first_at(given, _TARGETS) if type(given) is dict else given
    return " ".join(map(as_text, target)) if type(target) is list else as_text(target)


class Merger:
    """Takes one session's records in order, and gives their messages without the repeats.

    A person may say the same thing twice, and so may a tool. So the second time that one source
    has a message stands for the second such message, whichever source had that first.
    """

    def __init__(self, profile: Profile) -> None:
        self._profile, self.reader = profile, MessageReader(profile)
        self._known: defaultdict[Hashable, list[Said]] = defaultdict(list)
        self._counts: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        self._spans: dict[str, list[tuple[int, int]]] = {
            it.follows: [] for it in self.reader.sources if it.follows
        }
        """The ends and starts of the spans that give a message its time."""
        self._tools: dict[str, str] = {}
        self._waiting: list[Said] = []
        self._records = self._messages = self._newest = 0

    def add(
        self,
        events: list[ProfileEvent],
        signal: Signal,
        record: Any,
        seq: int | None,
        form: int = 0,
    ) -> list[Said]:
        """Returns the messages whose turn has come. With a `seq`, times do not decide the order.

        `form` counts the ways in which pipelines have redacted the record. Where a later one
        differs, its message stands beside the first.
        """
        before = self._messages
        for event in events:
            if event.name in self._spans:
                insort(self._spans[event.name], (event.end, event.start))
            for source, messages in self.reader.messages(event):
                # An operation's name may go on with its model or tool.
                stream = id(source), signal, form, event.name.partition(" ")[0]
                counts = {} if source.resent else self._counts[stream]
                is_late = source.at == "end" or (not source.at and source.role in _ANSWERS)
                for message in messages:
                    said = self._said(message, event.end if is_late else event.start, seq, record)
                    said.follows = source.follows
                    self._merge(said, counts, by_id=not form)
        if self._messages == before and not self._profile.conversation.sources:
            for text in prose_of(events[0]):
                note = self._said(
                    Message("note", text, events[0].name), events[0].start, seq, record
                )
                self._merge(note, self._counts[form, events[0].name], by_id=False)
        self._records += 1
        if seq is not None:
            return self.finish() if self._waiting else []
        if self._records % _LOOKAHEAD:
            return []
        due, self._newest = self._newest, events[0].start
        return self.finish(due)

    def finish(self, before: float = float("inf")) -> list[Said]:
        for said in self._waiting:
            if said.follows:
                self._follow(said)
        due = sorted((it for it in self._waiting if it.time < before), key=lambda it: it.order)
        self._waiting = [it for it in self._waiting if it.time >= before]
        given = [Said(it.message, it.time, it.order, it.record) for it in due]
        for said in due:
            message = said.message
            if message.tool and message.id:
                self._tools[message.id] = message.tool
            message.tool = message.tool or self._tools.get(message.id, "")
            # Only the id is needed from now on, and a long session's text would fill the memory.
            said.message, said.record = Message(message.role, "", id=message.id), None
        return given

    def _said(self, message: Message, time: int, seq: int | None, record: Any) -> Said:
        self._messages += 1
        return Said(message, time, (time if seq is None else seq, self._messages), record)

    def _follow(self, said: Said) -> None:
        """Move a message to the start of the span that ended with it, if one did."""
        spans = self._spans[said.follows]
        at = bisect_left(spans, (said.time,))
        near = [(abs(end - said.time), start) for end, start in spans[max(at - 1, 0) : at + 1]]
        distance, start = min(near, default=(_SAME_MOMENT, 0))
        if distance < _SAME_MOMENT and start < said.time:
            said.time, said.order, said.follows = start, (start, said.order[1]), ""

    def _merge(self, new: Said, counts: dict[Hashable, int], *, by_id: bool) -> None:
        message = new.message
        tool = message.tool if message.role == "call" else ""
        keys: list[Hashable] = [(message.role, message.id)] if message.id and by_id else []
        keys.append(hash((message.role, tool, _spelling(message))))
        for key in keys:
            counts[key] = counts.get(key, 0) + 1
        matches = (
            self._known[it][counts[it] - 1] for it in keys if counts[it] <= len(self._known[it])
        )
        known = next((it for it in matches if _may_be_one(it.message, message)), None)
        for key in keys:
            if counts[key] > len(self._known[key]):
                self._known[key].append(known or new)
        if not known:
            self._waiting.append(new)
        elif known.record is not None:
            _improve(known, new)


def _may_be_one(first: Message, second: Message) -> bool:
    return first.id == second.id or not (first.id and second.id)


def _improve(known: Said, new: Said) -> None:
    """Keep the earliest time and the fullest text."""
    if new.order[0] < known.order[0]:
        known.time, known.order = new.time, new.order
    if len(new.message.text) > len(known.message.text):
        known.message.text, known.record = new.message.text, new.record
    known.message.tool = known.message.tool or new.message.tool
    known.message.id = known.message.id or new.message.id


def _spelling(message: Message) -> str:
    """What stays the same wherever a message is repeated."""
    is_call = message.role == "call"
    return as_text(parsed(message.text), in_order=True) if is_call else message.text.strip()


def prose_of(event: ProfileEvent) -> list[str]:
    """What reads as text in the record of an agent that no profile describes."""
    body = event.fields["body"]
    values = _strings([body, event.fields.get("attributes")])
    found = (it for it in values if it is body or " " in it or len(it) >= _SHORTEST_PROSE)
    return [it for it in dict.fromkeys(found) if it.strip() and it != event.name]


def _strings(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif type(value) in (dict, list):
        for each in value.values() if type(value) is dict else value:
            yield from _strings(each)


@cache
def _conventions() -> tuple[Source, ...]:
    shared = (it for it in built_in().values() if it.convention)
    return tuple(source for profile in shared for source in profile.conversation.sources)
