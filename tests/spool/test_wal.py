"""The log that a crash leaves: a torn write is no damage, and damage is no end of the log."""

import subprocess

import pytest

from tests.support.records import feedback, message, resume

HEADER, FRAME = 32, 24 + 8192
LOUD = "THE SPOOL IS CORRUPT"
REQUESTS = 8


class Crashed:
    """The files as kill -9 leaves them, with every request in the log alone."""

    def __init__(self, home):
        self.home, self.index = home, home / "spool/spool.db-shm"
        self._path = home / "spool/spool.db-wal"
        self.log = bytearray(self._path.read_bytes())
        frames = range(HEADER, len(self.log), FRAME)
        self.commits = [at for at in frames if any(self.log[at + 4 : at + 8])]

    def save(self):
        self._path.write_bytes(self.log)
        return self.home


@pytest.fixture
def crashed(start, tmp_path, monkeypatch):
    monkeypatch.setattr("seamgate.service.maintenance.Maintenance.start", lambda *_: None)
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0, "an earlier run"), resume(1))
    for seq in range(2, REQUESTS):
        gateway.send(message(seq, f"text {seq}, " * 2500))
    # In another process, since closing the files in this one would drop SQLite's locks.
    ((home := tmp_path / "crashed") / "spool").mkdir(parents=True)
    files = [*gateway.directory.glob("spool.db*"), gateway.directory / "key"]
    subprocess.run(["cp", *files, home / "spool"], check=True)
    return Crashed(home)


def recover(start, crashed, collector):
    gateway = start("FEEDBACK_ONLY", home=crashed.save())
    gateway.send(feedback(REQUESTS))
    return gateway.drain(), collector.seqs()


@pytest.mark.parametrize("has_index", [True, False], ids=["kill", "power cut"])
@pytest.mark.parametrize("place", ["header", "salt", "page", "checksum", "sector"])
def test_commits_after_the_damage_are_recovered(start, crashed, collector, place, has_index):
    frame = crashed.commits[-4] + FRAME
    at = {"header": 9, "salt": 17, "page": frame + 999, "checksum": frame + 18}.get(place)
    if at:
        crashed.log[at] ^= 4
    else:
        crashed.log[frame : frame + 4096] = bytes(4096)
    if not has_index:
        crashed.index.unlink()
    status, seqs = recover(start, crashed, collector)
    assert (status.accepted, status.dropped) == (REQUESTS + 1, {})
    assert seqs == list(range(1, REQUESTS + 1))
    assert "damaged on disk" in status.warnings[0]


@pytest.mark.parametrize("seq", [3, REQUESTS - 1], ids=["earlier", "last"])
def test_a_record_on_the_damaged_page_is_counted(start, crashed, collector, seq):
    crashed.log[crashed.log.rindex(b"text %d, " % seq * 900) + 4000] ^= 1
    status, seqs = recover(start, crashed, collector)
    assert (status.accepted, status.dropped) == (REQUESTS + 1, {"corrupt": 1})
    assert seqs == [it for it in range(1, REQUESTS + 1) if it != seq]


def test_a_log_that_lost_its_end_is_reported(start, crashed, collector):
    del crashed.log[crashed.commits[-3] + FRAME :]
    status, seqs = recover(start, crashed, collector)
    assert any("may lack the last requests" in it for it in status.warnings)
    assert seqs == [REQUESTS]


@pytest.mark.parametrize("tear", ["cut short", "hole"])
def test_a_torn_commit_is_no_damage(start, crashed, caplog, tear):
    """It was never synced, so the index does not know of it, and nobody had an answer."""
    crashed.index.unlink()
    first = crashed.commits[-2] + FRAME
    if tear == "hole":
        crashed.log[first + 4096 : first + 8192] = b"\xee" * 4096
    else:
        del crashed.log[-100:]
    status = start("FEEDBACK_ONLY", home=crashed.save()).status()
    assert (status.accepted, status.held, status.warnings) == (REQUESTS - 1, REQUESTS - 1, [])
    assert LOUD not in caplog.text
