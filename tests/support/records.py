"""Records as the harness writes them, in OTLP/JSON."""

from dataclasses import dataclass, field
from itertools import groupby

LEDGER = "@deepseek-ai/dsh-session-telemetry-otel"
OPS = f"{LEDGER}/ops"
EPOCH_MS = 1_800_000_000_000


@dataclass
class Event:
    attributes: dict
    body: object = None
    ms: int = 0
    """Milliseconds after a fixed moment."""
    scope: str = LEDGER
    user: str = "user-1"
    extra: dict = field(default_factory=dict)
    """Further members of the record, already in OTLP/JSON."""


def event(seq, kind, body=None, *, session="s-1", ms=None, user="user-1", scope=LEDGER, **more):
    """`more` are attributes, with `_` for the first dot, as in `session_seed_length=3`."""
    attributes = {"session.id": session, "event.type": kind, "event.seq": seq}
    attributes |= {key.replace("_", ".", 1): value for key, value in more.items()}
    return Event(attributes, body, seq * 10 if ms is None else ms, scope, user)


def message(seq, text="hello", **where):
    return event(seq, "user/message", {"text": text}, **where)


def feedback(seq, **where):
    return event(seq, "feedback/record", {"text": "that went wrong"}, **where)


def resume(seq, **where):
    return event(seq, "session/end-seed", {}, **where)


def shutdown(ms, session="s-1"):
    return Event({"session.id": session, "telemetry.op": "shutdown"}, {"op": "shutdown"}, ms, OPS)


def any_value(value):
    match value:
        case None:
            return {}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": value}
        case float():
            return {"doubleValue": value}
        case str():
            return {"stringValue": value}
        case dict():
            return {"kvlistValue": {"values": pairs(value)}}
    return {"arrayValue": {"values": [any_value(each) for each in value]}}


def pairs(mapping):
    return [{"key": key, "value": any_value(value)} for key, value in mapping.items()]


def plain(value):
    """The Python value of an `AnyValue` message."""
    match value.WhichOneof("value"):
        case None:
            return None
        case "kvlist_value":
            return {pair.key: plain(pair.value) for pair in value.kvlist_value.values}
        case "array_value":
            return [plain(each) for each in value.array_value.values]
        case choice:
            return getattr(value, choice)


def request(*events):
    """A logs request, as a dict."""
    return {
        "resourceLogs": [
            {
                "resource": {"attributes": pairs({"service.name": "harness", "user.id": user})},
                "scopeLogs": [
                    {"scope": {"name": scope}, "logRecords": [_record(each) for each in in_scope]}
                    for scope, in_scope in groupby(of_user, lambda each: each.scope)
                ],
            }
            for user, of_user in groupby(events, lambda each: each.user)
        ]
    }


def _record(each):
    nanos = str((EPOCH_MS + each.ms) * 1_000_000)
    return {
        "timeUnixNano": nanos,
        "observedTimeUnixNano": nanos,
        "severityNumber": 9,
        "severityText": "INFO",
        "body": any_value(each.body),
        "attributes": pairs(each.attributes),
        **each.extra,
    }
