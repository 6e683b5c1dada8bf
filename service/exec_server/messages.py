"""What a gateway tells a run of `seamgate exec`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from seamgate.processors.gate.config import GateConfig
from seamgate.service.status import Status
from seamgate.settings.address import join_address


@dataclass(frozen=True, slots=True)
class ListenerInfo:
    """The HTTP listener that an agent is to send to."""

    host: str
    port: int
    paths: Mapping[str, str]
    """By signal."""
    signals: frozenset[str]
    """Those that have a pipeline."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    certificates: str = ""
    """In PEM: the listener's own chain and authority, if it has TLS."""
    demands_certificate: bool = False
    grpc_port: int = 0
    """Of a gRPC listener that takes the same host, token and certificates, if there is one."""
    scheme: str = ""
    """What stands before the token in its header."""

    @property
    def origin(self) -> str:
        return self._origin(self.port)

    @property
    def grpc_origin(self) -> str:
        return self._origin(self.grpc_port)

    @property
    def base(self) -> str:
        """What an SDK adds /v1/logs and the like to. It is empty if the paths are not so made."""
        prefix = self.paths["logs"].removesuffix("/v1/logs")
        is_regular = all(self.paths[it] == f"{prefix}/v1/{it}" for it in self.signals)
        return self.origin + prefix if is_regular else ""

    def url(self, signal: str) -> str:
        return self.origin + self.paths[signal]

    def _origin(self, port: int) -> str:
        return f"{'https' if self.certificates else 'http'}://{join_address(self.host, port)}"


@dataclass(frozen=True, slots=True)
class GatewayInfo:
    """What is in force."""

    gate: GateConfig
    listener: ListenerInfo
    destination: str
    rules: tuple[str, ...]
    """How its pipelines' redaction differs from the default. It is empty if none does."""
    has_default_rules: bool
    """Whether every pipeline starts from the built-in rules, or keeps no content at all."""
    policy: Mapping[str, str]
    """The digest of each policy file, by its path."""


@dataclass(frozen=True, slots=True)
class RunStats:
    status: Status
    present: int
    """The runs that hold a lease."""
    joined: int
    """The runs that ever took one."""
    refused: Counter[str]
    """Requests, by HTTP status, since the gateway started."""
    mark: int
    """Stands for all that was stored before the run."""
    began: float
    """When the run did, in seconds since 1970."""
    held: int = 0
    """Of the records that came after the mark."""
    credentials: int = 0
    """How many distinct ones were redacted during the run."""
    kept_back: Mapping[str, int] = field(default_factory=dict)
    """By session of the run, the records that doubt keeps from a feedback already given."""
    unconfirmed: tuple[str, ...] = ()
    """The run's sessions that a self-gating agent has released, whose feedback never came."""
    forgotten: bool = False
    """Whether the spool was in memory, and its gateway has stopped."""


@dataclass(frozen=True, slots=True)
class JoinResponse:
    gateway: GatewayInfo
    withheld: frozenset[str]
    """The run's environment variables that hold an upstream's credentials."""
    transient: bool
    """Whether the gateway stops when its last run has gone."""
    stats: RunStats
