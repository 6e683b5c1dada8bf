"""Applies the gate to a group of requests, inside the transaction that commits them."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter, lt

from msgspec import structs

from seamgate.otlp.batch import Signal
from seamgate.otlp.errors import TooLarge
from seamgate.otlp.identity import Position, Role
from seamgate.processors.gate.config import Mode
from seamgate.processors.gate.history import Repeat, Window, repeats_among, stretches
from seamgate.service import consent
from seamgate.service.ingest.sessions import Events, OpenSessions, Parts
from seamgate.service.ingest.writer import DUPLICATE, Placement, Request, SpoolWriter
from seamgate.service.memory.sessions import SessionMemory, Share
from seamgate.service.processing import Processing
from seamgate.spool import outbox, releases, sessions
from seamgate.spool.database import Db
from seamgate.spool.outbox import Authority
from seamgate.spool.releases import WaitingConsent
from seamgate.spool.retention import DISCARDED

_MOST_CONSENTS = 5_000
_at = attrgetter("at")


class Admission:
    """Serves one transaction."""

    def __init__(
        self,
        db: Db,
        processing: Processing,
        key: bytes,
        now: float,
        limit: int,
        memory: SessionMemory,
    ) -> None:
        self._db, self._gate, self._memory = db, processing.gate, memory
        self._is_full = self._gate.mode is Mode.FULL
        self.writer = SpoolWriter(db, processing.usage, now, limit)
        self._sessions = OpenSessions(db, self.writer.pending, processing, memory, key, now)
        self.consenting: set[int] = set()
        """The sessions for which a release has begun, or waits."""
        self.deferred: set[int] = set()
        """The requests, by arrival, whose consents wait for `consent.resume`."""

    def admit(self, requests: Sequence[Request]) -> None:
        """Hold, queue or drop every record."""
        resolved = self._sessions.resolve(requests)
        for row in map(self._sessions.row, self._sessions.joined):
            if self._sessions.has_history(row):
                # Sessions that have traces have no runs, so their last window holds the others.
                windows = sorted(self._sessions.history(row).windows, key=attrgetter("last"))
                self._extend(row, windows[-1:])
        self._memory.admit(self._db, [(it.request, self._shares(it)) for it in resolved])
        for parts in resolved:
            self._admit_request(parts)
        self._sessions.save()
        self.writer.finish()

    def _shares(self, parts: Parts) -> list[Share]:
        """Whose each of a request's records is."""
        named, of_trace = self._sessions.named, self._sessions.of_trace
        shares: list[Share] = [(None, parts.others)] if parts.others else []
        shares += [(named[it], its) for it, its in (*parts.events.items(), *parts.ops.items())]
        return shares + [(of_trace(trace) or trace, its) for trace, its in parts.traced.items()]

    def _admit_request(self, parts: Parts) -> None:
        request, named = parts.request, self._sessions.named
        self.writer.begin(request.outputs)
        if request.outputs[0].batch.signal is Signal.METRICS:
            self._store_unreleasable(parts.others, "metrics_need_full_mode")
            for session, metrics in parts.ops.items():
                self._store_unreleasable([*metrics], "metrics_need_full_mode", named[session].id)
            return
        self._store_unreleasable(parts.others, "no_session")
        for session, ops in parts.ops.items():
            self._store_unreleasable([*ops], "ops")
            if shutdowns := _with_role(ops, Role.SHUTDOWN):
                self._note_shutdowns(named[session], shutdowns)
        for trace, events in parts.traced.items():
            self._store(self._sessions.of_trace(trace), events, trace)
        for session, events in parts.events.items():
            row, consents = named[session], _with_role(events, Role.CONSENT)
            if len(consents) > _MOST_CONSENTS:
                raise TooLarge(
                    f"the request holds more than {_MOST_CONSENTS:,} consents of a session"
                )
            for stretch in stretches(events) if consents and row.has_seqs else [events]:
                if row.has_seqs:
                    stretch = self._store_numbered(row, stretch)
                else:
                    self._store(row, stretch)
                if consents:
                    self._consent(request, row, stretch)

    def _note_shutdowns(self, row: sessions.Row, shutdowns: list[Position]) -> None:
        self.writer.pending.flush()
        history = self._sessions.history(row)
        earlier = partial(sessions.positions, self._db, row.id)
        history.note_shutdowns([at.time for at in shutdowns], earlier)
        self._extend(row, history.revise())

    def _store_numbered(self, row: sessions.Row, events: Events) -> Events:
        """Note the events in the session's history, and store them. Returns all but duplicates."""
        history, fresh, resent = self._sessions.history(row), events, {}
        positions = list(map(_at, events.values()))
        seqs = [] if history.highest is None else [history.highest]
        seqs += map(attrgetter("seq"), positions)
        repeats: list[Repeat] = []
        if not all(map(lt, seqs, seqs[1:])):
            self.writer.pending.flush()
            known = sessions.twins(self._db, row.id, positions)
            first = {identity.at: index for index, identity in reversed(events.items())}
            fresh = {n: it for n, it in events.items() if first[it.at] == n and it.at not in known}
            missed = sessions.take_missed(self._db, row.id, list(known & first.keys()))
            resent = {first[at]: exporters for at, exporters in sorted(missed.items())}
            self.writer.drop([n for n in events if n not in fresh and n not in resent], DUPLICATE)
            positions = list(map(_at, fresh.values()))
            repeats = repeats_among(set(positions), known)
        sessions.remember(self.writer.pending, row.id, positions)
        row.identities += len(positions)

        before = history.windows and history.boundaries()
        segments = list(filter(None, map(attrgetter("segment"), events.values())))
        history.note(positions, _with_role(fresh, Role.RUN_START), repeats, segments)
        if before and history.boundaries() != before:
            self._extend(row, history.revise())
        for exporters, indexes in groupby(resent, resent.__getitem__):
            self._store(row, {n: events[n] for n in indexes}, exporters=exporters)
        self._store(row, fresh)
        return fresh | {n: events[n] for n in resent} if resent else fresh

    def _store_unreleasable(self, indexes: list[int], why: str, session: int | None = None) -> None:
        """No consent could ever release these, so unless the mode is FULL they are dropped."""
        if indexes and self._is_full:
            self.writer.store(indexes, Placement(session, authority=Authority.FULL))
        elif indexes:
            self.writer.store(indexes, Placement(session, refusal=why))

    def _store(
        self,
        row: sessions.Row | None,
        events: Events,
        trace: int | None = None,
        exporters: frozenset[str] | None = None,
    ) -> None:
        """Queue the records that the mode or an open window allows, and hold the others."""
        place = Placement(row.id if row else None, trace, exporters=exporters)
        if row and row.discarded:  # A resend must not undo a person's erasure.
            erased = {n: it for n, it in events.items() if 0 < it.at.time <= row.discarded}
            self.writer.store([*erased], structs.replace(place, refusal=DISCARDED))
            events = {n: it for n, it in events.items() if n not in erased}
        if self._is_full:
            place.authority = Authority.FULL
            return self.writer.store([*events], place)
        in_order = sorted(events, key=lambda index: events[index].at)
        history = self._sessions.history(row) if row and self._sessions.has_history(row) else None
        if not (row and history and in_order and history.expects(events[in_order[0]].at)):
            return self.writer.store(in_order, place)
        floored = self._is_floored(row)
        for window, indexes in groupby(
            in_order, lambda index: history.covering(events[index].at, floored=floored)
        ):
            allowed = {"authority": Authority.FEEDBACK, "consent": window.last} if window else {}
            self.writer.store(list(indexes), structs.replace(place, **allowed))
        return None

    def _consent(self, request: Request, row: sessions.Row, events: Events) -> None:
        consents, floored = sorted(_with_role(events, Role.CONSENT)), self._is_floored(row)
        if not consents or (self._is_full and not outbox.holds(self._db, row.id)):
            return
        self.consenting.add(row.id)
        if request.overtook:
            first_seq = min(map(_at, events.values())).seq
            waiting = (
                WaitingConsent(request.arrival, row.id, at.seq, at.time, first_seq, floored)
                for at in consents
            )
            releases.defer(self._db, waiting)
            self.deferred.add(request.arrival)
        else:
            history = self._sessions.history(row)
            consent.give(self._db, row.id, history, consents, self._newest_chunk(), floored=floored)

    def _extend(self, row: sessions.Row, windows: list[Window]) -> None:
        # A window that was opened with no floor does not outlive the setting that lifted it.
        if windows := [it for it in windows if it.floored or not self._is_floored(row)]:
            consent.extend(self._db, row.id, windows, self._newest_chunk())
            self.consenting.add(row.id)

    def _newest_chunk(self) -> int:
        return self.writer.pending.last_id("parcels")

    def _is_floored(self, row: sessions.Row) -> bool:
        return self._gate.is_floored(versioned=row.versioned)


def _with_role(events: Events, role: Role) -> list[Position]:
    return [identity.at for identity in events.values() if identity.role is role]
