"""The Collector's blocks that no other layer owns, and what they mean here."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from seamgate.service.plan import Backoff, Batching
from seamgate.settings.model import Block, Duration, IgnoredKey, PositiveInt, Settings
from seamgate.spool.directory import SpoolConfig

Count = Annotated[int, Field(strict=True, ge=0)]
Percentage = Annotated[Count, Field(le=100)]

DEFAULT_BYTES_IN_FLIGHT = 256 << 20
_NO_METADATA = "Remove it: a request's headers never travel on with its records."


class PipelineConfig(Settings):
    receivers: Annotated[tuple[str, ...], Field(min_length=1)]
    """The names of those that feed it."""
    processors: tuple[str, ...] = ()
    """In order. `seam_redaction` comes first and `mode_gate` last, if they are not named."""
    exporters: tuple[str, ...] = ()
    """The names of those that it feeds. Only DISABLED needs none."""


class ServiceConfig(Settings):
    """The `service` block, but for `telemetry`."""

    extensions: tuple[str, ...] = ()
    """The names of those in use."""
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

    @field_validator("directory", mode="before")
    @classmethod
    def _refuse_empty(cls, given: object) -> object:
        if given == "":
            raise ValueError("is empty. Give a directory, or remove the key for the default one")
        return given

    def spool(self) -> SpoolConfig:
        kept: dict[str, Any] = {name: getattr(self, name) for name in SpoolConfig.model_fields}
        return SpoolConfig.model_construct(**kept)


def _batching(least: int, most: int, delay: float) -> Batching:
    most = most or max(least, Batching().max_records)
    return Batching(min_records=min(max(least, 1), most), max_records=most, delay=delay)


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

    def batching(self) -> Batching:
        return _batching(self.send_batch_size, self.send_batch_max_size, self.timeout)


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
    wait_for_result: bool = False
    """Only false: a request is answered once it is in the spool."""
    batch: QueueBatch | None = None

    @field_validator("batch", mode="before")
    @classmethod
    def _named_is_enabled(cls, given: object) -> object:
        return {} if given is None else given

    @field_validator("wait_for_result")
    @classmethod
    def _refuse_waiting(cls, wanted: bool) -> bool:
        if wanted:
            raise ValueError("is not supported. Remove it: a 200 means that the spool has the data")
        return wanted

    def bound(self, asked: Sequence[Batching]) -> Batching:
        """The tightest of all that is asked of one exporter."""
        if batch := self.batch:
            if (batch.sizer or self.sizer) == "bytes":
                most = batch.max_size or Batching().max_bytes
                asked = [*asked, Batching(max_bytes=most, delay=batch.flush_timeout)]
            else:
                asked = [*asked, _batching(batch.min_size, batch.max_size, batch.flush_timeout)]
        asked = asked or [Batching()]
        records = min(each.max_records for each in asked)
        size = min(each.max_bytes for each in asked)
        if self.sizer == "items":
            records = min(records, self.queue_size)
        elif self.sizer == "bytes":
            size = min(size, self.queue_size)
        return Batching(
            min_records=min(records, *(each.min_records for each in asked)),
            max_records=records,
            max_bytes=size,
            delay=min(each.delay for each in asked),
        )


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

    def backoff(self) -> Backoff:
        return Backoff(
            initial=min(self.initial_interval, self.max_interval),
            longest=self.max_interval,
            multiplier=self.multiplier,
            jitter=self.randomization_factor,
            give_up_after=(self.max_elapsed_time or None) if self.enabled else 0.0,
        )


class DeliveryConfig(Settings):
    """The keys that every exporter takes beside its own."""

    retry_on_failure: RetryConfig = Field(default_factory=RetryConfig)
    sending_queue: QueueConfig = Field(default_factory=QueueConfig)
    max_record_bytes: Annotated[int, Field(strict=True, ge=256)] | None = None
    """Shorten a record's longest texts, after redaction, until it is no larger than this."""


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
