"""Damage to the spool's files, and files that only look damaged."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from seamgate.settings.errors import SetupError
from seamgate.spool.salvage import salvage
from tests.support.admin import discard, sessions
from tests.support.gateway import configuration, eventually
from tests.support.records import feedback, message, request, resume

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


def zero(gateway, page):
    overwrite(gateway, (page - 1) * PAGE, bytes(PAGE))


def assert_salvaged(gateway, collector, caplog):
    assert LOUD in caplog.text
    assert any("damaged" in warning for warning in gateway.status().warnings)
    assert {path.name for path in gateway.directory.glob("*.db")} == {"spool.db"}
    gateway.send(message(0, session="new"), feedback(1, session="new"), message(2, session="new"))
    gateway.drain()
    assert collector.seqs("new") == [0, 1]


@pytest.fixture
def root(sql):
    """The first page of a table or an index."""
    query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
    return lambda gateway, name: sql(gateway, query, name)[0][0]


@pytest.fixture
def stopped(start, bulk):
    gateway = start("FEEDBACK_ONLY")
    gateway.send(*bulk("s-1", 10))
    gateway.stop()
    return gateway


def cut_to(size):
    return lambda it: (path := it.directory / "spool.db").write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("damage", "held"),
    [
        pytest.param(lambda it: overwrite(it, 0, b"not a database at all"), 10, id="magic"),
        pytest.param(lambda it: zero(it, 1), 10, id="first page"),
        pytest.param(lambda it: overwrite(it, 44, b"\x7f" * 4), 10, id="schema format"),
        pytest.param(lambda it: overwrite(it, 60, bytes(4)), 10, id="no version"),
        pytest.param(lambda it: overwrite(it, 60, b"\xff" * 4), 10, id="negative version"),
        pytest.param(lambda it: replace(it, b"checksum", b"checksun"), 10, id="a column's name"),
        pytest.param(lambda it: replace(it, b"TE INDEX", b"TE \xffNDEX"), 10, id="not UTF-8"),
        pytest.param(lambda it: overwrite(it, PAGE, b"\xee" * 20 * PAGE), 0, id="inner pages"),
        pytest.param(cut_to(50_000), 0, id="cut short"),
        pytest.param(cut_to(0), 0, id="emptied"),
    ],
)
def test_a_damaged_spool_is_salvaged_at_start(start, stopped, collector, caplog, damage, held):
    damage(stopped)
    gateway = start("FEEDBACK_ONLY")
    assert gateway.status().held == held
    assert_salvaged(gateway, collector, caplog)


def test_whichever_page_is_lost_the_rest_is_kept_and_counted(start, collector):
    collector.answer = lambda received: 503
    gateway = start()
    for first in range(0, 400, 20):
        gateway.send(*(message(seq, "text " * 90) for seq in range(first, first + 20)))
    gateway.halt()
    path = gateway.directory / "spool.db"
    whole = path.read_bytes()

    for page in range(1, len(whole) // PAGE + 1):
        path.write_bytes(whole[: (page - 1) * PAGE] + bytes(PAGE) + whole[page * PAGE :])
        salvage(path)
        status = gateway.status()
        assert (status.accepted, status.held) == (400, 0), page
        # A page that holds no record costs none.
        holds_records = b"text text" in whole[(page - 1) * PAGE : page * PAGE]
        assert status.queued >= (360 if holds_records else 400), page


def test_records_whose_authority_is_lost_are_held_for_each_exporter(start, collector, root):
    collector.answer = lambda received: 503
    config = configuration(collector.endpoint, "FEEDBACK_ONLY")
    config["exporters"]["otlp_http/2"] = config["exporters"]["otlp_http"]
    config["service"]["pipelines"]["logs"]["exporters"] = ["otlp_http", "otlp_http/2"]
    gateway = start(config=config)
    gateway.send(message(0), feedback(1), message(2), message(0, session="private"))
    gateway.halt()
    zero(gateway, root(gateway, "outbox"))
    salvage(gateway.directory / "spool.db")
    config["processors"]["mode_gate"]["mode"] = "FULL"
    status = start(config=config).status()
    assert [(it.held, it.queued) for it in status.exporters.values()] == [(4, 0), (4, 0)]


def test_salvaged_records_are_delivered_with_no_person(start, collector, caplog, bulk):
    collector.answer = lambda received: 503
    gateway = start()
    for first in range(0, 30, 10):
        gateway.send(*bulk("s-1", 10, first))
    gateway.halt()
    zero(gateway, (gateway.directory / "spool.db").stat().st_size // PAGE - 5)
    collector.answer = lambda received: 200
    gateway = start()
    eventually(lambda: len(collector.seqs()) == 20)
    status = gateway.drain()
    assert (status.accepted, status.sent, status.dropped) == (30, 20, {"corrupt": 10})
    assert collector.seqs() == list(range(20))

    gateway.send(*bulk("s-1", 30))
    gateway.drain()
    assert collector.seqs() == list(range(30))


@pytest.mark.parametrize("table", ["sessions", "identities"])
def test_a_session_that_lost_its_history_releases_only_what_came_later(
    start, collector, caplog, root, table
):
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0, "an earlier run"), resume(1), message(2))
    gateway.stop()
    zero(gateway, root(gateway, table))
    gateway = start("FEEDBACK_ONLY")
    eventually(lambda: gateway.post(request(message(3), feedback(4)))[0] == 200)
    assert gateway.drain().held == 3
    assert collector.seqs() == [3, 4]
    assert sessions(gateway)["s-1"].held == 3
    assert_salvaged(gateway, collector, caplog)


@pytest.mark.parametrize("table", ["outbox", "trash", "books", "sessions"])
def test_nothing_that_was_erased_or_sent_comes_back(start, collector, bulk, root, table):
    gateway = start("FEEDBACK_ONLY")
    sent = *bulk("sent", 5), feedback(5, session="sent")
    gateway.send(*bulk("erased", 5), *sent, message(6, session="sent"), message(0))
    gateway.drain()
    discard(gateway, "erased")
    gateway.stop()
    zero(gateway, root(gateway, table))
    salvage(gateway.directory / "spool.db")

    gateway = start("FEEDBACK_ONLY")
    assert (gateway.status().held, gateway.status().sent) == (2, 6)
    gateway.send(*bulk("erased", 5), feedback(5, session="erased"))
    gateway.drain()
    assert collector.seqs("erased") == [5]
    assert b"erased wrote" not in gateway.files()


def test_a_discard_that_meets_damage_while_it_wipes_says_what_it_erased(start, caplog, bulk):
    gateway = start("FEEDBACK_ONLY")
    gateway.send(*bulk("erased", 10))
    gateway.send(*bulk("other", 10))
    gateway.stop()
    at = (gateway.directory / "spool.db").read_bytes().rindex(b"other wrote")
    zero(gateway, at // PAGE - 1)

    gateway = start("FEEDBACK_ONLY")
    assert discard(gateway, "erased") == 10
    assert LOUD in caplog.text
    assert b"erased wrote" not in gateway.files()


def test_a_salvage_that_fails_at_first_is_tried_again(
    start, stopped, collector, caplog, root, monkeypatch
):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    zero(stopped, root(stopped, "identities"))
    gateway = start("FEEDBACK_ONLY")
    with monkeypatch.context() as patch:
        patch.setattr("seamgate.spool.salvage._repair", full)
        assert [gateway.post(request(feedback(10)))[0] for _ in range(2)] == [503, 503]
    assert gateway.status().held == 10
    assert_salvaged(gateway, collector, caplog)


def test_a_copy_that_format_1_moved_aside_goes_at_a_discard_or_expires(start, stopped):
    copy = stopped.directory / "corrupt-1.db"
    shutil.copy(stopped.directory / "spool.db", copy)
    assert discard(stopped, "s-1") == 10
    assert b"s-1 wrote" not in stopped.files()

    copy.write_bytes(b"held records")
    start("FEEDBACK_ONLY", retention="100ms")
    eventually(lambda: not copy.exists())


def test_damaged_record_bytes_cost_their_chunk_and_never_leave(start, collector, caplog):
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


def test_a_resend_takes_the_place_of_a_chunk_that_is_gone(start, stopped, collector, bulk, sql):
    sql(stopped, "DELETE FROM parcels")
    salvage(stopped.directory / "spool.db")
    gateway = start("FEEDBACK_ONLY")
    gateway.send(*bulk("s-1", 10), feedback(10))
    assert gateway.drain().dropped == {"corrupt": 10}
    assert collector.seqs() == list(range(11))


def test_a_queued_record_that_lost_its_authority_blocks_nothing(start, collector, sql):
    collector.answer = lambda received: 503
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0, "lost"), feedback(1))
    sql(gateway, "UPDATE outbox SET authority = NULL")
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
        db.execute("INSERT INTO parcels VALUES (NULL, '', '', 0, x'', zeroblob(500000), 0, '')")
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
