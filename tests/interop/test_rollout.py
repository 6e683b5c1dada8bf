"""The files of docs/rollout.md, with a real agent's records and the shipped corporate Collector."""

import re

from seamgate.service.config.sources import parse
from tests.interop.agents import IN_THE_ENVIRONMENT, PLANTED, recording
from tests.interop.peers import ROOT, Process, free_ports, tool
from tests.support.commands import output, report
from tests.support.gateway import eventually
from tests.support.issuer import Issuer

POLICY, GATEWAY = re.findall(
    r"(?s)```yaml\n(.*?)```", (ROOT / "docs/rollout.md").read_text("utf-8")
)
TOKEN = "one-token-for-the-whole-test"


def test_usage_flows_at_once_and_a_transcript_when_it_is_shared(
    start, collector, running, authority, tmp_path, monkeypatch
):
    for kind, path in zip(("crt", "key"), authority.issue("127.0.0.1").values(), strict=True):
        (tmp_path / f"tls.{kind}").symlink_to(path)
    (tmp_path / "tokens").write_text(TOKEN)
    ports = free_ports(3)
    http, grpc, health = (f"127.0.0.1:{port}" for port in ports)
    places = {"LISTEN_ADDRESS": http, "GRPC_ADDRESS": grpc, "HEALTH_ADDRESS": health}
    places |= dict.fromkeys(("CONFIG_DIR", "STATE_DIR"), str(tmp_path))
    command = [tool("otelcol"), "--config", ROOT / "collector-config/otelcol-corporate.yaml"]
    command.append("--set=service.telemetry.metrics.level=none")
    places["BACKEND_ENDPOINT"] = collector.endpoint
    running(Process(command, ports, tmp_path / "otelcol.log", places))
    issuer = running(Issuer(access_token=TOKEN))

    def local(text):
        text = text.replace("collector.example.com:4317", grpc).replace(
            "/etc/seamgate", str(tmp_path)
        )
        return re.sub(r'127.0.0.1:431[78]"', '127.0.0.1:0"', text)

    (tmp_path / "hash-key").write_text("a key that the company shares\n")
    (tmp_path / "policy.yaml").write_text(local(POLICY))
    monkeypatch.setenv("SEAMGATE_POLICY", str(tmp_path / "policy.yaml"))
    monkeypatch.setenv("TEAM", "payments")
    config = parse(local(GATEWAY))
    config["exporters"]["otlp_grpc"]["tls"] = {"ca_file": str(authority.file)}
    assert config["extensions"]["oauth2client"].keys() == issuer.config.keys()
    config["extensions"]["oauth2client"] = issuer.config
    gateway = start(config=config)

    def arrived(signal):
        return b"".join(it.body for it in collector.accepted if it.signal == signal)

    for it in recording("claude-code"):
        assert gateway.post(it.body, f"/v1/{it.signal}", it.headers["content-type"])[0] == 200
    eventually(lambda: b"claude_code.cost.usage" in arrived("metrics"))
    assert b"payments" in arrived("metrics")
    assert gateway.drain().held and not arrived("logs") + arrived("traces")

    [session] = report(gateway, "sessions")
    output(gateway, "feedback", "--yes", session["session_id"])
    eventually(lambda: b"Why does the deploy fail?" in arrived("logs") and arrived("traces"))
    everything = b"".join(it.body for it in collector.accepted)
    # Only exec could have told the gateway of the agent's environment.
    assert {it for it in PLANTED if it.encode() in everything} <= {IN_THE_ENVIRONMENT}
