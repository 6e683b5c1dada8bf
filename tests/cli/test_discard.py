import threading

import pytest

from tests.support.commands import Terminal, output, report
from tests.support.gateway import eventually
from tests.support.records import feedback, message

WORDS = "a private remark"


@pytest.mark.parametrize("running", [True, False])
def test_nothing_of_the_text_is_left_and_a_resend_does_not_bring_it_back(start, collector, running):
    gateway = start("FEEDBACK_ONLY")
    private = [message(seq, f"{WORDS} " * 10 ** (seq % 4)) for seq in range(40)]
    for seq, each in enumerate(private):
        gateway.send(each, message(seq, "a neighbour", session="other"))
    if not running:
        gateway.stop()
    assert WORDS.encode() in gateway.files()

    assert report(gateway, "discard", "s-1") == {"session_id": "s-1", "discarded": 40}

    assert WORDS.encode() not in gateway.files()
    assert output(gateway, "show", "other").count("a neighbour") == 40
    gateway = gateway if running else start("FEEDBACK_ONLY")
    gateway.send(*private, feedback(40))
    assert gateway.drain().dropped == {"discarded": 40, "duplicate": 40}
    assert collector.seqs() == [40]
    assert WORDS.encode() not in gateway.files()


def test_what_waits_for_the_upstream_is_erased_and_so_are_its_stragglers(gateway, collector):
    answered = threading.Event()
    collector.answer = lambda received: answered.wait(60) and 503
    gateway.send(message(0, WORDS), feedback(2), message(3, WORDS))
    eventually(lambda: collector.attempts)

    assert output(gateway, "discard", "s-1") == (
        "Erased 3 records of s-1. Of those, 2 were already on their way, and may arrive.\n"
    )
    answered.set()
    gateway.send(message(1, "late"))

    status = gateway.status()
    assert (status.held, status.queued, status.dropped) == (0, 0, {"discarded": 4})
    assert WORDS.encode() not in gateway.files()


def test_on_a_terminal_it_asks_first(gateway):
    gateway.send(message(0))

    status, screen = Terminal(gateway, "discard", "s-1").answer("")
    assert "Erase the records of s-1 (1 held) for good?" in screen
    assert (status, gateway.status().held) == (1, 1)

    status, _ = Terminal(gateway, "discard", "s-1").answer("y")
    assert (status, gateway.status().held) == (0, 0)


def test_a_whole_id_never_passes_for_the_start_of_another(gateway):
    gateway.send(message(0, session="s-1"), message(0, session="s-10"))
    assert report(gateway, "discard", "s-1")["session_id"] == "s-1"
    again = gateway.run("discard", "s-1")
    assert (again.returncode, gateway.status().held) == (1, 1)
    assert '"s-1" has no stored records' in again.stderr
