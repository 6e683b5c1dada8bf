"""What `metadata_only` leaves: all that dashboards need, and no content."""

import pytest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.profiles.model import built_in
from tests.processors.plain import log, metric, redact, run_span, seam, series, span
from tests.processors.redaction.test_fields import filled
from tests.support import secrets

MASK = "[REDACTED:metadata_only]"
LABELS = {
    "claude-code": {"model": "claude-opus-5[1m]", "decision": "accept", "tool_use_id": "toolu_0"},
    "codex": {"event.kind": "response.completed", "call_id": "call_0", "input_token_count": "30"},
    "gemini-cli": {"function_name": "read_file", "prompt_id": "0e53a628########0", "type": "input"},
    "qwen-code": {"tool.name": "read_file", "decision": "auto_accept", "duration_ms": 12},
    "copilot-cli": {"gen_ai.tool.name": "bash", "gen_ai.response.finish_reasons": ["stop"]},
    "opencode": {"ai.model.id": "gpt-5", "ai.toolCall.id": "call_0", "ai.usage.inputTokens": 120},
    "genai": {"gen_ai.request.model": "gpt-5", "gen_ai.token.type": "output", "success": "true"},
    "openinference": {"llm.model_name": "gpt-5", "llm.input_messages.0.message.role": "user"},
}


@pytest.fixture(scope="module")
def preset():
    return seam(preset="metadata_only")


@pytest.mark.parametrize("profile", LABELS)
def test_labels_and_measures_stay_and_the_masks_are_no_secrets(preset, profile):
    labels = LABELS[profile]
    content = {"prompt": "merger", "reply": {"salary": 91000}, "gen_ai.tool.call.result": 91000}
    result = redact(preset, log("merger", labels | content, profile=profile))
    assert (result.attributes, result.body) == (labels | dict.fromkeys(content, MASK), MASK)
    assert result.findings is None
    assert series(preset, metric(labels, profile=profile)) == [labels]


def test_a_label_is_content_if_it_holds_a_sentence_and_a_secret_in_one_is_still_found(preset):
    attributes = {"model": "plan the merger", "tool_name": secrets.github_token()}
    result = redact(preset, log(None, attributes, profile="claude-code"))
    assert result.attributes == {"model": MASK, "tool_name": "[REDACTED:github-token]"}
    assert result.findings == {"github-token": 1}


@pytest.mark.parametrize("profile", ["", *built_in()])
@pytest.mark.parametrize("signal", Signal)
def test_no_field_of_any_message_carries_content(preset, signal, profile):
    schema, text = SCHEMAS[signal], "plan the merger"
    inner = schema.scope.DESCRIPTOR.fields_by_number[2].name

    def each(kind, skip=""):
        return b"".join(message.SerializeToString() for message in filled(kind, text, skip))

    around = Envelope(each(schema.resource, "scope_"), each(schema.scope, inner))
    messages = filled(schema.record, text)
    records = [Record(around, it.SerializeToString(), profile=profile) for it in messages]
    preset.strip(Batch(signal, records))
    for record in records:
        assert record.withheld is None
        assert b"merger" not in record.data + record.envelope.resource + record.envelope.scope


def test_a_prompt_in_the_resource_or_an_exemplar_does_not_ride_along(default):
    resource = {"process.command_args": ["gemini", "-p", "merger"], "service.name": "gemini-cli"}
    record = metric(
        {"type": "input"}, exemplar={"q": "merger"}, resource=resource, description="merger"
    )
    default.strip(Batch(Signal.METRICS, [record]))
    assert b"merger" not in record.data + record.envelope.resource
    assert b"gemini-cli" in record.envelope.resource


def test_series_that_differ_only_in_content_stay_apart(preset):
    after = series(preset, metric({"file": "merger.md"}, {"file": "payroll.md"}))
    assert after[0] != after[1] and ".md" not in str(after)


@pytest.mark.parametrize(
    ("profile", "name", "kept"),
    [
        ("claude-code", "claude_code.tool.execution", "claude_code.tool.execution"),
        ("genai", "execute_tool bash", "execute_tool bash"),
        ("copilot-cli", "execute_tool bash terraform", "execute_tool bash"),
        ("genai", "Running: cat merger.md", "execute_tool bash"),
        ("claude-code", "claude_code.tool cat merger.md", "claude_code.tool"),
    ],
)
def test_a_name_stays_as_far_as_it_is_known_or_made_of_labels(preset, profile, name, kept):
    labels = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bash", "q": "terraform"}
    link = {"attributes": [KeyValue(key="q", value=AnyValue(string_value="merger"))]}
    events = [("merger", {}), ("exception", {"exception.message": "merger"})]
    record = span(
        name, labels, events=events, links=[link], status={"message": "merger"}, profile=profile
    )
    message = run_span(preset, record).message
    assert [message.name, *(event.name for event in message.events)] == [kept, MASK, "exception"]
    assert b"merger" not in record.data


def test_a_body_keeps_its_structure_but_not_what_a_model_chose(preset, event):
    body = {
        "name": "bash",
        "callId": "call_7",
        "durationMs": 1.5,
        "usage": {"inputTokens": 10, "cached": True},
        "content": [{"type": "text", "text": "plan"}, {"type": "free text here", "a b.py": 1}],
        "arguments": {"type": "merger", "salary": 91000},
    }
    assert redact(preset, event(body, event="tool/call")).body == body | {
        "content": [{"type": "text", "text": MASK}, {"type": MASK, MASK: 1}],
        "arguments": MASK,
    }
    assert redact(preset, event({"name": "merger"})).body == {"name": MASK}
