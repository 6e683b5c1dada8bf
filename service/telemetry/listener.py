"""A small HTTP listener for probes and scrapes."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from seamgate.receiver.sockets import bind
from seamgate.settings.address import join_address
from seamgate.settings.tls import ServerTLS
from seamgate.settings.tls_context import server_context

log = logging.getLogger(__name__)


@asynccontextmanager
async def listen(
    what: str,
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
        address = join_address(*sockets[0].getsockname()[:2])
        log.info("serving %s on %s", what, address)
        yield address
    finally:
        await runner.cleanup()
