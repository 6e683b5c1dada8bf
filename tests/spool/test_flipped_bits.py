"""One changed bit in a row, which SQLite cannot notice, frees no record and hides none."""

import pytest

from tests.support.gateway import eventually
from tests.support.records import feedback, message, request, resume

PAGE = 8192


def flip(gateway, sql, tree, column, where):
    """Flips the lowest bit of a value in a table, or in just one of its indexes."""
    [(table, root)] = sql(
        gateway, "SELECT tbl_name, rootpage FROM sqlite_master WHERE name = ?", tree
    )
    [(value,)] = sql(gateway, f"SELECT {column} FROM {table} WHERE {where}")
    path, page = gateway.directory / "spool.db", slice((root - 1) * PAGE, root * PAGE)
    before = bytearray(path.read_bytes())
    sql(gateway, f"UPDATE {table} SET {column} = ? WHERE {where}", value ^ 1)
    before[page] = path.read_bytes()[page]
    path.write_bytes(before)


def give_feedback(gateway, seq, session):
    """The request that meets the damage is told to try again."""
    eventually(lambda: gateway.post(request(feedback(seq, session=session)))[0] == 200)
    return gateway.drain()


@pytest.fixture
def stopped(start):
    """The rows of the outbox, the chunks and the sessions 2 and 3 each differ in one bit."""
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0, session="first"), message(1, session="first"))
    gateway.send(message(0, session="shared"), message(1, session="shared"))
    gateway.send(message(0, "PRIVATE", session="other"))
    run = message(0, "PRIVATE"), message(1, "PRIVATE"), resume(2), message(3)
    gateway.send(*run)
    gateway.stop()
    return gateway


@pytest.mark.parametrize(
    ("tree", "column", "row"),
    [
        ("outbox", "parcel", 2),
        ("outbox", "session", 3),
        ("outbox_by_session", "session", 3),
        ("outbox", "stop", 2),
        ("outbox", "items", 2),
    ],
)
def test_a_consent_releases_no_other_record(start, stopped, collector, sql, tree, column, row):
    flip(stopped, sql, tree, column, f"id = {row}")
    gateway = start("FEEDBACK_ONLY")
    eventually(lambda: give_feedback(gateway, 2, "shared").warnings)
    assert b"PRIVATE" not in collector.everything()
    assert collector.seqs("shared") == ([2] if column == "parcel" else [0, 1, 2])


@pytest.mark.parametrize(
    "change",
    [
        "versioned = 1",
        "has_seqs = 0",
        "history = CAST(replace(history, x'919202', x'919200') AS BLOB)",
    ],
    ids=["versioned", "numbered", "marker"],
)
def test_a_changed_history_frees_no_earlier_run(start, stopped, collector, sql, change):
    sql(stopped, f"UPDATE sessions SET {change} WHERE label = 's-1'")
    status = give_feedback(start("FEEDBACK_ONLY"), 4, "s-1")
    assert (collector.seqs(), status.held, status.dropped) == ([4], 9, {})
    assert any("damaged" in it for it in status.warnings)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE outbox SET state = 'helf' WHERE id = 2",
        "UPDATE outbox SET exporter = 'otlp_httq' WHERE id = 2",
        "UPDATE outbox SET origin = CAST(origin AS BLOB) WHERE id = 2",
        "UPDATE books SET account = 'acgepted'",
        "UPDATE sqlite_sequence SET seq = 0 WHERE name = 'parcels'",
    ],
    ids=["state", "exporter", "type", "counter", "next id"],
)
def test_the_scrub_mends_what_would_be_stuck(start, stopped, collector, sql, caplog, change):
    sql(stopped, change)
    gateway = start("FEEDBACK_ONLY")
    eventually(lambda: "What could be read was kept" in caplog.text)
    status = give_feedback(gateway, 2, "shared")
    assert (collector.seqs(), status.accepted, status.dropped) == ([0, 1, 2], 10, {})
