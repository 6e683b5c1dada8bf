"""What delivery asks of an exporter, and each way that a send can end.

A `reason` is the gateway's own wording. It never quotes the upstream, which may echo records.
"""

from dataclasses import dataclass
from typing import Protocol

from seamgate.otlp.batch import Batch


@dataclass(frozen=True, slots=True)
class Delivered:
    """The upstream has the batch. Its `rejected` items are counted and never sent again."""

    digest: str
    """SHA-256, in hex, of the request's body as it was sent."""
    rejected: int = 0


@dataclass(frozen=True, slots=True)
class Unreachable:
    """A passing fault: try again, no sooner than `retry_after` seconds from now."""

    reason: str
    retry_after: float = 0.0


@dataclass(frozen=True, slots=True)
class Blocked:
    """The destination or its credentials are at fault, not the data: keep it all and probe."""

    reason: str


@dataclass(frozen=True, slots=True)
class Refused:
    """Something in the batch, or its size, is at fault: a part of it may pass."""

    reason: str


@dataclass(frozen=True, slots=True)
class Failed:
    """A permanent answer that says nothing more: set the batch aside."""

    reason: str


Outcome = Delivered | Unreachable | Blocked | Refused | Failed


class Exporter(Protocol):
    async def send(self, batch: Batch) -> Outcome:
        """Make one attempt. Several may be under way at once."""

    async def close(self) -> None: ...
