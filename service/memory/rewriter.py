"""Brings a session's stored records up to date with what it has learned since they arrived."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from operator import attrgetter

from seamgate.otlp.batch import Batch, Record, Signal
from seamgate.otlp.identity import Role
from seamgate.processors.chain import Chain, Context
from seamgate.processors.gate.config import Gate
from seamgate.processors.layout import Layouts, keep_gate_fields
from seamgate.processors.memory.session import Contents
from seamgate.processors.processor import total_findings
from seamgate.processors.redaction.mask import STRUCK
from seamgate.receiver.answers import describe
from seamgate.service.memory.exposures import ToolCalls
from seamgate.service.memory.store import MemoryStore, Remembered
from seamgate.spool import chunks, counters, memories, rewrite
from seamgate.spool.counters import NOBODY, Account, Entries
from seamgate.spool.database import Db, SpoolError
from seamgate.spool.outbox import Slice

_log = logging.getLogger("seamgate.memory")
_GATHERING, _STEP = 0.25, 0.01
# A long session that keeps learning is read again and again, so that gets a tenth of the time.
_REST, _LONGEST_REST = 10, 10.0
_CONTENT = attrgetter("data", "envelope")


class Masking:
    """How records are read and masked under one configuration."""

    def __init__(self, key: bytes, gate: Gate, chains: Mapping[str, Chain]) -> None:
        context = Context(key, (), profiles=gate.profiles)
        self.gate, self._chains = gate, chains
        self.plain = Chain({}, context)
        """Gives every rule the plain marker."""
        self.tools = {name: ToolCalls(profile) for name, profile in gate.profiles.items()}
        self._layouts = Layouts(context)

    def chain_of(self, pipeline: str) -> Chain:
        return self._chains.get(pipeline, self.plain)

    def remove(self, record: Record, signal: Signal) -> bool:
        """Withhold a struck record. Returns whether it was emptied instead, as gates need it."""
        if record.identity and record.identity.role not in (Role.EVENT, Role.OPS):
            self.empty(record, signal)
            return True
        record.withheld = STRUCK
        return False

    def empty(self, record: Record, signal: Signal) -> None:
        keep_gate_fields(record, signal, self._layouts.of(record.profile, signal))


class Rewriter:
    def __init__(self, store: MemoryStore, masking: Masking) -> None:
        self._store, self.masking = store, masking
        self.struck: dict[bytes, Counter[str]] = {}
        """For each session in a strike, how many texts its records have lost, by pipeline."""
        self._settling, self._stopping = threading.Lock(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Rewrite in the background, and finish before leaving."""
        thread = threading.Thread(target=self._run, name="memory", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._store.work.set()
            thread.join()

    def rewrite_first(self, db: Db, slices: Iterable[Slice]) -> bool:
        """Bring these up to date now. Returns whether any changed, and must be read again."""
        store = self._store
        store.resume(db)
        if not store.due:
            return False
        wanted, changed = {each.chunk for each in slices}, False
        with store.saving(db):
            for key, due in list(store.due.items()):
                rewritten = {}
                while not wanted.isdisjoint(due):
                    # Any chunk may hold a command's output, which the others must then lose too.
                    is_all_needed = store.get(db, key).memory.calls
                    for chunk in list(due) if is_all_needed else wanted & due.keys():
                        if self._rewrite(db, key, chunk, signal := due.pop(chunk)):
                            rewritten[chunk] = signal
                due |= rewritten  # The caller's transaction may yet fail.
                changed |= bool(rewritten)
        return changed

    def settle(self) -> None:
        """Return once no file of the spool holds a value that was learned before the call."""
        store = self._store
        with self._settling:
            with store.transaction():
                keys = list(store.due)
                work = [(key, chunk) for key in keys for chunk in store.due[key]]
            while keys:
                with store.transaction() as db:
                    deadline = time.monotonic() + _STEP
                    while work and time.monotonic() < deadline:
                        key, chunk = work.pop()
                        if signal := store.due.get(key, {}).pop(chunk, None):
                            self._rewrite(db, key, chunk, signal)
                        if key in store.unsaved:  # It held a command's output.
                            work += [(key, chunk) for chunk in store.due.get(key, ())]
                            break
                    while keys and not work:
                        if not store.due.get(key := keys.pop()):
                            store.due.pop(key, None)
                            memories.mark_checked(db, key)
                time.sleep(0.001)  # Lets a waiting request have the lock.
            if store.needs_wiping:
                store.needs_wiping = False
                store.spool.database.shrink()

    def _rewrite(self, db: Db, key: bytes, chunk: int, signal: str) -> bool:
        """Mask a chunk in place. Returns whether it changed."""
        try:
            stored = chunks.load(db, chunk)
        except chunks.Damaged:
            return False  # Or it has left.
        session, masking, records = self._store.get(db, key), self.masking, stored.records
        memory, chain = session.memory, masking.chain_of(stored.pipeline)
        batch = Batch(Signal(signal), [record for record in records if record.data])
        if not self._prepare(session, chain, batch):
            return False
        before = list(map(copy, records))
        sightings = memory.mask(chain, batch)
        # A stored record has its place in a queue, so where its rule withholds, it is masked.
        for index in [index for index, record in enumerate(records) if record.withheld]:
            record = records[index] = copy(before[index])
            memory.mask(masking.plain, Batch(batch.signal, [record]))
            if record.withheld:  # It cannot be masked.
                masking.empty(record, batch.signal)
        changed = {n: it for n, it in enumerate(records) if _CONTENT(it) != _CONTENT(before[n])}
        if found := Counter(total_findings(records)) - Counter(total_findings(before)):
            counters.post(db, Entries({(NOBODY, Account.FINDINGS, it): found[it] for it in found}))
        if key in self.struck:
            self.struck[key][stored.pipeline] += found[STRUCK]
        if changed:
            rewrite.replace_records(db, chunk, changed)
            self._store.wipe_soon()
        if memory.changed:
            self._store.learned(db, session)
        session.exposures.note(sightings, memory, masking.tools)
        return bool(changed)

    def _prepare(self, session: Remembered, chain: Chain, batch: Batch) -> bool:
        """Make stored records ready to be masked, unless they surely hold nothing to mask."""
        gate = self.masking.gate
        gate.identify(first := Batch(batch.signal, batch.records[:1]), "")
        profile = gate.profiles.get(first.records[0].profile) if first.records else None
        if profile and not profile.convention:  # An agent is known by what its records share.
            for record in batch.records:
                record.profile = first.records[0].profile
        else:
            gate.identify(batch, "")
        chain.joined(batch)
        if is_affected := session.memory.may_change(
            Contents.of(batch), recalling=session.is_behind
        ):
            gate.identify(batch, "")
        return is_affected

    def _run(self) -> None:
        pause, stopping, work = _GATHERING, False, self._store.work
        while not stopping:
            if not self._stopping.is_set():
                work.wait()
            stopping = self._stopping.wait(pause)
            work.clear()
            started = time.thread_time()
            try:
                self.settle()
            except SpoolError:  # Ingest and delivery report it.
                work.set()
            except Exception as error:
                _log.error("Stored records could not be rewritten: %s", describe(error))
            pause = max(_GATHERING, min((time.thread_time() - started) * _REST, _LONGEST_REST))
