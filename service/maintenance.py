"""The spool's background work: long releases, expiry, scrubbing, wiping, and giving room back."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from seamgate.receiver.answers import describe
from seamgate.service import heap
from seamgate.spool import integrity, releases, retention
from seamgate.spool.database import SpoolError
from seamgate.spool.store import Spool

_log = logging.getLogger("seamgate.spool")
_QUIET, _LONGEST_ROUND = 1.0, 60.0
_ROUNDS_BETWEEN_SCRUBS = 60


class Maintenance:
    def __init__(self, spool: Spool, *, sending: bool) -> None:
        """Where nothing is `sending`, queued records expire too."""
        self._spool, self._sending = spool, sending
        self._interval = min(max(spool.config.retention / 10, 0.1), _LONGEST_ROUND)
        self._wake = threading.Event()
        self._notified = self._untidy = True
        self._stopping = False
        self._next_round, self._rounds = 0.0, 0

    def start(self, on_release: Callable[[], None]) -> None:
        self._on_release = on_release
        threading.Thread(target=self._run, name="maintenance", daemon=True).start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def notify(self, *, urgent: bool = False) -> None:
        """Say that the spool has changed. If `urgent`, a release or a wipe may be waiting."""
        self._notified = True
        if urgent or not self._untidy:
            self._wake.set()

    def _run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            quiet, self._notified, self._untidy = not self._notified, False, True
            generation = self._spool.database.generation
            try:
                # A full disk fails each step alike, and ingest and delivery both report it.
                with suppress(SpoolError):
                    self._tidy(quiet=quiet)
            except Exception as error:
                _log.error("Maintenance failed: %s", describe(error))
            if generation != self._spool.database.generation:
                self._on_release()  # Salvage may have found records that were stuck.
            soon = self._untidy or self._notified
            self._wake.wait(min(_QUIET, self._interval) if soon else self._interval)

    def _tidy(self, *, quiet: bool) -> None:
        while self._spool.step(lambda db: releases.advance(db, time.time())):
            self._on_release()
        is_round = time.monotonic() >= self._next_round
        if is_round:
            self._next_round = time.monotonic() + self._interval
            self._rounds += 1
            if self._rounds % _ROUNDS_BETWEEN_SCRUBS == 2:  # The first round is a busy time.
                with self._spool.transaction() as db:
                    integrity.scrub(db)
            self._expire()
        self._spool.wipe()
        # A gateway that is never quiet gives back once a round.
        if quiet or is_round:
            heap.give_back()
            self._spool.database.shrink()
        self._untidy = not quiet

    def _expire(self) -> None:
        with self._spool.transaction() as db:
            before = time.time() - self._spool.config.retention
            retention.expire(db, before, queued_too=not self._sending)
            retention.forget_traces(db, before, self._spool.limit)
        self._spool.delete_copies(before)
        while self._spool.step(lambda db: retention.trim_bookkeeping(db, self._spool.limit)):
            pass
