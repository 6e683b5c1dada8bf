"""Tokens known by a prefix in `data/providers.toml`, whole or cut short."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from seamgate.detect.labels import place
from seamgate.detect.lexicon import any_of, branching, data, listed, regex
from seamgate.detect.signs import Candidate, CandidateReader, Label

# Some tools cut out a token's middle and keep its end.
_ELIDED = r"(?:(?:\.\.\.|…)[\w-]{3,}+)?"
_SHORT_PREFIX, _WHOLE, _REACH = 4, 20, 100


def readers() -> list[CandidateReader]:
    cues = [
        cue
        for each in data("providers")["provider"]
        for prefixes in [any_of(listed(each["prefixes"]))]
        for cue in (
            rf"[^A-Za-z0-9]{prefixes}{_body(each)}{{{each['shortest']}}}",
            *([f"{prefixes}{_body(each)}{{{_WHOLE}}}"] if each.get("inside_words") else []),
        )
    ]
    return [CandidateReader(tuple(cues), _read, reach=_REACH, ahead=False)]


def _body(provider: dict[str, Any]) -> str:
    return f"[A-Za-z0-9{provider.get('symbols', '')}]"


@cache
def _providers() -> tuple[str, dict[bytes, tuple[Label, str, bool]]]:
    """A pattern for every prefix, and for each one its label, its body and `inside_words`."""
    by_prefix = {}
    for each in data("providers")["provider"]:
        for prefix in listed(each["prefixes"]):
            is_short = len(prefix) <= _SHORT_PREFIX and not each.get("inside_words")
            name = "short prefix" if is_short else "prefix"
            label = place(name, each["rule"], "likely label", f"It starts with {prefix}.")
            body = f"({_body(each)}{{{each['shortest']},}}+){_ELIDED}"
            by_prefix[prefix.encode()] = label, body, each.get("inside_words", False)
    return branching(prefix.decode() for prefix in by_prefix), by_prefix


def _read(text: bytes, start: int, end: int) -> Iterator[Candidate]:
    prefixes, by_prefix = _providers()
    while prefix := regex(prefixes).search(text, start, end):
        first, start = prefix.start(), prefix.start() + 1
        label, pattern, inside_words = by_prefix[prefix[0]]
        starts_word = not text[first - 1 : first].isalnum()
        body = (starts_word or inside_words) and regex(pattern).match(text, prefix.end())
        if body and (starts_word or len(body[1]) >= _WHOLE):
            start = prefix.end() + len(body[0].rstrip(b"."))
            facts = ("token",) if starts_word else ("token", "inside a word")
            yield Candidate(label, prefix.end(), start, first, facts)
