"""Decoding and redaction in other processes, for machines with cores to spare."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any

from seamgate.otlp.batch import Batch
from seamgate.otlp.errors import Unavailable
from seamgate.receiver.consumer import Export
from seamgate.service import heap
from seamgate.service.ingest.processing import Processing
from seamgate.service.telemetry.config import TelemetryConfig
from seamgate.service.telemetry.logs import configure_logs

_log = logging.getLogger("seamgate.workers")
# Below this, the trip to another process costs more than the work.
_WORTH_THE_TRIP = 64 << 10
_GIVE_BACK_EVERY = 10.0

_own: Processing


class _Worker(SpawnProcess):
    def terminate(self) -> None:
        """A broken pool waits for its other workers to end, and they ignore SIGTERM."""
        self.kill()


class _Context(SpawnContext):
    Process = _Worker


class _Pool(ProcessPoolExecutor):
    """Its workers ignore signals. They end when a pipe closes, as it does if the gateway dies."""

    def __init__(self, count: int, telemetry: TelemetryConfig, arguments: Any) -> None:
        watched, self._lifeline = multiprocessing.Pipe(duplex=False)
        super().__init__(count, _Context(), _prepare, (watched, telemetry, arguments))
        self.starts = [self.submit(os.getpid) for _ in range(count)]

    def close(self) -> None:
        self._lifeline.close()
        self.shutdown(cancel_futures=True)


class Workers:
    def __init__(self, count: int, local: Processing, telemetry: TelemetryConfig) -> None:
        self._local, self._arguments = local, (count, telemetry, local.arguments)
        self._replacing = threading.Lock()
        self._closed = False
        self._pool = _Pool(*self._arguments)
        for start in self._pool.starts:
            start.result()

    def run(self, export: Export, pipelines: Sequence[str]) -> list[Batch]:
        pool = self._pool
        # A sender cannot wait for new workers to start, so the gateway stands in for them.
        if len(export.body) < _WORTH_THE_TRIP or not pool.starts[0].done():
            return self._local.run(export, pipelines)
        try:
            working = pool.submit(_run, export, pipelines, self._local.learned)
        except RuntimeError:  # A worker had died before this request came.
            self._replace(pool)
            return self._local.run(export, pipelines)
        try:
            return working.result()
        except BrokenExecutor:
            # This request may be what killed it, so it is not tried in the gateway's own process.
            self._replace(pool)
            raise Unavailable("a worker process died") from None

    def close(self) -> None:
        with self._replacing:
            self._closed = True
            self._pool.close()

    def _replace(self, broken: _Pool) -> None:
        with self._replacing:
            if self._pool is broken and not self._closed:
                _log.error("A worker process died. New workers are starting.")
                broken.close()
                self._pool = _Pool(*self._arguments)


def _prepare(lifeline: "Connection[Any, Any]", telemetry: TelemetryConfig, arguments: Any) -> None:
    global _own
    # A signal to the whole group is for the gateway, which needs its workers to finish.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_follow, args=[lifeline], daemon=True).start()
    configure_logs(telemetry)
    _own = Processing(*arguments)


def _follow(lifeline: "Connection[Any, Any]") -> None:
    try:
        while not lifeline.poll(_GIVE_BACK_EVERY):
            heap.give_back()
    finally:
        os._exit(0)


def _run(export: Export, pipelines: Sequence[str], learned: frozenset[str]) -> list[Batch]:
    _own.learn(learned)
    return _own.run(export, pipelines)
