import json
import secrets
import sqlite3
from contextlib import closing

import pytest
import trustme
from ruamel.yaml import YAML
from typer.testing import CliRunner

from seamgate.cli.main import app
from seamgate.settings.errors import SetupError

UPSTREAM = ("--upstream", "https://me:hunter2@collector.example.com/v1/logs?key=hunter2")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def seamgate(*arguments, sets=()):
    flags = [f"--set={assignment}" for assignment in sets]
    result = CliRunner().invoke(app, [*arguments, *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_validate_states_mode_rules_and_destination_and_writes_nothing(tmp_path):
    sets = ["redaction.enable=[phone]", "exporters.file.path=out/sent.jsonl"]
    sets += ["extensions.file_storage.fsync=false"]
    arguments = ("validate", "--mode", "feedback_only", *UPSTREAM)
    text = seamgate(*arguments, sets=sets)
    assert "FEEDBACK_ONLY, which sends only what feedback releases" in text
    assert "seam_redaction: built-in rules; with phone" in text
    assert "otlp_http: https://collector.example.com/v1/logs\n" in text
    assert "Note: --set: extensions.file_storage.fsync has no effect" in text

    logs, traces, _ = json.loads(seamgate(*arguments, "--json", sets=sets))["pipelines"]
    assert logs["destinations"]["file"] == str(tmp_path / "out" / "sent.jsonl")
    assert (traces["mode"], traces["sends"]) == ("FEEDBACK_ONLY", "only what feedback releases")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("sets", "cause"),
    [
        (
            ["exporters.otlp_http.tls.ca_file=missing"],
            "^--set: exporters.otlp_http.tls cannot be used. .*missing cannot be",
        ),
        (
            ["exporter.httpAgentOptions.ca=words"],
            "^--set: exporter.httpAgentOptions .* holds no CA",
        ),
        (
            ["receivers.otlp.protocols.grpc.tls={cert_file: ca.pem, key_file: ca.pem}"],
            "receivers.otlp.protocols.grpc .* not a certificate and its key",
        ),
        *(
            (
                [
                    f"{user}.auth.authenticator=bearertokenauth",
                    "extensions.bearertokenauth.filename=a",
                ],
                f"^--set: {user} cannot be used. The token file .* cannot be read",
            )
            for user in ("receivers.otlp.protocols.http", "exporters.otlp_http")
        ),
        (["extensions.file_storage.directory=ca.pem/spool"], "ca.pem is not a directory"),
        (["exporters.file.path=."], "exporters.file.path .* is not a file"),
        (["service.telemetry.logs.output_paths=[missing/log]"], "missing is not a directory"),
    ],
)
def test_validate_fails_on_what_would_stop_a_run(sets, cause):
    trustme.CA().cert_pem.write_to_path("ca.pem")
    with pytest.raises(SetupError, match=cause):
        seamgate("validate", *UPSTREAM, sets=sets)


def test_validate_fails_on_a_spool_from_a_later_release():
    with closing(sqlite3.connect("spool.db")) as database:
        database.execute("PRAGMA user_version = 999")
    with pytest.raises(SetupError, match="format 999"):
        seamgate("validate", *UPSTREAM, sets=["extensions.file_storage.directory=."])


def test_print_config_shows_the_native_form_and_no_secret():
    secret = secrets.token_hex(16)
    otlp = f"{{endpoint: 'https://{secret}@example.com', headers: {{a: {secret}}}}}"
    sets = [
        f"exporter.headers.x-anything=s{secret}",
        f"exporter.httpAgentOptions={{cert: s{secret}, key: s{secret}}}",
        f"exporters.otlp_http.proxy_url=http://me:{secret}@proxy",
        "exporters.otlp_http.auth.authenticator=bearertokenauth",
        f"extensions.bearertokenauth={{tokens: [s{secret}], senders: {{ci: t{secret}}}}}",
        f"redaction={{known_values: [s{secret}], hash_key: s{secret}}}",
        f"processors.redaction={{hash_function: hmac-sha256, hmac_key: s{secret}}}",
        f"service.telemetry.metrics.readers=[periodic: {{exporter: {{otlp: {otlp}}}}}]",
    ]
    text = seamgate("print-config", *UPSTREAM, sets=sets)
    assert secret not in text
    assert "hunter2" not in text
    form = YAML(typ="safe").load(text)
    assert form == json.loads(seamgate("print-config", "--json", *UPSTREAM, sets=sets))
    assert form["exporters"]["otlp_http"]["headers"] == {"x-anything": "[REDACTED]"}
    processors = form["service"]["pipelines"]["logs"]["processors"]
    assert processors == ["seam_redaction", "redaction", "mode_gate"]


def test_components_lists_what_a_configuration_can_name():
    listed = json.loads(seamgate("components", "--json"))
    assert {"otlp_http", "file", "debug"} <= {it["name"] for it in listed["exporters"]}
    assert "mode_gate" in YAML(typ="safe").load(seamgate("components"))["processors"]


def test_the_schema_describes_both_forms():
    keys = json.loads(seamgate("schema"))["$defs"]["Configuration"]["properties"]
    assert {"receivers", "service", "mode", "shutdownTimeoutMillis"} <= keys.keys()
