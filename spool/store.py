"""An open spool: its directory's lock, its key, its database and its clock."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from seamgate.spool import chunks, directory, retention, stats
from seamgate.spool.database import Database, Db, SpoolError
from seamgate.spool.directory import SpoolConfig
from seamgate.spool.salvage import salvage

_log = logging.getLogger("seamgate.spool")
_JUMP = 60.0
_WIPED_AT_ONCE = 2 << 20


class Spool:
    def __init__(self, config: SpoolConfig, *, create: bool, patience: float = 2.0) -> None:
        """Open it, waiting `patience` seconds for the lock. Unless `create`, add no file."""
        self.config = config
        self.limit = config.max_size_mib << 20
        if create:
            directory.create(config.directory)
        self.has_directory = (config.directory / directory.LOCK).exists()
        stored = not config.in_memory and (
            create or (config.directory / directory.DATABASE).exists()
        )
        with ExitStack() as opened:
            if self.has_directory or stored:
                opened.callback(directory.lock(config.directory, patience).release)
            keyed, had_key = create or stored, directory.has_key(config.directory)
            self.key = (
                directory.installation_key(config.directory) if keyed else secrets.token_bytes(32)
            )
            self.database = Database(config.directory if stored else None, salvage)
            opened.callback(self.database.close)
            if stored and not had_key:
                with suppress(SpoolError), self.database.transaction() as db:
                    retention.note_lost_key(db)
            self._opened = opened.pop_all()
        self._offset = time.time() - _elapsed()

    def close(self) -> None:
        # A last transaction follows a jump of the clock, which the next start could not notice.
        with self._opened, suppress(SpoolError), self.transaction() as db:
            if self.config.in_memory and (lost := sum(it.items for it in stats.totals(db))):
                _log.warning("The spool was in memory: %s unsent records are forgotten.", lost)

    @contextmanager
    def transaction(self) -> Iterator[Db]:
        """A transaction in which stored times can be compared with `time.time()`."""
        with self.database.transaction() as db:
            offset = time.time() - _elapsed()
            if abs(offset - self._offset) > _JUMP:
                retention.shift_times(db, offset - self._offset)
                db.executescript("BEGIN")  # Commits the shift, whatever becomes of the rest.
            self._offset = offset
            yield db

    def start(self, prepare: Callable[[Db], None]) -> None:
        """Run `prepare` now, and again whenever the spool has been salvaged."""
        if self.config.in_memory and (left := self.config.directory / directory.DATABASE).exists():
            _log.warning("With in_memory, the records in %s are neither sent nor expired.", left)
        self.database.on_replaced = prepare
        with self._if_salvaged(self._check_open), self.transaction() as db:
            prepare(db)

    def step(self, work: Callable[[Db], bool]) -> bool:
        """One transaction of a long job. `work` returns whether it found anything to do."""
        with self.transaction() as db:
            found = work(db)
        if found:
            time.sleep(0.001)  # Lets a waiting request have the lock.
        return found

    def wipe(self) -> None:
        """Leave no trace of any dropped record in the files."""
        wiped = False
        while self.step(lambda db: chunks.wipe_trash(db, _WIPED_AT_ONCE)):
            wiped = True
        if wiped:
            self.database.shrink()

    def erase(self) -> None:
        """After a person's erasure: leave no earlier state of the spool in any file."""
        # The erasure is committed, so a salvage on the way must not fail it.
        with self._if_salvaged(self.erase):
            self.wipe()
            self.database.shrink()  # Maintenance may have wiped, and not yet emptied the log.
        self.delete_copies()

    def delete_copies(self, before: float = math.inf) -> None:
        """Format 1 moved a damaged file aside. No part of one can be erased, so it goes whole."""
        for path in self.config.directory.glob("corrupt-*.db*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < before:
                    path.unlink()

    @contextmanager
    def _if_salvaged(self, then: Callable[[], None]) -> Iterator[None]:
        """If the block meets damage and the spool is salvaged, call `then` in place of failing."""
        generation = self.database.generation
        try:
            yield
        except SpoolError:
            if self.database.generation == generation:
                raise
            then()

    def _check_open(self) -> None:
        """It raises if a salvage could not be finished."""
        with self.transaction():
            pass


def _elapsed() -> float:
    """Seconds on a clock that nobody sets, and that runs on while a laptop sleeps."""
    if not hasattr(time, "clock_gettime"):
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
