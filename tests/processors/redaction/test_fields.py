"""Secrets are found in every text field of every signal, and nothing else changes."""

import json
from base64 import b64encode
from random import Random

import pytest
from google.protobuf.descriptor import FieldDescriptor
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.processors.redaction.mask import hashed
from tests.processors.plain import CONTEXT, log, log_in_json, redact, run, seam, span
from tests.support import secrets

TOKEN = secrets.github_token()
MASK = "[REDACTED:github-token]"
IDS = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}


def filled(kind, text, skip="", depth=0):
    """Messages that between them set every field, with `text` wherever text can stand."""
    for field in kind.DESCRIPTOR.fields:
        if field.message_type and (field.name.startswith(skip or "?") or depth > 6):
            continue
        if field.message_type:
            options = filled(field.message_type._concrete_class, text, skip, depth + 1)
        elif field.name in IDS:
            options = [TOKEN.encode()[: IDS[field.name]]]
        elif field.type == FieldDescriptor.TYPE_STRING:
            options = [text]
        else:
            options = [text.encode() if field.type == FieldDescriptor.TYPE_BYTES else 1]
        for option in options:
            yield kind(**{field.name: [option] if field.is_repeated else option})


@pytest.mark.parametrize("signal", Signal)
@pytest.mark.parametrize(
    ("text", "redacted"),
    [(f"use {TOKEN}.", f"use {MASK}."), ("/home/alice/x", "/home/[REDACTED:home-path]/x")],
)
def test_every_text_field_is_redacted_and_the_rest_arrives_as_sent(default, signal, text, redacted):
    schema = SCHEMAS[signal]

    def records(text):
        def each(kind, skip=""):
            return [message.SerializeToString() for message in filled(kind, text, skip)]

        inner = schema.scope.DESCRIPTOR.fields_by_number[2].name
        return [
            *(Record(Envelope(b"", b""), data) for data in each(schema.record)),
            *(Record(Envelope(data, b""), b"") for data in each(schema.resource, "scope_")),
            *(Record(Envelope(b"", data), b"") for data in each(schema.scope, inner)),
        ]

    batch = Batch(signal, records(text))
    default.process(batch)
    expected = [records(redacted)]
    if signal is Signal.METRICS and "home" in text:
        # In the attributes of a series, a person is hashed.
        expected.append(
            records(f"/home/{hashed('home-path', b'alice', CONTEXT.hash_key).decode()}/x")
        )
    for record, *choices in zip(batch.records, *expected, strict=True):
        assert record.withheld is None
        assert (record.envelope, record.data) in [(each.envelope, each.data) for each in choices]
    assert sum(record.findings is not None for record in batch.records) > 50


def test_findings_are_counted_by_rule(default):
    record = log([TOKEN, f"{TOKEN} bob@corp.io"], resource={"owner": "eve@corp.io"})
    assert redact(default, record).findings == {"github-token": 2, "email": 2}


def test_a_harmless_record_keeps_its_very_bytes(default):
    record = log({"text": "hello", "usage": {"inputTokens": 123456}}, {"event.seq": 4})
    data = record.data
    assert redact(default, record).findings is None
    assert record.data == data


def test_keys_that_redaction_makes_equal_stay_apart(default, event):
    body = {"ann@corp.io": 1, "bob@corp.io": 2, "[REDACTED:email]": 3}
    result = redact(default, event(body)).body
    assert sorted(result.values()) == [1, 2, 3]
    assert sorted(result) == ["[REDACTED:email]", "[REDACTED:email]#2", "[REDACTED:email]#3"]


def test_a_secret_key_gives_its_value_away_and_types_survive(default, event):
    body = {
        "db": {"password": "correct horse", "user": "app"},
        "pin": {"password": 48151623},
        "old": {"password": ["first pass phrase", "second pass phrase"]},
        "env": [{"name": "DB_PASSWORD", "value": "staple battery"}, {"name": "A", "value": "b"}],
        "schema": {"password": {"type": "string", "description": "The password"}},
        "reference": {"password": "${DB_PASSWORD}"},
    }
    mask = "[REDACTED:password]"
    assert redact(default, event(body)).body == body | {
        "db": {"password": mask, "user": "app"},
        "pin": {"password": 0},
        "old": {"password": [mask, mask]},
        "env": [{"name": "DB_PASSWORD", "value": mask}, {"name": "A", "value": "b"}],
    }


def test_a_header_under_its_own_key_keeps_its_scheme(default, event):
    body = {"authorization": f"Bearer {secrets.chars(32)}"}
    assert redact(default, event(body)).body == {"authorization": "Bearer [REDACTED:auth-header]"}


def test_a_cookie_header_under_its_own_key_keeps_its_preferences(default, event):
    body = {"cookie": f"theme=dark; sid={secrets.chars(32)}"}
    assert redact(default, event(body)).body == {"cookie": "theme=dark; sid=[REDACTED:cookie]"}


def test_a_card_stored_as_a_number_is_known_under_any_key_but_a_measures(default):
    card = int(secrets.card_number())
    body = {"cardNumber": card, "payment": {"number": card}, "card": card + 1, "durationNs": card}
    result = redact(default, log(body, {"pan": card}))
    assert result.body == body | {"cardNumber": 0, "payment": {"number": 0}}
    assert result.attributes == {"pan": 0}


def test_a_command_in_a_list_is_read_as_one_line(default, event):
    body = {"argv": ["mysql", "-u", "root", "-pswordfish", "--token", secrets.chars(32), "shop"]}
    redacted = ["-p[REDACTED:password]", "--token", "[REDACTED:secret]", "shop"]
    assert redact(default, event(body)).body == {"argv": ["mysql", "-u", "root", *redacted]}


def test_json_in_a_string_stays_json(default):
    nested = json.dumps({"password": 48151623})
    arguments = json.dumps({"cards": [int(secrets.card_number())], "inner": nested, "n": 1})
    assert json.loads(redact(default, log(arguments)).body) == {
        "cards": ["[REDACTED:card-number]"],
        "inner": '{"password": "[REDACTED:password]"}',
        "n": 1,
    }


def test_a_pattern_cannot_break_json_or_a_character():
    rules = seam(rules={"wide": {"pattern": 'a","b"'}, "byte": {"pattern": r"x\C"}})
    document, text = redact(rules, log(['{"k":"za","b":"12"}', "x你好"])).body
    assert json.loads(document) == {"k": "z[REDACTED:wide]", "[REDACTED:wide]": "12"}
    assert text == "[REDACTED:byte]好"


def test_a_secret_is_masked_in_the_other_fields_of_its_record(default, event):
    body = {"config": 'password = "sw0rd\\fish!"', "echo": "it is sw0rd\\fish!", "sw0rd\\fish!": 1}
    result = redact(default, event(body, {"note": "sw0rd\\fish!"}))
    assert "fish" not in repr(result)
    assert result.body["echo"] == "it is [REDACTED:password]"


def test_a_secret_number_is_masked_where_a_text_repeats_it(default):
    for record in (
        log({"password": 48151623}, {"a": "48151623"}),
        log("48151623", {"password": 48151623}),
    ):
        assert "48151623" not in repr(redact(default, record))


def test_secrets_cross_between_a_record_and_its_resource_but_not_to_other_records(default):
    shared = {"host": "tr0ub4dor", "env": "DB_PASSWORD=hunter2x9"}
    first, second = run(
        default,
        log("DB_PASSWORD=tr0ub4dor", resource=shared),
        log("tr0ub4dor, hunter2x9", resource=shared),
    )
    assert first.resource["host"] == "[REDACTED:password]"
    assert (second.resource["host"], second.body) == ("tr0ub4dor", "tr0ub4dor, [REDACTED:password]")


def test_a_password_that_is_a_word_spoils_no_longer_word(default):
    body = redact(default, log(["DB_PASSWORD=dragon", "dragon, dragonfly"])).body
    assert body[1] == "[REDACTED:password], dragonfly"


def test_hundreds_of_secrets_in_one_record_are_each_masked_elsewhere(default):
    passwords = [f"pw{secrets.chars(4 + n % 9, seed=n)}7" for n in range(300)]
    passwords += [passwords[0] + "zz", passwords[0] + "zzz9"]
    body = ["\n".join(f"DB_PASSWORD={p}" for p in passwords), [*passwords, passwords[0] + "zzz"]]
    mask = "[REDACTED:password]"
    assert redact(default, log(body)).body[1] == [mask] * 302 + [f"{mask}z"]


def test_an_attribute_spelled_out_inside_a_value_is_not_mistaken_for_one(default):
    cwd = {"session.cwd": "/home/alice/ws"}
    spelled = log(attributes=cwd).data
    _, second = run(default, log("x", cwd), log({"dump": spelled, "after": 1}))
    assert second.body["after"] == 1
    assert b"alice" not in second.body["dump"]


def test_attributes_that_start_alike_or_stand_twice_in_a_record_are_each_redacted(default):
    def attributes(user):
        return {f"{'k' * 80}{number}": f"/home/{user}/ws" for number in range(3)}

    def records(user):
        cwd = {"cwd": f"/home/{user}/ws"}
        return [
            span("alike", attributes(user)),
            span("clean", {"cwd": "/srv"}),
            span("twice", cwd, events=[("event", cwd)]),
            span("nested", events=[("event", cwd)]),
            span("own", cwd),
        ]

    default.process(batch := Batch(Signal.TRACES, records("alice")))
    assert [it.data for it in batch.records] == [it.data for it in records("[REDACTED:home-path]")]
    assert [(it.findings or {}).get("home-path") for it in batch.records] == [3, None, 2, 1, 1]


def test_an_event_too_large_to_open_to_its_depth_is_still_redacted(default, monkeypatch):
    monkeypatch.setattr("seamgate.otlp.text.fields._MOST_COPIED", 200)
    body = redact(default, log_in_json({"a": {"b": {"c": {"d": {"e": [TOKEN]}}}}})).body
    assert json.loads(body["a"]["b"]) == {"c": {"d": {"e": [MASK]}}}


def test_bytes_stay_bytes(default):
    result = redact(default, log(b"\xff\x00 " + TOKEN.encode()))
    assert result.message.body == AnyValue(bytes_value=b"\xff\x00 " + MASK.encode())


@pytest.mark.parametrize("spell", [bytes, lambda data: b64encode(data).decode()])
def test_media_arrives_byte_for_byte(default, spell):
    picture = spell(b"\x89PNG\r\n\x1a\n" + Random(1).randbytes(300_000))
    result = redact(default, log({"image": picture, "note": TOKEN}))
    assert result.body == {"image": picture, "note": MASK}
    without = seam(rules={"media": {"action": "remove"}})
    assert redact(without, log({"image": picture, "note": "x"})).body == {"note": "x"}


def test_other_binary_data_is_read_for_the_text_in_it(default):
    noise = Random(2).randbytes(2_000_000)
    result = redact(default, log(b"%b\0%b\0" % (noise, TOKEN.encode())))
    assert result.body == b"%b\0%b\0" % (noise, MASK.encode())


def test_what_was_found_is_reported_with_its_label(default):
    body = {"env": f"GH_TOKEN={TOKEN}", "password": "correct horse", "cwd": "/home/kimlarsen/ws"}
    (result,) = run(default, log(body, {"user.email": "kim@corp.io"}))
    assert {(it.value.decode(), it.label, it.kind) for it in result.secrets} == {
        (TOKEN, b"GH_TOKEN", "credential"),
        ("correct horse", b"password", "credential"),
        ("kimlarsen", b"", "name"),
        ("kim@corp.io", b"", "identity"),
    }


def test_a_secret_that_another_finding_overlaps_leaves_no_remnant(default):
    body = ["DB_PASSWORD=tr0ub!ann@corp.io", "so tr0ub!ann@corp.io it is"]
    assert redact(default, log(body)).body[1] == "so [REDACTED:password] it is"


def test_resent_history_is_scanned_once_and_redacted_each_time(monkeypatch):
    rules, scanned = seam(), []
    detector = rules.redactors[0].detector
    scan = detector.scan
    monkeypatch.setattr(detector, "scan", lambda texts: scanned.extend(texts) or scan(texts))
    history = []
    for turn in range(20):
        history.append({"role": "user", "text": f"{turn} {TOKEN} " + "and so on " * 300})
        (result,) = run(rules, log(None, {"request_text": json.dumps(history)}))
        assert result.attributes["request_text"] == json.dumps(history).replace(TOKEN, MASK)
    assert sum(map(len, scanned)) < 3 * len(json.dumps(history))


@pytest.mark.parametrize("ensure_ascii", [False, True])
def test_an_output_that_json_quotes_at_any_depth_is_redacted_as_it_is_alone(default, ensure_ascii):
    def quoted(text):
        once = json.dumps({"output": text}, ensure_ascii=ensure_ascii)
        return [text, once, json.dumps([{"response": once}], ensure_ascii=ensure_ascii)]

    output = f'{"é 你好 " * 99}\n"{TOKEN}"\n{secrets.private_key()}\nDB_PASSWORD=tr0ub4dor\n'
    for echo in "", "so tr0ub4dor":
        *after, repeated = redact(default, log([*quoted(output), echo])).body
        assert after == quoted(after[0]) and MASK in after[0]
        assert "tr0ub4dor" not in after[0] + repeated


def test_a_long_string_of_several_lines_is_still_read_under_its_label(default):
    value = secrets.chars(200, seed=1) + "\n" + secrets.chars(400, seed=2)
    assert value[:40] not in redact(default, log(json.dumps({"client_secret": value}))).body


def test_a_cache_that_keeps_filling_up_changes_nothing(monkeypatch):
    monkeypatch.setattr("seamgate.processors.redaction.screen._CACHE_BYTES", 8000)
    rules = seam()
    records = [
        log(f"{n} {TOKEN}", {"cwd": f"/home/kim{n % 7}/ws", "n": str(n)}) for n in range(300)
    ]
    for n, result in enumerate(run(rules, *records)):
        assert (result.body, result.attributes["cwd"]) == (
            f"{n} {MASK}",
            "/home/[REDACTED:home-path]/ws",
        )


@pytest.mark.parametrize("block", [{}, {"rules": {"email": {"fields": ["body"]}}}])
def test_a_huge_record_read_in_slices_comes_out_as_if_read_whole(monkeypatch, block):
    lines = [f"/home/kimlarsen/src/{n}.py by dev{n}@corp.io" for n in range(300)]
    lines[100:100] = [secrets.private_key(), "DB_PASSWORD=tr0ub4dor"]
    attributes = {f"a{n}": line for n, line in enumerate(lines[:150])}
    attributes |= {"user.email": "kim@corp.io", "password": "correct horse", "echo": "tr0ub4dor"}
    rows = ["password:", "Maple2031x", *(f"row {n}" for n in range(500))]
    rules = seam(**block)
    whole = redact(rules, log({"out": ["\n".join(lines)], "rows": rows}, attributes))
    for name, size in ("redactor.HUGE", 10_000), ("slices.SLICE", 4000):
        monkeypatch.setattr(f"seamgate.processors.redaction.{name}", size)
    monkeypatch.setattr("seamgate.otlp.text.collect.SLICE", 3000)
    sliced = redact(rules, log({"out": ["\n".join(lines)], "rows": rows}, attributes))
    assert (sliced.message, sliced.findings) == (whole.message, whole.findings)
    assert {it.value for it in sliced.secrets} == {it.value for it in whole.secrets}
