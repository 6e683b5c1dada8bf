"""A small HTTP listener for probes and scrapes."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from seamgate.receiver.sockets import bind
from seamgate.settings.address import join_address
from seamgate.settings.tls import ServerTLS
from seamgate.settings.tls_context import server_context


@asynccontextmanager
async def listen(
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
