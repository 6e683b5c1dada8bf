"""The detector's verdicts on keys and texts, remembered so that what repeats is scanned once."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import filterfalse, pairwise, repeat

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from stringzilla import contains, find

from seamgate.detect.context import is_label, printed_label
from seamgate.detect.detector import Detector
from seamgate.detect.finding import Finding
from seamgate.otlp.text.collect import Collected
from seamgate.otlp.text.fields import Field, Needles, key_needle, text_needle
from seamgate.processors.cache import Cache, Table
from seamgate.processors.patterns import compile_pattern
from seamgate.processors.redaction.mask import IDENTITY, MARKERS, OPENING, may_unsettle
from seamgate.processors.redaction.rules import NO_EFFECT, Effect, Rules, copies_of
from seamgate.processors.spans import breaks_json, merge

CARD = "card-number"
PAIR_VALUE = b"value"
"""The key that holds the value in `{name: DB_PASSWORD, value: ...}`."""

_CACHE_BYTES = 24 << 20
_FINDING_BYTES = 160
_WORTH_CUTTING, _LONG_ELEMENT = 512, 200
_LONG_STRING = 16 << 10
_JSON_KEY = re.compile(rb'"([^"\\]{1,128}+)"\s?:')
_STRING_WITH_ESCAPES = re.compile(rb'":\s?("[^"\\]*+(?:\\.[^"\\]*+)++")')
_ESCAPE = re.compile(rb'\\+(?:(["/])|n)')
# Times since 1970 begin with 1, in any unit, and are smaller in milliseconds.
_SMALLEST_CARD = 2 * 10**12

FLAG = re.compile(rb"(?:-[A-Za-z]\S{0,38}|--[a-z][\w-]*)\Z")
# Line numbers, diff marks and quotes may stand around it. Lower-case hex is a digest.
_KEY_LINE = re.compile(
    rb"""[\s\d:|>+#"'-]{0,24}+(?:(?:BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY"""
    rb"|(?=[a-z\d+/]{0,76}+[A-Z])[A-Za-z\d+/]{40,76}+(?:\\n|\W){0,6}\Z)"
)
_NEEDS_NEIGHBOURS = re.compile(
    rb"%b|%b|\s{0,8}password \S+\Z|[ \t]{1,16}-[pPuaw][ '\"\w]" % (_KEY_LINE.pattern, FLAG.pattern)
)
_LABELS = tuple(
    "password passwd passphrase pwd _pass secret token _key -key apikey cookie authorization 密码 "
    "passwords secrets _keys </key </name".encode().split()
)
_AFTER_LABEL = b" \r\"',:=|>[({-"
# An `import token` is no reason to open every line of a source file.
_STATEMENT = re.compile(
    rb"\s*+(?:(?:import|from|return|yield|if|elif|for|while|class) "
    rb"|(?!name|key).* = (?:\w|''|\"\"))"
)
_CUE_IN_JSON = compile_pattern(
    r'[A-Za-z0-9+/]{40}={0,2}(?:\\r)?"|" *password [^ "]+"|" +-[pPuaw]'
    rf"""|(?i:{b"|".join(_LABELS).decode()})(?:[ ',:=|>\[({{-]|\\["r])*" ?[,\]}}]"""
)


class TextVerdict(Struct):
    findings: list[Finding]
    redacted: bytes | None
    """The text without them, unless it takes the rest of its record to tell."""
    effect: Effect
    prints: bool = False
    """Whether it is JSON with a command that prints a credential."""


class KeyVerdict(Struct):
    findings: list[Finding]
    rule: str | None
    """The rule by which the key names a secret."""


CUE = KeyVerdict([], None)
"""Of a key that is harmless, but means something to its profile."""

UNREAD = TextVerdict([], None, NO_EFFECT)
"""Of a key's line in a list. It is scanned alone only if reading the list leaves any of it."""


class Hits(Struct):
    """Everything that is not plainly harmless, out of what was collected."""

    keys: dict[bytes, KeyVerdict]
    texts: dict[bytes, TextVerdict]
    lines: set[bytes]
    """Texts that call for reading the list that they stand in."""
    cards: set[int]

    def __bool__(self) -> bool:
        return bool(self.keys or self.texts or self.lines or self.cards)

    def within(self, collected: Collected, cues: frozenset[bytes]) -> "Hits":
        """Those of one collection, with the keys that mean something to its profile."""
        keys = dict.fromkeys(cues & collected.keys, CUE)
        if self.keys:
            keys.update((key, self.keys[key]) for key in self.keys.keys() & collected.keys)
        return Hits(
            keys,
            {text: self.texts[text] for text in self.texts.keys() & collected.texts},
            self.lines & collected.listed,
            self.cards.intersection(collected.numbers) if self.cards else set(),
        )

    def concerns(self, field: Field) -> bool:
        value = field.value
        return (
            field.key in self.keys
            or value in self.texts
            or value in self.lines
            or value in self.cards
        )

    def plain(self) -> list[bytes]:
        """Needles for the texts that can simply be swapped."""
        return [text_needle(text) for text, it in self.texts.items() if it.redacted is not None]

    def swap(
        self, root: Field, needles: Needles, is_spared: Callable[[Field], bool]
    ) -> list[Effect]:
        """Put the plain texts of a message in their redacted form."""
        effects = []
        for field in root.find(lambda it: it.value in self.texts, needles):
            assert isinstance(field.value, bytes)
            verdict = self.texts[field.value]
            if verdict.redacted is not None and not is_spared(field):
                field.set(verdict.redacted)
                effects.append(verdict.effect)
        return effects

    def contextual(self) -> list[bytes]:
        texts = self.lines.union(text for text, it in self.texts.items() if it.redacted is None)
        cards = (AnyValue(int_value=card).SerializeToString() for card in self.cards)
        return [*map(key_needle, self.keys), *map(text_needle, texts), *cards]


class Screen:
    """The verdicts of one set of rules. When the detector learns something, take a new screen."""

    def __init__(self, detector: Detector, rules: Rules, commands: Collection[str]) -> None:
        self.detector, self.rules = detector, rules
        # Fresh texts keep filling their cache, and must not take with them what always repeats.
        self.cache, of_texts = Cache(_CACHE_BYTES // 3), Cache(2 * _CACHE_BYTES // 3)
        self._keys: Table[bytes, KeyVerdict] = self.cache.table()
        self._texts: Table[bytes, TextVerdict] = of_texts.table()
        self._people: Table[bytes, TextVerdict] = self.cache.table()
        self._lines: Table[bytes, bool] = of_texts.table()
        self._json_keys: Table[bytes, set[bytes]] = of_texts.table()
        names = "|".join(map(re.escape, commands)).encode()
        self._command_keys = [b'"%b' % key.encode() for key in commands]
        self._commands = re.compile(
            rb'"(?:%b)(\\*+)":(?:\s|\\+n)*+(?:\1"(.{1,4000}?)(?<!\\)\1"|\[([^\]]{1,4000}+))'
            % names,
            re.DOTALL,
        )

    def hits(self, *collections: Collected) -> Hits:
        """One scan serves them all."""
        keys: set[bytes] = set()
        texts: set[bytes] = set()
        listed: set[bytes] = set()
        numbers: dict[bytes, int] = {}
        for each in collections:
            keys |= each.keys
            texts |= each.texts
            listed |= each.listed
            if each.numbers and max(each.numbers) >= _SMALLEST_CARD:
                large = {
                    b"%d" % number: number for number in each.numbers if number >= _SMALLEST_CARD
                }
                numbers |= {digits: n for digits, n in large.items() if not digits.startswith(b"1")}
        texts.update(numbers)
        lines = set(self._lines.hits(listed, _judge_lines)) if listed else listed
        unread = dict.fromkeys(filter(_KEY_LINE.match, lines), UNREAD)
        texts.difference_update(unread)
        verdicts = self.verdicts(texts) | unread
        return Hits(
            self._keys.hits(keys, self._judge_keys) if keys else {},
            verdicts,
            lines,
            {
                numbers[digits]
                for digits in numbers.keys() & verdicts.keys()
                if any(found.rule == CARD for found in verdicts[digits].findings)
            },
        )

    def findings(self, text: bytes) -> list[Finding]:
        verdict = self.verdicts({text}).get(text)
        return verdict.findings if verdict else []

    def verdicts(self, texts: set[bytes]) -> dict[bytes, TextVerdict]:
        """Resent history is judged by the message, and a tool's output wherever it is quoted."""
        found, new = self._texts.look_up(texts)
        if not new:
            return found
        long = [text for text in new if len(text) > _WORTH_CUTTING and text[0] in b'{["']
        lists = {text: pieces for text in long if len(pieces := _elements(text)) > 1}
        parts = {text: it for text in long if (it := lists.get(text) or _around_lines(text))}
        if parts:
            found |= self.verdicts(new.difference(parts).union(*parts.values()))
            # The next request has a longer list, so only its elements are worth keeping.
            new = parts.keys() - lists.keys()
            for text, pieces in parts.items():
                if len(pieces) == 1:
                    verdict = found.get(pieces[0]) and _quoted(pieces[0], found[pieces[0]])
                else:
                    verdict = _of_pieces(text, pieces, found, text in new and self.prints(text))
                if verdict:
                    found[text] = verdict
        else:
            found |= self._judge(list(new))
        judged = {text: found[text] for text in found.keys() & new}
        self._texts.keep(new, judged, sum(map(_weight, judged.values())))
        return found

    def of_person(self, text: bytes, verdict: TextVerdict | None) -> TextVerdict | None:
        """A text that names a person, hashed whole. `None` if there is more to it than that."""
        is_plain = not verdict or (verdict.redacted is not None and not verdict.effect.secrets)
        if not (is_plain and text and OPENING not in text and self.rules.identity == "hash"):
            return None
        if not (hashed := self._people.found.get(text)):
            hashed = self.verdict(text, [Finding(0, len(text), IDENTITY)], prints=False)
            self._people.put(text, hashed, _weight(hashed))
        return hashed

    def in_series(self, text: bytes, verdict: TextVerdict) -> TextVerdict:
        """The verdict for a metric's attribute, in which personal data is hashed."""
        if verdict.redacted is None:
            return verdict
        hashed = self.rules.redacted(text, merge(verdict.findings), self.rules.personal)[0]
        return replace(verdict, redacted=None if may_unsettle(hashed) else hashed)

    def key_rule(self, key: bytes) -> str | None:
        # A marker in a key names a rule, such as github-token, and says nothing of the value.
        return self.detector.key_rule(MARKERS.sub(b"", key) if OPENING in key else key)

    def prints(self, document: bytes) -> bool:
        """Whether a command in some JSON prints a credential."""
        if not any(map(contains, repeat(document), self._command_keys)):
            return False
        for _, string, words in self._commands.findall(document):
            command = _ESCAPE.sub(lambda escape: escape[1] or b"\n", string or words)
            if printed_label(
                command if string else re.sub(rb'"\s*,\s*"|^\s*"|"\s*$', b" ", command)
            ):
                return True
        return False

    def event_needles(
        self, event: bytes, verdict: TextVerdict | None, cues: frozenset[bytes]
    ) -> Needles:
        """The way to those fields of an event in JSON that scanning it as text does not settle."""
        if not event.startswith(b"{"):
            return []
        if self.rules.by_field or (verdict and (verdict.redacted is None or verdict.effect.copies)):
            return None
        keys = set[bytes]().union(*self._json_keys.hits(set(_elements(event)), _keys_in).values())
        if b"" in keys:
            return None
        return [b'"%b"' % key for key in {*self._keys.hits(keys, self._judge_keys), *keys & cues}]

    def scan(self, texts: list[bytes]) -> dict[bytes, list[Finding]]:
        return {
            texts[index]: standing
            for index, findings in self.detector.scan(texts).items()
            if (standing := self.rules.sift(texts[index], findings))
        }

    def _judge_keys(self, keys: list[bytes]) -> dict[bytes, KeyVerdict]:
        found = self.scan(keys)
        return {
            key: KeyVerdict(found.get(key, []), rule)
            for key in keys
            if (rule := self.key_rule(key)) or key in found
        }

    def _judge(self, texts: list[bytes]) -> dict[bytes, TextVerdict]:
        found = self.scan(texts)
        printing = {text for text in texts if text[:1] in b"{[" and self.prints(text)}
        verdicts = {
            text: self.verdict(text, found.get(text, []), text in printing)
            for text in printing.union(found)
        }
        # A marker can lay bare what was glued to a secret. That takes a close look.
        doubts = {
            text: it.redacted
            for text, it in verdicts.items()
            if it.redacted and may_unsettle(it.redacted)
        }
        if doubts and (unsettled := self.scan(list(doubts.values()))):
            for text in (text for text, redacted in doubts.items() if redacted in unsettled):
                verdicts[text].redacted = None
        return verdicts

    def verdict(self, text: bytes, findings: list[Finding], prints: bool) -> TextVerdict:
        names = {found[2] for found in findings}
        if prints or not names.isdisjoint(self.rules.placed):
            return TextVerdict(findings, None, NO_EFFECT, prints)
        redacted, counts = self.rules.redacted(text, findings)
        effect = Effect(counts)
        if not names.isdisjoint(noted := self.rules.noted):
            effect.secrets = tuple(self.rules.secrets(text, findings))
            effect.copies = copies_of(effect.secrets)
            secret = merge([found for found in findings if found[2] in noted])
            effect.taken = b"\0".join([text[start:end] for start, end, _ in secret])
        return TextVerdict(findings, redacted, effect)


def _of_pieces(
    text: bytes, pieces: list[bytes], found: dict[bytes, TextVerdict], prints: bool
) -> TextVerdict | None:
    findings, effects, redacted, offset, is_plain = [], [], pieces.copy(), 0, True
    for index, piece in enumerate(pieces):
        if verdict := found.get(piece):
            findings += [Finding(a + offset, b + offset, r) for a, b, r in verdict.findings]
            effects.append(verdict.effect)
            prints |= verdict.prints
            is_plain &= verdict.redacted is not None
            redacted[index] = verdict.redacted or b""
        offset += len(piece)
    if not (effects or prints):
        return None
    if prints or not is_plain or breaks_json(text, whole := b"".join(redacted)):
        return TextVerdict(findings, None, NO_EFFECT, prints)
    return TextVerdict(findings, whole, Effect.of(effects))


def _quoted(text: bytes, verdict: TextVerdict) -> TextVerdict:
    """The verdict on a text, for the text as a string in JSON."""
    findings, done, length = [], 0, len(b'"')
    for start, end, rule in merge(verdict.findings):
        length += len(_escaped(text[done:start]))
        findings.append(Finding(length, length := length + len(_escaped(text[start:end])), rule))
        done = end
    redacted = None if verdict.redacted is None else b'"%b"' % _escaped(verdict.redacted)
    effect = replace(verdict.effect, taken=_escaped(verdict.effect.taken))
    return TextVerdict(findings, redacted, effect, verdict.prints)


def _escaped(text: bytes) -> bytes:
    # As Latin-1 any bytes are text, and JSON escapes none but ASCII.
    return msgspec.json.encode(text.decode("latin-1")).decode().encode("latin-1")[1:-1]


def _weight(verdict: TextVerdict) -> int:
    return (
        len(verdict.redacted or b"")
        + _FINDING_BYTES * len(verdict.findings)
        + verdict.effect.weight
    )


def _judge_lines(texts: list[bytes]) -> dict[bytes, bool]:
    """The texts that call for reading the list that they stand in.

    A line of a key does, and so do a flag and a label, which may belong with other texts.
    """
    labels = [
        it for it in texts if len(it) < 200 and it.rstrip(_AFTER_LABEL).lower().endswith(_LABELS)
    ]
    return dict.fromkeys(
        [*filterfalse(_STATEMENT.match, labels), *filter(_NEEDS_NEIGHBOURS.match, texts)], True
    )


def _keys_in(pieces: Collection[bytes]) -> dict[bytes, set[bytes]]:
    """The empty key stands for a list that must be read as one text."""
    keys = {}
    for piece in pieces:
        # A long string is no line and no key, and may be a blob.
        parts = piece.split(b'"') if len(piece) > _LONG_STRING else [piece]
        short = b'"'.join(part for part in parts if len(part) <= _LONG_STRING)
        keys[piece] = {b""} if _CUE_IN_JSON.search(short) else set(_JSON_KEY.findall(short))
    return keys


def _elements(document: bytes) -> list[bytes]:
    """JSON cut after each long object of a list, so that a list that grows keeps its pieces.

    Short objects stay together, since they may be the lines of one text.
    """
    if document.startswith(b'"'):
        return [document]
    between = b'},{"' if contains(document, b'},{"') else b'}, {"'
    cuts, at = [0], 0
    while (found := find(document, between, at)) >= 0:
        if found - at >= _LONG_ELEMENT:
            cuts.append(found + len(between) - len(b'{"'))
        at = found + len(between)
    return [document[start:end] for start, end in pairwise([*cuts, len(document)])]


def _around_lines(document: bytes) -> list[bytes]:
    """JSON cut around each long string of several lines, which other records may quote too.

    Such a string gives the one text that it spells. With none, there are no pieces.
    """
    if document.startswith(b'"'):
        with suppress(ValueError):
            if msgspec.json.encode(text := msgspec.json.decode(document)) == document:
                return [text.encode()]
        return []
    if not contains(document, b"\\n"):
        return []
    cuts = [
        at
        for string in _STRING_WITH_ESCAPES.finditer(document)
        if len(string[1]) > _WORTH_CUTTING and b"\\n" in string[1]
        if not _speaks_for_it(document[max(string.start() - 80, 0) : string.start()])
        for at in string.span(1)
    ]
    return (
        [document[start:end] for start, end in pairwise([0, *cuts, len(document)])] if cuts else []
    )


def _speaks_for_it(before: bytes) -> bool:
    """Whether the key that ends here may mark its value as a secret, so they must stay together."""
    key = before.rpartition(b'"')[2]
    return key == PAIR_VALUE or is_label(key)
