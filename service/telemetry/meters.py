"""Counts of this process's work, under the Collector's metric names and labels.

They are plain sums, which the SDK reads only when someone asks, so the hot path never enters it.
"""

from collections import Counter
from collections.abc import Callable
from threading import Lock

from seamgate.otlp.batch import Signal

Labels = tuple[tuple[str, str], ...]

ITEMS = {Signal.LOGS: "log_records", Signal.TRACES: "spans", Signal.METRICS: "metric_points"}


class Meters:
    """Safe from any thread."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._sums: Counter[tuple[str, Labels]] = Counter()
        self.batch_size_histograms: list[Callable[[int, dict[str, str]], None]] = []
        """The SDK's own, while metrics are on: it has no histogram that is read on demand."""

    def received(
        self,
        receiver: str,
        transport: str,
        signal: Signal,
        *,
        accepted: int = 0,
        refused: int = 0,
        failed: int = 0,
    ) -> None:
        self._add(
            (("receiver", receiver), ("transport", transport)),
            (f"receiver_accepted_{ITEMS[signal]}", accepted),
            (f"receiver_refused_{ITEMS[signal]}", refused),
            (f"receiver_failed_{ITEMS[signal]}", failed),
        )

    def refused(self, receiver: str, transport: str, status: int) -> None:
        """A whole request. Most are never decoded, so their items cannot be counted."""
        labels = (("receiver", receiver), ("transport", transport), ("status", str(status)))
        self._add(labels, ("refused_requests", 1))

    def processed(self, processor: str, signal: Signal, incoming: int, outgoing: int) -> None:
        self._add(
            (("processor", processor), ("otel.signal", signal.value)),
            ("processor_incoming_items", incoming),
            ("processor_outgoing_items", outgoing),
        )

    def batched(self, exporter: str, size: int, *, by_timeout: bool) -> None:
        # Each exporter makes its own batches, so the Collector's label needs a companion.
        labels = (("processor", "batch"), ("exporter", exporter))
        self._add(
            labels,
            ("processor_batch_timeout_trigger_send", int(by_timeout)),
            ("processor_batch_batch_size_trigger_send", int(not by_timeout)),
        )
        for record in self.batch_size_histograms:
            record(size, dict(labels))

    def in_flight(self, exporter: str, delta: int) -> None:
        self._add((("exporter", exporter),), ("exporter_in_flight_requests", delta))

    def sent(self, exporter: str, signal: Signal, *, sent: int = 0, failed: int = 0) -> None:
        self._add(
            (("exporter", exporter),),
            (f"exporter_sent_{ITEMS[signal]}", sent),
            (f"exporter_send_failed_{ITEMS[signal]}", failed),
        )

    def read(self, name: str) -> dict[Labels, int]:
        with self._lock:
            return {labels: total for (each, labels), total in self._sums.items() if each == name}

    def _add(self, labels: Labels, *amounts: tuple[str, int]) -> None:
        with self._lock:
            for name, amount in amounts:
                self._sums[name, labels] += amount
