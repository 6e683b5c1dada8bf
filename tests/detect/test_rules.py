"""The examples and counterexamples that stand beside the rules in `detect/data`."""

from random import Random

import pytest

from bench.corpus.cases import case_of
from bench.corpus.score import findings, is_caught
from seamgate.detect.detector import Detector
from seamgate.detect.lexicon import data, listed
from seamgate.detect.names import built_in
from tests.support import secrets

TABLES = {
    "lexicon": "label",
    "links": "link",
    "forms": "form",
    "personal": "form",
    "tools": "tool",
    "providers": "provider",
}
ENTRIES = [entry for file, table in TABLES.items() for entry in data(file)[table]]


def examples(entry):
    if "prefixes" not in entry:
        return entry["examples"]
    body = secrets.chars(max(entry["shortest"], 24))
    return [*entry.get("examples", []), *(f"use ‹={p}{body}›," for p in listed(entry["prefixes"]))]


@pytest.fixture(scope="module")
def detectors(detector):
    """The default rules, and for each other rule, those and it."""
    others = [name for name, rule in built_in().items() if not rule.default]
    return {None: detector} | {name: Detector(enabled=frozenset({name})) for name in others}


def scanned(detectors, entry, templates):
    detector = detectors.get(entry.get("rule"), detectors[None])
    return findings(detector, [case_of(template, Random(0)) for template in templates])


def test_each_example_is_masked_by_its_rule(detectors):
    missed = [
        case.text
        for entry in ENTRIES
        for case, found in scanned(detectors, entry, examples(entry))
        if not case.secrets
        or not is_caught(case, found)
        or ("prefixes" in entry and found[0].rule != entry["rule"])
    ]
    assert missed == []


def test_each_counterexample_stays(detectors):
    spoiled = [
        case.text
        for entry in ENTRIES
        for case, found in scanned(detectors, entry, entry.get("counterexamples", []))
        if found
    ]
    assert spoiled == []


def test_an_example_is_found_wherever_it_lies_among_the_prefilters_blocks(detector):
    """Hyperscan reads 16 to 64 bytes at a time, and has had faults at the edges of those."""
    default = [entry for entry in ENTRIES if built_in()[entry.get("rule", "secret")].default]
    texts = [case_of(examples(entry)[0], Random(0)).text for entry in default]
    expected = detector.scan(texts)
    for shift in range(1, 64):
        found = detector.scan([b" " * shift, *texts])
        assert {index - 1: each for index, each in found.items()} == expected


def test_the_data_has_no_misspelt_key():
    known = {"examples", "counterexamples", "rule", "name", "description", "strength", "pattern"}
    known |= {"groups", "glued", "words", "wraps", "needs", "value", "cue", "checks", "lines"}
    known |= {"also_after", "reach", "last_resort"}
    known |= {"names", "flags", "joined_flags", "position", "after_user", "until"}
    known |= {"prefixes", "symbols", "shortest", "inside_words"}
    assert {key for entry in ENTRIES for key in entry} <= known
    assert {entry["rule"] for entry in ENTRIES if "rule" in entry} <= built_in().keys()


def test_no_cue_matches_everywhere(detectors):
    """Hyperscan replaces a pattern that is too large for it by one that always matches."""
    prose = b"\nthe quick brown fox jumps over the lazy dog\n"
    for _, prefilter in detectors["phone"]._search.groups:
        assert prefilter.scan(prose) == {}
