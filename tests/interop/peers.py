"""The real programs on the other side of the wire. A missing one fails its tests."""

import json
import subprocess
from pathlib import Path
from urllib.parse import quote

from bench.process import Process, free_ports, tool
from tests.support import secrets

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PLANTED = secrets.github_token()


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def node(script, packages, *arguments, **environment):
    """Run one of the scripts here. It inherits nothing, so no setting can point it elsewhere."""
    command = [tool("node/bin/node"), HERE / script, *arguments]
    environment["NODE_PATH"] = tool(f"{packages}/node_modules")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


class Harness:
    """The published plugin, playing the scenarios in harness.cjs as one user."""

    def __init__(self, home):
        self._home = home

    def play(self, url, *scenarios, mode="FULL", authority=None, **headers):
        config = {
            "mode": mode,
            "exporter": {"url": url, "compression": "gzip"},
            "shutdownTimeoutMillis": 30_000,
        }
        environment = {"DSH_HOME": self._home, "PLANTED": PLANTED}
        pairs = (f"{name}={quote(value)}" for name, value in headers.items())
        environment["OTEL_EXPORTER_OTLP_LOGS_HEADERS"] = ",".join(pairs)
        if authority:
            environment["NODE_EXTRA_CA_CERTS"] = authority.file
        node("harness.cjs", "plugin", json.dumps(config), *scenarios, **environment)


class Otelcol(Process):
    """The Collector, passing every signal from an `otlp` receiver straight to one exporter."""

    def __init__(self, home, exporters, *, http=None, grpc=None, extensions=None):
        ports = free_ports(2)
        self.http, self.grpc = (f"127.0.0.1:{port}" for port in ports)
        protocols = {
            "http": {"endpoint": self.http, **(http or {})},
            "grpc": {"endpoint": self.grpc, **(grpc or {})},
        }
        # With no queue, an acknowledgement means that the next hop has the records.
        direct = {"sending_queue": {"enabled": False}}
        pipeline = {"receivers": ["otlp"], "exporters": list(exporters)}
        config = {
            "receivers": {"otlp": {"protocols": protocols}},
            "exporters": {name: block | direct for name, block in exporters.items()},
            "extensions": extensions or {},
            "service": {
                "extensions": list(extensions or {}),
                "pipelines": dict.fromkeys(("logs", "traces", "metrics"), pipeline),
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        path = home / f"otelcol-{ports[0]}.yaml"
        path.write_text(json.dumps(config))
        super().__init__([tool("otelcol"), "--config", path], ports, path.with_suffix(".log"))


def relocated(text, moves):
    """A shipped file's text, with the paths and addresses of a deployment made local."""
    for deployed, local in moves.items():
        assert deployed in text
        text = text.replace(deployed, str(local))
    return text
