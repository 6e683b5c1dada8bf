"""A real receiver in front of a consumer that only takes notes, and clients for both transports."""

import asyncio
import queue
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests
from google.rpc.status_pb2 import Status

from seamgate.otlp.batch import Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.receiver.answers import Receipt
from seamgate.receiver.config import ReceiverConfig
from seamgate.receiver.consumer import Budget, Intake
from seamgate.receiver.grpc import grpc
from seamgate.receiver.server import Listeners
from seamgate.settings.bearer import BearerConfig
from tests.support.certificates import Authority
from tests.support.loop import background_loop

STATUSES = {
    "OK": 200,
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "UNIMPLEMENTED": 404,
    "RESOURCE_EXHAUSTED": 413,
    "CANCELLED": 499,  # The library's answer to a call that meets a stop. Senders retry it.
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
}


@dataclass
class Answer:
    status: int
    """A gRPC code is given as the HTTP status that OTLP pairs it with; no connection, as 503."""
    message: str = ""
    body: bytes = b""


class Listening:
    def __init__(self, transport, budget):
        self.transport = transport
        self.budget = budget
        self.exports = queue.Queue()
        self.reply = lambda export: Receipt()
        self.refused = []

    def __call__(self, export):
        return asyncio.get_running_loop().run_in_executor(None, self._consume, export)

    def _consume(self, sent):
        export = sent.inflated(sent.limit)
        self.exports.put(export)
        return self.reply(export)

    def count(self, transport, status):
        self.refused.append((transport, status))

    def taken(self):
        return self.exports.get(timeout=10)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=10)

    def post(self, body=b"{}", headers=None, path="/v1/logs", method="POST"):
        headers = {"Content-Type": "application/json"} | (headers or {})
        with requests.Session() as session:
            session.trust_env = False
            url = f"http://127.0.0.1:{self.port}{path}"
            return session.request(method, url, data=body, headers=headers, timeout=10)

    def send(self, body=b"\n\0", *, signal="logs", headers=None, host="127.0.0.1", **options):
        """Options: `gzip` for a body that is gzipped already, `ca`, and a client's `identity`."""
        send = self._over_http if self.transport == "http" else self._over_grpc
        return send(f"{host}:{self.port}", Signal(signal), body, headers or {}, **options)

    def _over_http(self, address, signal, body, headers, gzip=False, ca=None, identity=None):
        headers = {"Content-Type": "application/x-protobuf", **headers}
        with requests.Session() as session:
            session.trust_env = False
            try:
                response = session.post(
                    f"{'https' if ca else 'http'}://{address}/v1/{signal}",
                    data=body,
                    headers=headers | ({"Content-Encoding": "gzip"} if gzip else {}),
                    verify=ca,
                    cert=identity and tuple(identity.values()),
                    timeout=10,
                )
            except requests.ConnectionError:
                return Answer(503)
        message = "" if response.ok else Status.FromString(response.content).message
        return Answer(response.status_code, message, response.content)

    def _over_grpc(self, address, signal, body, headers, gzip=False, ca=None, identity=None):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        if ca:
            files = [ca, *reversed((identity or {}).values())]
            credentials = grpc.ssl_channel_credentials(*(Path(each).read_bytes() for each in files))
            channel = grpc.secure_channel(address, credentials, options)
        else:
            channel = grpc.insecure_channel(address, options)
        with channel:
            export = channel.unary_unary(f"/{SCHEMAS[signal].service}/Export")
            try:
                return Answer(200, body=export(body, metadata=list(headers.items()), timeout=10))
            except grpc.RpcError as error:
                return Answer(STATUSES[error.code().name], error.details())


@pytest.fixture(scope="package")
def run():
    with background_loop() as run:
        yield run


@pytest.fixture
def listen(run):
    def listen(transport="http", *, bearer=None, signals=Signal, budget=256 << 20, **keys):
        keys = {"endpoint": "localhost:0"} | keys
        authenticators = {}
        if bearer:
            keys["auth"] = {"authenticator": "bearertokenauth"}
            authenticators["bearertokenauth"] = BearerConfig.model_validate(bearer)
        config = ReceiverConfig.model_validate({"protocols": {transport: keys}})
        listening = Listening(transport, Budget(budget))
        intake = Intake("otlp", set(signals), listening, listening.budget, listening.count)
        receiver = Listeners()
        run(receiver.update([(config, intake)], authenticators))
        listening.port = int(receiver.endpoints[f"otlp/{transport}"].rpartition(":")[2])
        listening.stop = lambda grace: run(receiver.stop(grace))
        started.callback(listening.stop, 0)
        return listening

    with ExitStack() as started:
        yield listen


@pytest.fixture(params=["http", "grpc"])
def transport(request):
    return request.param


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")
