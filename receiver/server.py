"""The listeners of every `otlp` receiver. A reload changes them without closing a port."""

import asyncio
from collections.abc import Iterable
from typing import Any, Protocol

from seamgate.receiver.config import GrpcConfig, HttpConfig, ListenerConfig, ReceiverConfig
from seamgate.receiver.consumer import Intake
from seamgate.receiver.http import HttpListener
from seamgate.settings.address import join_address, split_address
from seamgate.settings.bearer import Authenticators

_LINGER = 5.0


class _Listener(Protocol):
    port: int

    @property
    def config(self) -> ListenerConfig: ...

    async def start(self, former: Any) -> None: ...

    async def stop(self, grace_seconds: float, *, linger: bool = False) -> None: ...


class Listeners:
    def __init__(self) -> None:
        self._open: dict[str, _Listener] = {}
        self._leaving: dict[asyncio.Task[None], _Listener] = {}

    @property
    def endpoints(self) -> dict[str, str]:
        """Each host:port as bound, by receiver and transport, as `otlp/http`."""
        return {
            name: join_address(split_address(it.config.endpoint)[0] or "0.0.0.0", it.port)
            for name, it in self._open.items()
        }

    async def update(
        self,
        receivers: Iterable[tuple[ReceiverConfig, Intake]],
        authenticators: Authenticators,
    ) -> None:
        """Listen as these say, and nowhere else. After a `SetupError`, update or stop."""
        wanted = {
            f"{intake.name}/{transport}": _build(config, intake, authenticators)
            for receiver, intake in receivers
            for transport, config in sorted(receiver.listeners.items())
        }
        unclaimed, self._open = self._open, {}
        try:
            for name, new in wanted.items():
                port = split_address(new.config.endpoint)[1]
                rivals = [n for n, it in unclaimed.items() if it.port == port or n == name]
                former = next((n for n in rivals if _is_same_place(unclaimed[n], new)), "")
                for rival in rivals:
                    if rival != former and unclaimed[rival].port == port:
                        await self._retire(unclaimed.pop(rival))
                await new.start(unclaimed.get(former))
                self._open[name] = new
                if former:
                    await self._retire(unclaimed.pop(former))
        except BaseException:
            self._open |= {f"{n}~" if n in self._open else n: it for n, it in unclaimed.items()}
            raise
        for each in unclaimed.values():
            await self._retire(each)

    async def stop(self, grace_seconds: float) -> None:
        """Close the ports, and give the requests under way that long to be answered."""
        listeners = [*self._open.values(), *self._leaving.values()]
        for lingering in self._leaving:
            lingering.cancel()
        self._open = {}
        await asyncio.gather(*(each.stop(grace_seconds) for each in listeners))

    async def _retire(self, listener: _Listener) -> None:
        """Close its port now, and its connections once they are done."""
        task = asyncio.create_task(listener.stop(_LINGER, linger=True))
        self._leaving[task] = listener
        task.add_done_callback(self._leaving.pop)
        await asyncio.sleep(0)


def _build(config: ListenerConfig, intake: Intake, authenticators: Authenticators) -> _Listener:
    if isinstance(config, HttpConfig):
        return HttpListener(config, intake, authenticators)
    from seamgate.receiver.grpc import GrpcListener  # Its library takes 15 MB.

    assert isinstance(config, GrpcConfig)
    return GrpcListener(config, intake, authenticators)


def _is_same_place(one: _Listener, other: _Listener) -> bool:
    return type(one) is type(other) and one.config.endpoint == other.config.endpoint
