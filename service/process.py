"""The gateway as a process: its event loop, its signals and its first and last words."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable

from seamgate.service.gateway import open_gateway
from seamgate.service.plan import Plan
from seamgate.service.telemetry.logs import configure_logs, notices
from seamgate.settings.errors import SetupError

_log = logging.getLogger("seamgate")


def serve(load: Callable[[], Plan]) -> None:
    """Run until SIGINT or SIGTERM. SIGHUP loads the configuration again."""
    if sys.platform == "win32":
        asyncio.run(_serve(load))
    else:
        import uvloop

        uvloop.run(_serve(load))


async def _serve(load: Callable[[], Plan]) -> None:
    received = _watch_signals()
    plan: Plan | None = load()
    while plan:
        configure_logs(plan.telemetry)
        for note in plan.notes:
            _log.warning("%s", note)
        async with open_gateway(plan) as gateway:
            _settle_heap()
            listening = ", ".join(f"{name} on {at}" for name, at in gateway.endpoints.items())
            going = ", ".join(route.exporter.destination for route in plan.routes.values())
            notices.info(
                "ready in %s: %s; sending to %s", plan.gate.mode, listening, going or "nobody"
            )
            plan = await _next_plan(received, load)
    _log.info("stopped")


def _watch_signals() -> asyncio.Queue[int]:
    loop, received = asyncio.get_running_loop(), asyncio.Queue[int]()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is None or (name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN):
            continue
        if sys.platform == "win32":
            signal.signal(number, lambda n, _: loop.call_soon_threadsafe(received.put_nowait, n))
        else:
            loop.add_signal_handler(number, received.put_nowait, number)
    return received


async def _next_plan(received: asyncio.Queue[int], load: Callable[[], Plan]) -> Plan | None:
    """Wait for a signal. A configuration that does not load leaves the gateway as it is."""
    while await received.get() not in (signal.SIGINT, signal.SIGTERM):
        try:
            return load()
        except SetupError as error:
            _log.error("The configuration was not reloaded: %s", error)
    return None


def _settle_heap() -> None:
    """Requests make many objects and no cycles, so the collector should seldom walk the heap."""
    gc.freeze()
    gc.set_threshold(50_000)
