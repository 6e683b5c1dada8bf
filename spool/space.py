"""Keeps the spool within its limit."""

from collections.abc import Collection

from seamgate.spool import backlog, ledger, parcels, sessions
from seamgate.spool.database import Db, bytes_used
from seamgate.spool.errors import SpoolError

# Both stop short of the limit, so that feedback still gets into a full spool.
_HOLDING_SHARE, _QUEUE_SHARE = 0.9, 0.95
_LEDGER_SHARE, _SESSIONS_SHARE = 0.05, 0.1


def make_room(db: Db, limit: int, now: float, consenting: Collection[int]) -> bool:
    """After a write: evict what must go, or refuse the write. Returns whether room was short."""
    if _used(db) <= limit * _HOLDING_SHARE:
        return False
    trim_bookkeeping(db, limit)
    excess = _used(db) - int(limit * _HOLDING_SHARE)
    backlog.evict(db, excess, spared=consenting, now=now)
    if _used(db) > limit * (1 if consenting else _QUEUE_SHARE):
        raise SpoolError("it is full of records that wait for the upstream")
    return True


def trim_bookkeeping(db: Db, limit: int) -> bool:
    """Forget the oldest ledger entries and idle sessions past their share. Returns if more may."""
    ledger.trim(db, int(limit * _LEDGER_SHARE))
    return sessions.forget_oldest(db, int(limit * _SESSIONS_SHARE))


def _used(db: Db) -> int:
    return bytes_used(db) - parcels.trash_size(db)
