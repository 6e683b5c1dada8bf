"""Decoding and redaction in other processes, for machines with cores to spare."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from seamgate.otlp.batch import Batch
from seamgate.otlp.errors import Unavailable
from seamgate.receiver.consumer import Export
from seamgate.service.processing import Processing
from seamgate.service.telemetry.config import TelemetryConfig
from seamgate.service.telemetry.logs import configure_logs

# Below this, the trip to another process costs more than the work.
_WORTH_THE_TRIP = 64 << 10

_own: Processing


class Workers:
    def __init__(self, count: int, local: Processing, telemetry: TelemetryConfig) -> None:
        self._count, self._local, self._telemetry = count, local, telemetry
        self._replacing = threading.Lock()
        self._pool = self._start()

    def run(self, export: Export, pipelines: Sequence[str]) -> list[Batch]:
        if len(export.body) < _WORTH_THE_TRIP:
            return self._local.run(export, pipelines)
        pool = self._pool
        try:
            return pool.submit(_run, export, pipelines, self._local.learned).result()
        except BrokenExecutor:
            with self._replacing:
                if self._pool is pool:
                    self._pool = self._start()
            raise Unavailable("a worker process died, and has been replaced") from None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _start(self) -> ProcessPoolExecutor:
        arguments = self._telemetry, self._local.arguments
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(self._count, context, _prepare, arguments)
        for started in [pool.submit(os.getpid) for _ in range(self._count)]:
            started.result()
        return pool


def _prepare(telemetry: TelemetryConfig, arguments: Any) -> None:
    global _own
    # A signal to the whole group is for the gateway, which needs its workers to finish.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    configure_logs(telemetry)
    _own = Processing(*arguments)


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(export: Export, pipelines: Sequence[str], learned: frozenset[str]) -> list[Batch]:
    _own.learn(learned)
    return _own.run(export, pipelines)
