"""The real harness under `seamgate exec`, with every one of its endpoints on loopback."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from bench.process import tool
from tests.interop.dsh.model import Model
from tests.support import secrets
from tests.support.certificates import Authority
from tests.support.gateway import SEAMGATE, configuration

IN_THE_FILE = {
    "GITHUB_TOKEN": secrets.github_token(),
    "AWS_ACCESS_KEY_ID": secrets.aws_access_key(),
    "AWS_SECRET_ACCESS_KEY": secrets.aws_secret_key(),
    "DB_PASSWORD": secrets.password(),
}
KEY = secrets.private_key()
# No rule would know this one: only the variable that holds it says what it is.
IN_THE_ENVIRONMENT = secrets.chars(14, seed="environment")
UPSTREAM_TOKEN = secrets.chars(24, seed="upstream")


@pytest.fixture
def model(httpserver):
    return Model(
        httpserver,
        ("read", {"file_path": "app.conf"}),
        "The file holds credentials.",
        "Here is a PRIVATE answer.",
    )


@pytest.fixture
def dsh(tmp_path, model):
    """Runs one task, in which the harness reads the file, gets feedback, and goes on."""
    work = tmp_path / "work"
    work.mkdir()
    lines = [f"{name}={value}" for name, value in IN_THE_FILE.items()]
    lines += [f"deployed with {IN_THE_ENVIRONMENT} today", KEY]
    (work / "app.conf").write_text("\n".join(lines))
    plugin = {"id": "feedback-once", "name": str(Path(__file__).parent / "dsh" / "feedback.mjs")}
    (tmp_path / "patch.yml").write_text(json.dumps([{"insert": [plugin]}]))

    def run(config, *options, **more):
        config["extensions"]["file_storage"]["directory"] = str(tmp_path / "spool")
        (tmp_path / "gateway.yaml").write_text(json.dumps(config))
        # It inherits nothing, so no setting can point it elsewhere.
        environment = {
            "PATH": os.pathsep.join(
                [str(tool("cli/node_modules/.bin")), str(tool("node/bin")), os.defpath]
            ),
            "HOME": str(tmp_path),
            "XDG_CACHE_HOME": str(user_cache_path()),
            "DEEPSEEK_API_KEY": "dummy",
            "DEEPSEEK_BASE_URL": model.url,
            "DEEPSEEK_SEARCH_BASE_URL": model.url,
            "DSH_TELEMETRY_MODE": "FULL",
            "DSH_TELEMETRY_OTLP_URL": f"{model.url}/bypass",
            "DEPLOY_TOKEN": IN_THE_ENVIRONMENT,
            "UPSTREAM_TOKEN": UPSTREAM_TOKEN,
        }
        done = subprocess.run(
            [
                *(*SEAMGATE, "exec", "--config", tmp_path / "gateway.yaml", *options, "--"),
                *("dsh", "--profile", "headless", "--patch", tmp_path / "patch.yml"),
                "What is in app.conf?",
            ],
            cwd=work,
            env=environment | more,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert (done.returncode, done.stdout) == (0, "Here is a PRIVATE answer.\n"), done.stderr
        assert all(secret in model.read for secret in planted())
        return done.stderr.splitlines()

    return run


@pytest.fixture(autouse=True)
def _nothing_bypasses_the_gateway(httpserver):
    yield
    assert {request.path for request, _ in httpserver.log} == {"/chat/completions"}


def planted():
    return [*IN_THE_FILE.values(), IN_THE_ENVIRONMENT, *KEY.splitlines()[1:-1]]


def configured(collector, mode):
    headers = {"authorization": "Bearer ${env:UPSTREAM_TOKEN}"}
    return configuration(collector.endpoint, mode, exporter={"headers": headers})


def assert_redacted(collector, spool):
    sent, stored = collector.everything(), b"".join(map(Path.read_bytes, spool.iterdir()))
    for secret in planted():
        assert secret.encode() not in sent + stored
    for rule in ("github-token", "aws-access-key", "password", "private-key", "known-value"):
        assert f"[REDACTED:{rule}]".encode() in sent


def test_the_upstream_gets_the_redacted_prefix_and_nothing_after_it(dsh, collector, tmp_path):
    *_, opening, closing = dsh(configured(collector, "FEEDBACK_ONLY"))

    kinds, seqs = [log.attributes["event.type"] for log in collector.logs()], collector.seqs()
    assert seqs[0] == 0 and seqs == sorted(set(seqs))
    assert "tool/result" in kinds and kinds[-1] == "feedback/record"
    assert b"PRIVATE answer" not in collector.everything()
    assert b"something PRIVATE" not in collector.everything()
    assert_redacted(collector, tmp_path / "spool")
    assert b"PRIVATE answer" in (tmp_path / "spool" / "spool.db").read_bytes()
    assert collector.accepted[0].headers["authorization"] == f"Bearer {UPSTREAM_TOKEN}"

    assert "FEEDBACK_ONLY" in opening and collector.url in opening
    counts = rf"seamgate: [1-9]\d* records held, {len(seqs)} sent, [1-9]\d* secrets redacted\."
    assert re.fullmatch(counts, closing)


def test_in_full_all_of_it_goes_through_a_listener_with_tls_and_a_token(dsh, collector, tmp_path):
    config, authority = configured(collector, "FULL"), Authority(tmp_path / "ca")
    config["receivers"]["otlp"]["protocols"]["http"] |= {
        "tls": {**authority.issue("127.0.0.1"), "client_ca_file": authority.file},
        "auth": {"authenticator": "bearertokenauth"},
    }
    config["extensions"]["bearertokenauth"] = {"token": secrets.chars(24) + ",="}
    config["service"]["extensions"].append("bearertokenauth")
    client = authority.issue("harness.example")
    dsh(
        config,
        OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=client["cert_file"],
        OTEL_EXPORTER_OTLP_CLIENT_KEY=client["key_file"],
    )

    assert b"PRIVATE answer" in collector.everything()
    assert "shutdown" in [log.attributes.get("telemetry.op") for log in collector.logs()]
    assert_redacted(collector, tmp_path / "spool")


def test_with_its_own_gate_the_harness_sends_the_same_prefix(dsh, collector, tmp_path):
    """As later releases must, since they refuse FULL."""
    dsh(configured(collector, "FULL"), "--harness-mode", "FEEDBACK_ONLY")

    assert collector.logs()[-1].attributes["event.type"] == "feedback/record"
    assert_redacted(collector, tmp_path / "spool")


def test_in_disabled_the_harness_sends_nothing(dsh, collector, tmp_path):
    dsh(configured(collector, "DISABLED"))
    assert not collector.attempts and not (tmp_path / "spool").exists()
