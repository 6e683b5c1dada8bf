"""Local writes can stall for ever, as on a pipe that nobody reads. That must hold up no other."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock, Thread

from seamgate.exporter.protocol import Outcome

_TURNS: dict[object, Lock] = {}


def turn_at(place: object) -> Lock:
    """One for each place, since two exporters may name the same."""
    return _TURNS.setdefault(place, Lock())


async def in_own_thread(write: Callable[[], Outcome]) -> Outcome:
    """Unlike a pool's thread, this one is missed by nobody, and not waited for at exit."""
    done = Future[Outcome]()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(write())
        except Exception as error:
            done.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(done)
