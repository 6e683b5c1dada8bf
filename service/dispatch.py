"""Delivery's side of the spool: one exporter's queue of one signal. Each call blocks."""

import logging
import time
from contextlib import suppress

from seamgate.otlp.batch import Batch, Signal
from seamgate.processors.gate.config import Mode
from seamgate.service.plan import Route
from seamgate.service.processing import Processing
from seamgate.service.shipment import Shipment
from seamgate.spool import exporters, queue
from seamgate.spool.errors import SpoolError
from seamgate.spool.queue import Amount, Cursor
from seamgate.spool.store import Spool

_log = logging.getLogger("seamgate.delivery")


class Dispatch:
    def __init__(
        self,
        name: str,
        signal: Signal,
        route: Route,
        mode: Mode,
        spool: Spool,
        processing: Processing,
    ) -> None:
        self.name, self.signal, self.route = name, signal, route
        self.enough = Amount(route.batching.min_records, route.batching.max_bytes)
        self.unsettled: list[Shipment] = []
        """Finished, but not yet written down: on a full disk, delivery goes on past them."""
        self._origin, self._destination = route.exporter.origin, route.exporter.destination
        self._mode, self._spool, self._processing = mode, spool, processing
        self._fault: str | None = None

    def waiting(self) -> Amount:
        self._write_down()
        with self._spool.transaction() as db:
            return queue.waiting(db, self.name, self.signal.value, self._cursor(), self.enough)

    def take(self, most_records: int) -> tuple[Shipment, Batch]:
        most = Amount(self.route.batching.max_records, self.route.batching.max_bytes)
        with self._spool.transaction() as db:
            pieces = queue.front(
                db, self.name, self.signal.value, self._cursor(), most, most_records
            )
            shipment, batch = Shipment(self.name, self._generation), Batch(self.signal, [])
        for piece in pieces:
            # Starting up has seen to this already. It is checked again where it matters.
            allowed = self._mode is Mode.FULL or piece.slice.consent_time is not None
            if not allowed or piece.slice.origin != self._origin:
                raise SpoolError("a queued record has no authority to leave")
            batch.records += shipment.add(piece, self._processing, self._destination)
        return shipment, batch

    def finish(self, shipment: Shipment) -> None:
        shipment.at = time.time()
        self.unsettled.append(shipment)
        self._write_down()

    def note(self, fault: str | None) -> None:
        """Record how the latest attempt went, if that is news."""
        if fault == self._fault:
            return
        self._fault = fault
        if fault:
            _log.warning("%s (%s): %s", self.name, self.signal, fault)
        else:
            _log.info("%s (%s): delivering again", self.name, self.signal)
        with suppress(SpoolError), self._spool.transaction() as db:
            if fault:
                exporters.note_fault(db, self.name, self.signal.value, fault, time.time())
            else:
                exporters.note_recovery(db, self.name, self.signal.value)

    @property
    def _generation(self) -> int:
        return self._spool.database.generation

    def _cursor(self) -> Cursor:
        current = self.unsettled and self.unsettled[-1].generation == self._generation
        return self.unsettled[-1].end if current else (0, 0)

    def _write_down(self) -> None:
        with suppress(SpoolError):
            while self.unsettled:
                with self._spool.transaction() as db:
                    if self.unsettled[0].generation == self._generation:
                        self.unsettled[0].settle(db)
                del self.unsettled[0]
