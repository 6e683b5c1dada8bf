"""One run of an agent, from its configuration to its closing line."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from seamgate.cli.exec import child, lines, shims
from seamgate.cli.exec.agents import agents_of
from seamgate.cli.exec.lease import GatewayLease
from seamgate.cli.exec.routing import Command, Router
from seamgate.cli.exec.target import Target
from seamgate.processors.gate.config import GateConfig, Mode
from seamgate.service.config.load import load
from seamgate.service.exec_server.messages import ListenerInfo
from seamgate.service.plan import Plan
from seamgate.settings.errors import SetupError


@dataclass(frozen=True, slots=True)
class ExecOptions:
    configs: list[str] | None
    sets: list[str] | None
    mode: str | None
    upstream: str | None
    harness_mode: str | None

    @property
    def configure(self) -> bool:
        return bool(self.configs or self.sets) or (self.mode, self.upstream) != (None, None)

    def plan(self) -> Plan:
        return load(self.configs, sets=self.sets, mode=self.mode, upstream=self.upstream)


def launch(words: list[str], options: ExecOptions) -> NoReturn:
    shims.leave_outer_run()
    child.check_found(words[0])
    own = None
    if not (switch := _opt_out(GateConfig())) and options.configure:
        own = options.plan()
        switch = _opt_out(own.gate)
    if switch:
        own = replace(options, mode=Mode.DISABLED).plan()
    if own and own.gate.mode is Mode.DISABLED:
        child.exit_as(_run_silenced(words, options, own, switch))
    child.exit_as(_run_through_gateway(words, options, own))


def _opt_out(gate: GateConfig) -> str:
    """The variable with which a person has turned telemetry off, if any."""
    switches = (it.launch.opt_out for it in gate.all_profiles().values() if it.launch)
    return next((name for name in switches if os.environ.get(name)), "")


def _run_through_gateway(words: list[str], options: ExecOptions, own: Plan | None) -> int:
    with GatewayLease(own) as lease:
        joined, gateway = lease.joined, lease.joined.gateway
        withheld = joined.withheld | (own.credential_variables if own else set())
        listener = None if gateway.gate.mode is Mode.DISABLED else gateway.listener
        with _routed(words, options, gateway.gate, listener, withheld) as command:
            lines.say(lines.opening(gateway, command))
            status = child.run(command.words, command.environment, lease.watch())
        with suppress(KeyboardInterrupt):  # It cuts the wait short. The gateway drains by itself.
            stats = lease.finish()
            lines.say(lines.closing(joined.stats, stats, command, interrupted=lease.interrupted))
    return status


def _run_silenced(words: list[str], options: ExecOptions, plan: Plan, switch: str) -> int:
    """No gateway is needed, and no spool is made."""
    from seamgate.service.exec_server.environment import credential_variables

    withheld: frozenset[str] = frozenset()
    # DISABLED asks nothing of the exporters, which may not load.
    for mode in (Mode.FEEDBACK_ONLY, Mode.FULL):
        with suppress(SetupError):
            withheld = credential_variables(replace(options, mode=mode).plan(), os.environ)
            break
    with _routed(words, options, plan.gate, None, withheld) as command:
        lines.say(lines.silenced(command, plan.policy, switch))
        status = child.run(command.words, command.environment)
    lines.say("0 records held, 0 sent: telemetry was DISABLED.")
    return status


@contextmanager
def _routed(
    words: list[str],
    options: ExecOptions,
    gate: GateConfig,
    listener: ListenerInfo | None,
    withheld: frozenset[str],
) -> Iterator[Command]:
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    self_gating = options.harness_mode != Mode.FULL if options.harness_mode else None
    agents = agents_of(gate.all_profiles(), environment, self_gating)
    with shims.run_directory() as directory, ExitStack() as stack:
        target = Target.trusting(listener, directory, environment) if listener else Target()
        # A bridge could not pass on a client's certificate.
        may_bridge = listener and not listener.grpc_port and not listener.demands_certificate
        if may_bridge and any(it.needs_grpc(words, environment) for it in agents):
            from seamgate.cli.exec.bridge import bridged

            target = stack.enter_context(bridged(target))
        router = Router(agents, target, directory, gate.profile)
        command = router.route(words, environment)
        shims.install(router, command.environment)
        yield command
