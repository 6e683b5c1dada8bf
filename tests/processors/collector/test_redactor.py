"""The Collector's `redaction` block does here what it does there."""

import hashlib
import hmac

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from pydantic import ValidationError

from seamgate.otlp.batch import Batch, Record, Signal
from seamgate.processors import values
from tests.processors.plain import chain, envelope, log, log_in_json, redact, run

VISA = r"4[0-9]{12}(?:[0-9]{3})?"
CARD = "4" + "1" * 15


def collector(**block):
    return chain({"redaction": block})


def test_keys_are_kept_removed_ignored_or_masked_by_the_lists():
    rules = collector(
        allowed_keys=["note", "api_token", "inner"],
        ignored_keys=["safe"],
        ignored_key_patterns=["^trusted_"],
        blocked_key_patterns=[".*token.*"],
        blocked_values=[VISA],
    )
    given = {
        "note": f"pay {CARD}",
        "api_token": "a\nb",
        "safe": CARD,
        "trusted_x": CARD,
        "other": 1,
    }
    kept = {"note": "pay ****", "api_token": "****", "safe": CARD, "trusted_x": CARD}
    result = redact(rules, log({**given, "inner": [given]}, given, resource=given))
    assert result.attributes == result.resource == kept
    assert result.body == {**kept, "inner": [kept]}
    assert result.findings == {"unlisted-key": 4, "blocked-key": 4, "blocked-value": 4}


def test_an_empty_block_leaves_only_what_the_next_gateway_gates_by(event):
    gated_by = {"session.id": "s", "event.type": "feedback/message-put", "event.seq": 2}
    result = redact(collector(), event({"sessionId": "s", "a": "PRIVATE"}, {**gated_by, "b": 1}))
    result.attributes.pop("content", None)
    assert (result.attributes, result.body) == (gated_by, {"sessionId": "s"})


def test_blocked_keys_and_values_are_masked_inside_an_event_in_json():
    rules = collector(
        allow_all_keys=True, blocked_key_patterns=["pin"], blocked_values=[f"^{VISA}$"]
    )
    body = redact(rules, log_in_json({"pin": 1234, "cards": [CARD, int(CARD)], "n": 1})).body
    assert body == {"pin": "****", "cards": ["****", "****"], "n": 1}


def test_an_allowed_value_exempts_only_its_span():
    rules = collector(
        allow_all_keys=True, blocked_values=[r"\w+@\w+\.io"], allowed_values=[r"\w+@corp\.io"]
    )
    assert redact(rules, log("ann@corp.io bob@other.io")).body == "ann@corp.io ****"


def test_a_blocked_key_is_spared_only_by_a_value_that_is_allowed_whole():
    rules = collector(allow_all_keys=True, blocked_key_patterns=["key"], allowed_values=["none"])
    result = redact(rules, log(None, {"a_key": "none", "b_key": "none or 1234"}))
    assert result.attributes == {"a_key": "none", "b_key": "****"}


def test_numbers_in_attributes_are_matched_only_on_request():
    def masked(**block):
        rules = collector(allow_all_keys=True, blocked_values=[VISA], masking_string="x", **block)
        result = redact(rules, log(int(CARD), {"card": int(CARD), "n": 4}))
        return result.body, result.attributes

    assert masked() == ("x", {"card": int(CARD), "n": 4})
    assert masked(redact_all_types=True) == ("x", {"card": "x", "n": 4})


@pytest.mark.parametrize(
    ("function", "digest"),
    [
        ("MD5", hashlib.md5(CARD.encode()).digest()),
        ("sha1", hashlib.sha1(CARD.encode()).digest()),
        ("sha3", hashlib.sha3_256(CARD.encode()).digest()),
        ("hmac-sha256", hmac.digest(b"k" * 64, CARD.encode(), "sha256")),
        ("hmac-sha512", hmac.digest(b"k" * 64, CARD.encode(), "sha512")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hash_functions(function, digest):
    rules = collector(blocked_values=[VISA], hash_function=function, hmac_key="k" * 64)
    assert run(rules, log(f"pay {CARD}"))[0].body == f"pay {digest.hex()}"


def test_a_blocked_session_id_is_hashed_so_that_sessions_stay_apart():
    rules = collector(blocked_key_patterns=["session", "event"])
    first, second = (redact(rules, log(None, {"session.id": s, "event.seq": 1})) for s in "ab")
    assert first.attributes["session.id"] == rules.redact_identity("a")
    assert first.attributes["session.id"] not in ("a", second.attributes["session.id"])
    assert first.attributes["event.seq"] == 1


def test_the_summary_adds_to_that_of_an_earlier_processor():
    rules = collector(
        allowed_keys=["card", "mail", "list"],
        ignored_keys=["safe"],
        blocked_values=[VISA],
        allowed_values=["@corp"],
        summary="debug",
    )
    earlier = {"redaction.redacted.keys": "m", "redaction.redacted.count": 1}
    attributes = {"z": 1, "a": 1, "card": CARD, "mail": "ann@corp", "safe": 1, **earlier}
    result = redact(rules, log({"list": ["x", {"card": CARD}]}, attributes))
    assert {k: v for k, v in result.attributes.items() if k.startswith("redaction.")} == {
        "redaction.redacted.keys": "a,m,z",
        "redaction.redacted.count": 3,
        "redaction.masked.keys": "card",
        "redaction.masked.count": 1,
        "redaction.allowed.keys": "mail",
        "redaction.allowed.count": 1,
        "redaction.ignored.count": 1,
        "redaction.body.masked.keys": "list.[1].card",
        "redaction.body.masked.count": 1,
    }


def test_a_span_has_its_events_and_links_redacted():
    span = Span(name="pay")
    for holder in (span, span.events.add(), span.links.add()):
        values.write_map({"card": CARD}, holder.attributes)
    record = Record(envelope(), span.SerializeToString())
    rules = collector(allow_all_keys=True, blocked_values=[VISA], summary="info")
    rules.process(Batch(Signal.TRACES, [record]))
    span = Span.FromString(record.data)
    for holder in (span, *span.events, *span.links):
        assert values.read_map(holder.attributes) == {"card": "****", "redaction.masked.count": 1}


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ({"blocked_values": ["("]}, "not an RE2 pattern"),
        ({"hash_function": "hmac-sha256", "hmac_key": "short"}, "at least 32 bytes"),
        ({"hash_function": "md5", "masking_string": "x"}, "not both"),
        ({"url_sanitizer": {"enabled": True}}, "is not supported"),
    ],
)
def test_a_mistake_fails_at_load(block, cause):
    with pytest.raises(ValidationError, match=cause):
        collector(**block)
