"""What processors know of the installation that they run in."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Context:
    hash_key: bytes = field(repr=False)
    """The installation's own key, for hashes when the configuration gives none."""
    known_secrets: tuple[str, ...] = field(repr=False)
    """The gateway's own credentials."""
    identity_keys: frozenset[str]
    """Attributes that tell sessions apart. A finding in one is hashed, whatever its rule says."""
    hashed_keys: frozenset[str]
    """Attributes that are always hashed whole."""
    cache_directory: Path | None = None
