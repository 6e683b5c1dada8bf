"""The files in `data/`, and patterns that refer to their words and fragments as `{name}`."""

import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).with_name("data")

_MOST_WORDS = 30
_Join = Callable[[list[str]], str]


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text("utf-8"))


def listed(entry: str | list[str]) -> list[str]:
    """A list in a data file, which may be written as one string of words."""
    return entry.split() if isinstance(entry, str) else entry


@cache
def terms(*names: str) -> frozenset[bytes]:
    """The words of some of the lexicon's lists."""
    lists = data("lexicon")["words"]
    return frozenset(word.encode() for name in names for word in listed(lists[name]))


def is_ordinary(word: bytes) -> bool:
    """Whether masking a word wherever it stands would shred ordinary text."""
    return word.isalpha() and word.lower() in _ordinary_words()


@cache
def _ordinary_words() -> frozenset[bytes]:
    return frozenset(data("ordinary_words")["words"].encode().split())


def any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of some literal words."""
    ordered = sorted(set(words), key=lambda word: (-len(word), word))
    return f"(?:{'|'.join(map(re.escape, ordered))})"


def branching(words: Iterable[str]) -> str:
    """The same with shared beginnings written once: quicker in `re`, and slower in Hyperscan."""
    rests = defaultdict(list)
    for word in sorted(set(words), reverse=True):
        rests[word[:1]].append(word[1:])
    choices = (
        re.escape(first) + (branching(rest) if len(rest) > 1 else re.escape(rest[0]))
        for first, rest in rests.items()
    )
    return f"(?:{'|'.join(choices)})"


def _stems(group: str, join: _Join) -> str:
    """A pattern for the ends of a group of labels. What finds "key" finds "api_key" too."""
    labels = [label for label in data("lexicon")["label"] if group in label["groups"]]
    words = {word for label in labels for word in listed(label["words"])}
    if not words:
        raise KeyError(f"the lexicon has nothing named {group!r}")
    kept = [word for word in words if not word.isascii() or not word.endswith((*words - {word},))]
    return join(kept).replace("_", "[ _.-]?")


def expand(pattern: str, join: _Join = any_of) -> str:
    """A pattern with each `{name}` written out. A long one may be laid out on several lines."""
    one_line = re.sub(r"\n *", "", pattern)
    return re.sub(r"(?<!\\)\{([a-z_]+)\}", lambda name: _written_out(name[1], join), one_line)


@cache
def _written_out(name: str, join: _Join) -> str:
    lexicon = data("lexicon")
    if name in lexicon["fragments"]:
        return f"(?:{expand(lexicon['fragments'][name], join)})"
    return join(listed(lexicon["words"][name])) if name in lexicon["words"] else _stems(name, join)


def cues(pattern: str) -> list[str]:
    """A pattern for Hyperscan, in parts if it starts with more words than that can look for."""
    # Each line may start with any margin.
    pattern = pattern.replace("{newline}", r"\r?\n[^\n]*")
    first = re.match(r"\(\?i:\{(\w+)\}\)", pattern)
    if not (words := first and listed(data("lexicon")["words"].get(first[1], ""))):
        return [expand(pattern)]
    parts = (any_of(words[at : at + _MOST_WORDS]) for at in range(0, len(words), _MOST_WORDS))
    return [f"(?i:{part}){expand(pattern.partition(')')[2])}" for part in parts]


@cache
def regex(pattern: str) -> re.Pattern[bytes]:
    """A pattern for UTF-8 bytes, compiled on first use. Outside ASCII, use no classes."""
    spelled = re.sub(r"\\.|\[(?:\\.|[^\\\]])+\]", _spelled_out, expand(pattern, branching))
    return re.compile(spelled.encode(), re.MULTILINE)


def _spelled_out(piece: re.Match[str]) -> str:
    """A class with ranges in place of names, which `re` tests twice as quickly."""
    ranges = {r"\w": "A-Za-z0-9_", r"\d": "0-9"} if piece[0][0] == "[" else {}
    return re.sub(r"\\.", lambda escape: ranges.get(escape[0], escape[0]), piece[0])


def end_of(pattern: str, text: bytes, start: int = 0, limit: int = sys.maxsize) -> int:
    """Where a match from `start` ends, or `start` if there is none."""
    match = regex(pattern).match(text, start, limit)
    return match.end() if match else start
