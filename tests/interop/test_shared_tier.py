"""The files in deploy/shared-tier, run as three gateways and an nginx on this machine."""

import http.client
import json
import os
import ssl
from contextlib import closing
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from bench.process import Process, free_ports, tool
from tests.interop.peers import ROOT, relocated
from tests.interop.releases import SCENARIOS, assert_received, plugin_sends
from tests.support import secrets
from tests.support.records import message, request

RECIPE = ROOT / "deploy/shared-tier"
TOKEN = secrets.chars(32)


class Tier:
    def __init__(self, gateways, port, authority):
        self.gateways, self.port, self.authority = gateways, port, authority

    def post(self, sender, *events, token=TOKEN):
        context = ssl.create_default_context(cafile=self.authority.file)
        headers = {"content-type": "application/json", "authorization": f"Bearer {token}"}
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, context=context)) as to:
            to.request(
                "POST", "/v1/logs", json.dumps(request(*events)), headers | {"x-sender": sender}
            )
            return to.getresponse().status

    def accepted(self):
        return [gateway.drain().accepted for gateway in self.gateways]


@pytest.fixture
def tier(start, collector, running, authority, tmp_path):
    issued = authority.issue("seamgate", "127.0.0.1")
    mounted = {
        "tls/tls.crt": Path(issued["cert_file"]).read_text(),
        "tls/tls.key": Path(issued["key_file"]).read_text(),
        "tls/ca.crt": Path(authority.file).read_text(),
        "secrets/sender-tokens": TOKEN,
        "secrets/upstream-token": secrets.chars(32, seed=1),
        "secrets/hash-key": secrets.chars(32, seed=2),
    }
    for name, content in mounted.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)

    port, *ports = free_ports(4)
    gateways = []
    for own in ports:
        moves = {
            "/etc/seamgate": tmp_path,
            "/var/lib/seamgate": tmp_path / str(own),
            "0.0.0.0:4318": f"127.0.0.1:{own}",
            "0.0.0.0:13133": "127.0.0.1:0",
            "https://collector.example.com": collector.endpoint,
        }
        config = YAML(typ="safe").load(relocated((RECIPE / "gateway.yaml").read_text(), moves))
        gateways.append(start(config=config, home=tmp_path / str(own)))

    moves = {"/tmp/": f"{tmp_path}/", "/etc/seamgate": tmp_path, "listen ": "listen 127.0.0.1:"}
    moves |= {f"seamgate-{n}:4318": f"127.0.0.1:{own}" for n, own in enumerate(ports)}
    conf = tmp_path / "nginx.conf"
    conf.write_text(relocated((RECIPE / "nginx.conf").read_text(), moves | {":4318 ": f":{port} "}))
    # Started by root, nginx would give its workers a user who cannot enter the test's directory.
    settings = "daemon off;" + (" user root;" if os.geteuid() == 0 else "")
    command = [tool("nginx/bin/nginx"), "-e", "stderr", "-c", conf, "-g", settings]
    running(Process(command, [port], tmp_path / "nginx.log"))
    return Tier(gateways, port, authority)


def one_sender_for_each(tier):
    """The ring depends on the ports, so find out where senders land."""
    senders = {}
    for number in range(200):
        before = tier.accepted()
        assert tier.post(f"runner-{number}", message(0, session=f"probe-{number}")) == 200
        grown = [now > then for now, then in zip(tier.accepted(), before, strict=True)]
        senders[grown.index(True)] = f"runner-{number}"
        if len(senders) == 3:
            break
    return [senders[index] for index in range(3)]


def test_three_gateways_release_exactly_what_one_would(tier, harness, collector, authority):
    expected = plugin_sends(harness, collector, "FEEDBACK_ONLY", *SCENARIOS)
    url = f"https://127.0.0.1:{tier.port}/v1/logs"
    for index, sender in enumerate(one_sender_for_each(tier)):
        headers = {"authorization": f"Bearer {TOKEN}", "x-sender": sender}
        harness.play(url, *SCENARIOS[index::3], authority=authority, **headers)
    assert all(gateway.drain().sent for gateway in tier.gateways)
    assert_received(collector, expected)


def test_a_gateway_that_is_down_keeps_its_senders(tier):
    stranded, served, _ = one_sender_for_each(tier)
    tier.gateways[0].stop()
    assert [tier.post(stranded, message(seq)) for seq in range(3)] == [502] * 3
    assert tier.post(served, message(0)) == 200


def test_the_balancer_lets_nobody_in_without_a_token(tier):
    assert tier.post("runner", message(0), token="guess") == 401
    assert tier.accepted() == [0, 0, 0]


def test_the_manifests_and_the_balancer_agree_on_the_replicas():
    statefulset, *services = YAML(typ="safe").load_all(RECIPE / "statefulset.yaml")
    pods = [f"seamgate-{number}" for number in range(statefulset["spec"]["replicas"])]
    lines = [line.split() for line in (RECIPE / "nginx.conf").read_text().splitlines()]
    assert [words[1] for words in lines if "max_fails=0;" in words] == [f"{p}:4318" for p in pods]
    assert [service["metadata"]["name"] for service in services[1:]] == pods
