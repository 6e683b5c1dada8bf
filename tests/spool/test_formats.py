"""Every format that was ever released still opens, with all that is in it."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from seamgate.spool.database import PAGE, connect
from seamgate.spool.ledger import Filter
from seamgate.spool.salvage import salvage
from tests.support import secrets
from tests.support.admin import retry, sessions
from tests.support.commands import report
from tests.support.records import export, feedback, log, message, span, span_names


@pytest.fixture
def released(start, collector, tmp_path):
    """Starts a gateway on a spool of a released format, after some more statements in it."""

    def open_spool(version, statements="", **settings):
        dump = Path(__file__).with_name(f"format_{version}.sql").read_text()
        (spool := tmp_path / "spool").mkdir()
        (spool / "key").write_bytes(bytes(range(32)))
        with closing(sqlite3.connect(spool / "spool.db")) as db:
            db.executescript(dump.replace("http://upstream.example", collector.endpoint))
            db.executescript(statements)
        return start("FEEDBACK_ONLY", retention="36500d", **settings)

    return open_spool


@pytest.fixture
def format_1(released):
    return partial(released, 1)


@pytest.fixture
def format_2(released):
    return partial(released, 2, gate={"share_usage": True})


def test_a_spool_of_format_1_opens_whole_and_delivers(format_1, collector):
    gateway = format_1()
    status = gateway.drain()
    assert (status.accepted, status.sent, status.held, status.set_aside) == (10, 4, 4, 1)
    assert collector.seqs("queued") == [0, 1]
    assert collector.logs()[0].body == {"text": "use [REDACTED:github-token]"}
    assert sessions(gateway)["held"].agent == "dsh"
    with gateway.admin() as admin:
        assert {it.authority for it in admin.ledger(Filter(), None, 10)} == {"feedback"}

    # Its identities, run boundaries and open windows still mean what they did.
    gateway.send(message(2, "this run", session="held"), feedback(3, session="held"))
    gateway.send(message(1, "late", session="sent"))
    assert retry(gateway) == (1, 0)
    assert gateway.drain().dropped == {"ops": 1, "duplicate": 1}
    assert [collector.seqs(it) for it in ("held", "sent", "aside")] == [[1, 2, 3], [1], [0]]


@pytest.mark.parametrize("page", [1, 8], ids=["header", "outbox"])
def test_it_is_salvaged_as_format_1(tmp_path, page):
    dump, path = Path(__file__).with_name("format_1.sql").read_text(), tmp_path / "spool.db"
    with closing(sqlite3.connect(":memory:")) as source, closing(connect(path, 1)) as db:
        source.executescript(dump)
        for table in ("sessions", "identities", "parcels", "outbox", "exporters", "books"):
            for row in source.execute(f"SELECT * FROM {table}"):
                db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))
    salvage(path)
    with closing(connect(path)) as db:
        query = """SELECT sum(items) FROM outbox JOIN sessions ON session = sessions.id
                   WHERE label IN ('held', 'queued') AND profile = 'dsh'"""
        assert db.execute(query).fetchone() == (6,)


def test_what_it_had_queued_with_no_consent_was_on_the_authority_of_full(format_1, collector):
    status = format_1("UPDATE outbox SET consent_seq = NULL, consent_time = NULL").drain()
    assert (status.held, collector.attempts) == (7, [])


def test_a_gap_across_the_upgrade_counts(format_1, collector):
    (gateway := format_1()).send(feedback(5, session="held"))
    assert (gateway.drain().kept_back, collector.seqs("held")) == (2, [5])


def test_a_session_of_a_named_profile_keeps_its_key_when_it_is_recognised(format_1):
    key = "80cd151d7a1d6ff3e57aa5317767a8cc1af7206e371028a77f6cd9f6f1c07e0f"
    gateway = format_1(f"INSERT INTO sessions VALUES (9, X'{key}', 's-1', 0, 0, 1e10, 0, NULL)")
    gateway.post(*export(log("prompt", session__id="s-1"), service="claude-code"))
    assert sessions(gateway)["s-1"].key == key


def test_a_spool_of_format_2_opens_whole_and_delivers(format_2, collector):
    gateway = format_2()
    status = gateway.drain()
    assert (status.accepted, status.sent, status.held, status.set_aside) == (24, 8, 10, 1)
    assert (status.kept_back, status.unlisted) == (1, 1)
    assert status.dropped == {"discarded": 2, "ops": 1, "struck": 2}
    assert [collector.seqs(it) for it in ("queued", "doubt")] == [[0, 1], [2]]
    assert b"a shared prompt" in collector.everything()
    with gateway.admin() as admin:
        authorities = {it.authority for it in admin.ledger(Filter(), None, 10)}
    assert authorities == {"feedback", "manual", "usage"}

    # Its identities, run boundaries, gaps and open windows still mean what they did.
    gateway.send(message(2, "this run", session="held"), feedback(3, session="held"))
    gateway.send(message(1, "late", session="sent"), message(1, "the gap", session="doubt"))
    gateway.send(*(message(seq, "private", session="discarded") for seq in (0, 1)))
    gateway.send(feedback(2, session="discarded"))
    assert retry(gateway) == (1, 0)
    assert gateway.drain().dropped["duplicate"] == 3
    seqs = [sorted(collector.seqs(it)) for it in ("held", "sent", "aside", "doubt", "discarded")]
    assert seqs == [[1, 2, 3], [1], [0], [0, 1, 2], [2]]


def test_its_traces_keep_their_sessions(format_2, collector):
    gateway, named = format_2(), {"gen_ai__conversation__id": "traced"}
    gateway.post(*export(span("late", 4)))
    gateway.post(*export(span("seamgate.consent", 5, trace=2, seamgate__consent=True, **named)))
    gateway.drain()
    assert set(span_names(collector)) == {"named", "joined", "unlisted", "late", "seamgate.consent"}


def test_its_sessions_remember_their_secrets_and_what_was_struck(format_2, collector):
    gateway, again = format_2(), f"{secrets.password()} of project falcon"
    gateway.send(message(2, "a struck record", session="memory"))
    gateway.send(message(3, again, session="memory"), feedback(4, session="memory"))
    prompt = log("", session__id="prompts", prompt="a struck prompt")
    gateway.post(*export(prompt, service="claude-code"))
    assert gateway.drain().held == 8
    assert [it.body["text"] for it in collector.logs() if it.session == "memory"][:3] == [
        "DB_PASSWORD=[REDACTED:password]",
        "on [REDACTED:struck]",
        "[REDACTED:password] of [REDACTED:struck]",
    ]
    assert b"a struck" not in collector.everything() + gateway.files()


def test_its_exposures_keep_their_fingerprints(format_2):
    (gateway := format_2()).send(message(0, secrets.github_token(), session="new"))
    listed = {it["fingerprint"]: it["sessions"] for it in report(gateway, "exposures")}
    assert {key: sorted(its) for key, its in listed.items()} == {
        "06d5739ff0bc2fa6": ["memory"],
        "88e245de4343fc78": ["new", "queued"],
    }


def test_a_release_that_it_had_begun_is_finished(format_2, collector):
    last = 1_800_000_000_020_000_000
    format_2(f"INSERT INTO releases VALUES (1, 4, 1, 0, {last}, 2, {last}, 13, 'feedback')").drain()
    assert collector.seqs("held") == [1, 2]


def test_what_it_had_discarded_stays_once_the_identities_go(format_2, collector, sql):
    # What a session has stored since its discard is still free to leave.
    gateway = format_2("UPDATE sessions SET discarded = 1 WHERE label = 'memory'")
    sql(gateway, "DELETE FROM identities")
    gateway.send(*(message(seq, session="discarded") for seq in (0, 1)))
    gateway.send(feedback(2, session="discarded"), feedback(3, session="memory"))
    gateway.drain()
    assert (collector.seqs("discarded"), collector.seqs("memory")) == ([2], [0, 1, 3])
