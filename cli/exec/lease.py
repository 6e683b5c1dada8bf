"""A run's lease on a gateway: joining or starting it, coming back to it, and leaving."""

import getpass
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Pipe, wait
from typing import Self

from filelock import FileLock, Timeout

from seamgate.cli.exec.lines import say
from seamgate.receiver.sockets import bind
from seamgate.service.admin.channel import Connection, Gone, Remote, connect
from seamgate.service.config.policy import Policy
from seamgate.service.exec_server.detached import Detached
from seamgate.service.exec_server.messages import JoinResponse, RunStats
from seamgate.service.plan import Plan
from seamgate.settings.address import join_address, split_address
from seamgate.settings.errors import SetupError
from seamgate.spool import directory
from seamgate.spool.database import SpoolError
from seamgate.spool.directory import SpoolConfig

_STARTING = "starting"
_POLL, _NOTICEABLE, _PATIENCE = 0.02, 3.0, 120.0
_RESTART_PAUSE = 1.0
_NO_ANSWER = "the spool's gateway does not answer. If it is of an earlier release, restart it."


class GatewayLease:
    def __init__(self, plan: Plan | None) -> None:
        """Without a plan, only a gateway that is running on the default spool will do."""
        self._plan = plan
        self._directory = (plan.spool if plan else SpoolConfig()).directory
        self._started: Detached | None = None
        self._finished, self._running = Pipe(duplex=False)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self.interrupted = False
        """Whether the gateway was away for some of the run."""
        if plan and plan.default_listeners:
            self._plan = _on_ports(plan, _free_or_any)
        self.joined = self._acquire(plan.digest if plan else None, quietly=False)
        if plan and plan.default_listeners:  # After a crash, the agent goes on sending to these.
            listener = self.joined.gateway.listener
            ports = {"http": listener.port, "grpc": listener.grpc_port}
            self._plan = _on_ports(plan, lambda transport, _: ports[transport])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lease.close()

    def watch(self) -> int | None:
        """Come back whenever the gateway does. Gives a copy of the lease, for the agent to hold."""
        copy = os.dup(self._lease.fileno()) if os.name == "posix" else None
        self._watcher.start()
        return copy

    def finish(self) -> RunStats | None:
        """Let what is queued leave, then go. The last to go waits until the gateway has."""
        self._running.close()
        self._watcher.join()
        if not (connection := connect(self._directory)):
            return None
        stats: RunStats | None = None
        with connection, suppress(Gone, SpoolError):
            host = Remote(connection, "host")
            stats = host.flush(self.joined.stats)
            self._lease.close()
            if _is_ending(host):
                wait([connection])
                if self._started:
                    self._started.process.wait()
                if self._plan and self._plan.spool.in_memory:
                    stats = replace(stats, forgotten=True)
                elif stats.status.queued:
                    stats = self._after_the_drain(stats)
        return stats

    def _after_the_drain(self, stats: RunStats) -> RunStats:
        """A gateway tries once more as it stops."""
        from seamgate.service.admin.client import connect_admin

        if self._plan:
            with suppress(SetupError), connect_admin(self._plan.spool) as admin:
                return replace(stats, status=admin.status())
        return stats

    def _acquire(self, digest: str | None, *, quietly: bool) -> JoinResponse:
        began, told = time.monotonic(), quietly
        with ExitStack() as starting:
            started = None
            while not (joined := self._join(digest)):
                if started:
                    started = self._unless_failed(started, starting, may_move=not quietly)
                elif not self._plan and connect(self._directory):
                    raise SetupError(f"{self._directory}: {_NO_ANSWER}")
                elif not self._plan:
                    raise SetupError(
                        "No gateway is running, so the command was not started. Give --config "
                        "FILE, or --upstream with a URL such as "
                        "https://collector.example.com/v1/logs, or --mode DISABLED."
                    )
                elif self._take_turn(starting):
                    self._started = started = Detached(self._plan)
                    starting.callback(started.release)
                waited = time.monotonic() - began
                if waited > _PATIENCE:
                    raise SetupError(f"{self._directory}: {_NO_ANSWER}")
                if waited > _NOTICEABLE and not told:
                    say("waiting for the gateway to start.")
                    told = True
                time.sleep(_POLL)
        return joined

    def _unless_failed(
        self, started: Detached, starting: ExitStack, *, may_move: bool
    ) -> Detached | None:
        """Another program may take a default port just after it was found to be free."""
        try:
            started.check()
        except SetupError:
            if not (may_move and self._plan and self._plan.default_listeners):
                raise
            self._plan = replace(_on_ports(self._plan, lambda *_: 0), default_listeners=False)
            starting.close()
            return None
        return started

    def _join(self, digest: str | None) -> JoinResponse | None:
        if not (connection := connect(self._directory)):
            return None
        with ExitStack() as refused, suppress(Gone):
            refused.enter_context(connection)
            try:
                host = Remote(connection, "host")
                joined: JoinResponse = host.join(digest, dict(os.environ), _account())
            except SpoolError as error:
                raise SetupError(f"{self._directory}: the spool failed: {error}.") from None
            Policy.read().check_gateway(joined.gateway.policy)
            self._lease: Connection = connection
            refused.pop_all()
            return joined
        return None

    def _take_turn(self, starting: ExitStack) -> bool:
        """Whether to start a gateway: nobody has the spool, and no other run is starting one."""
        directory.create(self._directory)
        turn = FileLock(self._directory / _STARTING, mode=0o600, thread_local=False)
        with ExitStack() as taken, suppress(Timeout, directory.InUse):
            taken.enter_context(turn.acquire(timeout=0))
            directory.lock(self._directory, 0).release()
            starting.push(taken.pop_all())
            return True
        return False

    def _watch(self) -> None:
        """A gateway that has restarted knows none of this run's secrets until it is told."""
        while self._finished not in wait([self._lease, self._finished]):
            self.interrupted = True
            self._lease.close()
            while not self._come_back():
                if wait([self._finished], _POLL):
                    return

    def _come_back(self) -> bool:
        """To whichever gateway is there now, since the agent goes on sending to its port."""
        try:
            # A gateway that some other hand started is that hand's to start again.
            if self._plan and self.joined.transient:
                return bool(self._acquire(None, quietly=True))
            return bool(self._join(None))
        except SetupError:
            wait([self._finished], _RESTART_PAUSE)
            return False


def _on_ports(plan: Plan, port_for: Callable[[str, str], int]) -> Plan:
    """The plan with its listeners moved. Its digest stays, so that other runs can still join."""
    receivers = {}
    for name, receiver in plan.receivers.items():
        moved = {}
        for transport, it in receiver.listeners.items():
            endpoint = join_address(split_address(it.endpoint)[0], port_for(transport, it.endpoint))
            moved[transport] = it.model_copy(update={"endpoint": endpoint})
        protocols = receiver.protocols.model_copy(update=moved)
        receivers[name] = receiver.model_copy(update={"protocols": protocols})
    return replace(plan, receivers=receivers)


def _free_or_any(_: str, endpoint: str) -> int:
    return split_address(endpoint)[1] if is_free(endpoint) else 0


def is_free(endpoint: str) -> bool:
    with suppress(SetupError):
        for socket in bind(endpoint):
            socket.close()
        return True
    return False


def _account() -> str:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return getpass.getuser()
    return ""


def _is_ending(host: Remote) -> bool:
    try:
        return bool(host.is_ending())
    except Gone:  # It was quicker to stop than to answer.
        return True
