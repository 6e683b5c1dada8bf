"""What the demo runs on: a real gateway with a throwaway spool, and a stand-in upstream."""

import asyncio
import gzip
import json
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from tempfile import TemporaryDirectory

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.service.config.load import load
from seamgate.service.config.policy import Policy
from seamgate.service.gateway import Gateway, open_gateway
from seamgate.service.status import Status
from seamgate.settings.errors import SetupError


class DemoCollector(ThreadingTCPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _CollectorHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1/logs"
        self.records: list[LogRecord] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _CollectorHandler(BaseHTTPRequestHandler):
    server: DemoCollector

    def do_POST(self) -> None:
        body = gzip.decompress(self.rfile.read(int(self.headers["content-length"])))
        for resource in ExportLogsServiceRequest.FromString(body).resource_logs:
            for scope in resource.scope_logs:
                self.server.records += scope.log_records
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@dataclass(frozen=True, slots=True)
class Stage:
    gateway: Gateway
    upstream: DemoCollector

    @property
    def address(self) -> str:
        return self.gateway.endpoints["otlp/http"]

    def settle(self, records: int) -> Status:
        """Wait until the gateway has taken that many records, and sent all that may leave."""
        deadline = time.monotonic() + 20
        while (status := self.gateway.admin.status()).accepted < records or status.queued:
            if time.monotonic() > deadline:
                raise SetupError("The demo's records got stuck. Does a firewall block 127.0.0.1?")
            time.sleep(0.02)
        return status


def perform(play: Callable[[Stage], None]) -> None:
    # The person's own proxies and OpenTelemetry settings have no part in this.
    for name in list(os.environ):
        if name.upper().startswith("OTEL_") or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ["no_proxy"] = "*"
    with TemporaryDirectory(prefix="seamgate-demo-") as scratch, DemoCollector() as upstream:
        asyncio.run(_perform(play, Path(scratch), upstream))


async def _perform(play: Callable[[Stage], None], scratch: Path, upstream: DemoCollector) -> None:
    config = {
        "mode": "FEEDBACK_ONLY",
        "exporter": {"url": upstream.url},
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}},
        "extensions": {"file_storage": {"directory": str(scratch / "spool")}},
    }
    path = scratch / "demo.yaml"
    path.write_text(json.dumps(config, ensure_ascii=False), "utf-8")
    # Nor has a company's policy: these records are made up, and stay in this process.
    async with open_gateway(load([str(path)], policy=Policy())) as gateway:
        await asyncio.to_thread(play, Stage(gateway, upstream))
