import errno
import json
import sys

import pytest

from seamgate.exporter.protocol import Blocked, Delivered
from seamgate.settings.errors import SetupError


def body_of(line):
    [record] = json.loads(line)["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    return record["body"]["stringValue"]


def test_each_batch_is_a_line_of_a_private_file(exporter, logs, tmp_path):
    path = tmp_path / "new" / "out.jsonl"
    for body in ("two\nlines", "after a restart"):
        assert type(exporter("file", path=path)(logs(body))) is Delivered
    assert list(map(body_of, path.read_bytes().splitlines())) == ["two\nlines", "after a restart"]
    if sys.platform != "win32":
        assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_torn_line_and_a_rotation_spoil_nothing(exporter, logs, tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text('{"resourceLo')
    send = exporter("file", path=path)
    send(logs("first"))
    rotated = path.rename(tmp_path / "out.1")
    send(logs("second"))
    assert body_of(rotated.read_bytes().splitlines()[1]) == "first"
    assert body_of(path.read_bytes()) == "second"


def test_what_did_not_reach_the_disk_is_not_delivered(exporter, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "out.jsonl"
    send = exporter("file", path=path)
    monkeypatch.setattr("os.fsync", full)
    assert send() == Blocked(f"cannot write to {path}: No space left on device")
    assert path.read_bytes() == b""


def test_a_path_that_cannot_be_written_stops_the_start(exporter, tmp_path):
    for keys in ({"path": tmp_path}, {"path": tmp_path / "a" / "b", "create_directory": False}):
        with pytest.raises(SetupError, match="The file exporter cannot write to"):
            exporter("file", **keys)
