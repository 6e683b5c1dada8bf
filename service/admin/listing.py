"""What a person knows a session by: its name, its title and its project.

Titles are read from the stored records when they are asked for. So they cost ingest nothing, and
whatever erases or sends a record leaves no copy of its text behind.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from seamgate.otlp.batch import Record, Signal
from seamgate.profiles.chat import as_text
from seamgate.profiles.conversation import first_at
from seamgate.profiles.model import Profile
from seamgate.service.conversation import MessageReader, events_of, name_part, prose_of
from seamgate.spool import stats
from seamgate.spool.database import Db
from seamgate.spool.outbox import Slice

RecordsOf = Callable[[Db, Slice], list[Record]]

_TAG_LENGTH, _LONGEST_TITLE, _LONGEST_PROJECT = 8, 120, 300
# How far into a session its title and project are sought, in each signal.
_OPENING_SLICES, _OPENING_BYTES = 64, 2 << 20
_is_placeholder = re.compile(r"[<\[]REDACTED[>\]]").fullmatch


class StoredSession(Struct):
    """With several exporters, each record counts once. Times are in seconds since 1970."""

    session_id: str
    """As redacted."""
    name: str
    """The id, followed by `@` and a tag if another agent, user or sender has used the same id."""
    key: str
    agent: str
    """The name of its profile."""
    held: int
    queued: int
    set_aside: int
    sent: int
    held_bytes: int
    last_active: float
    expires: float | None
    """When the oldest held record does."""
    has_seqs: bool
    kept_back: int
    """The held records that doubt keeps from a feedback already given."""
    title: str = ""
    """Or else the start of the first prompt."""
    project: str = ""
    match: str = ""
    """The text around what a search found."""

    @property
    def tagged(self) -> str:
        return f"{self.session_id}@{self.key[:_TAG_LENGTH]}"

    @property
    def stored(self) -> int:
        return self.held + self.queued + self.set_aside


def listing(
    totals: list[stats.SessionTotal], kept_back: dict[int, int], retention: float
) -> list[StoredSession]:
    uses = Counter(total.label for total in totals)
    listed = [
        StoredSession(
            session_id=total.label,
            name=total.label,
            key=total.key.hex(),
            agent=total.profile,
            held=total.held,
            queued=total.queued,
            set_aside=total.set_aside,
            sent=total.sent,
            held_bytes=total.held_bytes,
            last_active=total.seen,
            expires=None if total.oldest_held is None else total.oldest_held + retention,
            has_seqs=bool(total.has_seqs),
            kept_back=kept_back.get(total.id, 0),
        )
        for total in totals
    ]
    for session in listed:
        if uses[session.session_id] > 1:
            session.name = session.tagged
    return listed


class Describer:
    """Finds the title and the project of one profile's sessions."""

    def __init__(self, profile: Profile, records_of: RecordsOf) -> None:
        self._profile, self._records_of = profile, records_of
        self._reader = MessageReader(profile)
        opening = [it for it in profile.conversation.sources if it.role in ("title", "user")]
        # Most records can be passed over unread, since they lack the event's or attribute's name.
        names = (name for it in opening for name in it.event or (*it.text, *it.chat))
        self._may_open = _any_of(map(name_part, names) if opening else [""])
        self._may_place = _any_of(profile.conversation.project)
        patterns = profile.conversation.project_patterns
        self._patterns = [re.compile(it.pattern.encode()) for it in patterns]

    def describe(self, db: Db, session: int) -> tuple[str, str]:
        said: dict[str, str] = {}
        projects: dict[int, str] = {}
        """By how sure each way of finding it is."""
        can_place = self._profile.conversation.project or self._patterns
        for signal, records in self._opening(db, session):
            for record in records:
                if self._may_open(record.data) and "title" not in said:
                    said = dict(reversed(self._said(record, signal))) | said
                if not projects or min(projects):
                    projects = dict(self._projects(record, signal)) | projects
            if said.keys() & {"title", "user", "note"} and (projects or not can_place):
                break
        title = said.get("title") or said.get("user") or said.get("note", "")
        return _shortened(title), projects[min(projects)][:_LONGEST_PROJECT] if projects else ""

    def _opening(self, db: Db, session: int) -> Iterator[tuple[Signal, list[Record]]]:
        for signal in Signal.LOGS, Signal.TRACES:
            size = 0
            for owed in stats.first_slices(db, session, signal, _OPENING_SLICES):
                if size < _OPENING_BYTES:
                    size += owed.size
                    yield signal, self._records_of(db, owed)

    def _said(self, record: Record, signal: Signal) -> list[tuple[str, str]]:
        event = events_of(record.data, signal, self._profile)[0]
        found = (it for _, messages in self._reader.messages(event) for it in messages)
        prose = () if self._profile.conversation.sources else prose_of(event)
        texts = [(str(it.role), it.text) for it in found if it.role != "note"]
        return [it for it in texts if not _is_placeholder(it[1])] + [("note", it) for it in prose]

    def _projects(self, record: Record, signal: Signal) -> Iterator[tuple[int, str]]:
        if self._may_place(record.data):
            event = events_of(record.data, signal, self._profile)[0]
            if stated := first_at(event.fields, self._profile.conversation.project):
                yield 0, as_text(stated[0] if type(stated) is list else stated)
        for rank, pattern in enumerate(self._patterns, 1):
            if found := pattern.search(record.data):
                yield rank, found[1].decode(errors="replace")


def _any_of(words: Iterable[str]) -> Callable[[bytes], object]:
    return re.compile(b"|".join({re.escape(it.encode()) for it in words}) or b"(?!)").search


def _shortened(text: str) -> str:
    line = " ".join(text[: 10 * _LONGEST_TITLE].split())
    return line if len(line) <= _LONGEST_TITLE else f"{line[: _LONGEST_TITLE - 1]}…"
