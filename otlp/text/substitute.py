"""Swaps whole texts for others, opening only the parts of a message that contain them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from seamgate.otlp.text.needles import text_needle
from seamgate.otlp.text.views import Kind, element_kind, holds_text, shallow
from seamgate.otlp.wire import field

Swapped = tuple[bytes, tuple[bytes, ...]]
"""A message, and each text that was swapped out of it."""

_REMEMBERED_SIZE = 1024


class Reserved(Exception):
    """A text to swap stands under a reserved key."""


class Substitution:
    """One set of swaps, for one kind of record. Map keys never change."""

    def __init__(
        self, kind: Kind, swaps: Mapping[bytes, bytes], reserved: Collection[bytes]
    ) -> None:
        self._kind, self._swaps, self._reserved = kind, swaps, reserved
        self._attributes = kind.DESCRIPTOR.fields_by_name.get("attributes")
        self._done: defaultdict[tuple[Kind, bytes], dict[bytes, Swapped]] = defaultdict(dict)
        self._as_attribute: dict[bytes, tuple[bytes, Swapped]] = {}

    def apply(self, record: bytes, needle: bytes) -> Swapped:
        """Swap the texts that `needle` leads to. An empty one leads everywhere."""
        swapped: tuple[bytes, ...] = ()
        # Every record of a session repeats some attributes, and those need no opening at all.
        if known := self._as_attribute.get(needle):
            attribute, (changed, texts) = known
            before, found, after = record.rpartition(attribute)
            if found and _ends_between_fields(before):
                record, swapped = before + changed + after, texts
                if needle not in record:
                    return record, swapped
        record, texts = self._open(self._kind, record, needle)
        return record, swapped + texts

    def _open(self, kind: Kind, data: bytes, needle: bytes) -> Swapped:
        message = shallow(kind).FromString(data)
        swapped = self._visit(message, _places(kind), needle)
        if not swapped:
            return data, ()
        if kind is KeyValue and message.key in self._reserved:
            raise Reserved
        return message.SerializeToString(), swapped

    def _visit(self, message: Any, places: Any, needle: bytes) -> tuple[bytes, ...]:
        swapped: tuple[bytes, ...] = ()
        for place, value in message.ListFields():
            if place not in places:
                continue
            kind, repeated = places[place]
            if repeated:
                swapped += self._visit_list(value, kind, needle)
            elif kind:
                swapped += self._visit(value, _places(kind), needle)
            elif value in self._swaps:
                setattr(message, place.name, self._swaps[value])
                swapped += (value,)
        return swapped

    def _visit_list(self, elements: Any, kind: Kind | None, needle: bytes) -> tuple[bytes, ...]:
        swapped: list[bytes] = []
        for index, element in enumerate(elements[:]):
            if needle in element:
                elements[index], texts = self._element(kind, element, needle)
                swapped += texts
        return tuple(swapped)

    def _element(self, kind: Kind | None, data: bytes, needle: bytes) -> Swapped:
        if kind is None:
            return (self._swaps[data], (data,)) if data in self._swaps else (data, ())
        if len(data) > _REMEMBERED_SIZE:
            return self._open(kind, data, needle)
        done = self._done[kind, needle]
        if data not in done:
            changed, texts = done[data] = self._open(kind, data, needle)
            if texts and kind is KeyValue and self._attributes:
                number = self._attributes.number
                framed = field(number, data), (field(number, changed), texts)
                self._as_attribute.setdefault(text_needle(texts[0]), framed)
        return done[data]


def _ends_between_fields(start: bytes) -> bool:
    """Whether what follows this start of a message is a field of its own, and not inside one."""
    try:
        Empty.FromString(start)
    except DecodeError:
        return False
    return True


@cache
def _places(kind: Kind) -> dict[Any, tuple[Kind | None, bool]]:
    """The shallow fields in which a text may stand: what each holds, and whether it is a list."""
    fields = shallow(kind).DESCRIPTOR.fields_by_name
    return {
        fields[each.name]: (element_kind(each), each.is_repeated)
        for each in kind.DESCRIPTOR.fields
        if holds_text(each) and (kind, each.name) != (KeyValue, "key")
    }
