"""Removes what a person names from a session: texts wherever they stand, or single records."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from seamgate.otlp.batch import Batch, Signal
from seamgate.processors.memory.fingerprints import SHORTEST
from seamgate.processors.redaction.mask import STRUCK
from seamgate.service.memory.sessions import SessionMemory
from seamgate.service.memory.store import Remembered
from seamgate.settings.errors import SetupError
from seamgate.spool import chunks, last_run, outbox, rewrite, sessions, stats, traces
from seamgate.spool.database import Db

Copy = tuple[str, int, int]
"""A stored record: an exporter, a chunk, and an index in that chunk."""


class Struck(Struct):
    occurrences: int = 0
    """Of the texts, in stored records."""
    not_found: list[int] = []
    """Which texts no stored record held."""
    removed: int = 0
    emptied: int = 0
    """Consents and run boundaries, which the next gate needs. They keep only what it reads."""
    sent: int = 0
    """The session's records that had left."""
    in_flight: int = 0


def strike(
    memory: SessionMemory,
    row: sessions.Row,
    texts: Sequence[str],
    records: Sequence[Sequence[Copy]],
    in_flight: Callable[[int], int],
) -> Struck:
    """Returns once no file of the spool holds any of it. Each record is given by its copies."""
    values = [text.strip().encode(errors="replace") for text in texts]
    if any(len(value) < SHORTEST for value in values):
        raise SetupError(
            f"A text to strike needs {SHORTEST} characters or more, or it would take parts of "
            "other words with it. Add the words around it. Nothing was changed."
        )
    with memory.transaction() as db:
        session = memory.of(db, row)
        struck = Struck(sent=stats.sent(db, row.id), in_flight=in_flight(row.id))
        memory.rewriter.struck[row.key] = counts = Counter[str]()
        forms, matched = list(map(session.memory.strike, values)), session.memory.matched
        for copies in records:
            with suppress(chunks.Damaged):
                _strike_record(db, memory, session, copies, struck)
        if texts:
            memory.store.learned(db, session)
            memory.store.check(session, traces.strays(db, row.id))
        memory.store.arrivals.clear()
        last_run.forget_quotes(db)
    memory.settle()
    memory.store.spool.erase()
    memory.rewriter.struck.pop(row.key, None)
    struck.occurrences = max(counts.values(), default=0)
    struck.not_found = [index for index, its in enumerate(forms) if matched.isdisjoint(its)]
    return struck


def _strike_record(
    db: Db, memory: SessionMemory, session: Remembered, copies: Sequence[Copy], struck: Struck
) -> None:
    is_needed = False
    for chunk, index in {(chunk, index) for _, chunk, index in copies}:
        if not (owed := next(outbox.select(db, "parcel = ? LIMIT 1", chunk), None)):
            return  # It has gone since its number was looked up.
        signal, stored = Signal(owed.signal), chunks.load(db, chunk)
        record = stored.records[index]
        memory.rewriter.masking.gate.identify(Batch(signal, [record]), "")
        session.exposures.forget_sources(record)
        memory.keep_out(session, record, signal, stored.manifest.positions[index])
        if is_needed := memory.rewriter.masking.remove(record, signal):
            rewrite.replace_records(db, chunk, {index: record})
    if is_needed:
        struck.emptied += 1
    else:
        rewrite.drop_records(db, STRUCK, copies)
        struck.removed += 1
