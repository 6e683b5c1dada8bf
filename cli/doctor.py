"""`seamgate doctor`."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from textwrap import indent
from typing import Any, Literal

from seamgate.cli.exec import shims
from seamgate.cli.exec.agents import Agent, agents_of
from seamgate.cli.exec.lease import is_free
from seamgate.cli.exec.lines import in_force
from seamgate.cli.exec.option import written
from seamgate.cli.exec.settings import (
    ENVIRONMENT,
    AgentSettings,
    SettingValue,
    expand_path,
    flatten,
)
from seamgate.cli.exec.target import HEADERS, Target, is_nowhere, shown
from seamgate.cli.options import AsJson, Configs, Sets
from seamgate.cli.terminal import harmless
from seamgate.service.admin.channel import Gone, Remote, connect
from seamgate.service.config.load import load, locate
from seamgate.service.config.policy import Policy
from seamgate.service.exec_server.description import describe
from seamgate.service.exec_server.messages import GatewayInfo
from seamgate.settings.address import join_address
from seamgate.settings.errors import SetupError

_VERDICTS = {
    "gateway": "goes to the gateway",
    "bypass": "goes round the gateway",
    "nowhere": "goes nowhere",
    "unknown": "is in doubt",
}
_TOKEN = "YOUR-TOKEN"
_HEADER_KEYS = "env.*HEADERS", "*[Hh]eaders*"


@dataclass(slots=True)
class AgentReport:
    agent: str
    title: str
    program: str | None
    """Its path. An editor may bring a copy that is not on PATH."""
    telemetry: Literal["gateway", "bypass", "nowhere", "unknown"] = "nowhere"
    destinations: list[dict[str, str]] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)


def command(configs: Configs = None, sets: Sets = None, as_json: AsJson = False) -> None:
    """Say where each installed agent sends its telemetry when it is not started by exec.

    Example: seamgate doctor

    It prints the settings that would point each at the gateway, and changes nothing.
    """
    shims.leave_outer_run()
    gateway, running = _find_gateway(configs, sets)
    listener = gateway.listener
    # Whatever else holds the port gets what is sent there.
    is_taken = not running and not is_free(join_address(listener.host, listener.port))
    headers = dict.fromkeys(listener.headers, listener.scheme + _TOKEN)
    target = Target(replace(listener, headers=headers), "CA-FILE" if listener.certificates else "")
    reports = [
        _examine(agent, target, is_taken=is_taken)
        for agent in agents_of(gateway.gate.all_profiles(), os.environ)
        if _is_installed(agent)
    ]
    if as_json:
        mode = gateway.gate.mode if running else None
        about: dict[str, object] = {
            "running": running,
            "mode": mode,
            "endpoint": listener.origin,
            "policy": list(gateway.policy),
        }
        json.dump({"gateway": about, "agents": list(map(asdict, reports))}, sys.stdout, indent=2)
        print()
    else:
        print(
            harmless("\n\n".join(_paragraphs(gateway, reports, running=running, is_taken=is_taken)))
        )


def _find_gateway(configs: list[str] | None, sets: list[str] | None) -> tuple[GatewayInfo, bool]:
    """The one that is running on the spool, or else the one that would be."""
    if connection := connect(locate(configs, sets=sets).directory):
        with connection, suppress(Gone):
            return Remote(connection, "host").describe(), True
    # DISABLED needs no upstream, nor its credentials.
    return describe(load(configs, sets=sets, mode="DISABLED"), {}), False


def _is_installed(agent: Agent) -> bool:
    has_folder = agent.launch.own_file and Path(_own_file(agent)).parent.is_dir()
    return bool(has_folder or shutil.which(agent.launch.program))


def _own_file(agent: Agent) -> str:
    return expand_path(agent.launch.own_file, None, os.environ)[0]


def _examine(agent: Agent, target: Target, *, is_taken: bool) -> AgentReport:
    report = AgentReport(agent.name, agent.title, shutil.which(agent.launch.program))
    try:
        settings = agent.settings(None, os.environ)
    except SetupError as error:
        return replace(report, telemetry="unknown", fixes=[str(error)])
    found = [it for it in settings.destinations(agent.launch.exports) if not is_nowhere(it.text)]
    bypasses = found if is_taken else target.bypasses(found)
    report.telemetry = "bypass" if bypasses else "gateway" if found else "nowhere"
    report.destinations = [
        {"destination": shown(it.text), "key": it.key, "source": it.source, "place": it.place}
        for it in found
    ]
    if settings.unparsed and not bypasses:
        return replace(report, telemetry="unknown", fixes=list(settings.unparsed.values()))
    has_headers = any(it.text for key in _HEADER_KEYS for it in settings.find([key]))
    if report.telemetry == "gateway" and target.listener.headers and not has_headers:
        report.fixes.append("It sends no token, so the gateway refuses its records.")
    if report.telemetry != "gateway" or report.fixes:
        try:
            report.fixes += _fixes(agent, target, settings, bypasses)
        except SetupError as error:
            report.fixes = [str(error)]
    return report


def _fixes(
    agent: Agent, target: Target, settings: AgentSettings, bypasses: list[SettingValue]
) -> Iterator[str]:
    if not target.is_on:
        raise SetupError(
            "The gateway's port is 0, so an agent cannot know it. Give it a fixed one."
        )
    if os.environ.get(agent.launch.opt_out):
        yield f"Remove {agent.launch.opt_out} in {ENVIRONMENT}."
    own_file, option = _own_file(agent), agent.launch.option
    variables = _variables(agent, target, settings)
    values = _file_settings(agent, target, variables)
    replaced = dict(flatten(values | {"env": variables}))
    for it in bypasses:
        is_replaced = it.key in replaced and it.source in (own_file, ENVIRONMENT)
        # The key behind a default destination only turns telemetry on, and may stay.
        if it.locked or (it in settings.find([it.key]) and not is_replaced):
            yield f"Remove {it.place}."
    if values:
        yield f"Set this in {own_file}:\n{written(option.takes if option else 'json', values)}"
    if variables and variables not in values.values():
        lines = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
        yield "\n".join(["Set this in the environment that your editor gives it:", *lines])


def _file_settings(agent: Agent, target: Target, variables: Mapping[str, str]) -> dict[str, Any]:
    """They replace what the file holds, so unlike the option's they need not fit in with it."""
    blank = AgentSettings((), {}, None, {})
    by_option = agent.option_settings(target, blank, variables).items()
    return target.fill(agent.launch.own_settings) or {key: it for key, it in by_option if it != ""}


def _variables(agent: Agent, target: Target, settings: AgentSettings) -> dict[str, str]:
    """Fewer than `exec` sets, which must also allow for whatever may be set later."""
    own, standard = agent.variables(target), target.variables()
    wanted = {} if agent.launch.own_settings else {name: it for name, it in own.items() if it}
    is_pointed = target.listener.host in str([wanted, _file_settings(agent, target, {})])
    if not is_pointed:
        wanted |= target.variables(brief=True)
    elif target.listener.headers:
        wanted.setdefault(HEADERS, standard[HEADERS])
    for name, value in (standard | own).items():
        for it in settings.find([f"env.{name}"]):
            if it.text not in ("", value) and (name in own or it.source == _own_file(agent)):
                wanted.setdefault(name, value)
    return wanted


def _paragraphs(
    gateway: GatewayInfo, reports: list[AgentReport], *, running: bool, is_taken: bool
) -> Iterator[str]:
    origin = gateway.listener.origin
    if running:
        state = f"The gateway is running at {origin} in {gateway.gate.mode}."
    elif is_taken:
        state = f"No gateway answers on this spool, and another program holds {origin}."
    else:
        state = (
            f"No gateway is running, so what goes to {origin} is lost. `seamgate run` starts one."
        )
    try:
        Policy.read().check_gateway(gateway.policy)
    except SetupError as error:
        state += f" {error}"
    yield " ".join([state, *in_force(gateway.policy)])
    for it in reports:
        lines = [f"{each['destination']}, by {each['place']}" for each in it.destinations]
        for fix in it.fixes:
            heading, _, text = fix.partition("\n")
            lines += filter(None, (heading, indent(text, "  ")))
        details = indent("\n".join(lines), "  ")
        yield f"{it.title}: its telemetry {_VERDICTS[it.telemetry]}.\n{details}".rstrip()
    if not reports:
        yield "No agent that the gateway has a profile for is installed."
