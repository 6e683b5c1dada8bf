"""What one session remembers, and how that is applied to its records."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import count, filterfalse, groupby, islice
from operator import attrgetter

from msgspec import Struct
from stringzilla import contains

from seamgate.detect.finding import Finding
from seamgate.otlp.batch import Batch, Envelope, Record, Secret, Signal
from seamgate.otlp.identity import Session
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.collect import Collected
from seamgate.otlp.text.views import flat
from seamgate.processors.chain import Chain
from seamgate.processors.memory import forms
from seamgate.processors.memory.finder import (
    ANY_CASE,
    Finder,
    KnownValue,
    ValueKind,
    layers,
    windows,
)
from seamgate.processors.memory.fingerprints import Fingerprint, Fingerprinter, FingerprintSearch
from seamgate.processors.processor import add_findings
from seamgate.processors.redaction.mask import STRUCK

MOST_ENTRIES = 4096

_MOST_BYTES_KEPT = 1 << 20
_MOST_CALLS, _SHORT_ID, _LONGEST_ID = 64, 8, 256
_COMPARED, _SHORTEST_PART = 256, 4
_PEOPLE = {"name": ValueKind.NAME, "identity": ValueKind.IDENTITY}
_TEXT, _KIND, _RULE, _CREDENTIAL = map(attrgetter, KnownValue.__struct_fields__)
_DATA, _JOINED, _ENVELOPE, _SECRETS, _WITHHELD, _REMEMBERED = map(
    attrgetter, ("data", "joined", "envelope", "secrets", "withheld", "remembered")
)
_OWN_BYTES, _ENTRY_BYTES = 4000, 500
_EMPTY, _states = -1, count(1)


class MemoryEntry(Struct, frozen=True, array_like=True, gc=False):
    """All that is stored of a `KnownValue`. A later entry for a fingerprint replaces an earlier."""

    fingerprint: Fingerprint
    kind: ValueKind
    rule: str
    credential: bytes


class Sighting(Struct, gc=False):
    """The credentials in a record, by what exposures know them by."""

    record: Record
    signal: Signal
    credentials: dict[bytes, Secret]


class Contents(Struct, gc=False):
    """The bytes of some records, in which one pass tells whether they may hold a value."""

    signal: Signal
    records: list[bytes]
    streamed: list[bytes]
    envelopes: list[Envelope]

    @classmethod
    def of(cls, batch: Batch) -> "Contents":
        records = batch.records
        if any(map(_WITHHELD, records)):
            records = list(filterfalse(_WITHHELD, records))
        streamed = list(filter(None, map(_JOINED, records)))
        envelopes = [envelope for envelope, _ in groupby(map(_ENVELOPE, records))]
        return cls(batch.signal, list(map(_DATA, records)), streamed, envelopes)

    def parts(self) -> list[bytes]:
        parts = self.records + self.streamed
        for envelope in self.envelopes:
            parts += envelope.resource, envelope.scope
        return parts


class Memory:
    """It works on values. An entry that was loaded has none, until a text turns out to hold it."""

    def __init__(
        self,
        fingerprinter: Fingerprinter,
        entries: Sequence[MemoryEntry] = (),
        calls: Mapping[bytes, str] | None = None,
    ) -> None:
        self._fingerprinter = fingerprinter
        self.entries = list(entries)
        self.fresh: list[KnownValue] = []
        """What it has learned since `seal` last made entries."""
        self.room = MOST_ENTRIES
        """How many entries it may have. A struck text is taken in any case."""
        self.changed = self.refused = False
        """Whether it has learned something, or had no room to. The caller resets them."""
        self.state = next(_states) if entries or calls else _EMPTY
        """Changes with what it masks. Only a copy that masks alike has the same."""
        self._bytes = 0
        """Of the secrets and their forms."""
        self.calls = dict(calls or ())
        """The ids of the latest tool calls that print a credential, each with its rule."""
        self._labels: dict[bytes, bytes] = {}
        """By call, the label of the credential that it prints."""
        self._unknown = {it.fingerprint: it for it in entries} if entries else {}
        self._search: FingerprintSearch | None = None
        self._exact: dict[bytes, KnownValue] = {}
        self._any_case: dict[bytes, KnownValue] = {}
        self._finder = Finder()
        self._learned: dict[tuple[str, bytes], bytes] = {}
        """The secrets so far, by kind and value, each with what `learn` made of it."""
        self._divisible: dict[Secret, bytes] = {}

    @property
    def is_empty(self) -> bool:
        return self.state == _EMPTY

    def size(self) -> int:
        """How many bytes it takes, roughly."""
        return _OWN_BYTES + _ENTRY_BYTES * (len(self.entries) + len(self.fresh)) + self._bytes

    def copy(self) -> "Memory":
        other = copy(self)
        for name, part in vars(self).items():
            if isinstance(part, list | dict | Finder):
                setattr(other, name, part.copy())
        return other

    # Learning

    def observe(self, batch: Batch) -> list[Sighting]:
        """Learn what redaction has found in these records."""
        sightings, learned = [], self._learned
        last: Sequence[Secret] = ()
        # Metrics name their people on every point, and have no text in which those recur.
        ignored = _PEOPLE if batch.signal is Signal.METRICS else ()
        # A full memory still reports some. To try them all could keep other requests waiting.
        tries = MOST_ENTRIES
        for record in filter(_SECRETS, batch.records):
            if record.secrets is last:
                continue
            last = record.secrets
            found: dict[bytes, Secret] = {}
            for secret in forms.whole_keys(last) if len(last) > 2 else last:
                if (credential := learned.get((secret.kind, secret.value))) is None:
                    if secret.kind == "command":
                        self._await_output(secret, record)
                    elif secret.kind not in ignored and (tries := tries - self.refused) > 0:
                        credential = self.learn(secret)
                if credential:
                    other = found.setdefault(credential, secret)
                    if len(secret.label) > len(other.label):
                        found[credential] = secret
            if found:
                sightings.append(Sighting(record, batch.signal, found))
        return sightings

    def learn(self, secret: Secret) -> bytes:
        """Returns what exposures know it by, if it is a credential."""
        value, learned = secret.value, self._learned
        if (credential := learned.get(key := (secret.kind, value))) is not None:
            return credential
        if kind := _PEOPLE.get(secret.kind):
            self._add(forms.of_person(value, is_name=kind is ValueKind.NAME), kind, secret.rule)
            credential = b""
        else:
            is_key = secret.kind == "private-key"
            plain, texts = (forms.of_key if is_key else forms.of_credential)(value)
            credential = plain and self._fingerprinter.digest(plain)
            credential = self._add(texts, ValueKind.CREDENTIAL, secret.rule, credential)
            if not is_key and len(learned) < _COMPARED:
                credential = self._compare(secret, credential)
        if len(learned) < MOST_ENTRIES and self._bytes < _MOST_BYTES_KEPT:
            learned[key] = credential
            self._bytes += len(value)
        return credential

    def strike(self, text: bytes) -> set[KnownValue]:
        """Returns the values that stand for the text. `matched` then starts afresh."""
        self._add(texts := forms.of_struck(text), ValueKind.STRUCK, STRUCK)
        self.calls = {it: rule for it, rule in self.calls.items() if text.lower() not in it.lower()}
        self._finder.matched.clear()
        return {self._any_case[it] for it in texts}

    @property
    def matched(self) -> set[KnownValue]:
        """The values that have been found somewhere."""
        return self._finder.matched

    def absorb(self, other: "Memory") -> None:
        for it in (*other._exact.values(), *other._any_case.values()):
            self._add((it.text,), it.kind, it.rule, it.credential)
        seal(self._fingerprinter, [self])
        own = {it.fingerprint: it.kind for it in self.entries}
        for fingerprint, entry in other._unknown.items():
            if len(self.entries) >= self.room and entry.kind is not ValueKind.STRUCK:
                self.refused = True
            elif entry.kind > own.get(fingerprint, 0):
                self.entries.append(entry)
                self._unknown[fingerprint], self._search = entry, None
                self._change()
        self._labels |= other._labels
        if other.calls.keys() - self.calls.keys():
            self.calls |= other.calls
            self._change()

    def _add(
        self, texts: forms.Forms, kind: ValueKind, rule: str, credential: bytes = b""
    ) -> bytes:
        """Learn the forms of one secret. Returns the credential that it is."""
        if self._unknown:
            self._recall_exactly(b"\n".join(texts))
        values = self._any_case if kind in ANY_CASE else self._exact
        if not values.keys().isdisjoint(texts):
            known = [values[text] for text in texts if text in values]
            # Most of a key's lines make the key, wherever its text was cut.
            if credential and 2 * len(known) > len(texts):
                credential = known[len(known) // 2].credential or credential
            texts = [text for text in texts if text not in values or values[text].kind < kind]
        room = self.room - len(self.entries) - len(self.fresh)
        if len(texts) > room and kind is not ValueKind.STRUCK and texts:
            texts, self.refused = texts[: max(room, 0)], True
        for text in texts:
            values[text] = value = KnownValue(text, kind, rule, credential)
            self.fresh.append(value)
            self._finder.added.append(value)
            self._bytes += len(text)
        if texts:
            self._change()
        return credential

    def _change(self) -> None:
        self.changed, self.state = True, next(_states)

    def _compare(self, secret: Secret, credential: bytes) -> bytes:
        """A rule may find only a part of a known secret. Returns the credential that it is."""
        value = secret.value
        for whole, its_credential in self._divisible.items():
            if len(value) >= _SHORTEST_PART and value in whole.value:
                credential = its_credential
                self._add_remainders(whole, value, credential)
        if forms.is_divisible(value):
            self._divisible[secret] = credential
            for kind, part in self._learned:
                if kind == "credential" and part in value:
                    self._add_remainders(secret, part, credential)
        return credential

    def _add_remainders(self, whole: Secret, part: bytes, credential: bytes) -> None:
        self._add(forms.remainders(whole.value, part), ValueKind.CREDENTIAL, whole.rule, credential)

    def _await_output(self, command: Secret, record: Record) -> None:
        call = command.call
        # An id is stored as it is, so it must be one that redaction has left in its record.
        if 0 < len(call) <= _LONGEST_ID and call not in self._labels and call in record.data:
            if call not in self.calls:
                self._change()
            self.calls[call], self._labels[call] = command.rule, command.label
            if len(self.calls) > _MOST_CALLS:
                del self.calls[oldest := next(iter(self.calls))]
                self._labels.pop(oldest, None)

    # Searching

    def may_change(self, contents: Contents, *, recalling: bool = True) -> bool:
        """Whether `mask` may. For most requests this one pass is all.

        Unless `recalling`, it looks only for the values that it has at hand.
        """
        if self.state == _EMPTY:
            return False
        if self._unknown and recalling:
            self._recall(_texts_of(contents))
        data = b"\n".join(contents.parts())
        return bool(self._finder.likely(data) or (self.calls and self._names_a_call(data)))

    def has_news_for(self, data: bytes) -> bool:
        """Whether the `fresh` values or the calls may change records that were masked before."""
        return not set(self._finder.likely(data)).isdisjoint(self.fresh) or self._names_a_call(data)

    def find(self, text: bytes) -> list[Finding]:
        """For a text that stands in no record."""
        if self._unknown:
            self._recall(text)
        return self._finder(text)

    def _names_a_call(self, data: bytes) -> bool:
        return any(_names(data, call) for call in self.calls)

    def _recall(self, text: bytes) -> None:
        """Get back the values of the entries that a text holds, in any spelling."""
        for _, window in windows(text, self._searcher().longest):
            for layer in layers(window):
                self._recall_exactly(layer)

    def _recall_exactly(self, text: bytes) -> None:
        for fingerprint, found in self._searcher().find(text).items():
            if entry := self._unknown.pop(fingerprint, None):
                value = KnownValue(found, entry.kind, entry.rule, entry.credential)
                (self._any_case if fingerprint.any_case else self._exact)[found] = value
                self._finder.added.append(value)
                self._bytes += len(found)

    def _searcher(self) -> FingerprintSearch:
        self._search = self._search or FingerprintSearch(self._fingerprinter, self._unknown)
        return self._search

    # Masking

    def mask(self, chain: Chain, batch: Batch, *, learning: bool = True) -> list[Sighting]:
        """Mask every remembered value in records that `may_change`, opening only those that do."""
        signal, finder = batch.signal, self._finder
        records = [it for it in batch.records if not it.withheld]
        sightings = self._read_outputs(chain, Batch(signal, records)) if learning else []
        self._mask_envelopes(chain, Batch(signal, records))
        held = [(it, values) for it in records if (values := finder.likely(_bytes_of(it)))]
        if held:
            chain.mask(Batch(signal, [record for record, _ in held]), finder)
        for record, values in held:
            matched = filter(finder.matched.__contains__, filter(_CREDENTIAL, values))
            if found := {it.credential: Secret(b"", it.rule) for it in matched}:
                sightings.append(Sighting(record, signal, found))
        return sightings

    def apply(
        self, batches: Sequence[tuple[Chain, Batch]]
    ) -> tuple[list[Sighting], list[Contents]]:
        """Learn from all the batches, and then mask each. Also returns what they then contain."""
        sightings: list[Sighting] = []
        for _, batch in batches:
            sightings += self.observe(batch)
        while True:  # A command's output is learned only as it is masked.
            state, known, contents = self.state, len(self.fresh), []
            for chain, whole in batches:
                batch = whole
                if state in map(_REMEMBERED, whole.records):
                    batch = Batch(whole.signal, [r for r in whole.records if r.remembered != state])
                if is_masked := self.may_change(each := Contents.of(batch)):
                    sightings += self.mask(chain, batch)
                contents.append(each if batch is whole and not is_masked else Contents.of(whole))
            if len(self.fresh) == known:
                return sightings, contents

    def _read_outputs(self, chain: Chain, batch: Batch) -> list[Sighting]:
        """Mask and learn what the commands printed."""
        sightings = []
        for call, rule in list(self.calls.items()):
            if holding := [record for record in batch.records if _names(record.data, call)]:
                # After a restart the label is gone, and only its rule is left.
                command = Secret(b"", rule, self._labels.get(call, rule.encode()), "command", call)
                chain.mask_output(outputs := Batch(batch.signal, holding), command)
                sightings += self.observe(outputs)
        return sightings

    def _mask_envelopes(self, chain: Chain, batch: Batch) -> None:
        """Each once, so that no record is opened for its envelope's sake."""
        masks: dict[Envelope, Record] = {}
        for envelope, records in groupby(batch.records, _ENVELOPE):
            if not (masked := masks.get(envelope)):
                masked = masks[envelope] = Record(envelope, b"", profile=batch.records[0].profile)
                if self._finder.likely(envelope.resource + envelope.scope):
                    chain.mask(Batch(batch.signal, [masked]), self._finder)
            for record in records if masked.findings else ():
                record.envelope, record.withheld = masked.envelope, masked.withheld
                add_findings(record, masked.findings or {})


def seal(fingerprinter: Fingerprinter, memories: Sequence[Memory]) -> None:
    """Make entries of their fresh values, all together."""
    if not (values := [value for memory in memories for value in memory.fresh]):
        return
    kinds = list(map(_KIND, values))
    prints = fingerprinter.of(list(map(_TEXT, values)), map(ANY_CASE.__contains__, kinds))
    entries = map(MemoryEntry, prints, kinds, map(_RULE, values), map(_CREDENTIAL, values))
    for memory in memories:
        memory.entries += islice(entries, len(memory.fresh))
        memory.fresh = []


def remember(chain: Chain, batches: Sequence[Batch]) -> None:
    """Mask in redacted records what their sessions' memories would, had none of them left yet."""
    identities = [it.identity for batch in batches for it in batch.records if it.identity]
    by_trace = {it.trace: it.session for it in identities if it.named and it.trace}
    parts: defaultdict[Session | None, list[tuple[Chain, Batch]]] = defaultdict(list)

    def session_of(record: Record) -> Session | None:
        if not (it := record.identity):
            return None
        return it.session if it.named else by_trace.get(it.trace, it.session)

    for batch in batches:
        for session, records in groupby(batch.records, session_of):
            parts[session].append((chain, Batch(batch.signal, list(records))))
    fingerprinter = Fingerprinter(os.urandom(32))
    for its_batches in parts.values():
        Memory(fingerprinter).apply(its_batches)


def _texts_of(contents: Contents) -> bytes:
    """In the serialized bytes, a field's size could read as the start of an escape."""
    schema = SCHEMAS[contents.signal]
    found = Collected().add(flat(schema.record), b"".join(contents.records))
    found.add(flat(schema.resource), b"".join(each.resource for each in contents.envelopes))
    found.add(flat(schema.scope), b"".join(each.scope for each in contents.envelopes))
    texts = *found.keys, *found.texts, *(b"%d" % number for number in found.numbers)
    return b"\n".join([*texts, *contents.streamed])


def _names(data: bytes, call: bytes) -> bool:
    """A short id counts only as a whole string, of protobuf or of JSON."""
    whole = bytes([len(call)]) + call, b'"%b"' % call, b'"%b\\' % call
    spellings = whole if len(call) < _SHORT_ID else (call,)
    return any(contains(data, it) for it in spellings)


def _bytes_of(record: Record) -> bytes:
    return b"\n".join((record.data, record.joined)) if record.joined else record.data
