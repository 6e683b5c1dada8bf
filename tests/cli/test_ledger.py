import hashlib
import json
from datetime import datetime

import pytest

from seamgate.cli import ledger
from seamgate.settings.errors import SetupError
from tests.support.commands import output
from tests.support.records import feedback, message
from tests.support.secrets import github_token


def entries(gateway, *options):
    return [json.loads(line) for line in output(gateway, "ledger", "--json", *options).splitlines()]


def test_the_ledger_proves_what_left_and_holds_no_content(gateway, collector):
    gateway.send(message(3, f"my words {github_token()}"), feedback(7), message(8))
    gateway.drain()

    [entry], text = entries(gateway), output(gateway, "ledger")

    assert entry["digest"] == hashlib.sha256(collector.accepted[0].as_sent).hexdigest()
    assert entry["destination"].startswith(collector.endpoint)
    assert datetime.fromisoformat(entry["at"]).tzinfo
    assert entry["findings"] == {"github-token": 1}
    assert "s-1  2 records, seq 3 to 7, on feedback at seq 7" in text
    assert f"rules {entry['rules']}; sha256 {entry['digest'][:16]}" in text
    assert "my words" not in text + json.dumps(entry)


def test_it_can_be_filtered_across_pages(start, monkeypatch):
    monkeypatch.setattr(ledger, "_PAGE", 2)
    gateway = start()
    for name in ("a", "ab", "b", "ab2", "c"):
        gateway.send(message(0, session=name))
        gateway.drain()
    gateway.stop()

    def listed(*options):
        return [entry["session_id"] for entry in entries(gateway, *options)]

    assert listed() == listed("--authority=full", "--since=1h") == ["a", "ab", "b", "ab2", "c"]
    assert listed("--session=a") == ["a"]
    assert listed("--session=ab2", "--exporter=otlp_http") == ["ab2"]
    assert listed("--authority=feedback") == listed("--until=1h") == listed("--exporter=x") == []
    assert listed("--since=2001-02-03", "--until=2999-01-01T00:00Z") == listed()
    with pytest.raises(SetupError, match='--since "noon" is not a time'):
        listed("--since=noon")


def test_a_prefix_that_is_no_id_lists_every_session_that_it_begins(start):
    gateway = start()
    gateway.send(*(message(0, session=name) for name in ("ab", "ac", "b")))
    gateway.drain()

    assert [entry["session_id"] for entry in entries(gateway, "--session=a")] == ["ab", "ac"]
