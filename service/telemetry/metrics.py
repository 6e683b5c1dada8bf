"""The gateway's own metrics on the OpenTelemetry SDK, and their ways out: a scrape and a push."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from importlib.metadata import version
from threading import Lock
from typing import Literal, NamedTuple, TypeVar
from uuid import uuid4

import psutil
from aiohttp import web
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import Histogram, MeterProvider, ObservableCounter
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    InMemoryMetricReader,
    MetricReader,
)
from opentelemetry.sdk.resources import Resource
from prometheus_client import CollectorRegistry, generate_latest

from seamgate.exporter.protocol import Delivered
from seamgate.otlp.batch import Encoding, Signal
from seamgate.otlp.codec import decode
from seamgate.service import heap
from seamgate.service.plan import Plan
from seamgate.service.status import ExporterStatus, Status
from seamgate.service.telemetry.config import Periodic, Prometheus
from seamgate.service.telemetry.meters import ITEMS, Labels, Meters

log = logging.getLogger(__name__)
T = TypeVar("T")

Points = Mapping[Labels, float]
Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]

_BATCH_BUCKETS = (10, 25, 50, 75, 100, 250, 500, 750, *range(1000, 10001, 1000))
_BATCH_BUCKETS += (20_000, 30_000, 50_000, 100_000)
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
# The Python client always adds this suffix, which the Collector's dashboards do not expect.
_TOTAL = re.compile(rb"(?m)^((?:# HELP |# TYPE )?\w+)_total\b")
_LAST_PUSH_SECONDS = 0.5


class Metric(NamedTuple):
    name: str
    kind: Literal["counter", "gauge"]
    description: str
    read: Callable[[], Points]
    unit: str = ""


class Instruments:
    def __init__(self, plan: Plan, meters: Meters, status: Callable[[], Status]) -> None:
        self._meters = meters
        self._read_status = status
        self._status: Status | None = None
        self._collecting = Lock()
        self._batches = plan.telemetry.metrics.level != "basic"
        defaults = {
            "service.name": "seamgate",
            "service.version": version("seamgate"),
            "service.instance.id": str(uuid4()),
        }
        attributes = defaults | plan.telemetry.resource
        self._resource = Resource({k: v for k, v in attributes.items() if v is not None})
        self._metrics = [*self._of_flow(), *self._of_spool(), *_of_process()]

    def attach(self, reader: MetricReader, *, units: bool = True) -> MeterProvider:
        provider = MeterProvider([reader], self._resource, shutdown_on_exit=False)
        meter = provider.get_meter("seamgate", version("seamgate"))
        for metric in self._metrics:
            create = getattr(meter, f"create_observable_{metric.kind}")
            observe = partial(_observe, metric.read)
            create(metric.name, [observe], metric.unit if units else "", metric.description)
        if self._batches:
            histogram = meter.create_histogram(
                "otelcol_processor_batch_batch_send_size",
                description="Records in each batch",
                explicit_bucket_boundaries_advisory=_BATCH_BUCKETS,
            )
            self._meters.batch_size_histograms.append(histogram.record)
        return provider

    def collect(self, read: Callable[[], T]) -> T:
        """Call `read`, which collects from a reader, after a fresh look at the spool."""
        with self._collecting:
            try:
                self._status = self._read_status()
            except Exception:
                # A spool in trouble is when the other metrics are most wanted.
                self._status = None
                log.warning("the spool's metrics cannot be read", exc_info=True)
            return read()

    def _of_flow(self) -> Iterator[Metric]:
        counters = {
            "processor_incoming_items": "Items that reached the processor",
            "processor_outgoing_items": "Items that the processor passed on",
        }
        for item in ITEMS.values():
            counters |= {
                f"receiver_accepted_{item}": "Items that were acknowledged",
                f"receiver_refused_{item}": "Items that the pipeline refused",
                f"receiver_failed_{item}": "Items that a fault of the gateway kept out",
                f"exporter_sent_{item}": "Items that the upstream took",
                f"exporter_send_failed_{item}": "Items that were set aside or rejected upstream",
            }
        if self._batches:
            counters |= {
                "processor_batch_timeout_trigger_send": "Batches sent because time was up",
                "processor_batch_batch_size_trigger_send": "Batches sent because they were full",
            }
        for name, description in counters.items():
            yield Metric(
                f"otelcol_{name}", "counter", description, partial(self._meters.read, name)
            )
        refused = partial(self._meters.read, "refused_requests")
        yield Metric("seamgate_refused_requests", "counter", "Requests not accepted", refused)
        in_flight = partial(self._meters.read, "exporter_in_flight_requests")
        yield Metric(
            "otelcol_exporter_in_flight_requests", "gauge", "Requests under way", in_flight
        )

    def _of_spool(self) -> Iterator[Metric]:
        def points(read: Callable[[Status], Points]) -> Callable[[], Points]:
            return lambda: read(self._status) if self._status else {}

        def total(field: str) -> Callable[[], Points]:
            return points(lambda status: {(): getattr(status, field)})

        def by(label: str, field: str) -> Callable[[], Points]:
            return points(lambda it: {((label, k),): n for k, n in getattr(it, field).items()})

        def by_exporter(read: Callable[[Status, ExporterStatus], float]) -> Callable[[], Points]:
            return points(
                lambda it: {(("exporter", k),): read(it, v) for k, v in it.exporters.items()}
            )

        yield from (
            Metric(
                "otelcol_exporter_queue_size",
                "gauge",
                "Records queued in the spool",
                by_exporter(lambda _, exporter: exporter.queued),
            ),
            Metric(
                "otelcol_exporter_queue_capacity",
                "gauge",
                "Records queued, and as many more as would fill the spool at their mean size",
                by_exporter(lambda status, exporter: exporter.queued + _room(status)),
            ),
            Metric(
                "seamgate_oldest_queued_age_seconds",
                "gauge",
                "How long the oldest queued record has waited",
                by_exporter(lambda _, exporter: exporter.oldest_queued_age),
            ),
            Metric(
                "seamgate_exporter_failing",
                "gauge",
                "1 while the latest attempt has failed",
                by_exporter(lambda _, exporter: int(exporter.failing)),
            ),
            Metric(
                "seamgate_mode",
                "gauge",
                "1, labelled with the mode",
                points(lambda status: {(("mode", status.mode),): 1}),
            ),
            Metric("seamgate_held_records", "gauge", "Records awaiting consent", total("held")),
            Metric("seamgate_set_aside_records", "gauge", "Records set aside", total("set_aside")),
            Metric("seamgate_spool_size_bytes", "gauge", "The spool's size", total("spool_bytes")),
            Metric("seamgate_spool_limit_bytes", "gauge", "Its limit", total("spool_limit")),
            Metric("seamgate_released_records", "counter", "Records released", total("released")),
            Metric(
                "seamgate_dropped_records", "counter", "Records dropped", by("reason", "dropped")
            ),
            Metric("seamgate_findings", "counter", "Redactions made", by("rule", "findings")),
        )


def _observe(read: Callable[[], Points], _options: CallbackOptions) -> Iterable[Observation]:
    return [Observation(value, dict(labels)) for labels, value in read().items()]


def _room(status: Status) -> int:
    stored = max(status.held + status.queued + status.set_aside, 1)
    return max(status.spool_limit - status.spool_bytes, 0) * stored // max(status.spool_bytes, 1)


def _of_process() -> Iterator[Metric]:
    process = psutil.Process()

    def uptime() -> Points:
        return {(): time.time() - process.create_time()}

    def cpu() -> Points:
        seconds = 0.0
        for each in (process, *process.children()):
            with suppress(psutil.Error):
                seconds += sum(each.cpu_times()[:4])
        return {(): seconds}

    def memory() -> Points:
        return {(): heap.resident(each.pid for each in (process, *process.children()))}

    yield Metric("otelcol_process_uptime", "counter", "Time since the start", uptime, "s")
    yield Metric("otelcol_process_cpu_seconds", "counter", "CPU time", cpu, "s")
    yield Metric("otelcol_process_memory_rss", "gauge", "Resident memory", memory, "By")


@asynccontextmanager
async def scrapes(config: Prometheus, instruments: Instruments) -> AsyncIterator[Handler]:
    """Gives what answers a Prometheus scrape."""
    labels = config.with_resource_constant_labels

    def is_label(attribute: str) -> bool:
        included = labels.included or (("*",) if labels.excluded else ())
        return any(fnmatchcase(attribute, it) for it in included) and not any(
            fnmatchcase(attribute, it) for it in labels.excluded
        )

    registry = CollectorRegistry()
    reader = PrometheusMetricReader(
        scope_info_enabled=not config.without_scope_info,
        resource_attribute_filter=is_label,
        registry=registry,
    )

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path != "/metrics":
            return web.Response(status=404)
        page = await asyncio.to_thread(instruments.collect, lambda: generate_latest(registry))
        page = _TOTAL.sub(rb"\1", page) if config.without_type_suffix else page
        return web.Response(body=page, headers={"Content-Type": _TEXT_FORMAT})

    provider = instruments.attach(reader, units=not config.without_units)
    try:
        yield answer
    finally:
        provider.shutdown()


@asynccontextmanager
async def push(config: Periodic, instruments: Instruments) -> AsyncIterator[None]:
    temporality = AggregationTemporality[config.exporter.otlp.temporality_preference.upper()]
    reader = InMemoryMetricReader(dict.fromkeys((ObservableCounter, Histogram), temporality))
    exporter = config.exporter.otlp.exporter().open({})
    provider = instruments.attach(reader)

    async def push_once(seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                if data := await asyncio.to_thread(instruments.collect, reader.get_metrics_data):
                    body = encode_metrics(data).SerializeToString()
                    outcome = await exporter.send(decode(Signal.METRICS, Encoding.PROTOBUF, body))
                    if not isinstance(outcome, Delivered):
                        log.warning("the gateway's metrics were not pushed: %s", outcome.reason)
        except TimeoutError:
            log.warning("the gateway's metrics were not pushed in time")

    async def keep_pushing() -> None:
        while True:
            await asyncio.sleep(config.interval / 1000)
            await push_once(config.timeout / 1000)

    pushing = asyncio.create_task(keep_pushing())
    try:
        yield
    finally:
        pushing.cancel()
        await asyncio.wait([pushing])
        await push_once(_LAST_PUSH_SECONDS)
        await exporter.close()
        provider.shutdown()
