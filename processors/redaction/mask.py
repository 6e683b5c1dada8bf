"""What stands in for redacted text: `[REDACTED:rule]`, or `[REDACTED:rule:hash]`."""

import hmac
import re
from functools import lru_cache

from seamgate.detect.finding import MARKER, MARKERS, OPENING

__all__ = [
    "IDENTITY",
    "MARKER",
    "MARKERS",
    "METADATA_ONLY",
    "OPENING",
    "STRUCK",
    "hashed",
    "masked",
    "may_unsettle",
]

# The names that markers have besides those of rules.
IDENTITY, METADATA_ONLY, STRUCK = "identity", "metadata_only", "struck"

# A marker that splits a word, so that a rule might fire on what is left of it.
_GLUED = re.compile(
    rb"\[REDACTED:(?:home-path[:\w]*+\][/\\]+(?i:home|users)"
    rb"|(?!home-path)(?:(?<=[\w/.+@-].{10})|[\w.:-]++\][/.+@=:-]{0,8}\w))"
)


@lru_cache(maxsize=1024)
def masked(rule: str) -> bytes:
    return b"%b%b]" % (OPENING, rule.encode())


def hashed(rule: str, value: bytes, key: bytes) -> bytes:
    digest = hmac.digest(key, value, "sha256")[:8].hex()
    return b"%b%b:%b]" % (OPENING, rule.encode(), digest.encode())


def rule_of(marker: bytes) -> str:
    return marker[len(OPENING) : -1].partition(b":")[0].decode()


def may_unsettle(redacted: bytes) -> bool:
    """Whether a text might show a rule something new, now that its findings are gone."""
    return _GLUED.search(redacted) is not None
