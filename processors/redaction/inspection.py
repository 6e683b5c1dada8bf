"""The close look at one message, for whatever depends on where a text stands."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate, pairwise

import msgspec
from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind
from stringzilla import count

from seamgate.detect.context import printed_label
from seamgate.detect.finding import Finding
from seamgate.otlp.batch import Secret
from seamgate.otlp.json.syntax import without_lone_surrogates
from seamgate.otlp.text.collect import Collected
from seamgate.otlp.text.fields import Field, text_needle
from seamgate.processors.layout import Layout
from seamgate.processors.redaction.edit_plan import (
    EditPlan,
    FindIn,
    JoinedText,
    as_text,
    is_verbatim,
)
from seamgate.processors.redaction.mask import IDENTITY
from seamgate.processors.redaction.rules import Effect, copies_of, is_word
from seamgate.processors.redaction.screen import (
    CARD,
    FLAG,
    PAIR_VALUE,
    UNREAD,
    Hits,
    Screen,
    TextVerdict,
)
from seamgate.processors.spans import Edit, divide, merge

MOST_COUNTED = 200
"""With more copies than this, counting each costs more than one search for all."""

_MEASURE = re.compile(
    rb"(?i:duration|time|stamp|bytes|size|count|tokens|seed)|(?:_|[a-z])[MmNnUu]s\Z"
)
# Some agents write a call's id with a prefix in one place, and without it in another.
_END_OF_ID = 12
_REPORT = 8 << 10
_BETWEEN_ARGUMENTS = b" "
_PUBLIC = re.compile(rb"-----BEGIN (CERTIFICATE|PUBLIC KEY)-----([A-Za-z0-9+/=\s]++)-----END \1")
_HEADER_NAME = re.compile(rb"(?i)(?:\w+(?:-\w+)+|cookie|authorization)\Z")
_WORD_EDGE = re.compile(rb"(?<![A-Za-z0-9])|(?![A-Za-z0-9])|(?<=\\[nrt])")


@cache
def cues_of(layout: Layout) -> frozenset[bytes]:
    """The keys that call for a close look."""
    event = {layout.event_key} if layout.event_key else set()
    return layout.person | layout.commands | {PAIR_VALUE, *layout.streams, *event}


@cache
def cues_in_event(layout: Layout) -> frozenset[bytes]:
    """The same inside an event in JSON, whose commands the screen has read already."""
    return cues_of(layout) - layout.commands - {layout.event_key} | layout.identity_keys


class NeedsRecord(Exception):
    """An attribute cannot be redacted apart from its record."""


class Inspection:
    def __init__(self, screen: Screen, layout: Layout, event_type: str | None) -> None:
        """With no event type, the message is an attribute that any record may hold."""
        self.plan = EditPlan(screen.rules, layout, event_type or "")
        self._screen, self._rules, self._layout = screen, screen.rules, layout
        self._is_apart = event_type is None
        self._columns: dict[tuple[Field, bytes | None], JoinedText] = {}
        self._public: set[bytes] = set()
        """The lines of the whole certificates and public keys in those."""
        self._gone: set[Field] = set()
        """The lines of keys that are masked whole with their column."""
        self._secrets: dict[Secret, None] = {}
        self._labels: dict[Field, bytes] = {}
        self._streamed: list[bytes] = []

    def run(
        self, root: Field, hits: Hits, copies: Mapping[bytes, str], commands: Iterable[Secret] = ()
    ) -> Effect:
        """Redact a message that is screened already. `copies` and `commands` are from elsewhere."""
        plan = self.plan
        for rule in () if self._is_apart else self._rules.whole(plan.event_type):
            plan.select(root, rule)
        self._look(root.find(hits.concerns, hits.plain() + hits.contextual()), hits)
        for command in [*commands, *(it for it in self._secrets if it.kind == "command")]:
            self._mark_output(root, command)

        for joined in (*plan.joined, *plan.values.values()):
            if findings := joined.findings:
                if self._is_apart and any(it.rule in self._rules.placed for it in findings):
                    raise NeedsRecord
                joined.findings = plan.applicable(findings, joined.first)
                self._note(joined.text, joined.findings, self._labels.get(joined.first, b""))
        own = copies_of(self._secrets)
        if own or copies:
            self._mark_copies(root, {**copies, **own})
        if self._is_apart and (plan.keys.get(root) or root.key == PAIR_VALUE):
            raise NeedsRecord
        plan.apply()
        taken, streamed = b"\0".join(plan.taken), b"\n".join(self._streamed)
        return Effect(dict(plan.counts), tuple(self._secrets), own, taken, streamed, plan.withhold)

    def _look(self, fields: list[Field], hits: Hits) -> None:
        plan, layout = self.plan, self._layout
        unread: list[Field] = []
        for field in fields:
            value = field.value
            if field.key in layout.person:
                self._look_at_person(field)
            if field.key and field.key in hits.keys and not layout.protects(field):
                self._look_at_key(field, field.key, hits)
            if value in hits.cards and not _MEASURE.search(field.key or b""):
                plan.mark(field, [Finding(0, len(as_text(field)), CARD)])
            if not isinstance(value, bytes):
                continue
            if value in hits.lines:
                self._look_at_column(field)
            verdict = hits.texts.get(value)
            if verdict is UNREAD:
                unread.append(field)
                continue
            is_event = field.key == layout.event_key and self._look_in_event(field, value, verdict)
            if verdict:
                self._mark(field, verdict.findings)
                if verdict.prints and not is_event:
                    self._look_for_commands(field)
        if unread:
            self._look_at_lines(unread)

    def _look_at_lines(self, lines: list[Field]) -> None:
        """Scan alone those that are not masked whole with the column that they stand in."""
        columns = () if self._rules.placed else self._columns.values()
        self._gone |= set[Field]().union(*map(_masked_whole, columns)).intersection(lines)
        left = [line for line in lines if line not in self._gone]
        verdicts = self._screen.verdicts(set(map(as_text, left)))
        for line in left:
            if verdict := verdicts.get(as_text(line)):
                self._mark(line, verdict.findings)

    def _mark(self, field: Field, findings: list[Finding]) -> None:
        if self._public and as_text(field).strip() in self._public:
            # Alone, a certificate's line passes for a key's.
            findings = [it for it in findings if self._rules.kinds[it.rule] != "private-key"]
        self.plan.mark(field, findings)

    def _look_at_column(self, line: Field) -> None:
        """Read the list of texts, or of maps with a text under one key, that a line stands in."""
        rows, key = line.parent, line.key
        if rows and key is not None:
            rows = rows.parent
        if not rows or not rows.is_list or (rows, key) in self._columns:
            return
        # A stream's fragments are no lines or words, and are read as the stream that they are.
        streams = (self._layout.streams.get(it.key or b"", ()) for it in rows.lineage())
        if any(rows.key in keys for stream in streams for keys in stream):
            return
        separator = _separator(rows.texts()) if key is None else b"\n"
        self._columns[rows, key] = column = JoinedText([rows], separator, key)
        for block in _PUBLIC.finditer(column.text):
            self._public.update(block[2].split())
        self._read(column)

    def _look_in_event(self, field: Field, text: bytes, verdict: TextVerdict | None) -> bool:
        needles = self._screen.event_needles(text, verdict, cues_in_event(self._layout))
        if needles == [] or not (event := self.plan.event(field)):
            return False
        fields, collected = event.find(lambda _: True, needles), Collected()
        collected.keys.update(each.key for each in fields if each.key)
        collected.texts.update(each.value for each in fields if isinstance(each.value, bytes))
        collected.listed = collected.texts
        self._look(fields, self._screen.hits(collected).within(collected, cues_of(self._layout)))
        return True

    def _look_at_person(self, field: Field) -> None:
        if self._rules.identity == "remove" and not self._layout.protects(field):
            for each in field.find(as_text):
                if not self._rules.is_marker(text := as_text(each)):
                    self._note(text, [Finding(0, len(text), IDENTITY)], b"")
                    self.plan.taken += [text] if is_verbatim(each) else ()
            self.plan.remove(field, IDENTITY)
        elif self._rules.identity != "keep":
            self.plan.mark_whole(field, IDENTITY)

    def _look_at_key(self, field: Field, key: bytes, hits: Hits) -> None:
        verdict = hits.keys[key]
        if verdict.findings:
            self.plan.keys[field] += verdict.findings
        if verdict.rule:
            self._mark_secret(field, key)
        elif key in self._layout.streams:
            self._read_stream(field, key)
        elif key in self._layout.commands:
            self._note_command(field)
        elif key == PAIR_VALUE and field.value is not None and field.parent:
            siblings = field.parent.members()
            name = siblings.get(b"name") or siblings.get(b"key")
            if name and isinstance(name.value, bytes) and self._screen.key_rule(name.value):
                self._mark_secret(field, name.value)

    def _mark_secret(self, field: Field, key: bytes) -> None:
        # A map under such a key is most often a schema, which only describes a secret.
        for child in field.children():
            if field.is_list or child.key == PAIR_VALUE:
                self._mark_secret(child, key)
        if text := as_text(field):
            self._labels[field] = key
            self.plan.mark(
                field, self._rules.sift(text, self._screen.detector.find_under(key, text))
            )

    def _read_stream(self, field: Field, key: bytes) -> None:
        if isinstance(field.value, bytes) and self._is_apart:
            streams = streamed_in_json(field.value, key, self._layout)
            if streams is not None and not any(self._gives_away(it, field.value) for it in streams):
                self._streamed += map(b"".join, streams)
                return
        for joined in self.plan.stream(field):
            self._streamed.append(joined.text)
            self._read(joined)

    def _gives_away(self, fragments: list[bytes], document: bytes) -> bool:
        """Whether fragments, once joined, show anything that their document does not."""
        findings = self._screen.findings(text := b"".join(fragments))
        found = {document[a:b] for a, b, _ in self._screen.findings(document)} if findings else ()
        ends = list(accumulate(map(len, fragments)))
        return any(
            text[a:b] not in found or ends[bisect_right(ends, a)] < b for a, b, _ in findings
        )

    def _read(self, joined: JoinedText) -> None:
        if joined.text:
            joined.findings = self._screen.findings(joined.text).copy()
            if joined.findings and joined.separator == _BETWEEN_ARGUMENTS:
                _widen_passwords(joined)
            self.plan.joined.append(joined)

    def _look_for_commands(self, holder: Field) -> None:
        commands = self._layout.commands
        document = self.plan.document(holder)
        for field in document.find(lambda it: it.key or it.value, commands) if document else ():
            if field.key in commands:
                self._note_command(field)
            elif isinstance(field.value, bytes) and self._screen.prints(field.value):
                self._look_for_commands(field)

    def _note_command(self, field: Field) -> None:
        words = field.texts() if field.is_list else [as_text(field)]
        label = printed_label(b" ".join(words))
        if label and (rule := self._screen.key_rule(label)):
            if self._is_apart:
                raise NeedsRecord
            self._secrets[Secret(b"", rule, label, "command", self._call_of(field))] = None

    def _call_of(self, field: Field) -> bytes:
        """The id of the nearest tool call that a field belongs to."""
        for each in self.plan.lineage(field):
            for key in self._layout.call_ids if each.value is None and not each.is_list else ():
                if (member := each.members().get(key)) and isinstance(member.value, bytes):
                    return member.value
        return b""

    def _mark_output(self, root: Field, command: Secret) -> None:
        for field in self._outputs(root, command.call):
            self._labels[field], text = command.label, as_text(field)
            places = [(it, (b"\n" + text[:_REPORT]).find(it)) for it in self._layout.output_after]
            start = min((at + len(it) - 1 for it, at in places if at >= 0), default=0)
            printed = self._screen.detector.find_printed(command.label, text[start:])
            findings = [Finding(start + first, start + last, rule) for first, last, rule in printed]
            self.plan.mark(field, self._rules.sift(text, findings))

    def _outputs(self, root: Field, call: bytes) -> Iterator[Field]:
        for field in root.find(lambda it: isinstance(it.value, bytes)):
            is_output = field.key in self._layout.outputs
            if is_output:
                own = self._call_of(field)
                is_output = own == call or bool(
                    own and call and (own.endswith(call) or call.endswith(own))
                )
            may_hold = is_output or (call and call[-_END_OF_ID:] in as_text(field))
            if document := self.plan.event(field) or (may_hold and self.plan.document(field)):
                yield from self._outputs(document, call)
            elif is_output:
                yield field

    def _note(self, text: bytes, findings: list[Finding], label: bytes) -> None:
        self._secrets.update(dict.fromkeys(self._rules.secrets(text, findings, label)))

    def _mark_copies(self, root: Field, copies: Mapping[bytes, str]) -> None:
        plan = self.plan
        for joined in plan.values.values() if IDENTITY in copies.values() else ():
            # A person's address reads the same wherever it stands.
            joined.findings = [
                it._replace(rule=IDENTITY)
                if it.rule == "email" and copies.get(joined.text[it.start : it.end]) == IDENTITY
                else it
                for it in joined.findings
            ]
        if len(copies) > MOST_COUNTED:
            search = finder(copies)
            for joined in plan.joined:
                plan.mark_found_in(joined, search)
            return plan.mark_found(root, search, None)
        for joined in plan.joined:
            if left := recurring(copies, joined.text, joined.covered()):
                plan.mark_found_in(joined, finder(left))
        gone = map(as_text, filter(is_verbatim, self._gone - plan.values.keys()))
        if left := recurring(copies, root.data, b"\0".join([plan.covered(), *gone])):
            plan.mark_found(root, finder(left), list(map(text_needle, left)))
        return None


def recurring(copies: Mapping[bytes, str], data: bytes, taken: bytes) -> dict[bytes, str]:
    """The copies that stand in `data` more often than in what is `taken` out of it."""
    return {it: rule for it, rule in copies.items() if count(data, it) > count(taken, it)}


def finder(copies: Mapping[bytes, str]) -> FindIn:
    spellings = list(copies)
    automaton = BytesAhoCorasick(spellings, MatchKind.LeftmostLongest, Implementation.ContiguousNFA)

    def find(text: bytes) -> list[Finding]:
        return [
            Finding(start, end, rule)
            for index, start, end in automaton.find_matches_as_indexes(text)
            for rule in [copies[spellings[index]]]
            # A password that is a word, or a short name, is no reason to spoil longer words.
            if not (is_word(spellings[index]) or (rule == IDENTITY and end - start < 16))
            or (_WORD_EDGE.match(text, start) and _WORD_EDGE.match(text, end))
        ]

    return find


def _masked_whole(joined: JoinedText) -> set[Field]:
    """The pieces that its findings leave nothing of."""
    pieces = joined.pieces() if joined.findings else []
    sizes = [len(as_text(piece)) for piece in pieces]
    spans = [Edit(start, end, b"") for start, end, _ in merge(joined.findings)]
    shares = divide(spans, sizes, len(joined.separator))
    return {pieces[index] for index, edit in shares if edit.end - edit.start == sizes[index]}


def _separator(texts: list[bytes]) -> bytes:
    if any(map(FLAG.match, texts)):
        return _BETWEEN_ARGUMENTS
    return b": " if len(texts) == 2 and _HEADER_NAME.match(texts[0]) else b"\n"


def _widen_passwords(arguments: JoinedText) -> None:
    """A password that starts an argument is all of that argument, spaces included."""
    starts = accumulate((len(as_text(it)) + 1 for it in arguments.pieces()), initial=0)
    ends = {start: following - 1 for start, following in pairwise(starts)}
    arguments.findings = [
        Finding(start, max(end, ends.get(start, 0)) if rule == "password" else end, rule)
        for start, end, rule in arguments.findings
    ]


def streamed_in_json(document: bytes, key: bytes, layout: Layout) -> list[list[bytes]] | None:
    """The fragments of a stream, with nothing opened. `None` if it takes opening the document."""
    streams = []
    for keys in layout.streams[key]:
        values = _values_of(keys).findall(document)
        strings = [value for value in values if value[:1] == b'"' and value[2:]]
        if b"[" in values or (
            strings[1:] and len({*_values_of(layout.blocks).findall(document)}) > 1
        ):
            return None
        if len(strings) > 1:
            try:
                listed = without_lone_surrogates(b"[%b]" % b",".join(strings))
                streams.append(list(map(str.encode, msgspec.json.decode(listed))))
            except ValueError:
                return None
    return streams


@cache
def _values_of(keys: frozenset[bytes]) -> re.Pattern[bytes]:
    """Their strings and integers, and the start of their lists of strings."""
    names = b"|".join(map(re.escape, keys))
    return re.compile(rb'"(?:%b)"\s*:\s*("(?:[^"\\]++|\\.)*+"|\d+|\[(?=\s*"))' % names)
