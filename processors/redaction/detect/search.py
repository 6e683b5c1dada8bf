"""Runs the rules over texts, and again over each decoded view of them."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from seamgate.processors.redaction.detect import (
    assignments,
    catalogue,
    commands,
    personal,
    positions,
    private_keys,
    tokens,
    views,
    web,
)
from seamgate.processors.redaction.detect.finding import Finding, Matcher
from seamgate.processors.redaction.detect.names import DEEP_ENCODING, Rule
from seamgate.processors.redaction.detect.patterns import PatternSet
from seamgate.processors.redaction.detect.screen import Screen, every_place, join

# What is still encoded this many layers down is masked unread, which bounds the work.
MAX_LAYERS = 10

_FAMILIES = (tokens, private_keys, web, commands, positions, assignments, personal)
# The first two matchers open views, and find nothing themselves.
_ESCAPES, _BASE64 = range(2)
_DECODERS = (
    Matcher((views.ESCAPE_CUE,), lambda *_: ()),
    Matcher((views.BASE64_CUE,), lambda *_: (), whole=True),
)

Findings = dict[int, list[Finding]]


@dataclass(frozen=True, slots=True)
class Compiled:
    matchers: Sequence[Matcher]
    screen: Screen
    catalogue: Sequence[Rule]
    version: str


@cache
def compile_rules(cache_directory: Path, *, built_in: bool, provided: bool) -> Compiled:
    """The built-in rules and those the catalogue provides, shared by a process's detectors."""
    rules, provider_matchers = catalogue.load(cache_directory) if provided else ([], [])
    own = [matcher for family in _FAMILIES for matcher in family.MATCHERS if built_in]
    matchers = [*_DECODERS, *own, *provider_matchers]
    digest = hashlib.sha256(repr([matcher.cues for matcher in matchers]).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return Compiled(matchers, Screen(matchers, cache_directory), rules, digest.hexdigest()[:16])


@dataclass(frozen=True, slots=True)
class Search:
    compiled: Compiled
    patterns: PatternSet
    active: Set[str]
    screened: bool

    def run(self, texts: Sequence[bytes], joined: bytes, layers: int = MAX_LAYERS) -> Findings:
        found, opened = self._match(texts, joined)
        if not self.screened or self.patterns.may_match(joined):
            for index, text in enumerate(texts):
                for finding in self.patterns.find(text):
                    if finding.rule in self.active:
                        found[index].append(finding)
        if opened and layers:
            contents = [view.content for _, view in opened]
            for number, inner in self.run(contents, join(contents), layers - 1).items():
                index, view = opened[number]
                found[index] += view.locate(texts[index], inner)
        elif DEEP_ENCODING in self.active:
            for index, view in opened:
                found[index].append(Finding(view.start, view.end, DEEP_ENCODING))
        return found

    def _match(
        self, texts: Sequence[bytes], joined: bytes
    ) -> tuple[Findings, list[tuple[int, views.View]]]:
        """What the matchers find, and the views that are left to search."""
        matchers, active, screened = self.compiled.matchers, self.active, self.screened
        found: Findings = defaultdict(list)
        opened = []
        escaped: list[list[int]] = []
        for number, index, start, end in (
            self.compiled.screen.places(texts, joined) if screened else every_place(matchers, texts)
        ):
            if number == _ESCAPES:
                if not (screened or views.has_escape(texts[index], start, end)):
                    continue
                # Neighbouring lines share a view, as a secret may span them.
                if escaped and escaped[-1][0] == index and escaped[-1][2] + 1 == start:
                    escaped[-1][2] = end
                else:
                    escaped.append([index, start, end])
            elif number == _BASE64:
                opened += [(index, view) for view in views.base64_decoded(texts[index])]
            elif (matcher := matchers[number]).rule is None or matcher.rule in active:
                for finding in matcher.find(texts[index], start, end):
                    if finding.rule in active:
                        found[index].append(finding)
        opened += [(n, views.unescaped(texts[n], start, end)) for n, start, end in escaped]
        return found, opened
