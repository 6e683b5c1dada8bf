"""Draws up a `Status` from the spool's counters and rows."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

from seamgate.service import consent
from seamgate.service.status import ExporterStatus, Records, Status
from seamgate.spool import counters, last_run, retention, stats
from seamgate.spool.counters import NOBODY, Account, Entries
from seamgate.spool.database import bytes_used
from seamgate.spool.outbox import State
from seamgate.spool.store import Spool

_NEARLY_FULL = 0.9


def report(
    spool: Spool, mode: str, *, running: bool, ignored: int, listeners: dict[str, str]
) -> Status:
    """`ignored` is what a gateway in DISABLED has been sent, which no spool records."""
    with spool.transaction() as db:
        entries, totals, faults = counters.read(db), stats.totals(db), last_run.faults(db)
        destinations, used = last_run.destinations(db), bytes_used(db)
        (listed, unlisted), kept_back = stats.held(db), consent.kept_back(db)
    held = listed + unlisted
    names = dict.fromkeys([*destinations, *(name for name, _, _ in entries if name != NOBODY)])
    by_name = {
        name: _exporter(name, destinations.get(name, "(removed)"), entries, totals, faults)
        for name in names
    }
    each = by_name.values()
    status = Status(
        mode=mode,
        running=running,
        accepted=sum(it.accepted for it in each) + ignored,
        held=held,
        queued=sum(it.queued for it in each),
        sent=sum(it.sent for it in each),
        set_aside=sum(it.set_aside for it in each),
        released=sum(entries[name, Account.RELEASED, ""] for name in names),
        dropped=dict(sum((Counter(it.dropped) for it in each), +Counter(disabled=ignored))),
        findings=_details(entries, NOBODY, Account.FINDINGS),
        last_error=faults[-1].message if faults else None,
        exporters=by_name,
        spool_bytes=used,
        spool_limit=spool.limit,
        warnings=[*dict.fromkeys(f"{it.exporter}: {it.message}" for it in faults if it.failing)],
        records=_records(entries, totals, held, ignored),
        kept_back=sum(kept_back.values()),
        unlisted=unlisted,
        listeners=listeners,
    )
    status.warnings += _warnings(status, spool)
    return status


def _records(entries: Entries, totals: list[stats.Total], held: int, ignored: int) -> Records:
    def counted(account: Account) -> Counter[str]:
        return _most((key[2], count) for key, count in entries.items() if key[1] is account)

    def stored(state: State) -> int:
        return _most((it.signal, it.items) for it in totals if it.state == state).total()

    return Records(
        accepted=counted(Account.ACCEPTED).total() + ignored,
        held=held,
        queued=stored(State.QUEUED),
        sent=counted(Account.SENT).total(),
        set_aside=stored(State.SET_ASIDE),
        dropped=dict(counted(Account.DROPPED) + Counter(disabled=ignored)),
    )


def _most(counts: Iterable[tuple[str, int]]) -> Counter[str]:
    """For each signal or reason, the count of the exporter that has the most."""
    return Counter(dict(sorted(counts)))


def _warnings(status: Status, spool: Spool) -> Iterator[str]:
    if status.set_aside:
        yield (
            f"Records are set aside ({status.records.set_aside:,}), and expire unless they are "
            "sent. `seamgate retry` tries them now."
        )
    if status.kept_back:
        yield (
            f"Doubt has kept back records ({status.kept_back:,}) that feedback may have covered. "
            "`seamgate sessions` says where, and `seamgate feedback ID` confirms them."
        )
    if spool.database.is_disk_full():
        yield "The disk is full, so requests are refused."
    if status.queued and status.spool_bytes > _NEARLY_FULL * status.spool_limit:
        yield "The spool is nearly full: held sessions are evicted, then requests are refused."
    with spool.transaction() as db:
        yield from retention.warnings(db)


def _exporter(
    name: str,
    destination: str,
    entries: Entries,
    totals: list[stats.Total],
    faults: list[last_run.Fault],
) -> ExporterStatus:
    stored = [total for total in totals if total.exporter == name]
    items = sum((Counter({it.state: it.items}) for it in stored), Counter[str]())
    oldest = min((it.oldest for it in stored if it.state == State.QUEUED), default=None)
    fault = next((each for each in reversed(faults) if each.exporter == name), None)
    return ExporterStatus(
        destination=destination,
        accepted=sum(_details(entries, name, Account.ACCEPTED).values()),
        sent=sum(_details(entries, name, Account.SENT).values()),
        held=items[State.HELD],
        queued=items[State.QUEUED],
        set_aside=items[State.SET_ASIDE],
        dropped=_details(entries, name, Account.DROPPED),
        oldest_queued_age=max(time.time() - oldest, 0.0) if oldest else 0.0,
        last_error=fault.message if fault else None,
        failing=bool(fault and fault.failing),
        shortened=sum(_details(entries, name, Account.SHORTENED).values()),
    )


def _details(entries: Entries, name: str, account: Account) -> dict[str, int]:
    return {key[2]: count for key, count in entries.items() if key[:2] == (name, account)}
