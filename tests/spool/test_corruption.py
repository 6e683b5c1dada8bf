"""Damage to the spool's files, and files that only look damaged."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from seamgate.settings.errors import SetupError
from tests.support.gateway import eventually
from tests.support.records import feedback, message, request

PAGE = 8192
LOUD = "THE SPOOL IS CORRUPT"


def overwrite(gateway, offset, data):
    """From another process, since closing the file in this one would drop SQLite's locks."""
    script = "import sys; f = open(sys.argv[1], 'r+b'); f.seek(int(sys.argv[2]))"
    script += "; f.write(sys.stdin.buffer.read())"
    arguments = gateway.directory / "spool.db", str(offset)
    subprocess.run([sys.executable, "-S", "-c", script, *arguments], input=data, check=True)


def replace(gateway, old, new):
    path = gateway.directory / "spool.db"
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def assert_replaced(gateway, collector, caplog):
    assert caplog.text.count(LOUD) == 1
    [copy] = gateway.directory.glob("corrupt-*.db")
    assert any(str(copy) in warning for warning in gateway.status().warnings)
    gateway.send(message(0, session="new"), feedback(1, session="new"), message(2, session="new"))
    assert gateway.drain().held == 1
    assert collector.seqs("new") == [0, 1]


@pytest.fixture
def stopped(start, bulk):
    gateway = start("FEEDBACK_ONLY")
    gateway.send(*bulk("s-1", 10))
    gateway.stop()
    return gateway


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda it: overwrite(it, 0, b"not a database at all"), id="magic"),
        pytest.param(lambda it: overwrite(it, 44, b"\x7f" * 4), id="schema format"),
        pytest.param(lambda it: overwrite(it, 60, bytes(4)), id="no version"),
        pytest.param(lambda it: overwrite(it, 60, b"\xff" * 4), id="negative version"),
        pytest.param(lambda it: overwrite(it, PAGE, b"\xee" * 20 * PAGE), id="inner pages"),
        pytest.param(lambda it: replace(it, b"checksum", b"checksun"), id="a column's name"),
        pytest.param(lambda it: replace(it, b"CREATE INDEX", b"CREATE \xffNDEX"), id="not UTF-8"),
        pytest.param(
            lambda it: (path := it.directory / "spool.db").write_bytes(path.read_bytes()[:50_000]),
            id="cut short",
        ),
        pytest.param(lambda it: (it.directory / "spool.db").write_bytes(b""), id="emptied"),
    ],
)
def test_a_corrupt_spool_is_moved_aside_at_start(start, stopped, collector, caplog, damage):
    damage(stopped)
    assert_replaced(start("FEEDBACK_ONLY"), collector, caplog)


def test_damage_that_shows_only_while_running_is_survived(start, stopped, collector, caplog, sql):
    [(root,)] = sql(stopped, "SELECT rootpage FROM sqlite_master WHERE name = 'identities'")
    gateway = start("FEEDBACK_ONLY")
    overwrite(gateway, (root - 1) * PAGE, b"\xee" * PAGE)
    assert gateway.post(request(feedback(10)))[0] == 503
    assert_replaced(gateway, collector, caplog)


def test_damage_that_delivery_finds_is_survived(start, collector, caplog, bulk):
    collector.answer = lambda received: 503
    gateway = start()
    gateway.send(*bulk("s-1", 10))
    gateway.halt()
    overwrite(gateway, (gateway.directory / "spool.db").stat().st_size - 5 * PAGE, b"\xee" * PAGE)
    collector.answer = lambda received: 200
    gateway = start()
    eventually(lambda: LOUD in caplog.text)
    gateway.send(message(0, session="new"))
    eventually(lambda: collector.seqs() == [0] and len(gateway.status().warnings) == 1)


def test_a_replacement_that_fails_at_first_is_tried_again(
    start, stopped, collector, caplog, sql, monkeypatch
):
    def full(path):
        raise sqlite3.OperationalError("database or disk is full")

    [(root,)] = sql(stopped, "SELECT rootpage FROM sqlite_master WHERE name = 'identities'")
    overwrite(stopped, (root - 1) * PAGE, b"\xee" * PAGE)
    gateway = start("FEEDBACK_ONLY")
    with monkeypatch.context() as patch:
        patch.setattr("seamgate.spool.database.connect", full)
        assert [gateway.post(request(feedback(10)))[0] for _ in range(2)] == [503, 503]
    assert_replaced(gateway, collector, caplog)


def test_a_corrupt_copy_expires_like_the_records_in_it(start, stopped):
    overwrite(stopped, 0, b"not a database at all")
    gateway = start("FEEDBACK_ONLY", retention="100ms")
    eventually(lambda: not list(gateway.directory.glob("corrupt-*")))


def test_damaged_record_bytes_cost_their_parcel_and_never_leave(start, collector, caplog):
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0))
    gateway.send(message(1, "soon damaged"), message(2))
    gateway.send(message(3))
    gateway.stop()
    replace(gateway, b"soon damaged", b"soon DAMAGED")

    gateway = start("FEEDBACK_ONLY")
    gateway.send(feedback(4))
    assert gateway.drain().dropped == {"corrupt": 2}
    assert collector.seqs() == [0, 3, 4]
    assert "damaged" in caplog.text
    assert LOUD not in caplog.text


def test_a_queued_record_that_lost_its_authority_blocks_nothing(start, collector, sql):
    collector.answer = lambda received: 503
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0, "lost"), feedback(1))
    sql(gateway, "UPDATE outbox SET consent_time = NULL")
    eventually(lambda: gateway.status().set_aside == 2)
    collector.answer = lambda received: 200
    gateway.send(feedback(2))
    gateway.drain()
    assert collector.seqs() == [2]


@pytest.mark.parametrize("pages", [0, 1, 5, 25])
def test_a_checkpoint_cut_short_is_not_corruption(start, stopped, tmp_path, caplog, pages):
    path, crashed = stopped.directory / "spool.db", tmp_path / "crashed"
    before = path.read_bytes()
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("INSERT INTO parcels VALUES (NULL, '', '', 0, x'', zeroblob(500000))")
        shutil.copytree(stopped.directory, crashed / "spool")
    # A checkpoint writes pages in order, so the header comes to claim pages that are not there.
    written = pages * PAGE
    (crashed / "spool/spool.db").write_bytes(path.read_bytes()[:written] + before[written:])

    gateway = start("FEEDBACK_ONLY", home=crashed)
    gateway.send(feedback(10))
    assert gateway.drain().sent == 11
    assert LOUD not in caplog.text


@pytest.mark.parametrize("mode", ["FULL", "DISABLED"])
def test_a_newer_format_is_refused_untouched(start, stopped, sql, mode):
    def state():
        paths = stopped.directory.glob("spool.db*")
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}

    sql(stopped, "PRAGMA user_version = 99")
    before = state()
    with pytest.raises(SetupError, match=r"format 99.*left untouched"):
        start(mode)
    assert state() == before
