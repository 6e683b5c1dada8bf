"""Users' own patterns and known values, searched together however many there are."""

import base64
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote_plus

import re2
from ahocorasick_rs import BytesAhoCorasick

from seamgate.detect.finding import Finding
from seamgate.detect.lexicon import end_of, regex
from seamgate.detect.names import KNOWN_VALUE

_SHORT = 6
_ANCHOR = r"(?<!\[)\^|\\\[\^|\$|\\[Az]"
# At any depth of escaping.
_JSON_STRING = r'[{\[:,]\s*+\\*+"(?=([^"]++)")'


def compile_pattern(pattern: str) -> Any:
    """Compile a user's pattern for matching UTF-8 bytes, in linear time."""
    try:
        return re2.compile(pattern.encode(), _options())
    except re2.error as error:
        # RE2 goes on to quote the pattern, which may spell out a secret.
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise ValueError(f"is not an RE2 pattern: {cause}") from None


def _options() -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, 64 << 20
    return options


class KnownValues:
    """Literal values, and the encodings of them that no view would undo."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        literals = {value.encode(errors="replace") for value in values if value}
        forms = literals | {quote_plus(literal).encode() for literal in literals}
        forms |= {base64.b64encode(literal) for literal in literals if len(literal) >= _SHORT}
        self._automaton = BytesAhoCorasick(sorted(forms)) if forms else None

    def may_match(self, joined: bytes) -> bool:
        return bool(self._automaton and self._automaton.find_matches_as_indexes(joined))

    def find(self, text: bytes) -> Iterator[Finding]:
        found = self._automaton and self._automaton.find_matches_as_indexes(text, overlapping=True)
        for _, start, end in found or ():
            # A short value would turn up inside every other word, so it must stand alone.
            is_short_word = end - start < _SHORT and text[start:end].isalnum()
            if not is_short_word or end_of(r"\b\w+", text, start, end + 1) == end:
                yield Finding(start, end, KNOWN_VALUE)


class PatternSet:
    """Named RE2 patterns. A group named `secret` narrows what a pattern reports."""

    def __init__(self, patterns: Collection[tuple[str, str]]) -> None:
        self._patterns = []
        self._set = re2.Set.SearchSet(_options())
        for name, pattern in patterns:
            try:
                compiled = compile_pattern(pattern)
            except ValueError as error:
                raise ValueError(f"the pattern of rule {name!r} {error}") from None
            self._patterns.append((name, compiled, compiled.groupindex.get(b"secret", 0)))
            self._set.Add(pattern.encode())
        # A set that runs out of memory reports no match. This pattern tells the two apart.
        self._set.Add(b"")
        self._set.Compile()
        self._is_anchored = any(re.search(_ANCHOR, pattern) for _, pattern in patterns)

    def may_match(self, joined: bytes) -> bool:
        """Whether any of the texts that were joined could hold a match."""
        return bool(self._patterns) and (self._is_anchored or bool(self._matching(joined)))

    def find(self, text: bytes) -> Iterator[Finding]:
        yield from self._find(text, 0)
        # An anchor means the edge of a value, and a JSON document holds many.
        if self._is_anchored and text.startswith((b"{", b"[")):
            for string in regex(_JSON_STRING).finditer(text):
                yield from self._find(string[1].rstrip(b"\\"), string.start(1))

    def _find(self, text: bytes, offset: int) -> Iterator[Finding]:
        for number in self._matching(text):
            name, compiled, group = self._patterns[number]
            for match in compiled.finditer(text):
                start, end = match.span(group)
                if start < end:
                    yield Finding(offset + start, offset + end, name)

    def _matching(self, text: bytes) -> Sequence[int]:
        numbers = self._set.Match(text)
        return sorted(numbers)[:-1] if numbers else range(len(self._patterns))
