import json

from typer.testing import CliRunner

from seamgate.cli.main import app

CONFIG = r"""
redaction:
  disable: [iban]
  rules:
    email: {action: hash, examples: [ann@corp.io]}
    ticket:
      pattern: 'OPS-\d{4}'
      examples: [see OPS-1234, PRIVATE-1]
      counterexamples: [OPS-12, OPS-12345]
"""


def rules(*options):
    return CliRunner().invoke(app, ["rules", *options])


def test_the_default_rules_are_listed_with_no_configuration():
    result = rules()
    assert result.exit_code == 0
    rows = [line.split()[:3] for line in result.stdout.splitlines()]
    assert ["email", "personal", "mask"] in rows
    assert ["phone", "personal", "off"] in rows


def test_examples_are_run_and_a_failure_names_its_place_only(tmp_path):
    config = tmp_path / "gateway.yaml"
    config.write_text(CONFIG)
    result = rules("--config", str(config))
    assert result.exit_code == 1
    assert "3 of 5 examples pass" in result.stdout
    assert result.stderr.splitlines() == [
        "seam_redaction: ticket: example 2 is not redacted",
        "seam_redaction: ticket: counterexample 2 is redacted",
    ]

    report = json.loads(rules("--config", str(config), "--json").stdout)
    listed = {rule["name"]: rule for rule in report["rules"]}
    assert (listed["email"]["action"], listed["iban"]["enabled"]) == ("hash", False)
    assert len(report["failures"]) == 2
