"""What a receiver hands its requests to, and how many bytes of them it may hold."""

import asyncio
import io
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Self

from msgspec import Struct, structs

from seamgate.otlp.batch import Encoding, Signal
from seamgate.otlp.errors import TooLarge, Unavailable
from seamgate.receiver.answers import OnRefused, Receipt
from seamgate.receiver.inflate import inflate

SMALL = 256 << 10
"""A body up to this size is inflated as it arrives. A larger one waits as it was sent."""

_LEAST_RATIO = 2
"""Transcripts inflate at least this much, so most are spared a try in too little room."""


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"the request is larger than {limit:,} bytes, as sent or once inflated")


class Export(Struct, frozen=True, gc=False):
    """One request, authenticated and read whole."""

    signal: Signal
    encoding: Encoding
    body: bytes
    sender: str
    """The authenticated sender's configured name, or empty."""
    transport: str
    """`http` or `grpc`."""
    receiver: str = ""
    compression: str = ""
    limit: int = 1 << 62
    """The most bytes that the body may inflate to."""

    @property
    def is_small(self) -> bool:
        return not self.compression and len(self.body) <= SMALL

    def inflated(self, room: int) -> "Export | None":
        """The request uncompressed, unless that takes more than `room` bytes."""
        if not self.compression:
            return self if len(self.body) <= room else None
        if len(self.body) * _LEAST_RATIO > room and room < self.limit:
            return None
        # Unlike a join, this buffer becomes the body without being copied.
        body = io.BytesIO()
        for piece in inflate(self.body, self.compression, step=min(room + 1, 1 << 20)):
            size = body.tell() + len(piece)
            if size > self.limit:
                raise too_large(self.limit)
            if size > room:
                return None
            body.write(piece)
        return structs.replace(self, body=body.getvalue(), compression="")


class Budget:
    """The bound on the bytes of all requests that any listener has read and not answered."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.in_flight = 0

    def has_room(self, held: int, wanted: int) -> bool:
        others = self.in_flight - held
        # Large requests leave the last quarter to ordinary ones, which may never be sent again.
        limit = self.max_bytes * 3 // 4 if wanted > self.max_bytes // 16 else self.max_bytes
        # A request that is alone passes, or one above a small budget would be retried for ever.
        return wanted <= held or not others or others + wanted <= limit


class Share:
    """One request's part of the budget, given back at the end of a `with` block."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._held = 0

    def hold(self, size: int) -> None:
        """Make the share `size` bytes in all."""
        budget = self._budget
        if not budget.has_room(self._held, size):
            raise Unavailable("too many bytes are in flight; send the request again")
        budget.in_flight += size - self._held
        self._held = size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hold(0)


@dataclass(frozen=True, slots=True)
class Intake:
    """What one receiver's listeners share."""

    name: str
    signals: Container[Signal]
    """Those that a pipeline takes from it."""
    consume: Callable[[Export], asyncio.Future[Receipt]]
    """Takes the request at once. What it returns ends with the commit, or with a `Refusal`."""
    budget: Budget
    on_refused: OnRefused

    def accept(self, sent: Export, share: Share) -> asyncio.Future[Receipt]:
        # Gzip ends with its size. If that is not true, the request only takes another way.
        is_large = sent.compression == "gzip" and int.from_bytes(sent.body[-4:], "little") > SMALL
        export = sent if is_large else sent.inflated(SMALL) or sent
        share.hold(len(export.body))
        return self.consume(export)
