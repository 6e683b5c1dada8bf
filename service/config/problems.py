"""What is wrong with a configuration, in words that never quote a secret."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from pydantic_core import ErrorDetails

Key = tuple[str | int, ...]
"""The way to a value from the top of the configuration."""

MAPPING = "must be a mapping of keys to values"
CONTAINERS = {
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), MAPPING),
    **dict.fromkeys(("list_type", "tuple_type", "set_type", "frozen_set_type"), "must be a list"),
}
_CAUSES = {
    **CONTAINERS,
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "must be a number"),
    "missing": "is required",
    "too_short": "must not be empty",
    "string_type": "must be text. Put it in quotes",
    "path_type": "must be a path",
}
_SECRET_KEY = re.compile(r"(?i)header|token|secret|passw|auth|value|example|allow|key|pem|option")
_PLAIN = re.compile(r"[\w .:/+…-]{0,80}")
_URL = re.compile(r"((?:\w+://)?[\w.-]+(?::[0-9]+)?)(/[^@]*)?")
_TOKEN_LIKE = re.compile(r"(?=[\w+=-]*[0-9])[\w+=-]{16,}|[A-Za-z]{24,}")


class Problem(Exception):
    """A key, and a cause that reads on from it, such as "must be a list"."""

    def __init__(self, key: Key, cause: str) -> None:
        self.key, self.cause = key, cause

    def line(self, source: str) -> str:
        subject = ": ".join(filter(None, (source, spell(self.key))))
        return f"{subject} {self.cause}{'' if self.cause.endswith(('.', '?')) else '.'}"


def spell(key: Key) -> str:
    """`key` as a person would write it. A slip of the pen can turn a secret into a key."""
    parts = (
        f"[{part}]" if isinstance(part, int) else "." + re.sub(r"(?s)([\s:=]).+", r"\1…", part)
        for part in key
    )
    return quotable("".join(parts).removeprefix("."))


def quotable(text: str) -> str:
    """`text` for a terminal, without what looks like a token."""
    return repr(_TOKEN_LIKE.sub("…", text[:200]))[1:-1]


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word[:100].lower(), by_case := {k.lower(): k for k in known}, 1, 0.7)
    return f" Did you mean {by_case[close[0]]}?" if close else ""


def cause_of(error: ErrorDetails, key: Key, known_keys: Iterable[str], *, written: bool) -> str:
    """Reword one of pydantic's errors. A value that was not `written` came from a reference."""
    kind = error["type"]
    if kind == "extra_forbidden":
        return "is not a known key." + suggestion(str(key[-1]), known_keys)
    if kind.endswith("_type") and error["input"] is None:
        return "is empty. Give it a value, or remove it"
    cause = _CAUSES.get(kind) or re.sub(r"^Value error, ", "", error["msg"])
    cause = re.sub(r"^\w+ should", "must", cause)
    may_show = kind not in CONTAINERS and (written or key[-1:] == ("mode",))
    if not may_show or not (found := _shown(key, error["input"])):
        return cause
    first, stop, advice = cause.rstrip(".").partition(". ")
    return f"{first} (found {found}){stop}{advice}"


def _shown(key: Key, value: object) -> str | None:
    if _SECRET_KEY.search(spell(key)):
        return None
    if isinstance(value, int | float):
        return str(value).lower() if abs(value) < 1e15 else None
    if not isinstance(value, str):
        return None
    if str(key[-1]).endswith(("url", "endpoint")) and value:
        if not (url := _URL.fullmatch(value)):
            return None
        value = url[1] + ("/…" if url[2] else "")
    return f'"{value}"' if _PLAIN.fullmatch(value) and not _TOKEN_LIKE.search(value) else None
