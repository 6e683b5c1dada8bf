"""What a receiver hands its requests to."""

from dataclasses import dataclass
from typing import Protocol

from seamgate.otlp.batch import Encoding, Signal


@dataclass(frozen=True, slots=True)
class Export:
    """One request, authenticated and inflated."""

    signal: Signal
    encoding: Encoding
    body: bytes
    sender: str
    """The authenticated sender's configured name, or empty."""
    transport: str
    """`http` or `grpc`."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """The request is committed, but for `rejected` items, which make a partial success."""

    rejected: int = 0
    message: str = ""


class Consumer(Protocol):
    def __call__(self, export: Export, /) -> Receipt:
        """Block until the request is committed, or raise a `Refusal`. Safe from any thread."""
