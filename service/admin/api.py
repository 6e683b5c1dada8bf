"""What a person can ask of a spool. A running gateway answers through its control channel."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from hashlib import blake2b
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from seamgate.otlp.batch import Record
from seamgate.processors.gate.config import Gate, GateConfig, Mode
from seamgate.profiles.model import Profile
from seamgate.service import consent
from seamgate.service.admin import release_preview
from seamgate.service.admin.listing import Describer, StoredSession, listing
from seamgate.service.admin.release_preview import Approval, Copy, Outlook, Spot
from seamgate.service.admin.report import report
from seamgate.service.status import Status
from seamgate.settings.errors import SetupError
from seamgate.spool import (
    chunks,
    exposures,
    last_run,
    ledger,
    memories,
    outbox,
    queue,
    releases,
    retention,
    sessions,
    stats,
)
from seamgate.spool.database import Db, SpoolError
from seamgate.spool.outbox import Slice
from seamgate.spool.store import Spool

if TYPE_CHECKING:
    from seamgate.service.memory.sessions import SessionMemory
    from seamgate.service.memory.strike import Struck
    from seamgate.service.plan import Pipeline, Plan
    from seamgate.service.processing import Processing


class Discarded(NamedTuple):
    records: int
    in_flight: int
    """Those of them that were already in a request, and so may arrive all the same."""


class _Missing(SetupError):
    pass


class AdminApi:
    """Each public method can be called from another process, so it takes and gives plain data."""

    def __init__(
        self,
        spool: Spool,
        *,
        running: GateConfig | None = None,
        processing: "Processing | None" = None,
        on_queued: Callable[[], None] = lambda: None,
        ignored: Callable[[], int] = lambda: 0,
        listeners: Callable[[], dict[str, str]] = dict,
        in_flight: Callable[[int], int] = lambda session: 0,
        memory: "SessionMemory | None" = None,
    ) -> None:
        if memory:
            self._memory = memory
        self._listeners, self._in_flight = listeners, in_flight
        self._spool, self._on_queued, self._ignored = spool, on_queued, ignored
        self._running, self._processing = running is not None, processing
        with spool.transaction() as db:
            self._gate = running or GateConfig.model_validate_json(last_run.gate(db) or "{}")
        self._last_gate = self._gate

    def is_running(self) -> bool:
        return self._running

    def last_gate(self) -> GateConfig:
        """That of the running gateway, or else of the spool's last run."""
        return self._last_gate

    def assume(self, config: GateConfig) -> None:
        """With no gateway running, answer for one that has this gate."""
        if not self._running:
            self._gate = config

    def processing(self) -> tuple[GateConfig, tuple["Pipeline", ...]]:
        """The gate, and the pipelines if a gateway is running them."""
        return self._gate, tuple(self._processing.arguments[0] if self._processing else ())

    def status(self) -> Status:
        with suppress(SpoolError):  # If it meets damage, the spool is salvaged for the second try.
            return self._report()
        return self._report()

    def _report(self) -> Status:
        return report(
            self._spool,
            self._gate.mode.value,
            running=self._running,
            ignored=self._ignored(),
            listeners=self._listeners(),
        )

    def mark(self) -> int:
        with self._spool.transaction() as db:
            return chunks.newest(db)

    def held_after(self, mark: int) -> int:
        """How many of the records that came after a `mark` are held for sessions."""
        self._finish_releases()
        with self._spool.transaction() as db:
            return stats.held(db, mark)[0]

    def knows(self, session_id: str) -> bool:
        """Whether a session has this whole id, though it may have no records left."""
        with self._spool.transaction() as db:
            return sessions.is_label(db, session_id)

    def sessions(self, *, sent_too: bool = False, empty_too: bool = False) -> list[StoredSession]:
        """Most recently active first. `describe` adds their titles and projects."""
        self._finish_releases()
        with self._spool.transaction() as db:
            every = listing(stats.sessions(db), consent.kept_back(db), self._spool.config.retention)
        return [it for it in every if it.stored or (sent_too and it.sent) or empty_too]

    def find(
        self, text: str, *, sent_too: bool = False, limit: int | None = None
    ) -> tuple[list[StoredSession], int]:
        """The first sessions with `text` in their name or records, described, and how many have."""
        listed = self.sessions(sent_too=sent_too)
        if text.strip():
            from seamgate.service.admin.search import SessionSearch

            search = SessionSearch(text, self._profiles, self._records_of)
            found = search.run(self._spool)
            listed = [
                it for it in listed if it.key in found or search.is_in(f"{it.name} {it.agent}")
            ]
            for session in listed[:limit]:
                with self._spool.transaction() as db:
                    session.match = search.around(db, at) if (at := found.get(session.key)) else ""
        return self.describe(listed[:limit]), len(listed)

    def describe(self, listed: list[StoredSession]) -> list[StoredSession]:
        profiles = self._profiles
        describer = cache(lambda name: Describer(profiles.get(name) or Profile(), self._records_of))
        for session in filter(attrgetter("stored"), listed):
            with self._spool.transaction() as db, suppress(_Missing):
                row = _session(db, session.key)
                session.title, session.project = describer(row.profile).describe(db, row.id)
        return listed

    def outlook(self, key: str) -> Outlook:
        self._finish_releases()
        with self._spool.transaction() as db:
            return release_preview.outlook(db, _session(db, key), Gate(self._gate))

    def revision(self, key: str) -> str:
        """Changes whenever reading the session's held records could give another result."""
        chains = self._processing.chains.values() if self._processing else ()
        with self._spool.transaction() as db:
            row = _session(db, key)
            state = stats.revision(db, row.id), row.history, [it.fingerprint for it in chains]
        return blake2b(f"{state} {self._gate}".encode(), digest_size=8).hexdigest()

    def next_spots(
        self, key: str, through_chunk: int, from_seq: int
    ) -> tuple[list[Spot], int | None]:
        with self._spool.transaction() as db:
            return release_preview.next_spots(db, _session(db, key).id, through_chunk, from_seq)

    def read(self, spots: list[Spot], *, for_approval: bool) -> list[list[Copy]]:
        """The records, under the rules of the gateway if one is running."""
        with self._spool.transaction() as db:
            for chunk in {copy[1] for spot in spots for copy in spot.copies}:
                self._mask_learned(db, chunk)
            found = release_preview.read(db, spots)
        if self._processing:
            release_preview.refresh(found, self._processing, for_approval=for_approval)
        return found

    def destinations(self) -> dict[str, str]:
        """By exporter."""
        with self._spool.transaction() as db:
            return last_run.destinations(db)

    def share(self, key: str, approval: Approval, destinations: dict[str, str]) -> None:
        """Release what a person has approved for these destinations. No window stays open."""
        self._finish_releases()
        with self._spool.transaction() as db:
            row = _session(db, key)
            now = release_preview.outlook(db, row, Gate(self._gate))
            if not now.is_sending or (now.refusal and not now.reach.doubted):
                raise SetupError(now.refusal)
            if last_run.destinations(db) != destinations:
                raise SetupError(release_preview.MOVED)
            release_preview.release(db, row, approval, time.time())
        self._on_queued()

    def adopt(self, plan: "Plan") -> None:
        """With no gateway running, bring the spool under a plan, as a start would."""
        from seamgate.service.restart import reconcile

        with self._spool.transaction() as db:
            reconcile(db, plan)
        self._gate = plan.gate

    def deliver(self, key: str, plan: "Plan | None") -> None:
        """Return once a session's queue has left, or cannot. A `plan` stands in for a gateway."""
        from seamgate.service.admin import upstream

        with self._spool.transaction() as db:
            session = _session(db, key).id
        if plan:
            self._finish_rewrites()
            upstream.deliver(self._spool, session, plan)
        else:
            upstream.await_delivery(self._spool, session)
        # Maintenance would free the pages that held them later, or with no gateway never.
        self._spool.wipe()
        self._spool.database.shrink()

    def deliveries(self, key: str, limit: int) -> list[ledger.Entry]:
        """One session's, newest first."""
        with self._spool.transaction() as db:
            wanted = ledger.Filter(row=_session(db, key).id)
            return ledger.read(db, wanted, None, limit, newest_first=True)

    def ledger(
        self, wanted: ledger.Filter, past: int | None, limit: int, *, newest_first: bool = False
    ) -> list[ledger.Entry]:
        with self._spool.transaction() as db:
            return ledger.read(db, wanted, past, limit, newest_first=newest_first)

    def may_retry(self) -> bool:
        """Not in DISABLED, nor before a stricter start has taken back what FULL allowed."""
        narrowed = self._last_gate.mode is Mode.FULL and self._gate.mode is not Mode.FULL
        return self._gate.mode is not Mode.DISABLED and not narrowed

    def retry(self, *, former_endpoints: bool) -> tuple[int, int]:
        """Queue what was set aside. Returns how many records, and how many stay set aside."""
        if not self.may_retry():
            return 0, self.status().set_aside
        with self._spool.transaction() as db:
            counts = queue.requeue(db, time.time(), former_endpoints=former_endpoints)
        self._on_queued()
        return counts

    def discard(self, key: str) -> Discarded:
        """Erase a session's stored records from the files."""
        with self._spool.transaction() as db:
            row = _session(db, key)
            counts = Discarded(stats.stored(db, row.id), self._in_flight(row.id))
            retention.discard(db, row.id)
            self._memory.discard(db, row)
            last_run.forget_quotes(db)
            consent.withdraw(db, row, time.time())
        self._spool.erase()
        return counts

    def strike(self, key: str, texts: list[str], numbers: list[str]) -> "Struck":
        """Remove texts from all of a session, or records by the numbers that `show` gives them."""
        from seamgate.service.memory.strike import strike

        self._finish_releases()
        with self._spool.transaction() as db:
            row = _session(db, key)
            spots = release_preview.numbered(db, row, numbers)
        return strike(self._memory, row, texts, [it.copies for it in spots], self._in_flight)

    def exposures(self) -> list[exposures.Exposure]:
        self._finish_rewrites()
        with self._spool.transaction() as db:
            return exposures.listing(db)

    def exposed_since(self, since: float) -> int:
        """How many distinct credentials have arrived since a time, in seconds since 1970."""
        with self._spool.transaction() as db:
            return exposures.count_since(db, since)

    @cached_property
    def _memory(self) -> "SessionMemory":
        """With no gateway running. Most commands never need it, and it is slow to import."""
        from seamgate.service.memory.sessions import SessionMemory

        return SessionMemory(self._spool, Gate(self._gate))

    @property
    def _profiles(self) -> Mapping[str, Profile]:
        return self._gate.all_profiles()

    def _records_of(self, db: Db, owed: Slice) -> list[Record]:
        self._mask_learned(db, owed.chunk)
        with suppress(chunks.Damaged):
            return chunks.load(db, owed.chunk).records[owed.start : owed.stop]
        return []

    def _mask_learned(self, db: Db, chunk: int) -> None:
        """A secret that a session has just learned may not have been masked in this chunk yet."""
        if memories.unchecked(db):
            self._memory.rewrite_first(db, [*outbox.select(db, "parcel = ? LIMIT 1", chunk)])

    def _finish_rewrites(self) -> None:
        with self._spool.transaction() as db:
            is_due = memories.unchecked(db)
        if is_due:
            self._memory.settle()

    def _finish_releases(self) -> None:
        """What has consent already must not pass for held."""
        while self._spool.step(lambda db: releases.advance(db, time.time())):
            self._on_queued()


def _session(db: Db, key: str) -> sessions.Row:
    if found := sessions.find(db, [bytes.fromhex(key)]):
        return found.popitem()[1]
    raise _Missing("That session is no longer in the spool.")
