"""The spool's files: who can read them, a disk that fills, and doing without them."""

import os
import resource
import stat
import subprocess
import sys
from contextlib import suppress

import pytest

from seamgate.settings.errors import SetupError
from tests.support.gateway import eventually
from tests.support.records import feedback, message, request


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with suppress(OSError), (disk / "other").open("ab", buffering=0) as other:
        while other.write(bytes(4096)):
            pass
    return disk / "other"


def test_the_spool_is_private_whatever_the_umask(start, tmp_path):
    (tmp_path / "spool").mkdir(mode=0o755)
    umask = os.umask(0)
    try:
        gateway = start("FEEDBACK_ONLY")
        gateway.send(message(0))
    finally:
        os.umask(umask)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in gateway.directory.iterdir()}
    assert {"spool.db", "spool.db-wal", "spool.db-shm", "key"} <= set(modes)
    assert set(modes.values()) == {0o600}
    assert stat.S_IMODE(gateway.directory.stat().st_mode) == 0o700


def test_in_memory_gates_as_usual_writes_no_record_and_forgets(start, collector, caplog):
    gateway = start("FEEDBACK_ONLY", in_memory=True)
    gateway.send(message(0, "only in memory"), feedback(1), message(2, "only in memory"))
    assert gateway.drain().held == 1
    assert b"only in memory" not in gateway.files()
    assert not list(gateway.directory.glob("spool.db*"))
    gateway.stop()
    assert "1 unsent records are forgotten" in caplog.text

    gateway = start("FEEDBACK_ONLY", in_memory=True)
    gateway.send(feedback(3))
    gateway.drain()
    assert collector.seqs() == [0, 1, 3]


def test_in_memory_keeps_to_the_size_limit(start, bulk):
    gateway = start("FEEDBACK_ONLY", in_memory=True, max_size_mib=1)
    for session in "abc":
        gateway.send(*bulk(session, 35))
    assert gateway.status().dropped == {"evicted": 35}


def test_in_memory_warns_of_a_spool_that_is_still_on_disk(start, caplog):
    start().stop()
    start(in_memory=True)
    assert "spool.db are neither sent nor expired" in caplog.text


def test_a_spool_that_was_deleted_acknowledges_nothing(gateway):
    (gateway.directory / "spool.db").unlink()
    status, body = gateway.post(request(message(0)))
    assert (status, b"was deleted" in body) == (503, True)


def test_a_backlog_that_fills_the_disk_is_delivered_and_frees_it(
    small_disk, start, collector, bulk
):
    collector.answer = lambda received: 503
    gateway = start(directory=str(small_disk / "spool"))
    sent = 0
    while (answer := gateway.post(request(*bulk("s-1", 20, first=sent))))[0] == 200:
        sent += 20
    assert (answer[0], b"disk is full" in answer[1], sent > 200) == (503, True, True)

    collector.answer = lambda received: 200
    gateway.drain()
    gateway.send(*bulk("s-1", 20, first=sent))
    gateway.drain()
    assert collector.seqs() == list(range(sent + 20))


def test_delivery_goes_on_when_something_else_fills_the_disk(small_disk, start, collector, bulk):
    collector.answer = lambda received: 503
    small = {"sending_queue": {"batch": {"flush_timeout": "1ms", "max_size": 7, "min_size": 1}}}
    gateway = start(directory=str(small_disk / "spool"), exporter=small)
    gateway.send(*bulk("s-1", 30))
    eventually(lambda: not (gateway.directory / "spool.db-wal").stat().st_size)
    other = fill(small_disk)
    assert gateway.post(request(message(30)))[0] == 503
    assert any("disk is full" in warning for warning in gateway.status().warnings)

    collector.answer = lambda received: 200
    eventually(lambda: collector.seqs() == list(range(30)))
    other.unlink()
    assert gateway.drain().sent == 30
    gateway.send(message(30))
    assert not gateway.drain().warnings
    assert collector.seqs() == list(range(31))


def test_a_start_on_a_full_disk_gives_one_line_and_loses_nothing(small_disk, start):
    spool = str(small_disk / "spool")
    gateway = start("FEEDBACK_ONLY", directory=spool)
    gateway.send(message(0))
    gateway.stop()
    other = fill(small_disk)
    with pytest.raises(SetupError, match="disk is full"):
        start("FEEDBACK_ONLY", directory=spool)
    other.unlink()
    assert start("FEEDBACK_ONLY", directory=spool).status().held == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it sets a running process's limits")
def test_writes_that_fail_are_refused_and_the_gateway_recovers(start, collector, bulk):
    collector.answer = lambda received: 503
    gateway = start("FEEDBACK_ONLY", process=True)
    gateway.send(*bulk("s-1", 5), feedback(5), message(6))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    assert gateway.post(request(message(7), feedback(8)))[0] == 503

    collector.answer = lambda received: 200
    eventually(lambda: collector.accepted)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, limits)
    assert gateway.drain().held == 1
    gateway.send(message(7), feedback(8))
    gateway.drain()
    assert collector.seqs() == list(range(9))


def test_a_key_that_was_lost_is_reported(start):
    (gateway := start("FEEDBACK_ONLY")).send(message(0))
    assert not gateway.status().warnings
    gateway.stop()
    (gateway.directory / "key").unlink()
    [warning] = start("FEEDBACK_ONLY").status().warnings
    assert "key was lost" in warning
