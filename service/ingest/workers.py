"""Where a request that is not small is decoded and redacted.

An ordinary one takes a thread, or one of the `service.workers` standing processes. A heavy one
takes a process that starts on demand: there it cannot hold the interpreter's lock against the
others, it can be stopped, and its memory is given back.
"""

import asyncio
import os
import time
from bisect import bisect
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from copy import copy
from itertools import accumulate

from seamgate.otlp.batch import Batch
from seamgate.otlp.codec import largest_record
from seamgate.otlp.errors import TooLarge, Unavailable
from seamgate.receiver.consumer import Export
from seamgate.service import heap
from seamgate.service.ingest.worker_process import WorkerProcess
from seamgate.service.plan import Plan
from seamgate.service.processing import Processing

_HEAVY_BODY, _HEAVY_RECORD, _HEAVY_SECONDS = 16 << 20, 1 << 20, 0.5
"""Past any of these a request is heavy. The seconds are of CPU, as a sample predicts them."""
_MEASURED_ABOVE, _SAMPLED_ABOVE = 3 << 20, 1 << 20
_MOST_EXTRAPOLATION = 128
_TURNS = 6
"""Ordinary requests in memory at once. They share the CPU, so a slow one stops no other."""
_HEAD_START = 0.04
"""Seconds that each runs alone, since threads that contend for the GIL take a fifth more CPU."""
_IDLE_SECONDS = 10.0
_WATCH_EVERY, _USABLE = 0.005, 0.94
"""The worker is stopped at this share of the memory limit, and can take the rest meanwhile."""
_TOO_LARGE = 0.85
"""If by then it needs this share even in a gateway at rest, the request can never fit."""
_ATTEMPTS, _BETWEEN_ATTEMPTS = 4, 1.0


class Workers:
    def __init__(self, plan: Plan, processing: Processing) -> None:
        self._processing = processing
        self._threads = ThreadPoolExecutor(_TURNS + plan.workers + 1, "ingest")
        self._turns, self._heavy_turn = asyncio.Semaphore(_TURNS + plan.workers), asyncio.Lock()
        self._starting = asyncio.Lock()
        self._on_demand, *self._standing = (
            WorkerProcess(processing, plan.telemetry, self._threads)
            for _ in range(1 + plan.workers)
        )
        for worker in self._standing:
            worker.start()
        self._retirement: asyncio.TimerHandle | None = None
        self._limit = plan.memory_limit or heap.of_the_machine() // 2
        self._at_rest = heap.resident([os.getpid()])

    @asynccontextmanager
    async def process(self, export: Export, pipelines: Sequence[str]) -> AsyncIterator[list[Batch]]:
        """A batch for each pipeline. The request keeps its turn until the block ends."""
        async with self._turns:
            if batches := await self._process_ordinary(export, pipelines):
                yield batches
                return
        async with self._heavy_turn:
            yield await self._process_heavy(export, pipelines)

    def close(self) -> None:
        for worker in (*self._standing, self._on_demand):
            worker.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _process_ordinary(
        self, export: Export, pipelines: Sequence[str]
    ) -> list[Batch] | None:
        arguments = [export], pipelines, False
        for worker in self._standing:
            if worker.is_free():
                return await worker.call(_process, *arguments)
        loop = asyncio.get_running_loop()
        async with self._starting:
            work = loop.run_in_executor(self._threads, _process, self._processing, *arguments)
            with suppress(TimeoutError):
                return await asyncio.wait_for(asyncio.shield(work), _HEAD_START)
        return await work

    async def _process_heavy(self, export: Export, pipelines: Sequence[str]) -> list[Batch]:
        worker = self._on_demand
        if self._retirement:
            self._retirement.cancel()
        try:
            for _ in range(_ATTEMPTS):
                if batches := await self._within_limit(export, pipelines):
                    if sum(len(record.data) for record in batches[0].records) > _HEAVY_BODY:
                        worker.stop()  # The commit and the delivery need its memory.
                    return batches
                await asyncio.sleep(_BETWEEN_ATTEMPTS)
                heap.give_back()
            raise Unavailable("too little memory is free; send the request again")
        finally:
            self._retirement = asyncio.get_running_loop().call_later(_IDLE_SECONDS, worker.stop)

    async def _within_limit(self, export: Export, pipelines: Sequence[str]) -> list[Batch] | None:
        """None if the gateway's other work leaves too little memory for now."""
        worker = self._on_demand
        call = asyncio.create_task(worker.call(_process, [export], pipelines, True))
        try:
            while not (await asyncio.wait([call], timeout=_WATCH_EVERY))[0]:
                own = heap.resident([worker.pid])
                others = heap.resident([os.getpid(), *(each.pid for each in self._standing)])
                if own + others < self._limit * _USABLE:
                    continue
                call.cancel()
                await asyncio.wait([call])
                least = self._at_rest * (1 + len(self._standing)) + len(export.body) + own
                if least < self._limit * _TOO_LARGE:
                    return None
                limit = f"the memory limit of {self._limit >> 20} MiB"
                raise TooLarge(f"the request does not fit {limit}")
            return call.result()
        finally:
            call.cancel()


def _process(
    processing: Processing, request: list[Export], pipelines: Sequence[str], heavy_too: bool
) -> list[Batch] | None:
    """None if it is heavy, unless `heavy_too`. The list is emptied, to free the body early."""
    room = request[0].limit if heavy_too else _HEAVY_BODY
    export = request.pop().inflated(room)
    if not export or (not heavy_too and _holds_heavy_record(export)):
        return None
    batch = processing.read(export)
    del export
    if not heavy_too and _is_heavy(processing, batch, pipelines):
        return None
    return processing.process(batch, pipelines)


def _holds_heavy_record(export: Export) -> bool:
    """To decode one is a single long call, which can take forty times its size."""
    if len(export.body) < _MEASURED_ABOVE:
        return False
    return largest_record(export.signal, export.encoding, export.body) > _HEAVY_RECORD


def _is_heavy(processing: Processing, batch: Batch, pipelines: Sequence[str]) -> bool:
    """Size alone does not tell: dense text takes twenty times as long as a transcript."""
    sizes = [len(record.data) for record in batch.records]
    if sum(sizes) <= _SAMPLED_ABOVE:
        return False
    if max(sizes) > _HEAVY_RECORD:
        return True
    ends = list(accumulate(sizes))

    def predicted_seconds(*tenths: int) -> float:
        picked = {bisect(ends, ends[-1] * tenth // 10) for tenth in tenths}
        start = time.thread_time()
        for name in pipelines:
            sample = [copy(batch.records[index]) for index in picked]
            processing.chains[name].redact(Batch(batch.signal, sample))
        share = max(sum(sizes[index] for index in picked) / ends[-1], 1 / _MOST_EXTRAPOLATION)
        return (time.thread_time() - start) / share

    # The first sample may have paid for something that is done only once.
    return all(predicted_seconds(*at) > _HEAVY_SECONDS for at in ((1, 3, 5, 7, 9), (2, 4, 6, 8)))
