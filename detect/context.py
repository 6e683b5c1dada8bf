"""Questions about one value, name or command, for callers that see more than one text."""

import os
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from seamgate.detect import views
from seamgate.detect.labels import key_label, place
from seamgate.detect.lexicon import regex, terms
from seamgate.detect.readers import commands
from seamgate.detect.shapes import SAMPLE, shape_of, words
from seamgate.detect.signs import Candidate, Label, is_masked

# A word with a number in it, or one that is a value itself, could be another secret.
_NAME = r"(?<![\w.=\\-])(?<!(?<!name): )-*+((?![\w.-]*\d\d)[A-Za-z_][\w.-]*+|{foreign})"
_NAME_AND_SIGN = r"([A-Za-z_]++)(?:=|: )"
_MADE_OF_WORDS = ("word", "phrase", "almost a word", "joined words")
_SHORTEST, _SHORTEST_WORD, _LONGEST = 8, 16, 16 << 10


def is_label(name: bytes) -> bool:
    """Whether a name such as `DB_PASSWORD` marks its value as a credential."""
    return key_label(name) is not None


def label_at(text: bytes, start: int) -> str:
    """The label that the finding at `start` stands under, or ""."""
    lead = text[max(start - 100, 0) : start]
    # Most stand right after their label.
    name = regex(_NAME_AND_SIGN).fullmatch(lead, lead.rfind(b"\n") + 1)
    if name and is_label(name[1]):
        return name[1].decode()
    # A label is on the finding's line, unless that holds nothing else but a field's name.
    *above, line = lead.replace(b"\\n", b"\n").split(b"\n")
    if above and regex(r"\W*(?:value\W*)?").fullmatch(line):
        line = b"%b\n%b" % (above[-1], line)
    for word in reversed(regex(_NAME).findall(line)):
        if is_label(word):
            return str(word, "utf-8")
    return ""


def printed_label(command: bytes) -> bytes | None:
    """The label of the credential that a command prints, if it prints one."""
    view = views.unescaped(command)
    label = commands.printed_label(view.content if view else command)
    return label.name if label else None


def is_distinctive(value: bytes) -> bool:
    """Whether a secret is rare enough to be masked wherever it stands."""
    if len(value) < 6 or not _is_secret(value, _anywhere()):
        return False
    shape, parts = shape_of(value[:SAMPLE]), words(value)
    if shape == "number":
        return len(value) >= _SHORTEST and len(set(value)) > 3 and value not in b"01234567890"
    if shape not in _MADE_OF_WORDS or regex("[!@#$%^&*]").search(value):
        return True
    # One word is shared with the rest of a transcript. Two, or one and a number, seldom are.
    rare = set(parts) - terms("accounts", "owners", "variables", "credentials", "stock")
    return len(rare) > 1 or any(len(part) >= _SHORTEST_WORD for part in rare)


def is_personal_name(name: bytes) -> bool:
    """Whether a user's name is rare enough to be masked wherever it stands as a word."""
    common = terms("accounts", "owners", "variables", "stock", "folders", "not_users")
    return len(name) > 2 and name.lower().rstrip(b"0123456789") not in common


def credentials_in(name: str, value: str) -> set[str]:
    """The credentials in an environment variable that can be masked wherever they stand."""
    return {
        os.fsdecode(secret)
        for label, secret in _candidates(os.fsencode(name), value.strip())
        if _SHORTEST <= len(secret) <= _LONGEST
        and _is_secret(secret, label)
        and (len(secret) >= _SHORTEST_WORD or is_distinctive(secret))
    }


def _candidates(name: bytes, value: str) -> Iterator[tuple[Label, bytes]]:
    # BW_SESSION and OP_SESSION_acme unlock a vault, though "session" is no label.
    is_session = regex(r"(?i)(?:\A|_)session(?:_(?!id\Z|name\Z)|\Z)").search(name)
    label = key_label(name) or (
        place("session", "secret", "faint label", "") if is_session else None
    )
    if label and name not in (b"PWD", b"OLDPWD"):
        yield label, regex(r"\A{schemes} +").sub(b"", os.fsencode(value))
    with suppress(ValueError):
        if password := urlsplit(value).password:
            yield from ((_anywhere(), os.fsencode(each)) for each in (password, unquote(password)))


def _anywhere() -> Label:
    return place("known", "password", "sure label", "")


def _is_secret(value: bytes, label: Label) -> bool:
    return is_masked(value, Candidate(label, 0, len(value), 0, ("quoted", "map entry")))
