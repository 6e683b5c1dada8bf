import base64
import html
import json
import re
from urllib.parse import quote, quote_plus

import pytest

from tests.support import secrets
from tests.support.commands import output, report
from tests.support.gateway import eventually
from tests.support.records import event, feedback, message, pairs, request

PASSWORD = secrets.password()
AWKWARD = f'{secrets.chars(6)}"\\é<&/ {secrets.chars(6, seed=1)}'
MASKED = "[REDACTED:password]"


def found(seq, value=PASSWORD, **where):
    return message(seq, f"DB_PASSWORD='{value}'", **where)


def texts(collector, session="s-1"):
    return [log.body["text"] for log in collector.logs() if log.session == session]


def send_span(gateway, number, attributes, resource=None, trace="a"):
    span = {"traceId": trace * 32, "spanId": f"{number:016}", "attributes": pairs(attributes)}
    shared = {"attributes": pairs(resource or {"service.name": "gemini-cli"})}
    body = {"resourceSpans": [{"resource": shared, "scopeSpans": [{"spans": [span]}]}]}
    assert gateway.post(body, "/v1/traces")[0] == 200


def spellings(value):
    return [
        value,
        json.dumps(value)[1:-1],
        json.dumps(json.dumps(value, ensure_ascii=False))[3:-3],
        quote(value, safe=""),
        quote_plus(value),
        html.escape(value),
        f"{value[:3]}\x1b[01;31m\x1b[K{value[3:]}",
    ]


@pytest.mark.parametrize("restart", [False, True])
def test_a_secret_is_masked_in_later_records_in_any_spelling(start, collector, restart):
    forms = [*spellings(PASSWORD), *spellings(AWKWARD)]
    gateway = start()
    for number in range(len(forms)):
        gateway.send(*(found(*it, session=f"s{number}") for it in enumerate([PASSWORD, AWKWARD])))
    if restart:
        gateway.stop()
        gateway = start()
    for number, form in enumerate(forms):
        gateway.send(message(2, f"then x{form}x again", session=f"s{number}"))
    gateway.drain()
    later = [log.body["text"] for log in collector.logs() if log.seq == 2]
    assert later == [f"then x{MASKED}x again"] * len(forms)


def test_earlier_records_lose_it_on_disk_too_and_other_sessions_know_nothing(gateway, collector):
    gateway.send(message(0, f"I logged in with {PASSWORD}"))
    assert PASSWORD.encode() in gateway.files()

    gateway.send(found(1))

    eventually(lambda: PASSWORD.encode() not in gateway.files())
    gateway.send(message(0, PASSWORD, session="s-2"), feedback(1, session="s-2"), feedback(2))
    gateway.send(message(0, PASSWORD, user="user-2"), feedback(1, user="user-2"))
    assert gateway.drain().findings["password"] == 2
    assert texts(collector)[0] == f"I logged in with {MASKED}"
    assert [texts(collector, "s-2")[0], texts(collector)[3]] == [PASSWORD] * 2


@pytest.mark.parametrize("between", ["a restart", "a large record", "many records", "a discard"])
def test_however_long_ago_it_came(start, collector, between):
    gateway, filler = start("FEEDBACK_ONLY"), "nothing much " * 50_000
    gateway.send(message(0, PASSWORD), message(0, session="s-2"))
    if between == "a restart":
        gateway.stop()
        gateway = start("FEEDBACK_ONLY")
    elif between == "a discard":
        output(gateway, "discard", "s-2")
    gateway.send(
        message(1, {"a large record": filler * 2, "many records": filler}.get(between, ""))
    )
    gateway.send(message(2, filler * (between == "many records")))
    gateway.send(found(3), feedback(4))
    gateway.drain()
    assert texts(collector)[0] == MASKED


def test_a_large_request_teaches_as_a_small_one_does(start, collector):
    gateway, other = start("FEEDBACK_ONLY"), secrets.chars(18, seed=3)
    gateway.send(message(0, PASSWORD), found(1, other))
    gateway.send(message(2, f"DB_PASSWORD={PASSWORD}\n{'nothing much ' * 350_000} {other}"))
    gateway.stop()
    gateway = start("FEEDBACK_ONLY")
    gateway.send(message(3, f"{PASSWORD} {other}"), feedback(4))
    assert gateway.drain().findings["password"] == 6
    assert not any(it.encode() in collector.everything() for it in (PASSWORD, other))
    assert len(report(gateway, "exposures")) == 2


def test_nothing_leaves_or_is_shown_before_its_rewrite(gateway, collector):
    gateway.send(message(0, PASSWORD), message(0, PASSWORD, session="s-2"))
    gateway.send(found(1), feedback(2), found(1, session="s-2"))
    assert PASSWORD not in output(gateway, "show", "s-2", "--full")
    assert gateway.drain().sent == 3
    assert PASSWORD.encode() not in collector.everything()


def test_in_full_what_waits_for_the_upstream_loses_it(start, collector):
    collector.answer = lambda received: 503
    gateway = start()
    gateway.send(message(0, PASSWORD))
    gateway.send(found(1))
    eventually(lambda: collector.attempts and len(collector.attempts[-1].logs) == 2)
    collector.answer = lambda received: 200
    gateway.drain()
    assert texts(collector)[0] == MASKED


def test_a_clean_stop_finishes_the_rewrite(gateway):
    gateway.send(message(0, PASSWORD))
    gateway.send(found(1))
    gateway.stop()
    assert PASSWORD.encode() not in gateway.files()


def test_after_a_kill_the_records_are_checked_against_the_fingerprints(start, collector):
    gateway = start("FEEDBACK_ONLY", process=True)
    gateway.send(message(0, json.dumps({"typed": AWKWARD})), message(1, PASSWORD))
    gateway.send(found(2), found(3, AWKWARD))
    gateway.kill()

    gateway = start("FEEDBACK_ONLY")
    gateway.send(feedback(4))
    gateway.drain()
    assert texts(collector)[:2] == [json.dumps({"typed": MASKED}), MASKED]
    eventually(lambda: PASSWORD.encode() not in gateway.files())


@pytest.mark.parametrize("restart", [False, True])
def test_it_is_found_across_streamed_fragments(start, collector, restart):
    gateway = start()
    gateway.send(found(0))
    if restart:
        gateway.stop()
        gateway = start()
    stream = [{"type": "text", "index": 0, "texts": re.findall(".{1,3}", f"it is {PASSWORD}.")}]
    gateway.send(event(1, "assistant/message", {"stream": stream}))
    gateway.drain()
    assert "".join(collector.logs()[1].body["stream"][0]["texts"]) == f"it is {MASKED}."


def test_ordinary_words_are_not_shredded(start, collector):
    gateway = start()
    prose = "root runs postgres on ubuntu, as the runner does"
    homes = "/home/ubuntu/app /home/runner/work /Users/root/x"
    gateway.send(message(0, f"POSTGRES_PASSWORD=postgres {homes}"), message(1, prose))
    gateway.drain()
    assert texts(collector)[1] == prose


@pytest.mark.parametrize("name", ["kimlarsen", "ana-maria", "jdoe"])
def test_the_users_name_goes_wherever_it_stands(start, collector, name):
    gateway = start("FEEDBACK_ONLY")
    places = [
        *("-rw-r--r-- 1 {} staff", "on branch {}/fix-login", "{}@laptop:~$", "/tmp/pytest-of-{}"),
        *("C--Users-{}-shop", "-Users-{}-app", "user.name={}", r'"total 8\n{} ran it"'),
    ]
    gateway.send(*(message(seq, it.format(name)) for seq, it in enumerate(places)))
    gateway.send(message(8, f"/home/{name}/shop"), message(9, f"hi {name.title()}"), feedback(10))
    gateway.drain()
    assert len(texts(collector)) == 11
    assert not re.search(name.rpartition("-")[2], " ".join(texts(collector)), re.IGNORECASE)


def test_a_short_name_spoils_no_other_word_and_no_picture(start, collector):
    gateway = start()
    picture = secrets.chars(300) + "+jdoe/" + secrets.chars(302)
    gateway.send(message(0, "/home/jdoe/shop"), message(1, "jdoes"), message(2, picture))
    gateway.drain()
    assert texts(collector)[1:] == ["jdoes", picture]


def test_a_hashed_identity_recurs_as_the_same_hash(start, collector):
    gateway, user = start(), secrets.chars(64, secrets.HEX)
    for attributes in ({"user.id": user}, {"body": json.dumps({"device_id": user})}):
        record = {"attributes": pairs({"session.id": "c-1", **attributes})}
        resource = {"attributes": pairs({"service.name": "claude-code"})}
        logs = {"resource": resource, "scopeLogs": [{"logRecords": [record]}]}
        assert gateway.post({"resourceLogs": [logs]})[0] == 200
    gateway.drain()
    first, second = (log.attributes for log in collector.logs())
    assert json.loads(second["body"]) == {"device_id": first["user.id"]}
    assert user.encode() not in collector.everything()


@pytest.mark.parametrize(
    ("call_id", "order", "restart"),
    [("call_00_aB3dE9", (0, 1), True), ("call_00_aB3dE9", (1, 0), False), ("1", (0, 1), True)],
)
def test_what_a_command_prints_in_another_record_is_masked_and_learned(
    start, collector, call_id, order, restart
):
    call = {"callId": call_id, "name": "bash", "arguments": '{"command":"echo $DB_PASSWORD"}'}
    content = [{"type": "text", "text": f"{PASSWORD}\n"}]
    result = {"content": [{"type": "tool-result", "toolCallId": call_id, "content": content}]}
    records = event(0, "tool/call", call), event(1, "tool/result", {"message": result})
    gateway = start("FEEDBACK_ONLY")
    gateway.send(records[order[0]])
    if restart:
        gateway.stop()
        gateway = start("FEEDBACK_ONLY")
    gateway.send(records[order[1]])
    gateway.send(message(2, f"so it is {PASSWORD}"), feedback(3))
    assert gateway.drain().sent == 4
    assert PASSWORD.encode() not in collector.everything()


def test_spans_and_resources_share_the_sessions_memory(start, collector):
    gateway = start("FEEDBACK_ONLY")
    prompt = {"service.name": "gemini-cli", "process.command_args": ["gemini", f"try {PASSWORD}"]}
    resource = {"attributes": pairs(prompt)}

    send_span(gateway, 1, {"note": f"before {PASSWORD}"}, prompt)
    send_span(gateway, 2, {"gen_ai.conversation.id": "g-1"}, prompt)
    record = {"attributes": pairs({"session.id": "g-1", "prompt": f"DB_PASSWORD={PASSWORD}"})}
    logs = {"resource": resource, "scopeLogs": [{"logRecords": [record]}]}
    assert gateway.post({"resourceLogs": [logs]})[0] == 200
    send_span(gateway, 3, {"note": f"after {PASSWORD}"}, prompt)

    output(gateway, "feedback", "g-1", "--yes")
    assert gateway.drain().sent == 4
    assert PASSWORD.encode() not in collector.everything()


def test_junk_evicts_no_secret_and_takes_no_other_sessions_room(start, collector):
    gateway = start(max_size_mib=16)
    gateway.send(found(0))
    junk = "\n".join(secrets.github_token(seed) for seed in range(2000))
    assert gateway.post(request(message(1, junk)))[0] == 200
    gateway.send(found(0, session="s-2"))
    gateway.send(message(2, PASSWORD), message(1, PASSWORD, session="s-2"))
    assert any("memory is full" in warning for warning in gateway.drain().warnings)
    assert [texts(collector)[2], texts(collector, "s-2")[1]] == [MASKED] * 2


def test_a_private_key_is_known_line_by_line_and_a_password_in_base64(start, collector):
    gateway, key = start(), secrets.private_key()
    gateway.send(message(0, key), found(1))
    encoded = [
        base64.b64encode(f"{it}{PASSWORD}".encode()).decode() for it in ("", "a", "al", "bob:")
    ]
    pieces = [f"x{key.splitlines()[5]}x", *encoded]
    gateway.send(*(message(seq, f"it has {it} in it") for seq, it in enumerate(pieces, 2)))
    gateway.drain()
    assert ["[REDACTED:" in text for text in texts(collector)[2:]] == [True] * 5


def test_a_large_record_is_masked_throughout_and_stays_json(start, collector):
    gateway = start()
    gateway.send(message(0, "/home/jdoe/shop"))
    listing = [f"{number}\njdoe staff {'.' * (number % 2500)}" for number in range(1600)]
    gateway.send(message(1, json.dumps(listing)))
    gateway.drain()
    masked = [line.replace("jdoe", "[REDACTED:home-path]") for line in listing]
    assert json.loads(texts(collector)[1]) == masked


def test_a_name_that_is_a_word_goes_only_where_it_is_a_login(start, collector):
    gateway = start()
    logins = "-rw-r--r-- 1 mark staff 120 a.py\nmark@laptop:~$ git switch mark/fix-login"
    gateway.send(message(0, "/home/mark/shop"), message(1, logins), message(2, "Mark it, mark it."))
    gateway.drain()
    assert texts(collector)[1:] == [
        logins.replace("mark", "[REDACTED:home-path]"),
        "Mark it, mark it.",
    ]


def test_what_a_rule_leaves_of_a_known_secret_goes_too(start, collector):
    gateway, tail = start(), secrets.chars(9, seed=2)
    gateway.send(found(0, f"{PASSWORD} {tail}"))
    gateway.send(message(1, f"mysql -u app -p{PASSWORD} {tail}"))
    gateway.drain()
    assert tail.encode() not in collector.everything()


def test_a_withholding_rule_withholds_later_repeats_and_masks_earlier_ones(start, collector):
    gateway = start("FEEDBACK_ONLY", redaction={"rules": {"password": {"action": "withhold"}}})
    gateway.send(message(0, PASSWORD), message(1))
    gateway.send(found(2), message(3, PASSWORD), feedback(4))
    assert gateway.drain().dropped == {"withheld_by_rule": 2}
    assert (collector.seqs(), texts(collector)[0]) == ([0, 1, 4], MASKED)
    eventually(lambda: PASSWORD.encode() not in gateway.files())


def test_in_full_a_programs_other_traces_lose_its_sessions_secrets(start, collector):
    gateway = start()
    send_span(gateway, 1, {"gen_ai.conversation.id": "g-1", "out": f"DB_PASSWORD={PASSWORD}"})
    send_span(gateway, 2, {"url": f"/login?as={quote(PASSWORD)}"}, trace="b")
    assert gateway.drain().sent == 2
    assert PASSWORD[:6].encode() not in collector.everything()


@pytest.mark.parametrize("since", [1, 100_000])
def test_a_programs_waiting_traces_lose_what_its_session_learns_later(gateway, since):
    send_span(gateway, 1, {"url": f"/login?as={PASSWORD}"}, trace="b")
    send_span(gateway, 3, {"log": "nothing much " * since}, trace="c")
    assert PASSWORD.encode() in gateway.files()
    send_span(gateway, 2, {"gen_ai.conversation.id": "g-1", "out": f"DB_PASSWORD={PASSWORD}"})
    eventually(lambda: PASSWORD.encode() not in gateway.files())


def test_a_session_learns_from_its_traces_spans_that_have_left(start, collector):
    gateway = start()
    send_span(gateway, 1, {"out": f"DB_PASSWORD={PASSWORD}"})
    gateway.drain()
    gateway.stop()
    gateway = start()
    send_span(gateway, 2, {"gen_ai.conversation.id": "g-1", "said": PASSWORD})
    assert gateway.drain().sent == 2
    assert PASSWORD.encode() not in collector.everything()
    assert report(gateway, "exposures")[0]["sessions"] == ["g-1"]
