"""What a name such as `DB_PASSWORD`, `x-api-key` or `密码` says of its value."""

from functools import cache, lru_cache
from typing import Any

from seamgate.detect.finding import Sign
from seamgate.detect.lexicon import data, listed, regex, terms
from seamgate.detect.shapes import is_jumbled, words
from seamgate.detect.signs import Label, sign

LONGEST_NAME = 120


@cache
def _entries() -> dict[bytes, dict[str, Any]]:
    labels = data("lexicon")["label"]
    return {w.replace("_", "").encode(): each for each in labels for w in listed(each["words"])}


@cache
def _endings() -> tuple[bytes, ...]:
    """How the last part of any label's word ends."""
    labels = data("lexicon")["label"]
    return tuple({w.split("_")[-1].encode() for each in labels for w in listed(each["words"])})


@lru_cache(maxsize=4096)
def place(name: str, rule: str, strength: str, description: str, word: bytes = b"") -> Label:
    """A place that marks a value as a label would, such as a tool's flag."""
    weight, facts = sign(strength).weight, frozenset({name, rule, strength, "strong"})
    return Label(word, rule, (Sign(name, weight, description),), weight, facts)


@lru_cache(maxsize=4096)
def label_of(name: bytes) -> Label | None:
    """The strongest reading of a name, or None if it holds no label's word."""
    if is_jumbled(name):
        return None  # Chance spelled the word.
    parts = words(name)
    if foreign := not name.isascii() and regex(r"({foreign})(?:明文|值)?\d*\Z").search(
        name.lower()
    ):
        parts = [foreign[1].replace(b" ", b"")]
    ends = [end for end, part in enumerate(parts, 1) if part.endswith(_endings())]
    readings = [_reading(name, parts, end) for end in reversed(ends)]
    return max(filter(None, readings), key=lambda label: label.weight, default=None)


def _word(parts: list[bytes]) -> tuple[dict[str, Any] | None, list[bytes]]:
    """The entry of the label that these parts end with, and the parts before its word."""
    entries = _entries()
    for start in range(max(len(parts) - 3, 0), len(parts)):
        if entry := entries.get(b"".join(parts[start:])):
            return entry, parts[:start]
    # Words run together, as in "dbpassword" and "smtppass".
    *ahead, last = parts
    for split in range(1, len(last)):
        entry = entries.get(last[split:])
        owners = () if entry and "other_stems" in entry["groups"] else terms("owners", "issuers")
        if entry and (entry.get("glued") or last[:split] in owners):
            return entry, [*ahead, last[:split]]
    return None, []


def _reading(name: bytes, parts: list[bytes], end: int) -> Label | None:
    """The label whose word ends with the part before `end`."""
    entry, ahead = _word(parts[:end])
    if not entry:
        return None
    rule, strength, previous = entry["rule"], entry["strength"], b"".join(ahead[-1:])
    rest = [part for part in parts[end:] if not part.isdigit() and part not in terms("variants")]
    is_sure, is_faint = strength == "sure label", strength == "faint label"
    is_owned = previous in terms("owners" if rule == "password" else "issuers")
    is_harmless = rule != "password" and (
        previous in terms("harmless")
        or (is_faint and previous in terms("harmless_keys"))
        or b"".join(ahead[-2:]) in terms("harmless")
    )
    holding = {
        "names its owner": is_owned and not is_sure,
        "qualified": is_faint and previous.isalpha(),
        "a secret's name": is_harmless and is_sure,
        "no credential": is_harmless and not is_sure,
        "a credential's id": not terms("ids").isdisjoint(rest),
        "about a credential": not terms("aspects").isdisjoint(rest),
        "label inside a name": bool(rest),
        "question": bool(ahead) and ahead[0] in terms("questions") and b" " not in name,
    }
    signs = (sign(strength), *(sign(each) for each, holds in holding.items() if holds))
    tier = next(each for each in ("strong", "weak", "faint") if f"{each}_stems" in entry["groups"])
    facts = {rule, tier, *entry["groups"], *(each.name for each in signs)}
    facts.update(["names its owner"] * is_owned, ["in capitals"] * name.isupper())
    return Label(name, rule, signs, sum(each.weight for each in signs), frozenset(facts))


def key_label(key: bytes) -> Label | None:
    """The label of a map's key or a table's column, where `key` alone is too common to count."""
    return _key_label(key) if len(key) <= LONGEST_NAME else None


@lru_cache(maxsize=4096)
def _key_label(key: bytes) -> Label | None:
    if key.lower().endswith(b"cookie"):
        return place("cookie", "cookie", "plausible label", "It is a cookie.", key)
    label = label_of(key) if regex("{stems}").search(key.lower()) else None
    return label if label and label.weight > sign("faint label").weight else None
