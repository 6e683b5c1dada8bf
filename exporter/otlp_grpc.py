"""The `otlp_grpc` exporter: unary gRPC calls, each on an HTTP/2 connection of its own.

It is written on h2, because grpcio has a TLS stack and proxy rules of its own: it knows neither
the system's trust store nor half of the `tls` block, and does not show an upload's progress.
"""

import asyncio
import ssl
import struct
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error

from seamgate.exporter import outcomes
from seamgate.exporter.config import OtlpGrpcConfig
from seamgate.exporter.otlp import (
    USER_AGENT,
    EncodedBatch,
    OtlpExporter,
    Progress,
    inflate,
    limit_unsent,
)
from seamgate.exporter.outcomes import MAX_ANSWER_BYTES, Answer
from seamgate.exporter.protocol import Authenticator, Blocked, Failure, Outcome, Unreachable
from seamgate.exporter.url import basic_authorization, port_of, split
from seamgate.otlp.batch import Encoding
from seamgate.otlp.signals import SCHEMAS
from seamgate.settings.address import join_address
from seamgate.settings.tls import ClientTLS, client_contexts

_PREFIX = struct.Struct(">?I")
"""Before each message: whether it is compressed, and its length."""
_FRAME = 16 << 10
_IDLE_SECONDS = 90.0
_H2 = H2Configuration(header_encoding="latin-1")


class _NoCall(Exception):
    """The other end is not a way to a gRPC server."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class OtlpGrpcExporter(OtlpExporter):
    def __init__(self, config: OtlpGrpcConfig, authenticators: Mapping[str, Authenticator]) -> None:
        super().__init__(config, authenticators, Encoding.PROTOBUF, config.compression)
        self._config, self._upstream = config, config.upstream
        self._address = join_address(self._upstream.host, self._upstream.port)
        proxy = config.proxy(*config.urls())
        self._proxy = split(proxy) if proxy else None
        self._idle: list[_Connection] = []
        self._headers = {
            ":method": "POST",
            ":scheme": self._upstream.scheme,
            ":authority": config.authority or config.tls.server_name_override or self._address,
            ":path": "",
            "te": "trailers",
            "content-type": "application/grpc",
            "user-agent": config.user_agent or USER_AGENT,
        }
        if self._compress:
            self._headers["grpc-encoding"] = config.compression
        for name, secret in config.headers.items():
            name, value = name.lower(), secret.get_secret_value()
            is_binary = name.endswith("-bin")
            self._headers[name] = b64encode(value.encode()).decode() if is_binary else value

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _attempt(self, request: EncodedBatch, credentials: dict[str, str]) -> Outcome:
        batch, body, digest = request
        headers = self._headers | {name.lower(): value for name, value in credentials.items()}
        headers[":path"] = f"/{SCHEMAS[batch.signal].service}/Export"
        message = _PREFIX.pack(bool(self._compress), len(body)) + body
        try:
            async with self._watchdog.watch(len(body)) as progress:
                answer = await self._call(headers, message, progress)
        except _NoCall as error:
            return error.failure
        except OSError as error:
            return outcomes.of_error(error, over_tls=self._upstream.scheme == "https")
        return outcomes.of_grpc(answer._replace(body=_message_in(answer)), batch, digest)

    async def _call(self, headers: dict[str, str], message: bytes, progress: Progress) -> Answer:
        while True:
            reused = self._idle.pop() if self._idle else None
            connection = reused or await self._connect()
            try:
                answer = await connection.call(headers, message, progress)
            except BaseException as error:
                connection.close()
                await self.close()  # Whatever broke this one may have broken the idle ones.
                # A server may close an idle connection at any time.
                if not (reused and isinstance(error, ConnectionError)):
                    raise
            else:
                if connection.is_open:
                    self._idle.append(connection)
                return answer

    async def _connect(self) -> "_Connection":
        if proxy := self._proxy:
            reader, writer = await _open_tunnel(proxy, self._address)
        else:
            reader, writer = await asyncio.open_connection(self._upstream.host, self._upstream.port)
        try:
            limit_unsent(writer.get_extra_info("socket"))
            if self._upstream.scheme == "https":
                context = self._tls.current()
                context.set_alpn_protocols(["h2"])
                name = self._config.tls.server_name_override or self._upstream.host
                await writer.start_tls(context, server_hostname=name)
        except BaseException as error:
            writer.transport.abort()
            if isinstance(error, ConnectionError):
                reason = "the upstream hung up in the handshake; does the port speak TLS?"
                raise _NoCall(Unreachable(reason)) from None
            raise
        return _Connection(reader, writer)


class _Connection:
    """It carries one call at a time, so that a large upload holds up no other."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._h2 = H2Connection(_H2)
        self._h2.initiate_connection()
        self._used, self._greeted = time.time(), False
        self.is_open = True

    def close(self) -> None:
        self.is_open = False
        self._writer.transport.abort()

    async def call(self, headers: dict[str, str], message: bytes, progress: Progress) -> Answer:
        # A router forgets an idle connection and says nothing, as it does when a laptop sleeps.
        if self._writer.is_closing() or time.time() - self._used > _IDLE_SECONDS:
            raise ConnectionError
        try:
            return await self._exchange(headers, memoryview(message), progress)
        except H2Error:
            raise ConnectionError from None
        finally:
            self._used = time.time()

    async def _exchange(
        self, headers: dict[str, str], unsent: memoryview, progress: Progress
    ) -> Answer:
        h2, stream = self._h2, self._h2.get_next_available_stream_id()
        h2.send_headers(stream, list(headers.items()))
        received: dict[str, str] = {}
        body = bytearray()
        while True:
            while (room := min(len(unsent), h2.local_flow_control_window(stream), _FRAME)) > 0:
                h2.send_data(stream, unsent[:room], end_stream=room == len(unsent))
                unsent = unsent[room:]
                await self._flush()
                progress(not unsent)
            await self._flush()
            for event in await self._receive():
                if isinstance(event, events.ResponseReceived | events.TrailersReceived):
                    received |= {str(name): str(value) for name, value in event.headers}
                elif isinstance(event, events.DataReceived):
                    body += event.data
                    h2.acknowledge_received_data(event.flow_controlled_length, stream)
                elif isinstance(event, events.StreamReset) and event.stream_id == stream:
                    raise ConnectionError
                if isinstance(event, events.StreamEnded) or len(body) > MAX_ANSWER_BYTES:
                    if unsent or len(body) > MAX_ANSWER_BYTES:
                        self.close()
                    status = received.get(":status", "")
                    return Answer(int(status) if status.isdecimal() else 0, received, bytes(body))

    async def _flush(self) -> None:
        if data := self._h2.data_to_send():
            if self._writer.is_closing():
                raise ConnectionError
            self._writer.write(data)
            await self._writer.drain()

    async def _receive(self) -> list[events.Event]:
        if not (data := await self._reader.read(64 << 10)):
            raise ConnectionError
        if not self._greeted and data.startswith((b"HTTP/", b"\x15\x03")):  # Or a TLS alert.
            cause = "is the endpoint an HTTP port?" if data[0] == ord("H") else "it speaks TLS"
            raise _NoCall(Blocked(f"the upstream's answer is not gRPC; {cause}"))
        self._greeted = True
        return self._h2.receive_data(data)


async def _open_tunnel(
    proxy: SplitResult, address: str
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    context: ssl.SSLContext | None = None
    if proxy.scheme == "https":
        context = client_contexts(ClientTLS()).current()
    lines = [f"CONNECT {address} HTTP/1.1", f"Host: {address}"]
    if basic := basic_authorization(proxy):
        lines.append(f"Proxy-Authorization: {basic}")
    try:
        reader, writer = await asyncio.open_connection(proxy.hostname, port_of(proxy), ssl=context)
    except OSError as error:
        raise _NoCall(outcomes.of_error(error, over_tls=False, peer="proxy")) from None
    try:
        writer.write("\r\n".join([*lines, "", ""]).encode())
        status = int((await reader.readuntil(b"\r\n\r\n")).split()[1])
        if not 200 <= status < 300:
            raise _NoCall(outcomes.of_proxy(status))
    except BaseException as error:
        writer.transport.abort()
        if isinstance(error, EOFError | asyncio.LimitOverrunError | IndexError | ValueError):
            raise _NoCall(Blocked("the proxy's answer is not HTTP")) from None
        raise
    return reader, writer


def _message_in(answer: Answer) -> bytes:
    """A server may compress its answer as the request was. What is no message stays as it is."""
    with suppress(struct.error):
        compressed, length = _PREFIX.unpack_from(answer.body)
        if length == len(message := answer.body[_PREFIX.size :]):
            compression = answer.headers.get("grpc-encoding", "")
            return inflate(message, compression, MAX_ANSWER_BYTES) if compressed else message
    return answer.body
