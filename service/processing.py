"""Decodes and identifies a request, and runs each pipeline's processors. It needs no spool."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cache
from threading import Lock

from seamgate.otlp.batch import Batch, Signal
from seamgate.otlp.codec import Unreadable, decode
from seamgate.otlp.errors import Invalid
from seamgate.otlp.identity import Role
from seamgate.processors.chain import Chain, Context
from seamgate.processors.gate.config import Gate
from seamgate.receiver.consumer import Export
from seamgate.service.consent import is_usage, strips
from seamgate.service.plan import Pipeline

_BOUNDARIES = Role.RUN_START, Role.SHUTDOWN


class Processing:
    """Safe from any thread."""

    def __init__(
        self, pipelines: Sequence[Pipeline], gate: Gate, key: bytes, known: Iterable[str]
    ) -> None:
        self._pipelines = pipelines
        self.gate = gate
        self._chain_for = cache(self._nearest_chain)
        self._learning = Lock()
        self.learned: frozenset[str] = frozenset()
        self.arguments = pipelines, gate, key, tuple(known)
        """What builds the same processing in another process."""
        context = Context(key, self.arguments[-1], profiles=gate.profiles)
        self.usage = frozenset(it.name for it in pipelines if is_usage(it, gate.config))
        """The pipelines whose records need no consent, since they hold no content."""
        # Whatever follows the preset could add content again.
        self._stripped = self.usage - {
            it.name for it in pipelines if strips(list(it.processors.values())[-1])
        }
        self.chains: dict[str, Chain] = {}
        for pipeline in pipelines:
            steps = list(pipeline.processors.items())
            same = next(other for other in pipelines if list(other.processors.items()) == steps)
            self.chains[pipeline.name] = self.chains.get(same.name) or Chain(dict(steps), context)

    def read(self, export: Export) -> Batch:
        """Decode a request, and identify its records."""
        try:
            batch = decode(export.signal, export.encoding, export.body)
        except Unreadable as refusal:
            batch = refusal.batch
            self.gate.identify(batch, export.sender)
            # Refusing a run boundary would let feedback release the run before it.
            if not any(it.identity and it.identity.role in _BOUNDARIES for it in batch.records):
                raise Invalid(str(refusal)) from None
        else:
            self.gate.identify(batch, export.sender)
        return batch

    def process(self, batch: Batch, pipelines: Sequence[str]) -> list[Batch]:
        """The batch itself for the first pipeline, if there is any, and a copy for each other."""
        copies = [Batch(batch.signal, list(map(copy, batch.records))) for _ in pipelines[1:]]
        for name, each in zip(pipelines, (batch, *copies), strict=False):
            self.chains[name].process(each)
            if name in self._stripped:
                self.chains[name].strip(each)
        return [batch, *copies]

    def refresh(self, batch: Batch, pipeline: str, rules: str, exporter: str) -> str:
        """Redact stored records again if the rules have changed. Returns today's fingerprint."""
        chain = self._chain_for(pipeline, batch.signal, exporter)
        if chain.fingerprint != rules:
            self.gate.identify(batch, "")
            chain.redact(batch)
        return chain.fingerprint

    def learn(self, secrets: Iterable[str], forget: Iterable[str] = ()) -> None:
        new, old = set(secrets) - self.learned, self.learned.intersection(forget)
        if new or old:
            for chain in set(self.chains.values()):
                chain.learn(new, old)
            with self._learning:
                self.learned = self.learned - old | new

    def _nearest_chain(self, pipeline: str, signal: Signal, exporter: str) -> Chain:
        """The pipeline's, unless it is gone or another one now feeds the exporter."""
        nearest = max(
            self._pipelines,
            key=lambda it: (exporter in it.exporters, it.signal is signal, it.name == pipeline),
        )
        return self.chains[nearest.name]
