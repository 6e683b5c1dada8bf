"""Where each rule of a block applies, and what follows from a finding. The detector finds."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import gt

from msgspec import Struct
from stringzilla import contains

from seamgate.detect.context import is_personal_name, label_at
from seamgate.detect.finding import Finding
from seamgate.detect.lexicon import is_ordinary
from seamgate.detect.names import CATALOGUE, HOME_PATH, KNOWN_VALUE, built_in
from seamgate.otlp.batch import Record, Secret
from seamgate.processors.patterns import globs
from seamgate.processors.redaction.config import Action, RedactionConfig, RuleConfig
from seamgate.processors.redaction.mask import (
    IDENTITY,
    MARKERS,
    METADATA_ONLY,
    OPENING,
    STRUCK,
    hashed,
    masked,
)
from seamgate.processors.spans import AllowList, Edit, merge, outside, replaced

_ANY_LOG = ("body", "attributes", "event_name")
_LAST_KEY = re.compile(r"(?:body|attributes)\.(?:.*\.)?(\w+)", re.ASCII)
_CREDENTIALS = ("token", "credential", "private-key", "catalogue")
_SHORTEST_COPY, _SHORTEST_WORD, _LONGEST_COPY = 4, 6, 4096
_KEY_PIECE = re.compile(rb"\\+[rn]|([A-Za-z0-9+/]{20,})")


class Effect(Struct, eq=False):
    """What redacting a part means for the record that holds it."""

    counts: dict[str, int] = {}
    secrets: tuple[Secret, ...] = ()
    copies: dict[bytes, str] = {}
    """The spellings of those secrets that the record must not hold elsewhere, with their rules."""
    taken: bytes = b""
    """Every occurrence of them that is gone, so that any other can be told by counting."""
    joined: bytes = b""
    withhold: bool = False

    def __bool__(self) -> bool:
        return bool(self.counts or self.secrets or self.joined or self.withhold)

    @property
    def weight(self) -> int:
        return (
            3 * len(self.taken)
            + len(self.joined)
            + 200 * (len(self.secrets) + len(self.copies) + 3)
        )

    @classmethod
    def of(cls, effects: Iterable["Effect"]) -> "Effect":
        if len(parts := [it for it in effects if it is not NO_EFFECT]) < 2:
            return parts[0] if parts else NO_EFFECT
        total, secrets = cls(), list[Secret]()
        counts = total.counts
        for each in parts:
            for rule, count in each.counts.items():
                counts[rule] = counts.get(rule, 0) + count
            secrets += each.secrets
            total.withhold |= each.withhold
        for each in reversed(parts):
            total.copies |= each.copies
        total.secrets = tuple(dict.fromkeys(secrets))
        total.taken = b"\0".join([it.taken for it in parts])
        total.joined = b"\n".join([it.joined for it in parts if it.joined])
        return total


NO_EFFECT = Effect()


class Rule:
    def __init__(self, name: str, config: RuleConfig) -> None:
        self.name, self.action, self.whole = name, config.action, config.whole
        self.fields = config.fields
        if config.whole and not config.fields:
            # A record with no body must still be withheld.
            self.fields = _ANY_LOG if config.action is Action.WITHHOLD else ("body",)
        last_keys = [_LAST_KEY.fullmatch(pattern) for pattern in self.fields]
        self.needles = tuple(key[1].encode() if key else b"" for key in last_keys)
        """A record that has one of the fields holds one of these."""
        self.concerns = globs(config.events).fullmatch
        self.covers = globs(self.fields, r"(?:\..*)?").fullmatch

    def may_cover_below(self, path: str) -> bool:
        below = f"{path}." if path else ""
        for pattern in self.fields:
            head, star, _ = pattern.partition("*")
            if head.startswith(below) or (star and below.startswith(head)):
                return True
        return False


class Rules:
    def __init__(
        self, config: RedactionConfig, hash_key: bytes, kinds: Mapping[str, str] | None = None
    ) -> None:
        """`kinds` has every rule that the detector knows. Without it, any marker passes for one."""
        self.kinds = kinds or {name: rule.kind for name, rule in built_in().items()}
        self.identity = config.identity
        self.hash_key = config.hash_key.get_secret_value().encode() if config.hash_key else hash_key
        self._allowed = AllowList(config.allow) if config.allow else None
        self._names = kinds and {
            name.encode() for name in (*kinds, *config.rules, IDENTITY, METADATA_ONLY, STRUCK)
        }

        self._default = Rule("", RuleConfig())
        self._tuned = {name: Rule(name, rule) for name, rule in config.rules.items()}
        # What is said of the catalogue holds for each of its rules that has no entry of its own.
        for name in self._of_kind(CATALOGUE) if CATALOGUE in config.rules else ():
            self._tuned.setdefault(name, self._tuned[CATALOGUE])
        tuned = {name: config.rules[rule.name] for name, rule in self._tuned.items()}

        self.whole_rules = [self._tuned[name] for name, rule in tuned.items() if rule.whole]
        self.by_event = any(rule.events for rule in tuned.values())
        self.by_field = any(rule.pattern or rule.fields for rule in tuned.values())
        """Whether scanning an event's JSON as one text could differ from scanning its fields."""
        self.placed = {
            name
            for name, rule in tuned.items()
            if rule.events or rule.fields or rule.action in (Action.REMOVE, Action.WITHHOLD)
        }
        """The rules whose effect depends on where a text stands, or reaches beyond it."""
        self.personal = self._of_kind("personal") | {IDENTITY}
        self.credentials = self._of_kind(*_CREDENTIALS) | {
            name for name, rule in tuned.items() if "<secret>" in (rule.pattern or "")
        }
        """Other rules find their text wherever it stands, or find nothing secret."""
        self.noted = self.credentials | {KNOWN_VALUE, HOME_PATH, IDENTITY}
        """The rules whose findings are worth knowing beyond the text that they stand in."""
        self._hashing = {name for name, rule in tuned.items() if rule.action is Action.HASH}
        self._hashing |= set() if config.identity == "remove" else {IDENTITY}

    def _of_kind(self, *kinds: str) -> set[str]:
        return {name for name, kind in self.kinds.items() if kind in kinds}

    def __getitem__(self, name: str) -> Rule:
        return self._tuned.get(name, self._default)

    def whole(self, event_type: str) -> list[Rule]:
        return [rule for rule in self.whole_rules if rule.concerns(event_type)]

    def may_select(self, record: Record) -> bool:
        needles = (needle for rule in self.whole(record.event_type) for needle in rule.needles)
        return any(needle in record.data for needle in needles)

    def is_marker(self, text: bytes) -> bool:
        marker = MARKERS.fullmatch(text)
        return marker is not None and (not self._names or marker[1] in self._names)

    def sift(self, text: bytes, findings: list[Finding]) -> list[Finding]:
        """The findings, less what is allowed and what an earlier pass has redacted."""
        if self._allowed:
            struck = [found for found in findings if found.rule == STRUCK]
            findings = struck + self._allowed.sift(text, findings)
        if findings and contains(text, OPENING):
            # Only a rule's name makes a marker, or a secret could hide in one.
            names = self._names
            markers = [m.span() for m in MARKERS.finditer(text) if not names or m[1] in names]
            findings = outside(markers, findings)
        return findings

    def marker(self, rule: str, value: bytes, also_hashing: Collection[str] = ()) -> bytes:
        hashes = rule in self._hashing or rule in also_hashing
        return hashed(rule, value, self.hash_key) if hashes else masked(rule)

    def edits(self, text: bytes, merged: Iterable[Finding], hashing: Collection[str]) -> list[Edit]:
        return [Edit(a, b, self.marker(rule, text[a:b], hashing)) for a, b, rule in merged]

    def redacted(
        self, text: bytes, findings: list[Finding], hashing: Collection[str] = ()
    ) -> tuple[bytes, dict[str, int]]:
        """A text that stands anywhere, with the count for each rule. The findings are in order."""
        starts, ends, names = zip(*findings, strict=True)
        if any(map(gt, ends, starts[1:])):
            starts, ends, names = zip(*merge(findings), strict=True)
        counts = {name: names.count(name) for name in dict.fromkeys(names)}
        if self._hashing.isdisjoint(counts) and not hashing:
            markers = list(map(masked, names))
        else:
            markers = [
                self.marker(r, text[a:b], hashing)
                for a, b, r in zip(starts, ends, names, strict=True)
            ]
        return replaced(text, starts, ends, markers), counts

    def secrets(self, text: bytes, findings: list[Finding], key: bytes = b"") -> Iterator[Secret]:
        """`key` is the label of those that have none in the text."""
        starts: dict[tuple[bytes, str], int] = {}
        taken = None
        for start, end, rule in findings:
            # Where two rules agree, the first is the more specific.
            if rule in self.noted and ((start, end) != taken or rule in self.personal):
                starts[text[start:end], rule] = start
                taken = None if rule in self.personal else (start, end)
        for (value, rule), start in starts.items():
            if rule in (HOME_PATH, IDENTITY):
                yield Secret(value, rule, b"", "name" if rule == HOME_PATH else "identity")
            elif self.kinds.get(rule) == "private-key":
                yield Secret(value, rule, key, "private-key")
            else:
                yield Secret(value, rule, label_at(text, start).encode() or key)


def is_word(text: bytes) -> bool:
    return len(text) < 12 and (text.isalpha() or text.isdigit())


def copies_of(secrets: Iterable[Secret]) -> dict[bytes, str]:
    return {spelling[:_LONGEST_COPY]: it.rule for it in secrets for spelling in _spellings(it)}


def _spellings(secret: Secret) -> Iterable[bytes]:
    """The ways in which a secret may recur. A short one would match ordinary text."""
    value = secret.value
    if secret.kind == "private-key":
        return filter(None, _KEY_PIECE.findall(value))
    if secret.kind == "identity" and (
        len(value) < _SHORTEST_WORD or is_ordinary(value) or not is_personal_name(value)
    ):
        return ()
    if secret.kind == "name" or secret.rule == KNOWN_VALUE:
        return ()
    if len(value) < (_SHORTEST_WORD if is_word(value) else _SHORTEST_COPY):
        return ()
    if value.isascii() and b"\\" not in value and b'"' not in value:
        return (value,)
    text = value.decode(errors="replace")
    once = [json.dumps(text, ensure_ascii=ascii)[1:-1] for ascii in (False, True)]
    escaped = map(str.encode, [*once, *(json.dumps(it, ensure_ascii=False)[1:-1] for it in once)])
    return value, *escaped, re.sub(rb'\\+(["/])|\\(\\)', rb"\1\2", value)
