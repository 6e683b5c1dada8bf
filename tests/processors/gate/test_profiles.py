"""Other agents' logs, shaped as their documentation and source give them."""

import json

import pytest

from seamgate.otlp.batch import Encoding, Signal
from seamgate.otlp.codec import decode
from seamgate.processors.gate.config import Gate, GateConfig
from seamgate.settings.errors import SetupError
from tests.support.records import EPOCH_MS, export, feedback, log, metric, pairs, span, span_names

EMAIL, LAPTOP = "somebody@corp.example.org", "somebodys-laptop"

# For each: the session's key, the scope, its person in a record and in the resource, its clock.
AGENTS = {
    "claude-code": (
        "session.id",
        "com.anthropic.claude_code.events",
        {"user.id": "install-1", "user.account_uuid": "uuid-1", "user.account_id": "account-1"},
        {},
        "timeUnixNano",
    ),
    "gemini-cli": (
        "session.id",
        "gemini-cli",
        {"installation.id": "install-1"},
        {
            "service.name": "gemini-cli",
            "process.owner": "somebody",
            "host.name": LAPTOP,
            "session.id": "at-start",
        },
        "timeUnixNano",
    ),
    "codex": (
        "conversation.id",
        "codex_otel.log_only",
        {"user.account_id": "account-1"},
        {"host.name": LAPTOP},
        "observedTimeUnixNano",
    ),
}


def logs(profile, *events):
    """Each event is its session, its millisecond, and its name."""
    key, scope, person, resource, clock = AGENTS[profile]
    records = [
        {
            clock: str((EPOCH_MS + ms) * 1_000_000),
            "attributes": pairs({key: session, "event.name": name, "user.email": EMAIL, **person}),
        }
        for session, ms, name in events
    ]
    scoped = {"scope": {"name": scope}, "logRecords": records}
    resources = [{"resource": {"attributes": pairs(resource)}, "scopeLogs": [scoped]}]
    return json.dumps({"resourceLogs": resources}).encode()


@pytest.mark.parametrize("profile", AGENTS)
def test_the_person_is_hashed_and_nothing_is_a_duplicate(start, collector, profile):
    key, _, person, resource, _ = AGENTS[profile]
    gateway = start("FULL", gate={"profile": profile})
    assert gateway.post(logs(profile, ("s-1", 5, "tool"), ("s-1", 5, "tool")))[0] == 200
    gateway.drain()

    first, second = (log.attributes for log in collector.logs())
    assert first == second and first[key] == "s-1"
    for name in ("user.email", *person):
        assert first[name].startswith("[REDACTED:identity:")
    for value in {EMAIL, *person.values(), *resource.values()} - {"at-start", profile}:
        assert value.encode() not in collector.everything()


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("profile", AGENTS)
def test_no_event_is_consent_and_sessions_stay_apart(start, collector, profile, is_named):
    gateway = start("FEEDBACK_ONLY", gate={"profile": profile} if is_named else {})
    events = ("s-1", 1, "prompt"), ("s-1", 2, "feedback_survey"), ("s-2", 3, "feedback/record")
    assert gateway.post(logs(profile, *events))[0] == 200

    assert (gateway.drain().held, collector.attempts) == (3, [])
    with gateway.admin() as admin:
        assert sorted(session.held for session in admin.sessions()) == [1, 2]


OURS = {"recognize": {"attributes": ["acme.*"]}, "session": {"id": ["acme.chat"]}}


@pytest.mark.parametrize(
    ("gate", "service", "attribute", "profile"),
    [
        ({}, "app", "http.route", ""),
        ({}, "app", "gen_ai.operation.name", "genai"),
        ({}, "app", "openinference.span.kind", "openinference"),
        ({}, "qwen-code", "gen_ai.operation.name", "qwen-code"),
        ({}, "codex_exec", "busy_ns", "codex"),
        ({"profiles": {"ours": OURS}}, "qwen-code", "acme.chat", "ours"),
        ({"profiles": {"ours": OURS}}, "qwen-code", "model", "qwen-code"),
        ({"profiles": {"genai": {"title": "Ours"}}}, "opencode", "gen_ai.system", "opencode"),
        ({"profile": "codex"}, "qwen-code", "gen_ai.operation.name", "codex"),
    ],
)
@pytest.mark.parametrize("record", [log, span, metric])
def test_a_record_is_the_deployments_else_an_agents_else_a_conventions(
    record, gate, service, attribute, profile
):
    body, path = export(record("it", **{attribute: "x"}), service=service)
    batch = decode(Signal(path.removeprefix("/v1/")), Encoding.JSON, json.dumps(body).encode())
    Gate(GateConfig.model_validate(gate)).identify(batch, "")
    assert batch.records[0].profile == profile


def test_consent_reaches_no_other_agents_session_of_the_same_id(gateway, collector):
    gateway.post(logs("claude-code", ("s-1", -5, "prompt")))
    gateway.send(feedback(0, session="s-1"))
    assert (gateway.drain().held, collector.seqs()) == (1, [0])


def test_a_rating_is_consent_where_a_deployments_profile_says_so(start, collector):
    rating = {"consent": ["feedback_survey"], "consent_if": {"response": ["bad", "fine"]}}
    gateway = start("FEEDBACK_ONLY", gate={"profiles": {"claude-code": {"session": rating}}})

    def send(record):
        gateway.post(*export(record, service="claude-code"))
        return gateway.drain().held

    assert send(span("tool", 1, session__id="s")) == 1
    survey = {"session__id": "s", "event__name": "feedback_survey"}
    assert send(log("", 2, **survey, response="dismissed")) == 2
    assert send(log("", 3, **survey, response="bad")) == 0
    assert span_names(collector) == ["tool"]


@pytest.mark.parametrize(
    ("gate", "complaint"),
    [
        ({"profile": "claude"}, "profile must be auto or one of claude-code, codex"),
        ({"profiles": {"ours": {"title": "Ours"}}}, "profiles.ours would read no record"),
        ({"profiles": {"ours": {"recognise": {}}}}, "recognise"),
    ],
)
def test_a_profile_that_cannot_work_is_refused(start, gate, complaint):
    with pytest.raises(SetupError, match=complaint):
        start(gate=gate)


def test_a_gateway_in_front_that_strips_content_leaves_recognition_whole(
    start, tmp_path, collector
):
    behind = start("FEEDBACK_ONLY", home=tmp_path / "behind")
    exporter = {"endpoint": behind.url.removesuffix("/v1/logs")}
    front = start("FULL", redaction={"preset": "metadata_only"}, exporter=exporter)
    named = {"session__id": "ann@corp.io"}
    front.post(*export(span("secret plan", **named), span("its child"), service="opencode"))
    front.post(*export(span("a", openinference__span__kind="LLM", **named)))
    front.post(*export(span("b", trace=2, gen_ai__input__messages="[]", **named)))
    front.drain()
    with behind.admin() as admin:
        found = sorted((it.agent, it.held) for it in admin.sessions())
    assert found == [("genai", 1), ("opencode", 2), ("openinference", 1)]

    marks = {"event__name": "seamgate.consent", "seamgate__consent": True}
    front.post(*export(span("", 5, trace=3, gen_ai__conversation__id="ann@corp.io", **marks)))
    front.drain()
    assert behind.drain().sent == 2
