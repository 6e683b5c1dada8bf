"""Serves health probes and the gateway's own metrics, as a plan asks."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime

from aiohttp import web

from seamgate.receiver.sockets import bind
from seamgate.service.plan import Plan
from seamgate.service.status import Status
from seamgate.service.telemetry.config import HealthConfig
from seamgate.service.telemetry.meters import Meters
from seamgate.settings.address import join_address
from seamgate.settings.tls import ServerTLS, server_context

LIVENESS_PATH = "/live"


def serve_health(
    config: HealthConfig, ready: Callable[[], bool]
) -> AbstractAsyncContextManager[str]:
    """An upstream's outage is no ill health: a restart for it would lose what agents send."""
    started = datetime.now(UTC)

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == LIVENESS_PATH != config.path:
            return web.json_response({"status": "Server alive"})
        # As in the Collector, a path that ends in a slash answers for all below it.
        below = config.path.endswith("/") and request.path.startswith(config.path)
        if request.path != config.path and not below:
            return web.Response(status=404)
        is_ready = ready()
        status = 200 if is_ready else 503
        if body := config.response_body:
            return web.Response(status=status, text=body.healthy if is_ready else body.unhealthy)
        report = {
            "status": "Server available" if is_ready else "Server not available",
            "upSince": started.isoformat().replace("+00:00", "Z"),
            "uptime": f"{(datetime.now(UTC) - started).total_seconds():.3f}s",
        }
        return web.json_response(report, status=status)

    return _listen(config.endpoint, answer, config.tls)


@asynccontextmanager
async def serve_metrics(
    plan: Plan, meters: Meters, status: Callable[[], Status]
) -> AsyncIterator[dict[str, str]]:
    """Gives the address that was bound, as "metrics". `status` may block."""
    endpoints = {}
    metrics = plan.telemetry.metrics
    async with AsyncExitStack() as stack:
        if metrics.pulls or metrics.pushes:
            # The SDK costs time and memory, so only a gateway with metrics loads it.
            from seamgate.service.telemetry.metrics import Instruments, push, scrapes

            stack.callback(meters.batch_size_histograms.clear)
            instruments = Instruments(plan, meters, status)
            for pull in metrics.pulls:
                answer = await stack.enter_async_context(scrapes(pull, instruments))
                endpoints["metrics"] = await stack.enter_async_context(
                    _listen(pull.endpoint, answer)
                )
            for periodic in metrics.pushes:
                await stack.enter_async_context(push(periodic, instruments))
        yield endpoints


@asynccontextmanager
async def _listen(
    address: str,
    answer: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
    tls: ServerTLS | None = None,
) -> AsyncIterator[str]:
    """Gives the address as it was bound."""
    context = server_context(tls) if tls else None
    server = web.Server(answer, access_log=None, keepalive_timeout=120)
    runner = web.ServerRunner(server, shutdown_timeout=0.2)
    await runner.setup()
    try:
        sockets = bind(address)
        for bound in sockets:
            await web.SockSite(runner, bound, ssl_context=context).start()
        yield join_address(*sockets[0].getsockname()[:2])
    finally:
        await runner.cleanup()
