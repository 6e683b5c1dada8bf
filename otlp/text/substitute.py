"""Swaps whole texts for others, opening only the parts of a message that contain them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from seamgate.otlp.text.needles import Needles
from seamgate.otlp.text.views import Kind, element_kind, holds_text, shallow

Swapped = tuple[bytes, tuple[bytes, ...]]
"""A message, and each text that was swapped out of it."""

_REMEMBERED_SIZE = 1024


class Reserved(Exception):
    """A text to swap stands under a reserved key."""


class Substitution:
    """One set of swaps. It remembers what it did to short attributes, since records repeat them."""

    def __init__(self, swaps: Mapping[bytes, bytes], reserved: Collection[bytes]) -> None:
        self._swaps = swaps
        self._reserved = reserved
        self._done: defaultdict[Kind, dict[bytes, Swapped]] = defaultdict(dict)

    def apply(self, kind: Kind, data: bytes, needles: Needles) -> Swapped:
        """`needles` must lead to every text to swap that `data` holds. Map keys never change."""
        message = shallow(kind).FromString(data)
        swapped = self._visit(message, _places(kind), needles)
        if not swapped:
            return data, ()
        if kind is KeyValue and message.key in self._reserved:
            raise Reserved
        return message.SerializeToString(), swapped

    def _visit(self, message: Any, places: Any, needles: Needles) -> tuple[bytes, ...]:
        swapped: tuple[bytes, ...] = ()
        for field, value in message.ListFields():
            if field not in places:
                continue
            kind, repeated = places[field]
            if repeated:
                swapped += self._visit_list(value, kind, needles)
            elif kind:
                swapped += self._visit(value, _places(kind), needles)
            elif value in self._swaps:
                setattr(message, field.name, self._swaps[value])
                swapped += (value,)
        return swapped

    def _visit_list(self, elements: Any, kind: Kind | None, needles: Needles) -> tuple[bytes, ...]:
        swapped: list[bytes] = []
        for index, element in enumerate(elements[:]):
            inside = needles and [needle for needle in needles if needle in element]
            if inside or inside is None:
                elements[index], texts = self._element(kind, element, inside)
                swapped += texts
        return tuple(swapped)

    def _element(self, kind: Kind | None, data: bytes, needles: Needles) -> Swapped:
        if kind is None:
            return (self._swaps[data], (data,)) if data in self._swaps else (data, ())
        if len(data) > _REMEMBERED_SIZE:
            return self.apply(kind, data, needles)
        done = self._done[kind]
        if data not in done:
            done[data] = self.apply(kind, data, needles)
        return done[data]


@cache
def _places(kind: Kind) -> dict[Any, tuple[Kind | None, bool]]:
    """The shallow fields in which a text may stand: what each holds, and whether it is a list."""
    fields = shallow(kind).DESCRIPTOR.fields_by_name
    return {
        fields[field.name]: (element_kind(field), field.is_repeated)
        for field in kind.DESCRIPTOR.fields
        if holds_text(field) and (kind, field.name) != (KeyValue, "key")
    }
