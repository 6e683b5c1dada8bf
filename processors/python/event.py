"""What a deployment's own processor is given, and what it must be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from seamgate.otlp.batch import Signal
from seamgate.processors.values import Value


@dataclass(slots=True)
class Event:
    """One log record, span or metric. Change `body`, `attributes` and `message` freely."""

    body: Value = None
    """A log record's body. Spans and metrics have none."""
    attributes: dict[str, Value] = field(default_factory=dict)
    """A log record's or a span's attributes. A metric has them on its data points."""
    message: Any = None
    """All the rest: OTLP's `LogRecord`, `Span` or `Metric`, without the two fields above."""
    signal: Signal = Signal.LOGS
    type: str = ""
    """The event type, such as `tool/result`, or empty."""
    resource: Mapping[str, Value] = field(default_factory=dict)
    """The resource's attributes, to read."""


class EventProcessor(Protocol):
    def __call__(self, event: Event, /) -> Event | None:
        """Return the event to pass it on, or `None` to withhold it. Calls never overlap."""
