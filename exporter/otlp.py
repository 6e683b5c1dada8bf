"""What the OTLP exporters share: packing a batch, authenticating it, and waiting for its answer."""

import asyncio
import hashlib
import socket
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from importlib.metadata import version
from operator import attrgetter
from typing import NamedTuple

from isal import isal_zlib

from seamgate.exporter.config import OtlpConfig
from seamgate.exporter.protocol import Authenticator, Blocked, Outcome
from seamgate.otlp.batch import Batch, Encoding
from seamgate.otlp.codec import encode
from seamgate.settings.tls import client_contexts

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

USER_AGENT = f"seamgate/{version('seamgate')}"
PIECE_BYTES = 32 << 10
"""A body is written in pieces, and each one that the network takes is progress."""

_SMALL_BATCH_BYTES = 64 << 10
"""Below this, a thread would cost more than the encoding."""
_UNSENT_BYTES = 128 << 10
_SLOW_BYTES_PER_SECOND, _SLOWEST_BYTES_PER_SECOND = 128 << 10, 8 << 10

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": partial(isal_zlib.compress, level=1, wbits=31),
    "deflate": partial(isal_zlib.compress, level=1),
    "zlib": partial(isal_zlib.compress, level=1),
    "zstd": zstd.compress,
}

Progress = Callable[[bool], None]
"""Called after each piece, with whether it was the last."""


class EncodedBatch(NamedTuple):
    batch: Batch
    body: bytes
    digest: str


class OtlpExporter(ABC):
    def __init__(
        self,
        config: OtlpConfig,
        authenticators: Mapping[str, Authenticator],
        encoding: Encoding,
        compression: str,
        most_connections: int = 0,
    ) -> None:
        self._encoding, self._compress = encoding, _COMPRESSORS.get(compression)
        self._tls = client_contexts(config.tls)
        self._authenticator = authenticators[config.auth.authenticator] if config.auth else None
        self._watchdog = _Watchdog(config.timeout)
        self._connections = asyncio.Semaphore(most_connections) if most_connections else None

    async def send(self, batch: Batch) -> Outcome:
        if sum(map(len, map(attrgetter("data"), batch.records))) < _SMALL_BATCH_BYTES:
            request = self._pack(batch)
        else:
            request = await asyncio.to_thread(self._pack, batch)
        async with self._connections or nullcontext():
            if self._authenticator:
                return await self._send_authenticated(request, self._authenticator)
            return await self._attempt(request, {})

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _attempt(self, request: EncodedBatch, credentials: dict[str, str]) -> Outcome: ...

    async def _send_authenticated(self, request: EncodedBatch, source: Authenticator) -> Outcome:
        """Credentials that the upstream refuses are renewed at once, and once."""
        if not isinstance(first := await source.header(), tuple):
            return first
        outcome = await self._attempt(request, dict([first]))
        if not (isinstance(outcome, Blocked) and outcome.unauthenticated):
            return outcome
        source.forget(first[1])
        if not isinstance(second := await source.header(), tuple):
            return second
        return outcome if second == first else await self._attempt(request, dict([second]))

    def _pack(self, batch: Batch) -> EncodedBatch:
        body = encode(batch, self._encoding)
        sent = self._compress(body) if self._compress else body
        return EncodedBatch(batch, sent, hashlib.sha256(sent).hexdigest())


class _Watchdog:
    """Times a request out when it makes no progress, however long the whole of it takes."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._last_silence = timeout, 0.0

    @asynccontextmanager
    async def watch(self, size: int) -> AsyncIterator[Progress]:
        clock = asyncio.get_running_loop().time
        started = progressed = clock()
        # What has been written may still be in buffers along the way, which cannot be seen from
        # here. So a large body is given more time: as long as it has taken already, and twice
        # the silence that ended the one before, but no more than the slowest link would need.
        most_extra = size / _SLOWEST_BYTES_PER_SECOND if size > PIECE_BYTES else 0.0

        def progress(is_whole: bool) -> None:
            nonlocal progressed
            progressed = clock()
            if self._timeout and watching and not deadline.expired():
                extra = progressed - started + 2 * self._last_silence
                if is_whole:  # A proxy may take it all at once, and then send it on slowly.
                    extra = max(extra, size / _SLOW_BYTES_PER_SECOND)
                deadline.reschedule(progressed + self._timeout + min(extra, most_extra))

        watching = True
        try:
            async with asyncio.timeout(self._timeout or None) as deadline:
                yield progress
        finally:
            watching = False
            if most_extra:
                self._last_silence = clock() - progressed


def inflate(data: bytes, compression: str, most_bytes: int) -> bytes:
    """What cannot be inflated stays as it is."""
    with suppress(zlib.error, zstd.ZstdError):
        if compression == "zstd":
            return zstd.ZstdDecompressor().decompress(data, most_bytes)
        return zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(data, most_bytes)
    return data


def limit_unsent(connection: socket.socket) -> None:
    """Or the kernel would take megabytes at once, and a slow upload would look finished."""
    with suppress(AttributeError, OSError):  # Windows has no such option, and small buffers.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
