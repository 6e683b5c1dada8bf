"""A session's held records as they would leave, and the release of exactly those that were read."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack, structs

from seamgate.otlp.batch import Batch, Record, Signal
from seamgate.otlp.identity import Position
from seamgate.processors.gate.config import Gate, Mode
from seamgate.processors.gate.history import END, START
from seamgate.profiles.model import Profile
from seamgate.service import consent
from seamgate.settings.errors import SetupError
from seamgate.spool import chunks, outbox, releases, rewrite, sessions
from seamgate.spool.database import Db
from seamgate.spool.releases import Release

if TYPE_CHECKING:
    from seamgate.service.processing import Processing

CHANGED = "The session changed after it was shown, so nothing was released. Read it again."
MOVED = "The upstream changed after it was named, so nothing was released."


class Outlook(Struct):
    """A session at one moment. What arrives later is no part of it."""

    profile: Profile
    reach: consent.Reach
    through_chunk: int
    is_sending: bool
    refusal: str
    """Why a person cannot give feedback here, if they cannot. They may confirm what is in doubt."""


class Spot(Struct, array_like=True, gc=False):
    """Where a held record stands in its session, and where it is stored."""

    at: Position
    signal: Signal
    size: int
    copies: list[tuple[str, int, int]]
    """For each exporter: its name, a chunk, and an index in that chunk."""

    def number(self, *, has_seqs: bool) -> str:
        """What a person knows it by. No arrival or erasure changes it."""
        if has_seqs:
            return str(self.at.seq)
        return "{}.{}".format(*min(copy[1:] for copy in self.copies))


class Spots(list[Spot]):
    """They pass between processes as MessagePack, which is several times as fast as pickle."""

    def __reduce__(self) -> tuple[Callable[[bytes], list[Spot]], tuple[bytes]]:
        return _unpacked, (msgpack.encode(self),)


def _unpacked(packed: bytes) -> list[Spot]:
    return msgpack.decode(packed, type=list[Spot])


class Copy(Struct, array_like=True, gc=False):
    """A held record as one exporter would get it."""

    exporter: str
    chunk: int
    index: int
    signal: Signal
    pipeline: str
    rules: str
    record: Record
    was: bytes = b""
    """If newer rules have changed the record, a digest of what is stored."""


class Approval(Struct):
    """The records that a person was shown."""

    indexes: dict[int, set[int]] = {}
    """By chunk."""
    changed: list[Copy] = []
    """Those that were shown, or withheld, under newer rules than they are stored with."""
    exporters: set[str] = set()
    last: Position = START

    def add(self, spot: Spot, copies: list[Copy]) -> None:
        self.last = spot.at
        for copy in copies:
            self.indexes.setdefault(copy.chunk, set()).add(copy.index)
            self.exporters.add(copy.exporter)
            if copy.was:
                self.changed.append(copy)


def outlook(db: Db, row: sessions.Row, gate: Gate) -> Outlook:
    profile, reach = gate.profiles.get(row.profile) or Profile(), consent.reach(row, gate)
    is_sending, refusal = gate.mode is not Mode.DISABLED, ""
    if not is_sending:
        refusal = "The mode is DISABLED, so feedback releases nothing."
    elif not reach.is_manual:
        refusal = (
            f"Under the {row.profile} profile only the harness's own feedback releases anything. "
            "To share this session, type /feedback in it."
        )
    return Outlook(profile, reach, chunks.newest(db), is_sending, refusal)


def next_spots(
    db: Db, session: int, through_chunk: int, from_seq: int
) -> tuple[list[Spot], int | None]:
    """A step's worth of held records, in order and once each, and the seq to go on from."""
    everything = Release(None, session, from_seq, START.time, END, END, END, through_chunk)
    runs, next_seq, _ = releases.next_runs(db, everything)
    spots: dict[tuple[int, int, str, int], Spot] = {}
    # Where an agent sends no seq, records may share a place.
    twins: defaultdict[tuple[str, str], dict[Position, int]] = defaultdict(dict)
    for held, manifest, start, stop in runs:
        signal, counts = Signal(held.signal), twins[held.exporter, held.signal]
        for index, at in enumerate(manifest.positions[start:stop], start):
            counts[at] = twin = counts.get(at, 0) + 1
            if not (spot := spots.get(place := (at.seq, at.time, held.signal, twin))):
                spot = spots[place] = Spot(at, signal, 0, [])
            spot.size += manifest.sizes[index] + manifest.envelope_size
            spot.copies.append((held.exporter, held.chunk, index))
    return Spots(map(spots.__getitem__, sorted(spots))), next_seq


def numbered(db: Db, row: sessions.Row, numbers: Collection[str]) -> list[Spot]:
    """The held records that have these numbers. Raises a `SetupError` if one has none."""
    wanted = {number.removeprefix("#") for number in numbers}
    found: list[Spot] = []
    from_seq: int | None = START.seq
    while wanted and from_seq is not None:
        spots, from_seq = next_spots(db, row.id, END, from_seq)
        found += [spot for spot in spots if spot.number(has_seqs=row.has_seqs) in wanted]
    if missing := wanted - {spot.number(has_seqs=row.has_seqs) for spot in found}:
        raise SetupError(
            f"The session holds no record with the number {min(missing)!r}, so nothing was "
            "changed. `seamgate show` gives the numbers."
        )
    return found


def read(db: Db, spots: Sequence[Spot]) -> list[list[Copy]]:
    """The copies at each spot, but for those that are damaged or gone."""
    found: list[list[Copy]] = [[] for _ in spots]
    wanted = sorted(
        (chunk, index, exporter, number)
        for number, spot in enumerate(spots)
        for exporter, chunk, index in spot.copies
    )
    for chunk_id, inside in groupby(wanted, lambda each: each[0]):
        with suppress(chunks.Damaged):
            chunk = chunks.load(db, chunk_id)
            for _, index, exporter, number in inside:
                if (record := chunk.records[index]).data:
                    where = exporter, chunk_id, index, spots[number].signal
                    found[number].append(Copy(*where, chunk.pipeline, chunk.rules, record))
    return found


def refresh(found: list[list[Copy]], processing: "Processing", *, for_approval: bool) -> None:
    """Apply today's rules, as delivery would.

    Exporters share a stored record, and may no longer share their rules. An approved record is
    stored as it was shown, so that one gets the rules of them all.
    """
    source = attrgetter("signal", "pipeline", "rules", "exporter")
    every = sorted((copy for copies in found for copy in copies), key=source)
    before = [(copy.record.envelope, copy.record.data) for copy in every]
    for (signal, pipeline, rules, exporter), group in groupby(every, source):
        records = []
        for copy in group:
            copy.record = copy.record if for_approval else structs.replace(copy.record)
            records.append(copy.record)
        processing.refresh(Batch(signal, records), pipeline, rules, exporter)
    for copy, (envelope, data) in zip(every, before, strict=True):
        record = copy.record
        record.secrets, record.identity = (), None  # Raw values stay in this process.
        if not copy.was and (record.withheld or (record.envelope, record.data) != (envelope, data)):
            copy.was = _digest(Record(envelope, data))


def release(db: Db, row: sessions.Row, approval: Approval, now: float) -> None:
    """Store the records as they were shown, so that no later rules can loosen them. Queue them."""
    held = {
        (each.exporter, each.chunk)
        for each in outbox.select(db, "state = 'held' AND session = ?", row.id)
        if each.chunk in approval.indexes
    }
    by_chunk = attrgetter("chunk")
    for chunk, group in groupby(sorted(approval.changed, key=by_chunk), by_chunk):
        copies = list(group)
        try:
            stored = chunks.load(db, chunk).records
        except chunks.Damaged:
            raise SetupError(CHANGED) from None
        if any(_digest(stored[it.index]) != it.was for it in copies):
            raise SetupError(CHANGED)
        kept = {it.index: it.record for it in copies if not it.record.withheld}
        rewrite.replace_records(db, chunk, kept)
        for copy in copies:
            if reason := copy.record.withheld:
                owed = [(name, chunk, copy.index) for name, its in held if its == chunk]
                rewrite.drop_records(db, reason, owed)
    wanted = {(exporter, chunk): approval.indexes[chunk] for exporter, chunk in held}
    releases.release_exactly(db, row.id, wanted, approval.last, now)


def _digest(record: Record) -> bytes:
    return blake2b(record.envelope.resource + record.envelope.scope + record.data).digest()
