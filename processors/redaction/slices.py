"""A huge message loses all that needs no context a slice at a time, so little piles up."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue

from seamgate.detect.finding import Finding
from seamgate.otlp import wire
from seamgate.otlp.text.collect import SLICE, Collected, in_slices
from seamgate.otlp.text.fields import Field, open_message
from seamgate.otlp.text.views import MessageClass, Pieces, flat
from seamgate.processors.layout import Layout
from seamgate.processors.redaction.edit_plan import FindIn
from seamgate.processors.redaction.inspection import NeedsRecord, cues_of, finder
from seamgate.processors.redaction.mask import may_unsettle
from seamgate.processors.redaction.rules import Effect, Rules
from seamgate.processors.redaction.screen import Hits, Screen, TextVerdict

_CONTEXT, _EDGE = 16 << 10, 128


class Slices:
    """One pass over one message. `inspect` redacts a serialized value apart from its record."""

    def __init__(
        self, screen: Screen, layout: Layout, inspect: Callable[[bytes], tuple[bytes, Effect]]
    ) -> None:
        self._screen, self._layout, self._inspect = screen, layout, inspect
        self.effects: list[Effect] = []
        self.hits = Hits({}, {}, set(), set())
        """Those that are left for a look at the whole message."""

    def swapped(self, kind: MessageClass, data: bytes, copies: Mapping[bytes, str]) -> bytes:
        pieces = in_slices(kind, data, 0, len(data), self._swap)
        data = b"".join(pieces) if self.effects else data
        del pieces
        copies = {**Effect.of(self.effects).copies, **copies}
        # A text that is left for the close look is known there by its bytes, so it must stay.
        if copies and not any(len(it) > SLICE for it in self.hits.texts):
            data, counts = swap_in_huge_texts(kind, data, finder(copies), self._screen.rules)
            self.effects.append(Effect(counts))
        return data

    def _swap(self, kind: MessageClass | None, data: bytes, start: int, end: int) -> Pieces | None:
        return self._fields(kind, data[start:end]) if kind else self._text(data, start, end)

    def _fields(self, kind: MessageClass, data: bytes) -> Pieces | None:
        collected = Collected().add(flat(kind), data, in_list=kind is ArrayValue)
        hits = self._screen.hits(collected).within(collected, cues_of(self._layout))
        if kind is ArrayValue and hits.lines:
            # Reading a list as one text opens every row, so a huge one is read by the slice.
            with suppress(NeedsRecord):
                rows, effect = self._inspect(wire.field(AnyValue.ARRAY_VALUE_FIELD_NUMBER, data))
                self.effects.append(effect)
                return [AnyValue.FromString(rows).array_value.SerializeToString()]
        self.hits.keys.update(hits.keys)
        self.hits.lines.update(hits.lines)
        self.hits.cards.update(hits.cards)
        self.hits.texts.update((text, it) for text, it in hits.texts.items() if it.redacted is None)
        hashed_keys = self._layout.person | self._layout.identity_keys

        def is_left(field: Field) -> bool:
            assert isinstance(field.value, bytes)
            if self._layout.is_metric or field.is_under(hashed_keys):
                self.hits.texts[field.value] = hits.texts[field.value]
                return True
            return False

        root = open_message(kind, data)
        if not (effects := hits.swap(root, hits.plain(), is_left)):
            return None
        self.effects.append(replace(Effect.of(effects), taken=b""))
        return [root.encode()]

    def _text(self, data: bytes, start: int, end: int) -> Pieces:
        pieces: Pieces = []
        is_settled = True
        for first, last, verdict in self._stretches(data, start, end):
            if verdict and verdict.redacted is not None:
                pieces.append(verdict.redacted)
                self.effects.append(replace(verdict.effect, taken=b""))
                is_settled &= not may_unsettle(verdict.redacted)
            else:
                pieces.append(memoryview(data)[first:last])
                is_settled &= verdict is None
        if not is_settled:
            pieces = [text := b"".join(pieces)]
            self.hits.texts.update(self._screen.verdicts({text}))
        return pieces

    def _stretches(
        self, data: bytes, start: int, end: int
    ) -> Iterator[tuple[int, int, TextVerdict | None]]:
        """Each is scanned with what surrounds it, and ends where no finding goes on."""
        screen, done = self._screen, start
        for cut in _line_ends(data, start, end):
            offset = max(start, done - _CONTEXT)
            around = data[offset : min(end, cut + _CONTEXT)]
            own = [
                Finding(max(first + offset - done, 0), last + offset - done, rule)
                for first, last, rule in screen.scan([around]).get(around, ())
                if first + offset < cut and last + offset > done
            ]
            stop = max([cut, done, *(done + found.end for found in own)])
            prints = data[start] in b"{[" and screen.prints(around)
            yield (
                done,
                stop,
                screen.verdict(data[done:stop], own, prints) if own or prints else None,
            )
            done = stop


def swap_in_huge_texts(
    kind: MessageClass, data: bytes, search: FindIn, rules: Rules
) -> tuple[bytes, dict[str, int]]:
    """They lose what needs no context a slice at a time, so that little piles up."""
    counts = Counter[str]()

    def swap(kind: MessageClass | None, data: bytes, start: int, end: int) -> Pieces | None:
        pieces: Pieces = []
        for offset in () if kind else range(start, end, SLICE):
            text = data[offset : min(offset + SLICE, end)]
            # Near a cut, what is found may be part of a word, an escape or a marker.
            first = 0 if offset == start else _EDGE
            last = len(text) - (0 if offset + len(text) == end else _EDGE)
            findings = [
                found
                for found in rules.sift(text, search(text))
                if first <= found.start and found.end <= last and found.rule not in rules.placed
            ]
            text, swapped = rules.redacted(text, findings) if findings else (text, {})
            pieces.append(text if findings else memoryview(data)[offset : offset + len(text)])
            counts.update(swapped)
        return pieces or None

    pieces = in_slices(kind, data, 0, len(data), swap)
    return b"".join(pieces) if counts else data, dict(counts)


def _line_ends(data: bytes, at: int, end: int) -> Iterator[int]:
    """Places to cut a text, about a slice apart. None is inside a blob, which has no words."""
    while (at := at + SLICE) < end:
        for line_break in (b"\n", b"\\n"):
            found = data.find(line_break, at, min(end, at + _CONTEXT))
            if found >= 0 and not {*b" ."}.isdisjoint(data[found - 200 : found]):
                yield found + len(line_break)
                break
    yield end
