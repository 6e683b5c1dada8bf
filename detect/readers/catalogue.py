"""Kingfisher's provider rules, run under our own prefilter.

Its scanner is made for repositories: it passes over a token that is followed by a comma, that
holds a word such as "false", or whose companion is missing. So only its patterns are taken, from
the installed package, and its validation and revocation are never touched.
"""

import json
import re
from collections.abc import Iterator
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import re2

from seamgate.detect.labels import place
from seamgate.detect.lexicon import data, listed
from seamgate.detect.names import RuleInfo, built_in
from seamgate.detect.prefilter import cached
from seamgate.detect.signs import WHOLE, Candidate, CandidateReader, Label

# A token that is a prefix and one run of characters, and the least and the most of those.
_PREFIXED = (
    r"(\A(?:\(\?i\))?\\b\((?!API)[\w-]{3,}[_-](?:\(\?i\))?\[[^\]]+\])\{([2-9]\d)(,\d*)?\}(?=\))"
)


def load(cache_directory: Path) -> tuple[list[RuleInfo], list[CandidateReader]]:
    """The catalogue's rules, and a reader for each."""
    path = cache_directory / f"catalogue-{metadata.version('kingfisher-secret-scanner')}"
    settings = data("providers")["catalogue"]
    replaced = tuple(listed(settings["replaced"]))
    rules, readers = [], []
    for entry in json.loads(cached(path, _read_kingfisher)):
        name = entry["id"].rpartition("/")[2].removeprefix("betterleaks.").replace(".", "-")
        if name in built_in() or (name.startswith(replaced) and name not in settings["kept"]):
            continue
        pattern = entry["pattern"]
        for ending in settings["narrow_endings"]:
            pattern = pattern.replace(ending, r"(?:[^\w-]|$)")
        pattern = re.sub(_PREFIXED, lambda m: f"{m[1]}{{12{m[3] or ',' + m[2]}}}", pattern)
        label = place("catalogue", name, "plausible label", f"It has the form of: {entry['name']}.")
        read = partial(_read, pattern, entry["betterleaks_secret_group"], label)
        rules.append(RuleInfo(name, "catalogue", entry["name"]))
        readers.append(CandidateReader((pattern,), read, name, reach=WHOLE))
    return rules, readers


def _read_kingfisher() -> bytes:
    # Imported late: it takes 40 MB, which a warm cache saves.
    import kingfisher_sdk

    rules = kingfisher_sdk.Rules(cache=False)
    details = [rules.detail(rule["id"]) for rule in rules.metadata()]
    kept = ("id", "name", "pattern", "betterleaks_secret_group")
    # Hidden rules find a secret's companions, such as host names, and a text has no path.
    usable = [rule for rule in details if rule["visible"] and not rule["path"]]
    return json.dumps([{key: rule[key] for key in kept} for rule in usable]).encode()


@cache
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(f"(?m){pattern}".encode(), options)


def _read(
    pattern: str, group: int | None, label: Label, text: bytes, start: int, end: int
) -> Iterator[Candidate]:
    lines, position = text[start:end], 0
    while match := _compiled(pattern).search(lines, position):
        spans = [match.span(group)] if group else map(match.span, range(1, match.re.groups + 1))
        first, position = next((span for span in spans if span[1] - span[0] > 9), match.span())
        # A group at the start of a longer match is a part of the token, and not the token.
        if match.end() - position > 2:
            first, position = match.span()
        facts = ("after a provider's name",) * (first - match.start() > 1)
        yield Candidate(label, start + first, start + position, start + match.start(), facts)
