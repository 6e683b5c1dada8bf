"""What a person can ask of a spool. A running gateway answers through its control channel."""

import time
from collections.abc import Callable

from seamgate.processors.gate.config import GateConfig, Mode
from seamgate.service.report import report
from seamgate.service.status import Status
from seamgate.spool import backlog, gate
from seamgate.spool.store import Spool


class Desk:
    """Each public method can be called from another process, so it takes and gives plain data."""

    def __init__(
        self,
        spool: Spool,
        *,
        running: GateConfig | None = None,
        on_queued: Callable[[], None] = lambda: None,
        ignored: Callable[[], int] = lambda: 0,
    ) -> None:
        self._spool, self._on_queued, self._ignored = spool, on_queued, ignored
        self._running = running is not None
        with spool.transaction() as db:
            self._gate = running or GateConfig.model_validate_json(gate.load(db) or "{}")

    def status(self) -> Status:
        mode = self._gate.mode.value
        return report(self._spool, mode, running=self._running, ignored=self._ignored())

    def retry(self, *, former_endpoints: bool) -> tuple[int, int]:
        """Queue what was set aside. Returns how many records, and how many stay set aside."""
        if self._gate.mode is Mode.DISABLED:
            return 0, self.status().set_aside
        with self._spool.transaction() as db:
            counts = backlog.requeue(db, time.time(), former_endpoints=former_endpoints)
        self._on_queued()
        return counts
