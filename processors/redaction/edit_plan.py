"""What is to change in one message. Nothing changes before every rule has seen it as it came."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from seamgate.detect.finding import Finding
from seamgate.otlp.text.fields import (
    Field,
    Needles,
    WireField,
    key_needle,
    open_document,
    text_needle,
)
from seamgate.processors.layout import Layout
from seamgate.processors.redaction.config import Action
from seamgate.processors.redaction.mask import STRUCK, may_unsettle, rule_of
from seamgate.processors.redaction.rules import Rule, Rules, is_word
from seamgate.processors.spans import Edit, divide, edited, merge

FindIn = Callable[[bytes], list[Finding]]

PASSES = 8
"""How often a message is gone through, while each pass may lay bare something new."""


def as_text(field: Field) -> bytes:
    """A text, or the digits of a number. Booleans and zero hide nothing."""
    value = field.value
    if isinstance(value, bytes):
        return value
    return str(value).encode() if value and value is not True else b""


def is_verbatim(field: Field) -> bool:
    """Whether the message's bytes hold a field's value as it reads: not as a number, or in JSON."""
    return isinstance(field, WireField) and isinstance(field.value, bytes)


def in_attribute(field: Field) -> bool:
    return any(
        each.label in ("attributes", "filtered_attributes", "metadata") for each in field.lineage()
    )


class JoinedText:
    """One text, and the fields that hold its pieces: each a scalar, or a list of texts.

    With a `key`, the pieces stand under it in the maps of a list.
    """

    __slots__ = ("_pieces", "findings", "holders", "key", "separator", "text")

    def __init__(
        self, holders: list[Field], separator: bytes = b"", key: bytes | None = None
    ) -> None:
        self.holders, self.separator, self.key = holders, separator, key
        self.findings: list[Finding] = []
        self._pieces: list[Field] | None = None
        texts: list[bytes] = []
        for holder in holders:
            texts += holder.texts(key) if holder.value is None else [as_text(holder)]
        self.text = separator.join(texts)

    def pieces(self) -> list[Field]:
        if self._pieces is None:
            cells = (it.cells(self.key) if it.value is None else [it] for it in self.holders)
            self._pieces = list(chain.from_iterable(cells))
        return self._pieces

    @property
    def first(self) -> Field:
        """The field by whose place its findings are judged."""
        return self.holders[0] if self.key is None else self.pieces()[0]

    def covered(self) -> bytes:
        """The stretches that are marked, each once."""
        return b"\0".join([self.text[start:end] for start, end, _ in merge(self.findings)])


class EditPlan:
    def __init__(self, rules: Rules, layout: Layout, event_type: str) -> None:
        self.rules, self.layout, self.event_type = rules, layout, event_type
        self.values: dict[Field, JoinedText] = {}
        self.joined: list[JoinedText] = []
        self.keys: defaultdict[Field, list[Finding]] = defaultdict(list)
        self._documents: dict[Field, Field | None] = {}
        self._holders: dict[Field, Field] = {}

        self._removes = False

        self.counts: defaultdict[str, int] = defaultdict(int)
        self.taken: list[bytes] = []
        """Each secret in the message's own bytes that a marker has replaced."""
        self.withhold = False
        self.unsettled = False
        """Whether the changes may have laid bare something new."""
        self.unfinished = False
        """Whether some changes had to wait for another pass."""

    def event(self, field: Field) -> Field | None:
        is_event = field.key == self.layout.event_key and field.label == "attributes"
        document = self.document(field) if is_event else None
        return (
            document if document and any(it.path == "body" for it in document.children()) else None
        )

    def document(self, field: Field) -> Field | None:
        """The JSON in a field. If anything changes inside, the field's own text waits a pass."""
        if field not in self._documents and isinstance(field.value, bytes):
            root = self.layout.open_event(field) or open_document(field.value, field.path)
            self._documents[field] = root
            if root:
                self._holders[root] = field
        return self._documents.get(field)

    def lineage(self, field: Field) -> Iterator[Field]:
        """As the field's own, but on through the texts that hold its JSON."""
        for each in field.lineage():
            yield each
            if each in self._holders:
                yield from self.lineage(self._holders[each])

    def mark(self, field: Field, findings: list[Finding]) -> None:
        if findings:
            if field not in self.values:
                self.values[field] = JoinedText([field])
            self.values[field].findings += findings

    def mark_whole(self, field: Field, rule: str) -> None:
        for scalar in field.find(as_text):
            if not self.rules.is_marker(text := as_text(scalar)):
                self.mark(scalar, [Finding(0, len(text), rule)])

    def remove(self, field: Field, rule: str) -> None:
        if not field.removed:
            field.remove()
            self._removes = True
            self.unsettled |= field.parent is not None and field.parent.is_list
            self.counts[rule] += 1

    def select(self, field: Field, rule: Rule) -> None:
        """Apply a rule that matches whole fields by their place."""
        if field.path and rule.covers(field.path):
            self._cover(field, rule)
        elif (event := self.event(field)) or rule.may_cover_below(field.path):
            for child in (event or field).children():
                self.select(child, rule)

    def _cover(self, field: Field, rule: Rule) -> None:
        layout = self.layout
        if rule.action is Action.WITHHOLD:
            self.counts[rule.name], self.withhold = 1, True
        elif layout.protects(field):
            if field.key in layout.identity_keys and field.path in rule.fields:
                self.mark_whole(field, rule.name)
        elif layout.protects_below(field) and (field.value is None or self.event(field)):
            for child in (self.event(field) or field).children():
                self._cover(child, rule)
        elif rule.action is Action.REMOVE:
            self.remove(field, rule.name)
        else:
            self.mark_whole(field, rule.name)

    def streams(self, root: Field) -> Iterator[JoinedText]:
        """All that is streamed in a message."""
        layout = self.layout
        needles = [*layout.streams, *([key_needle(layout.event_key)] if layout.event_key else ())]
        for field in root.find(
            lambda it: it.key in layout.streams or self._may_stream(it), needles
        ):
            if field.key in layout.streams:
                yield from self.stream(field)
            elif event := self.event(field):
                yield from self.streams(event)

    def _may_stream(self, field: Field) -> bool:
        is_event = field.key == self.layout.event_key and isinstance(field.value, bytes)
        return is_event and any(b'"%b"' % key in as_text(field) for key in self.layout.streams)

    def stream(self, field: Field) -> Iterator[JoinedText]:
        """What a model streamed, block by block. Blocks may interleave, in runs or deltas."""
        stream = self.document(field) or field
        for keys in self.layout.streams[field.key or b""]:
            blocks: defaultdict[object, list[Field]] = defaultdict(list)
            for holder in stream.find(partial(_has_key, keys), keys):
                if isinstance(holder.value, bytes) or holder.is_list:
                    blocks[self._block(holder, stream)].append(holder)
            for holders in blocks.values():
                if (len(holders) > 1 or holders[0].is_list) and (it := JoinedText(holders)).text:
                    yield it

    def _block(self, holder: Field, stream: Field) -> object:
        for field in holder.lineage():
            if field is stream:
                break
            if field is not holder and not field.is_list:
                for key in self.layout.blocks:
                    if key in field.data and key in field.members():
                        return field.members()[key].value
        return None

    def mark_found(self, root: Field, search: FindIn, needles: Needles) -> None:
        """Mark what `search` finds in the keys and values that the needles lead to."""

        def is_hit(field: Field) -> bool:
            # A session's id stands in all its records, and must read the same in each.
            in_key = search(field.key) if field.key and not is_word(field.key) else []
            in_value = search(text) if (text := as_text(field)) else []
            if not (in_key or in_value) or self.layout.protects(field):
                return False
            if in_key:
                self.keys[field] += self._standing(field.key or b"", in_key, field)
            if in_value and (event := self.event(field)):
                # The text may spell with escapes what its fields hold plainly, and the reverse.
                spelled = {text_needle(text[start:end]) for start, end, _ in in_value}
                self.mark_found(event, search, spelled)
            elif isinstance(field.value, bytes):
                self.mark(field, self._standing(text, in_value, field))
            else:
                whole = [found for found in in_value if found[:2] == (0, len(text))]
                self.mark(field, self._standing(text, whole, field))
            return True

        root.find(is_hit, needles)

    def covered(self) -> bytes:
        """The stretches of the message's own bytes that are marked, each once."""
        return b"\0".join([it.covered() for field, it in self.values.items() if is_verbatim(field)])

    def mark_found_in(self, joined: JoinedText, search: FindIn) -> None:
        if findings := search(joined.text):
            joined.findings += self._standing(joined.text, findings, joined.first)

    def _standing(self, text: bytes, findings: list[Finding], field: Field) -> list[Finding]:
        return findings and self.applicable(self.rules.sift(text, findings), field)

    def applicable(self, findings: list[Finding], field: Field) -> list[Finding]:
        placed = self.rules.placed and self.rules.placed.intersection(it.rule for it in findings)
        spared = {name for name in placed if not self._applies(name, field)}
        if self.rules.identity == "keep" and self._names_person(field):
            spared |= self.rules.personal
        return [found for found in findings if found.rule not in spared] if spared else findings

    def apply(self) -> None:
        values = [it for field, it in self.values.items() if not self._documents.get(field)]
        self._change(self.joined + values)
        for field, findings in self.keys.items():
            self._change_key(field, self.applicable(findings, field))
        for field, document in reversed(self._documents.items()):
            if not document or self._is_removed(field):
                continue
            if document.changed or (field.changed and field in self.values):
                self.unfinished = self.unsettled = True
                if not field.changed:
                    field.set(document.encode())
            elif field in self.values:
                self._change([self.values[field]])

    def _applies(self, name: str, field: Field) -> bool:
        rule = self.rules[name]
        if rule.fields and not rule.whole and not rule.covers(field.path):
            return False
        # An id that was hashed in some events only would split its session in two.
        everywhere = rule.action is not Action.WITHHOLD and self._is_identity(field)
        return everywhere or bool(rule.concerns(self.event_type))

    def _plan(self, joined: JoinedText, edits: defaultdict[Field, list[Edit]]) -> None:
        first, pieces, gap = joined.first, joined.pieces(), len(joined.separator)
        if self._removes and all(map(self._is_removed, pieces if joined.key else joined.holders)):
            return
        sizes = [len(as_text(piece)) for piece in pieces]
        for index, edit in divide(self._removals(joined.findings), sizes, gap):
            if not self._is_identity(piece := pieces[index]) and not self.layout.protects(piece):
                self.remove(piece, edit.text.decode())
        merged = merge(joined.findings)
        planned = self.rules.edits(joined.text, merged, self._hashing(first, merged))
        if pieces != [first]:
            self.unsettled |= may_unsettle(edited(joined.text, planned))
            for index, edit in divide(planned, sizes, gap):
                edits[pieces[index]].append(edit)
        elif not first.removed:
            edits[first] += planned

    def _change(self, texts: list[JoinedText]) -> None:
        edits: defaultdict[Field, list[Edit]] = defaultdict(list)
        for joined in texts:
            if joined.findings:
                self._plan(joined, edits)
        for field, its_edits in edits.items():
            text, is_own = as_text(field), is_verbatim(field)
            # A line is read both alone and with its neighbours, but one place counts once.
            for start, end, new in {edit.start: edit for edit in reversed(its_edits)}.values():
                if new:
                    self.counts[rule := rule_of(new)] += 1
                    if is_own and rule in self.rules.noted:
                        self.taken.append(text[start:end])
            if isinstance(field.value, bytes) or self._is_identity(field):
                field.set(redacted := edited(text, its_edits))
                self.unsettled |= may_unsettle(redacted)
            else:
                field.set(0 if isinstance(field.value, int) else 0.0)

    def _hashing(self, field: Field, findings: list[Finding]) -> set[str]:
        """The rules that hash here, whatever their action. Two sessions or series never merge."""
        if self._is_identity(field):
            return {found.rule for found in findings}
        is_series = self.layout.is_metric and in_attribute(field)
        return self.rules.personal | {STRUCK} if is_series else set()

    def _removals(self, findings: list[Finding]) -> list[Edit]:
        """The findings whose fields must go, each with its rule. Others may withhold the record."""
        if not self.rules.placed:
            return []
        actions = {name: self.rules[name].action for name in {found.rule for found in findings}}
        self.withhold |= Action.WITHHOLD in actions.values()
        if Action.REMOVE not in actions.values():
            return []
        return [Edit(a, b, r.encode()) for a, b, r in findings if actions[r] is Action.REMOVE]

    def _change_key(self, field: Field, findings: list[Finding]) -> None:
        assert field.key is not None
        if not findings or self._is_removed(field):
            return
        if removals := self._removals(findings):
            self.remove(field, removals[0].text.decode())
        else:
            key, counts = self.rules.redacted(field.key, merge(findings))
            field.rename(key)
            for rule, count in counts.items():
                self.counts[rule] += count
            self.unsettled = True

    def _is_removed(self, field: Field) -> bool:
        return self._removes and any(each.removed for each in self.lineage(field))

    def _names_person(self, field: Field) -> bool:
        return field.is_under(self.layout.person)

    def _is_identity(self, field: Field) -> bool:
        is_person = self.rules.identity != "keep" and self._names_person(field)
        return is_person or field.key in self.layout.identity_keys


def _has_key(keys: frozenset[bytes], field: Field) -> bool:
    return field.key in keys
