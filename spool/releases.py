"""Moves what a consent covers from held to queued, in seq order and in bounded steps.

The consent itself is one row, so it is acknowledged at once however much it covers.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

from msgspec import Struct, json, structs

from seamgate.otlp.identity import Position
from seamgate.spool import chunks, counters, integrity, last_run, outbox, rows
from seamgate.spool.chunks import Manifest
from seamgate.spool.counters import Account, Entries
from seamgate.spool.database import Db
from seamgate.spool.outbox import Authority, Slice, State

_STEP = 20_000
# What reading one slice costs, in records.
_SLICE_COST = 20

Run = tuple[Slice, Manifest, int, int]
"""Neighbouring records in a held slice: from the first index up to the second."""


class Release(Struct):
    id: int | None
    session: int
    from_seq: int
    from_time: int
    until_time: int
    consent_seq: int
    consent_time: int
    through_chunk: int
    """What arrives after the consent is judged on arrival, and more strictly."""
    authority: str = Authority.FEEDBACK.value

    def covers(self, at: Position) -> bool:
        in_time = self.from_time <= at.time <= self.until_time
        return in_time and self.from_seq <= at.seq <= self.consent_seq


class WaitingConsent(Struct):
    """One that is kept until the requests that came before its own have ended."""

    arrival: int
    session: int
    seq: int
    time: int
    first_seq: int
    """The session's lowest in its request."""
    floored: bool


def begin(db: Db, release: Release) -> None:
    db.execute(
        "INSERT OR REPLACE INTO releases VALUES (?,?,?,?,?,?,?,?,?)", structs.astuple(release)
    )


def defer(db: Db, consents: Iterable[WaitingConsent]) -> None:
    rows.put(db, "waiting_consents", list(map(structs.astuple, consents)))


def take_deferred(db: Db, arrivals: Sequence[int] | None) -> list[WaitingConsent]:
    """Those of some requests, or of all."""
    chosen = "?1 = 'null' OR arrival IN (SELECT value FROM json_each(?1))"
    values = (json.encode(arrivals).decode(),)
    query = f"SELECT * FROM waiting_consents WHERE {chosen} ORDER BY session, seq"
    found = [WaitingConsent(*row) for row in db.execute(query, values)]
    db.execute(f"DELETE FROM waiting_consents WHERE {chosen}", values)
    return found


def cancel(db: Db, session: int) -> None:
    db.execute("DELETE FROM releases WHERE session = ?", (session,))
    db.execute("DELETE FROM waiting_consents WHERE session = ?", (session,))


def advance(db: Db, now: float) -> bool:
    """Do a step of the oldest releases. Returns whether there were any."""
    budget = _STEP
    while budget > 0 and (row := db.execute("SELECT * FROM releases ORDER BY id").fetchone()):
        release = Release(*row)
        runs, next_seq, cost = next_runs(db, release)
        consent = Position(release.consent_seq, release.consent_time)
        _queue(db, release.session, runs, release.authority, consent, now)
        budget -= cost + _SLICE_COST
        if next_seq is None:
            db.execute("DELETE FROM releases WHERE id = ?", (release.id,))
        else:
            begin(db, structs.replace(release, from_seq=next_seq))
    return budget < _STEP


def next_runs(db: Db, release: Release) -> tuple[list[Run], int | None, int]:
    """A step's worth of covered records in seq order, the seq to go on from, and the work done."""
    slices: list[tuple[Slice, Manifest]] = []
    next_seq, cost = None, 0
    bounds = release.from_seq, release.consent_seq, release.through_chunk
    for held in outbox.held(db, release.session, *bounds):
        if cost > _STEP and held.first_seq > release.from_seq:
            next_seq = held.first_seq
            break
        cost += held.stop - held.start + _SLICE_COST
        try:
            slices.append((held, chunks.manifest(db, held.chunk)))
        except chunks.Damaged:
            continue  # It stays held, and is counted when it expires.
    step = release if next_seq is None else structs.replace(release, consent_seq=next_seq - 1)
    return _runs(slices, lambda held, index, at: step.covers(at)), next_seq, cost


def release_exactly(
    db: Db,
    session: int,
    records: Mapping[tuple[str, int], Container[int]],
    consent: Position,
    now: float,
) -> int:
    """On a person's word, queue the records at these indexes, by exporter and chunk.

    Returns how many copies were still held for the session.
    """
    slices = []
    for held in outbox.select(db, "session = ? AND state = 'held'", session):
        if (held.exporter, held.chunk) in records:
            with suppress(chunks.Damaged):
                slices.append((held, chunks.manifest(db, held.chunk)))
    runs = _runs(slices, lambda held, index, at: index in records[held.exporter, held.chunk])
    _queue(db, session, runs, Authority.MANUAL, consent, now)
    return sum(stop - start for _, _, start, stop in runs)


def _runs(
    slices: list[tuple[Slice, Manifest]], is_covered: Callable[[Slice, int, Position], bool]
) -> list[Run]:
    """The covered records, in seq order within each queue."""
    covered = sorted(
        (held.exporter, held.signal, at.seq, at.time, number, index)
        for number, (held, manifest) in enumerate(slices)
        for index, at in enumerate(manifest.positions[held.start : held.stop], held.start)
        if is_covered(held, index, at)
    )
    return [
        (slices[number][0], slices[number][1], start, stop)
        for number, records in groupby(covered, itemgetter(4))
        for start, stop in _ranges([record[5] for record in records])
    ]


def _queue(db: Db, session: int, runs: list[Run], authority: str, at: Position, now: float) -> None:
    origins, released = last_run.origins(db), Entries()
    consent = {"authority": authority, "consent_seq": at.seq, "consent_time": at.time}
    remaining: dict[int | None, tuple[Slice, Manifest, set[int]]] = {}
    slices = []
    for held, manifest, start, stop in runs:
        origin = origins.get(held.exporter)
        state = State.SET_ASIDE if origin is None else State.QUEUED
        changes = {"id": None, "state": state, "origin": origin, "since": now, **consent}
        slices.append(held.cut(manifest, start, stop, **changes))
        released[held.exporter, Account.RELEASED, ""] += slices[-1].items
        if held.id not in remaining:
            integrity.check_slice(held, manifest)
            remaining[held.id] = held, manifest, set(range(held.start, held.stop))
        remaining[held.id][2].difference_update(range(start, stop))
    for held, manifest, indexes in remaining.values():
        slices += [held.cut(manifest, *rest, id=None) for rest in _ranges(sorted(indexes))]
    integrity.check_held(db, session, remaining)
    outbox.remove(db, [held for held, _, _ in remaining.values()])
    outbox.put(db, slices)
    counters.post(db, released)


def _ranges(indexes: Sequence[int]) -> Iterator[tuple[int, int]]:
    for _, neighbours in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
        run = list(neighbours)
        yield run[0][1], run[-1][1] + 1
