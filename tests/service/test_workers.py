"""`service.workers`, and the memory that large requests leave behind."""

import json
import platform
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from seamgate.otlp.wire import field
from seamgate.receiver.consumer import SMALL
from tests.support.gateway import configuration, eventually
from tests.support.records import feedback, message, request
from tests.support.secrets import github_token

TEXT = "an ordinary line of output\n" * 4000
NOT_SMALL = TEXT * (SMALL // len(TEXT) + 1)


def workers_of(gateway):
    children = psutil.Process(gateway.process.pid).children()
    return [it for it in children if is_alive(it) and "worker" in it.cmdline()[-1]]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_workers_redact_are_replaced_and_end_with_the_gateway(start, collector):
    config = configuration(collector.endpoint, "FEEDBACK_ONLY")
    config["service"]["workers"] = 2
    gateway = start(config=config, process=True)
    first = workers_of(gateway)
    assert len(first) == 2
    gateway.send(message(0, NOT_SMALL + github_token()), feedback(1), message(2, NOT_SMALL))
    assert gateway.post(json.dumps(request(message(3, NOT_SMALL))).encode()[:-1])[0] == 400

    for worker in first:
        worker.send_signal(signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, first)))
    gateway.send(message(3, NOT_SMALL + github_token(1)), feedback(4), message(5))
    assert gateway.drain().findings == {"github-token": 2}
    assert collector.seqs() == [0, 1, 2, 3, 4]
    assert b"ghp_" not in collector.everything()

    eventually(lambda: len(workers_of(gateway)) == 2)
    second = workers_of(gateway)
    gateway.kill()
    eventually(lambda: not any(map(is_alive, second)))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators differ")
def test_memory_comes_back_after_large_requests(start):
    gateway = start("FEEDBACK_ONLY", process=True)
    memory = psutil.Process(gateway.process.pid).memory_info
    before = memory().rss

    def send(session):
        gateway.send(*(message(seq, f"{seq} {TEXT}", session=session) for seq in range(120)))

    with ThreadPoolExecutor() as senders:
        list(senders.map(send, "abcd"))
    eventually(lambda: memory().rss < before + (30 << 20))


def test_what_cannot_fit_the_memory_limit_is_refused_and_the_next_is_taken(start, collector):
    config = configuration(collector.endpoint)
    config["processors"]["memory_limiter"] = {"limit_mib": 320}
    config["service"]["pipelines"]["logs"]["processors"] = [
        "memory_limiter",
        "seam_redaction",
        "mode_gate",
    ]
    gateway = start(config=config, process=True)
    empty_attributes = field(1, field(2, field(2, b"\x32\x02\x12\x00" * 15_000_000)))
    status, answer = gateway.post(empty_attributes, content_type="application/x-protobuf")
    assert (status, b"the memory limit of 320 MiB" in answer) == (413, True)
    gateway.send(message(0, TEXT * 12))
    assert (gateway.drain().accepted, collector.seqs()) == (1, [0])
