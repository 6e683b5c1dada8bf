"""A running `otlp` receiver: its listeners, and the intake that they share."""

import asyncio
from collections.abc import Mapping
from typing import Protocol

from seamgate.otlp.batch import Signal
from seamgate.receiver.answers import OnRefused
from seamgate.receiver.budget import Budget
from seamgate.receiver.config import ReceiverConfig
from seamgate.receiver.consumer import Consumer
from seamgate.receiver.http import HttpListener
from seamgate.receiver.intake import Intake
from seamgate.settings.address import join_address, split_address
from seamgate.settings.bearer import BearerConfig


class _Listener(Protocol):
    async def start(self) -> int: ...

    async def stop(self, grace_seconds: float) -> None: ...


class Receiver:
    def __init__(self, intake: Intake) -> None:
        self.endpoints: dict[str, str] = {}
        """Each listener's host:port as bound, by `http` or `grpc`."""
        self._intake = intake
        self._listeners: list[_Listener] = []

    async def listen(self, transport: str, address: str, listener: _Listener) -> None:
        port = await listener.start()
        self._listeners.append(listener)
        self.endpoints[transport] = join_address(split_address(address)[0] or "0.0.0.0", port)

    async def stop(self, grace_seconds: float) -> None:
        """Close the ports, and give the requests under way that long to be answered."""
        await asyncio.gather(*(listener.stop(grace_seconds) for listener in self._listeners))
        self._intake.close()


async def start_receiver(
    config: ReceiverConfig,
    consumers: Mapping[Signal, Consumer],
    authenticators: Mapping[str, BearerConfig],
    budget: Budget,
    on_refused: OnRefused = lambda transport, status: None,
) -> Receiver:
    """Open every listener, or raise `SetupError` and leave none open."""
    intake = Intake(consumers, budget, on_refused)
    receiver = Receiver(intake)
    try:
        if grpc := config.protocols.grpc:
            from seamgate.receiver.grpc import GrpcListener

            await receiver.listen("grpc", grpc.endpoint, GrpcListener(grpc, intake, authenticators))
        if http := config.protocols.http:
            await receiver.listen("http", http.endpoint, HttpListener(http, intake, authenticators))
    except BaseException:
        await receiver.stop(0)
        raise
    return receiver
