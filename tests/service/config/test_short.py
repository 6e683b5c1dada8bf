import json
from pathlib import Path

import pytest

from seamgate.otlp.batch import Signal
from seamgate.service.config.load import load, load_gate, load_processing, locate, shown
from seamgate.service.plan import Batching
from seamgate.settings.errors import SetupError

URL = "https://collector.example.com/v1/logs"
SHORT = f"exporter: {{url: '{URL}'}}\n"
ENTRY = """
- id: telemetry-otel
  name: '@deepseek-ai/dsh-session-telemetry-otel'
  config:
    mode: %s
    exporter:
      url: https://collector.example.com/v1/logs
      headers:
        authorization: %s
    processor: {}
"""
JS = "!!js `Bearer ${process.env.OTLP_TOKEN}`"


def test_a_url_alone_serves_every_signal_on_loopback_redacted_in_full(configs):
    plan = configs.load(SHORT)
    assert plan.gate.mode == "FULL"
    listeners = plan.receivers["otlp"].listeners.values()
    assert [it.endpoint for it in listeners] == ["127.0.0.1:4318", "127.0.0.1:4317"]
    assert [(it.signal, list(it.processors)) for it in plan.pipelines] == [
        (signal, ["seam_redaction"]) for signal in Signal
    ]
    traces = plan.routes["otlp_http"].exporter.url(Signal.TRACES)
    assert traces.get_secret_value() == "https://collector.example.com/v1/traces"
    assert (plan.shutdown_timeout, plan.health, plan.notes) == (3, None, ())
    assert plan.telemetry.metrics.pulls == []


def test_another_path_is_used_as_it_is_for_logs_alone(configs):
    plan = configs.load("exporter: {url: 'https://example.com/ingest?a=$$1'}")
    assert [it.signal for it in plan.pipelines] == [Signal.LOGS]
    url = plan.routes["otlp_http"].exporter.url(Signal.LOGS)
    assert url.get_secret_value() == "https://example.com/ingest?a=$1"


def test_a_native_endpoint_never_seems_to_redirect_the_short_form(configs):
    message = configs.refusal(SHORT, "exporters.otlp_http.endpoint=https://other.example")
    assert message.startswith("--set: exporters.otlp_http.endpoint would lose to exporter.url")


def test_a_second_exporter_that_lacks_its_endpoint_is_not_blamed_on_the_url(configs):
    message = configs.refusal(SHORT, "exporters.otlp_grpc.timeout=1s")
    assert message == "--set: exporters.otlp_grpc.endpoint is required."


def test_a_url_with_no_path_earns_a_note():
    assert "/v1/logs" in load([], upstream="https://example.com:4318").notes[0]


def test_every_option_of_the_plugin_takes_effect(configs):
    plan = configs.load(f"""
        mode: feedback_only
        exporter:
          url: {URL}
          headers: {{x-team: core}}
          timeoutMillis: 2500
          compression: none
          keepAlive: false
          concurrencyLimit: 2
          userAgent: laptop/1
          httpAgentOptions:
            {{ca: PEM, servername: other, rejectUnauthorized: false, maxSockets: 3,
              minVersion: TLSv1.3}}
        processor: {{maxExportBatchSize: 100, scheduledDelayMillis: 50, maxQueueSize: 400}}
        shutdownTimeoutMillis: 1500
        redaction: {{enable: [phone]}}
    """)
    route = plan.routes["otlp_http"]
    exporter, tls = route.exporter, route.exporter.tls
    assert (plan.gate.mode, plan.shutdown_timeout) == ("FEEDBACK_ONLY", 1.5)
    headers = {name: value.get_secret_value() for name, value in exporter.headers.items()}
    assert headers == {"x-team": "core", "User-Agent": "laptop/1"}
    assert (exporter.timeout, exporter.compression) == (2.5, "none")
    assert (exporter.disable_keep_alives, exporter.max_conns_per_host) == (True, 2)
    assert (tls.ca_pem.get_secret_value(), tls.server_name_override) == ("PEM", "other")
    assert (tls.insecure_skip_verify, tls.min_version) == (True, "1.3")
    assert route.batching == Batching(min_records=100, max_records=100, delay=0.05)
    assert plan.pipelines[0].processors["seam_redaction"].enable == ("phone",)


@pytest.mark.parametrize(
    ("exporter", "destination"),
    [
        ("url: grpcs://otel.example.com", "grpcs://otel.example.com:4317"),
        ("url: GRPC://otel.example.com:55680/", "grpc://otel.example.com:55680"),
        ("url: otel.example.com:4317", "grpcs://otel.example.com:4317"),
        ("url: dns:///otel.example.com:443", "grpcs://otel.example.com:443"),
        ("url: https://otel.example.com:4317", "grpcs://otel.example.com:4317"),
        ("url: http://otel.example.com:4317", "grpc://otel.example.com:4317"),
        ("url: https://otel.example.com, protocol: grpc", "grpcs://otel.example.com:443"),
        ("url: localhost:5317, protocol: grpc", "grpc://localhost:5317"),
    ],
)
def test_the_url_can_name_a_grpc_upstream(configs, exporter, destination):
    plan = configs.load(f"{{mode: FULL, exporter: {{{exporter}}}}}")
    assert plan.routes["otlp_grpc"].exporter.destination == destination
    assert (len(plan.pipelines), plan.notes) == (3, ())


def test_as_in_the_sdk_the_queue_bounds_a_batch_and_the_shorter_timeout_wins(configs):
    plan = configs.load(SHORT + "processor: {maxQueueSize: 10, exportTimeoutMillis: 700}")
    route = plan.routes["otlp_http"]
    assert route.batching.max_records == 10
    assert route.exporter.timeout == pytest.approx(0.7)


def test_the_short_form_and_its_printed_native_form_are_one_configuration(configs):
    plan = configs.load(SHORT + "mode: FEEDBACK_ONLY")
    assert configs.load(json.dumps(shown(plan.effective))).digest == plan.digest


@pytest.mark.parametrize("others", ["", "- {id: llm, config: {key: !!js process.env.KEY}}\n"])
def test_the_plugins_whole_entry_loads_alone_or_among_others(configs, others):
    plan = configs.load(others + ENTRY % ("FEEDBACK_ONLY", "Bearer abc"))
    assert plan.gate.mode == "FEEDBACK_ONLY"
    assert "abc" in plan.routes["otlp_http"].exporter.secrets()


@pytest.mark.parametrize("value", [JS, "!!js process.env.OTLP_TOKEN"])
def test_javascript_is_answered_with_the_spelling_that_works(configs, value):
    message = configs.refusal(ENTRY % ("FULL", value))
    assert message.startswith("gateway.yaml: exporter.headers.authorization is JavaScript")
    assert "${env:OTLP_TOKEN}" in message


def test_so_is_javascript_that_is_not_even_yaml(configs):
    assert "${env:NAME}" in configs.refusal(ENTRY % ("FULL", "!!js process.env.A ? 'a' : 'b'"))


@pytest.mark.parametrize(
    "text",
    [
        ENTRY % ("DISABLED", JS),
        "mode: disabled",
        "{mode: DISABLED, exporter: {url: 'ftp://${env:OTLP_TOKEN}', nonsense: 1}}",
        "{mode: DISABLED, exporter: '${file:missing}', processor: {maxExportBatchSize: 0}}",
    ],
)
def test_disabled_never_looks_at_the_upstream(configs, text):
    plan = configs.load(text)
    assert plan.routes == {}
    assert [it.exporters for it in plan.pipelines] == [(), (), ()]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("mode: FEEDBACK_ONLY", "exporter.url is required in FEEDBACK_ONLY. Give the full logs"),
        ("exporter:", "exporter.url is required in FULL"),
        ("exporter: {url: ''}", "exporter.url is empty"),
        ("exporter: {url: 'ftp://host/x'}", "exporter.url must be a URL that starts with http"),
        ("exporter: {url: 'http://localhost:4318/v1/logs'}", "exporter.url is the gateway's own"),
        (
            "{mode: SOMETIMES, exporter: {url: '${env:OTLP_TOKEN}'}}",
            'mode must be FULL, FEEDBACK_ONLY or DISABLED (found "SOMETIMES").',
        ),
        (SHORT + "mode:", "mode must be FULL"),
        (SHORT + "mode: ''", "mode must be FULL"),
        (SHORT + "Mode: DISABLED", "Mode is not a known key. Did you mean mode?"),
        *(
            (SHORT + f"processor: {{maxExportBatchSize: {n}}}", "processor.maxExportBatchSize must")
            for n in ("0", "-1", "1.5", "true", "many", "'5'")
        ),
        (SHORT + "processor: {maxExportBatchSize: }", "processor.maxExportBatchSize is empty"),
        (SHORT + "shutdownTimeoutMillis: 0", "shutdownTimeoutMillis must be greater than"),
        (SHORT + "shutdownTimeoutMillis: .nan", "shutdownTimeoutMillis must"),
        (
            f"exporter: {{url: '{URL}', timeout_millis: 5}}",
            "exporter.timeout_millis is not a known key. Did you mean timeoutMillis?",
        ),
        (
            f"exporter: {{url: '{URL}', httpAgentOptions: {{pfx: x}}}}",
            "exporter.httpAgentOptions.pfx is not supported. Give cert and key",
        ),
        (
            f"exporter: {{url: '{URL}', headers: {{Content-Length: 1}}}}",
            "exporter.headers cannot set Content-Length",
        ),
        (SHORT + "redaction: {rules: {x: {pattern: '('}}}", "redaction.rules.x.pattern "),
        (SHORT + "redaction: {allow: ['${env:OTLP_TOKEN}']}", "redaction.allow[0] needs the env"),
        (SHORT + "redaction: {enable: [phone], disable: [phone]}", "redaction both disables"),
        ("{mode: DISABLED, processors: {mode_gate: {mode: FULL}}}", "processors.mode_gate.mode"),
        ("- {id: a, disabled: true, config: {mode: FULL}}", "disabled is not supported"),
        ("- {id: a, mode: DISABLED, config: {mode: FULL}}", "mode is not a known key of the entry"),
    ],
)
def test_a_mistake_is_named_as_it_was_written(configs, text, start):
    message = configs.refusal(text)
    assert message.startswith(f"gateway.yaml: {start}")
    assert "\n" not in message


def test_flags_fill_in_the_short_form_and_win_over_the_file(configs):
    plan = configs.load("mode: DISABLED", mode="feedback_only", upstream=URL)
    assert plan.digest == load([], mode="FEEDBACK_ONLY", upstream=URL).digest
    assert configs.refusal(SHORT, mode="").startswith("--mode must be FULL")
    assert configs.refusal(SHORT, upstream="host").startswith("--upstream: exporter.url must")
    with pytest.raises(SetupError, match="with --upstream"):
        load([])


def test_native_sections_place_the_spool_and_replace_the_listeners(configs):
    plan = configs.load(
        SHORT + "mode: FEEDBACK_ONLY\nprocessors: {mode_gate: {profile: codex}}",
        "extensions.file_storage.directory=spool",
        "extensions.health_check.endpoint=localhost:0",
        "receivers.otlp.protocols.http.endpoint=127.0.0.1:0",
        "service.workers=2",
    )
    assert plan.spool.directory == Path("spool").absolute()
    assert list(plan.receivers["otlp"].listeners) == ["http"]
    assert (plan.health.endpoint, plan.workers) == ("localhost:0", 2)
    assert (plan.gate.mode, plan.gate.profile) == ("FEEDBACK_ONLY", "codex")


def test_the_spool_and_the_rules_are_found_without_the_upstreams_token(configs, tmp_path):
    assert locate(None).directory == tmp_path / "state" / "seamgate"
    assert list(load_processing(None).pipelines[0].processors) == ["seam_redaction"]
    files = configs.write(ENTRY % ("FEEDBACK_ONLY", "Bearer ${env:OTLP_TOKEN}"))
    assert locate(files, sets=["extensions.file_storage.directory=a"]).directory == tmp_path / "a"
    processing = load_processing(files, sets=["redaction.enable=[phone]"])
    assert processing.gate.mode == load_gate(files).mode == "FEEDBACK_ONLY"
    assert processing.pipelines[0].processors["seam_redaction"].enable == ("phone",)
