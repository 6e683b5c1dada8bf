"""A configuration once it is checked and resolved: everything that a gateway is built from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from seamgate.exporter.protocol import ExporterConfig
from seamgate.otlp.batch import Signal
from seamgate.processors.config import ProcessorConfig
from seamgate.processors.gate.config import GateConfig
from seamgate.receiver.config import ReceiverConfig
from seamgate.service.telemetry.config import HealthConfig, TelemetryConfig
from seamgate.settings.bearer import Authenticators
from seamgate.spool.directory import SpoolConfig


@dataclass(frozen=True, slots=True)
class Pipeline:
    name: str
    signal: Signal
    receivers: tuple[str, ...]
    processors: Mapping[str, ProcessorConfig]
    """By name, in order, without the gate. At least one of them is a redaction."""
    exporters: tuple[str, ...]
    """Empty in DISABLED."""


@dataclass(frozen=True, slots=True)
class Batching:
    """A batch goes once it has `min_records`, or its oldest record has waited `delay` seconds."""

    min_records: int = 8192
    max_records: int = 8192
    max_bytes: int = 3 << 20
    delay: float = 0.2


@dataclass(frozen=True, slots=True)
class Backoff:
    """The waits between attempts, in seconds. Past `give_up_after`, a batch is set aside."""

    initial: float = 5.0
    longest: float = 30.0
    multiplier: float = 1.5
    jitter: float = 0.5
    give_up_after: float | None = None


@dataclass(frozen=True, slots=True)
class Route:
    """One exporter, and how records are delivered through it."""

    exporter: ExporterConfig
    batching: Batching
    backoff: Backoff
    consumers: int = 10
    """The most requests under way at once, for each signal."""
    max_record_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class ProcessingPlan:
    """The part of a `Plan` that needs no listener, exporter or spool."""

    gate: GateConfig
    pipelines: tuple[Pipeline, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    gate: GateConfig
    receivers: Mapping[str, ReceiverConfig]
    pipelines: tuple[Pipeline, ...]
    routes: Mapping[str, Route]
    """By exporter name. Empty in DISABLED."""
    authenticators: Authenticators
    spool: SpoolConfig
    health: HealthConfig | None
    telemetry: TelemetryConfig
    max_bytes_in_flight: int
    """Of requests that are read and not yet answered, over all receivers."""
    shutdown_timeout: float
    workers: int
    """Standing processes that decode and redact. Heavy requests get one in any case."""
    digest: str
    """Equal for two plans exactly when they come from equal configurations."""
    memory_limit: int | None = None
    """In bytes, for the gateway and its workers together."""
    policy: Mapping[str, str] = field(default_factory=dict)
    """The digest of each policy file in force, by its path."""
    effective: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The native form with every default, for `service.config.load.shown`."""
    credential_variables: frozenset[str] = frozenset()
    """The environment variables that were expanded into an upstream's credentials."""
    default_listeners: bool = False
    """Whether the configuration names no listener, so that `exec` may take any free port."""
    notes: tuple[str, ...] = ()
    """A line for each part of the configuration that has no effect, for `validate` and the log."""

    def upstream_credentials(self) -> list[str]:
        """Of every exporter, and of every push of the gateway's own metrics."""
        upstreams = [route.exporter for route in self.routes.values()]
        upstreams += [push.exporter.otlp.exporter() for push in self.telemetry.metrics.pushes]
        return [secret for it in upstreams for secret in it.credentials(self.authenticators)]

    def tokens(self) -> list[str]:
        """Of every authenticator, as its files hold them now."""
        return [secret for each in self.authenticators.values() for secret in each.secrets()]
