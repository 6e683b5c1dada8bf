"""The gateway under test: one spool, and one process after another."""

import http.client
import json
import re
import resource
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

from seamgate.service.admin.client import connect_admin
from seamgate.service.config.load import locate
from seamgate.settings.errors import SetupError
from tests.faults.upstream import APPS, TIMEOUT
from tests.support.gateway import configuration, eventually

_RECEIVERS = {"otlp": "harnesses", "otlp/apps": "apps"}


class Subject:
    def __init__(self, home, upstreams, account):
        self._upstreams, self._account = upstreams, account
        self._config, self._log, self._clock = home / "gateway.yaml", home / "log", home / "clock"
        self.directory = home / "spool"
        self.process = self._life = None
        """A life is the endpoints of one process, from when it is ready until it is told to end."""
        self.apps_accepted = 0
        """As the latest process found it, before any request."""
        self.start_seconds = 1.0
        # Nobody connects while the process dies, so nobody reaches a port that it has given up.
        self._port = threading.Lock()
        self._clock.write_bytes(struct.pack("d", 0))

    def launch(self, mode, *, size_mib, workers=0, **gate):
        exporter = {"timeout": f"{TIMEOUT}s", "sending_queue": {"batch": {"flush_timeout": "20ms"}}}
        config = configuration(
            "",
            mode,
            gate={"share_usage": True, **gate},
            exporter=exporter,
            directory=str(self.directory),
            max_size_mib=size_mib,
        )
        block = config["exporters"].pop("otlp_http")
        for name, upstream in self._upstreams.items():
            config["exporters"][name] = block | {"endpoint": upstream.endpoint}
        config["service"] |= {"workers": workers, "shutdown_timeout": "300ms"}
        listener = {"endpoint": "127.0.0.1:0", "auth": {"authenticator": "bearertokenauth"}}
        config["receivers"] = {name: {"protocols": {"http": listener}} for name in _RECEIVERS}
        senders = {name: {"token": self.token(receiver)} for receiver, name in _RECEIVERS.items()}
        config["extensions"]["bearertokenauth"] = {"senders": senders}
        config["service"]["extensions"].append("bearertokenauth")
        config["processors"]["memory_limiter"] = {"limit_mib": 512}
        harnesses = {
            "receivers": ["otlp"],
            "exporters": [it for it in self._upstreams if it != APPS],
        }
        apps = {"receivers": ["otlp/apps"], "exporters": [APPS]}
        config["service"]["pipelines"] = {
            "logs": harnesses | {"processors": ["memory_limiter"]},
            **dict.fromkeys(("logs/apps", "traces", "metrics"), apps),
        }
        self._config.write_text(json.dumps(config))
        self._spool = locate([str(self._config)])
        command = [sys.executable, "-m", "tests.faults.launch", self._clock]
        with self._log.open("wb") as log:
            arguments = "run", "--config", self._config
            self.process = subprocess.Popen([*command, *arguments], stdout=log, stderr=log)

    def start(self, mode, **settings):
        began = time.monotonic()
        self.launch(mode, **settings)
        ready = self._await_ready(1)
        self.start_seconds = time.monotonic() - began
        self.apps_accepted = self.ask(lambda admin: admin.status()).exporters[APPS].accepted
        self._life = dict(re.findall(r"(\S+)/http on ([^\s,;]+)", ready))

    def reload(self):
        before = self.log().count("ready in")
        self.process.send_signal(signal.SIGHUP)
        self._await_ready(before + 1)

    def _await_ready(self, times):
        def ready():
            assert self.process.poll() is None, self.log()
            return re.findall(r"ready in .*; sending", self.log())[times - 1 :]

        return eventually(ready, 120)[0]

    def await_life(self, after=None):
        return eventually(lambda: (life := self._life) is not after and life, 600)

    def expect_ended(self, life):
        self._account.expect(life is not self._life, "a gateway that runs answers every request")

    def expect_no_refusal(self, answer):
        if answer.status not in (200, 503):
            cause = b""
            with suppress(OSError, http.client.HTTPException):  # A kill may cut it off.
                cause = answer.read()
            self._account.expect(False, f"a sound request never gets {answer.status}: {cause}")

    def token(self, receiver):
        return f"the token of the {_RECEIVERS[receiver]}".replace(" ", "-")

    def stop(self, how=signal.SIGTERM):
        """End the process, and search all that it leaves behind. Returns its log."""
        with self._port:
            self._life = None
            self.process.send_signal(how)
        status = self.process.wait(60)
        self._account.expect(status == (-how if how == signal.SIGKILL else 0), "it stops as told")
        self._account.search("in logs", self.log().encode())
        for path in filter(lambda path: path.is_file(), self.directory.glob("*")):
            self._account.search("on disk", path.read_bytes())
        return self.log()

    def log(self):
        return self._log.read_text()

    def connect(self, receiver, life):
        with self._port:
            if life is not self._life:
                raise ConnectionRefusedError
            connection = http.client.HTTPConnection(life[receiver], timeout=60)
            connection.connect()
            return connection

    def ask(self, question):
        """Whichever call is the first to meet a damaged page is told to try again."""
        while True:
            try:
                with connect_admin(self._spool) as admin:
                    return question(admin)
            except SetupError as error:
                if "has been salvaged" not in str(error):
                    raise

    def set_clock(self, days):
        with self._clock.open("r+b") as clock:
            clock.write(struct.pack("d", days * 86400))

    def limit_files(self, size):
        """Writes past this offset in any file fail, as on a full disk. None lifts the limit."""
        soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size or soft, hard))
