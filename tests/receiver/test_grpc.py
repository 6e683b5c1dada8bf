import subprocess
import sys
import threading

import pytest

from seamgate.receiver.grpc import grpc

EXPORT = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"


@pytest.fixture
def stall():
    """A stream of messages that sends none until the test ends."""
    ended = threading.Event()
    yield lambda: iter(lambda: ended.wait(20) and None, None)
    ended.set()


def channel_to(receiver):
    return grpc.insecure_channel(f"127.0.0.1:{receiver.port}", [("grpc.enable_http_proxy", 0)])


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_client_may_compress_but_not_past_the_limit(listen, compression):
    receiver = listen("grpc", max_recv_msg_size_mib=1)
    with channel_to(receiver) as channel:
        channel.unary_unary(EXPORT)(b"\n" * 9000, compression=compression, timeout=10)
        assert receiver.taken().body == b"\n" * 9000
        bomb = channel.unary_unary(EXPORT).future(bytes(8 << 20), compression=compression)
        assert bomb.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_stranger_is_refused_before_its_message_is_read(listen, stall):
    with channel_to(listen("grpc", bearer={"token": "open"})) as channel:
        call = channel.stream_unary(EXPORT).future(stall(), timeout=10)
        assert call.code() is grpc.StatusCode.UNAUTHENTICATED


def test_a_stalled_call_is_cut_off(listen, stall):
    with channel_to(listen("grpc", read_timeout="50ms")) as channel:
        call = channel.stream_unary(EXPORT).future(stall(), timeout=10)
        assert call.details() == "the request did not arrive in time"


def test_stalled_calls_give_way_to_a_sender(listen, stall, monkeypatch):
    monkeypatch.setattr("seamgate.receiver.grpc.MAX_ARRIVING", 2)
    monkeypatch.setattr("seamgate.receiver.grpc.TURN_SECONDS", 0.05)
    receiver = listen("grpc")
    with channel_to(receiver) as channel:
        # Calls that wait for the connection go out in any order.
        channel.unary_unary(EXPORT)(b"", timeout=10)
        stalled = [channel.stream_unary(EXPORT).future(stall(), timeout=20) for _ in range(5)]
        assert channel.unary_unary(EXPORT)(b"", timeout=10) == b""
        assert stalled[0].code() is grpc.StatusCode.DEADLINE_EXCEEDED
        assert stalled[0].details() == "the request did not arrive in time"
        for call in stalled:
            call.cancel()


def test_grpc_is_imported_only_when_configured():
    check = "import sys, seamgate.receiver.server; sys.exit('grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
