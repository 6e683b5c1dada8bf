"""Masks texts that are known already, wherever they stand in records. It compiles no rule."""

from functools import partial

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from stringzilla import contains

from seamgate.otlp.batch import Batch, Envelope
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.collect import SLICE, Collected, in_slices
from seamgate.otlp.text.fields import key_needle, open_message, text_needle
from seamgate.otlp.text.views import MessageClass, flat
from seamgate.processors.layout import Layout, Layouts
from seamgate.processors.processor import WITHHELD_BY_RULE, Context, add_findings, summed
from seamgate.processors.redaction.edit_plan import PASSES, EditPlan, FindIn
from seamgate.processors.redaction.rules import Rules
from seamgate.processors.redaction.slices import swap_in_huge_texts

_Masked = tuple[bytes, dict[str, int], bool]


class Masker:
    def __init__(self, context: Context, rules: Rules) -> None:
        self._rules = rules
        self._layouts = Layouts(context)

    def mask(self, batch: Batch, search: FindIn) -> None:
        """Redact whatever `search` finds in any text of these records, as its rule says."""
        schema = SCHEMAS[batch.signal]
        shared: dict[tuple[Envelope, str, str], list[_Masked]] = {}
        for record in batch.records:
            if record.withheld is not None:
                continue
            layout = self._layouts.of(record.profile, batch.signal)
            mask = partial(self._masked, search, layout, record.event_type)
            around = record.envelope
            if (key := (around, record.profile, record.event_type)) not in shared:
                shared[key] = [
                    mask(schema.resource, around.resource),
                    mask(schema.scope, around.scope),
                ]
            results = [mask(schema.record, record.data), *shared[key]]
            record.data, *envelope = (data for data, _, _ in results)
            if envelope != [around.resource, around.scope]:
                record.envelope = Envelope(*envelope)
            for _, counts, withhold in results:
                add_findings(record, counts)
                record.withheld = WITHHELD_BY_RULE if withhold else record.withheld

    def joined(self, batch: Batch) -> None:
        """Set `joined` on records that come from the spool."""
        for record in batch.records:
            layout = self._layouts.of(record.profile, batch.signal)
            if _may_stream(record.data, layout):
                root = open_message(SCHEMAS[batch.signal].record, record.data)
                plan = EditPlan(self._rules, layout, record.event_type)
                record.joined = b"\n".join(joined.text for joined in plan.streams(root))

    def _masked(
        self, search: FindIn, layout: Layout, event_type: str, kind: MessageClass, data: bytes
    ) -> _Masked:
        counts, withhold = dict[str, int](), False
        if len(data) > SLICE:
            data, counts = swap_in_huge_texts(kind, data, search, self._rules)
        for _ in range(PASSES):
            needles, may_stream = _needles(kind, data, search), _may_stream(data, layout)
            if not (needles or may_stream):
                break
            root, plan = open_message(kind, data), EditPlan(self._rules, layout, event_type)
            plan.joined += plan.streams(root) if may_stream else ()
            for joined in plan.joined:
                plan.mark_found_in(joined, search)
            plan.mark_found(root, search, needles)
            plan.apply()
            data, withhold = root.encode(), withhold or plan.withhold
            counts = summed(counts, plan.counts)
            if not plan.unfinished:
                break
        return data, counts, withhold


def _may_stream(data: bytes, layout: Layout) -> bool:
    spellings = (it for key in layout.streams for it in (key_needle(key), b'"%b"' % key))
    return any(contains(data, it) for it in spellings)


def _needles(kind: MessageClass, data: bytes, search: FindIn) -> set[bytes]:
    """What `search` finds in a message, as it is spelled there. One search serves many texts."""
    needles: set[bytes] = set()

    def look(kind: MessageClass | None, data: bytes, start: int, end: int) -> None:
        text = data[start:end]
        numbers: dict[bytes, int] = {}
        if kind:
            collected = Collected().add(flat(kind), text)
            numbers = {b"%d" % number: number for number in collected.numbers}
            text = b"\n".join([*collected.keys, *collected.texts, *numbers])
        for found in {text[start:end] for start, end, _ in search(text)}:
            # A text of several lines may also seem to run from one field into the next.
            needles.update(map(text_needle, filter(None, found.split(b"\n"))))
            if found in numbers:
                needles.add(AnyValue(int_value=numbers[found]).SerializeToString())

    in_slices(kind, data, 0, len(data), look)
    return needles
