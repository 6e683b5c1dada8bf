import json

import pytest
from typer.testing import CliRunner

from seamgate.cli import consent as command
from seamgate.cli.main import app
from seamgate.service.admin import upstream
from seamgate.settings.errors import SetupError
from tests.support.commands import Terminal, output, prompt, report
from tests.support.records import feedback, message

MASK_ZEPHYR = "--set=processors.seam_redaction.known_values=[Zephyr-9000]"


def prompts(collector):
    return [log.attributes["prompt"] for log in collector.logs()]


def unconfigured(gateway, *arguments):
    """`seamgate feedback --yes`, told of nothing but the spool."""
    spool = f"--set=extensions.file_storage.directory={gateway.directory}"
    line = ["feedback", "c-1", "--yes", spool, *arguments]
    return CliRunner().invoke(app, line, catch_exceptions=False).stdout


@pytest.fixture
def meanwhile(monkeypatch):
    """Takes what happens between the transcript and the person's yes."""

    def between(action):
        terminal = type("sys", (), {"stdin": type("stdin", (), {"isatty": lambda: True})})
        monkeypatch.setattr(command, "sys", terminal)
        monkeypatch.setattr(command, "confirm", lambda question: action())

    return between


def test_feedback_sends_what_it_showed_and_nothing_that_came_meanwhile(gateway, collector):
    gateway.send(prompt("second", 20), prompt("first", 10), prompt("other", 10, session="c-2"))
    terminal = Terminal(gateway, "feedback", "c-1")
    terminal.await_question()
    gateway.send(prompt("unseen and early", 15), prompt("unseen", 30))

    status, screen = terminal.answer("y")

    assert (status, prompts(collector)) == (0, ["first", "second"])
    assert screen.index("first") < screen.index("second")
    assert f"Send 2 records to {collector.endpoint}" in screen
    assert f"Sent 2 records to {collector.endpoint}" in screen
    gateway.send(prompt("straggler", 16))
    assert gateway.drain().held == 4
    entry = json.loads(output(gateway, "ledger", "--json"))
    assert (entry["authority"], entry["records"]) == ("manual", 2)


def test_no_answer_but_yes_releases_anything(gateway):
    gateway.send(prompt("first", 10))

    assert Terminal(gateway, "feedback", "c-1").answer("")[0] == 1
    with pytest.raises(SetupError, match="--yes"):
        output(gateway, "feedback", "c-1")

    assert gateway.status().held == 1


def test_with_no_gateway_and_no_configuration_it_delivers_to_the_last_upstream(gateway, collector):
    gateway.send(prompt("twice", 10), prompt("twice", 10), prompt("other", 10, session="c-2"))
    gateway.stop()

    assert "Sent 2 records" in unconfigured(gateway, "--set=redaction.known_values=[unrelated]")

    status = gateway.status()
    assert (prompts(collector), status.held, status.mode) == (["twice"] * 2, 1, "FEEDBACK_ONLY")


@pytest.mark.parametrize("running", [True, False])
def test_a_session_that_has_left_keeps_no_text(gateway, running):
    gateway.send(*(prompt("a private remark " * 10**n, n) for n in range(4)))
    gateway.send(prompt("stays", 10, session="c-2"))
    if not running:
        gateway.stop()

    output(gateway, "feedback", "c-1", "--yes")

    assert b"private remark" not in gateway.files()


def test_an_upstreams_credential_is_not_remembered_so_it_must_be_given_again(start, collector):
    gateway = start("FEEDBACK_ONLY", exporter={"headers": {"X-Key": "only-in-the-config"}})
    gateway.send(prompt("first", 10))
    gateway.stop()

    with pytest.raises(SetupError, match="Give the --config or --upstream"):
        unconfigured(gateway)
    assert gateway.status().held == 1
    assert b"only-in-the-config" not in gateway.files()

    output(gateway, "feedback", "c-1", "--yes")
    assert prompts(collector) == ["first"]


@pytest.mark.parametrize("running", [True, False])
def test_what_it_showed_masked_leaves_masked_under_looser_rules(
    start, collector, monkeypatch, running
):
    monkeypatch.setattr(upstream, "_GRACE", 0)
    gateway = start("FEEDBACK_ONLY")
    gateway.send(prompt("about Zephyr-9000", 10))
    if not running:
        gateway.stop()
    accept, collector.answer = collector.answer, lambda received: 503

    with pytest.raises(SetupError, match=r"Nothing was sent.*1 record.*503"):
        output(gateway, "feedback", "c-1", "--yes", MASK_ZEPHYR)
    gateway.halt()
    collector.answer = accept
    start("FEEDBACK_ONLY").drain()

    assert prompts(collector) == ["about [REDACTED:known-value]"]


def test_what_its_rules_withhold_never_leaves(gateway, collector):
    gateway.send(prompt("top secret", 10), prompt("harmless", 20))
    rule = "--set=processors.seam_redaction.rules.top={pattern: top s, action: withhold}"

    assert "would withhold 1 record more" in output(gateway, "feedback", "c-1", "--yes", rule)

    assert (prompts(collector), gateway.status().dropped) == (["harmless"], {"withheld_by_rule": 1})


def test_after_an_outage_the_command_sends_what_was_approved(gateway, collector, monkeypatch):
    monkeypatch.setattr(upstream, "_GRACE", 0)
    gateway.send(prompt("first", 10))
    gateway.stop()
    accept, collector.answer = collector.answer, lambda received: 401
    with pytest.raises(SetupError, match="401"):
        unconfigured(gateway)
    collector.answer = accept

    assert "Sent 1 record" in unconfigured(gateway)
    assert prompts(collector) == ["first"]


def test_it_refuses_an_upstream_that_it_did_not_name(start, gateway, collector, meanwhile):
    gateway.send(prompt("first", 10))
    elsewhere = {"endpoint": f"{collector.endpoint}/elsewhere"}
    meanwhile(lambda: gateway.stop() or start("FEEDBACK_ONLY", exporter=elsewhere))

    with pytest.raises(SetupError, match="upstream changed"):
        output(gateway, "feedback", "c-1")
    with pytest.raises(SetupError, match="Leave out --upstream"):
        unconfigured(gateway, f"--upstream={collector.endpoint}/v1/logs")
    assert gateway.status().held == 1


@pytest.mark.parametrize("profile", ["auto", "codex"])
def test_only_the_harness_consents_for_its_sessions(start, profile):
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(0))
    gateway.stop()
    gateway = start("FEEDBACK_ONLY", gate={"profile": profile})

    with pytest.raises(SetupError, match="only the harness's own feedback"):
        output(gateway, "feedback", "s-1", "--yes")
    assert gateway.status().held == 1


def test_a_person_confirms_what_doubt_kept_back_and_nothing_later(gateway, collector):
    gateway.send(message(0, "before the gap"))
    gateway.send(message(2), feedback(3), message(4, "after the feedback"))
    gateway.drain()
    assert "Doubt has kept back 1 record from" in output(gateway, "show", "s-1")
    assert "Doubt has kept back records (1)" in output(gateway, "status")

    text = output(gateway, "feedback", "s-1", "--yes")

    assert "before the gap" in text
    assert "after the feedback" not in text
    assert (collector.seqs(), report(gateway, "status")["kept_back"]) == ([2, 3, 0], 0)


def test_a_person_confirms_what_a_self_gating_harness_has_released(gateway, collector):
    gateway.send(*(message(seq, session_format_version=2) for seq in range(2)))

    output(gateway, "feedback", "s-1", "--yes")

    assert collector.seqs() == [0, 1]


def test_nothing_is_released_in_disabled(start, gateway):
    gateway.send(prompt("first", 10))
    gateway.stop()
    gateway = start("DISABLED")

    with pytest.raises(SetupError, match="DISABLED"):
        output(gateway, "feedback", "c-1", "--yes")
    assert gateway.status().held == 1
