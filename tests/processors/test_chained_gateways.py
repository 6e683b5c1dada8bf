"""However much one gateway redacts, the next can still tell sessions and consent apart."""

import json

import pytest

from tests.support.records import event, message


@pytest.mark.parametrize(
    "redaction",
    [
        {"preset": "metadata_only"},
        {"rules": {"all": {"whole": True, "fields": ["*"], "action": "remove"}}},
    ],
)
def test_consent_in_json_releases_its_own_session_only(start, collector, tmp_path, redaction):
    second = start("FEEDBACK_ONLY", home=tmp_path / "second")
    exporter = {"endpoint": second.url.removesuffix("/v1/logs")}
    first = start("FULL", redaction=redaction, exporter=exporter)
    ann, bob, kind = "ann@corp.io", "bob@corp.io", "feedback/message-put"
    content = json.dumps({"type": kind, "seq": 2, "data": {"sessionId": ann, "note": "PRIVATE"}})

    first.send(
        message(0, "PRIVATE", session=bob),
        message(1, "PRIVATE", session=ann),
        event(2, kind, "session-log", session=ann, content=content),
        message(3, "PRIVATE", session=ann),
    )
    first.drain()

    assert second.drain().held == 2
    assert collector.seqs() == [1, 2]
    for private in (b"PRIVATE", b"corp.io"):
        assert private not in collector.everything()
