"""The gateway as a process: its event loop, its signals, and what it logs as it starts."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from seamgate.service import heap
from seamgate.service.exec_server.environment import known_secrets
from seamgate.service.exec_server.host import Leases
from seamgate.service.gateway import Gateway, open_gateway
from seamgate.service.plan import Plan
from seamgate.service.telemetry.logs import configure_logs, notices
from seamgate.settings.errors import SetupError

_log = logging.getLogger("seamgate")
_STOPS = signal.SIGINT, signal.SIGTERM
_LAST_WAIT = 0.3
_SWITCH_INTERVAL = 0.002
"""The writer waits this long for each busy thread, after each of a commit's statements."""


def serve(load: Callable[[], Plan]) -> None:
    """Run until SIGINT or SIGTERM. SIGHUP loads the configuration again."""
    _run(_serve(load))


def serve_for_exec(plan: Plan, starter_leaves: Callable[[], object]) -> None:
    """Run until the starter, and every run that has joined, has gone. `starter_leaves` blocks."""
    _run(_serve_for_exec(plan, starter_leaves))


def _run(main: Coroutine[Any, Any, None]) -> None:
    heap.tune()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    if sys.platform == "win32":
        asyncio.run(_to_the_end(main))
    else:
        import uvloop

        uvloop.run(_to_the_end(main))


async def _to_the_end(main: Coroutine[Any, Any, None]) -> None:
    with suppress(asyncio.CancelledError):
        await main
    _log.info("stopped")
    # The spool is closed, so a thread that is still busy works for nothing.
    last_resort = threading.Timer(_LAST_WAIT, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


async def _serve(load: Callable[[], Plan]) -> None:
    signals = _Signals()
    async with _announced(load(), Leases()) as gateway:
        while await signals.next() not in _STOPS:
            former = gateway.plan
            try:
                plan = load()  # On the loop, so that nothing more is sent under the former plan.
                _introduce(plan)
                await gateway.reload(plan)
            except SetupError as error:
                if not gateway.ready:
                    raise
                configure_logs(former.telemetry)
                _log.error("The configuration was not reloaded: %s", error)
            else:
                _announce(gateway)


async def _serve_for_exec(plan: Plan, starter_leaves: Callable[[], object]) -> None:
    signals = _Signals()
    leases = Leases(on_last=lambda: signals.add(signal.SIGTERM))
    # The starter's environment is this one. Its agent may be sending already, after a crash.
    leases.secrets |= known_secrets(plan, os.environ)
    threading.Thread(target=leases.hold_until, args=[starter_leaves], daemon=True).start()
    async with _announced(plan, leases):
        while await signals.next() not in _STOPS:
            _log.error("The configuration was not reloaded: exec started this gateway.")


@asynccontextmanager
async def _announced(plan: Plan, leases: Leases) -> AsyncIterator[Gateway]:
    _introduce(plan)
    async with open_gateway(plan, leases) as gateway:
        _announce(gateway)
        yield gateway


def _introduce(plan: Plan) -> None:
    configure_logs(plan.telemetry)
    for note in plan.notes:
        _log.warning("%s", note)


def _announce(gateway: Gateway) -> None:
    heap.settle()
    plan = gateway.plan
    listening = ", ".join(f"{name} on {at}" for name, at in gateway.endpoints.items())
    going = ", ".join(route.exporter.destination for route in plan.routes.values())
    notices.info("ready in %s: %s; sending to %s", plan.gate.mode, listening, going or "nobody")


class _Signals:
    def __init__(self) -> None:
        self._loop, self._received = asyncio.get_running_loop(), asyncio.Queue[int]()
        self._interruptible = asyncio.current_task()
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number is None or (name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN):
                continue
            if sys.platform == "win32":
                signal.signal(number, lambda number, _: self.add(number))
            else:
                self._loop.add_signal_handler(number, self.add, number)

    async def next(self) -> int:
        """A stop at any other time cancels the caller: a start or a reload can take long."""
        self._interruptible = None
        number = await self._received.get()
        if number not in _STOPS:
            self._interruptible = asyncio.current_task()
        return number

    def add(self, number: int) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._receive, number)

    def _receive(self, number: int) -> None:
        self._received.put_nowait(number)
        if number in _STOPS and self._interruptible:
            self._interruptible.cancel()
            self._interruptible = None
