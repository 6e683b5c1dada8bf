"""OTLP/HTTP."""

import asyncio
import io
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self
from urllib.parse import unquote_to_bytes

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from httptools import HttpParserError, parse_url
from msgspec import structs
from multidict import CIMultiDict

from seamgate.otlp.batch import Encoding, Signal
from seamgate.receiver.answers import Receipt, Rejection, Rejections, no_pipeline, success
from seamgate.receiver.config import HttpConfig
from seamgate.receiver.connections import Connections, Exchange, Request, Response, response
from seamgate.receiver.consumer import Export, Intake, Share, too_large
from seamgate.receiver.senders import BrowserPolicy, Senders
from seamgate.receiver.sockets import bind
from seamgate.settings.bearer import Authenticators
from seamgate.settings.tls import server_context

_ENCODINGS = {encoding.value: encoding for encoding in Encoding}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}
"""A 503 has no Retry-After: even 1 is past some agents' deadline, and would stop a retry."""


class HttpListener:
    def __init__(self, config: HttpConfig, intake: Intake, authenticators: Authenticators) -> None:
        self.config = config
        self._intake = intake
        self._senders = Senders(config, authenticators)
        self._browsers = BrowserPolicy(config, self._senders.header)
        self._responses = _Responses(config, Rejections("http", intake.on_refused))
        self._signals = {config.path(signal).encode(): signal for signal in Signal}
        self._connections = Connections(self._begin, config)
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
            self._connections.begin, self._connections.config = self._begin, config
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

    def _begin(self, request: Request) -> Exchange:
        headers, limit = request.headers, self.config.max_request_body_size
        encoding = _ENCODINGS.get(headers.get("content-type", "").partition(";")[0].strip().lower())
        cors: Mapping[str, str] = {}
        try:
            cors = self._browsers.admit(request.method, headers)
            if cors and request.method == b"OPTIONS":
                return Exchange(self._responses.build(204, cors))
            credentials = headers.get(self._senders.header, "")
            sender = self._senders.identify(credentials, request.certificate)
            signal = self._signal(request)
            if not encoding:
                raise Rejection(415, f"the Content-Type must be {' or '.join(Encoding)}")
            compression = self._compression(headers)
            if int(headers.get("content-length", "").lstrip("0") or 0) > limit:
                raise too_large(limit)
        except Exception as error:
            return Exchange(self._responses.rejected(error, encoding, cors))
        export = Export(
            signal, encoding, b"", sender, "http", self._intake.name, compression, limit
        )
        return _Upload(export, self._intake, self._responses, cors)

    def _signal(self, request: Request) -> Signal:
        signals, served = self._signals, self._intake.signals
        if not (signal := signals.get(request.target) or signals.get(_path(request.target))):
            paths = (path.decode() for path, each in signals.items() if each in served)
            raise Rejection(404, f"the path must be {' or '.join(paths)}")
        if signal not in served:
            raise no_pipeline(signal)
        if request.method != b"POST":
            raise Rejection(405, "the method must be POST")
        return signal

    def _compression(self, headers: Mapping[str, str]) -> str:
        named = headers.get("content-encoding", "").lower()
        compression = "" if named == "identity" else named
        accepted = self.config.compression_algorithms
        if compression not in accepted:
            names = ", ".join(name or "none" for name in accepted)
            raise Rejection(400, f"the Content-Encoding must be one of {names}")
        return compression


class _Responses:
    def __init__(self, config: HttpConfig, rejections: Rejections) -> None:
        self._rejections = rejections
        self._configured = {
            name: value.get_secret_value() for name, value in config.response_headers.items()
        }
        nothing = success(Signal.LOGS, Receipt())
        self._usual = {it: self._with_message(200, nothing, it, {}) for it in Encoding}

    def accepted(self, export: Export, receipt: Receipt, cors: Mapping[str, str]) -> Response:
        if receipt.rejected or receipt.message or cors:
            return self._with_message(200, success(export.signal, receipt), export.encoding, cors)
        return self._usual[export.encoding]

    def rejected(
        self, error: Exception, encoding: Encoding | None, cors: Mapping[str, str]
    ) -> Response:
        rejection = self._rejections.answer(error)
        headers = {**_ADVICE.get(rejection.status, {}), **cors}
        if encoding and rejection.status != 405:
            status = Status(code=rejection.grpc_code, message=str(rejection))
            return self._with_message(rejection.status, status, encoding, headers)
        headers["Content-Type"] = "text/plain; charset=utf-8"
        return self.build(rejection.status, headers, f"{rejection}\n".encode())

    def build(self, status: int, own: Mapping[str, str], body: bytes = b"") -> Response:
        headers = CIMultiDict(Server="seamgate")
        headers.update(self._configured)
        headers.update(own)
        return response(status, headers, body)

    def _with_message(
        self, status: int, message: Message, encoding: Encoding, headers: Mapping[str, str]
    ) -> Response:
        if encoding is Encoding.JSON:
            body = json_format.MessageToJson(message, indent=None).encode()
        else:
            body = message.SerializeToString()
        return self.build(status, {"Content-Type": encoding.value, **headers}, body)


class _Upload(Exchange):
    """A request whose head is in order. `export` is all of it but the body."""

    def __init__(
        self, export: Export, intake: Intake, responses: _Responses, cors: Mapping[str, str]
    ) -> None:
        self.response = None
        self._export, self._intake, self._responses, self._cors = export, intake, responses, cors
        self._body, self._share = io.BytesIO(), Share(intake.budget)

    def receive(self, data: bytes) -> None:
        if self.response:
            return
        try:
            if (size := self._body.tell() + len(data)) > self._export.limit:
                raise too_large(self._export.limit)
            # Bytes count as they come: a declared length alone must not use up the budget.
            self._share.hold(size)
            self._body.write(data)
        except Exception as error:
            self.refuse(error)

    def complete(self, on_response: Callable[[], None]) -> None:
        """From here on the request is committed even if its client gives up and leaves."""
        if self.response:
            return
        sent = structs.replace(self._export, body=self._body.getvalue())
        try:
            self._intake.accept(sent, self._share).add_done_callback(self._respond)
            self._on_response = on_response
        except Exception as error:
            self.refuse(error)

    def refuse(self, error: Exception) -> None:
        if not self.response:
            self._share.hold(0)
            self._body.close()
            self.response = self._responses.rejected(error, self._export.encoding, self._cors)

    def _respond(self, committed: asyncio.Future[Receipt]) -> None:
        if isinstance(error := committed.exception(), Exception):
            self.refuse(error)
        else:
            self._share.hold(0)
            self.response = self._responses.accepted(self._export, committed.result(), self._cors)
        self._on_response()


def _path(target: bytes) -> bytes:
    with suppress(HttpParserError):
        return unquote_to_bytes(parse_url(target).path or b"")
    return b""
