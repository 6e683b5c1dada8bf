"""Records and batches: what travels from the receiver to the exporter.

A record is serialized protobuf, so most of them cross the gateway without Python opening them.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from seamgate.otlp.identity import Identity


class Signal(StrEnum):
    LOGS = "logs"
    TRACES = "traces"
    METRICS = "metrics"


class Encoding(StrEnum):
    """An OTLP body's format, valued as its media type."""

    PROTOBUF = "application/x-protobuf"
    JSON = "application/json"


class Envelope(Struct, frozen=True, array_like=True, gc=False):
    """What a record shares with its neighbours."""

    resource: bytes
    """A `ResourceLogs` (or spans, or metrics) without its scopes."""
    scope: bytes
    """A `ScopeLogs` (or spans, or metrics) without its records."""


class Secret(Struct, frozen=True, gc=False, cache_hash=True):
    """A raw value that redaction took out of a record. It must never be stored or logged."""

    value: bytes
    rule: str
    label: bytes = b""
    """The variable, key or flag that it stood under, if any."""
    kind: Literal["credential", "private-key", "name", "identity", "command"] = "credential"
    """A `command` has no value: it prints a credential, which is then in its call's output."""
    call: bytes = b""
    """The id of a command's tool call."""

    def __repr__(self) -> str:
        return f"Secret(rule={self.rule!r}, kind={self.kind!r})"


class Record(Struct, gc=False):
    envelope: Envelope
    data: bytes
    """A `LogRecord`, `Span` or `Metric`: valid, canonically framed, with no unknown field."""
    items: int = 1
    """What OTLP counts this record as: one, or a metric's data points."""
    withheld: str | None = None
    """Why the record is dropped. It travels on for its identity; its data is never stored."""
    event_type: str = ""
    identity: Identity | None = None
    findings: dict[str, int] | None = None
    """Redactions by rule. Records may share one dict, so replace it and never change it."""
    profile: str = ""
    """The name of the profile that reads it, if any does."""
    secrets: tuple[Secret, ...] = ()
    """What redaction found in it that may recur with nothing to know it by."""
    joined: bytes = b""
    """What it holds in streamed fragments, joined. Like `secrets`, it must never be stored."""
    remembered: int = 0
    """How many entries its session's memory had, if that has masked it already."""


class Batch(Struct):
    signal: Signal
    records: list[Record]
