"""`max_record_bytes`: cuts a redacted record's longest texts, and then its lists, until it fits.

A metric is first divided between its points, which loses nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from typing import Any

from msgspec import structs
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValueList
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric

from seamgate.otlp.batch import Batch, Record
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.fields import Field, open_document, open_message
from seamgate.processors.redaction.mask import MARKERS, OPENING
from seamgate.profiles.model import Profile

_SHORTEST = 64
"""No text is cut to less, so ids and names stay whole."""
_LONGEST_MARKER = 128
_FRAMING = 6
"""The most that a tag and a length take."""


class Shortener:
    def __init__(self, most_bytes: int, profiles: Iterable[Profile]) -> None:
        self._most = most_bytes
        # The next gate reads these, and opens an attribute that holds a whole event as JSON.
        self._protected: set[bytes | None] = set()
        self._events: set[bytes | None] = set()
        for profile in profiles:
            keys = {*profile.gated_attributes, *profile.session.identity_keys}
            if numbering := profile.session.numbering:
                keys.add(numbering.addressee)
                self._events.add(numbering.json_event.encode())
            self._protected |= {key.encode() for key in keys if key}

    def shorten(self, batch: Batch) -> int:
        """Returns how many items it has shortened."""
        count, records = 0, []
        for record in batch.records:
            if len(record.data) <= self._most:
                records.append(record)
                continue
            parts, is_cut = self._divide(batch, record) if record.items > 1 else ([record], False)
            for part in parts:
                whole = part.data
                if len(whole) > self._most:
                    part.data = self._fit(batch, whole)
                count += part.items * (is_cut or part.data != whole)
            records += parts
        batch.records = records
        return count

    def _divide(self, batch: Batch, record: Record) -> tuple[list[Record], bool]:
        """A metric several times over, each with the points that fit, and if the rest was cut."""
        metric = Metric.FromString(record.data)
        kind = metric.WhichOneof("data") or ""
        points = list(getattr(metric, kind).data_points)
        getattr(metric, kind).ClearField("data_points")
        rest = metric.SerializeToString()
        # Every part repeats the description and the like, so those get half of the room at most.
        if is_cut := len(rest) > self._most // 2:
            half = copy(self)
            half._most //= 2
            rest, whole = half._fit(batch, rest), rest
            is_cut = rest != whole
        parts = []
        for some in _groups(points, self._most - len(rest) - _FRAMING):
            part = Metric.FromString(rest)
            getattr(part, kind).data_points.extend(some)
            parts.append(structs.replace(record, data=part.SerializeToString(), items=len(some)))
        return parts, is_cut

    def _fit(self, batch: Batch, data: bytes) -> bytes:
        """JSON stays valid if cutting its strings is enough. If not, it is cut as one text."""
        for opens_json in (True, False):
            texts = _Texts(open_message(SCHEMAS[batch.signal].record, data))
            self._collect(texts, texts.root, opens_json)
            if fitting := self._fullest(texts.cut_to, _SHORTEST):
                return fitting
        # It has too many fields. Long texts keep a useful start, if that leaves room for any.
        for longest in (max(self._most // 16, _SHORTEST), _SHORTEST):
            cut_lists = partial(self._with_lists_cut, batch, texts.cut_to(longest))
            if fitting := self._fullest(cut_lists, 1):
                return fitting
        return cut_lists(0)

    def _fullest(self, cut_to: Callable[[int], bytes], low: int) -> bytes | None:
        """Everything gets the same limit: the highest, from `low` up, at which the record fits."""
        if len(fitting := cut_to(low)) > self._most:
            return None
        high = self._most
        while high - low > low // 128 + 1:
            middle = (low + high) // 2
            if len(cut := cut_to(middle)) <= self._most:
                low, fitting = middle, cut
            else:
                high = middle
        return fitting

    def _with_lists_cut(self, batch: Batch, data: bytes, most: int) -> bytes:
        record = SCHEMAS[batch.signal].record.FromString(data)
        pending: list[Any] = [record]
        while pending:
            for field, value in (message := pending.pop()).ListFields():
                if field.message_type and field.is_repeated:
                    # Each of a metric's points is counted as an item, so all of them stay.
                    if len(value) > most and field.name != "data_points":
                        self._cut_list(message, field.name, most)
                    pending += value
                elif field.message_type:
                    pending.append(value)
        return record.SerializeToString()

    def _cut_list(self, message: Any, name: str, most: int) -> None:
        entries = getattr(message, name)
        spared = [it for it in entries[most:] if getattr(it, "key", "").encode() in self._protected]
        missing = len(entries) - most - len(spared)
        del entries[most:]
        entries.extend(spared)
        mark = AnyValue(string_value=f"[TRUNCATED:{missing} entries]")
        if hasattr(message, counter := f"dropped_{name}_count"):
            setattr(message, counter, min(getattr(message, counter) + missing, 2**32 - 1))
        elif isinstance(message, ArrayValue):
            entries.append(mark)
        elif isinstance(message, KeyValueList) and missing:
            entries.add(key="...", value=mark)

    def _collect(self, texts: "_Texts", root: Field, opens_json: bool) -> None:
        pending = [root]
        while pending:
            field = pending.pop()
            if len(field.data) <= _SHORTEST:
                continue
            if not isinstance(text := field.value, bytes):
                pending += field.children()
            elif field.key in self._protected and len(text) <= self._most // 2:
                continue
            elif root is not texts.root or not (document := open_document(text, "")):
                texts.plain.append((field, text))
            elif opens_json:
                texts.documents.append((field, document))
                self._collect(texts, document, opens_json)
            elif field.key in self._events:
                texts.documents.append((field, document))
                for member in (it for each in document.children() for it in each.children()):
                    whole = member.value if isinstance(member.value, bytes) else member.data
                    least = _SHORTEST if member.value is not None else self._most // 4
                    if len(whole) > least and member.key not in self._protected:
                        texts.plain.append((member, whole))
            else:
                texts.plain.append((field, text))


class _Texts:
    """A record's long texts as they were, so that one limit after another can be tried."""

    def __init__(self, root: Field) -> None:
        self.root = root
        self.plain: list[tuple[Field, bytes]] = []
        self.documents: list[tuple[Field, Field]] = []

    def cut_to(self, most: int) -> bytes:
        for field, text in self.plain:
            field.set(_cut(text, most))
        for field, document in self.documents:
            field.set(document.encode())
        return self.root.encode()


def _groups(points: list[Any], room: int) -> Iterator[list[Any]]:
    start, used = 0, 0
    for index, point in enumerate(points):
        size = point.ByteSize() + _FRAMING
        if used and used + size > room:
            yield points[start:index]
            start, used = index, 0
        used += size
    yield points[start:]


def _cut(text: bytes, most: int) -> bytes:
    if len(text) <= most:
        return text
    end = most - len(_mark(len(text)))
    opening = text.rfind(OPENING, max(end - _LONGEST_MARKER, 0), end + len(OPENING) - 1)
    if opening >= 0 and (marker := MARKERS.match(text, opening)) and marker.end() > end:
        end = opening
    for _ in range(3):  # Back to the start of a character.
        end -= end > 0 and text[end] & 0xC0 == 0x80
    return text[:end] + _mark(len(text) - end)


def _mark(missing: int) -> bytes:
    return b"[TRUNCATED:%d bytes]" % missing
