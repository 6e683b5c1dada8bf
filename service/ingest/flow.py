"""What the writer thread does with the requests that are waiting: one transaction for them all."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Protocol

from seamgate.otlp.batch import Batch, Signal
from seamgate.otlp.errors import Refusal, Unavailable
from seamgate.otlp.identity import Role
from seamgate.processors.gate.config import DISABLED_NOTICE
from seamgate.processors.processor import WITHHELD_BY_PROCESSOR, WITHHELD_BY_RULE
from seamgate.processors.redaction.mask import STRUCK
from seamgate.receiver.answers import Receipt, no_pipeline
from seamgate.receiver.consumer import Export
from seamgate.service import consent
from seamgate.service.ingest.admission import Admission
from seamgate.service.ingest.workers import Workers
from seamgate.service.ingest.writer import Output, Request
from seamgate.service.maintenance import Maintenance
from seamgate.service.memory.sessions import SessionMemory
from seamgate.service.plan import Pipeline, Plan
from seamgate.service.processing import Processing
from seamgate.service.telemetry.logs import notices
from seamgate.service.telemetry.meters import Meters
from seamgate.spool import releases, retention
from seamgate.spool.database import SpoolError
from seamgate.spool.outbox import Slice
from seamgate.spool.store import Spool

# The configuration asked for these, so the sender has nothing to fix.
_INTENDED = (None, WITHHELD_BY_RULE, WITHHELD_BY_PROCESSOR, STRUCK)
_ACCEPTED = Receipt()
_LARGE, _SECRET_BYTES = 4 << 20, 1 << 10
"""For session memory, a secret to learn is as much work as this many bytes to search."""
_items, _data, _withheld = attrgetter("items"), attrgetter("data"), attrgetter("withheld")


class Queues(Protocol):
    """Whoever sends what is queued."""

    def notice(self, queued: Iterable[Slice]) -> None: ...

    def wake(self) -> None:
        """A release has queued records that `notice` was not told of."""


@dataclass(slots=True, eq=False)
class Job:
    """One request on its way to an answer."""

    export: Export
    arrival: int
    batches: list[Batch] | None = None
    """One for each pipeline, once it is processed."""
    overtook: bool = False
    """Whether an earlier request of its sender will be committed after it."""
    deferred: bool = False
    """Whether it gave a consent that waits for such a request."""
    outcome: Receipt | Exception = _ACCEPTED
    committed: asyncio.Future[None] | None = None
    """Ends the turn of a request that was processed elsewhere."""


class Ingest:
    """Built from one plan. `write` runs on the writer thread, and the rest on the event loop."""

    def __init__(
        self,
        plan: Plan,
        spool: Spool,
        processing: Processing,
        queues: Queues,
        maintenance: Maintenance,
        meters: Meters,
        memory: SessionMemory,
    ) -> None:
        self._spool, self._processing, self._memory = spool, processing, memory
        self._queues, self._maintenance, self._meters = queues, maintenance, meters
        self._fed: dict[tuple[str, Signal], list[Pipeline]] = defaultdict(list)
        for pipeline in plan.pipelines:
            for receiver in pipeline.receivers:
                self._fed[receiver, pipeline.signal].append(pipeline)
        self._origins = {
            it.name: {name: plan.routes[name].exporter.origin for name in it.exporters}
            for it in plan.pipelines
        }
        self._plan, self._tokens = plan, set(plan.tokens())
        self.workers = Workers(plan, processing)

    def pipelines(self, export: Export) -> list[str]:
        """Those that the request goes through next, by name."""
        if not (fed := self._fed.get((export.receiver, export.signal))):
            raise no_pipeline(export.signal)  # A reload has removed it.
        if self._plan.authenticators:  # A token file may have changed.
            self._processing.learn(set(self._plan.tokens()) - self._tokens)
        return [pipeline.name for pipeline in fed]

    async def mask_ahead(self, job: Job) -> None:
        """Session memory can take seconds on a large request, which the writer does not have."""
        records = job.batches[0].records if job.batches else []
        secrets = sum(map(len, map(attrgetter("secrets"), records)))
        if sum(map(len, map(_data, records))) + _SECRET_BYTES * secrets > _LARGE:
            await asyncio.to_thread(self._memory.mask_ahead, self._request(job))

    def write(self, jobs: list[Job], due: Sequence[int]) -> bool:
        """Give each job its outcome. Returns whether the consents that are `due` were resumed."""
        alike: dict[tuple[str, Signal, str], list[Job]] = defaultdict(list)
        for job in jobs:
            if not job.batches:
                alike[job.export.receiver, job.export.signal, job.export.sender].append(job)
        for each in alike.values():
            _together_or_alone(self._process, each)
        filled = [job for job in jobs if job.batches and job.batches[0].records]
        _together_or_alone(self._commit, filled)
        self._count(filled)
        return not due or self._resume(due)

    def _process(self, jobs: list[Job]) -> None:
        """Redact the requests as one batch, since each call has a cost of its own."""
        batches: dict[Job, Batch] = {}
        for job in jobs:
            try:
                batches[job] = self._processing.read(job.export)
            except Refusal as refusal:
                job.outcome = refusal
        export = jobs[0].export
        whole = Batch(export.signal, [it for batch in batches.values() for it in batch.records])
        processed = self._processing.process(whole, self.pipelines(export))
        ends = accumulate((len(batch.records) for batch in batches.values()), initial=0)
        for job, (start, stop) in zip(batches, pairwise(ends), strict=True):
            job.batches = [Batch(it.signal, it.records[start:stop]) for it in processed]

    def _commit(self, jobs: list[Job]) -> None:
        requests = list(map(self._request, jobs))
        batches = (output.batch for request in requests for output in request.outputs)
        size = sum(sum(map(len, map(_data, batch.records))) for batch in batches)
        spool = self._spool
        try:
            spool.database.check_disk(size)
            with self._memory.transaction() as db:
                now = time.time()
                admission = Admission(
                    db, self._processing, spool.key, now, spool.limit, self._memory
                )
                admission.admit(requests)
                writer, consenting = admission.writer, admission.consenting
                if consenting:
                    releases.advance(db, now)
                evicted = writer.stored and retention.make_room(db, spool.limit, now, consenting)
        except SpoolError as error:
            raise Unavailable(f"the spool cannot take the request: {error}") from None
        for job in jobs:
            job.deferred = job.arrival in admission.deferred
        self._queues.notice(writer.queued)
        if consenting:
            self._queues.wake()
        self._maintenance.notify(urgent=bool(consenting or evicted))

    def _resume(self, due: Sequence[int]) -> bool:
        try:
            with self._spool.transaction() as db:
                consent.resume(db, due)
                releases.advance(db, time.time())
        except SpoolError:
            return False
        self._queues.wake()
        self._maintenance.notify(urgent=True)
        return True

    def _request(self, job: Job) -> Request:
        export, chains = job.export, self._processing.chains
        fed = self._fed[export.receiver, export.signal]
        outputs = [
            Output(it.name, chains[it.name].fingerprint, self._origins[it.name], batch)
            for it, batch in zip(fed, job.batches or (), strict=True)
        ]
        return Request(export.sender, outputs, job.arrival, job.overtook)

    def _count(self, jobs: list[Job]) -> None:
        """Feed the meters, and make a partial success of each request with faulty records."""
        whole: Counter[tuple[str, str, Signal]] = Counter()
        for job in jobs:
            export, batches = job.export, job.batches or []
            labels = export.receiver, export.transport, export.signal
            items = sum(map(_items, batches[0].records))
            if isinstance(job.outcome, Refusal):
                self._meters.received(*labels, refused=items)
            elif isinstance(job.outcome, Exception):
                self._meters.received(*labels, failed=items)
            elif any(any(map(_withheld, batch.records)) for batch in batches):
                job.outcome = self._accept(*labels, items, list(map(_withheld_items, batches)))
            else:
                whole[labels] += items
        for labels, items in whole.items():
            self._accept(*labels, items, [Counter()] * len(self._fed[labels[0], labels[2]]))

    def _accept(
        self,
        receiver: str,
        transport: str,
        signal: Signal,
        items: int,
        withheld: list[Counter[str]],
    ) -> Receipt:
        faults: Counter[str] = Counter()
        for pipeline, counts in zip(self._fed[receiver, signal], withheld, strict=True):
            for name in pipeline.processors:
                self._meters.processed(name, signal, items, items - counts.total())
            if counts:
                faults |= {reason: n for reason, n in counts.items() if reason not in _INTENDED}
        rejected = min(faults.total(), items)
        self._meters.received(
            receiver, transport, signal, accepted=items - rejected, refused=rejected
        )
        causes = ", ".join(f"{count} {reason}" for reason, count in faults.items())
        return Receipt(rejected, causes and f"withheld, and not to be sent again: {causes}")


class Disabled(Ingest):
    """Ingest in DISABLED: it answers, and keeps nothing but a count."""

    ignored = 0

    def pipelines(self, export: Export) -> list[str]:
        return []

    def _commit(self, jobs: list[Job]) -> None:
        for record in (it for job in jobs for batch in job.batches or () for it in batch.records):
            if record.identity and record.identity.role is Role.CONSENT:
                notices.warning(DISABLED_NOTICE)

    def _resume(self, due: Sequence[int]) -> bool:
        return False

    def _count(self, jobs: list[Job]) -> None:
        for job in jobs:
            export = job.export
            items = sum(sum(map(_items, batch.records)) for batch in job.batches or ())
            self._meters.received(export.receiver, export.transport, export.signal, accepted=items)
            self.ignored += items


def _together_or_alone(step: Callable[[list[Job]], None], jobs: list[Job]) -> None:
    """If the step fails, each job takes it alone, so that one bad request fails no other."""
    try:
        if jobs:
            step(jobs)
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].outcome = error
            return
        for job in jobs:
            _together_or_alone(step, [job])


def _withheld_items(batch: Batch) -> Counter[str]:
    counts: Counter[str] = Counter()
    for record in filter(_withheld, batch.records):
        counts[record.withheld or ""] += record.items
    return counts
