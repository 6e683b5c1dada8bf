import json

import pytest

from seamgate.settings.errors import SetupError
from tests.support.commands import Terminal, output
from tests.support.records import Event, message

CODEX = {"profile": "codex"}


def prompt(text, ms, session="c-1"):
    attributes = {"conversation.id": session, "event.name": "codex.user_prompt", "prompt": text}
    return Event(attributes, ms=ms, scope="agent")


def prompts(collector):
    return [log.attributes["prompt"] for log in collector.logs()]


def test_feedback_releases_what_it_showed_and_nothing_that_came_meanwhile(start, collector):
    gateway = start("FEEDBACK_ONLY", gate=CODEX)
    gateway.send(prompt("second", 20), prompt("first", 10), prompt("other", 10, session="c-2"))
    terminal = Terminal(gateway, "feedback", "c-1")
    terminal.await_question()
    gateway.send(prompt("unseen and early", 15), prompt("unseen", 30))

    status, screen = terminal.answer("y")
    gateway.send(prompt("straggler", 16))

    assert status == 0
    assert screen.index("first") < screen.index("second")
    assert f"Send 2 records to {collector.endpoint}" in screen
    assert gateway.drain().held == 4
    assert prompts(collector) == ["first", "second"]
    entry = json.loads(output(gateway, "ledger", "--json"))
    assert (entry["authority"], entry["records"]) == ("manual", 2)


def test_no_answer_but_yes_releases_anything(start):
    gateway = start("FEEDBACK_ONLY", gate=CODEX)
    gateway.send(prompt("first", 10))

    assert Terminal(gateway, "feedback", "c-1").answer("")[0] == 1
    with pytest.raises(SetupError, match="--yes"):
        output(gateway, "feedback", "c-1")

    assert gateway.status().held == 1


def test_feedback_to_a_stopped_gateway_is_sent_when_it_starts(start, collector):
    gateway = start("FEEDBACK_ONLY", gate=CODEX)
    gateway.send(prompt("twice", 10), prompt("twice", 10))
    gateway.stop()

    assert "when the gateway starts" in output(gateway, "feedback", "c-1", "--yes")

    start("FEEDBACK_ONLY", gate=CODEX).drain()
    assert prompts(collector) == ["twice", "twice"]


@pytest.mark.parametrize("profile", ["dsh", "codex"])
def test_only_the_harness_consents_for_its_sessions(start, profile):
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0))
    gateway.stop()
    gateway = start("FEEDBACK_ONLY", gate={"profile": profile})

    with pytest.raises(SetupError, match="only the harness's own feedback"):
        output(gateway, "feedback", "s-1", "--yes")
    assert gateway.status().held == 1


@pytest.mark.parametrize(
    ("mode", "gate", "cause"), [("DISABLED", CODEX, "DISABLED"), ("FULL", {}, "dsh profile")]
)
def test_what_an_earlier_configuration_held_needs_todays_authority(start, mode, gate, cause):
    gateway = start("FEEDBACK_ONLY", gate=CODEX)
    gateway.send(prompt("first", 10))
    gateway.stop()
    gateway = start(mode, gate=gate)

    with pytest.raises(SetupError, match=cause):
        output(gateway, "feedback", "c-1", "--yes")
    assert gateway.status().held == 1
