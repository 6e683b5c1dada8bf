"""How a command reaches the spool that its options name, whether or not a gateway runs on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from seamgate.cli.terminal import counted, moment, one_line
from seamgate.processors.gate.config import Gate, GateConfig, Mode
from seamgate.service.admin.api import AdminApi
from seamgate.service.admin.client import connect_admin
from seamgate.service.admin.listing import StoredSession
from seamgate.service.admin.upstream import remembered_plan
from seamgate.service.config.load import load, load_gate, load_processing, locate
from seamgate.service.config.policy import Policy
from seamgate.service.plan import Pipeline, Plan, ProcessingPlan
from seamgate.service.status import ExporterStatus, Status
from seamgate.settings.errors import SetupError
from seamgate.spool.directory import installation_key

if TYPE_CHECKING:
    from seamgate.service.processing import Processing

SessionId = Annotated[
    str, typer.Argument(metavar="ID", help="A session's id as `sessions` lists it, or its start.")
]

_MOST_CANDIDATES = 20


class Access:
    def __init__(
        self, configs: Sequence[str] | None, sets: Sequence[str] | None, upstream: str | None = None
    ) -> None:
        self.configs, self._sets, self.upstream = configs or (), sets or (), upstream
        self.spool = locate(configs, sets=sets)
        self._rules: tuple[ProcessingPlan, Processing] | None = None

    @contextmanager
    def admin(self) -> Iterator[AdminApi]:
        """Never keep it across a prompt or output: with no gateway, it holds the spool's lock."""
        with connect_admin(self.spool) as admin:
            if not admin.is_running():
                last = admin.last_gate()
                admin.assume(self._gate if self.configs else Policy.read().tighten(last))
            yield admin

    def status(self) -> Status:
        """With no gateway running, its listeners and upstreams are those of a start now."""
        with self.admin() as admin:
            status, last = admin.status(), admin.last_gate()
        if status.running:
            return status
        with suppress(SetupError):  # In DISABLED, no credential of the upstream's is needed.
            receivers = load(self.configs, sets=self._sets, mode=Mode.DISABLED).receivers
            for name, receiver in receivers.items():
                for transport, listener in receiver.listeners.items():
                    status.listeners[f"{name}/{transport}"] = listener.endpoint
        with suppress(SetupError):
            for name, route in self.plan(last).routes.items() if self.configs else ():
                status.exporters.setdefault(name, ExporterStatus(route.exporter.destination))
        return status

    def processing(self) -> ProcessingPlan:
        """The running gateway's, or else the configuration's."""
        with self.admin() as admin:
            gate, pipelines = admin.processing()
        return ProcessingPlan(gate, pipelines or self._pipelines)

    def own_rules(self, *, beside_gateway: bool) -> "Processing | None":
        """The rules that the options give, unless there are none or the gateway has the same.

        Without `beside_gateway`, a running gateway's stand alone.
        """
        if not self._gives("redaction", "processors"):
            return None
        with self.admin() as admin:
            gate, running = admin.processing()
        if running and not beside_gateway:
            return None
        own = ProcessingPlan(gate, self._pipelines)
        steps = [it.processors for it in (*own.pipelines, *running)]
        if running and steps.count(steps[0]) == len(steps):
            return None
        if not self._rules or self._rules[0] != own:
            from seamgate.service.processing import Processing

            key = installation_key(self.spool.directory)
            self._rules = own, Processing(own.pipelines, Gate(gate), key, ())
        return self._rules[1]

    def plan(self, last: GateConfig) -> Plan:
        """What to deliver by with no gateway: the options, or else what the spool remembers."""
        last = Policy.read().tighten(last)
        if not (self.upstream or self._gives("exporter")):
            return replace(remembered_plan(self.spool.directory, last.mode), gate=last)
        # The gateway may have had its mode from a flag, and one delivery is no reason to loosen it.
        is_narrower = last.mode is Mode.FEEDBACK_ONLY and self._gate.mode is Mode.FULL
        mode = last.mode if is_narrower else None
        plan = load(self.configs, sets=self._sets, upstream=self.upstream, mode=mode)
        return plan if self.configs else replace(plan, gate=last)

    def session(self, given: str, *, stored: bool = True) -> StoredSession:
        """Unless `stored`, one whose records have all left or expired will do."""
        with self.admin() as admin:
            # A whole id must not pass for the start of another, once its own records have gone.
            whole = admin.knows(one_line(given))
            found = _matching(admin.sessions(empty_too=not stored), given, whole=whole)
        if len(found) == 1:
            return found[0]
        if not found and whole:
            raise SetupError(
                f'The session "{one_line(given)}" has no stored records. '
                "`seamgate ledger` lists what has left."
            )
        if not found:
            raise SetupError(
                f'No session with stored records has an id that starts with "{one_line(given)}". '
                "`seamgate sessions` lists those that have, and `seamgate ledger` what has left."
            )
        lines = [
            f"  {one_line(each.name)}  {each.held:,} held, last active {moment(each.last_active)}"
            for each in found[:_MOST_CANDIDATES]
        ]
        more = [f"  and {len(found) - len(lines):,} more"] * (len(found) > len(lines))
        heading = f'"{one_line(given)}" matches {counted(len(found), "session")}. Name one:'
        raise SetupError("\n".join([heading, *lines, *more]))

    def _gives(self, *keys: str) -> bool:
        """Whether the options may say anything of these parts of a configuration."""
        return bool(self.configs) or any(it.lstrip().startswith(keys) for it in self._sets)

    @property
    def _pipelines(self) -> tuple[Pipeline, ...]:
        return load_processing(self.configs, sets=self._sets).pipelines

    @property
    def _gate(self) -> GateConfig:
        return load_gate(self.configs, sets=self._sets)


def _matching(listed: list[StoredSession], given: str, *, whole: bool) -> list[StoredSession]:
    """The sessions that `given` names exactly, or else those that it begins. All as printed."""
    given, tagged = one_line(given), [(one_line(each.tagged), each) for each in listed]
    exact = [each for name, each in tagged if given in (name, one_line(each.session_id))]
    if exact or whole or not given:
        return exact
    return [each for name, each in tagged if name.startswith(given)]
