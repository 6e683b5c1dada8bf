"""The `redaction` block, with the keys of the Collector's processor of that name."""

from typing import Annotated, Literal, Self

from pydantic import SecretStr, model_validator

from seamgate.processors.patterns import Pattern
from seamgate.settings.model import LOWER_CASE, Block

_SHORTEST_KEY = {"hmac-sha256": 32, "hmac-sha512": 64}
_IN_A_COLLECTOR = "Run it in a Collector after the gateway, or use blocked_values"


class CollectorRedactionConfig(Block):
    UNSUPPORTED = dict.fromkeys(("url_sanitizer", "db_sanitizer"), _IN_A_COLLECTOR)

    allow_all_keys: bool = False
    """Keep every key. Otherwise only `allowed_keys` and ignored keys stay."""
    allowed_keys: tuple[str, ...] = ()
    """The attributes and body keys that stay."""
    ignored_keys: tuple[str, ...] = ()
    """Keys that this processor neither removes nor changes."""
    ignored_key_patterns: tuple[Pattern, ...] = ()
    """The same, as RE2 patterns."""
    blocked_key_patterns: tuple[Pattern, ...] = ()
    """Keys whose whole value is masked."""
    blocked_values: tuple[Pattern, ...] = ()
    """What to mask inside values."""
    allowed_values: tuple[Pattern, ...] = ()
    """A blocked span that lies wholly inside a match of one of these is left alone."""
    redact_all_types: bool = False
    """Match numbers and booleans in attributes too, as text."""
    masking_string: str = ""
    """What stands in for a masked value, if not `****`."""
    hash_function: Annotated[
        Literal["", "md5", "sha1", "sha3", "hmac-sha256", "hmac-sha512"],
        LOWER_CASE,
    ] = ""
    """Replace a masked value with this digest of it."""
    hmac_key: SecretStr = SecretStr("")
    """The key of the two HMAC functions."""
    summary: Literal["", "silent", "info", "debug"] = ""
    """Add attributes that count what was done (`info`) and name the keys too (`debug`)."""

    @model_validator(mode="after")
    def _hashing_is_complete(self) -> Self:
        shortest = _SHORTEST_KEY.get(self.hash_function, 0)
        if len(self.hmac_key.get_secret_value().encode()) < shortest:
            raise ValueError(f"needs an hmac_key of at least {shortest} bytes")
        if self.hash_function and self.masking_string:
            raise ValueError("takes either hash_function or masking_string, not both")
        return self

    def check(self) -> None:
        """The model has checked everything."""

    def describe(self) -> str:
        return (
            f"allowed keys: {'all' if self.allow_all_keys else len(self.allowed_keys)}; "
            f"blocked keys: {len(self.blocked_key_patterns)}; "
            f"blocked values: {len(self.blocked_values)}"
        )
