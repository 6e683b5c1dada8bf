"""Files as people save them, references, merging, and hostile YAML."""

import secrets
from pathlib import Path

import pytest

from seamgate.service.config.load import load
from seamgate.settings.errors import SetupError

SHORT = "exporter:\n  url: https://collector.example.com/v1/logs\n"


def header(configs, value):
    plan = configs.load(f"{SHORT}  headers:\n    x-test: {value}\n")
    return plan.routes["otlp_http"].exporter.headers["x-test"].get_secret_value()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${env:A}-${A}-$A", "one-one-$A"),
        ("$${env:A} $$$${env:A} $$${env:A}", "${env:A} $${env:A} $one"),
        ("${env:OTLP_TOKEN:-other} ${env:A:-other} <${env:EMPTY:-other}>", "other one <>"),
        ("${env:A:-${env:OTLP_TOKEN}} ${env:OTLP_TOKEN:-${env:A}}", "one one"),
        ("${env:AGAIN}", "one $"),
        ("${env:${env:NAME}}", "one"),
        ("Bearer ${file:token}", "Bearer from-file"),
        ("a} ${unclosed", "a} ${unclosed"),
    ],
)
def test_references_expand_as_in_the_collector(configs, monkeypatch, written, expected):
    for name, value in {"A": "one", "EMPTY": "", "AGAIN": "${env:A} $$", "NAME": "A"}.items():
        monkeypatch.setenv(name, value)
    Path("token").write_text("from-file\r\n", encoding="utf-16")
    assert header(configs, written) == expected


@pytest.mark.parametrize("token", ["0123", "1e5", "TRUE", "null", "a: b", "#x", "[1]", "*a", "!b"])
def test_a_token_that_looks_like_yaml_stays_as_it_is(configs, monkeypatch, token):
    monkeypatch.setenv("OTLP_TOKEN", token)
    assert header(configs, "${env:OTLP_TOKEN}") == token


def test_a_whole_reference_gives_a_number_a_list_or_a_section(configs, monkeypatch):
    monkeypatch.setenv("WORKERS", "3")
    monkeypatch.setenv("EXPORTERS", "[otlp_http]")
    Path("gate.yaml").write_text("mode_gate: {mode: '${env:OTLP_TOKEN:-FEEDBACK_ONLY}'}\n")
    plan = configs.load(
        configs.native(
            processors="${file:gate.yaml}",
            service__workers="${env:WORKERS}",
            service__pipelines__logs__exporters="${env:EXPORTERS}",
        )
    )
    assert (plan.workers, plan.gate.mode) == (3, "FEEDBACK_ONLY")
    assert plan.pipelines[0].exporters == ("otlp_http",)


@pytest.mark.parametrize("value", ["", " ", "null", "~"])
def test_a_blank_variable_never_falls_back_to_the_default_mode(configs, monkeypatch, value):
    monkeypatch.setenv("MODE", value)
    assert "mode must be FULL" in configs.refusal(SHORT + "mode: ${env:MODE}")
    assert "processors.mode_gate" in configs.refusal(SHORT + "processors: {mode_gate: '${MODE}'}")


def test_only_the_variables_behind_upstream_credentials_are_recorded(configs, monkeypatch):
    names = ["HEADER", "BEARER", "PASSWORD", "PUSH", "INBOUND", "HOST", "TEAM"]
    for name in names:
        monkeypatch.setenv(name, name.lower() + "word")
    push = {"endpoint": "https://example.com", "headers": [{"name": "api-key", "value": "${PUSH}"}]}
    text = configs.native(
        receivers__otlp__protocols__http__auth__authenticator="bearertokenauth/in",
        exporters__otlp_http={
            "endpoint": "https://me:${PASSWORD}@${HOST}",
            "headers": {"authorization": "Bearer ${HEADER}", "x-team": "${TEAM}"},
            "auth": {"authenticator": "bearertokenauth/out"},
        },
        extensions={
            "bearertokenauth/in": {"token": "${INBOUND}"},
            "bearertokenauth/out": {"token": "${BEARER}"},
        },
        service__extensions=["bearertokenauth/in", "bearertokenauth/out"],
        service__telemetry__metrics__readers=[{"periodic": {"exporter": {"otlp": push}}}],
    )
    assert configs.load(text).credential_variables == {"HEADER", "BEARER", "PASSWORD", "PUSH"}
    short = configs.load("exporter: {url: 'https://${HOST}', headers: {api-key: '${HEADER}'}}")
    assert short.credential_variables == {"HEADER"}


def test_later_sources_merge_maps_replace_lists_and_take_the_blame(configs, monkeypatch):
    configs.write(SHORT + "redaction: {known_env: [A], enable: [phone]}")
    Path("site.yaml").write_text("redaction: {known_env: [B]}\nexporter:\n")
    monkeypatch.setenv("MORE", "mode: FEEDBACK_ONLY")
    sources = ["gateway.yaml", "file:site.yaml", "env:MORE", "yaml:processor::maxQueueSize: 9"]
    plan = load(sources, sets=["exporter::headers::a.b=1", "shutdownTimeoutMillis=500"])
    redaction, route = plan.pipelines[0].processors["seam_redaction"], plan.routes["otlp_http"]
    assert (redaction.known_env, redaction.enable) == (("B",), ("phone",))
    assert (plan.gate.mode, plan.shutdown_timeout) == ("FEEDBACK_ONLY", 0.5)
    assert (list(route.exporter.headers), route.batching.max_records) == (["a.b"], 9)

    Path("site.yaml").write_text("redaction: {allow: 5}")
    with pytest.raises(SetupError, match=r"^site\.yaml: redaction\.allow must be a list"):
        load(sources, sets=["redaction.builtin=true"])
    with pytest.raises(SetupError, match=r"^--set: exporter\.keepAlive must be true or false"):
        load(sources, sets=["exporter.keepAlive=maybe"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_from_windows_is_the_same_configuration(configs, encoding):
    text = SHORT + "redaction: {known_values: [contraseña]}\n"
    Path("saved.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load(["saved.yaml"]).digest == configs.load(text).digest


def test_anchors_and_merge_keys_work(configs):
    plan = configs.load(
        configs.native().replace(
            "exporters:\n",
            "exporters:\n  otlp_http/a: &a {endpoint: 'https://a.example', timeout: 1s}\n"
            "  otlp_http/b: {<<: *a, timeout: 2s}\n",
            1,
        ),
        "service.pipelines.logs.exporters=[otlp_http/b]",
    )
    exporter = plan.routes["otlp_http/b"].exporter
    assert (exporter.destination, exporter.timeout) == ("https://a.example", 2)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "gateway.yaml is empty"),
        ("words", "gateway.yaml must be a mapping"),
        ("mode: DISABLED\nmode: FULL", "mode is a duplicate key, on lines 1 and 2"),
        ("mode: DISABLED\n---\nmode: FULL", "has a second YAML document, from line 2"),
        ("exporter: {url: x\nmode: FULL", "line 2, column 5: expected ',' or '}', but got ':'."),
        ("exporter: {url: ${env:URL}}", "put a value that has a ${…} in quotes"),
        ("mode: *private", "line 1, column 7: found undefined alias."),
        ("exporter:\n\turl: x", "Indent with spaces"),
        ("mode:\xa0FULL\nexporter: {}", "Line 1 has a no-break space"),
        (SHORT + "  headers: {a: }", "exporter.headers.a is empty"),
        ("mode: !!python/object/apply:os.getcwd []", "mode has a YAML tag"),
        ("? [a]\n: b", "has a key that is not text"),
        ("mode: ${env:OTLP_TOKEN}", "mode needs the environment variable OTLP_TOKEN"),
        ("mode: ${file:missing}", "mode refers to 'missing', which cannot be read"),
        ("mode: ${https://example.com}", "mode has a reference that is not supported"),
        ("mode: ${env:LOOP}", "mode has references that nest too deep, or refer to themselves"),
        ("processors: ${env:LOOP}", "processors has references that refer to themselves"),
        ("mode: ${env:BOMB20}", "mode grows too large"),
        ("mode: ${file:gateway.yaml}", "refer to themselves"),
        ("mode: &a [*a]", "contains itself"),
        pytest.param(ALIAS_BOMB, "grows too large", id="alias bomb"),
        pytest.param("[" * 100_000, "nests more than 32 levels", id="deep"),
        pytest.param("mode: " + "${" * 9999 + "}" * 9999, "nest too deep", id="deep references"),
        pytest.param("#" * (1 << 20) + "\n", "is larger than 1 MiB", id="large"),
    ],
)
def test_a_broken_or_hostile_file_is_refused_with_its_cause(configs, monkeypatch, text, cause):
    monkeypatch.setenv("LOOP", "${env:LOOP}")
    monkeypatch.setenv("BOMB0", "")
    for n in range(20):
        monkeypatch.setenv(f"BOMB{n + 1}", f"${{BOMB{n}}}" * 9)
    message = configs.refusal(text)
    assert message.startswith("gateway.yaml")
    assert cause in message


def test_a_number_too_large_to_print_is_refused(configs):
    message = configs.refusal(SHORT + "  concurrencyLimit: 0x" + "f" * 5000)
    assert message == "gateway.yaml: exporter.concurrencyLimit must be a whole number."


def test_a_legacy_encoding_is_named(configs):
    Path("old.yaml").write_bytes("mode: DISABLED\n# café\n".encode("cp1252"))
    with pytest.raises(SetupError, match=r"old\.yaml is not UTF-8 text on line 2"):
        load(["old.yaml"])


@pytest.mark.parametrize("secret", ["hunter2", "sk-" + secrets.token_hex(16)], ids=["word", "key"])
@pytest.mark.parametrize(
    "text",
    [
        "exporter: {url: 'ftp://me:SECRET@host'}",
        "exporter: {url: 'me:SECRET'}",
        "exporter: {url: 'ftp://host/hook/SECRET'}",
        "exporter: {url: 'https://host:x/?key=SECRET'}",
        SHORT + "  headers: SECRET",
        SHORT + "  headers: {a: [SECRET]}",
        SHORT + "  headers: {authorization:Bearer SECRET}",
        SHORT + "  headers: {a: 'SECRET}",
        SHORT + "  headers: {a: *SECRET}",
        SHORT + "  headers: {a: !SECRET }",
        SHORT + "  headers: {a: !x!SECRET }",
        SHORT + "  headers: {a: '${SECRET!}'}",
        SHORT + "  headers: {a: !!js \"'SECRET'\"}",
        SHORT + "  headers: {a: SECRET, a: SECRET}",
        SHORT + "  token: SECRET",
        SHORT + "processor: {maxQueueSize: 'x${file:token}'}",
        SHORT + "  keepAlive: ${file:token}",
        SHORT + "redaction: {hash_key: [SECRET], known_values: SECRET}",
        SHORT + "extensions: {bearertokenauth: SECRET}\nservice: {extensions: SECRET}",
    ],
)
def test_no_error_quotes_a_secret(configs, text, secret):
    Path("token").write_text(secret)
    assert secret not in configs.refusal(text.replace("SECRET", secret))


def test_no_error_quotes_a_secret_that_is_a_number(configs):
    assert "867530" not in configs.refusal(SHORT + "redaction: {known_values: [867530]}")


def test_no_error_quotes_a_secret_from_the_command_line(configs):
    for arguments in (
        {"configs": [], "sets": ["exporter.headers.a=[hunter2"]},
        {"configs": [], "sets": ["hunter2"]},
        {"configs": ["yaml:[hunter2"]},
        {"configs": ["@".join(("https://me:hunter2", "example.com/config"))]},
    ):
        with pytest.raises(SetupError) as raised:
            load(**arguments)
        assert "hunter2" not in str(raised.value)


def test_a_separator_with_nothing_after_it_starts_no_second_document(configs):
    assert configs.load("mode: DISABLED\n---\n\n").gate.mode == "DISABLED"
