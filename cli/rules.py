"""`seamgate rules`: lists the rules in force, and runs their examples."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer
from rich.table import Table

from seamgate.cli.options import AsJson, Configs, Sets
from seamgate.cli.terminal import console, harmless
from seamgate.processors.redaction.config import RedactionConfig, RuleConfig
from seamgate.service.config.load import load_processing

if TYPE_CHECKING:
    from seamgate.processors.processor import Context
    from seamgate.processors.redaction.redactor import Redactor


class ListedRule(msgspec.Struct):
    processor: str
    name: str
    kind: str
    enabled: bool
    action: str
    events: tuple[str, ...]
    fields: tuple[str, ...]
    description: str
    examples: int
    failures: list[str]


def command(
    config: Configs = None,
    sets: Sets = None,
    everything: Annotated[
        bool, typer.Option("--all", help="List each rule of the provider catalogue too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the redaction rules, and run their examples. Exits 1 if an example fails."""
    from seamgate.cli.dry_run import dry_context

    plan = load_processing(config, sets=sets)
    blocks = {name: block for each in plan.pipelines for name, block in each.processors.items()}
    listed = [
        rule
        for name, block in blocks.items()
        if isinstance(block, RedactionConfig)
        for rule in _listed(name, block, dry_context(plan.gate), everything)
    ]
    failures = [f"{rule.processor}: {rule.name}: {it}" for rule in listed for it in rule.failures]
    described = {name: block.describe() for name, block in blocks.items()}
    if as_json:
        report = {"processors": described, "rules": listed, "failures": failures}
        print(json.dumps(msgspec.to_builtins(report), indent=2))
    else:
        for name, description in described.items():
            console().print(harmless(f"{name}: {description}"), style="bold")
            if rules := [rule for rule in listed if rule.processor == name]:
                console().print(_table(rules), soft_wrap=False)
        for failure in failures:
            console(stderr=True).print(harmless(failure), style="red")
        if total := sum(rule.examples for rule in listed):
            print(f"{total - len(failures)} of {total} examples pass")
    if failures:
        raise typer.Exit(1)


def _listed(
    processor: str, block: RedactionConfig, context: "Context", everything: bool
) -> Iterator[ListedRule]:
    from seamgate.detect.names import built_in
    from seamgate.processors.redaction.redactor import Redactor

    redactor = Redactor(processor, block, context)
    rules, detector = redactor.rules, redactor.detector
    named = {*built_in(), *block.rules, *block.enable, *block.disable}
    known = [
        (rule.name, rule.kind, rule.description, rule.name in detector.active)
        for rule in detector.rules
        if everything or rule.name in named
    ]
    known += [
        (name, "custom", "Whole fields", True) for name, it in block.rules.items() if it.whole
    ]
    for name, kind, description, enabled in known:
        given, rule = block.rules.get(name, RuleConfig()), rules[name]
        yield ListedRule(
            *(processor, name, kind, enabled, rule.action, given.events, rule.fields, description),
            examples=len(given.examples) + len(given.counterexamples),
            failures=list(_failures(redactor, name, given)),
        )


def _failures(redactor: "Redactor", name: str, given: RuleConfig) -> Iterator[str]:
    # An example is named by its place, since it may be a secret that someone pasted.
    for number, example in enumerate(given.examples, 1):
        if not redactor.fires(name, example):
            yield f"example {number} is not redacted"
    for number, example in enumerate(given.counterexamples, 1):
        if redactor.fires(name, example):
            yield f"counterexample {number} is redacted"


def _table(rules: list[ListedRule]) -> Table:
    table = Table(box=None)
    for heading in ("Rule", "Kind", "Action"):
        table.add_column(heading, no_wrap=True)
    table.add_column("Finds", overflow="fold")
    for rule in rules:
        places = [f"in {', '.join(limit)}" for limit in (rule.events, rule.fields) if limit]
        finds = harmless(" ".join([rule.description, *places]))
        action = rule.action if rule.enabled else "off"
        table.add_row(rule.name, rule.kind, action, finds, style=None if rule.enabled else "dim")
    return table
