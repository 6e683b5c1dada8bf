"""What the console's page can ask, and the answers."""

import secrets
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from typing import Annotated, Any

import msgspec
from cachetools import LRUCache
from msgspec import Meta, Struct

from seamgate.cli.access import Access
from seamgate.cli.consent import describe_discard
from seamgate.cli.ledger import NOUNS, authority_of
from seamgate.cli.status import MEANING, describe_spool
from seamgate.cli.strike import describe_strike
from seamgate.cli.terminal import counted, harmless
from seamgate.cli.transcript.entries import ConversationView, RecordView, TranscriptEntry
from seamgate.cli.transcript.reader import Transcript
from seamgate.cli.transcript.sharing import Sharing
from seamgate.processors.redaction.mask import MARKER
from seamgate.service.admin.channel import Gone
from seamgate.service.admin.listing import StoredSession
from seamgate.service.admin.release_preview import CHANGED
from seamgate.settings.errors import SetupError
from seamgate.spool import ledger

_FIRST_PAGE, _PAGE_ENTRIES, _PAGE_CHARACTERS = 200, 2000, 2 << 20
_SESSIONS_DELIVERIES, _OPEN_VIEWS = 10, 16


class _Question(Struct, forbid_unknown_fields=True):
    key: Annotated[str, Meta(pattern="^([0-9a-f]{2})*$")] = ""
    """A session's."""
    view: str = ""
    """A transcript's, as one page has read it."""
    full: bool = False
    local_too: bool = False
    confirming: bool = False
    limit: Annotated[int, Meta(gt=0, le=1_000_000)] = 50
    text: str = ""
    number: str = ""
    """A record's."""


@dataclass(slots=True)
class _View:
    transcript: Transcript
    reading: ConversationView | RecordView
    entries: Iterator[TranscriptEntry]
    name: str = field(default_factory=secrets.token_urlsafe)
    sharing: Sharing | None = None
    """Set once the page has had all of it, if it can be shared."""


class Answers:
    """Each public method but `to` answers one question. Safe from any thread."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._views: LRUCache[str, _View] = LRUCache(_OPEN_VIEWS)
        self._viewing = Lock()

    def to(self, name: str, body: bytes) -> bytes:
        if name.startswith(("_", "to")) or name not in vars(Answers):
            raise msgspec.DecodeError
        found = getattr(self, name)(msgspec.json.decode(body, type=_Question))
        return msgspec.json.encode(_harmless(msgspec.to_builtins(found)))

    def overview(self, _: _Question) -> object:
        # The page keeps asking, so a gateway may stop in mid-answer. The spool then answers itself.
        with suppress(Gone):
            return self._overview()
        return self._overview()

    def sessions(self, asked: _Question) -> object:
        with self._access.admin() as admin:
            listed, total = admin.find(asked.text, sent_too=True, limit=asked.limit)
        return {"sessions": listed, "total": total}

    def session(self, asked: _Question) -> object:
        if not (session := self._find(asked.key)):
            return {}
        with self._access.admin() as admin:
            outlook, revision = admin.outlook(asked.key), admin.revision(asked.key)
            deliveries = admin.deliveries(asked.key, _SESSIONS_DELIVERIES + 1)
            [session] = admin.describe([session])
        last = outlook.reach.last_consent if session.has_seqs else None
        rules = self._access.own_rules(beside_gateway=not outlook.refusal)
        return {
            "session": session,
            "revision": [revision, *(it.fingerprint for it in rules.chains.values())]
            if rules
            else revision,
            "consent": last and last.seq,
            "refusal": outlook.refusal,
            "deliveries": _page_of(deliveries, _SESSIONS_DELIVERIES),
        }

    def transcript(self, asked: _Question) -> object:
        transcript = Transcript(self._access, self._stored(asked.key), confirming=asked.confirming)
        reading = (RecordView if asked.full else ConversationView)(transcript.outlook.profile)
        records = transcript.records(local_too=asked.local_too)
        return self._next_page(_View(transcript, reading, reading.entries(records)), _FIRST_PAGE)

    def more(self, asked: _Question) -> object:
        return self._next_page(self._take(asked.view), _PAGE_ENTRIES)

    def share(self, asked: _Question) -> object:
        view = self._take(asked.view)
        if not view.sharing:
            raise SetupError(view.transcript.refusal or "Read all of the session first.")
        return {"said": view.sharing.send(view.transcript.approval)}

    def discard(self, asked: _Question) -> object:
        session = self._stored(asked.key)
        with self._access.admin() as admin:
            return {"said": describe_discard(admin.discard(session.key), session.name)}

    def strike(self, asked: _Question) -> object:
        session, numbers = self._stored(asked.key), [asked.number] * bool(asked.number)
        texts = list(filter(None, map(str.strip, asked.text.split("\n"))))
        if not (texts or numbers):
            raise SetupError("Select a text or a record to strike.")
        with self._access.admin() as admin:
            struck = admin.strike(session.key, texts, numbers)
        struck.not_found = [index + 1 for index in struck.not_found]
        return {"said": " ".join(describe_strike(struck, len(texts), session.name))}

    def exposures(self, _: _Question) -> object:
        with self._access.admin() as admin:
            return admin.exposures()

    def ledger(self, asked: _Question) -> object:
        with self._access.admin() as admin:
            wanted = ledger.Filter(part=asked.text)
            found = admin.ledger(wanted, None, asked.limit + 1, newest_first=True)
        return _page_of(found, asked.limit)

    def redact(self, asked: _Question) -> object:
        from seamgate.cli.dry_run import DryRun

        run = DryRun(self._access.processing(), None)
        run.add_text(asked.text, "")
        run.finish()
        return {"text": run.text(), "findings": dict(run.findings)}

    def _overview(self) -> object:
        status, configs = self._access.status(), self._access.configs
        # An inline document may hold a secret.
        options = [
            f"--config {'…' if it.startswith('yaml:') else shlex.quote(it)}" for it in configs
        ]
        if not options and not status.running:
            options = ["--mode FEEDBACK_ONLY --upstream URL"]
        return {
            "status": status,
            "meaning": MEANING[status.mode],
            "spool": describe_spool(status, self._access.spool),
            "start": " ".join(["seamgate exec", *options, "-- claude"]),
            "marker": MARKER,
        }

    def _find(self, key: str) -> StoredSession | None:
        with self._access.admin() as admin:
            return next((it for it in admin.sessions(sent_too=True) if it.key == key), None)

    def _stored(self, key: str) -> StoredSession:
        if not (session := self._find(key)) or not session.stored:
            raise SetupError("This session has no records in the spool any more.")
        return session

    def _take(self, name: str) -> _View:
        with self._viewing:
            if view := self._views.pop(name, None):
                return view
        raise SetupError(CHANGED)

    def _next_page(self, view: _View, most: int) -> object:
        entries, size, summary = [], 0, None
        for entry in view.entries:
            entries.append(entry)
            size += len(entry.details) + sum(len(it.text) for it in entry.blocks)
            if len(entries) >= most or size >= _PAGE_CHARACTERS:
                break
        else:
            summary = self._summary(view)
        with self._viewing:
            self._views[view.name] = view
        return {"view": view.name, "entries": entries, "summary": summary}

    def _summary(self, view: _View) -> object:
        transcript, obstacle = view.transcript, view.transcript.refusal
        if transcript.would_release and not obstacle:
            try:
                view.sharing = Sharing(self._access, transcript.session.key)
            except SetupError as error:
                obstacle = str(error)
        return {
            "headline": transcript.headline(),
            "notes": list(filter(None, [view.reading.folded(), *transcript.notes()])),
            "records": transcript.would_release,
            "local": transcript.local,
            "obstacle": obstacle,
            "destination": view.sharing and view.sharing.destination(transcript.approval),
        }


def _page_of(found: list[ledger.Entry], limit: int) -> object:
    entries = [
        msgspec.to_builtins(it)
        | {"authority": authority_of(it), "what": counted(it.records, NOUNS[it.signal])}
        for it in found[:limit]
    ]
    return {"entries": entries, "more": len(found) > limit}


def _harmless(value: Any) -> Any:
    """A page shows no control character, and obeys those that reorder text."""
    if isinstance(value, dict):
        return {key: _harmless(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_harmless, value))
    return harmless(value) if isinstance(value, str) else value
