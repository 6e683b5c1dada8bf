"""HTTP/1.1 connections: how many, for how long, and with none of their content in a log.

llhttp does the parsing. A request gets no task and no timer of its own: in a general server, those
cost more than decoding a small request does.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Literal, NamedTuple, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from seamgate.receiver.answers import Rejection, too_slow
from seamgate.receiver.config import HttpConfig
from seamgate.receiver.sockets import max_connections

MAX_HEADERS, MAX_HEAD_BYTES, MAX_PIPELINED = 128, 64 << 10, 32
_LINGER = 10.0
"""The rest of a refused body is read for this long, since a reset could overtake the answer."""

_Wait = Literal["head", "body", "refused body", "answer", "client", "close"]


class Response(NamedTuple):
    head: bytes
    """The status line, and the headers that do not depend on the connection or the time."""
    body: bytes


def response(status: int, headers: Mapping[str, str], body: bytes = b"") -> Response:
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"]
    lines += (f"{name}: {value}\r\n" for name, value in headers.items())
    if status != HTTPStatus.NO_CONTENT:
        lines.append(f"Content-Length: {len(body)}\r\n")
    return Response("".join(lines).encode(), body)


class Request(NamedTuple):
    method: bytes
    target: bytes
    headers: dict[str, str]
    """By name in lower case."""
    certificate: bytes | None


class Exchange:
    """One request, from its head to its answer. As it is, it ignores the body. No method raises."""

    def __init__(self, known: Response | None = None) -> None:
        self.response = known
        """It may be known before the body has ended."""

    def receive(self, data: bytes) -> None:
        pass

    def complete(self, on_response: Callable[[], None]) -> None:
        """The body is whole. `on_response` is called later, unless there is one on return."""

    def refuse(self, error: Exception) -> None:
        """The body will not be whole."""


_NOT_HTTP = Exchange(
    response(
        400,
        {"Content-Type": "text/plain"},
        b"the request is not valid HTTP/1.1, or its headers are too many or too long\n",
    )
)


class Connections:
    """The protocol factory of one listener."""

    def __init__(self, begin: Callable[[Request], Exchange], config: HttpConfig) -> None:
        self.begin, self.config = begin, config
        """A reload replaces these two, and the connections stay open."""
        self.open: set[Connection] = set()
        self.waiting: dict[Connection, None] = {}
        """The connections whose client has the next move, the longest waited for first."""
        self.most = max_connections()
        self.draining = self.closed = False

    def __call__(self) -> "Connection":
        return Connection(self)

    async def drain(self, grace_seconds: float, *, linger: bool) -> None:
        """Let the requests that have begun finish, then close every connection.

        To close an idle one can cut off a request that is on its way. If they `linger`, each is
        told with its next answer instead.
        """
        self.draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                while any(linger or connection.in_request for connection in self.open):
                    await asyncio.sleep(0.01)
        self.closed = True
        for connection in list(self.open):
            connection.close()
        await asyncio.sleep(0)


class Connection(asyncio.Protocol):
    """The parser calls the methods that begin with `on_`."""

    def __init__(self, server: Connections) -> None:
        self._server, self._loop = server, asyncio.get_running_loop()
        self._certificate: bytes | None = None
        self._target = b""
        self._headers: dict[str, str] = {}
        self._header_count = self._unparsed = 0
        self._unanswered: deque[tuple[Exchange, Request]] = deque()
        self._arriving: Exchange | None = None
        """The one whose body has not ended. It may have been answered already."""
        self._takes_more, self._is_paused, self._is_clogged = True, False, False
        self._wait: _Wait | None = None
        self._deadline = self._alarm_at = math.inf
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def in_request(self) -> bool:
        return bool(self._unanswered)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, server = cast(asyncio.Transport, transport), self._server
        self._parser = HttpRequestParser(self)
        if tls := transport.get_extra_info("ssl_object"):
            self._certificate = tls.getpeercert(binary_form=True)
        server.open.add(self)
        self._wait_for("head", server.config.read_header_timeout)
        if server.closed:
            # It was accepted before the port closed, and the drain did not know of it.
            self._abort()
        # Idle and slow clients give way, so that they cannot lock out one with a batch to send.
        elif len(server.waiting) > server.most:
            next(iter(server.waiting))._abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_reading(_broken_body())
        self._server.open.discard(self)
        self._server.waiting.pop(self, None)
        if self._alarm:
            self._alarm.cancel()
        # These refer to this object, and the collector of cycles seldom runs.
        self._unanswered.clear()
        del self._parser

    def pause_writing(self) -> None:
        self._is_clogged = True
        self._choose_wait()

    def resume_writing(self) -> None:
        self._is_clogged = False
        self._loop.call_soon(self._answer)

    def data_received(self, data: bytes) -> None:
        if not (self._takes_more or self._arriving):
            return
        self._unparsed += len(data)
        try:
            self._parse(data)
        except HttpParserError:  # Its message may quote the request.
            if self._takes_more and not self._arriving:
                self._unanswered.append((_NOT_HTTP, Request(b"", b"", {}, None)))
            self._stop_reading(_broken_body())
        self._answer()

    def close(self) -> None:
        self._wait_for("close", self._server.config.write_timeout)
        self._transport.close()

    def on_message_begin(self) -> None:
        self._target, self._header_count = b"", 0

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        self._header_count += 1
        if self._header_count > MAX_HEADERS:
            raise HttpParserError
        name, value = raw_name.decode().lower(), raw_value.strip().decode(errors="surrogateescape")
        # A list passes no check of one value, so nothing depends on which of two would count.
        earlier = self._headers.get(name)
        self._headers[name] = value if earlier is None else f"{earlier}, {value}"

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser.should_upgrade():
            return
        headers, self._headers, self._unparsed = self._headers, {}, 0
        if not (is_current := parser.get_http_version() == "1.1"):
            headers.pop("expect", None)
        elif "host" not in headers:
            raise HttpParserError
        if self._takes_more:
            request = Request(parser.get_method(), self._target, headers, self._certificate)
            self._arriving, self._wait = self._server.begin(request), None
            self._unanswered.append((self._arriving, request))
            has_room = len(self._unanswered) < MAX_PIPELINED
            self._takes_more = is_current and has_room and parser.should_keep_alive()

    def on_body(self, data: bytes) -> None:
        self._unparsed = 0
        if self._arriving:
            self._arriving.receive(data)

    def on_message_complete(self) -> None:
        if exchange := self._arriving:
            self._arriving, self._unparsed = None, 0
            self._headers.clear()  # Trailers.
            exchange.complete(self._answer)

    def _parse(self, data: bytes) -> None:
        while self._takes_more or self._arriving:
            try:
                self._parser.feed_data(data)
                break
            except HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
                self._parser = HttpRequestParser(self)
        if self._unparsed > MAX_HEAD_BYTES:
            raise HttpParserError

    def _without_upgrade(self) -> bytes:
        """The head again. Java and curl offer h2c, and the parser then skips the body."""
        headers, self._headers = self._headers, {}
        if headers.pop("upgrade", None) is None:  # CONNECT.
            raise HttpParserError
        lines = [f" HTTP/{self._parser.get_http_version()}", *map(": ".join, headers.items())]
        rest = "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
        return b"%b %b%b" % (self._parser.get_method(), self._target, rest)

    def _stop_reading(self, cause: Rejection) -> None:
        if self._arriving:
            self._arriving.refuse(cause)
        self._arriving, self._takes_more = None, False

    def _answer(self) -> None:
        """Write the responses that are known, in the order of their requests."""
        if self._transport.is_closing():
            return
        server, unanswered = self._server, self._unanswered
        is_ending = server.draining or not server.config.keep_alives_enabled
        pieces: list[bytes] = []
        while unanswered and (known := unanswered[0][0].response):
            exchange, request = unanswered.popleft()
            if is_ending or exchange is self._arriving:
                self._takes_more = False
            end = b"\r\n" if self._takes_more or unanswered else b"Connection: close\r\n\r\n"
            body = b"" if request.method == b"HEAD" else known.body
            pieces += known.head, _date(int(time.time())), end, body
        if pieces:
            self._transport.write(b"".join(pieces))
        self._choose_wait()

    def _choose_wait(self) -> None:
        config, unanswered = self._server.config, self._unanswered
        if self._transport.is_closing():
            return
        if self._is_paused != (self._is_clogged or len(unanswered) > 1):
            self._is_paused = not self._is_paused
            (self._transport.pause_reading if self._is_paused else self._transport.resume_reading)()
        if self._is_clogged:
            self._wait_for("client", config.write_timeout)
        elif unanswered and unanswered[0][0] is not self._arriving:
            self._wait_for("answer", 0)
        elif unanswered:
            self._wait_for("body", config.read_timeout)
            if unanswered[0][1].headers.pop("expect", "").lower() == "100-continue":
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        elif self._arriving:
            self._wait_for("refused body", _LINGER)
        elif self._takes_more:
            self._wait_for("head", config.idle_timeout)
        else:
            self.close()

    def _wait_for(self, what: _Wait, seconds: float) -> None:
        """With 0 seconds, for ever. A wait that is under way keeps its deadline."""
        if what == self._wait:
            return
        self._wait, waiting = what, self._server.waiting
        waiting.pop(self, None)
        if what != "answer":
            waiting[self] = None
        self._deadline = self._loop.time() + seconds if seconds else math.inf
        # An alarm that rings too early is set again, so few requests touch it.
        if self._deadline < self._alarm_at:
            self._set_alarm()

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = at = self._deadline
        self._alarm = self._loop.call_at(at, self._ring) if at < math.inf else None

    def _ring(self) -> None:
        if self._alarm_at < self._deadline:
            self._set_alarm()
            return
        self._alarm_at = math.inf
        if self._wait == "body":
            self._stop_reading(too_slow())
            self._answer()
        else:
            self._abort()

    def _abort(self) -> None:
        self._server.waiting.pop(self, None)
        self._transport.abort()


def _broken_body() -> Rejection:
    return Rejection(400, "the body is cut short, or its chunks are malformed")


@lru_cache(1)
def _date(now: int) -> bytes:
    return f"Date: {formatdate(now, usegmt=True)}\r\n".encode()
