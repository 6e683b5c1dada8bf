"""Values known by a pattern around them or by their own, as `data/forms.toml` lists them."""

import binascii
import ipaddress
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from seamgate.detect.labels import place
from seamgate.detect.lexicon import data, listed, regex
from seamgate.detect.readers.values import ValueSpan, proposals, read_value
from seamgate.detect.signs import FOUND, Candidate, CandidateReader, Label


def readers() -> list[CandidateReader]:
    return [_reader(form) for name in ("forms", "personal") for form in data(name)["form"]]


def _reader(form: dict[str, Any]) -> CandidateReader:
    label = place(form["name"], form["rule"], form["strength"], form["description"])
    read = partial(_read, form["pattern"], label, listed(form.get("checks", [])))
    cues = form.get("cue", form["pattern"])
    return CandidateReader(
        tuple([cues] if isinstance(cues, str) else cues),
        read,
        form["rule"],
        form.get("reach", 400),
        form.get("lines", 0),
        yields_to=FOUND if form.get("last_resort") else 0,
    )


def _read(
    pattern: str, label: Label, checks: list[str], text: bytes, start: int, end: int
) -> Iterator[Candidate]:
    """The value is the pattern's last group that matched, or else what follows the pattern."""
    compiled, is_certain = regex(pattern), "certain" in label.facts
    while start < end and (match := compiled.search(text, start, end)):
        if match.end() == end:
            match = compiled.match(text, match.start()) or match
        start = max(match.end(), match.start() + 1)
        if not match.lastindex:
            value = read_value(text, match.end())
        else:
            first, last = match.span(match.lastindex)
            value = ValueSpan(first, last, "quoted" if text[first - 1] in b"\"'`" else "bare")
        if value and checks:
            value = _checked(text, value, checks)
        if not value or value.start == value.end:
            continue
        if is_certain:
            yield Candidate(label, value.start, value.end, match.start())
        else:
            yield from proposals(text, label, value, match.start())


def _checked(text: bytes, value: ValueSpan, checks: list[str]) -> ValueSpan | None:
    """The value, if it passes a check. Its last group may be the next word, so it may go."""
    for end in (value.end, text.rfind(b" ", value.start, value.end)):
        if end > value.start and any(_passes(check, text[value.start : end]) for check in checks):
            return ValueSpan(value.start, end, value.kind)
    return None


def _passes(check: str, value: bytes) -> bool:
    """A check is one of those below, or a module of python-stdnum."""
    number = value.decode(errors="replace")
    if check in _CHECKS:
        return _CHECKS[check](number)
    return bool(import_module(f"stdnum.{check}").is_valid(number.replace(".", "")))


def is_card(number: str) -> bool:
    digits = number.encode().translate(None, b" -")
    return regex("{card}").fullmatch(digits) is not None and _passes("luhn", digits)


def _is_iban(number: str) -> bool:
    # A country's own checks would pass over made-up accounts, which people take for real ones.
    return bool(import_module("stdnum.iban").is_valid(number, check_country=False))


def _is_ip_address(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return not (parsed.is_loopback or parsed.is_unspecified)


def _is_phone(number: str, *, in_use: bool = True) -> bool:
    import phonenumbers

    test = phonenumbers.is_valid_number if in_use else phonenumbers.is_possible_number
    for region in listed(data("lexicon")["words"]["phone_regions"]):
        try:
            if test(phonenumbers.parse(number, region)):
                return True
        except phonenumbers.NumberParseException:
            continue
    return False


def _is_user_and_password(encoded: str) -> bool:
    try:
        return bool(regex(r"[!-~]{2,}:[ -~]*").fullmatch(binascii.a2b_base64(f"{encoded}==")))
    except ValueError:
        return False


_CHECKS: dict[str, Callable[[str], bool]] = {
    "card": is_card,
    "iban": _is_iban,
    "ip-address": _is_ip_address,
    "phone": _is_phone,
    "possible-phone": partial(_is_phone, in_use=False),
    "user-and-password": _is_user_and_password,
}
