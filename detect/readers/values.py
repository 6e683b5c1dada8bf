"""Reads the value at a place, and follows it into a variable or on to its other parts."""

from collections.abc import Iterator

from msgspec import Struct

from seamgate.detect.lexicon import end_of, regex
from seamgate.detect.signs import Candidate, Label, is_masked

_QUOTED = r"""{literal_prefix}(?:"{3}([^"\n]++)"{3}|'{3}([^'\n]++)'{3}|"((?:[^"\\\n]++|\\.)*+)"
    |'((?:[^'"\\\n]++|\\.|''(?=\w)|"(?![,:\]}]))*+)'|`([^`"\n]*+)`
    |(?:“|‘|「|【)([^"\n]{1,200}?)(?:”|’|」|】))"""
# A literal that was cut short, or that goes on in the next line, has no closing quote.
_LEFT_OPEN = r"""["']{1,3}(?=[A-Za-z0-9])|{literal_prefix}["'](?=[A-Za-z0-9][^\s"']{0,200}+\r?$)"""
# Most values are a word that none of the other patterns can read differently.
_WORD = r"""(?!new |byte )[\w+/@$!#%*-]++(?:\.[\w-]++)*+=*+(?![^\x00-\x20])"""
# A comma, a semicolon or an ampersand ends a bare value only before a space or another name.
_BARE = r"""(?:[^\x00-\x20\x7f"'`\\<,;&\xe2-\xef]++|\\(?=[^\s"'\\/nrtux0e])
    |(?<=[^\s=:(\[])["'`](?=[A-Za-z0-9])|<(?!/|br\b)
    |(?!&(?:quot|apos|amp|lt|gt|\#\w{2,3});)[,;&](?![\x00-\x20"'`\\&\xe3\xef]|\Z
    |(?:[A-Za-z][a-z_]{2}|[A-Z_]{3}|id|db)[\w .-]{0,30}[=:]))++"""
_CLOSERS = {ord(")"): b"(", ord("]"): b"[", ord("}"): b"{", ord(">"): b"<"}
# Another item of a list, what a plan changes the value to, or the rest of a long literal.
_NEXT_PART = r"""["'](?: [-=]> | ?[+.] ?|(?: ?[+.&\\])?{break}(?:[+.] ?)?)(?={opening})
    |(?P<wrap>\\?\r?\n{margin}[ \t]*+(?=[\w+/=.-]++["']))"""
_NEXT_ITEM = r"""["'],(?:{break}| *)(?={opening})|["']?[ \t]*\r?\n[ \t]*- (?![\w-]+:)"""
_LONGEST_WORD, _LONGEST_VARIABLE, _VARIABLE_REACH = 160, 30, 2000


class ValueSpan(Struct, frozen=True, gc=False):
    start: int
    end: int
    kind: str
    """The fact that says how it is written: `quoted` or `bare`."""


def read_value(text: bytes, start: int) -> ValueSpan | None:
    """The literal or the bare word at `start`."""
    if plain := regex(_WORD).match(text, start):
        return ValueSpan(start, plain.end(), "bare")
    if quoted := regex(_QUOTED).match(text, start):
        first, last = quoted.span(quoted.lastindex or 0)
        return ValueSpan(first, last, "quoted") if first < last else None
    if listed := regex("{byte_list_opening}({byte_list})").match(text, start):
        return ValueSpan(*listed.span(1), "quoted")
    if opening := regex(_LEFT_OPEN).match(text, start):
        start = opening.end()
    if not (bare := regex(_BARE).match(text, start, start + _LONGEST_WORD)):
        return None
    word = bare[0]
    if word.count(b"=") + word.count(b":") > 6:
        return None  # A chain of labels, each of which is read in its turn.
    if len(word) == _LONGEST_WORD:
        word = text[start : end_of(_BARE, text, start)]
    end = len(word := word.rstrip(b".:"))
    if end and word[-1] in _CLOSERS:
        surplus = {char: word.count(char) - word.count(pair) for char, pair in _CLOSERS.items()}
        while end and surplus.get(word[end - 1], 0) > 0:
            surplus[word[end - 1]] -= 1
            end -= 1
    return ValueSpan(start, start + end, "bare") if end else None


def proposals(
    text: bytes, label: Label, value: ValueSpan, origin: int, *facts: str
) -> Iterator[Candidate]:
    """A value as a candidate, and the other values that stand or fall with it."""
    yield (candidate := Candidate(label, value.start, value.end, origin, (value.kind, *facts)))
    is_in_code = value.kind == "bare" and "assignment" in facts and "strong" in label.facts
    if text[value.start] in b"${" or (is_in_code and value.end - value.start <= _LONGEST_VARIABLE):
        yield from _through_variable(text, label, value)
    if "list" not in facts and text[value.start - 1] not in b"\"'":
        return
    gap = regex(_NEXT_ITEM if "list" in facts else _NEXT_PART)
    while (between := gap.match(text, candidate.end)) and is_masked(text, candidate):
        if between.lastgroup == "wrap" and text[candidate.start - 1] not in b"\"'":
            return
        if not (following := read_value(text, between.end())):
            return
        known = ("quoted", "list" if "list" in facts else "continuation")
        yield (
            candidate := Candidate(label, following.start, following.end, following.start, known)
        )


def _through_variable(text: bytes, label: Label, value: ValueSpan) -> Iterator[Candidate]:
    """The value that was last given to the variable, if this value is one."""
    if not (variable := regex(r"\$?\{?(\w{1,30})\}?").fullmatch(text, value.start, value.end)):
        return
    low = max(value.start - _VARIABLE_REACH, 0)
    at = max(text.rfind(variable[1] + link, low, value.start) for link in (b"=", b" = "))
    assignment = regex(r"(?<![\w.-])\w+ ?= ?").match(text, at) if at >= 0 else None
    if assignment and (given := read_value(text, assignment.end())):
        in_code = () if text[value.start] in b"${" else ("variable in code",)
        facts = (given.kind, "variable's value", *in_code)
        yield Candidate(label, given.start, given.end, at, facts)
