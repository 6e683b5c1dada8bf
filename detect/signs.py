"""Weighs a candidate by the table in `data/signs.toml`."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from seamgate.detect.finding import THRESHOLD, Finding, Sign, Verdict
from seamgate.detect.lexicon import data, end_of, regex, terms
from seamgate.detect.shapes import SAMPLE, is_wordy, shape_of, words

WHOLE = 1 << 30
"""A reader's `reach` or `lines`, if it has no limit."""

FOUND, TOKEN = 1, 2
"""Marks on what is found so far: anything, or a provider's token that is a whole word."""

_CONTEXT, _JUST_BEFORE = 100, 8


class Label(Struct, frozen=True, gc=False):
    """What a name such as `DB_PASSWORD`, or a place such as a tool's flag, says of a value."""

    name: bytes
    rule: str
    signs: tuple[Sign, ...]
    weight: int
    facts: frozenset[str]


class Candidate(Struct, gc=False):
    """A value that a reader proposes."""

    label: Label
    start: int
    end: int
    origin: int
    """Where the label, the flag or the like begins."""
    facts: tuple[str, ...] = ()
    """What else the reader saw, for the `when` and `unless` of signs."""
    score: int | None = None
    """Once it is weighed: its score, as far as it took to tell whether it is masked."""


class CandidateReader(NamedTuple):
    """A way to find candidates, and the cues that make a place worth reading.

    `read(text, start, end)` proposes what it sees between two places, and may read on beyond them.
    Wherever a proposal would be masked, a cue must end on that line, within `reach` bytes.
    """

    cues: tuple[str, ...]
    read: Callable[[bytes, int, int], Iterable[Candidate | Finding]]
    rule: str | None = None
    """The one rule that it reports, if so, which lets it rest while that rule is off."""
    reach: int = 400
    lines: int = 0
    """If not 0, it reads this many lines above and below a cue too, without their margins."""
    ahead: bool = True
    """Whether it needs what follows a cue on its line to see where a candidate starts."""
    yields_to: int = 0
    """If not 0, it passes over what is marked as high as this: `FOUND` or `TOKEN`."""


_Matcher = Callable[[bytes], object]
_Part = Callable[[bytes, Candidate], bytes]

# What a row can match besides the value, the quickest first. All but `after` match up to their end.
_PARTS: dict[str, _Part] = {
    "after": lambda text, it: text[it.end : it.end + _CONTEXT],
    "lead": lambda text, it: text[max(it.origin, it.start - SAMPLE) : it.start],
    "just_before": lambda text, it: text[max(it.origin - _JUST_BEFORE, 0) : it.origin],
    "before": lambda text, it: text[max(it.origin - _CONTEXT, 0) : it.origin].rpartition(b"\n")[2],
    "above": lambda text, it: text[max(it.origin - _CONTEXT, 0) : it.origin],
}


class _Row(Struct, frozen=True):
    """A row of the table that has conditions."""

    sign: Sign
    when: list[set[str]]
    unless: set[str]
    value: _Matcher | None
    context: list[tuple[_Part, _Matcher]]
    test: Callable[[bytes, bytes], bool] | None
    hope: int = 0
    """The most that this row and the later ones can add."""


@cache
def sign(name: str) -> Sign:
    row = data("signs")[name]
    return Sign(name, row["weight"], row["description"])


def is_masked(text: bytes, candidate: Candidate) -> bool:
    if candidate.score is None:
        candidate.score = _weigh(text, candidate, THRESHOLD)[0]
    return candidate.score >= THRESHOLD


def explain(text: bytes, candidate: Candidate) -> Verdict:
    label, (_, shape, applied) = candidate.label, _weigh(text, candidate, -WHOLE)
    signs = (*label.signs, *map(sign, filter(None, [shape, *applied])))
    name = label.name.decode(errors="replace")
    return Verdict(candidate.start, candidate.end, label.rule, signs, name)


def masked(text: bytes, candidates: Iterable[Candidate]) -> list[Finding]:
    return [Finding(it.start, it.end, it.label.rule) for it in candidates if is_masked(text, it)]


def _weigh(text: bytes, candidate: Candidate, goal: int) -> tuple[int, str, list[str]]:
    """The score, the shape and the rows that apply. It stops once the goal is out of reach."""
    label, value = (
        candidate.label,
        text[candidate.start : min(candidate.end, candidate.start + SAMPLE)],
    )
    shape = "" if "certain" in label.facts else shape_of(value)
    score, rows = _plan(label.facts, candidate.facts, shape, label.weight)
    applied: list[str] = []
    for row in rows:
        if score + row.hope < goal:
            break
        if (
            (applied and not row.unless.isdisjoint(applied))
            or (row.when and any(choice.isdisjoint(applied) for choice in row.when))
            or (row.value and not row.value(value))
        ):
            continue
        for part, matches in row.context:
            if not matches(part(text, candidate)):
                break
        else:
            if not row.test or row.test(value, label.name):
                applied.append(row.sign.name)
                score += row.sign.weight
    return score, shape, applied


@cache
def _table() -> list[tuple[str, _Row]]:
    """The rows with conditions, each with the rule that it is `on`, if any."""
    rows = []
    for name, row in data("signs").items():
        context = [(_PARTS[part], _matcher(part, row[part])) for part in _PARTS if part in row]
        value = regex(row["value"]).match if "value" in row else None
        when = [set(choice.split("|")) for choice in row.get("when", ())]
        if when or value or context or name in _TESTS:
            unless, test = set(row.get("unless", ())), _TESTS.get(name)
            rows.append((row.get("on", ""), _Row(sign(name), when, unless, value, context, test)))
    return rows


def _matcher(part: str, pattern: str) -> _Matcher:
    return regex(pattern).match if part == "after" else regex(rf"(?:{pattern})\Z").search


@lru_cache(maxsize=2048)
def _plan(
    known: frozenset[str], seen: tuple[str, ...], shape: str, score: int
) -> tuple[int, list[_Row]]:
    """The score with the shape's, and the rows that can bear on it, less the conditions met."""
    facts = {*known, *seen, shape, *data("signs").get(shape, {}).get("is", ())}
    rows: dict[str, _Row] = {}
    for rule, row in _table():
        if (not rule if shape else rule in known) and facts.isdisjoint(row.unless):
            when = [choice & rows.keys() for choice in row.when if facts.isdisjoint(choice)]
            if all(when):
                rows[row.sign.name] = replace(row, when=when, unless=row.unless & rows.keys())
    score += sign(shape).weight if shape else 0
    # A value that falls short is settled soonest by the rows that could help it.
    first = _with_conditions(rows, lambda weight: weight > 0) if score < THRESHOLD else {}
    ordered = list((first | _with_conditions(rows, bool)).values())
    hopes = [*accumulate(max(row.sign.weight, 0) for row in reversed(ordered))][::-1]
    return score, [replace(row, hope=hope) for row, hope in zip(ordered, hopes, strict=True)]


def _with_conditions(rows: dict[str, _Row], is_wanted: Callable[[int], bool]) -> dict[str, _Row]:
    """The rows of some weights, and those that they depend on."""
    needed = set[str]()
    for name, row in reversed(rows.items()):
        if is_wanted(row.sign.weight) or name in needed:
            needed.update([name], row.unless, *row.when)
    return {name: row for name, row in rows.items() if name in needed}


def _is_placeholder(value: bytes, _label: bytes = b"") -> bool:
    """Whether all of a value is a stand-in. A word such as "example" inside it exempts nothing."""
    visible, masks = regex("{mask}").subn(b" ", value)
    if masks and len(visible) * 2 <= len(value) + 4 and all(len(p) < 6 for p in visible.split()):
        return True
    parts = words(visible)
    if terms("stock", "credentials", "requests").issuperset(parts):
        # People do choose "my-secret-pw" and "Password!", but not "your-secret-pw".
        is_chosen = b"secret" in parts and parts[-1].startswith(b"p") and value.islower()
        is_chosen = is_chosen or bool(regex("[A-Za-z][!@#$%^&]").search(visible))
        return not is_chosen or not terms("requests").isdisjoint(parts)
    if parts[-1].isdigit() and terms("stock", "credentials").isdisjoint(parts[1:]):
        return False
    asks = len(parts) > 1 and not terms("requests").isdisjoint((*parts[:2], parts[-1]))
    return (
        asks
        and len(parts) <= 1 + len(value) / 3
        and all(part.isalpha() or len(part) < 4 for part in parts)
    )


def _is_variable(value: bytes, _label: bytes = b"") -> bool:
    parts = words(value)
    is_named = not terms("variables", "credentials").isdisjoint(parts)
    return len(value) < 4 or (is_named and terms("boasts").isdisjoint(parts))


def _is_expression(value: bytes, _label: bytes) -> bool:
    """Whether the name before a bracket is one that a programmer would give."""
    head = value[end_of(r"\W*", value) : end_of(r"\W*[\w$.:>?!-]*", value)]
    return (
        is_wordy(head) or (value.islower() and len(head) < 12) or (head.islower() and len(head) > 3)
    )


def _repeats_label(value: bytes, label: bytes) -> bool:
    parts, named = words(value), words(label)
    return len(named) > 1 and (b"".join(named[-2:]) in b"".join(parts) or parts == named[-1:])


def _is_message(value: bytes, _label: bytes) -> bool:
    """A message names a password, or says what is wanted of it. A passphrase seldom does."""
    spaced = value.lower().split()
    telling = sum(word.strip(b".,:;!?()'\"") in terms("messages") for word in spaced)
    return telling > any(len(word) > 3 and shape_of(word) == "mixed" for word in spaced)


# What no pattern can say of these rows.
_TESTS: dict[str, Callable[[bytes, bytes], bool]] = {
    "placeholder": _is_placeholder,
    "variable": _is_variable,
    "call or index": _is_expression,
    "path": lambda value, _label: value.islower() or is_wordy(value),
    "repeats its label": _repeats_label,
    "message": _is_message,
    "words in a token's place": lambda value, _label: is_wordy(value),
    "words after a short prefix": lambda value, _label: is_wordy(value),
}
