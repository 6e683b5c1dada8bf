"""Builds a batch from whatever a decoder could and could not read."""

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.errors import Invalid, Malformed
from seamgate.otlp.shape import count_points


class Assembly:
    def __init__(self, signal: Signal) -> None:
        self._signal = signal
        self._counted = signal is Signal.METRICS
        self._records: list[Record] = []
        self._faults: list[Malformed] = []

    def add(self, envelope: Envelope, data: bytes) -> None:
        self._records.append(Record(envelope, data, count_points(data) if self._counted else 1))

    def withhold(self, envelope: Envelope, fault: Malformed, remains: bytes) -> None:
        """Stand in for a record. Its `remains` may still tell the gate of a boundary or consent."""
        self._records.append(Record(envelope, remains, withheld=fault.reason))
        self._faults.append(fault)

    def batch(self) -> Batch:
        unreadable = sum(fault.reason == Malformed.reason for fault in self._faults)
        if unreadable and unreadable == len(self._records):
            raise Invalid(f"no record in the request is valid: {self._faults[0]}")
        return Batch(self._signal, self._records)
