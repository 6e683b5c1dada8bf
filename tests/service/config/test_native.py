import pytest

from seamgate.service.config.load import locate
from seamgate.service.config.preflight import preflight
from seamgate.service.plan import Backoff, Batching

PIPELINE = "service__pipelines__logs__"
EXPORTER = "exporters__otlp_http__"
HTTP = "receivers__otlp__protocols__http__"


def test_the_least_config_is_redacted_in_full_and_opens_only_what_it_names(configs):
    plan = configs.load(configs.native())
    assert plan.gate.mode == "FULL"
    assert plan.pipelines[0].processors["seam_redaction"].builtin
    assert list(plan.receivers["otlp"].listeners) == ["http"]
    assert (plan.health, plan.telemetry.metrics.pulls, plan.notes) == (None, [], ())
    assert plan.routes["otlp_http"].backoff.give_up_after is None


def test_a_collectors_own_config_loads_and_says_what_has_no_effect(configs):
    plan = configs.load("""
        receivers:
          otlp: {protocols: {grpc: , http: }}
        processors:
          memory_limiter: {check_interval: 1s, limit_mib: 1000, spike_limit_mib: 200}
          batch:
          batch/spare: {timeout: 9s}
          redaction: {allow_all_keys: true, blocked_values: ['4[0-9]{15}']}
        exporters:
          otlphttp/backend:
            endpoint: https://collector.example.com
            tls:
            write_buffer_size: 524288
            retry_on_failure: {enabled: true, max_elapsed_time: 300s, initial_interval: 1s}
            sending_queue: {enabled: true, num_consumers: 4, storage: file_storage/queue}
          debug: {verbosity: detailed, sampling_initial: 5}
        extensions:
          health_check:
          file_storage/queue: {directory: queue, compaction: {on_start: true}}
        service:
          extensions: [health_check, file_storage/queue]
          telemetry:
            logs: {level: DEBUG}
            metrics: {level: detailed, address: "0.0.0.0:8888"}
          pipelines:
            logs/main:
              receivers: [otlp]
              processors: [memory_limiter, redaction, batch]
              exporters: [otlphttp/backend, debug]
            traces: {receivers: [otlp], exporters: [debug]}
    """)
    assert list(plan.pipelines[0].processors) == ["seam_redaction", "redaction"]
    assert plan.pipelines[0].exporters == ("otlphttp/backend", "debug")
    route = plan.routes["otlphttp/backend"]
    assert route.backoff == Backoff(initial=1, give_up_after=300)
    assert plan.max_bytes_in_flight == 200 << 20
    assert (plan.spool.directory.name, plan.health.endpoint) == ("queue", "localhost:13133")
    assert [pull.endpoint for pull in plan.telemetry.metrics.pulls] == ["0.0.0.0:8888"]
    assert {note.split()[1] for note in plan.notes} == {
        "processors.memory_limiter.check_interval",
        "processors.batch/spare",
        "exporters.otlphttp/backend.sending_queue.enabled",
        "exporters.otlphttp/backend.write_buffer_size",
        "exporters.debug.sampling_initial",
        "extensions.file_storage/queue.compaction",
    }


def test_a_gate_applies_though_no_pipeline_names_it_and_the_flag_overrides_it(configs):
    text = configs.native(processors={"mode_gate/strict": {"mode": "feedback_only"}})
    assert configs.load(text).gate.mode == "FEEDBACK_ONLY"
    assert configs.load(text, mode="DISABLED").routes == {}


def test_a_spool_block_applies_though_the_service_does_not_list_it(configs):
    assert configs.load(configs.native(extensions__file_storage__in_memory=True)).spool.in_memory


def test_of_several_spool_blocks_the_listed_one_counts(configs):
    blocks = {f"file_storage/{name}": {"directory": name} for name in "ab"}
    text = configs.native(extensions=blocks, service__extensions=["file_storage/b"])
    assert configs.load(text).spool.directory.name == "b"
    assert locate(configs.write(text)).directory.name == "b"


def test_rules_that_are_off_in_one_pipeline_stay_on_in_another(configs):
    logs, traces = configs.load(
        configs.native(
            processors__seam_redaction__builtin=False,
            service__pipelines__logs__processors=["seam_redaction"],
            service__pipelines__traces={"receivers": ["otlp"], "exporters": ["otlp_http"]},
        )
    ).pipelines
    assert [it.builtin for it in logs.processors.values()] == [False]
    assert [it.builtin for it in traces.processors.values()] == [True]
    assert logs.processors.keys() != traces.processors.keys()


def test_disabled_reads_neither_the_exporters_nor_what_only_they_use(configs):
    unset = "${env:OTLP_TOKEN}"
    push = {"periodic": {"exporter": {"otlp": {"endpoint": unset}}}}
    plan = configs.load(
        configs.native(
            processors__mode_gate__mode="DISABLED",
            exporters={"kafka": unset, "otlp_http": {"auth": {"authenticator": "bearertokenauth"}}},
            extensions__bearertokenauth__token=unset,
            service__extensions=["bearertokenauth"],
            service__telemetry__metrics__readers=[push, {"pull": {"exporter": {"prometheus": {}}}}],
        )
    )
    assert (plan.routes, plan.authenticators, plan.pipelines[0].exporters) == ({}, {}, ())
    assert (plan.telemetry.metrics.pushes, len(plan.telemetry.metrics.pulls)) == ([], 1)


@pytest.mark.parametrize(
    ("batch", "queue", "expected"),
    [
        ({}, {}, Batching()),
        ({"send_batch_size": 10, "timeout": "5s"}, {}, Batching(10, delay=5)),
        ({"send_batch_size": 0, "send_batch_max_size": 7}, {}, Batching(1, 7)),
        ({"send_batch_size": 20_000}, {}, Batching(20_000, 20_000)),
        ({"timeout": "5s"}, {"batch": None}, Batching()),
        ({}, {"batch": {"min_size": 5, "max_size": 9}, "queue_size": 3}, Batching(5, 9)),
        ({}, {"batch": {"sizer": "bytes", "max_size": 999}}, Batching(max_bytes=999)),
        ({}, {"sizer": "items", "queue_size": 100}, Batching(100, 100)),
        ({}, {"sizer": "bytes", "queue_size": 7 << 20}, Batching()),
    ],
)
def test_an_exporter_keeps_the_tightest_bounds(configs, batch, queue, expected):
    changes = {f"{PIPELINE}processors": ["batch"], f"{EXPORTER}sending_queue": queue}
    route = configs.load(configs.native(processors__batch=batch, **changes)).routes["otlp_http"]
    assert route.batching == expected


def test_with_retries_off_a_batch_gets_one_attempt(configs):
    plan = configs.load(configs.native(exporters__otlp_http__retry_on_failure__enabled=False))
    assert plan.routes["otlp_http"].backoff.give_up_after == 0


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        ({"exporters__otlp": {}}, "exporters.otlp.endpoint is required"),
        ({"receivers__filelog": {}}, "receivers.filelog is not supported. Run it in a Collector"),
        ({"connectors__count": {}}, "connectors.count is not supported"),
        ({"extensions__pprof": {}}, "extensions.pprof is not supported. Remove it"),
        ({"processors__modegate": {}}, "processors.modegate is not supported. Did you mean mode_g"),
        ({"mode": "DISABLED"}, "mode belongs to the short form"),
        ({"processors__mode_gate__mode": None}, "processors.mode_gate.mode must be FULL"),
        (
            {"processors__mode_gate__mode": "x", f"{EXPORTER}endpoint": "${env:OTLP_TOKEN}"},
            "processors.mode_gate.mode must be FULL",
        ),
        (
            {"processors": {"mode_gate": {}, "mode_gate/b": {"mode": "DISABLED"}}},
            "processors.mode_gate/b differs from mode_gate",
        ),
        (
            {f"{PIPELINE}processors": ["mode_gate", "seam_redaction"]},
            "service.pipelines.logs.processors must have mode_gate last",
        ),
        (
            {"processors__seam_redaction__enable": ["phone"]},
            "processors.seam_redaction is in no pipeline, so logs would run without its rules",
        ),
        (
            {"processors__python__use": "nowhere:nothing"},
            "processors.python cannot import nowhere:nothing",
        ),
        (
            {f"{PIPELINE}exporters": ["otlphttp"]},
            "service.pipelines.logs.exporters names otlphttp, which is not defined under exporters."
            " Did you mean otlp_http?",
        ),
        ({f"{PIPELINE}exporters": []}, "service.pipelines.logs.exporters must name an exporter"),
        ({f"{PIPELINE}receivers": []}, "service.pipelines.logs.receivers must not be empty"),
        ({f"{PIPELINE}receivers": ["otlp"] * 2}, "service.pipelines.logs.receivers names otlp twi"),
        ({"service__pipelines__profiles__receivers": ["otlp"]}, "service.pipelines.profiles must"),
        ({"service": None}, "service.pipelines is required"),
        ({"service__extensions": ["health_check"]}, "service.extensions names health_check, which"),
        (
            {"exporters__otlp_http": {"traces_endpoint": "https://example.com"}},
            "exporters.otlp_http needs endpoint or logs_endpoint",
        ),
        (
            {f"{EXPORTER}timeout": 5},
            "exporters.otlp_http.timeout must be a duration with a unit, such as 200ms, 5s or 1h30m"
            " (found 5).",
        ),
        ({f"{EXPORTER}max_conns_per_host": -1}, "exporters.otlp_http.max_conns_per_host must be"),
        (
            {f"{EXPORTER}retry_on_faliure": {}},
            "exporters.otlp_http.retry_on_faliure is not a known key. Did you mean retry_on_fail",
        ),
        (
            {f"{EXPORTER}sending_queue__wait_for_result": True},
            "exporters.otlp_http.sending_queue.wait_for_result is not supported",
        ),
        (
            {f"{EXPORTER}sending_queue__storage": "other"},
            "exporters.otlp_http.sending_queue.storage must be file_storage",
        ),
        (
            {f"{HTTP}auth__authenticator": "bearertokenauth", "extensions__bearertokenauth": {}},
            "receivers.otlp.protocols.http.auth.authenticator must name a bearertokenauth that is",
        ),
        ({f"{HTTP}endpoint": "0.0.0.0:4318"}, "receivers.otlp.protocols.http listens beyond loop"),
        (
            {"receivers__otlp__protocols__grpc__endpoint": "127.0.0.1:4318"},
            "receivers.otlp.protocols.grpc.endpoint uses port 4318, as",
        ),
        ({f"{EXPORTER}endpoint": "http://[::1]:4318"}, "exporters.otlp_http.endpoint is the gatew"),
        ({"processors__batch__metadata_keys": ["a"]}, "processors.batch.metadata_keys is not supp"),
        ({"processors__memory_limiter": {}}, "processors.memory_limiter needs limit_mib"),
        ({"extensions__file_storage__directory": ""}, "extensions.file_storage.directory is empty"),
        (
            {"extensions": {"file_storage/a": {}, "file_storage/b": {}}},
            "extensions.file_storage/b is a second file_storage",
        ),
    ],
)
def test_a_mistake_gets_one_line_with_its_file_key_and_cause(configs, changes, start):
    message = configs.refusal(configs.native(**changes))
    assert message.startswith(f"gateway.yaml: {start}")
    assert "\n" not in message


def test_every_unsupported_component_is_listed_at_once(configs):
    text = configs.native(receivers__jaeger={}, processors__filter={}, exporters__kafka={})
    assert len(configs.refusal(text).splitlines()) == 3


def test_a_pipeline_with_one_mistake_is_still_checked_for_others(configs):
    changes = {f"{PIPELINE}processors": ["mode_gate"] * 2, f"{PIPELINE}receivers": ["other"]}
    message = configs.refusal(configs.native(**changes))
    assert "must have mode_gate last" in message
    assert "receivers names other, which is not defined" in message


def test_a_backends_config_gets_every_obstacle_at_once_and_a_way_forward(configs):
    lines = configs.refusal(
        """
        receivers:
          otlp:
            protocols:
              grpc: {endpoint: "0.0.0.0:4317", include_metadata: true}
              http: {endpoint: "0.0.0.0:4318"}
        processors:
          batch: {timeout: 5}
          filter:
        connectors: {count: }
        exporters:
          prometheus: {endpoint: "0.0.0.0:8889"}
          otlp_http: {endpoint: "${env:OTLP_TOKEN}", headers: {a: "${env:OTLP_TOKEN}"}}
          otlp_http/tls: {endpoint: "https://example.com", tls: {ca_file: missing.pem}}
        extensions: {zpages: }
        service:
          extensions: [zpages]
          telemetry: {logs: {level: loud}}
          pipelines:
            logs:
              receivers: [otlp]
              processors: [filter, batch]
              exporters: [count, otlp_http, otlp_http/tls]
            metrics: {receivers: [otlp, count], exporters: [prometheus, missing]}
    """,
        check=preflight,
    ).splitlines()
    causes = dict(line.split(" ", 2)[1:] for line in lines)
    assert len(lines) == len(causes)
    assert set(causes) == {
        "receivers.otlp.protocols.grpc",
        "receivers.otlp.protocols.grpc.include_metadata",
        "receivers.otlp.protocols.http",
        "processors.batch.timeout",
        "processors.filter",
        "connectors.count",
        "exporters.prometheus",
        "exporters.otlp_http.endpoint",
        "exporters.otlp_http.headers.a",
        "exporters.otlp_http/tls.tls",
        "extensions.zpages",
        "service.telemetry.logs.level",
        "service.pipelines.metrics.exporters",
    }
    assert "put seamgate in front of that Collector" in causes["exporters.prometheus"]


def test_the_digest_follows_the_meaning_and_the_secrets_but_not_the_spelling(configs):
    def digest(**changes):
        return configs.load(configs.native(**changes)).digest

    assert digest() == digest(exporters__otlp_http__timeout="30000ms", processors__mode_gate=None)
    assert digest(**{f"{EXPORTER}headers__a": "one"}) != digest(**{f"{EXPORTER}headers__a": "two"})
    assert digest() != digest(processors__mode_gate__mode="FEEDBACK_ONLY")


def test_no_obstacle_hides_another_and_none_is_named_twice(configs):
    action = {"key": "team", "from_context": "metadata.team", "action": "upsert"}
    text = configs.native(
        receivers__otlp__protocols__http={"endpoint": "${env:OTLP_TOKEN}:4318"},
        receivers__otlp__protocols__grpc={"endpoint": "0.0.0.0:4317"},
        processors__attributes__actions=[action],
        exporters__otlp_http={"endpoint": "${env:OTLP_TOKEN}", "compression": "snappy"},
    )
    assert [line.split()[1] for line in configs.refusal(text).splitlines()] == [
        "receivers.otlp.protocols.http.endpoint",
        "receivers.otlp.protocols.grpc",
        "processors.attributes.actions[0].from_context",
        "exporters.otlp_http.endpoint",
        "exporters.otlp_http.compression",
    ]
