"""The close look at one record, for whatever depends on where a text stands.

It first marks fields and only then changes them, so that each rule sees the record as it came.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from seamgate.otlp.text.fields import Field
from seamgate.otlp.text.needles import Needles, few, text_needle
from seamgate.processors.landmarks import Landmarks, open_event
from seamgate.processors.redaction import echoes, metadata
from seamgate.processors.redaction.config import Action
from seamgate.processors.redaction.detect.finding import Finding
from seamgate.processors.redaction.passages import (
    STREAM,
    Passage,
    column_of,
    column_passage,
    stream_passages,
)
from seamgate.processors.redaction.rules import IDENTITY, METADATA_ONLY, Rule, Rules
from seamgate.processors.redaction.screen import PAIR_VALUE, Hits, KeyVerdict, Screen
from seamgate.processors.spans import Edit, divide, edited, merge


class Inspection:
    def __init__(self, rules: Rules, screen: Screen, landmarks: Landmarks, event_type: str) -> None:
        self.counts: Counter[str] = Counter()
        self.secrets: dict[bytes, str] = {}
        self.withhold = False
        self.unsettled = False
        """Whether the changes may have laid bare something new."""

        self._rules, self._screen, self._landmarks = rules, screen, landmarks
        self._event_type = event_type
        self._roots: list[Field] = []
        self._events: dict[Field, Field | None] = {}
        self._values: dict[Field, Passage] = {}
        self._joined: list[Passage] = []
        self._keys: defaultdict[Field, list[Finding]] = defaultdict(list)
        self._columns: set[tuple[Field, bytes | None]] = set()
        self._always_hashed: set[Field] = set()

    def examine(self, root: Field, needles: Needles = None, hits: Hits | None = None) -> None:
        """Mark a message. If it is screened already, give its `hits` and the way to them."""
        self._roots.append(root)
        for rule in self._rules.whole(self._event_type):
            self._select(root, rule)
        self._look(root, needles, hits)
        if self._rules.metadata_only:
            self._mark_free_text(root)

    def finish(self, other_secrets: Mapping[bytes, str]) -> None:
        """Mark every echo of a secret, and change the messages."""
        for passage in (*self._joined, *self._values.values()):
            passage.findings = self._applicable(passage.findings, passage.holders[0])
            self._note_secrets(passage.text, passage.findings)
        if self.secrets or other_secrets:
            self._mark_echoes({**other_secrets, **self.secrets})
        values = [passage for field, passage in self._values.items() if not self._events.get(field)]
        self._change(self._joined + values)
        for field, findings in self._keys.items():
            self._change_key(field, self._applicable(findings, field))
        for field, event in self._events.items():
            if event:
                self._close_event(field, event.encode())

    def _look(self, root: Field, needles: Needles, hits: Hits | None) -> None:
        fields = list(root.walk(needles))
        if hits is None:
            keys = {field.key for field in fields if field.key}
            hits = self._screen.hits(keys, {f.value for f in fields if isinstance(f.value, bytes)})
        for field in fields:
            if field.key and field.key in hits.keys and field not in self._landmarks:
                self._look_at_key(field, hits.keys[field.key])
            if field.key in self._rules.hashed_keys:
                self._always_hashed.update(self._scalars(field))
                self._mark_whole(field, IDENTITY)
            if not isinstance(field.value, bytes) or not (verdict := hits.texts.get(field.value)):
                continue
            if verdict.swap is None and (event := self._event(field)):
                self._look(event, verdict.inside, None)
                self._note_secrets(field.value, self._applicable(verdict.findings, field))
                continue
            self._mark(field, verdict.findings)
            column = column_of(field) if verdict.is_key_line else None
            if column and column not in self._columns:
                self._columns.add(column)
                self._read(column_passage(*column))

    def _look_at_key(self, field: Field, verdict: KeyVerdict) -> None:
        assert field.key is not None and field.parent is not None
        if verdict.findings:
            self._keys[field] += verdict.findings
        if verdict.rule:
            self._mark_secret(field, field.key, verdict.rule)
        elif field.key == STREAM and field.is_list:
            for passage in stream_passages(field):
                self._read(passage)
        elif field.key == PAIR_VALUE and field.value is not None:
            siblings = field.parent.members()
            name = siblings.get(b"name") or siblings.get(b"key")
            key = name.value if name else None
            if isinstance(key, bytes) and (rule := self._rules.key_rule(key)):
                self._mark_secret(field, key, rule)

    def _mark_secret(self, field: Field, key: bytes, rule: str) -> None:
        # A map under such a key is most often a schema, which only describes a secret.
        for child in field.children():
            if field.is_list or child.key == PAIR_VALUE:
                self._mark_secret(child, key, rule)
        text = _as_text(field)
        if text and self._rules.detector.is_secret_value(key, text):
            self._mark(field, self._rules.sift(text, [Finding(0, len(text), rule)]))

    def _read(self, passage: Passage) -> None:
        if passage.text:
            passage.findings = self._screen.findings(passage.text)
            self._joined.append(passage)

    def _select(self, field: Field, rule: Rule) -> None:
        if field.path and rule.covers(field.path):
            self._cover(field, rule)
        elif rule.may_cover_below(field.path) or self._event(field):
            for child in self._children(field):
                self._select(child, rule)

    def _cover(self, field: Field, rule: Rule) -> None:
        if rule.action is Action.WITHHOLD:
            self.counts[rule.name], self.withhold = 1, True
        elif field in self._landmarks:
            if field.key in self._landmarks.identity_keys and field.path in rule.fields:
                self._mark_whole(field, rule.name)
        elif self._landmarks.lie_below(field) and (field.value is None or self._event(field)):
            for child in self._children(field):
                self._cover(child, rule)
        elif rule.action is Action.REMOVE:
            self._remove(field, rule.name)
        else:
            self._mark_whole(field, rule.name)

    def _mark_free_text(self, root: Field) -> None:
        for field in root.walk():
            key = field.key
            if key and not metadata.is_structure(key) and not self._is_numbered_marker(key):
                self._keys[field].insert(0, Finding(0, len(key), METADATA_ONLY))
            if not isinstance(field.value, bytes) or field in self._landmarks:
                continue
            if event := self._event(field):
                self._mark_free_text(event)
            elif not (metadata.is_label(field, self._event_type) or field in self._always_hashed):
                self._mark_whole(field, METADATA_ONLY)

    def _is_numbered_marker(self, key: bytes) -> bool:
        marker, _, number = key.partition(b"#")
        return self._rules.is_marker(marker) and (not number or number.isdigit())

    def _mark_whole(self, field: Field, rule: str) -> None:
        for scalar in self._scalars(field):
            if (text := _as_text(scalar)) and not self._rules.is_marker(text):
                self._mark(scalar, [Finding(0, len(text), rule)])

    def _mark(self, field: Field, findings: list[Finding]) -> None:
        if findings and field in self._values:
            self._values[field].findings += findings
        elif findings:
            self._values[field] = Passage([field], _as_text(field), findings.copy())

    def _note_secrets(self, text: bytes, findings: list[Finding]) -> None:
        for start, end, rule in findings:
            if rule in self._rules.echoing:
                for form in echoes.forms(text[start:end], self._rules.kinds[rule] == "private-key"):
                    self.secrets.setdefault(form, rule)

    def _mark_echoes(self, secrets: Mapping[bytes, str]) -> None:
        search = echoes.Echoes(secrets)

        def find(text: bytes, place: Field) -> list[Finding]:
            findings = search.find(text)
            return findings and self._applicable(self._rules.sift(text, findings), place)

        for passage in self._joined:
            passage.findings += find(passage.text, passage.holders[0])
        for field in self._holding(few([text_needle(secret) for secret in secrets])):
            # A session's id stands in all its records, and must read the same in each.
            if field in self._landmarks:
                continue
            if isinstance(field.value, bytes) and not self._events.get(field):
                self._mark(field, find(field.value, field))
            if field.key and not echoes.is_word(field.key):
                self._keys[field] += find(field.key, field)

    def _holding(self, needles: Needles) -> Iterator[Field]:
        for root in self._roots:
            yield from root.walk(needles)
            # JSON may spell a secret with escapes, so no needle is sure to lead there.
            if b"content" in root.data and (content := root.members().get(b"content")):
                yield from event.walk() if (event := self._event(content)) else ()

    def _applicable(self, findings: list[Finding], field: Field) -> list[Finding]:
        applying = {name for name in {f.rule for f in findings} if self._applies(name, field)}
        return [found for found in findings if found.rule in applying]

    def _applies(self, name: str, field: Field) -> bool:
        rule = self._rules[name]
        if rule.fields and not rule.whole and not rule.covers(field.path):
            return False
        # An id that was hashed in some events only would split its session in two.
        everywhere = rule.action is not Action.WITHHOLD and self._is_identity(field)
        return everywhere or rule.concerns(self._event_type)

    def _change(self, passages: list[Passage]) -> None:
        edits: defaultdict[Field, list[Edit]] = defaultdict(list)
        for passage in passages:
            if passage.findings and not all(map(self._is_removed, passage.holders)):
                for piece, edit in self._edits(passage):
                    edits[piece].append(edit)
        for field, its_edits in edits.items():
            if isinstance(field.value, bytes) or self._is_identity(field):
                field.set(edited(_as_text(field), its_edits))
            else:
                field.set(0 if isinstance(field.value, int) else 0.0)

    def _edits(self, passage: Passage) -> Iterator[tuple[Field, Edit]]:
        first = passage.holders[0]
        alone = first.value is not None and len(passage.holders) == 1
        pieces = [(first, passage.text)] if alone else passage.pieces()
        sizes, gap = [len(text) for _, text in pieces], len(passage.separator)
        for index, edit in divide(self._removals(passage.findings), sizes, gap):
            if not self._is_identity(piece := pieces[index][0]) and piece not in self._landmarks:
                self._remove(piece, edit.text.decode())
        if alone and first.removed:
            return
        merged = merge(passage.findings)
        self.counts.update(found.rule for found in merged)
        self.unsettled |= self._rules.may_unsettle(passage.text, merged)
        edits = self._rules.edits(passage.text, merged, self._is_identity(first))
        if alone:
            yield from ((first, edit) for edit in edits)
        else:
            yield from ((pieces[index][0], edit) for index, edit in divide(edits, sizes, gap))

    def _removals(self, findings: list[Finding]) -> list[Edit]:
        """The findings whose fields must go, each with its rule. Others may withhold the record."""
        actions = {name: self._rules[name].action for name in {found.rule for found in findings}}
        self.withhold |= Action.WITHHOLD in actions.values()
        return [Edit(a, b, r.encode()) for a, b, r in findings if actions[r] is Action.REMOVE]

    def _change_key(self, field: Field, findings: list[Finding]) -> None:
        assert field.key is not None
        if not findings or self._is_removed(field):
            return
        if removals := self._removals(findings):
            self._remove(field, removals[0].text.decode())
        else:
            key, counts = self._rules.redacted(field.key, findings)
            self.unsettled |= self._rules.may_unsettle(field.key, findings)
            field.rename(key)
            self.counts += counts

    def _close_event(self, field: Field, text: bytes) -> None:
        """Put an event's JSON back, and redact what only shows with its fields side by side."""
        if text != field.value:
            field.set(text)
        findings = self._applicable(self._screen.findings(text), field)
        self._change([Passage([field], text, findings)])

    def _remove(self, field: Field, rule: str) -> None:
        if not field.removed:
            field.remove()
            self.unsettled |= field.parent is not None and field.parent.is_list
            self.counts[rule] += 1

    def _is_removed(self, field: Field | None) -> bool:
        while field and not field.removed:
            field = field.parent
        return field is not None

    def _is_identity(self, field: Field) -> bool:
        return field.key in self._landmarks.identity_keys or field in self._always_hashed

    def _event(self, field: Field) -> Field | None:
        if field.key == b"content" and field not in self._events:
            self._events[field] = open_event(field)
        return self._events.get(field)

    def _children(self, field: Field) -> list[Field]:
        return (self._event(field) or field).children()

    def _scalars(self, field: Field) -> list[Field]:
        return [below for below in field.walk() if below.value is not None]


def _as_text(field: Field) -> bytes:
    """A text, or the digits of a number. Booleans and zero hide nothing."""
    value = field.value
    if isinstance(value, bytes):
        return value
    return str(value).encode() if value and value is not True else b""
