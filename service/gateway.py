"""Builds a gateway from a plan.

The listeners and the spool outlive a reload, which swaps what lies between them.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from seamgate.processors.gate.config import Gate, Mode
from seamgate.receiver.consumer import Budget, Intake
from seamgate.receiver.server import Listeners
from seamgate.service.admin import channel
from seamgate.service.admin.api import AdminApi
from seamgate.service.admin.upstream import remember_upstream
from seamgate.service.delivery.flow import Delivery
from seamgate.service.exec_server.host import Host, Leases
from seamgate.service.ingest.flow import Disabled, Ingest
from seamgate.service.ingest.scheduler import Scheduler
from seamgate.service.maintenance import Maintenance
from seamgate.service.memory.sessions import SessionMemory
from seamgate.service.plan import Plan
from seamgate.service.processing import Processing
from seamgate.service.restart import reconcile
from seamgate.service.telemetry.config import HealthConfig
from seamgate.service.telemetry.meters import Meters
from seamgate.service.telemetry.serve import serve_health, serve_metrics
from seamgate.settings.errors import SetupError
from seamgate.spool.database import SpoolError
from seamgate.spool.store import Spool


@asynccontextmanager
async def open_gateway(plan: Plan, leases: Leases | None = None) -> AsyncIterator["Gateway"]:
    """Serve within the block. Leaving it drains for at most the shutdown timeout."""
    gateway = Gateway(plan, leases or Leases())
    try:
        await gateway.start(plan)
        yield gateway
        await gateway.drain()
    finally:
        await gateway.close()


class Gateway:
    admin: AdminApi

    def __init__(self, plan: Plan, leases: Leases) -> None:
        self.plan, self._leases = plan, leases
        self.endpoints: dict[str, str] = {}
        """As bound: by `health`, `metrics`, and each receiver's name and transport."""
        self.ready = False
        self.drains = True
        """Whether leaving sends what is queued. If not, only requests under way are finished."""
        self._meters, self._budget = Meters(), Budget(plan.max_bytes_in_flight)
        self._listeners, self._scheduler = Listeners(), Scheduler()
        self._delivery = Delivery()
        self._spool: Spool | None = None
        self._spool_is_created = False
        self._health: tuple[HealthConfig | None, dict[str, str]] = None, {}
        # What each of these closes lasts as long as the spool, the health check, and the plan.
        self._for_spool, self._for_health, self._for_plan = (AsyncExitStack() for _ in range(3))

    async def start(self, plan: Plan, processing: Processing | None = None) -> None:
        """Listen at once. Requests wait for the rules, and nothing is sent until all is open."""
        stack, uploading = self._for_plan, _is_uploading(plan)
        is_new = not self._keeps_spool(plan)
        spool = await self._open_spool(plan)
        await self._listen(plan)
        processing = processing or await asyncio.to_thread(_build_processing, plan, spool.key)
        processing.learn(self._leases.secrets)
        memory = self._memory
        memory.use(processing.gate, processing.chains)
        maintenance, delivery = Maintenance(spool, sending=uploading), Delivery()
        stack.push_async_callback(delivery.aclose)
        await delivery.open(plan, spool, processing, memory, self._meters, maintenance.notify)
        self.admin = AdminApi(
            spool,
            running=plan.gate,
            on_queued=delivery.hurry,
            in_flight=delivery.in_flight,
            memory=memory,
            ignored=self._ignored,
            listeners=lambda: self._listeners.endpoints,
            processing=processing if uploading else None,
        )
        metrics = await stack.enter_async_context(
            serve_metrics(plan, self._meters, self.admin.status)
        )
        self.endpoints = self._health[1] | metrics | self._listeners.endpoints
        await asyncio.to_thread(_reconcile, spool, plan, is_new)

        self._delivery = delivery
        await delivery.start()
        maintenance.start(delivery.wake)
        stack.callback(maintenance.stop)
        if spool.has_directory:
            parts = self.is_ready, self.admin, processing.learn, self._meters, memory.learn_account
            host = Host(plan, self.endpoints, self._leases, *parts)
            stack.enter_context(channel.serve(spool.config.directory, admin=self.admin, host=host))
        kind = Ingest if uploading else Disabled
        ingest = kind(plan, spool, processing, delivery, maintenance, self._meters, memory)
        self._scheduler.resume(ingest)
        self.plan, self._processing, self._ingest, self.ready = plan, processing, ingest, True

    async def reload(self, plan: Plan) -> None:
        """Refuse no request meanwhile. After a `SetupError`, the former plan runs if `ready`."""
        keeps_spool, processing = self._keeps_spool(plan), None
        if self.plan.spool.in_memory and self._spool_is_created and not keeps_spool:
            raise SetupError("the spool is in memory, so its records would be lost.")
        former = self.plan, self._processing if keeps_spool else None
        patience = self.plan.shutdown_timeout
        self._delivery.halt()  # The new plan may allow less.
        try:
            if self._spool and keeps_spool:
                processing = await asyncio.to_thread(_build_processing, plan, self._spool.key)
            await self._leave_plan(patience)
            await self.start(plan, processing)
        except SetupError:
            await self._leave_plan(patience)
            try:
                await self.start(*former)
            except SetupError:
                self.ready = False
                raise
            raise

    def is_ready(self) -> bool:
        return self.ready

    async def drain(self) -> None:
        self.ready = False
        deadline = time.monotonic() + self.plan.shutdown_timeout
        if not self.drains:
            self._delivery.halt()
        await self._listeners.stop(self.plan.shutdown_timeout / 2)
        await self._scheduler.close()
        await self._delivery.drain(deadline)

    async def close(self) -> None:
        self.ready = False
        async with self._for_spool, self._for_health:
            await self._scheduler.close()
            await self._listeners.stop(0)
            await self._leave_plan(0)

    async def _leave_plan(self, patience: float) -> None:
        """Requests are committed for as long as the upstream's last answers are waited for."""
        self._delivery.halt()
        await self._delivery.drain(time.monotonic() + patience)
        await self._for_plan.aclose()
        await self._scheduler.pause()

    def _ignored(self) -> int:
        return self._ingest.ignored if self.ready and isinstance(self._ingest, Disabled) else 0

    def _keeps_spool(self, plan: Plan) -> bool:
        if not self._spool or (_is_uploading(plan) and not self._spool_is_created):
            return False
        old, new = self._spool.config, plan.spool
        return (old.directory, old.in_memory) == (new.directory, new.in_memory)

    async def _open_spool(self, plan: Plan) -> Spool:
        if self._spool and self._keeps_spool(plan):
            self._spool.config, self._spool.limit = plan.spool, plan.spool.max_size_mib << 20
            return self._spool
        self._spool, self._spool_is_created = None, _is_uploading(plan)
        await self._for_spool.aclose()
        self._spool = await asyncio.to_thread(Spool, plan.spool, create=self._spool_is_created)
        self._for_spool.callback(self._spool.close)
        self._memory = SessionMemory(self._spool, Gate(plan.gate))
        self._for_spool.enter_context(self._memory.running())
        return self._spool

    async def _listen(self, plan: Plan) -> None:
        if plan.health != self._health[0]:
            self._health = None, {}
            await self._for_health.aclose()
            if plan.health:
                serving = serve_health(plan.health, self.is_ready)
                address = await self._for_health.enter_async_context(serving)
                self._health = plan.health, {"health": address}
        self._budget.max_bytes = plan.max_bytes_in_flight
        receivers = []
        for name, config in plan.receivers.items():
            signals = {it.signal for it in plan.pipelines if name in it.receivers}
            refused = partial(self._meters.refused, name)
            intake = Intake(name, signals, self._scheduler.submit, self._budget, refused)
            receivers.append((config, intake))
        await self._listeners.update(receivers, plan.authenticators)


def _is_uploading(plan: Plan) -> bool:
    return plan.gate.mode is not Mode.DISABLED


def _build_processing(plan: Plan, key: bytes) -> Processing:
    known = [secret for route in plan.routes.values() for secret in route.exporter.secrets()]
    pipelines = plan.pipelines if _is_uploading(plan) else ()
    return Processing(pipelines, Gate(plan.gate), key, known + plan.tokens())


def _reconcile(spool: Spool, plan: Plan, starting: bool) -> None:
    try:
        spool.start(partial(reconcile, plan=plan, starting=starting))
    except SpoolError as error:
        raise SetupError(f"{plan.spool.directory}: the spool cannot be opened: {error}.") from None
    remember_upstream(plan)
