"""Runs the rules over texts, and again over each decoded view of them."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass

from seamgate.processors.redaction.detect.finding import Finding, Matcher
from seamgate.processors.redaction.detect.names import DEEP_ENCODING
from seamgate.processors.redaction.detect.patterns import PatternSet
from seamgate.processors.redaction.detect.screen import Screen, Texts
from seamgate.processors.redaction.detect.views import Encoding, encoded_places, open_views

# What is still encoded this many layers down is masked unread, which bounds the work.
MAX_LAYERS = 10

Findings = dict[int, list[Finding]]


@dataclass(frozen=True, slots=True)
class Search:
    encodings: Screen[Encoding]
    screens: Sequence[Screen[Matcher]]
    patterns: PatternSet
    active: Set[str]
    screened: bool

    def run(self, texts: Texts, layers: int = MAX_LAYERS) -> Findings:
        found = self._as_they_stand(texts)
        places = self.encodings.places(texts) if self.screened else encoded_places(texts.each)
        opened = open_views(texts.each, places)
        if opened and layers:
            contents = Texts([view.content for _, view in opened])
            for number, inner in self.run(contents, layers - 1).items():
                index, view = opened[number]
                found[index] += view.locate(texts.each[index], inner)
        elif DEEP_ENCODING in self.active:
            for index, view in opened:
                found[index].append(Finding(view.start, view.end, DEEP_ENCODING))
        return found

    def _as_they_stand(self, texts: Texts) -> Findings:
        found: Findings = defaultdict(list)
        active = self.active
        for screen in self.screens:
            places = screen.places(texts) if self.screened else screen.every_place(texts)
            for matcher, index, start, end in places:
                if matcher.rule is None or matcher.rule in active:
                    for finding in matcher.find(texts.each[index], start, end):
                        if finding.rule in active:
                            found[index].append(finding)
        if not self.screened or self.patterns.may_match(texts.joined):
            for index, text in enumerate(texts.each):
                for finding in self.patterns.find(text):
                    if finding.rule in active:
                        found[index].append(finding)
        return found
