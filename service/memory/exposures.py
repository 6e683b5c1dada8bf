"""Which credentials a session has seen, and where: what a person has to rotate."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from stringzilla import contains

from seamgate.detect.finding import MARKER, OPENING
from seamgate.otlp.batch import Record, Secret, Signal
from seamgate.processors.memory.finder import layers
from seamgate.processors.memory.session import Contents, Memory, Sighting
from seamgate.processors.redaction.mask import masked
from seamgate.processors.spans import Edit, edited, merge
from seamgate.profiles.chat import Message
from seamgate.profiles.conversation import Source
from seamgate.profiles.model import Profile
from seamgate.service.conversation import MessageReader, name_part, target_of
from seamgate.spool.exposures import Row

_MOST_OF_A_SESSION, _LONGEST_TEXT = 1000, 500
_TRIES, _LEAD = 4, 120
_MARKERS, _OPENING = re.compile(MARKER), OPENING.decode()
_OF_TOOLS = ("call", "result")
# Every format of chat has one of these words in a call or a result.
_IN_ANY_CALL = (b"tool", b"function")


class ToolCalls:
    """Reads the records of one profile that may make or answer a tool's call."""

    def __init__(self, profile: Profile) -> None:
        self._reader = reader = MessageReader(profile)
        self._calls = _name_parts(it for it in reader.sources if it.role in _OF_TOOLS)
        self._chats = _name_parts(it for it in reader.sources if it.chat)

    def messages(self, signal: Signal, data: bytes) -> list[Message]:
        """None at all for other records."""
        holds = partial(contains, data)
        if signal is not Signal.METRICS and (
            any(map(holds, self._calls))
            or (any(map(holds, self._chats)) and any(map(holds, _IN_ANY_CALL)))
        ):
            return self._reader.all_messages(data, signal)
        return []

    def target(
        self, messages: list[Message], at: int, around: Callable[[], Sequence[Contents]]
    ) -> str:
        """The command or file of the call that a message makes or answers."""
        call = messages[at].id

        def candidates() -> Iterator[Message]:
            yield from messages[at::-1] + messages[at:]
            if needle := call.encode():
                holding = [
                    (len(it), it, of.signal)
                    for of in around()
                    for it in of.records
                    if contains(it, needle)
                ]
                for _, data, signal in sorted(holding):
                    yield from self.messages(signal, data)

        for message in candidates():
            if message.role == "call" and message.id == call and (found := target_of(message.text)):
                return found
        return ""


class Exposures:
    """Those of one session, by credential."""

    def __init__(self, key: bytes = b"") -> None:
        self.key = key
        self.session_id: str | None = None
        self.rows: dict[bytes, Row] = {}
        self.unsaved: dict[bytes, Row] = {}
        self.is_edited = False
        """Whether the stored rows hold a text that must go."""
        self.discarded_through = 0.0
        """The time of the last record whose exposures a person has erased."""
        self._tries: dict[bytes, int] = {}
        """How many records have been opened for each credential's source."""
        self._spoken: set[tuple[bytes, bytes]] = set()
        """Credentials, with their labels, that came in a prompt or a reply and so from no tool."""

    def note(
        self,
        sightings: list[Sighting],
        memory: Memory,
        tools: Mapping[str, ToolCalls],
        around: Callable[[], Sequence[Contents]] = tuple,
    ) -> None:
        """Take in the credentials that records held. A source may be in those `around` them."""
        rows, unsaved, now = self.rows, self.unsaved, time.time()
        labels: dict[bytes, bytes] = {}
        # A tool's own record says most, and is far smaller than a history that repeats it.
        for sighting in sorted(sightings, key=lambda it: len(it.record.data)):
            record, wanted = sighting.record, []
            at = (record.identity and record.identity.at.time / 1e9) or now
            if at <= self.discarded_through:
                continue
            for credential, secret in sighting.credentials.items():
                is_known = credential in rows
                if is_known:
                    row = rows[credential]
                    row.first, row.last, row.seen = min(row.first, at), max(row.last, at), now
                elif len(rows) < _MOST_OF_A_SESSION:
                    row = Row(
                        credential, self.key, self.session_id, secret.rule, "", "", at, at, now
                    )
                    rows[credential] = row
                else:
                    continue
                unsaved[credential] = row
                if not record.withheld:
                    if secret.label and len(secret.label) > len(labels.get(credential, row.label)):
                        labels[credential] = secret.label
                    if not row.source and (credential, secret.label) not in self._spoken:
                        wanted.append((row, secret, is_known))
            if wanted and record.profile in tools:
                self._find_sources(sighting, wanted, memory, tools[record.profile], around)
        shown = _shown(memory, set(labels.values()))
        for credential, label in labels.items():
            rows[credential].label = shown[label]

    def mask(self, memory: Memory) -> None:
        """Mask in the labels and sources what the session has learned since."""
        if self.rows:
            texts = {text for it in self.rows.values() for text in (it.label, it.source)}
            shown = _shown(memory, set(map(str.encode, texts)))
            self._edit(lambda text: shown[text.encode()])

    def forget_sources(self, record: Record) -> None:
        """Erase the labels and sources that may have come from a record."""
        held = b"".join(layers(record.data))
        self._edit(lambda text: "" if text.encode() in held else text)

    def discard(self) -> None:
        """Erase them all, so that no resend brings them back."""
        self.discarded_through = max(
            [self.discarded_through, *(it.last for it in self.rows.values())]
        )
        self.rows, self.unsaved, self.is_edited = {}, {}, True
        self._tries.clear()

    def _edit(self, edit: Callable[[str], str]) -> None:
        for row in self.rows.values():
            if (texts := (edit(row.label), edit(row.source))) != (row.label, row.source):
                (row.label, row.source), self.is_edited = texts, True

    def _find_sources(
        self,
        sighting: Sighting,
        wanted: list[tuple[Row, Secret, bool]],
        memory: Memory,
        tools: ToolCalls,
        around: Callable[[], Sequence[Contents]],
    ) -> None:
        tries = self._tries
        if not (wanted := [it for it in wanted if tries.get(it[0].fingerprint, 0) < _TRIES]):
            return
        messages = tools.messages(sighting.signal, sighting.record.data)
        markers, sources = _Markers(messages), dict[int, str]()
        for row, secret, is_known in wanted if messages else ():
            tries[row.fingerprint] = tries.get(row.fingerprint, 0) + 1
            holders = markers[secret.rule, secret.label]
            # A resent history ends with what is new.
            if not holders or (is_known and len(holders) > 1):
                continue
            if messages[at := holders[-1]].role not in _OF_TOOLS:
                self._spoken.add((row.fingerprint, secret.label))
                continue
            if at not in sources:
                target = tools.target(messages, at, around).encode(errors="replace")
                sources[at] = _shown(memory, {target})[target]
            row.source = sources[at]


class _Markers(dict[tuple[str, bytes], list[int]]):
    """For a rule and a label, the messages in which the rule's marker follows the label."""

    def __init__(self, messages: list[Message]) -> None:
        self._texts = [(at, it.text) for at, it in enumerate(messages) if _OPENING in it.text]
        self._leads: dict[str, list[tuple[int, str]]] = {}

    def __missing__(self, key: tuple[str, bytes]) -> list[int]:
        marker, label = _OPENING + key[0], key[1].decode(errors="replace")
        if (leads := self._leads.get(marker)) is None:
            leads = [(at, _leads(marker, text)) for at, text in self._texts if marker in text]
            self._leads[marker] = leads
        self[key] = holders = [at for at, text in leads if label in text]
        return holders


def _leads(marker: str, text: str) -> str:
    """What stands just before each of a text's markers."""
    parts = text.split(marker, _MOST_OF_A_SESSION)[:-1]
    return _MARKERS.sub("", "\0".join([before[-_LEAD:] for before in parts]))


def _name_parts(sources: Iterable[Source]) -> set[bytes]:
    """A record that one of these sources reads holds one of them."""
    return {name_part(name).encode() for it in sources for name in it.event or ("*",)}


def _shown(memory: Memory, texts: set[bytes]) -> dict[bytes, str]:
    """Each text as an exposure may keep it."""
    shown, is_affected = {}, texts and memory.find(b"\n".join(texts))
    for text in texts:
        findings = merge(memory.find(text)) if is_affected else ()
        edits = [Edit(start, end, masked(rule)) for start, end, rule in findings]
        whole = (edited(text, edits) if edits else text).decode(errors="replace")
        # A word that was cut in two could be the start of a secret that is learned later.
        is_long = len(whole) > _LONGEST_TEXT
        shown[text] = whole[:_LONGEST_TEXT].rpartition(" ")[0] if is_long else whole
    return shown
