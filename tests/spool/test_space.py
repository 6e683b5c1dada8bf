"""The spool keeps to its size: what gives way, and what never does."""

from itertools import count

import pytest

from tests.support.admin import discard, sessions
from tests.support.gateway import configuration, eventually
from tests.support.records import export, feedback, message, request, span, span_names

MIB = 1 << 20


def fill(gateway, make):
    """Send until the gateway refuses. Returns how many requests it took."""
    for taken in range(500):
        status, body = gateway.post(request(*make(taken)))
        if status != 200:
            assert (status, b"is full" in body) == (503, True)
            return taken
    raise AssertionError("the spool never filled")


def on_disk(gateway):
    # The log comes first, so that a checkpoint in between hides no page.
    paths = sorted(gateway.directory.glob("spool.db*"), reverse=True)
    return sum(path.stat().st_size for path in paths)


def test_the_largest_held_session_gives_way_whole(start, collector, bulk):
    gateway = start("FEEDBACK_ONLY", max_size_mib=2)
    for session, records in ("first", 30), ("second", 60), ("third", 30):
        gateway.send(*bulk(session, 10))
        gateway.send(*bulk(session, records - 10, first=10))
    gateway.send(*bulk("fourth", 65))

    assert {name: it.held for name, it in sessions(gateway).items()} == {
        "first": 30,
        "third": 30,
        "fourth": 65,
    }
    assert gateway.status().dropped == {"evicted": 60}
    eventually(lambda: b"second wrote" not in gateway.files())

    gateway.send(feedback(60, session="second"))
    gateway.drain()
    assert collector.seqs() == [60]


def test_a_noisy_session_evicts_only_itself_and_status_says_so(start, bulk, caplog):
    gateway = start("FEEDBACK_ONLY", max_size_mib=2)
    gateway.send(*(message(0, session=f"tiny {number}") for number in range(20)))
    for first in range(0, 600, 30):
        gateway.send(*bulk("noisy", 30, first))
    assert sum(it.held for name, it in sessions(gateway).items() if name != "noisy") == 20
    gateway.stop()

    status = start("FEEDBACK_ONLY", max_size_mib=2).status()
    [warning] = status.warnings
    assert f"evicted from the largest sessions ({status.dropped['evicted']})" in warning
    assert "evicted" in caplog.text


def test_nor_does_its_queue_evict_tiny_sessions(start, collector, bulk):
    collector.answer = lambda received: 503
    gateway = start("FEEDBACK_ONLY", max_size_mib=1)
    gateway.send(*(message(0, "tiny " * 200, session=f"tiny {number}") for number in range(20)))
    fill(gateway, lambda n: [*bulk("s-1", 3, first=4 * n), feedback(4 * n + 3)])
    assert (gateway.status().held, gateway.status().dropped) == (20, {})


def test_the_sender_that_holds_the_most_gives_way_however_small_its_sessions(
    start, collector, bulk
):
    config = configuration(collector.endpoint, "FEEDBACK_ONLY", max_size_mib=2)
    tokens = {name: f"token-of-the-{name}" for name in ("quiet", "noisy")}
    config["extensions"]["bearertokenauth"] = {
        "senders": {name: {"token": token} for name, token in tokens.items()}
    }
    config["service"]["extensions"].append("bearertokenauth")
    config["receivers"]["otlp"]["protocols"]["http"]["auth"] = {"authenticator": "bearertokenauth"}
    gateway = start(config=config)
    gateway.send(*bulk("large", 50), Authorization=f"Bearer {tokens['quiet']}")
    for number in range(40):
        gateway.send(*bulk(f"small {number}", 5), Authorization=f"Bearer {tokens['noisy']}")
    assert gateway.status().dropped["evicted"]
    assert sessions(gateway)["large"].held == 50


def test_the_file_keeps_to_the_limit_even_if_maintenance_falls_behind(start, bulk, monkeypatch):
    monkeypatch.setattr("seamgate.spool.store.Spool.wipe", lambda spool: None)
    gateway = start("FEEDBACK_ONLY", max_size_mib=1)
    for number in range(20):
        gateway.send(*bulk(f"session {number}", 15))
        assert gateway.status().spool_bytes <= MIB


def test_a_queue_that_fills_the_spool_is_kept_and_senders_are_refused(start, collector, bulk):
    collector.answer = lambda received: 503
    gateway = start(max_size_mib=1)
    taken = fill(gateway, lambda n: bulk("s-1", 10, first=10 * n))
    status = gateway.status()
    assert (status.accepted, status.queued) == (10 * taken, 10 * taken)
    assert 0.8 * MIB < status.spool_bytes < MIB

    collector.answer = lambda received: 200
    gateway.drain()
    gateway.send(*bulk("s-1", 10, first=10 * taken))
    gateway.drain()
    assert collector.seqs() == list(range(10 * taken + 10))


def test_consented_records_are_never_evicted(start, collector, bulk):
    collector.answer = lambda received: 503
    gateway = start("FEEDBACK_ONLY", max_size_mib=1)
    taken = fill(gateway, lambda n: [*bulk(f"s{n}", 10), feedback(10, session=f"s{n}")])
    assert gateway.post(request(*bulk("held", 12)))[0] == 503
    collector.answer = lambda received: 200
    status = gateway.drain()
    assert (status.sent, status.dropped) == (11 * taken, {})


def test_feedback_gets_into_a_spool_that_refuses_all_else(start, collector, bulk):
    collector.answer = lambda received: 503
    gateway = start(max_size_mib=2)
    taken = fill(gateway, lambda n: bulk("s-1", 10, first=10 * n))
    seq = 10 * taken + fill(gateway, lambda n: bulk("s-1", 1, first=10 * taken + n))
    gateway.halt()

    gateway = start("FEEDBACK_ONLY", max_size_mib=2)
    gateway.send(*bulk("s-1", 1, first=seq), feedback(seq + 1))
    collector.answer = lambda received: 200
    assert gateway.drain().dropped == {}
    assert collector.seqs() == list(range(seq + 2))


def test_a_request_larger_than_the_spool_is_refused_and_evicts_nothing(start, bulk):
    gateway = start("FEEDBACK_ONLY", max_size_mib=1)
    gateway.send(message(0))
    assert gateway.post(request(*bulk("huge", 120)))[0] == 413
    assert gateway.post(request(*bulk("nearly", 92)))[0] == 503
    assert (gateway.status().accepted, gateway.status().held) == (1, 1)


def test_space_comes_back_after_a_backlog_is_delivered(start, collector, bulk):
    collector.answer = lambda received: 503
    gateway = start()
    gateway.send(*bulk("s-1", 200))
    assert on_disk(gateway) > 2_000_000
    collector.answer = lambda received: 200
    # The database shrinks a moment before its log is emptied.
    eventually(lambda: on_disk(gateway) < 300_000 and b"s-1 wrote" not in gateway.files())


def test_the_ledger_and_idle_sessions_keep_to_their_share(start, sql):
    gateway = start(max_size_mib=1)
    names = map(str, count())
    for _ in range(3):
        gateway.send(*(message(0, session=next(names)) for _ in range(400)))
        gateway.drain()

    def rows(table):
        return sql(gateway, f"SELECT count(*) FROM {table}")[0][0]

    eventually(lambda: rows("ledger") < 200 and rows("sessions") < 500)
    # In one statement, since the trimming may still be going on.
    [(identities, kept)] = sql(
        gateway, "SELECT (SELECT count(*) FROM identities), (SELECT count(*) FROM sessions)"
    )
    assert identities == kept
    assert sql(gateway, "SELECT count(*) FROM sessions WHERE label = '1199'") == [(1,)]
    assert gateway.status().sent == 1200


def test_a_session_that_never_ends_forgets_only_its_oldest_identities(start, collector, sql):
    gateway = start("FEEDBACK_ONLY", max_size_mib=1)
    gateway.send(*map(message, range(3000)))
    remembered = "SELECT min(seq), max(seq) FROM identities"
    eventually(lambda: sql(gateway, remembered) == [(3000 - 2048, 2999)])
    gateway.send(message(2999), feedback(3000))
    assert gateway.drain().dropped == {"duplicate": 1}
    assert collector.seqs() == list(range(3001))


def test_a_discarded_session_is_not_forgotten_for_later_ones(start, collector, sql):
    gateway = start("FEEDBACK_ONLY", max_size_mib=1)
    private = [message(seq, session="private") for seq in range(5)]
    gateway.send(*private)
    discard(gateway, "private")
    for name in "abcdefgh":
        gateway.send(*(message(seq, session=name) for seq in range(999)))
        gateway.send(feedback(999, session=name))
        gateway.drain()
    eventually(lambda: not sql(gateway, "SELECT 1 FROM sessions WHERE label = 'a'"))
    gateway.send(*private, feedback(5, session="private"))
    assert gateway.drain().dropped == {"discarded": 5, "duplicate": 5}


@pytest.mark.parametrize(("names", "length"), [("abcdef", 1000), ("a", 3000)], ids=["many", "long"])
def test_what_was_discarded_stays_though_its_identities_go(start, collector, sql, names, length):
    gateway, stated = start("FEEDBACK_ONLY", max_size_mib=1), {"session_format_version": 2}
    for name in names:
        gateway.send(*(message(seq, session=name, **stated) for seq in range(length)))
        discard(gateway, name)
    eventually(lambda: not sql(gateway, "SELECT 1 FROM identities WHERE session = 1 AND seq = 0"))

    gateway.send(*(message(seq, session="a", **stated) for seq in range(length + 1)))
    gateway.send(feedback(length + 1, session="a", **stated))
    assert gateway.drain().held == 0
    assert collector.seqs() == [length, length + 1]


def test_so_does_a_session_that_has_no_identities(gateway, collector):
    named = {"gen_ai__conversation__id": "c-1"}
    erased = [export(span("by its trace", 1)), export(span("named", 2, **named))]
    consent = export(span("seamgate.consent", 4, trace=2, seamgate__consent=True, **named))
    for body in erased:
        gateway.post(*body)
    assert discard(gateway, "c-1") == 2
    for body in *erased, export(span("later", 3, **named)), consent:
        gateway.post(*body)
    gateway.drain()
    assert span_names(collector) == ["later", "seamgate.consent"]


@pytest.mark.parametrize("mode", ["FEEDBACK_ONLY", "FULL"])
def test_a_resend_of_what_was_discarded_is_not_stored_again(start, collector, mode):
    named = {"gen_ai__conversation__id": "c-1"}
    erased, gateway = export(span("a private step", 1, **named)), start("FEEDBACK_ONLY")
    gateway.post(*erased)
    assert discard(gateway, "c-1") == 1
    gateway.stop()

    gateway = start(mode)
    gateway.post(*erased)
    gateway.post(*export(span("later", 2, **named)))
    status = gateway.drain()
    assert (status.dropped, status.held + status.sent) == ({"discarded": 2}, 1)
    assert "a private step" not in span_names(collector)
    assert b"a private step" not in gateway.files()
