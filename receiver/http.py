"""OTLP/HTTP."""

import asyncio
import io
import socket
from typing import Self, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError, HttpVersion11
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status

from seamgate.otlp.batch import Encoding, Signal
from seamgate.receiver.answers import Rejection, Rejections, no_pipeline, success, too_slow
from seamgate.receiver.browsers import BrowserPolicy
from seamgate.receiver.budget import Share
from seamgate.receiver.config import HttpConfig
from seamgate.receiver.connections import Connection, Connections
from seamgate.receiver.consumer import Export, Intake, too_large
from seamgate.receiver.senders import Senders
from seamgate.receiver.sockets import bind
from seamgate.settings.bearer import Authenticators
from seamgate.settings.tls import server_context

_ENCODINGS = {encoding.value: encoding for encoding in Encoding}
_EMPTY = {Encoding.PROTOBUF: b"", Encoding.JSON: b"{}"}


class HttpListener:
    def __init__(self, config: HttpConfig, intake: Intake, authenticators: Authenticators) -> None:
        self.config = config
        self._intake = intake
        self._senders = Senders(config, authenticators)
        self._browsers = BrowserPolicy(config, self._senders.header)
        self._rejections = Rejections("http", intake.on_refused)
        self._signals = {config.path(signal): signal for signal in Signal}
        self._headers = {"Server": "seamgate"} | {
            name: value.get_secret_value() for name, value in config.response_headers.items()
        }
        self._connections = Connections(self._answer, config)
        self._servers: list[asyncio.Server] = []
        self._sockets: list[socket.socket] = []
        self.port = 0

    async def start(self, former: Self | None) -> None:
        """Open the port, or take it over from the `former` listener on the same endpoint."""
        config = self.config
        if former and former.config.tls == config.tls:
            self._connections, former._connections = former._connections, self._connections
            self._servers, former._servers = former._servers, []
            self._sockets, self.port = former._sockets, former.port
            self._connections.answer, self._connections.config = self._answer, config
            return
        tls = server_context(config.tls) if config.tls else None
        self._sockets = [it.dup() for it in former._sockets] if former else bind(config.endpoint)
        self.port = self._sockets[0].getsockname()[1]
        for listening in self._sockets:
            server = await asyncio.get_running_loop().create_server(
                self._connections,
                sock=listening,
                backlog=1024,
                ssl=tls,
                ssl_handshake_timeout=(tls and config.read_header_timeout) or None,
            )
            self._servers.append(server)

    async def stop(self, grace_seconds: float, *, linger: bool = False) -> None:
        for server in self._servers:
            server.close()
        await self._connections.drain(grace_seconds, linger=linger)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        connection = cast(Connection, request.protocol)
        connection.begin_request()
        media_type = request.headers.get("Content-Type", "").partition(";")[0]
        encoding = _ENCODINGS.get(media_type.strip().lower())
        cors: dict[str, str] = {}
        try:
            cors = self._browsers.admit(request.method, request.headers)
            if cors and request.method == "OPTIONS":
                response = web.Response(status=204)
            else:
                response = await self._export(request, connection, encoding)
        except Exception as error:
            response = _rejected(self._rejections.answer(error), encoding)
        response.headers.update(self._headers | cors)
        connection.end_request(response)
        return response

    async def _export(
        self, request: web.BaseRequest, connection: Connection, encoding: Encoding | None
    ) -> web.Response:
        credentials = request.headers.get(self._senders.header, "")
        sender = self._senders.identify(credentials, connection.certificate)
        signal = self._signal(request)
        if not encoding:
            raise Rejection(415, f"the Content-Type must be {' or '.join(Encoding)}")
        compression = self._compression(request)
        with Share(self._intake.budget) as share:
            body = await self._read(request, share)
            # From here on the request is committed even if its client gives up and leaves.
            connection.set_waiting(False)
            name, limit = self._intake.name, self.config.max_request_body_size
            sent = Export(signal, encoding, body, sender, "http", name, compression, limit)
            receipt = await self._intake.accept(sent, share)
        if receipt.rejected or receipt.message:
            return _response(200, success(signal, receipt), encoding)
        return web.Response(body=_EMPTY[encoding], content_type=encoding.value)

    def _signal(self, request: web.BaseRequest) -> Signal:
        signal = self._signals.get(request.path)
        if not signal:
            served = (path for path, each in self._signals.items() if each in self._intake.signals)
            raise Rejection(404, f"the path must be {' or '.join(served)}")
        if signal not in self._intake.signals:
            raise no_pipeline(signal)
        if request.method != "POST":
            raise Rejection(405, "the method must be POST")
        return signal

    def _compression(self, request: web.BaseRequest) -> str:
        named = request.headers.get("Content-Encoding", "").lower()
        compression = "" if named == "identity" else named
        accepted = self.config.compression_algorithms
        if compression not in accepted:
            names = ", ".join(name or "none" for name in accepted)
            raise Rejection(400, f"the Content-Encoding must be one of {names}")
        return compression

    async def _read(self, request: web.BaseRequest, share: Share) -> bytes:
        limit, content = self.config.max_request_body_size, request.content
        if (request.content_length or 0) > limit:
            raise too_large(limit)
        body = io.BytesIO()
        try:
            expect = request.headers.get("Expect", "").lower()
            if expect == "100-continue" and request.version == HttpVersion11:
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            patience = 0 if content.is_eof() else self.config.read_timeout
            async with asyncio.timeout(patience or None):
                while not content.at_eof():
                    body.write(await content.readany())
                    if body.tell() > limit:
                        raise too_large(limit)
                    # Bytes count as they come: a declared length alone must not use up the budget.
                    share.hold(body.tell())
        except TimeoutError:
            raise too_slow() from None
        except (OSError, RuntimeError, HttpProcessingError, web.RequestPayloadError):
            raise Rejection(400, "the body is cut short, or its chunks are malformed") from None
        return body.getvalue()


def _rejected(rejection: Rejection, encoding: Encoding | None) -> web.Response:
    # A 503 has no Retry-After: even 1 is past some agents' deadline, and would stop a retry.
    if encoding and rejection.status != 405:
        status = Status(code=rejection.grpc_code, message=str(rejection))
        response = _response(rejection.status, status, encoding)
    else:
        response = web.Response(status=rejection.status, text=f"{rejection}\n")
    if rejection.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif rejection.status == 405:
        response.headers["Allow"] = "POST"
    elif rejection.status == 408:
        response.force_close()
    return response


def _response(status: int, message: Message, encoding: Encoding) -> web.Response:
    if encoding is Encoding.JSON:
        body = json_format.MessageToJson(message, indent=None).encode()
    else:
        body = message.SerializeToString()
    return web.Response(status=status, body=body, content_type=encoding.value)
