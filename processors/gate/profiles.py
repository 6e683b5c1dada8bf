"""Which attributes of an agent's logs name the session, the order and the consent."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    session: str
    event_type: str
    user: str = "user.id"
    """A resource attribute."""
    hashed: frozenset[str] = frozenset()
    """Attributes that name a person, and so never leave as they are."""
    seq: str | None = None
    """Without one, records are ordered by time, none is a duplicate, and none is consent."""
    ledger_scope: str | None = None
    """Without one, any record that names a session belongs to it."""
    ops_scope: str | None = None
    consent: str | None = None
    addressed_consents: frozenset[str] = frozenset()
    """Event types that are consent only if their data names the record's own session."""
    run_start: str | None = None

    @property
    def identity_keys(self) -> frozenset[str]:
        return frozenset({self.session, self.user, "session.parent_id"})


_LEDGER_SCOPE = "@deepseek-ai/dsh-session-telemetry-otel"
# The last three are the SDKs' own, on the resource. A laptop is often named after its owner.
_PERSON = frozenset({"user.email", "user.id", "process.owner", "host.name", "host.id"})

_PROFILES = (
    Profile(
        name="dsh",
        session="session.id",
        event_type="event.type",
        seq="event.seq",
        ledger_scope=_LEDGER_SCOPE,
        ops_scope=f"{_LEDGER_SCOPE}/ops",
        consent="feedback/record",
        addressed_consents=frozenset({"feedback/message-put", "feedback/message-delete"}),
        run_start="session/end-seed",
    ),
    Profile(
        name="claude-code",
        session="session.id",
        event_type="event.name",
        # Its event.sequence counts a process's events, so a resumed session repeats it.
        hashed=_PERSON | {"user.account_uuid", "user.account_id", "user.groups"},
    ),
    Profile(
        name="gemini-cli",
        session="session.id",
        event_type="event.name",
        # The resource has a session.id too, but it stays as it was when the program started.
        hashed=_PERSON | {"installation.id"},
    ),
    Profile(
        name="codex",
        session="conversation.id",
        event_type="event.name",
        hashed=_PERSON | {"user.account_id"},
    ),
)
PROFILES = {profile.name: profile for profile in _PROFILES}
