"""What a consent does in the spool: the releases that it begins, and what doubt keeps back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

from msgspec import Struct, msgpack

from seamgate.otlp.batch import Signal
from seamgate.otlp.identity import Position
from seamgate.processors.config import ProcessorConfig
from seamgate.processors.gate.config import Gate, GateConfig, Mode
from seamgate.processors.gate.history import END, START, History, Window
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.service.plan import Pipeline
from seamgate.spool import chunks, integrity, outbox, releases, sessions
from seamgate.spool.database import Db
from seamgate.spool.outbox import Authority
from seamgate.spool.releases import Release, WaitingConsent

_decode_history = msgpack.Decoder(History).decode


def authorities(config: GateConfig) -> frozenset[Authority]:
    """Those on which a record may wait in a queue. A consent outlasts any change of mode."""
    if config.mode is Mode.FULL:
        return frozenset(Authority)
    consents = frozenset({Authority.FEEDBACK, Authority.MANUAL})
    shares_usage = config.share_usage and config.mode is Mode.FEEDBACK_ONLY
    return consents | {Authority.USAGE} if shares_usage else consents


def is_usage(pipeline: Pipeline, config: GateConfig) -> bool:
    """Whether `share_usage` lets a pipeline's records leave at once, stripped of content."""
    is_bare = pipeline.signal is Signal.METRICS or any(map(strips, pipeline.processors.values()))
    return is_bare and config.share_usage and config.mode is Mode.FEEDBACK_ONLY


def strips(processor: ProcessorConfig) -> bool:
    return isinstance(processor, RedactionConfig) and processor.preset == "metadata_only"


def history_of(row: sessions.Row) -> History:
    history = _decode_history(stored) if (stored := integrity.history(row)) else History()
    history.discarded = max(history.discarded, row.discarded)
    if row.damaged_through is not None:
        history.note_damage(row.damaged_through)
        history.revise()
    return history


def keep_history(row: sessions.Row, history: History) -> None:
    integrity.seal_history(row, msgpack.encode(history))
    row.in_doubt = bool(history.doubted())


def _release_of(session: int, window: Window, through_chunk: int) -> Release:
    first, last = window.first, window.last
    bounds = first.seq, first.time, window.held_until, last.seq, last.time
    return Release(None, session, *bounds, through_chunk)


def give(
    db: Db,
    session: int,
    history: History,
    consents: Iterable[Position],
    through_chunk: int,
    *,
    floored: bool,
) -> None:
    """Open a window for each consent, lowest first, and begin to release what it covers."""
    done = None
    for consent in consents:
        window = history.window(consent, floored=floored)
        history.open(window)
        release = _release_of(session, window, through_chunk)
        if done and (done.first, done.held_until) == (window.first, window.held_until):
            release.from_seq = done.last.seq  # The release before it has seen to the rest.
        releases.begin(db, release)
        done = window


def extend(db: Db, session: int, windows: Iterable[Window], through_chunk: int) -> None:
    """Release held records that open windows have come to cover, as strictly as late arrivals."""
    for window in windows:
        releases.begin(db, _release_of(session, window.for_late(), through_chunk))


def resume(db: Db, arrivals: Sequence[int] | None) -> None:
    """Give the consents that waited in these requests.

    With `None`, give those that a former process left, whose wait will never end.
    """
    waiting = releases.take_deferred(db, arrivals)
    for (session, floored), its in groupby(waiting, attrgetter("session", "floored")):
        if not (row := sessions.get(db, session)):
            continue
        consents = list(its)
        if arrivals is None and floored and row.has_seqs:
            _suspect_lost_marker(row, consents[-1])
        history, positions = history_of(row), [Position(it.seq, it.time) for it in consents]
        give(db, session, history, positions, chunks.newest(db), floored=bool(floored))
        keep_history(row, history)
        sessions.put(db, [row])


def _suspect_lost_marker(row: sessions.Row, consent: WaitingConsent) -> None:
    """A lost request leaves a gap, unless its run reused a crashed one's seqs. Then put one."""
    history, at = history_of(row), Position(consent.seq, consent.time)
    if history.window(at, floored=True) == history.window(at, floored=True, doubting=False):
        row.damaged_through = max(consent.first_seq, history.damage.seq, START.seq + 1) - 1


def withdraw(db: Db, row: sessions.Row, now: float) -> None:
    """For a session that a person erases: no straggler or resend leaves, on any consent."""
    releases.cancel(db, row.id)
    sessions.forget_missed(db, row.id)
    row = sessions.get(db, row.id) or row  # The erasure has noted its time there.
    history = history_of(row)
    history.windows, row.seen = [], now
    row.discarded = history.discarded = max(history.discarded, (history.latest or START).time)
    keep_history(row, history)
    sessions.put(db, [row])


class Reach(Struct, frozen=True):
    """What consent means for each of one session's held records."""

    next: Window
    """What the agent's own feedback would release now."""
    next_without_doubt: Window
    doubted: list[Window]
    """What the consents already given would have released, but for doubt."""
    last_consent: Position | None
    is_manual: bool
    """Whether a person may release it. If not, only what doubt has kept back may be confirmed."""

    def would_release(self, at: Position) -> bool:
        return self.next.covers_held(at)

    def is_behind_gap(self, at: Position) -> bool:
        """Whether only doubt would keep it from feedback given now."""
        return self.next_without_doubt.covers_held(at) and not self.would_release(at)

    def is_kept_back(self, at: Position) -> bool:
        return any(window.covers_late(at) for window in self.doubted)

    def may_confirm(self, at: Position) -> bool:
        """Whether `seamgate feedback` may release it, after showing it."""
        return self.is_kept_back(at) or (self.is_manual and self.would_release(at))


def reach(row: sessions.Row, gate: Gate) -> Reach:
    history = history_of(row)
    floored = bool(row.has_seqs) and gate.is_floored(versioned=row.versioned)
    # With no floor, feedback after a crash also releases the crashed run up to its own seq,
    # which nobody knows yet. Showing too much is the safe mistake.
    at = history.next_position() if floored else Position(END, END)
    profile = gate.profiles.get(row.profile)
    has_own_feedback = row.has_seqs and (profile is None or profile.session.consent)
    return Reach(
        history.window(at, floored=floored),
        history.window(at, floored=floored, doubting=False),
        history.doubted(),
        history.windows[-1].last if history.windows else None,
        # A release that states its format sends nothing until it has had feedback itself.
        is_manual=bool(row.versioned or not has_own_feedback),
    )


def kept_back(db: Db) -> dict[int, int]:
    """For each session with any, how many held records doubt keeps from a consent already given."""
    found = {}
    for row in sessions.in_doubt(db):
        doubted, by_exporter = history_of(row).doubted(), Counter[str]()
        for held in outbox.select(db, "session = ? AND state = 'held'", row.id):
            with suppress(chunks.Damaged):
                positions = chunks.manifest(db, held.chunk).positions[held.start : held.stop]
                by_exporter[held.exporter] += sum(
                    any(window.covers_late(at) for window in doubted) for at in positions
                )
        if count := max(by_exporter.values(), default=0):
            found[row.id] = count
    return found
