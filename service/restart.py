"""Brings a spool under the configuration that it starts with. A change only ever narrows."""

import time

from seamgate.otlp.batch import Signal
from seamgate.processors.gate.config import Mode
from seamgate.service import consent
from seamgate.service.plan import Plan
from seamgate.spool import last_run, outbox, queue, releases, retention
from seamgate.spool.database import Db


def reconcile(db: Db, plan: Plan, *, starting: bool = True) -> None:
    """Unless `starting`, it is a reload, and the requests that consents wait for live on."""
    now = time.time()
    retention.clamp_times(db, now)
    # These consents were given for the upstream of their time.
    if starting:
        consent.resume(db, None)
    while releases.advance(db, now):
        pass
    outbox.take_back(db, consent.authorities(plan.gate))
    if plan.gate.mode is not Mode.DISABLED:
        _follow_renames(db, plan)
        configs = {name: route.exporter for name, route in plan.routes.items()}
        last_run.register(db, [(name, it.origin, it.destination) for name, it in configs.items()])
        queue.set_aside_strays(db, now)
    last_run.save_gate(db, plan.gate.model_dump_json())


def _follow_renames(db: Db, plan: Plan) -> None:
    """An exporter that is new takes over the records and the counters of one that is gone."""
    before = last_run.origins(db)
    logs = {name for p in plan.pipelines if p.signal is Signal.LOGS for name in p.exporters}
    pairs = sorted(
        (route.exporter.origin != origin, new not in logs, old, new)
        for old, origin in before.items()
        for new, route in plan.routes.items()
        if old not in plan.routes and new not in before
    )
    taken: set[str] = set()
    for *_, old, new in pairs:
        if not {old, new} & taken:
            taken |= {old, new}
            last_run.rename(db, old, new)
