"""Makes a command send to the gateway and nowhere else, or refuses it.

Every program gets every agent's variables. An agent that the command names also gets the option
that overrides its files. Its settings are then read as it will read them, as a check.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from seamgate.cli.exec.agents import Agent, program_name, recognize
from seamgate.cli.exec.option import with_settings
from seamgate.cli.exec.settings import SettingValue, flag_values
from seamgate.cli.exec.target import Target, UnusableListener, shown
from seamgate.cli.terminal import harmless
from seamgate.processors.gate.config import AUTO
from seamgate.settings.errors import SetupError

_PROXY_EXCEPTIONS = "no_proxy", "NO_PROXY"
_LEAVES_PATH = re.compile(
    r"\b(?:PATH=|(?:p?npx|bunx|p?npm|yarn|sudo|env -i)\b)|sh (?:--login|-\w*l)"
)
_SCRIPTS_OF = dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json") | {"make": "Makefile"}
_PATH_WORD = re.compile(r"[\w./-]+")
_LARGEST_SCRIPT, _MOST_SCRIPTS = 1 << 20, 20


@dataclass(slots=True)
class Command:
    words: list[str]
    environment: dict[str, str]
    agent: Agent | None = None
    """The one that it runs, if that is known."""
    is_muted: bool = False
    """Whether settings that `exec` cannot override keep that agent from sending."""
    unguarded: dict[str, str] = field(default_factory=dict)
    """By title, the other agents that would send past the gateway if started by a path, and why."""


@dataclass(frozen=True, slots=True)
class Router:
    agents: Sequence[Agent]
    """In the releases that are on PATH."""
    target: Target
    directory: Path
    """A private one, which lasts as long as the run."""
    profile: str = AUTO
    """The gateway's. With one that is named, it cannot take another agent's records."""

    def route(self, words: Sequence[str], environment: Mapping[str, str]) -> Command:
        named, at = recognize(words, self.agents) or (None, 0)
        command = Command(list(words), dict(environment))
        for name in filter(self.target.is_spoiled_by, environment):
            del command.environment[name]
        for agent in self.agents:
            own = self._bystander_variables(agent).items()
            command.environment |= {name: it for name, it in own if not name.startswith("OTEL_")}
        command.environment |= self.target.variables() | self._no_proxy(environment)
        if named:
            self._route_agent(command, named.as_installed(words[at], environment), at)
        self._check_others(command, "" if named else "\n".join(_texts(words, environment)))
        return command

    def _is_accepted(self, agent: Agent) -> bool:
        is_for_another = any(it.name == self.profile for it in self.agents)
        return agent.name == self.profile or not is_for_another

    def _bystander_variables(self, agent: Agent) -> dict[str, str]:
        """For an agent that the command may start."""
        with suppress(UnusableListener):
            if self._is_accepted(agent):
                return agent.variables(self.target)
        return agent.variables(Target())

    def _no_proxy(self, given: Mapping[str, str]) -> dict[str, str]:
        """Raw records must not go through a proxy. Programs differ on which spelling they read."""
        listed = [given.get(name, "").strip() for name in _PROXY_EXCEPTIONS]
        variables, host = {}, self.target.listener.host
        for name, own in zip(_PROXY_EXCEPTIONS, listed, strict=True):
            hosts = own or max(listed)
            is_listed = hosts == "*" or host in hosts.split(",")
            variables[name] = hosts if is_listed else f"{hosts},{host}".lstrip(",")
        return variables

    def _route_agent(self, command: Command, agent: Agent, at: int) -> None:
        if self.target.is_on and not self._is_accepted(agent):
            raise SetupError(
                f"{agent.launch.program} needs the profile {agent.name}, and the gateway's is "
                f"{self.profile}. Add --set processors.mode_gate.profile=auto."
            )
        program, arguments = command.words[: at + 1], command.words[at + 1 :]
        if program_name(program[0]) == "npm" and "--" not in program:  # It would take the option.
            program, arguments = [*program, "--"], arguments[arguments[:1] == ["--"] :]
        variables = self.target.variables() | agent.variables(self.target)
        command.environment |= variables
        settings, option = agent.settings(arguments, command.environment), agent.launch.option
        if option and {*arguments[:1], *dict(flag_values(arguments))}.isdisjoint(option.not_with):
            given = {it: v.text for it in _PROXY_EXCEPTIONS for v in settings.find([f"env.{it}"])}
            values = agent.option_settings(self.target, settings, variables | self._no_proxy(given))
            arguments = with_settings(option, arguments, values, settings, self.directory)
        destinations = settings.destinations(agent.launch.exports)
        if bypasses := self.target.bypasses(destinations):
            raise SetupError(
                f"{_sends(agent, bypasses[0])}, past the gateway, and exec does not override that. "
                "Remove the setting, or have it name the gateway."
            )
        command.is_muted = self.target.is_on and bool(agent.launch.exports) and not destinations
        command.words, command.agent = [*program, *arguments], agent

    def _check_others(self, command: Command, text: str) -> None:
        """An agent that the command starts by name is routed then. Else it obeys its own files.

        `text` is what can be read of a command that is no agent itself.
        """
        others = [it for it in self.agents if not command.agent or it.name != command.agent.name]
        mentioned = [it for it in others if it.is_mentioned_in(text)]
        leaves_path = _LEAVES_PATH.search(text)
        for agent in others:
            is_located, is_mentioned = agent.is_located_in(text), agent in mentioned
            cause = self._left_alone(agent, command.environment, is_located or is_mentioned)
            has_shim = shutil.which(agent.launch.program, path=command.environment.get("PATH"))
            if cause and (is_located or (is_mentioned and (leaves_path or not has_shim))):
                raise SetupError(
                    f"{cause} This command may start it where exec cannot override that. Start it "
                    f"as `{agent.launch.program}`, from the PATH that exec gives, or fix its "
                    "settings as `seamgate doctor` shows."
                )
            if cause:
                command.unguarded[agent.title] = cause
        likely = mentioned or [it for it in others if it.said_to_gate and it.self_gating]
        if not command.agent and len(likely) == 1:
            command.agent = likely[0]

    def _left_alone(self, agent: Agent, environment: Mapping[str, str], is_named: bool) -> str:
        """Why an agent that gets only the variables may send past the gateway, if it may."""
        try:
            settings = agent.settings(None, environment)
        except SetupError as error:
            return str(error)
        for bypass in self.target.bypasses(settings.destinations(agent.launch.exports)):
            if bypass.source or is_named:  # Or else every run would warn of an agent's defaults.
                return f"{_sends(agent, bypass)}, past the gateway."
        # Without an option, the variables beat whatever such a file holds.
        return " ".join(settings.unparsed.values()) if agent.launch.option else ""


def _sends(agent: Agent, bypass: SettingValue) -> str:
    cause = f"{bypass.place} makes {agent.title} send" if bypass.source else f"{agent.title} sends"
    return harmless(f"{cause} raw records to {shown(bypass.text)}")


def _texts(words: Sequence[str], environment: Mapping[str, str]) -> Iterator[str]:
    """The command, the scripts that it names, and the programs that variables name."""
    yield " ".join(words)
    yield from (it for name, it in environment.items() if name != "_" and _is_program(it))
    scripts = [
        shutil.which(words[0]) or "",
        *words[1:],
        _SCRIPTS_OF.get(program_name(words[0]), ""),
    ]
    scripts += _PATH_WORD.findall(" ".join(words))
    read: set[Path] = set()
    for file in map(Path, scripts):  # The list grows by the scripts that each one runs.
        with suppress(OSError, ValueError):
            is_new = file not in read and len(read) < _MOST_SCRIPTS and file.is_file()
            if is_new and file.stat().st_size <= _LARGEST_SCRIPT:
                read.add(file)
                if "\0" not in (text := file.read_bytes().decode(errors="replace")):
                    yield text
                    named = _PATH_WORD.findall(text)
                    scripts += (it for it in named if it.endswith(".sh") or _is_program(it))


def _is_program(text: str) -> bool:
    return os.sep in text and bool(shutil.which(text))
