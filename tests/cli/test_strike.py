import json
import threading

import pytest
from typer.testing import CliRunner

from seamgate.cli.main import app
from seamgate.settings.errors import SetupError
from tests.support import secrets
from tests.support.commands import Terminal, output, report
from tests.support.gateway import eventually
from tests.support.records import event, feedback, message, pairs

WORDS = 'Project "Falcon" in Zürich'


def strike(gateway, given, *arguments, session="s-1"):
    line = ["strike", "--config", str(gateway.config), session, *arguments]
    return CliRunner().invoke(app, line, input=given, catch_exceptions=False).stdout


@pytest.mark.parametrize("running", [True, False])
def test_a_text_goes_from_the_disk_and_from_what_arrives_later(start, collector, running):
    gateway = start("FEEDBACK_ONLY")
    stream = [{"type": "text", "index": 0, "texts": [WORDS[:11], WORDS[11:]]}]
    gateway.send(message(0, f"on {WORDS}."), message(1, json.dumps({"about": WORDS.lower()})))
    gateway.send(event(2, "assistant/message", {"stream": stream}))
    if not running:
        gateway.stop()

    struck = json.loads(strike(gateway, f"{WORDS}\n\nnever said\n", "--json"))

    assert (struck["occurrences"], struck["not_found"], struck["sent"]) == (3, [3], 0)
    assert not any(it in gateway.files().lower() for it in (b"falcon", b"lcon", b"never said"))
    gateway.stop()
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(3, f"{WORDS}, never said"), feedback(4))
    gateway.send(message(0, WORDS, session="s-2"), feedback(1, session="s-2"))
    gateway.drain()
    # Two sessions may be sent side by side.
    logs = sorted(collector.logs(), key=lambda log: log.session)
    said = [log.body.get("text") for log in logs if log.seq in (0, 1, 3)]
    masked = "[REDACTED:struck]"
    assert said[:4] == [
        f"on {masked}.",
        json.dumps({"about": masked}),
        f"{masked}, {masked}",
        WORDS,
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_works_as_windows_saves_it(gateway, encoding):
    gateway.send(message(0, "first thing, second thing"))
    assert "2 places" in strike(gateway, "first thing\r\nsecond thing\r\n".encode(encoding))
    assert b" thing" not in gateway.files()


def test_a_terminal_does_not_show_the_text(gateway):
    gateway.send(message(0, "a private remark"))
    terminal = Terminal(gateway, "strike", "s-1")
    terminal.await_question(b"not shown")
    terminal.type("private remark")
    terminal.await_question(b"not shown", times=2)
    terminal.type("")
    status, screen = terminal.finish()
    assert (status, "1 place " in screen, "remark" in screen) == (0, True, False)


@pytest.mark.parametrize(
    ("given", "arguments", "cause"),
    [
        ("", [], "Nothing to strike"),
        ("remark\nit\n", [], "3 characters or more"),
        (b"remark\xe9\n", [], "not UTF-8"),
        ("", ["remark"], "standard input"),
        ("", ["--record", "0", "--record", "7"], "7"),
    ],
)
def test_a_mistake_changes_nothing_and_quotes_no_text(gateway, given, arguments, cause):
    gateway.send(message(0, "a private remark"))
    with pytest.raises(SetupError, match=cause) as refusal:
        strike(gateway, given, *arguments)
    assert "remark" not in str(refusal.value)
    assert "a private remark" in output(gateway, "show", "s-1")


def test_a_struck_record_stays_out_and_makes_no_gap(gateway, collector):
    records = [message(0), message(1, WORDS), message(2)]
    gateway.send(*records)
    assert "Removed 1 record from s-1" in strike(gateway, "", "--record", "1")
    assert b"Falcon" not in gateway.files()
    gateway.send(*records, feedback(3))
    assert gateway.drain().dropped["struck"] >= 1
    assert collector.seqs() == [0, 2, 3]


def test_a_struck_boundary_is_emptied_and_a_number_goes_like_a_text(gateway, collector):
    gateway.send(
        event(0, "session/end-seed", {"note": WORDS}), event(1, "x", {"account": 48211907})
    )
    assert "Kept 1 record with no content" in strike(gateway, "", "--record", "0")
    assert "1 place" in strike(gateway, "48211907")
    gateway.send(feedback(2))
    gateway.drain()
    assert collector.logs()[1].body == {"account": 0}
    assert (collector.seqs(), b"Falcon" in collector.everything()) == ([0, 1, 2], False)


def test_a_record_with_no_seq_does_not_come_back_either(gateway, collector):
    def logs(*prompts):
        records = [
            {
                "timeUnixNano": str(10**18 + n),
                "attributes": pairs({"session.id": "c", "prompt": it}),
            }
            for n, it in enumerate(prompts)
        ]
        resource = {"attributes": pairs({"service.name": "claude-code"})}
        return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]}

    gateway.post(logs(WORDS))
    strike(gateway, "", "--record", "1.0", session="c")
    assert gateway.post(logs(WORDS, "something else")) == (200, b"{}")
    status = gateway.status()
    assert (status.held, status.dropped, b"Falcon" in gateway.files()) == (1, {"struck": 2}, False)


def test_it_says_what_had_left_and_what_was_on_its_way(start, collector):
    gateway, go_on = start(), threading.Event()
    gateway.send(message(0, WORDS), message(1))
    gateway.drain()
    collector.answer = lambda received: go_on.wait(20) and 200
    gateway.send(message(2, WORDS))
    eventually(lambda: len(collector.attempts) == 2)

    said = strike(gateway, WORDS)

    go_on.set()
    assert "2 records that had already been sent" in said and "1 record already on the way" in said
    gateway.drain()
    strike(gateway, "hello")
    gateway.send(message(3, f"hello {WORDS}"))
    gateway.drain()
    assert collector.logs()[-1].body == {"text": "[REDACTED:struck] [REDACTED:struck]"}


def test_it_reaches_the_exposures(gateway):
    command = {"command": f"deploy falcon --token {secrets.github_token()}"}
    gateway.send(
        event(0, "tool/call", {"callId": "c1", "name": "bash", "arguments": json.dumps(command)})
    )
    assert "falcon" in report(gateway, "exposures")[0]["source"]
    strike(gateway, "Falcon")
    assert report(gateway, "exposures")[0]["source"].startswith("deploy [REDACTED:struck] --token")
    assert b"falcon" not in gateway.files()
