"""A reload swaps what lies between the listeners and the spool, and refuses no request."""

import http.client
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count

import pytest

from bench.process import free_ports
from seamgate.otlp.signals import SCHEMAS
from seamgate.receiver.consumer import SMALL
from seamgate.receiver.grpc import grpc
from seamgate.service import gateway as gateway_module
from seamgate.settings.errors import SetupError
from tests.support.barrier import STOP_HERE, Barrier
from tests.support.certificates import Authority
from tests.support.gateway import configuration, eventually
from tests.support.records import message, request

JSON = {"Content-Type": "application/json"}


@contextmanager
def steady_traffic(gateway, *, keep_alive):
    """Sends without a pause and without a retry. Gives the seqs that were acknowledged."""
    acknowledged, stopping = [], threading.Event()
    headers = JSON | ({} if keep_alive else {"Connection": "close"})

    def send():
        with closing(http.client.HTTPConnection(gateway.endpoints["otlp/http"])) as connection:
            for seq in count():
                connection.request("POST", "/v1/logs", json.dumps(request(message(seq))), headers)
                answer = connection.getresponse()
                assert (answer.status, answer.read()) == (200, b"{}")
                acknowledged.append(seq)
                if stopping.is_set():
                    return

    with ThreadPoolExecutor(1) as sender:
        sending = sender.submit(send)
        try:
            eventually(lambda: acknowledged)
            yield acknowledged
        finally:
            stopping.set()
        sending.result()


def protocols(config):
    return config["receivers"]["otlp"]["protocols"]


@pytest.mark.parametrize("keep_alive", [True, False])
def test_no_request_is_refused_though_the_upstream_hangs(start, collector, keep_alive):
    answering = threading.Event()
    collector.answer = lambda received: answering.wait(20) and 200
    config = configuration(collector.endpoint, in_memory=keep_alive)
    config["service"]["shutdown_timeout"] = "50ms"
    gateway = start(config=config)
    with steady_traffic(gateway, keep_alive=keep_alive) as acknowledged:
        eventually(lambda: collector.attempts)
        gateway.reload(config)
        protocols(config)["http"]["read_timeout"] = "30s"
        protocols(config)["grpc"] = {"endpoint": "127.0.0.1:0"}
        gateway.reload(config)
    answering.set()
    assert gateway.drain().sent == len(acknowledged)
    assert set(collector.seqs()) == set(acknowledged)


def test_a_plan_that_cannot_start_changes_nothing(start, collector):
    config = configuration(collector.endpoint, "FEEDBACK_ONLY")
    gateway = start(config=config)
    with (
        steady_traffic(gateway, keep_alive=True) as acknowledged,
        socket.create_server(("127.0.0.1", 0)) as taken,
    ):
        config["processors"]["mode_gate"]["mode"] = "FULL"
        protocols(config)["http"]["endpoint"] = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(SetupError, match="Cannot listen"):
            gateway.reload(config)
    assert (gateway.status().held, collector.attempts) == (len(acknowledged), [])


def test_a_port_that_changes_its_host_keeps_its_clients(start, collector):
    config, [port] = configuration(collector.endpoint), free_ports(1)
    protocols(config)["http"]["endpoint"] = f"127.0.0.1:{port}"
    gateway = start(config=config)
    with steady_traffic(gateway, keep_alive=True) as acknowledged:
        protocols(config)["http"]["endpoint"] = f"localhost:{port}"
        gateway.reload(config)
        sent = len(acknowledged)
        eventually(lambda: len(acknowledged) > sent + 2)


def test_open_connections_follow_the_new_settings(start, collector):
    config = configuration(collector.endpoint)
    protocols(config)["grpc"] = {"endpoint": "127.0.0.1:0"}
    gateway = start(config=config)
    address, options = gateway.endpoints["otlp/grpc"], [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address, options) as channel:
        export = channel.unary_unary(f"/{SCHEMAS['logs'].service}/Export")
        export(b"")
        protocols(config)["grpc"] |= {"max_recv_msg_size_mib": 1, "max_concurrent_streams": 9}
        gateway.reload(config)
        export(b"", wait_for_ready=True, timeout=20)
        assert export.future(bytes(2 << 20)).code() is grpc.StatusCode.RESOURCE_EXHAUSTED

        config["extensions"]["bearertokenauth"] = {"token": "open-sesame"}
        config["service"]["extensions"].append("bearertokenauth")
        for listener in protocols(config).values():
            listener["auth"] = {"authenticator": "bearertokenauth"}
        gateway.reload(config)
        assert export.future(b"").code() is grpc.StatusCode.UNAUTHENTICATED
        assert gateway.post({})[0] == 401


def test_a_grpc_port_stays_open_for_a_new_certificate_and_a_lower_limit(start, collector, tmp_path):
    def channel_trusting(authority):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        credentials = grpc.ssl_channel_credentials(authority.ca.cert_pem.bytes())
        return grpc.secure_channel(gateway.endpoints["otlp/grpc"], credentials, options)

    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    config, method = configuration(collector.endpoint), f"/{SCHEMAS['logs'].service}/Export"
    protocols(config)["grpc"] = {"endpoint": "127.0.0.1:0", "tls": old.issue("127.0.0.1")}
    gateway = start(config=config)
    with channel_trusting(old) as before:
        before.unary_unary(method)(b"")
        protocols(config)["grpc"] |= {"tls": new.issue("127.0.0.1"), "max_recv_msg_size_mib": 1}
        gateway.reload(config)
        with channel_trusting(new) as after:
            after.unary_unary(method)(b"")
        # It could not connect again, so this is the connection that it had.
        answer = before.unary_unary(method).future(bytes(2 << 20))
        assert answer.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_request_in_flight_is_kept_under_the_new_rules_and_mode(start, collector, tmp_path):
    barrier = Barrier(tmp_path / "barrier")
    gateway = start(config=barrier.add_to(configuration(collector.endpoint)))
    with ThreadPoolExecutor(1) as sender:
        text = f"{STOP_HERE} project-falcon" + " filler" * (SMALL // 5)
        sending = sender.submit(gateway.send, message(0, text))
        try:
            eventually(barrier.reached_by)
            rules = {"known_values": ["project-falcon"]}
            gateway.reload(configuration(collector.endpoint, "FEEDBACK_ONLY", redaction=rules))
            sending.result(20)
        finally:
            barrier.open()
    assert (gateway.status().held, collector.attempts) == (1, [])
    assert b"falcon" not in gateway.files()


def test_a_gateway_that_began_disabled_can_be_turned_on_and_off(start, collector):
    gateway = start("DISABLED")
    for seq, mode in enumerate(["FULL", "DISABLED", "FULL"]):
        gateway.reload(configuration(collector.endpoint, mode))
        gateway.send(message(seq))
        gateway.drain()
    assert collector.seqs() == [0, 2]


def test_a_cold_start_listens_before_its_rules_are_ready(start, collector, monkeypatch):
    config, [port] = configuration(collector.endpoint), free_ports(1)
    protocols(config)["http"]["endpoint"] = f"127.0.0.1:{port}"
    build = gateway_module._build_processing
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as early:

        def build_late(*arguments):
            early.request("POST", "/v1/logs", json.dumps(request(message(0))), JSON)
            return build(*arguments)

        monkeypatch.setattr(gateway_module, "_build_processing", build_late)
        gateway = start(config=config)
        assert early.getresponse().status == 200
    assert gateway.drain().sent == 1
