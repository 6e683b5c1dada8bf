"""Applies each session's memory to what arrives. A method with a `db` needs a transaction."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import compress, count, islice
from operator import attrgetter
from typing import NamedTuple, Protocol

from cachetools import FIFOCache, LRUCache
from msgspec import Struct, msgpack

from seamgate.detect.names import HOME_PATH
from seamgate.otlp.batch import Batch, Record, Secret, Signal
from seamgate.otlp.identity import Position, Session
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.views import shallow
from seamgate.processors.chain import Chain
from seamgate.processors.gate.config import Gate
from seamgate.processors.memory.session import Contents, Memory, Sighting
from seamgate.service.memory.recent import Recent
from seamgate.service.memory.rewriter import Masking, Rewriter
from seamgate.service.memory.store import MemoryStore, Remembered
from seamgate.spool import memories, sessions
from seamgate.spool.database import Db, SpoolError
from seamgate.spool.store import Spool

_ORIGINS, _WITH_STRAYS, _STRAYS = 4096, 256, 1024
_LARGE, _AHEAD_BYTES = 4096, 64 << 20
_SECRETS = attrgetter("secrets")


class PipelineOutput(Protocol):
    @property
    def pipeline(self) -> str: ...
    @property
    def batch(self) -> Batch: ...


class ProcessedRequest(Protocol):
    @property
    def sender(self) -> str: ...
    @property
    def outputs(self) -> Sequence[PipelineOutput]: ...


Owner = sessions.Row | int
"""A session, or a trace that waits for its session."""
Share = tuple[Owner | None, Collection[int]]
"""Some records of a request, by index, and whose they are."""
_Batches = dict[str, Batch]
"""The same records as each pipeline made them."""
_Origin = tuple[str, int]
"""A sender, and the hash of a resource."""
_Loose = Mapping[int | None, Collection[int]]
"""A request's records of no session, by the trace that waits for one, if any."""


class _Arrival(Struct, gc=False):
    """What a transaction brings to one session, or to a trace that waits for its session."""

    sender: str
    session_id: str | None
    batches: _Batches
    origins: set[_Origin]


class _Strays(NamedTuple):
    """The latest traces of an origin that had no session."""

    traces: deque[int]
    recent: Recent


class SessionMemory:
    def __init__(self, spool: Spool, gate: Gate) -> None:
        self.store = MemoryStore(spool)
        self.rewriter = Rewriter(self.store, Masking(spool.key, gate, {}))
        self.running, self.settle = self.rewriter.running, self.rewriter.settle
        self.rewrite_first = self.rewriter.rewrite_first
        self._accounts: tuple[Secret, ...] = ()
        self._masks_names = False
        self._latest: FIFOCache[_Origin, bytes] = FIFOCache(_ORIGINS)
        """The session that last came from each."""
        self._strays: FIFOCache[_Origin, _Strays] = FIFOCache(_WITH_STRAYS)
        self._learners: list[tuple[_Origin, Remembered]] = []
        self._ahead: LRUCache[tuple[bytes, int], Memory] = LRUCache(
            _AHEAD_BYTES, lambda memory: min(memory.size(), _AHEAD_BYTES)
        )
        """Copies that have learned from a request on its way, by session and former state."""

    def use(self, gate: Gate, chains: Mapping[str, Chain]) -> None:
        """Mask as these pipelines do."""
        self.rewriter.masking = Masking(self.store.spool.key, gate, chains)
        redactors = (it for chain in chains.values() for it in chain.redactors)
        self._masks_names = any(HOME_PATH in it.detector.active for it in redactors)
        self.store.work.set()

    def learn_account(self, name: str) -> None:
        """Take this for the user's name in every session from now on."""
        account = Secret(name.encode(errors="replace"), HOME_PATH, kind="name")
        self._accounts = tuple({*self._accounts, account})

    def of(self, db: Db, owner: Owner, sender: str = "") -> Remembered:
        if isinstance(owner, int):
            return self.store.get(db, memories.trace_key(owner), sender)
        session = self.store.get(db, owner.key, owner.sender)
        session.exposures.session_id = owner.label
        return session

    @contextmanager
    def transaction(self) -> Iterator[Db]:
        """A transaction of the spool that also saves what is learned in it."""
        with self.store.transaction() as db:
            self._learners.clear()
            yield db
            self._check_strays(db)

    def admit(self, db: Db, requests: Iterable[tuple[ProcessedRequest, Iterable[Share]]]) -> None:
        """Learn from all of a transaction's requests, and mask in them what their sessions know.

        It comes before any of their records is stored.
        """
        arrivals: dict[bytes, _Arrival] = {}
        latest: dict[_Origin, bytes] = {}
        unowned = []
        for request, shares in requests:
            sender, records = request.sender, request.outputs[0].batch.records
            loose: dict[int | None, Collection[int]] = {}
            for owner, indexes in shares:
                if isinstance(owner, sessions.Row):
                    origin = sender, hash(records[next(iter(indexes))].envelope.resource)
                    latest[origin] = key = owner.key
                    if not (arrival := arrivals.get(key)):
                        arrival = arrivals[key] = _Arrival(owner.sender, owner.label, {}, set())
                    arrival.origins.add(origin)
                    _gather(arrival.batches, request, indexes)
                else:
                    loose[owner] = indexes
            if loose:
                passing = self._sort_traces(request, loose, arrivals)
                unowned.append((request, loose, passing, dict(latest)))
        loaded = self.store.load(db, {key: it.sender for key, it in arrivals.items()})
        for key, arrival in arrivals.items():
            self._admit(db, loaded[key], arrival)
        for request, loose, passing, its_latest in unowned:
            if passing:
                self._admit(db, self.store.passing(), _Arrival("", None, passing, set()))
            self._mask_strays(db, request, loose, its_latest)
        self._latest.update(latest)

    def mask_ahead(self, request: ProcessedRequest) -> None:
        """Mask a large request with copies of its sessions' memories, from any thread.

        The writer then takes the copies over, unless those sessions learn more meanwhile.
        """
        by_session: defaultdict[Session, list[int]] = defaultdict(list)
        for index, record in enumerate(request.outputs[0].batch.records):
            if (it := record.identity) and it.named and it.session and len(record.data) > _LARGE:
                by_session[it.session].append(index)
        keys = {sessions.key_of(self.store.spool.key, it): it for it in by_session}
        with suppress(SpoolError):
            with self.store.transaction() as db:
                loaded = self.store.load(db, {key: it.sender for key, it in keys.items()})
                copies = {
                    (key, loaded[key].memory.state): loaded[key].memory.copy() for key in keys
                }
            for (key, _), memory in copies.items():
                batches = _gather({}, request, by_session[keys[key]])
                self._apply(memory, batches)
                for record in (record for batch in batches.values() for record in batch.records):
                    record.remembered = memory.state
            with self.store.spool.transaction():
                self._ahead.update(copies)

    def merge(self, db: Db, former: Owner, row: sessions.Row, has_records: bool) -> None:
        """Say that a trace is joining a session, with its stored records if it has any."""
        store = self.store
        has_memory = not isinstance(former, int) or former in store.traces
        if not (has_records or has_memory):
            return
        session = self.of(db, row)
        session.recent.is_whole &= not has_records
        session.is_behind = True
        key = memories.trace_key(former) if isinstance(former, int) else former.key
        if has_memory:
            source = self.of(db, former, row.sender)
            session.memory.absorb(source.memory)
            session.struck_records |= source.struck_records
            store.move_exposures(db, source, session)
            if session.memory.changed or source.struck_records:
                store.learned(db, session)
            if isinstance(former, int):
                store.delete_trace(db, former)
        if has_records and not session.memory.is_empty:
            store.check(session, memories.stored_chunks(db, key))

    def keep_out(self, session: Remembered, record: Record, signal: Signal, at: Position) -> None:
        """Have a resend of this stored record removed too."""
        session.struck_records.add(self._name_of(record, signal, at))
        self.store.unsaved[session.key] = session

    def discard(self, db: Db, row: sessions.Row) -> None:
        """Erase a session's exposures. Its fingerprints stay, to mask what it sends next."""
        with self.store.saving(db):
            (session := self.of(db, row)).exposures.discard()
            if session.exposures.discarded_through:
                self.store.unsaved[session.key] = session
            self.store.arrivals.clear()

    def _admit(self, db: Db, session: Remembered, arrival: _Arrival) -> None:
        store, masking, recent = self.store, self.rewriter.masking, session.recent
        if self._ahead and (copy := self._ahead.pop((session.key, session.memory.state), None)):
            copy.room, session.memory = session.memory.room, copy
        memory = session.memory
        sightings, contents = self._apply(memory, arrival.batches)
        if session.struck_records:
            contents = [self._without_struck(session, it) for it in arrival.batches.values()]
        if memory.changed and session.key:
            store.learned(db, session, is_unaffected=recent.is_unaffected_by(memory))
            if self._strays and memory.fresh:
                self._learners += [(origin, session) for origin in arrival.origins]
        if sightings:
            session.exposures.session_id = arrival.session_id
            session.exposures.note(
                sightings, memory, masking.tools, lambda: contents + recent.last()
            )
        for each in contents if session.key else ():
            store.arrivals.add(recent, each)

    def _apply(self, memory: Memory, batches: _Batches) -> tuple[list[Sighting], list[Contents]]:
        for account in self._accounts if self._masks_names else ():
            memory.learn(account)
        chain_of = self.rewriter.masking.chain_of
        return memory.apply([(chain_of(name), batch) for name, batch in batches.items()])

    def _without_struck(self, session: Remembered, batch: Batch) -> Contents:
        for record in batch.records:
            at = record.identity and record.identity.at
            if at and self._name_of(record, batch.signal, at) in session.struck_records:
                self.rewriter.masking.remove(record, batch.signal)
        return Contents.of(batch)

    def _name_of(self, record: Record, signal: Signal, at: Position) -> bytes:
        """What a struck record is known by. Redaction changes nothing of it."""
        message = shallow(SCHEMAS[signal].record).FromString(record.data)
        parts = signal, at, record.event_type, getattr(message, "span_id", b"")
        return self.store.fingerprinter.digest(msgpack.encode(parts))

    # Records of no session. They are most often the housekeeping of a program whose session has
    # the same origin.

    def _sort_traces(
        self, request: ProcessedRequest, loose: _Loose, arrivals: dict[bytes, _Arrival]
    ) -> _Batches:
        """A trace with a secret gets a memory, for the session that it joins. Returns the rest."""
        telling = {
            index
            for output in request.outputs
            for index in compress(count(), map(_SECRETS, output.batch.records))
            if any(secret.kind != "identity" for secret in output.batch.records[index].secrets)
        }
        others: list[int] = []
        for trace, indexes in loose.items():
            if trace is not None and (
                trace in self.store.traces or not telling.isdisjoint(indexes)
            ):
                self.store.traces.add(trace)
                arrival = _Arrival(request.sender, None, {}, set())
                _gather(
                    arrivals.setdefault(memories.trace_key(trace), arrival).batches,
                    request,
                    indexes,
                )
            else:
                others += indexes
        return _gather({}, request, others) if others else {}

    def _mask_strays(
        self, db: Db, request: ProcessedRequest, loose: _Loose, latest: Mapping[_Origin, bytes]
    ) -> None:
        """They lose what the latest session of their origin knows."""
        records, chain_of = request.outputs[0].batch.records, self.rewriter.masking.chain_of
        indexes: defaultdict[bytes, list[int]] = defaultdict(list)
        traces: defaultdict[bytes, list[int]] = defaultdict(list)
        for trace, its in loose.items():
            if trace is None:
                for index in its:
                    indexes[records[index].envelope.resource].append(index)
            else:  # A trace has one resource.
                indexes[resource := records[next(iter(its))].envelope.resource] += its
                traces[resource].append(trace)
        for resource, its in indexes.items():
            origin = request.sender, hash(resource)
            key, new = latest.get(origin) or self._latest.get(origin), traces[resource]
            if new and origin not in self._strays:
                self._strays[origin] = _Strays(deque(maxlen=_STRAYS), Recent(is_whole=False))
            for name, batch in _gather({}, request, its).items() if key or new else ():
                contents = Contents.of(batch)
                if key and (memory := self.store.get(db, key, request.sender).memory).may_change(
                    contents
                ):
                    memory.mask(chain_of(name), batch, learning=False)
                if new:
                    self.store.arrivals.add(self._strays[origin].recent, contents, len(new))
                    self._strays[origin].traces.extend(new)

    def _check_strays(self, db: Db) -> None:
        """Those that are stored lose what a session of their origin has just learned."""
        waiting: dict[tuple[_Origin, int], list[tuple[int, str]]] = {}
        for origin, session in self._learners:
            if strays := self._strays.get(origin):
                older = len(strays.traces) - strays.recent.traces_unaffected_by(session.memory)
                if older > 0 and (origin, older) not in waiting:
                    traces = islice(strays.traces, older)
                    waiting[origin, older] = memories.waiting_chunks(db, traces)
                self.store.check(session, waiting.get((origin, older), ()))
        self._learners.clear()


def _gather(batches: _Batches, request: ProcessedRequest, indexes: Collection[int]) -> _Batches:
    """Add some of a request's records to the batches."""
    for output in request.outputs:
        if not (batch := batches.get(output.pipeline)):
            batch = batches[output.pipeline] = Batch(output.batch.signal, [])
        batch.records += map(output.batch.records.__getitem__, indexes)
    return batches
