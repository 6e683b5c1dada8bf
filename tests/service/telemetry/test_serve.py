import asyncio
import gzip
import json
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, nullcontext
from urllib.request import urlopen

import aiohttp
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from seamgate.otlp.batch import Signal
from seamgate.service.config.load import load
from seamgate.service.status import ExporterStatus, Status
from seamgate.service.telemetry.meters import Meters
from seamgate.service.telemetry.serve import serve_health, serve_metrics
from seamgate.settings.errors import SetupError
from tests.support.gateway import configuration, eventually
from tests.support.records import feedback, message

COUNTS = {"accepted": 20, "sent": 5, "held": 7, "queued": 3, "set_aside": 0, "last_error": None}
STATUS = Status(
    **COUNTS,
    mode="FEEDBACK_ONLY",
    running=True,
    released=8,
    dropped={"duplicate": 5},
    findings={"email": 2},
    exporters={
        "otlp_http": ExporterStatus(
            **COUNTS, destination="there", dropped={}, oldest_queued_age=12.5, failing=True
        )
    },
    spool_bytes=1000,
    spool_limit=4000,
    warnings=[],
)
HEALTH = "extensions.health_check.endpoint=127.0.0.1:0"


def readers(*each):
    return f"service.telemetry.metrics.readers={json.dumps(each)}"


def pull(**options):
    return {"pull": {"exporter": {"prometheus": {"host": "127.0.0.1", "port": 0, **options}}}}


def busy_meters(meters):
    meters.received("otlp", "http", Signal.LOGS, accepted=20)
    meters.received("otlp", "grpc", Signal.TRACES, refused=2)
    meters.refused("otlp", "http", 401)
    meters.processed("seam_redaction", Signal.LOGS, 20, 19)
    meters.batched("otlp_http", 5, by_timeout=True)
    meters.in_flight("otlp_http", 1)
    meters.sent("otlp_http", Signal.METRICS, sent=4, failed=1)


@asynccontextmanager
async def serving(*sets, mode="FULL", status=lambda: STATUS, ready=lambda: True):
    plan = load([], sets=sets, mode=mode, upstream="https://example.com/v1/logs")
    meters = Meters()
    async with (
        serve_health(plan.health, ready) if plan.health else nullcontext() as health,
        serve_metrics(plan, meters, status) as bound,
        aiohttp.ClientSession() as client,
    ):
        bound["health"] = health
        busy_meters(meters)

        async def get(listener, path):
            async with client.get(f"http://{bound[listener]}{path}") as response:
                return response.status, await response.text()

        yield get


def scrape(*sets, **options):
    async def story():
        async with serving(*sets, **options) as get:
            await get("metrics", "/metrics")
            return (await get("metrics", "/metrics"))[1]

    return asyncio.run(story())


def test_a_scrape_has_the_collectors_names_and_labels_and_the_spools_counts():
    page = scrape(readers(pull()), "service::telemetry::resource::service.name=laptop")
    assert list(text_string_to_metric_families(page))
    assert {
        'otelcol_receiver_accepted_log_records{receiver="otlp",transport="http"} 20.0',
        'otelcol_receiver_refused_spans{receiver="otlp",transport="grpc"} 2.0',
        'otelcol_processor_outgoing_items{otel_signal="logs",processor="seam_redaction"} 19.0',
        'otelcol_processor_batch_timeout_trigger_send{exporter="otlp_http",processor="batch"} 1.0',
        'otelcol_processor_batch_batch_send_size_sum{exporter="otlp_http",processor="batch"} 5.0',
        'otelcol_exporter_sent_metric_points{exporter="otlp_http"} 4.0',
        'otelcol_exporter_send_failed_metric_points{exporter="otlp_http"} 1.0',
        'otelcol_exporter_in_flight_requests{exporter="otlp_http"} 1.0',
        'otelcol_exporter_queue_size{exporter="otlp_http"} 3.0',
        'otelcol_exporter_queue_capacity{exporter="otlp_http"} 33.0',
        "# TYPE otelcol_process_uptime counter",
        "# TYPE otelcol_process_cpu_seconds counter",
        'seamgate_refused_requests{receiver="otlp",status="401",transport="http"} 1.0',
        "seamgate_held_records 7.0",
        "seamgate_released_records 8.0",
        'seamgate_dropped_records{reason="duplicate"} 5.0',
        'seamgate_findings{rule="email"} 2.0',
        'seamgate_oldest_queued_age_seconds{exporter="otlp_http"} 12.5',
        'seamgate_exporter_failing{exporter="otlp_http"} 1.0',
        'seamgate_mode{mode="FEEDBACK_ONLY"} 1.0',
    } <= set(page.splitlines())
    assert 'service_name="laptop"' in page


def test_suffixes_labels_and_level_follow_the_configuration():
    labels = {"included": ["service.*"], "excluded": ["service.instance.id", "service.version"]}
    reader = pull(
        without_type_suffix=False, without_units=False, with_resource_constant_labels=labels
    )
    page = scrape(readers(reader), "service.telemetry.metrics.level=basic")
    assert 'otelcol_process_uptime_seconds_total{service_name="seamgate"}' in page
    assert "batch" not in page


def test_a_spool_in_trouble_costs_only_its_own_metrics():
    page = scrape(readers(pull()), status=lambda: 1 / 0)
    assert "otelcol_receiver_accepted_log_records" in page
    assert "seamgate_held_records" not in page


def test_a_gateway_is_alive_before_it_is_ready():
    async def story():
        ready = False
        async with serving(HEALTH, ready=lambda: ready) as get:
            assert [(await get("health", path))[0] for path in ("/", "/live")] == [503, 200]
            ready = True
            status, body = await get("health", "/any/path")
            assert (status, json.loads(body)["status"]) == (200, "Server available")

    asyncio.run(story())


def test_health_takes_a_path_and_a_body():
    async def story():
        own = "extensions.health_check={path: /ok, response_body: {healthy: fine}}"
        async with serving(HEALTH, own) as get:
            assert await get("health", "/ok") == (200, "fine")
            assert (await get("health", "/"))[0] == 404

    asyncio.run(story())


def test_a_port_in_use_is_one_clear_line():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SetupError, match="in use"):
        scrape(readers(pull(port=taken.getsockname()[1])))


@pytest.mark.parametrize("mode", ["FULL", "DISABLED"])
def test_metrics_are_pushed_but_never_in_disabled(collector, mode):
    otlp = {"endpoint": collector.endpoint, "headers": [{"name": "api-key", "value": "k"}]}

    def pushes():
        # The first may have been collected before anything was counted.
        return [it for it in collector.accepted if b"receiver_accepted_log_records" in it.body]

    async def story():
        push = {"periodic": {"interval": 20, "exporter": {"otlp": otlp}}}
        async with serving(readers(push), mode=mode), asyncio.timeout(20):
            await asyncio.sleep(0.1)
            while mode == "FULL" and not pushes():
                await asyncio.sleep(0.02)

    asyncio.run(story())
    if mode == "DISABLED":
        assert collector.attempts == []
        return
    first = pushes()[0]
    assert (first.signal, first.headers["api-key"]) == (Signal.METRICS, "k")
    request = ExportMetricsServiceRequest.FromString(gzip.decompress(first.as_sent))
    metrics = {it.name: it for it in request.resource_metrics[0].scope_metrics[0].metrics}
    assert metrics["otelcol_receiver_accepted_log_records"].sum.data_points[0].as_int == 20
    assert metrics["seamgate_held_records"].gauge.data_points[0].as_int == 7


def test_a_running_gateway_reports_what_it_held_released_and_sent(start, collector):
    config = configuration(collector.endpoint, "FEEDBACK_ONLY")
    config["service"]["telemetry"] = {"metrics": {"readers": [pull()]}}
    gateway = start(config=config)
    gateway.send(message(0, "PRIVATE: ask ada@lovelace.dev"), feedback(1), message(2))
    assert gateway.post(b"not OTLP")[0] == 400
    gateway.drain()

    def page():
        with urlopen(f"http://{gateway.endpoints['metrics']}/metrics") as response:
            return response.read().decode()

    eventually(lambda: 'otelcol_exporter_sent_log_records{exporter="otlp_http"} 2.0' in page())
    assert {
        'otelcol_receiver_accepted_log_records{receiver="otlp",transport="http"} 3.0',
        "seamgate_held_records 1.0",
        "seamgate_released_records 2.0",
        'seamgate_refused_requests{receiver="otlp",status="400",transport="http"} 1.0',
        'seamgate_findings{rule="email"} 1.0',
    } <= set(page().splitlines())
    assert "PRIVATE" not in page()


def test_without_metrics_nothing_listens_and_the_sdk_is_not_loaded():
    program = """
import asyncio, sys
from seamgate.service.config.load import load
from seamgate.service.telemetry.meters import Meters
from seamgate.service.telemetry.serve import serve_metrics

async def main():
    async with serve_metrics(load([], mode="DISABLED"), Meters(), None) as bound:
        print(bound, "opentelemetry.sdk" in sys.modules)
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{} False\n"
