"""The component types that exist, and the blocks of those that no other layer owns."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from seamgate.exporter.auth_config import OAuth2Config
from seamgate.exporter.config import OtlpGrpcConfig, OtlpHttpConfig
from seamgate.exporter.local_config import DebugConfig, FileConfig
from seamgate.exporter.protocol import ExporterConfig
from seamgate.processors.config import PROCESSOR_TYPES
from seamgate.processors.gate.config import GateConfig
from seamgate.receiver.config import ReceiverConfig
from seamgate.service.config.problems import suggestion
from seamgate.service.plan import Backoff, Batching, Route
from seamgate.service.telemetry.config import HealthConfig
from seamgate.settings.bearer import BearerConfig
from seamgate.settings.model import (
    MAY_BE_BARE,
    Block,
    Duration,
    IgnoredKey,
    PositiveInt,
    Settings,
    refusing,
)
from seamgate.spool.directory import SpoolConfig

Count = Annotated[int, Field(strict=True, ge=0)]
Percentage = Annotated[Count, Field(le=100)]

DEFAULT_BYTES_IN_FLIGHT = 256 << 20
_NO_DIRECTORY = "is empty. Give a directory, or remove the key for the default one"
_NO_WAITING = "is not supported. Remove it: a 200 means that the spool has the data"
_NO_METADATA = "Remove it: a request's headers never travel on with its records."


class PipelineConfig(Settings):
    receivers: Annotated[tuple[str, ...], Field(min_length=1)]
    """The names of those that feed it."""
    processors: tuple[str, ...] = ()
    """In order. `seam_redaction` comes first and `mode_gate` last, if they are not named."""
    exporters: tuple[str, ...] = ()
    """The names of those that it feeds. Only DISABLED needs none."""


class ServiceExtensions(Settings):
    extensions: tuple[str, ...] = ()
    """The names of those in use."""


class ServiceConfig(ServiceExtensions):
    """The `service` block, but for `telemetry`."""

    pipelines: Annotated[dict[str, PipelineConfig], Field(min_length=1)]
    """By signal: logs, traces or metrics, alone or as `logs/name`."""
    workers: Annotated[int, Field(strict=True, ge=0, le=64)] = 0
    """Standing processes that decode and redact. A heavy request gets one in any case."""
    shutdown_timeout: Duration = 3.0
    """How long a stopping gateway goes on delivering. The rest stays in the spool."""


class StorageConfig(SpoolConfig, Block):
    """The spool: where records are held and queued."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {"max_size": "Use max_size_mib."}

    create_directory: Annotated[
        bool | None, IgnoredKey("a missing directory is always created")
    ] = None
    directory_permissions: Annotated[
        str | int | None, IgnoredKey("the spool is always private")
    ] = None
    fsync: Annotated[bool | None, IgnoredKey("a request is always committed before its answer")] = (
        None
    )
    timeout: Annotated[Duration | None, IgnoredKey("a spool that is in use is refused at once")] = (
        None
    )
    compaction: Annotated[dict[str, Any] | None, IgnoredKey("space is given back as it frees")] = (
        None
    )
    recreate: Annotated[bool | None, IgnoredKey("a damaged spool is always salvaged")] = None

    _refuse_empty = field_validator("directory", mode="before")(refusing("", _NO_DIRECTORY))

    def spool(self) -> SpoolConfig:
        kept: dict[str, Any] = {name: getattr(self, name) for name in SpoolConfig.model_fields}
        return SpoolConfig.model_construct(**kept)


class BatchConfig(Block):
    """Sets the size and timing of the requests that the pipeline's exporters make."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "metadata_keys": _NO_METADATA,
        "metadata_cardinality_limit": _NO_METADATA,
    }

    timeout: Duration = 0.2
    """The longest that a record waits for its batch to fill."""
    send_batch_size: Count = 8192
    """A batch goes as soon as it has this many records."""
    send_batch_max_size: Count = 0
    """The most records in a batch. 0 leaves it to the gateway."""


class QueueBatch(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {"partition": _NO_METADATA}

    flush_timeout: Duration = 0.2
    """The longest that a record waits for its batch to fill."""
    min_size: Count = 8192
    """A batch goes as soon as it is this large."""
    max_size: Count = 0
    """The largest batch. 0 leaves it to the gateway."""
    sizer: Literal["items", "bytes"] | None = None
    """What the sizes count. By default, what the queue's do, or else items."""


class QueueConfig(Block):
    """The spool is the queue. This block bounds only what is read from it at one time."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {"blocking": "Remove it: a full spool answers 503."}

    enabled: Annotated[bool | None, IgnoredKey("records always go through the spool")] = None
    num_consumers: PositiveInt = 10
    """The most requests under way at once, for each signal. Each session stays in order."""
    queue_size: PositiveInt = 1000
    """In items or bytes, the most in one request. Nothing is ever discarded for it."""
    sizer: Literal["requests", "items", "bytes"] = "requests"
    """What `queue_size` counts."""
    storage: str | None = None
    """The name of the `file_storage` extension."""
    block_on_overflow: Annotated[bool | None, IgnoredKey("a full spool answers 503")] = None
    wait_for_result: Annotated[bool, AfterValidator(refusing(True, _NO_WAITING))] = False
    """Only false: a request is answered once it is in the spool."""
    batch: Annotated[QueueBatch | None, MAY_BE_BARE] = None


class RetryConfig(Settings):
    enabled: bool = True
    """When false, a batch whose one attempt fails is set aside, until `seamgate retry`."""
    initial_interval: Annotated[Duration, Field(gt=0)] = 5.0
    """The wait after the first failure."""
    max_interval: Annotated[Duration, Field(gt=0)] = 30.0
    """The longest wait. What is set aside is first tried again after twice this."""
    max_elapsed_time: Duration = 0.0
    """After this long a batch is set aside. 0 is never."""
    multiplier: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 1.5
    """How much each wait grows."""
    randomization_factor: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share by which each wait varies at random."""


class DeliveryConfig(Settings):
    """The keys that every exporter takes beside its own."""

    retry_on_failure: RetryConfig = Field(default_factory=RetryConfig)
    sending_queue: QueueConfig = Field(default_factory=QueueConfig)
    max_record_bytes: Annotated[int, Field(strict=True, ge=256)] | None = None
    """Shorten a record's longest texts, after redaction, until it is no larger than this."""

    def route(self, exporter: ExporterConfig, batches: Iterable[BatchConfig]) -> Route:
        """`batches` are those of the pipelines that feed the exporter."""
        queue, retry = self.sending_queue, self.retry_on_failure
        backoff = Backoff(
            initial=min(retry.initial_interval, retry.max_interval),
            longest=retry.max_interval,
            multiplier=retry.multiplier,
            jitter=retry.randomization_factor,
            give_up_after=(retry.max_elapsed_time or None) if retry.enabled else 0.0,
        )
        batching = _tightest(queue, batches)
        return Route(exporter, batching, backoff, queue.num_consumers, self.max_record_bytes)


def _tightest(queue: QueueConfig, batches: Iterable[BatchConfig]) -> Batching:
    def by_records(least: int, most: int, delay: float) -> Batching:
        return Batching(max(least, 1), most or max(least, default.max_records), delay=delay)

    default = Batching()
    asked = [by_records(it.send_batch_size, it.send_batch_max_size, it.timeout) for it in batches]
    if (own := queue.batch) and (own.sizer or queue.sizer) == "bytes":
        asked.append(Batching(max_bytes=own.max_size or default.max_bytes, delay=own.flush_timeout))
    elif own:
        asked.append(by_records(own.min_size, own.max_size, own.flush_timeout))
    least, most, size, delay = map(min, zip(*map(astuple, asked or [default]), strict=True))
    most = min(most, queue.queue_size) if queue.sizer == "items" else most
    size = min(size, queue.queue_size) if queue.sizer == "bytes" else size
    return Batching(min(least, most), most, size, delay)


class MemoryLimiterConfig(Block):
    """Bounds memory. A request that must wait for room gets 503, and one that cannot fit, 413."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("min_gc_interval_when_soft_limited", "min_gc_interval_when_hard_limited"),
        "Remove it: it tunes Go's garbage collector.",
    )

    check_interval: Annotated[
        Duration | None, IgnoredKey("each request is counted as it comes")
    ] = None
    limit_mib: Count = 0
    """The most memory for the gateway and its workers together."""
    spike_limit_mib: Count = 0
    """Kept free below the limit. By default, a fifth of it."""
    limit_percentage: Percentage = 0
    """Of the container's or machine's memory, when there is no `limit_mib`."""
    spike_limit_percentage: Percentage = 0
    """The same as `spike_limit_mib`, beside `limit_percentage`."""

    def limit(self) -> int:
        """In bytes, for the gateway and its workers together."""
        return self.limit_mib << 20 or self.limit_percentage * (_total_memory() // 100)

    def bytes_in_flight(self) -> int:
        limit, spike = self.limit(), self.spike_limit_mib << 20
        if not self.limit_mib:
            spike = self.spike_limit_percentage * (_total_memory() // 100)
        # While it is decoded and redacted, a request is in memory several times over.
        return (limit - (spike or limit // 5)) // 4

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if not (self.limit_mib or self.limit_percentage):
            raise ValueError("needs limit_mib or limit_percentage")
        if self.bytes_in_flight() <= 0:
            raise ValueError("needs a spike limit that is below its limit")
        return self


def _total_memory() -> int:
    if not hasattr(os, "sysconf"):
        raise ValueError("cannot use limit_percentage on this system. Give limit_mib")
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for container_limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", container_limit).read_bytes()))
    return total


EXPORTER_TYPES: dict[str, type[ExporterConfig]] = {
    "otlp_http": OtlpHttpConfig,
    "otlphttp": OtlpHttpConfig,
    "otlp_grpc": OtlpGrpcConfig,
    "otlp": OtlpGrpcConfig,
    "file": FileConfig,
    "debug": DebugConfig,
}
TYPES: dict[str, Mapping[str, type[Settings]]] = {
    "receivers": {"otlp": ReceiverConfig},
    "processors": {
        **PROCESSOR_TYPES,
        "mode_gate": GateConfig,
        "batch": BatchConfig,
        "memory_limiter": MemoryLimiterConfig,
    },
    "exporters": EXPORTER_TYPES,
    "connectors": {},
    "extensions": {
        "file_storage": StorageConfig,
        "health_check": HealthConfig,
        "bearertokenauth": BearerConfig,
        "oauth2client": OAuth2Config,
    },
}

_SUMMARIES = {
    "otlp": "Takes logs, traces and metrics over HTTP and gRPC",
    "seam_redaction": "Redacts secrets and personal data in every text field",
    "redaction": "The Collector's redaction processor",
    "attributes": "Adds, changes and deletes the attributes of records",
    "resource": "Adds, changes and deletes the attributes of resources",
    "python": "Runs a processor of your own",
    "mode_gate": "Decides what may leave, by FULL, FEEDBACK_ONLY or DISABLED",
    "batch": "Sets the size and timing of outgoing requests",
    "memory_limiter": "Bounds the requests that are in memory at once",
    "otlp_http": "Sends OTLP over HTTP",
    "otlphttp": "The older name of otlp_http",
    "otlp_grpc": "Sends OTLP over gRPC",
    "exporters.otlp": "The older name of otlp_grpc",
    "file": "Appends OTLP JSON Lines to a file",
    "debug": "Prints what leaves",
    "file_storage": "Places and bounds the spool",
    "health_check": "Answers liveness and readiness probes",
    "bearertokenauth": "Holds tokens for receivers and exporters",
    "oauth2client": "Gets tokens for exporters from an OAuth 2 issuer",
}

_BACKEND = (
    "Keep the Collector that has it, and put seamgate in front of that Collector, with "
    "--upstream http://HOST:4318/v1/logs."
)
_INSTEAD = {
    "receivers": "Run it in a Collector in front of the gateway, and forward with otlp_http.",
    "processors": f"{_BACKEND} Or write a processor in Python.",
    "exporters": _BACKEND,
    "connectors": _BACKEND,
    "extensions": f"Remove it if nothing needs it. {_BACKEND}",
    "exporters.logging": "Use debug.",
    "exporters.nop": "Use mode: DISABLED.",
    "exporters.loadbalancing": "Run it in a Collector in front of the gateways.",
    "processors.queuebatch": "Use batch.",
    "extensions.pprof": "Remove it: it profiles Go programs.",
    "extensions.zpages": "Remove it, and use `seamgate console`.",
    **dict.fromkeys(
        ("extensions.memory_ballast", "extensions.memory_limiter"),
        "Use the memory_limiter processor.",
    ),
    **dict.fromkeys(
        ("extensions.basicauth", "extensions.headers_setter", "extensions.oidc"),
        "Use bearertokenauth or oauth2client, or set headers on the exporter.",
    ),
}


def type_of(name: str) -> str:
    """`batch/logs` is a `batch`."""
    return name.partition("/")[0]


def summary(section: str, kind: str) -> str:
    return _SUMMARIES.get(f"{section}.{kind}") or _SUMMARIES[kind]


def way_out(section: str, kind: str) -> str:
    """What to do in place of a component that is not supported."""
    close = suggestion(kind, TYPES[section]).strip()
    return _INSTEAD.get(f"{section}.{kind}") or close or _INSTEAD[section]
