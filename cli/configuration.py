"""The commands that read a configuration: `validate`, `print-config`, `components`, `schema`.

Each imports what only it needs, so that the others start no slower for it.
"""

import json
import sys
from importlib.metadata import entry_points, version
from typing import Any

from seamgate.cli.options import AsJson, Configs, ModeFlag, Sets, UpstreamFlag
from seamgate.otlp.batch import Signal
from seamgate.processors.gate.config import GateConfig, Mode
from seamgate.processors.python.config import ENTRY_POINTS
from seamgate.service.config.components import TYPES, summary
from seamgate.service.plan import Pipeline, Plan


def validate(
    configs: Configs = None,
    sets: Sets = None,
    mode: ModeFlag = None,
    upstream: UpstreamFlag = None,
    as_json: AsJson = False,
) -> None:
    """Check a configuration, and state what each pipeline would send where.

    It also reads the TLS and token files, but opens no port, writes nothing and sends nothing.
    """
    from seamgate.cli.terminal import harmless
    from seamgate.service.config.load import load
    from seamgate.service.config.preflight import preflight

    plan = load(configs, sets=sets, mode=mode, upstream=upstream, check=preflight)
    report = {
        "mode": plan.gate.mode,
        "spool": "in memory" if plan.spool.in_memory else str(plan.spool.directory),
        "pipelines": [_describe(pipeline, plan) for pipeline in plan.pipelines],
        "policy": list(plan.policy),
        "notes": plan.notes,
    }
    print(json.dumps(report, indent=2) if as_json else harmless(_as_text(report)))


def _describe(pipeline: Pipeline, plan: Plan) -> dict[str, Any]:
    return {
        "name": pipeline.name,
        "mode": plan.gate.mode,
        "sends": _what_is_sent(plan.gate, pipeline),
        "listeners": [
            f"{protocol} {listener.endpoint}"
            for name in pipeline.receivers
            for protocol, listener in plan.receivers[name].listeners.items()
        ],
        "rules": {name: config.describe() for name, config in pipeline.processors.items()},
        "destinations": {
            name: plan.routes[name].exporter.destination_of(pipeline.signal)
            for name in pipeline.exporters
        },
    }


def _what_is_sent(gate: GateConfig, pipeline: Pipeline) -> str:
    from seamgate.service.consent import is_usage

    if gate.mode is not Mode.FEEDBACK_ONLY:
        return "everything" if gate.mode is Mode.FULL else "nothing"
    if is_usage(pipeline, gate):
        return "usage at once, with no content"
    return "nothing" if pipeline.signal is Signal.METRICS else "only what feedback releases"


def _as_text(report: dict[str, Any]) -> str:
    lines = []
    for pipeline in report["pipelines"]:
        destinations = [f"{name}: {place}" for name, place in pipeline["destinations"].items()]
        rows = {
            "mode": [f"{pipeline['mode']}, which sends {pipeline['sends']}"],
            "listens": [", ".join(pipeline["listeners"])],
            "rules": [f"{name}: {rules}" for name, rules in pipeline["rules"].items()],
            "destination": destinations or ["none"],
        }
        lines.append(f"Pipeline {pipeline['name']}")
        lines += [f"  {label:<13}{value}" for label, values in rows.items() for value in values]
    lines.append(f"Spool: {report['spool']}")
    lines += [f"Policy in force: {path}" for path in report["policy"]]
    lines += [f"Note: {note}" for note in report["notes"]]
    return "\n".join([*lines, "The configuration is valid."])


def print_config(
    configs: Configs = None,
    sets: Sets = None,
    mode: ModeFlag = None,
    upstream: UpstreamFlag = None,
    as_json: AsJson = False,
) -> None:
    """Print the configuration in effect: the native form, with its defaults and no secrets."""
    from ruamel.yaml import YAML

    from seamgate.service.config.load import load, shown

    form = shown(load(configs, sets=sets, mode=mode, upstream=upstream).effective)
    if as_json:
        print(json.dumps(form, indent=2))
        return
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.allow_unicode = sys.stdout.encoding.lower() == "utf-8"
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(form, sys.stdout)


def components(_configs: Configs = None, as_json: AsJson = False) -> None:
    """List the components that a configuration can name. They are the same for any --config."""
    sections = {
        section: [{"name": kind, "summary": summary(section, kind)} for kind in types]
        for section, types in TYPES.items()
    }
    sections["python_processors"] = [
        {"name": entry.name, "summary": entry.value} for entry in entry_points(group=ENTRY_POINTS)
    ]
    if as_json:
        build = {"command": "seamgate", "version": version("seamgate")}
        print(json.dumps({"buildinfo": build, **sections}, indent=2))
        return
    for section, listed in sections.items():
        if listed:
            print(f"{section}:")
        for component in listed:
            print(f"  {component['name'] + ':':<17} {component['summary']}")


def schema() -> None:
    """Print a JSON Schema of the configuration, in both its forms, for editors."""
    from seamgate.service.config.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
