"""The manual's examples work as they are printed."""

import re
import shlex

import pytest
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from seamgate.cli.main import app
from seamgate.service.config.load import load
from seamgate.service.config.policy import Policy
from seamgate.service.config.preflight import preflight
from seamgate.service.config.schema import json_schema
from seamgate.service.config.sources import parse
from tests.docs.pages import ROOT, blocks

# What an example leaves to the rest of its file.
SHORT_FORM = "yaml:exporter: {url: 'https://collector.example.com/v1/logs'}"
NATIVE_FORM = "yaml:{receivers: {otlp: {protocols: {http: }}}, exporters: {debug: }}"


@pytest.fixture(scope="module")
def editor():
    return Draft202012Validator(json_schema())


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_configuration_loads_and_an_editor_accepts_it(text, editor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    for name in re.findall(r"\$\{env:(\w+)", text):
        monkeypatch.setenv(name, "value")
    (tmp_path / "hash-key").write_text("a key that the company shares")
    (path := tmp_path / "example.yaml").write_text(text.replace("/etc/seamgate", str(tmp_path)))
    if "policy.yaml" in text:
        monkeypatch.setenv("SEAMGATE_POLICY", str(path))
        assert Policy.read().floor.model_fields_set == parse(text).keys()
        return
    editor.validate(given := parse(text))
    rest = SHORT_FORM
    if "pipelines" in given.get("service", ()):
        rest = str(path) if "receivers" in given else NATIVE_FORM
    check = {} if "cert_file" in text else {"check": preflight}  # That file is the reader's own.
    assert load([rest, str(path)], **check).notes == ()


PREVIEW = re.compile(r"(?m)^(?:\$ )?echo (.*) \| seamgate (preview .*)\n((?:(?!\$ |echo ).*\n)*)")
PREVIEWS = [found for block in blocks("sh", "console") for found in PREVIEW.findall(*block.values)]


@pytest.mark.parametrize(("given", "command", "printed"), PREVIEWS)
def test_a_preview_prints_what_the_page_shows(given, command, printed):
    result = CliRunner().invoke(app, shlex.split(command), input=shlex.split(given)[0] + "\n")
    assert result.exit_code == 0
    shown = re.sub(r"(\\ )*…\\\n", "(.*\n)*", re.escape(printed))
    assert re.match(shown, result.output), result.output


def test_the_commands_that_check_a_file_run_in_a_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)
    _, block = blocks("sh", pages=[ROOT / "docs/configuration.md"])
    for line in block.values[0].splitlines():
        result = CliRunner().invoke(app, shlex.split(line.partition(">")[0])[1:])
        assert result.exit_code == 0 and "DISABLED" in result.stdout, line


def test_the_clients_example_shares_its_session(gateway, collector):
    _, block = blocks("python", pages=[ROOT / "docs/client.md"])
    exec(block.values[0].replace("http://127.0.0.1:4318/v1/logs", gateway.url))
    gateway.drain()
    assert collector.seqs() == [0, 1, 2]
