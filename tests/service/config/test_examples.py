"""Every configuration in collector-config/ works."""

from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from seamgate.service.config.preflight import preflight
from seamgate.service.config.schema import json_schema
from seamgate.service.config.sources import parse

ROOT = Path(__file__).parents[3]
MODES = {
    "gateway-full.yaml": "FULL",
    "gateway-feedback-only.yaml": "FEEDBACK_ONLY",
    "gateway-disabled.yaml": "DISABLED",
    "gateway-short.yaml": "FEEDBACK_ONLY",
}
FILES = {it.name: it.read_text("utf-8") for it in ROOT.glob("collector-config/gateway-*.yaml")}


@pytest.fixture(scope="module")
def editor():
    schema = json_schema()
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("name", FILES)
def test_it_loads_and_an_editor_accepts_it(configs, monkeypatch, editor, name):
    monkeypatch.setenv("OTLP_TOKEN", "token")
    configs.load(FILES[name], check=preflight)
    editor.validate(parse(FILES[name]))


def test_there_is_a_file_for_each_mode_with_nothing_idle_in_it(configs, monkeypatch):
    monkeypatch.setenv("OTLP_TOKEN", "token")
    plans = {name: configs.load(text) for name, text in FILES.items()}
    assert {name: plan.gate.mode for name, plan in plans.items()} == MODES
    assert not any(plan.notes for plan in plans.values())


@pytest.mark.parametrize(
    "text",
    [
        "mode: SOMETIMES",
        "mode:",
        "exporter: {url: 'https://example.com', timeoutMilis: 5}",
        "- {id: a, config: {processor: {maxExportBatchSize: many}}}",
        "exporters: {kafka: {}}",
        "exporters: {otlp_http/a: {retry_on_failure: {enabled: 3}}}",
        "service: {telemetry: {logs: {encoding: xml}}}",
    ],
)
def test_an_editor_marks_a_mistake(editor, text):
    assert not editor.is_valid(parse(text))


def test_an_editor_takes_a_reference_for_any_value(editor):
    editor.validate(parse("{mode: '${MODE}', processor: {maxQueueSize: '${env:N:-5}'}}"))
