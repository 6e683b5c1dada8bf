"""Where a session's runs began, and so how far back a consent reaches.

A harness can stop, crash and resume within one session. Feedback speaks for the run that it was
given in, so its window starts at that run's boundary: the floor. A gap in the seqs may hide a
boundary, so it counts as one until it is explained.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter

from msgspec import Struct

from seamgate.otlp.identity import Identity, Phase, Position, Role, Segment, Step

END = 2**63 - 1
START = Position(-END - 1, 0)

# Of each kind that a history lists. Forgetting the rest can only keep more records local.
_MOST = 64
# No harness crashes, starts again and sends a whole request in less.
_SHORTEST_RESTART = 10**9
_BY_TIME = attrgetter("time", "seq")


class Window(Struct, frozen=True, array_like=True):
    """The stretch of one session that a feedback event consents to."""

    first: Position
    last: Position
    floored: bool
    held_until: int
    """The latest time of a held record that it releases. A clock can step back within a run."""

    def covers_held(self, at: Position) -> bool:
        first = self.first
        return first.seq <= at.seq <= self.last.seq and first.time <= at.time <= self.held_until

    def for_late(self) -> "Window":
        """For records that arrive after the consent, whose time must show that they came before.

        A crashed harness reuses seqs, and a record may state no time at all.
        """
        first, last = self.first, self.last
        since = first.time or min(last.time, 1)
        return Window(Position(first.seq, since), last, self.floored, last.time)

    def covers_late(self, at: Position) -> bool:
        return self.first.seq <= at.seq <= self.last.seq and self.for_late().covers_held(at)


class Shutdown(Struct, array_like=True):
    """A `shutdown` record, and the events nearest to it in time."""

    time: int
    before: Position | None = None
    after: Position | None = None

    def boundary(self) -> Position | None:
        """Events were appended while nothing was listening, so another run follows."""
        skipped = self.after and (not self.before or self.after.seq > self.before.seq + 1)
        return self.after if skipped else None


Repeat = tuple[Position, Position]
"""Two records with one seq, the earlier in time first."""


def repeats_among(new: set[Position], known: set[Position]) -> list[Repeat]:
    neighbours = pairwise(sorted(new | known))
    return [(a, b) for a, b in neighbours if a.seq == b.seq and (a in new or b in new)]


def stretches(events: dict[int, Identity]) -> list[dict[int, Identity]]:
    """Cut one session's part of a request wherever it goes on past a consent, into a new run.

    A stretch is judged as a whole, so that its order does not matter. But a relay may join two
    runs in one request, and the crash that ended the first must not take back its feedback.
    """
    found: list[dict[int, Identity]] = [{}]
    consent = None
    for index, identity in events.items():
        if consent and identity.at.seq <= consent.seq and identity.at.time > consent.time:
            found.append({})
            consent = None
        found[-1][index] = identity
        if identity.role is Role.CONSENT:
            consent = identity.at
    return found


class History(Struct, array_like=True):
    highest: int | None = None
    """The highest seq so far."""
    latest: Position | None = None
    """The latest record in time."""
    markers: list[Position] = []
    shutdowns: list[Shutdown] = []
    repeats: list[Repeat] = []
    """Only the first that each crash causes."""
    has_crashed: bool = False
    forgotten: Position = START
    """Stands for the boundaries that no longer fit: it is as high and as late as any of them."""
    windows: list[Window] = []
    """Those still open to late arrivals."""
    segments: list[Segment] = []
    """By seq. Before each but the first lies a gap that nothing has explained."""
    damage: Position = START
    """Below it, a boundary may have been lost without leaving a gap."""
    discarded: int = 0
    """The time up to which a person has erased the session. No consent reaches back over it."""

    def note_shutdowns(self, times: list[int], earlier: Callable[[], list[Position]]) -> None:
        """`earlier` reads the session's records so far, which is needed only if order was lost."""
        known = {shutdown.time: shutdown for shutdown in self.shutdowns}
        merged = [known.get(time) or Shutdown(time) for time in sorted({*known, *times})]
        self.shutdowns = merged[-_MOST:]
        for dropped in merged[:-_MOST]:
            unsettled = None if dropped.after else Position(START.seq, dropped.time)
            self._forget(dropped.boundary() or unsettled or START)
        if self.latest:
            self._place(earlier() if min(times) < self.latest.time else [self.latest])

    def note(
        self,
        events: list[Position],
        markers: list[Position],
        repeats: list[Repeat],
        segments: list[Segment],
    ) -> None:
        """Take in the new events of one request."""
        if not events:
            return
        if self.latest and self.highest is not None and not self.segments:
            # Format 1 kept no segments, so what it stored counts as one.
            last = self.latest if self.has_crashed else Position(self.highest, self.latest.time)
            self.segments = [Segment(START, last, None, None, None)]
        self.segments = _joined(sorted(self.segments + segments, key=attrgetter("first")))
        for oldest_kept in self.segments[1 : 1 - _MOST]:
            self._forget(oldest_kept.first)
        del self.segments[:-_MOST]
        self._place(events)
        if markers or repeats:
            self._note_crashes(markers, repeats)

    def note_damage(self, through_seq: int) -> None:
        """Put a run boundary just above a seq. Like a gap, it is one only for want of knowing."""
        self.damage = Position(min(through_seq + 1, END), 0)
        self.highest = max(through_seq, START.seq if self.highest is None else self.highest)

    def window(self, consent: Position, *, floored: bool, doubting: bool = True) -> Window:
        """What a consent reaches, by all that is known now. Unless `doubting`, across any gap."""
        window = self._within_run(consent, floored=floored, doubting=doubting)
        if self.discarded and window.first.time <= self.discarded:
            first = Position(window.first.seq, min(self.discarded + 1, END))
            return Window(first, consent, floored, window.held_until)
        return window

    def _within_run(self, consent: Position, *, floored: bool, doubting: bool) -> Window:
        below = [it for it in self.boundaries(doubting=doubting) if it.seq <= consent.seq]
        # A later run has reused these seqs, and only time tells its records from the consented.
        until = consent.time if any(boundary.time > consent.time for boundary in below) else END
        if not floored:
            return Window(START, consent, floored, until)
        # Without a crash, a lower boundary with a later time means only that the clock stepped.
        replaced = until != END and (self.has_crashed or max(below).time > consent.time)
        if replaced or consent.seq < max(self.forgotten, self.damage if doubting else START).seq:
            return Window(consent, consent, floored, consent.time)
        began = max(boundary.time for boundary in below if boundary.time <= consent.time)
        return Window(Position(max(below).seq, began), consent, floored, until)

    def open(self, window: Window) -> None:
        others = [it for it in self.windows if it.last != window.last]
        self.windows = [*others[1 - _MOST :], window]

    def revise(self) -> list[Window]:
        """Fit the windows to the boundaries known now. Returns those that reach further back."""
        before = self.windows
        self.windows = [self.window(it.last, floored=it.floored) for it in before]
        return [
            new
            for old, new in zip(before, self.windows, strict=True)
            if new.first.seq < old.first.seq or new.first.time < old.first.time
        ]

    def doubted(self) -> list[Window]:
        """For each window that doubt has narrowed, what it would be without."""
        if len(self.segments) < 2 and self.damage == START:
            return []
        wide = (self.window(it.last, floored=it.floored, doubting=False) for it in self.windows)
        return [its for it, its in zip(self.windows, wide, strict=True) if its.first != it.first]

    def expects(self, at: Position) -> bool:
        """Whether a record this far on could still be a late arrival."""
        return any(at.seq <= window.last.seq for window in self.windows)

    def covering(self, at: Position, *, floored: bool) -> Window | None:
        """The earliest open window that a late arrival falls in."""
        for window in self.windows:
            if window.covers_late(at) and (window.floored or not floored):
                return window
        return None

    def next_position(self) -> Position:
        """Where feedback given now would stand."""
        highest = max(self.boundaries(doubting=self.has_crashed))
        crashed = self.latest and highest.seq > self.latest.seq
        return Position(self.latest.seq if self.latest and crashed else END, END - 1)

    def boundaries(self, *, doubting: bool = True) -> list[Position]:
        found = [
            self.forgotten,
            *self.markers,
            *filter(None, map(Shutdown.boundary, self.shutdowns)),
        ]
        for earlier, later in self.repeats:
            found.append(later)
            if earlier in self.markers and later not in self.markers:
                # A run seems older than the one it replaced: the clock stepped back, and nothing
                # tells the two apart.
                found.append(Position(later.seq, END))
        if doubting:
            found += [self.damage, *(segment.first for segment in self.segments[1:])]
        return found

    def _place(self, events: list[Position]) -> None:
        if not events:
            return
        in_time = sorted(events, key=_BY_TIME)
        self.latest = max(in_time[-1], self.latest or START, key=_BY_TIME)
        self.highest = max(max(events).seq, START.seq if self.highest is None else self.highest)
        for shutdown in self.shutdowns:
            split = bisect_right(in_time, shutdown.time, key=attrgetter("time"))
            earlier = filter(None, (shutdown.before, *in_time[max(split - 1, 0) : split]))
            later = filter(None, (shutdown.after, *in_time[split : split + 1]))
            shutdown.before = max(earlier, key=_BY_TIME, default=None)
            shutdown.after = min(later, key=_BY_TIME, default=None)

    def _note_crashes(self, markers: list[Position], repeats: list[Repeat]) -> None:
        self.has_crashed |= bool(repeats)
        self.markers = sorted(self.markers + markers)
        for dropped in self.markers[:-_MOST]:
            self._forget(dropped)
        del self.markers[:-_MOST]
        candidates, self.repeats = sorted(self.repeats + repeats), []
        for earlier, later in candidates:
            known = (self.forgotten, *self.markers, *(start for _, start in self.repeats))
            if not any(b.seq <= later.seq and earlier.time < b.time <= later.time for b in known):
                self.repeats.append((earlier, later))
            if len(self.repeats) > _MOST:
                self._forget(self.repeats.pop(0)[1])

    def _forget(self, boundary: Position) -> None:
        was = self.forgotten
        self.forgotten = Position(max(was.seq, boundary.seq), max(was.time, boundary.time))


def _joined(segments: list[Segment]) -> list[Segment]:
    """Merge each segment, in order of seq, with the one before it if no run can start between."""
    next_steps = [segment.opening for segment in segments]
    for index in reversed(range(1, len(segments) - 1)):
        next_steps[index] = next_steps[index] or next_steps[index + 1]
    joined = segments[:1]
    for after, next_step in zip(segments[1:], next_steps[1:], strict=True):
        before = joined[-1]
        if not _is_same_run(before, after, next_step):
            joined.append(after)
        elif after.last.seq > before.last.seq:
            joined[-1] = Segment(
                before.first,
                after.last,
                before.opening or after.opening,
                before.first_progress or after.first_progress,
                after.last_progress or before.last_progress,
            )
    return joined


def _is_same_run(before: Segment, after: Segment, next_step: Step | None) -> bool:
    was, now = before.last_progress, after.first_progress
    if after.first.seq <= before.last.seq:
        return after.first.time <= before.last.time
    if after.first.seq > before.last.seq + 1:
        # The harness skips seqs in one way only: the later chunks of the step that streams.
        return was is not None and was.phase is Phase.STREAMING and was.step == next_step
    if abs(after.first.time - before.last.time) < _SHORTEST_RESTART:
        return True
    # After a crash, seqs are reused, so a lost request may end just where the crashed run did and
    # leave no gap. Only steps that are out of turn can show that.
    if not (was and now and was.step and now.step):
        return True
    if was.phase is Phase.ENDED:
        return now.phase is Phase.STARTED and now.step > was.step
    if was.phase is now.phase is Phase.STREAMING and after.last_progress:
        # A harness that marks no step's start or end goes from one stream to the next.
        return after.last_progress.phase is Phase.STREAMING and now.step > was.step
    return now.phase is not Phase.STARTED and now.step == was.step
