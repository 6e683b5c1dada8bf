"""Finds secrets and personal data in text."""

import hashlib
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, cached_property, lru_cache
from importlib import metadata
from operator import itemgetter, lt
from pathlib import Path
from typing import get_args

import platformdirs
from stringzilla import contains

from seamgate.detect import views
from seamgate.detect.finding import MARKERS, OPENING, THRESHOLD, Finding, Sign, Verdict
from seamgate.detect.labels import key_label
from seamgate.detect.lexicon import DATA, cues, data, end_of, regex
from seamgate.detect.names import CATALOGUE, KNOWN_VALUE, RuleInfo, RuleKind, built_in
from seamgate.detect.patterns import KnownValues, PatternSet
from seamgate.detect.prefilter import Prefilter
from seamgate.detect.readers import (
    assignments,
    catalogue,
    commands,
    emails,
    forms,
    keys,
    tables,
    tokens,
)
from seamgate.detect.search import Group, Search
from seamgate.detect.signs import FOUND, TOKEN, Candidate, CandidateReader, masked

__all__ = ["Detector", "Finding"]

_BRACKET = OPENING[0]


class Detector:
    """A choice of rules, safe to share between threads.

    Raises ValueError, naming the rule, for an unknown name or a bad pattern.
    """

    def __init__(
        self,
        *,
        disabled: frozenset[str] = frozenset(),
        enabled: frozenset[str] = frozenset(),
        patterns: Mapping[str, str] | None = None,
        known: Iterable[str] = (),
        cache_directory: Path | None = None,
    ) -> None:
        patterns = patterns or {}
        pattern_set = PatternSet(patterns.items())
        directory = cache_directory or platformdirs.user_cache_path("seamgate")
        named, groups = disabled | enabled, []
        self.rules = list(built_in().values())
        if CATALOGUE not in disabled or named - {*built_in(), *patterns}:
            rules, group = _catalogue(directory)
            self.rules += rules
            groups.append(group)
        self.rules += [RuleInfo(name, "custom", pattern) for name, pattern in patterns.items()]
        self._ranks = {rule.name: get_args(RuleKind).index(rule.kind) for rule in self.rules}
        if unknown := min(named - self._ranks.keys(), default=None):
            likely = get_close_matches(unknown, self._ranks, n=1)
            hint = f" Did you mean {likely[0]!r}?" if likely else ""
            raise ValueError(f"there is no rule named {unknown!r}.{hint}")
        off_kind = "catalogue" if CATALOGUE in disabled else None
        defaults = {rule.name for rule in self.rules if rule.default and rule.kind != off_kind}
        self.active = (enabled | defaults) - disabled
        own = self.active & built_in().keys() - {KNOWN_VALUE, CATALOGUE}
        groups += [_built_in(directory, on) for on in {built_in()[name].default for name in own}]
        # A default rule is enabled to give it an action or a scope, and then each rule must report.
        kinds = () if enabled & defaults else ("token", "catalogue")
        final = {rule.name for rule in self.rules if rule.kind in kinds}
        self._search = Search(
            _encodings(directory), groups, pattern_set, KnownValues(), self.active, final
        )
        if own:
            _warm_up(directory)
        self._known: set[str] = set()
        self._learning = threading.Lock()
        self.learn(known)

    @cached_property
    def version(self) -> str:
        """Changes with any built-in rule."""
        sources = sorted([*DATA.parent.rglob("*.py"), *DATA.glob("*.toml")])
        digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
        return f"{digest[:16]}-{metadata.version('kingfisher-secret-scanner')}"

    def learn(self, values: Iterable[str], forget: Iterable[str] = ()) -> None:
        """Find these literal values too, from now on, and no longer those to `forget`."""
        with self._learning:
            if (known := self._known.difference(forget).union(values)) != self._known:
                self._search, self._known = replace(self._search, known=KnownValues(known)), known

    def scan(self, texts: Sequence[bytes]) -> dict[int, list[Finding]]:
        """The findings of each text that has any, by its index: sorted, and maybe overlapping."""
        found = self._search.run([self._blank(t) if _BRACKET in t else t for t in texts])
        return {n: self._in_order(each) for n, each in found.items() if each}  # type: ignore[arg-type]

    def explain(self, text: bytes) -> list[Verdict]:
        """Each candidate in a text, masked or not, with the signs that decided it."""
        groups = [*self._search.groups, _every_label()]
        found = replace(self._search, groups=groups, explains=True).run([self._blank(text)])
        descriptions = {rule.name: rule.description for rule in self.rules}
        best: dict[tuple[int, int], Verdict] = {}
        for each in found.get(0, []):
            if not isinstance(each, Verdict):
                each = Verdict(*each, (Sign("certain", THRESHOLD, descriptions[each.rule]),))
            best[each[:2]] = min(best.get(each[:2], each), each, key=self._precedence)
        # A candidate that stays is of no interest where another one has masked it.
        hidden = bytearray(len(text))
        for start, end in (span for span, verdict in best.items() if verdict.masked):
            hidden[start:end] = b"x" * (end - start)
        return [v for span, v in sorted(best.items()) if v.masked or hidden.find(b"x", *span) < 0]

    def key_rule(self, key: bytes) -> str | None:
        """The rule under which a map key or an attribute name marks its value as a credential."""
        rule = _key_rule(key)
        return rule if rule in self.active else None

    def find_under(self, key: bytes, value: bytes) -> list[Finding]:
        """The credential in the value of such a key, unless it is a stand-in for one."""
        value = self._blank(value)
        rule = _key_rule(key)
        if rule == "card-number":
            return [Finding(0, len(value), rule)] if forms.is_card(value.decode("latin-1")) else []
        if rule == "cookie" and b"=" in value.rstrip(b"= \r\n"):
            return masked(value, tables.cookies(value, 0))
        if not (label := key_label(key)):
            return []
        start = end_of(r"\s*(?:{schemes} +)?", value)
        candidate = Candidate(label, start, len(value.rstrip()), start, ("quoted", "map entry"))
        return masked(value, [candidate])

    def find_printed(self, label: bytes, output: bytes) -> list[Finding]:
        """The credential in the output of a command for which `printed_label` gave this label."""
        named = key_label(label)
        if not named or named.rule not in self.active:
            return []
        return masked(output, commands.answer(output, 0, named))

    def _blank(self, text: bytes) -> bytes:
        """Markers as stars, which read as a mask. One that names no rule could hide a secret."""

        def stars(marker: re.Match[bytes]) -> bytes:
            return b"*" * len(marker[0]) if marker[1].decode() in self._ranks else marker[0]

        return MARKERS.sub(stars, text) if contains(text, OPENING) else text

    def _precedence(self, verdict: Verdict) -> tuple[bool, int, int]:
        return not verdict.masked, self._ranks[verdict.rule], -verdict.score

    def _in_order(self, findings: list[Finding]) -> list[Finding]:
        """Sorted, and without what a rule found both in the text and in a view of it."""
        if len(findings) == 1 or all(
            map(lt, map(itemgetter(1), findings), map(itemgetter(0), findings[1:]))
        ):
            return findings
        findings.sort(key=lambda one: (one[0], -one[1], self._ranks[one[2]], one[2]))
        reached: dict[str, int] = {}
        kept = []
        for finding in findings:
            if finding.end > reached.get(finding.rule, 0):
                reached[finding.rule] = finding.end
                kept.append(finding)
        return kept


@lru_cache(maxsize=4096)
def _key_rule(key: bytes) -> str | None:
    if label := key_label(key):
        return label.rule
    names_card = regex(r"{card_label}[ _.-]?(?i:number|num|no)?\Z").search(key[-16:])
    return "card-number" if names_card else None


@cache
def _encodings(cache_directory: Path) -> Prefilter:
    return Prefilter([[encoding.cue] for encoding in views.ENCODINGS], cache_directory)


@cache
def _built_in(cache_directory: Path, default: bool) -> Group:
    """The readers of the rules that are on by default, or of the others."""
    modules = (tokens, keys, assignments, commands, emails, tables, forms)
    readers = [
        reader
        for module in modules
        for reader in module.readers()
        if default == (reader.rule is None or built_in()[reader.rule].default)
    ]
    readers.sort(key=lambda reader: (0, TOKEN, FOUND).index(reader.yields_to))
    return Group(readers, Prefilter([_cues(reader) for reader in readers], cache_directory))


@cache
def _warm_up(cache_directory: Path) -> None:
    """Compile the patterns that most traffic needs, so that no request waits for them."""
    examples = [each for link in data("links")["link"] for each in link["examples"]]
    text = "\n".join([*examples, '/home/a "\\n a@b.io:']).encode()
    groups = [_built_in(cache_directory, True)]
    search = Search(
        _encodings(cache_directory), groups, PatternSet([]), KnownValues(), built_in().keys()
    )
    search.run([re.sub("‹.*?›".encode(), value, text) for value in (b"maple", b"aB3-dE6" * 5)])


def _cues(reader: CandidateReader) -> list[str]:
    return [cue for pattern in reader.cues for cue in cues(pattern)]


@cache
def _catalogue(cache_directory: Path) -> tuple[list[RuleInfo], Group]:
    rules, readers = catalogue.load(cache_directory)
    return rules, Group(readers, Prefilter([reader.cues for reader in readers], cache_directory))


class _Everywhere:
    """Stands in for a prefilter, to read also the labels whose values no cue would show."""

    def scan(self, text: bytes) -> dict[int, list[int]]:
        ends = [stem.end() for stem in regex("{stems}").finditer(text.lower())]
        return {0: ends} if ends else {}


def _every_label() -> Group:
    return Group(assignments.readers()[:1], _Everywhere())
