"""Screens a batch as a whole, and tells for each few records what to look for in them."""

from collections.abc import Iterator
from typing import NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from seamgate.otlp.batch import Record
from seamgate.otlp.text.collect import collect, split_off
from seamgate.otlp.text.needles import MOST_NEEDLES, key_needle, text_needle
from seamgate.otlp.text.views import Kind
from seamgate.processors.redaction.screen import Hits, Screen

_GROUP_RECORDS, _GROUP_BYTES = 48, 16 << 10
_ALONE_ABOVE = 4 << 10
_MOST_SPLIT = 1 << 20
_TEXTS_IN_A_SCHEMA = 32


class Group(NamedTuple):
    """Neighbouring records, with the needles for every hit in any of them."""

    records: list[Record]
    plain: list[bytes]
    """For texts that can simply be swapped."""
    contextual: list[bytes]

    @property
    def is_crowded(self) -> bool:
        return len(self.plain) + len(self.contextual) > MOST_NEEDLES


def screened(kind: Kind, records: list[Record], screen: Screen) -> tuple[list[Group], Hits]:
    collected = [(members, *_doubtful(kind, members, screen)) for members in _neighbours(records)]
    hits = screen.hits(
        set().union(*(keys for _, keys, _ in collected)),
        set().union(*(texts for _, _, texts in collected)),
    )
    groups = []
    for members, keys, texts in collected:
        group = _group(members, keys, texts, hits)
        if len(members) > 1 and group.is_crowded:
            groups += [_group([each], *collect(kind, each.data), hits) for each in members]
        else:
            groups.append(group)
    return groups, hits


def _neighbours(records: list[Record]) -> Iterator[list[Record]]:
    """Small records share the cost of collecting. A large one has only its own needles sought."""
    group: list[Record] = []
    room = _GROUP_BYTES
    for record in records:
        if (size := len(record.data)) > _ALONE_ABOVE:
            yield [record]
            continue
        group.append(record)
        if (room := room - size) < 0 or len(group) == _GROUP_RECORDS:
            yield group
            group, room = [], _GROUP_BYTES
    if group:
        yield group


def _doubtful(kind: Kind, records: list[Record], screen: Screen) -> tuple[set[bytes], set[bytes]]:
    """The keys and texts of these records that are not yet known to be harmless."""
    data = b"".join([record.data for record in records])
    parts: list[bytes] = []
    if len(records) == 1 and _ALONE_ABOVE < len(data) < _MOST_SPLIT:
        data, parts = split_off(kind, data)
    keys, texts = collect(kind, data)
    for part in parts:
        part_keys, part_texts = screen.parts.get(part) or _collect_part(part, screen)
        keys |= part_keys
        texts |= part_texts
    return keys - screen.keys.harmless, texts - screen.texts.harmless


def _collect_part(part: bytes, screen: Screen) -> tuple[set[bytes], set[bytes]]:
    keys, texts = collect(KeyValue, part)
    doubts = keys - screen.keys.harmless, texts - screen.texts.harmless
    # Many texts, nearly all seen before, are the mark of a part that will come again.
    if len(texts) >= _TEXTS_IN_A_SCHEMA and len(doubts[1]) < len(texts) // 8:
        screen.parts.keep(part, doubts)
    return doubts


def _group(records: list[Record], keys: set[bytes], texts: set[bytes], hits: Hits) -> Group:
    plain: list[bytes] = []
    contextual = [key_needle(key) for key in hits.keys.keys() & keys]
    for text in hits.texts.keys() & texts:
        (plain if hits.texts[text].swap else contextual).append(text_needle(text))
    return Group(records, plain, contextual)
