"""The distinct texts of messages, gathered without walking them in Python."""

from collections.abc import Callable
from functools import cache
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from seamgate.otlp.text.views import (
    MessageClass,
    Pieces,
    delimited,
    element_kind,
    flat,
    framed,
    holds_text,
)

HUGE = 4 << 20
"""A message above this size is read in slices, or its texts would take many times its size."""
SLICE = 1 << 20


class Collected:
    """What messages hold. Several of one kind may be laid end to end, and added as one."""

    __slots__ = ("attributes", "keys", "listed", "members", "numbers", "texts")

    def __init__(self) -> None:
        self.keys: set[bytes] = set()
        self.texts: set[bytes] = set()
        self.listed: set[bytes] = set()
        """Those of the texts that stand in a list, at any depth."""
        self.numbers: list[int] = []
        self.attributes: list[bytes] = []
        self.members: list[bytes] = []
        """The pairs of maps. These and attributes are here only if a view leaves them closed."""

    def add(self, view: Any, data: bytes, in_list: bool = False) -> "Collected":
        """`view` is one of the flat views of the messages' kind."""
        merged = [(view.FromString(data), in_list)]
        for message, in_list in merged:
            for field, value in message.ListFields():
                name = field.name
                if not field.is_repeated:
                    merged.append((value, in_list or name == "array_value"))
                elif name == "key":
                    self.keys.update(value[:])
                elif name == "int_value":
                    self.numbers += value[:]
                elif name in ("attributes", "filtered_attributes", "metadata"):
                    self.attributes += value[:]
                elif name != "values":
                    self.texts.update(texts := value[:])
                    if in_list:
                        self.listed.update(texts)
                elif in_list:
                    merged.append((flat(KeyValue).FromString(b"".join(value[:])), True))
                else:
                    self.members += value[:]
        return self

    def add_pairs(self, pairs: Any) -> "Collected":
        return self.add(flat(KeyValue), b"".join(pairs)) if pairs else self


def collect(kind: MessageClass, data: bytes) -> tuple[set[bytes], set[bytes]]:
    """The map keys, and all other texts, of one message or of several laid end to end."""
    collected = Collected().add(flat(kind), data)
    return collected.keys, collected.texts


Change = Callable[[MessageClass | None, bytes, int, int], Pieces | None]
"""Takes a kind, or `None` for a text, and a stretch of bytes. Gives its replacement, if any."""


def in_slices(
    kind: MessageClass | None, data: bytes, start: int, end: int, change: Change
) -> Pieces:
    """A huge message after `change` has had each slice: a run of whole fields, or one huge text."""
    view = memoryview(data)

    def changed(start: int, end: int) -> Pieces:
        pieces = change(kind, data, start, end) if start < end else None
        return [view[start:end]] if pieces is None else pieces

    pieces: Pieces = []
    kinds = _kinds(kind)
    for head, number, first, last in delimited(data, start, end) if kind else ():
        if last - first > SLICE and number in kinds:
            pieces += changed(start, head)
            pieces += framed(number, in_slices(kinds[number], data, first, last, change))
            start = last
        elif last - start > SLICE:
            pieces += changed(start, last)
            start = last
    return pieces + changed(start, end)


@cache
def _kinds(kind: MessageClass | None) -> dict[int, MessageClass | None]:
    fields = kind.DESCRIPTOR.fields if kind else ()
    return {field.number: element_kind(field) for field in fields if holds_text(field)}


def own_attributes(record: Any) -> list[Any]:
    """The attributes of a log record or a span, or those of each of a metric's data points."""
    if record.DESCRIPTOR.name != "Metric":
        return [record.attributes]
    choice = record.WhichOneof("data")
    return [point.attributes for point in getattr(record, choice).data_points] if choice else []


def all_attributes(record: Any) -> list[Any]:
    """Every list of attributes in a record."""
    if (name := record.DESCRIPTOR.name) == "Span":
        return [record.attributes, *[it.attributes for it in (*record.events, *record.links)]]
    if name != "Metric":
        return [record.attributes]
    lists, choice = [record.metadata], record.WhichOneof("data")
    for point in getattr(record, choice).data_points[:] if choice else ():
        lists.append(point.attributes)
        if choice != "summary" and point.exemplars:
            lists += [exemplar.filtered_attributes for exemplar in point.exemplars]
    return lists
