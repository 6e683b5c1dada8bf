"""Redacts a batch, opening only what holds a hit.

All the texts of a batch are screened at once. An attribute is redacted apart from its record, and
the result serves every record that repeats it. Any other text that needs no context is swapped for
its redacted form. Only the remaining records are inspected as a whole.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, groupby, repeat
from operator import attrgetter, gt

from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from stringzilla import contains, count, find, rfind

from seamgate.otlp import wire
from seamgate.otlp.batch import Batch, Envelope, Record, Secret, Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.collect import HUGE, Collected, all_attributes
from seamgate.otlp.text.fields import (
    MOST_NEEDLES,
    Needles,
    attribute,
    open_message,
    text_attribute,
    text_needle,
)
from seamgate.otlp.text.views import MessageClass, flat, flat_to_attributes, flat_to_pairs, outline
from seamgate.processors.cache import Table
from seamgate.processors.layout import Layout, Layouts
from seamgate.processors.processor import (
    RULE_ERROR,
    WITHHELD_BY_RULE,
    Context,
    Failures,
    summed,
)
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.processors.redaction.edit_plan import PASSES, in_attribute
from seamgate.processors.redaction.inspection import (
    MOST_COUNTED,
    Inspection,
    NeedsRecord,
    cues_in_event,
    cues_of,
    streamed_in_json,
)
from seamgate.processors.redaction.rules import NO_EFFECT, Effect, Rules
from seamgate.processors.redaction.screen import CUE, Hits, Screen
from seamgate.processors.redaction.slices import Slices

_GROUP, _GROUP_BYTES, _ROUND_BYTES = 256, 256 << 10, 2 << 20
_LARGE, _LARGE_RECORD = 2 << 10, 4 << 10
_MOST_SPLICED = 24
_END = b"\0"
"""No attribute is this. It follows each record's own, once records are parsed as one."""
_data, _envelope = attrgetter("data"), attrgetter("envelope")


class Redactor:
    def __init__(self, name: str, config: RedactionConfig, context: Context) -> None:
        self.name, self._layouts = name, Layouts(context)
        self.known = sorted({*config.known(), *context.known_secrets})
        self.detector = config.detector(self.known, context.cache_directory)
        kinds: dict[str, str] = {rule.name: rule.kind for rule in self.detector.rules}
        self.rules = Rules(config, context.hash_key, kinds)
        layouts = [self._layouts.of(name, Signal.LOGS) for name in ("", *context.profiles)]
        self._commands = sorted({key for layout in layouts for key in layout.content.commands})
        self._forget()

    def _forget(self) -> None:
        self._memory: tuple[Screen, dict[tuple[str, Signal], _ProfileRedactor]]
        self._memory = Screen(self.detector, self.rules, self._commands), {}

    def learn(self, secrets: Iterable[str], forget: Iterable[str] = ()) -> None:
        self.detector.learn(secrets, forget)
        self._forget()

    def process(self, batch: Batch) -> None:
        failures = Failures(self.name, RULE_ERROR)
        for groups in _rounds([record for record in batch.records if record.withheld is None]):
            try:
                self._redact(groups, batch.signal)
            except Exception:
                # The groups that are left are as they came, and the record at fault is in one.
                for record in chain.from_iterable(groups):
                    try:
                        self._redact([[record]], batch.signal)
                    except Exception as error:
                        failures.withhold(record, error)

    def mask_output(self, batch: Batch, command: Secret) -> None:
        """Redact what a command in another record printed, if these records hold that."""
        for record in batch.records:
            if record.withheld is None:
                self._of_profile(record.profile, batch.signal).inspect(record, [command]).commit()

    def fires(self, rule: str, example: str) -> bool:
        findings = self._memory[0].findings(example.encode(errors="replace"))
        return any(self.rules[found.rule] is self.rules[rule] for found in findings)

    def redact_text(self, text: bytes) -> bytes:
        findings = self._memory[0].findings(text)
        return self.rules.redacted(text, findings)[0] if findings else text

    def _redact(self, pending: list[list[Record]], signal: Signal) -> None:
        """Takes each group from `pending` once it is redacted."""
        groups = [self._of_profile(it[0].profile, signal).collect(it) for it in pending]
        hits = self._memory[0].hits(*(it for each in groups for it in (each.own, each.fresh)))
        for group in reversed(groups):
            for result in group.redactor.redact(group, hits):
                result.commit()
            pending.pop()

    def _of_profile(self, profile: str, signal: Signal) -> "_ProfileRedactor":
        screen, redactors = self._memory
        if (profile, signal) not in redactors:
            layout = self._layouts.of(profile, signal)
            alike = next((it for it in list(redactors.values()) if it.layout is layout), None)
            redactors[profile, signal] = _ProfileRedactor(screen, layout, signal, alike)
        return redactors[profile, signal]


def _rounds(records: list[Record]) -> Iterator[list[list[Record]]]:
    """Groups to screen together. All their texts are in memory at once, so those are bounded."""
    groups: list[list[Record]] = []
    room = _ROUND_BYTES
    for group in _neighbours(records):
        groups.append(group)
        if (room := room - sum(map(len, map(_data, group)))) < 0:
            yield groups
            groups, room = [], _ROUND_BYTES
    if groups:
        yield groups


def _neighbours(records: list[Record]) -> Iterator[list[Record]]:
    """Records of one profile, and of about one size, share the cost of collecting."""
    for _, run in groupby(records, attrgetter("profile")):
        small = list(run)
        if max(map(len, map(_data, small))) > _LARGE_RECORD:
            large = [it for it in small if _LARGE_RECORD < len(it.data) <= _GROUP_BYTES]
            yield from ([it] for it in small if len(it.data) > _GROUP_BYTES)
            ends = zip(accumulate(map(len, map(_data, large))), large, strict=True)
            for _, some in groupby(ends, lambda it: it[0] // _GROUP_BYTES):
                yield [record for _, record in some]
            small = [it for it in small if len(it.data) <= _LARGE_RECORD]
        yield from (small[at : at + _GROUP] for at in range(0, len(small), _GROUP))


class _Run:
    """Messages laid end to end, each followed by `end`, so that one step serves them all."""

    __slots__ = ("_end", "data", "parts")

    def __init__(self, parts: list[bytes], end: bytes = b"") -> None:
        self.parts, self._end, self.data = parts, end, end.join([*parts, b""])

    def holding(self, needles: Collection[bytes]) -> Mapping[int, Needles]:
        """The parts that may hold any of the needles, by index, each with those that it holds."""
        if not needles:
            return {}
        if len(self.parts) == 1:
            return {0: needles}
        if len(needles) > 2 * _GROUP:
            return dict.fromkeys(range(len(self.parts)))
        held: dict[int, list[bytes]] = {}
        data, ends = self.data, list(accumulate(map(len(self._end).__add__, map(len, self.parts))))
        for needle in needles:
            at = find(data, needle)
            while 0 <= at < len(data):
                held.setdefault(index := bisect_right(ends, at), []).append(needle)
                at = find(data, needle, ends[index])
        return held


class _Group(Struct):
    redactor: "_ProfileRedactor"
    records: list[Record]
    run: _Run
    own: Collected
    """What stands outside attributes, and the attributes themselves."""
    known: "dict[bytes, _Swap]"
    new: set[bytes]
    """The attributes that are not known yet, be it as clean or as one of `known`."""
    fresh: Collected
    """What stands in those."""
    large: list[bytes]
    """Large members of a body that are not known to be clean, such as a list of tool schemas."""


class _Swap(Struct):
    attribute: bytes | None
    """What an attribute becomes, which is nothing if it goes. `None` if it takes its record."""
    effect: Effect


class _RedactedEnvelope(Struct, eq=False):
    envelope: Envelope
    effect: Effect


class _Result(Struct):
    """What some records are to become. They share an envelope and an effect."""

    records: list[Record]
    datas: list[bytes]
    total: _RedactedEnvelope

    def commit(self) -> None:
        envelope, effect = self.total.envelope, self.total.effect
        counts, secrets, joined = effect.counts or None, effect.secrets, effect.joined
        withheld = WITHHELD_BY_RULE if effect.withhold else None
        for record, data in zip(self.records, self.datas, strict=True):
            record.data, record.envelope = data, envelope
            record.joined, record.withheld = joined, withheld
            record.findings = summed(record.findings, counts or {}) if record.findings else counts
            record.secrets += secrets


class _ProfileRedactor:
    """Redacts the records of one profile and one signal."""

    def __init__(
        self, screen: Screen, layout: Layout, signal: Signal, alike: "_ProfileRedactor | None"
    ) -> None:
        """Logs and spans have one layout, and share what is known of attributes and envelopes."""
        self._screen, self._rules, self.layout = screen, screen.rules, layout
        self._schema = SCHEMAS[signal]
        self._kind: MessageClass = self._schema.record
        attributes = self._kind.DESCRIPTOR.fields_by_name.get("attributes")
        self._number: int = attributes.number if attributes else 0
        self._end = wire.field(self._number, _END) if attributes else b""
        self._outline = outline(self._kind).FromString
        self._attribute_cues = cues_of(layout)
        self._cues = self._attribute_cues - {layout.event_key} | layout.identity_keys
        self._attributes: Table[bytes, _Swap] = alike._attributes if alike else screen.cache.table()
        self._members: Table[bytes, bool] = screen.cache.table()
        self._seen: Table[int, bool] = screen.cache.table()
        self._parts: Table[tuple[bool, bytes, str], tuple[bytes, Effect]] = (
            alike._parts if alike else screen.cache.table()
        )
        self._envelopes: Table[tuple[Envelope, str], _RedactedEnvelope] = screen.cache.table()

    def collect(self, records: list[Record]) -> _Group:
        # A huge record is read in slices instead.
        run = _Run(list(map(_data, records)) if len(records[0].data) <= HUGE else [], self._end)
        own, large = self._collect(self._kind, run.data, len(records[0].data) > _LARGE_RECORD)
        (attributes := set(own.attributes)).discard(_END)
        known, new = self._attributes.look_up(attributes)
        return _Group(self, records, run, own, known, new, Collected().add_pairs(new), large)

    def _collect(
        self, kind: MessageClass, data: bytes, is_large: bool
    ) -> tuple[Collected, list[bytes]]:
        own = Collected()
        if not is_large:
            return own.add(flat_to_attributes(kind), data), []
        if not own.add(flat_to_pairs(kind), data).members:
            return own, []
        outer, own.members = own.members, []
        own.add(flat_to_pairs(KeyValue), b"".join([it for it in outer if len(it) > _LARGE]))
        large = {it for it in own.members if len(it) > _LARGE} - self._members.clean
        small = [it for it in (*outer, *own.members) if len(it) <= _LARGE]
        return own.add_pairs([*small, *large]), list(large)

    def redact(self, group: _Group, hits: Hits) -> list[_Result]:
        """What the records are to become. None changes yet."""
        records, own = group.records, hits.within(group.own, self._cues)
        if len(records[0].data) > HUGE:
            return [self.inspect(records[0])]
        plain, contextual = (own.plain(), own.contextual()) if own else ([], [])
        for member in group.large:
            self._judge_member(member, hits)
        # A large record may also hold such a key in a member that is known to be clean.
        is_unclear = own.keys and len(records[0].data) > _LARGE_RECORD
        if len(records) > 1 and (is_unclear or len(plain) + len(contextual) > MOST_NEEDLES):
            size = 1 if is_unclear else (len(records) + 1) // 2
            parts = (self.collect(records[at : at + size]) for at in range(0, len(records), size))
            screened = ((it, self._screen.hits(it.own, it.fresh)) for it in parts)
            return [result for each in screened for result in self.redact(*each)]

        datas = group.run.parts.copy()
        effects: list[tuple[Effect, ...] | None] = [()] * len(records)
        """`None` for a record that must be inspected."""
        if swaps := self._swaps(group, hits):
            self._swap_attributes(group, swaps, datas, effects)
        for index in group.run.holding(contextual):
            effects[index] = None
        for index, record in enumerate(records) if self._rules.whole_rules else ():
            if self._rules.may_select(record):
                effects[index] = None
        for index, needles in group.run.holding(plain).items():
            if (earlier := effects[index]) is not None:
                root = open_message(self._kind, datas[index])
                effects[index] = (*earlier, *own.swap(root, needles, in_attribute))
                datas[index] = root.encode()
        return self._results(records, datas, effects)

    def _results(
        self, records: list[Record], datas: list[bytes], effects: list[tuple[Effect, ...] | None]
    ) -> list[_Result]:
        """A record that repeats a secret where no rule has found it is inspected after all."""
        results, stop = list[_Result](), 0
        events = map(attrgetter("event_type"), records) if self._rules.by_event else repeat("")
        for (envelope, its_effects, event_type), run in groupby(
            zip(map(_envelope, records), effects, events, strict=False)
        ):
            start, stop = stop, stop + len(list(run))
            alike = records[start:stop]
            if its_effects is None:
                results += map(self.inspect, alike)
                continue
            total = self._with_envelope(envelope, event_type, its_effects)
            result = _Result(alike, datas[start:stop], total)
            if total.effect.copies and (repeating := _repeating(total.effect, alike)):
                results += (self.inspect(alike[index]) for index in repeating)
                result.records = [it for n, it in enumerate(alike) if n not in repeating]
                result.datas = [it for n, it in enumerate(result.datas) if n not in repeating]
            results.append(result)
        return results

    def inspect(self, record: Record, commands: Sequence[Secret] = ()) -> _Result:
        copies = self._with_envelope(record.envelope, record.event_type, ()).effect.copies
        data, effect = self._inspect(self._kind, record.data, record.event_type, copies, commands)
        total = self._with_envelope(record.envelope, record.event_type, (effect,))
        return _Result([record], [data], total)

    # Attributes

    def _swaps(self, group: _Group, hits: Hits) -> dict[bytes, _Swap]:
        """What becomes of those attributes of a group that are not clean."""
        if not group.new:
            return group.known
        # An earlier group of the batch may have had them too.
        swaps, new = self._attributes.look_up(group.new)
        swaps |= group.known
        if not new:
            return swaps
        found, inside = {}, hits.within(group.fresh, self._attribute_cues)
        if inside:
            pairs = list(new)
            for index in _Run(pairs).holding(inside.plain() + inside.contextual()):
                if swap := self._judge(pairs[index], inside):
                    found[pairs[index]] = swap
        if max(map(len, new)) > _LARGE:
            new = {pair for pair in new if len(pair) <= _LARGE or self._is_repeated(pair)}
        judged = {pair: swap for pair, swap in found.items() if pair in new}
        weight = sum(len(pair) + it.effect.weight for pair, it in judged.items())
        self._attributes.keep(new, judged, weight)
        return swaps | found

    def _is_repeated(self, part: bytes) -> bool:
        """Most large parts never come again, and would only crowd out those that do."""
        return hash(part) in self._seen.found or not self._seen.put(hash(part), True, 0)

    def _judge(self, pair: bytes, hits: Hits) -> _Swap | None:
        if both := text_attribute(pair):
            (key, text), layout = both, self.layout
            verdict, cue = hits.texts.get(text), hits.keys.get(key)
            if cue is CUE and (
                (key in layout.streams and streamed_in_json(text, key, layout) == [])
                or (
                    key == layout.event_key
                    and self._screen.event_needles(text, verdict, cues_in_event(layout)) == []
                )
            ):
                cue = None  # There is nothing to join, or to look at inside.
            if key in layout.person:
                verdict = self._screen.of_person(text, verdict) if cue is CUE else None
            elif not (cue or verdict):
                return None
            elif cue or key in layout.identity_keys:
                verdict = None
            elif verdict and layout.is_metric:
                verdict = self._screen.in_series(text, verdict)
            if verdict and verdict.redacted is not None:
                return _Swap(attribute(key, verdict.redacted), verdict.effect)
        try:
            redacted, effect = self._inspect(KeyValue, pair, None, {})
        except NeedsRecord:
            return _Swap(None, NO_EFFECT)
        return _Swap(redacted, effect) if effect else None

    def _judge_member(self, member: bytes, hits: Hits) -> None:
        if member not in self._members.found and self._is_repeated(member):
            inside = hits.within(Collected().add_pairs([member]), self._cues)
            is_dirty = inside.texts or (inside and self._judge(member, inside))
            self._members.keep([member], {member: True} if is_dirty else {})

    def _swap_attributes(
        self,
        group: _Group,
        swaps: dict[bytes, _Swap],
        datas: list[bytes],
        effects: list[tuple[Effect, ...] | None],
    ) -> None:
        """Changes `datas` and `effects`. Neighbours most often have the same attributes to swap."""
        pairs = {chr(code): pair for code, pair in enumerate((_END, *swaps))}
        codes = {pair: code for code, pair in pairs.items()}
        *own, deeper = "".join(filter(None, map(codes.get, group.own.attributes))).split("\0")
        # What follows the last record's own attributes stands in events, links or data points.
        opened = set(group.run.holding({text_needle(pairs[code]) for code in set(deeper)}))
        stop = 0
        for its_codes, run in groupby(own):
            start, stop = stop, stop + len(list(run))
            if not its_codes:
                continue
            spliced = datas[start:stop] if len(its_codes) <= _MOST_SPLICED else []
            for code in its_codes if spliced else "":
                spliced = self._spliced(spliced, pairs[code], swaps[pairs[code]].attribute)
            if len(spliced) < stop - start:
                opened.update(range(start, stop))
            else:
                its_effects = tuple([swaps[pairs[code]].effect for code in its_codes])
                datas[start:stop], effects[start:stop] = spliced, [its_effects] * len(spliced)
        for index in opened:
            datas[index], effects[index] = self._with_swaps(group.run.parts[index], swaps)

    def _spliced(self, datas: list[bytes], old: bytes, new: bytes | None) -> list[bytes]:
        """Each record has the attribute, so if nothing else starts like it, there it is."""
        if new is None:
            return []
        head = wire.header(self._number, len(old))
        needle, size = head + text_needle(old), len(head) + len(old)
        new = new and wire.header(self._number, len(new)) + new
        return [
            b"".join((data[:at], new, data[at + size :]))
            for data in datas
            if (at := find(data, needle)) == rfind(data, needle)
        ]

    def _with_swaps(
        self, data: bytes, swaps: dict[bytes, _Swap]
    ) -> tuple[bytes, tuple[Effect, ...] | None]:
        message, effects = self._outline(data), []
        for attributes in all_attributes(message):
            at = 0
            for pair in attributes[:]:
                if swap := swaps.get(pair):
                    effects.append(swap.effect)
                    if swap.attribute is None:
                        return data, None
                    if not swap.attribute:
                        del attributes[at]
                        continue
                    attributes[at] = swap.attribute
                at += 1
        return message.SerializeToString() if effects else data, tuple(effects)

    # Envelopes

    def _with_envelope(
        self, envelope: Envelope, event_type: str, effects: tuple[Effect, ...]
    ) -> _RedactedEnvelope:
        """What becomes of a record's envelope, and all the effects of the two together."""
        key = envelope, event_type if self._rules.by_event else ""
        if not (around := self._envelopes.found.get(key)):
            around = self._inspect_envelope(*key, {})
            size = len(envelope.resource) + len(envelope.scope)
            self._envelopes.put(key, around, 2 * size + around.effect.weight)
        if not effects:
            return around
        envelope, own = around.envelope, Effect.of(effects)
        if own.copies and _holds(envelope.resource + envelope.scope, own.copies):
            again = self._inspect_envelope(envelope, event_type, own.copies)
            return _RedactedEnvelope(again.envelope, Effect.of([around.effect, own, again.effect]))
        return _RedactedEnvelope(envelope, Effect.of([around.effect, own]))

    def _inspect_envelope(
        self, envelope: Envelope, event_type: str, copies: Mapping[bytes, str]
    ) -> _RedactedEnvelope:
        resource, first = self._inspect_part(
            self._schema.resource, envelope.resource, event_type, copies
        )
        scope, second = self._inspect_part(
            self._schema.scope, envelope.scope, event_type, {**copies, **first.copies}
        )
        if not (effect := Effect.of([first, second])):
            return _RedactedEnvelope(envelope, NO_EFFECT)
        # What was taken from the envelope accounts for nothing in its records.
        return _RedactedEnvelope(Envelope(resource, scope), replace(effect, taken=b""))

    def _inspect_part(
        self, kind: MessageClass, data: bytes, event_type: str, copies: Mapping[bytes, str]
    ) -> tuple[bytes, Effect]:
        """A resource has many scopes, and a scope is in many resources."""
        if _holds(data, copies):
            return self._inspect(kind, data, event_type, copies)
        if known := self._parts.found.get(key := (kind is self._schema.scope, data, event_type)):
            return known
        part = self._inspect(kind, data, event_type, {})
        return self._parts.put(key, part, 2 * len(data) + part[1].weight)

    # Whole messages

    def _inspect(
        self,
        kind: MessageClass,
        data: bytes,
        event_type: str | None,
        copies: Mapping[bytes, str],
        commands: Sequence[Secret] = (),
    ) -> tuple[bytes, Effect]:
        """A marker can lay bare what was glued to a secret, so a message goes again until still."""
        effects: list[Effect] = []
        for _ in range(PASSES):
            copies = {**Effect.of(effects).copies, **copies} if effects else copies
            if len(data) > HUGE:
                slices = Slices(self._screen, self.layout, self._inspect_value)
                data, hits = slices.swapped(kind, data, copies), slices.hits
                effects += slices.effects
                copies = {**Effect.of(slices.effects).copies, **copies}
            else:
                hits = self._hits(kind, data)
            if not (hits or effects or copies or commands or self._rules.whole_rules):
                return data, NO_EFFECT
            root = open_message(kind, data)
            inspection = Inspection(self._screen, self.layout, event_type)
            effects = [replace(earlier, joined=b"") for earlier in effects]
            effects.append(inspection.run(root, hits, copies, commands))
            data = b"" if root.removed else root.encode()
            if not inspection.plan.unsettled or not data:
                break
        if inspection.plan.unfinished:
            raise RecursionError("JSON is nested in too many strings")
        return data, Effect.of(effects)

    def _inspect_value(self, data: bytes) -> tuple[bytes, Effect]:
        return self._inspect(AnyValue, data, None, {})

    def _hits(self, kind: MessageClass, data: bytes) -> Hits:
        if kind is KeyValue or kind is AnyValue:
            collected = Collected().add(flat(kind), data)
        else:
            collected = self._collect(kind, data, len(data) > _LARGE_RECORD)[0]
            collected.add_pairs(set(collected.attributes) - self._attributes.clean)
        return self._screen.hits(collected).within(collected, self._attribute_cues)


def _holds(data: bytes, needles: Iterable[bytes]) -> bool:
    return any(map(contains, repeat(data), needles))


def _repeating(effect: Effect, records: list[Record]) -> Collection[int]:
    """The records, by index, that hold a secret of the effect more often than it was taken out."""
    copies = effect.copies
    if len(copies) > MOST_COUNTED or (effect.joined and _holds(effect.joined, copies)):
        return range(len(records))
    limits = list(map(count, repeat(effect.taken), copies))
    return {
        index
        for index, record in enumerate(records)
        if any(map(gt, map(count, repeat(record.data), copies), limits))
    }
