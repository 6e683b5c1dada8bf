"""What the gateway asks of an exporter and of its block, and each way that a send can end.

Nothing outside this folder asks which type an exporter has.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from seamgate.exporter.url import Upstream
from seamgate.otlp.batch import Batch, Signal
from seamgate.settings.bearer import Authenticators
from seamgate.settings.model import Block


@dataclass(frozen=True, slots=True)
class _Answered:
    quote: str = field(default="", kw_only=True, repr=False, compare=False)
    """The upstream's own words. They may echo records or credentials, so they are never logged."""


@dataclass(frozen=True, slots=True)
class Delivered(_Answered):
    """The upstream has the batch. Its `rejected` items are counted and never sent again."""

    digest: str
    """SHA-256, in hex, of the request's body as it was sent."""
    rejected: int = 0


@dataclass(frozen=True, slots=True)
class Unreachable(_Answered):
    """A passing fault: try again, no sooner than `retry_after` seconds from now."""

    reason: str
    retry_after: float = 0.0
    cut_off: bool = False
    """The request timed out or was hung up on, which can be for its size."""


@dataclass(frozen=True, slots=True)
class Blocked(_Answered):
    """The destination or its credentials are at fault, not the data: keep it all and probe."""

    reason: str
    unauthenticated: bool = False
    """A new token may be all that it takes."""
    by_filter: bool = False
    """A web firewall gives this answer too, for the text of a single record."""


@dataclass(frozen=True, slots=True)
class Refused(_Answered):
    """The upstream blames something in the batch, or its size: a part of it may pass."""

    reason: str


@dataclass(frozen=True, slots=True)
class Failed(_Answered):
    """An error that does not say whether the upstream or the data is at fault."""

    reason: str


Failure = Unreachable | Blocked | Refused | Failed
Outcome = Delivered | Failure


class Exporter(Protocol):
    async def send(self, batch: Batch) -> Outcome:
        """Make one attempt. Several may be under way at once."""

    async def close(self) -> None: ...


class Authenticator(Protocol):
    """An extension at work. The exporters that name it share it."""

    async def header(self) -> tuple[str, str] | Failure:
        """The name and value to send now, or why there is none."""

    def forget(self, value: str) -> None:
        """The upstream did not accept this value."""


Checks = dict[tuple[str, ...], Callable[[], object]]
"""By the key to blame, what raises a `SetupError` or an `OSError` if the exporter cannot start."""


class ExporterConfig(Block):
    """The defaults are those of an exporter that stays on this machine."""

    @abstractmethod
    def open(self, authenticators: Mapping[str, Authenticator]) -> Exporter:
        """The factory. Call it inside the running loop. It may raise a `SetupError`."""

    @property
    @abstractmethod
    def origin(self) -> str:
        """Equal for two exporters exactly when data goes to the same place. It holds no secret."""

    @property
    @abstractmethod
    def destination(self) -> str:
        """Where data goes, for a person to read. It holds no secret."""

    def destination_of(self, signal: Signal) -> str:
        return self.destination

    def serves(self, signal: Signal) -> bool:
        return True

    def upstreams(self) -> dict[str, Upstream]:
        """The servers that get records, by the key that names each. With none, it is local."""
        return {}

    def proxies(self) -> dict[str, Upstream]:
        """The proxies in use, by the key or environment variable that names each."""
        return {}

    @property
    def skips_tls_verification(self) -> bool:
        return False

    @property
    def file(self) -> Path | None:
        """The file that it writes records to."""
        return None

    @property
    def authenticator(self) -> str | None:
        """The name of the extension that it takes credentials from."""
        return None

    def secrets(self) -> list[str]:
        """The credentials in the block itself."""
        return []

    def credentials(self, authenticators: Authenticators) -> list[str]:
        """Those, and its authenticator's: all that must be kept from records and from agents."""
        name = self.authenticator
        return self.secrets() + (authenticators[name].secrets() if name else [])

    def preflight(self, authenticators: Authenticators) -> Checks:
        """What it needs of this machine, to try without opening a port or writing a file."""
        return {}
