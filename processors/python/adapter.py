"""Runs a deployment's own processor on each record, and trusts nothing that it returns."""

from threading import Lock, current_thread, main_thread
from types import MappingProxyType
from typing import Any

from seamgate.otlp.batch import Batch, Record, Signal
from seamgate.otlp.descriptors import check_ids, count_points
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.wire import field
from seamgate.processors import values
from seamgate.processors.processor import PROCESSOR_ERROR, WITHHELD_BY_PROCESSOR, Failures
from seamgate.processors.python.config import PythonConfig
from seamgate.processors.python.event import Event


class PythonProcessor:
    def __init__(self, name: str, config: PythonConfig) -> None:
        self._name = name
        self._call = config.load()
        self._lock = Lock()

    def process(self, batch: Batch) -> None:
        failures = Failures(self._name, PROCESSOR_ERROR)
        with self._lock:
            for record in batch.records:
                if record.withheld is not None:
                    continue
                try:
                    self._process(batch.signal, record)
                except BaseException as error:
                    # Only the main thread gets Ctrl-C, as in `preview`.
                    if isinstance(error, KeyboardInterrupt) and current_thread() is main_thread():
                        raise
                    failures.withhold(record, error)

    def _process(self, signal: Signal, record: Record) -> None:
        schema = SCHEMAS[signal]
        message: Any = schema.record.FromString(record.data)
        around: Any = schema.resource.FromString(record.envelope.resource)
        resource = MappingProxyType(values.read_map(around.resource.attributes))
        event = Event(message=message, signal=signal, type=record.event_type, resource=resource)
        had_body = signal is Signal.LOGS and message.HasField("body")
        if had_body:
            event.body = values.read(message.body)
            message.ClearField("body")
        if signal is not Signal.METRICS:
            event.attributes = values.read_map(message.attributes)
            message.ClearField("attributes")

        result = self._call(event)
        if result is None:
            record.withheld = WITHHELD_BY_PROCESSOR
            return
        if not isinstance(result, Event) or type(result.message) is not type(message):
            raise TypeError("a processor returns its event, or None")
        if had_body or result.body is not None:
            values.write(result.body, result.message.body)
        if result.attributes:
            values.write_map(result.attributes, result.message.attributes)
        result.message.DiscardUnknownFields()
        check_ids(result.message)
        data = result.message.SerializeToString()
        # One record that nests too deeply would make its whole request unreadable upstream.
        schema.request.FromString(field(1, field(2, field(2, data))))
        record.data = data
        if signal is Signal.METRICS:
            record.items = count_points(data)
