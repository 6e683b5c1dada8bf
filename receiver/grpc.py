"""OTLP/gRPC. Messages stay bytes, so that they take the same path as an HTTP body."""

import asyncio
import math
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

# The library's own log goes straight to standard error, and can quote a request's headers.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

from seamgate.otlp.batch import Encoding, Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.receiver.answers import Receipt, Rejection, Rejections, no_pipeline, success, too_slow
from seamgate.receiver.config import GrpcConfig
from seamgate.receiver.consumer import Export, Intake, Share, too_large
from seamgate.receiver.senders import Senders
from seamgate.receiver.sockets import bind, max_connections
from seamgate.settings.address import join_address, split_address
from seamgate.settings.bearer import Authenticators
from seamgate.settings.errors import SetupError
from seamgate.settings.tls import Pems, Reloading, ServerTLS, build_server_context

MAX_ARRIVING = 32
TURN_SECONDS = 0.5

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_NEVER = 2**31 - 1


class GrpcListener:
    def __init__(self, config: GrpcConfig, intake: Intake, authenticators: Authenticators) -> None:
        self.config = config
        self._intake = intake
        self._senders = Senders(config, authenticators)
        self._rejections = Rejections("grpc", intake.on_refused)
        self._arrivals = _Arrivals(config.read_timeout)
        self._server: _Server | None = None
        self.port = 0

    async def start(self, former: Self | None) -> None:
        """Open the port, or take it over from the `former` listener on the same endpoint."""
        config, endpoint = self.config, self.config.endpoint
        if former and former._server and not former._server.closing:
            if former._server.adopt(config):
                self._server, former._server, self.port = former._server, None, former.port
                self._server.answer = self._answer
                return
            # The library can neither change the rest, nor take or hand over a socket.
            endpoint = join_address(split_address(endpoint)[0], former.port)
            await former._server.close_port(endpoint, config.read_timeout)
        self._server = _Server(config, self._answer)
        self.port = await self._server.start(endpoint)

    async def stop(self, grace_seconds: float, *, linger: bool = False) -> None:
        """HTTP/2 tells a client which calls were not begun, so nothing needs to `linger`."""
        if self._server:
            await self._server.stop(grace_seconds)

    async def _answer(self, signal: Signal, context: Any) -> bytes:
        try:
            return await self._export(signal, context)
        except Exception as error:
            rejection = self._rejections.answer(error)
            context.set_code(_CODES[rejection.grpc_code])
            context.set_details(str(rejection))
            return b""

    async def _export(self, signal: Signal, context: Any) -> bytes:
        sender = self._sender(context)
        if signal not in self._intake.signals:
            raise no_pipeline(signal)
        body = await self._arrivals.read(context)
        name, limit = self._intake.name, self.config.max_recv_msg_size_mib << 20
        if len(body) > limit:  # A reload has lowered it below the library's.
            raise too_large(limit)
        sent = Export(
            signal, Encoding.PROTOBUF, body, sender, "grpc", name, _compression(body), limit
        )
        # A call that its client cancels from here on is still committed, and holds its share.
        receipt = await asyncio.shield(self._accept(sent))
        return success(signal, receipt).SerializeToString()

    async def _accept(self, sent: Export) -> Receipt:
        with Share(self._intake.budget) as share:
            return await self._intake.accept(sent, share)

    def _sender(self, context: Any) -> str:
        credentials, certificate = "", None
        if self._senders.header:
            credentials = dict(context.invocation_metadata()).get(self._senders.header, "")
        if self.config.tls and self.config.tls.client_ca_file:
            pem = context.auth_context()["x509_pem_cert"][0]
            certificate = ssl.PEM_cert_to_DER_cert(pem.decode())
        return self._senders.identify(credentials, certificate)


class _Server:
    """The library's server. A reload replaces its `answer`, and the connections stay open."""

    def __init__(
        self, config: GrpcConfig, answer: Callable[[Signal, Any], Awaitable[bytes]]
    ) -> None:
        self.answer, self._config = answer, config
        self._files, self._tls = _files(config.tls), config.tls
        most = "grpc.max_receive_message_length", config.max_recv_msg_size_mib << 20
        self._server = grpc.aio.server(options=[*_options(config).items(), most])
        self.stop = self._server.stop
        self.closing: asyncio.Task[None] | None = None
        for signal, schema in SCHEMAS.items():
            # As a stream, a call is authenticated before any of its message is read.
            export = grpc.stream_unary_rpc_method_handler(partial(self._export, signal))
            self._server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(schema.service, {"Export": export})]
            )

    async def start(self, endpoint: str) -> int:
        # The library takes no socket and gives no cause when it fails, so the port is tried first.
        addresses = []
        for trial in bind(endpoint):
            with trial:
                host, port = trial.getsockname()[:2]
                addresses.append(join_address(host, port))
        try:
            for address in addresses:
                if self._files:
                    self._server.add_secure_port(address, self._credentials(self._files))
                else:
                    self._server.add_insecure_port(address)
        except RuntimeError:
            raise SetupError(
                f"Cannot listen on {endpoint}: "
                "the port is in use, or gRPC cannot use this kind of key."
            ) from None
        await self._server.start()
        return int(port)

    def adopt(self, config: GrpcConfig) -> bool:
        """Follow these settings in place, unless they need another server."""
        most = self._config.max_recv_msg_size_mib
        if config.max_recv_msg_size_mib > most or _fixed(config) != _fixed(self._config):
            return False
        if config.tls != self._tls:
            self._files, self._tls = _files(config.tls), config.tls
        return True

    async def close_port(self, endpoint: str, grace_seconds: float) -> None:
        """Return once the library's thread has let go of the port. The calls under way go on."""
        self.closing = asyncio.create_task(self.stop(grace_seconds))
        for _ in range(2000):
            await asyncio.sleep(0.001)
            with suppress(SetupError):
                for trial in bind(endpoint):
                    trial.close()
                return

    async def _export(self, signal: Signal, _messages: object, context: Any) -> bytes:
        return await self.answer(signal, context)

    def _credentials(self, files: Reloading[Any]) -> Any:
        """For one address, since each must be told of a change for itself."""
        given, tls = files.current(), self._tls

        def renewed() -> Any:
            # Any answer but None makes the library free the context that another thread's
            # handshake may be about to use, which can crash the process.
            nonlocal given
            former, given = given, (self._files or files).current()
            return None if given is former else given

        return grpc.dynamic_ssl_server_credentials(
            given, renewed, require_client_authentication=bool(tls and tls.client_ca_file)
        )


class _Arrivals:
    """Reads a few messages at a time: the library tells a size too late for the budget."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout or math.inf
        self._turns = asyncio.Semaphore(MAX_ARRIVING)
        self._calls = 0

    async def read(self, context: Any) -> bytes:
        self._calls += 1
        try:
            async with self._turns:
                message = await self._read_in_time(context)
        finally:
            self._calls -= 1
        if not isinstance(message, bytes):
            # For a message past the limit, the library has already answered RESOURCE_EXHAUSTED.
            raise Rejection(400, "the call's message is missing, cut short or too large")
        return message

    async def _read_in_time(self, context: Any) -> object:
        reading = asyncio.ensure_future(context.read())
        deadline = time.monotonic() + self._timeout
        try:
            while True:
                await asyncio.wait([reading], timeout=min(TURN_SECONDS, self._timeout))
                if reading.done():
                    return reading.result()
                # A slow call gives way to those that wait for its turn.
                if self._calls > MAX_ARRIVING or time.monotonic() >= deadline:
                    raise too_slow()
        finally:
            reading.cancel()


def _compression(body: bytes) -> str:
    """The library hides `grpc-encoding`. No OTLP request starts as gzip or zlib does."""
    return {b"\x1f": "gzip", b"\x78": "deflate"}.get(body[:1], "")


def _options(config: GrpcConfig) -> dict[str, int]:
    def milliseconds(seconds: float) -> int:
        return min(round(seconds * 1000), _NEVER) or _NEVER

    server, policy = config.keepalive.server_parameters, config.keepalive.enforcement_policy
    return {
        # A second gateway on this port must fail, not take half of each session.
        "grpc.so_reuseport": 0,
        # Inflation is the intake's, where it counts against the budget.
        "grpc.per_message_decompression": 0,
        "grpc.max_concurrent_streams": min(config.max_concurrent_streams, _NEVER),
        "grpc.max_allowed_incoming_connections": max_connections(),
        "grpc.server_handshake_timeout_ms": 10_000,
        "grpc.max_connection_idle_ms": milliseconds(server.max_connection_idle),
        "grpc.max_connection_age_ms": milliseconds(server.max_connection_age),
        "grpc.max_connection_age_grace_ms": milliseconds(server.max_connection_age_grace),
        "grpc.keepalive_time_ms": milliseconds(server.time),
        "grpc.keepalive_timeout_ms": milliseconds(server.timeout),
        "grpc.http2.min_ping_interval_without_data_ms": milliseconds(policy.min_time or 0.001),
        "grpc.keepalive_permit_without_calls": int(policy.permit_without_stream),
    }


def _fixed(config: GrpcConfig) -> object:
    """What a server keeps for life. Its connections must not outlive the authorities' file."""
    return _options(config), config.tls is None, config.tls and config.tls.client_ca_file


def _files(tls: ServerTLS | None) -> Reloading[Any] | None:
    return Reloading(tls, partial(_certificates, tls)) if tls else None


def _certificates(tls: ServerTLS, pems: Pems) -> Any:
    # `ssl` names what is wrong with the files, where gRPC would only fail to bind.
    build_server_context(tls, pems)
    return grpc.ssl_server_certificate_configuration(
        [(pems.key, pems.certificate)], pems.authorities
    )
