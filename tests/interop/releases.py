"""What an upstream received, in a form that is equal whatever the encoding and the batching."""

import json

from google.protobuf.json_format import MessageToDict

from tests.interop.peers import PLANTED
from tests.support.records import OPS

SCENARIOS = (
    *("no-feedback", "feedback-first", "feedback-then-more", "two-feedbacks", "feedback-as-text"),
    *("resume", "feedback-in-both-runs", "crash", "crash-loses-feedback"),
    *("interleaved", "feedback-in-fork", "fork-after-feedback", "subagent", "agent-error"),
    *("several-batches", "secret"),
)
"""Those in which a gateway releases just what the plugin does, and that any Collector can relay."""


def by_session(collector):
    """Each session's records with their scope and resource, in the order in which they came."""
    sessions = {}
    for received in collector.accepted:
        if "json" in received.headers["content-type"]:
            request = json.loads(received.body)
        else:
            request = MessageToDict(received.message, use_integers_for_enums=True)
        for resource in _plain(request)["resourceLogs"]:
            for scope in resource["scopeLogs"]:
                for record in scope["logRecords"]:
                    whole = record | {"scope": scope["scope"], "resource": resource["resource"]}
                    # A sender groups its batch by scope, so ops records have an order of their own.
                    apart = " ops" if scope["scope"]["name"] == OPS else ""
                    sessions.setdefault(record["attributes"]["session.id"] + apart, []).append(
                        whole
                    )
    return sessions


def _plain(node):
    """Values keep their type. What protobuf cannot hold is read as a gateway must forward it."""
    match node:
        case {"intValue": number}:
            return ("int", int(number)) if -(2**63) <= int(number) < 2**63 else float(number)
        case {"doubleValue": number}:
            return float(number)
        case {"stringValue": text}:
            return _plain(text).replace(PLANTED, "[REDACTED:github-token]")
        case {"arrayValue": inner} | {"kvlistValue": inner}:
            return (*node, _plain(inner.get("values", [])))
        case [{"value": _}, *_]:
            return {_plain(pair.get("key", "")): _plain(pair["value"]) for pair in node}
        case list():
            return [_plain(item) for item in node]
        case dict():
            return {key: _plain(value) for key, value in node.items() if value != 0}
        case str():
            return node.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return node


def plugin_sends(harness, collector, mode, *scenarios):
    """What the plugin sends on its own, with its secret masked. The collector then forgets it."""
    harness.play(collector.url, *scenarios, mode=mode)
    sessions = by_session(collector)
    collector.accepted.clear()
    collector.attempts.clear()
    return sessions


def assert_received(collector, expected, *, mode="FEEDBACK_ONLY"):
    assert by_session(collector) == expected
    assert PLANTED.encode() not in collector.everything()
    assert (b"PRIVATE" in collector.everything()) == (mode == "FULL")
