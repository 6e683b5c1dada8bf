"""Records and batches: what travels from the receiver to the exporter.

A record is serialized protobuf, so most of them cross the gateway without Python opening them.
"""

from enum import Enum, StrEnum, auto

from msgspec import Struct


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


class Role(Enum):
    """What a record means to the gate."""

    EVENT = auto()
    CONSENT = auto()
    RUN_START = auto()
    SHUTDOWN = auto()
    OPS = auto()


class Session(Struct, frozen=True, gc=False):
    """The scope of a consent. It holds raw text, so only its keyed hash is ever stored."""

    sender: str
    user: str
    id: str
    format_version: str | None


class Position(Struct, frozen=True, order=True, array_like=True, gc=False):
    """A record's place in its session. Where an agent sends no seq, the time stands in for it."""

    seq: int
    time: int


class Identity(Struct, frozen=True, gc=False):
    """What a log record is to its session, as read before redaction could change it."""

    session: Session
    role: Role
    at: Position


class Record(Struct, gc=False):
    envelope: Envelope
    data: bytes
    """A `LogRecord`, `Span` or `Metric`: valid, with no unknown field."""
    items: int = 1
    """What OTLP counts this record as: one, or a metric's data points."""
    withheld: str | None = None
    """Why the record is dropped. It travels on for its identity; its data is never stored."""
    event_type: str = ""
    identity: Identity | None = None
    findings: dict[str, int] | None = None
    """Redactions by rule. Records may share one dict, so replace it and never change it."""


class Batch(Struct):
    signal: Signal
    records: list[Record]
