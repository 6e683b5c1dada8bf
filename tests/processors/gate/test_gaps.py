"""A gap in a session's seqs may hide a resume marker, so it is a run boundary until explained."""

import pytest

from tests.support.records import event, feedback, message, resume


def chunk(seq, step=1, **where):
    return event(seq, "assistant/chunk", {"turn": 1, "step": step}, **where)


def reply(seq, step=1, **where):
    return event(seq, "assistant/message", {"turn": 1, "step": step}, **where)


def step_start(seq, step=1, **where):
    return event(seq, "step/start", {"turn": 1, "step": step}, **where)


def step_end(seq, step=1, **where):
    return event(seq, "step/end", {"turn": 1, "step": step}, **where)


def after_a_pause(before, after, step):
    """With no gap between them, as when a crashed run's seqs went to a request that was lost."""
    return [before(0)], [after(1, step, ms=20_000), feedback(2, ms=20_001)]


STORIES = {
    "a reply streams across two requests": ([chunk(0)], [reply(9), feedback(10)], [0, 9, 10]),
    "or across three, with an event in its midst": (
        *([chunk(0)], [message(4)], [reply(9), feedback(10)]),
        [0, 4, 9, 10],
    ),
    "or for longer than a minute": (
        [chunk(0), reply(9, ms=90_000), feedback(10, ms=90_001)],
        [0, 9, 10],
    ),
    "feedback in its midst extends once it ends": (
        *([chunk(0)], [feedback(5)], [reply(9)]),
        [5, 0],
    ),
    "another step explains nothing": ([chunk(0)], [reply(9, step=2), feedback(10)], [9, 10]),
    "nor does the right one after it": (
        [chunk(0)],
        [reply(8, step=2), reply(9), feedback(10)],
        [8, 9, 10],
    ),
    "nor one that had ended": ([chunk(0), step_end(1)], [reply(9), feedback(10)], [9, 10]),
    "a short gap within a request is none": ([message(0), message(5), feedback(6)], [0, 5, 6]),
    "a long one is, since a relay merges requests": (
        [message(0), message(5, ms=90_000), feedback(6, ms=90_001)],
        [5, 6],
    ),
    "the missing records extend the release": (
        *([message(0)], [feedback(3)], [message(2)], [message(1)]),
        [3, 2, 1, 0],
    ),
    "but only to a marker among them": (
        *([message(0)], [feedback(4)], [message(1), resume(2), message(3)]),
        [4, 2, 3],
    ),
    "a crashed run's skipped seqs hide no new run": (
        *([chunk(0), reply(9)], [message(4, ms=500), feedback(5, ms=501)]),
        [4, 5],
    ),
    "nor do its seqs fill the next run's gap": (
        [message(n) for n in range(4)],
        [resume(1, ms=500)],
        [feedback(4, ms=600)],
        [4],
    ),
    "a step may go on after a pause": (*after_a_pause(step_start, chunk, 1), [0, 1, 2]),
    "or the next one start": (*after_a_pause(step_end, step_start, 2), [0, 1, 2]),
    "one that starts again is of a new run": (*after_a_pause(step_end, step_start, 1), [1, 2]),
    "so is one that starts amid another": (*after_a_pause(chunk, step_start, 2), [1, 2]),
    "or ends in place of another": (*after_a_pause(chunk, step_end, 2), [1, 2]),
    "a crashed run's feedback that comes late frees no step of the next": (
        *([step_start(1, step=2, ms=20_000)], [step_end(2), feedback(3)]),
        [2, 3],
    ),
    "a step streams once": (*after_a_pause(chunk, chunk, 1), [1, 2]),
    "a harness need not mark its steps": (*after_a_pause(chunk, chunk, 2), [0, 1, 2]),
    "but one that does marks them all": (
        *([chunk(0)], [chunk(1, 2, ms=20_000), step_end(2, 2, ms=20_001), feedback(3, ms=20_002)]),
        [1, 2, 3],
    ),
    "a step cannot stream before it starts": (*after_a_pause(step_end, chunk, 2), [1, 2]),
}


@pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)
def test_feedback_reaches_back_to_an_unexplained_gap(gateway, collector, story):
    *requests, leaves = story
    for events in requests:
        gateway.send(*events)
        gateway.drain()
    assert sorted(collector.seqs()) == sorted(leaves)


def test_the_json_events_of_later_releases_explain_a_gap_too(gateway, collector):
    data = '{"type": "assistant/chunk", "data": {"turn": 1, "step": 1}}'
    gateway.send(event(0, "assistant/chunk", "session-log", content=data))
    gateway.send(event(9, "assistant/message", "session-log", content=data), feedback(10))
    gateway.drain()
    assert collector.seqs() == [0, 9, 10]


def test_a_marker_that_met_disabled_keeps_the_earlier_run_local(start, collector):
    for mode, events in (("FEEDBACK_ONLY", [message(0), message(1)]), ("DISABLED", [resume(2)])):
        (gateway := start(mode)).send(*events)
        gateway.stop()
    (gateway := start("FEEDBACK_ONLY")).send(message(3), feedback(4))
    assert (gateway.drain().held, collector.seqs()) == (2, [3, 4])


def test_gaps_are_judged_before_withholding(start, collector):
    rule = {"whole": True, "events": ["assistant/*"], "action": "withhold"}
    gateway = start("FEEDBACK_ONLY", redaction={"rules": {"replies": rule}})
    gateway.send(message(0), chunk(1))
    gateway.send(reply(9))
    gateway.send(feedback(10))
    gateway.drain()
    assert collector.seqs() == [0, 10]


@pytest.mark.parametrize(
    ("gate", "stated"), [({"include_earlier_runs": True}, {}), ({}, {"session_format_version": 2})]
)
def test_sessions_with_no_floor_are_exempt(start, collector, gate, stated):
    (gateway := start("FEEDBACK_ONLY", gate=gate)).send(message(0, **stated))
    gateway.send(feedback(5, **stated))
    gateway.drain()
    assert collector.seqs() == [0, 5]
