"""The upstream of a test: a real HTTP server that keeps what it accepts."""

import gzip
import re
import threading
from dataclasses import dataclass

from pytest_httpserver import HTTPServer
from werkzeug import Response

from seamgate.otlp.batch import Signal
from seamgate.otlp.signals import SCHEMAS
from tests.support.records import EPOCH_MS, plain


@dataclass
class Received:
    signal: Signal
    headers: dict
    body: bytes
    """Inflated."""
    as_sent: bytes

    @property
    def message(self):
        return SCHEMAS[self.signal].request.FromString(self.body)

    @property
    def logs(self):
        resources = self.message.resource_logs if self.signal is Signal.LOGS else []
        return [
            Log(record, scope.scope.name, resource.resource)
            for resource in resources
            for scope in resource.scope_logs
            for record in scope.log_records
        ]


class Log:
    def __init__(self, record, scope, resource):
        self.record, self.scope, self.resource = record, scope, resource
        self.attributes = {pair.key: plain(pair.value) for pair in record.attributes}
        self.session = self.attributes.get("session.id")
        self.seq = self.attributes.get("event.seq")
        self.ms = record.time_unix_nano // 1_000_000 - EPOCH_MS

    @property
    def body(self):
        return plain(self.record.body)


class Collector:
    """Set `answer` to a function of a `Received`, which gives a status or a `Response`."""

    def __init__(self):
        self.answer = lambda received: 200
        self.attempts = []
        self.accepted = []
        self._server = HTTPServer("127.0.0.1", 0, threaded=True)
        self._server.expect_request(re.compile(".*")).respond_with_handler(self._handle)
        self._server.start()
        self.endpoint = self._server.url_for("").rstrip("/")
        self.url = f"{self.endpoint}/v1/logs"

    def stop(self):
        # The server notices only at its next poll, which no test needs to wait for.
        threading.Thread(target=self._server.stop, daemon=True).start()

    def logs(self):
        return [log for received in self.accepted for log in received.logs]

    def seqs(self, session=None):
        return [log.seq for log in self.logs() if session in (None, log.session)]

    def everything(self):
        """Every byte that reached the server, whether or not it was accepted."""
        return b"".join(received.body for received in self.attempts)

    def _handle(self, request):
        body = as_sent = request.get_data()
        if request.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        headers = {name.lower(): value for name, value in request.headers}
        received = Received(Signal(request.path.rpartition("/")[2]), headers, body, as_sent)
        self.attempts.append(received)
        response = self.answer(received)
        if isinstance(response, int):
            response = Response(b"", response, content_type="application/x-protobuf")
        if response.status_code == 200:
            self.accepted.append(received)
        return response
