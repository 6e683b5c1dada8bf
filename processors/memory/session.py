"""What one session remembers, and how that is applied to its records."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec import Struct, structs

from seamgate.detect.finding import Finding
from seamgate.otlp.batch import Batch, Envelope, Record, Secret
from seamgate.otlp.identity import Session
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.collect import Collected
from seamgate.otlp.text.views import flat
from seamgate.processors.chain import Chain
from seamgate.processors.memory.entries import (
    PEOPLE,
    EntryKind,
    MemoryEntry,
    entries_of,
    is_divisible,
    remainders,
    whole_keys,
)
from seamgate.processors.memory.fingerprints import Fingerprint, Fingerprinter, FingerprintSearch
from seamgate.processors.memory.spellings import Finder, KnownText, layers, windows
from seamgate.processors.processor import add_findings
from seamgate.processors.redaction.mask import STRUCK

MOST_ENTRIES = 4096

_ENVELOPES_KEPT, _MOST_BYTES_KEPT = 16, 1 << 20
_MOST_CALLS, _SHORT_ID, _LONGEST_ID = 64, 8, 256
_COMPARED, _SHORTEST_PART = 256, 4
_TEXT = attrgetter("text")
_DATA, _JOINED, _ENVELOPE, _SECRETS = map(attrgetter, ("data", "joined", "envelope", "secrets"))


class Sighting(Struct, gc=False):
    """A credential in a record."""

    credential: bytes
    rule: str
    label: bytes
    record: Record


class Memory:
    """An entry that was loaded has no value, until a record turns out to hold it."""

    def __init__(
        self,
        fingerprinter: Fingerprinter,
        entries: Iterable[MemoryEntry] = (),
        calls: Mapping[bytes, str] | None = None,
    ) -> None:
        self._fingerprinter = fingerprinter
        self.entries = {entry.fingerprint: entry for entry in entries}
        self.room = MOST_ENTRIES
        """How many entries it may have. A struck text is taken in any case."""
        self.changed = self.refused = False
        """Whether it has learned a value, or had no room for one. The caller resets them."""
        self.size = 0
        """Of the values, in bytes."""
        self.calls = dict(calls or {})
        """The ids of the latest tool calls that print a credential, each with its rule."""
        self._unknown = set(self.entries)
        """The entries whose values it has yet to get back."""
        self._search: FingerprintSearch | None = None
        self._values: dict[KnownText, MemoryEntry] = {}
        self._finder = Finder()
        self._labels: dict[bytes, bytes] = {}
        """By call, the label of the credential that it prints."""
        self._learned: dict[tuple[str, bytes], bytes] = {}
        """The secrets so far, by kind and value, each with what `learn` made of it."""
        self._divisible: dict[Secret, bytes] = {}
        self._envelopes: dict[tuple[Chain, Envelope], Record] = {}

    @property
    def state(self) -> int:
        """The same for two memories of one session that mask alike, and 0 if it is empty."""
        return len(self.entries) + sum(map(hash, self.calls))

    def observe(self, records: list[Record], *, people: bool = True) -> list[Sighting]:
        """Learn what redaction has found in these records: credentials, and maybe `people`."""
        sightings: list[Sighting] = []
        last: tuple[Secret, ...] = ()
        # A full memory still reports some. To try them all could keep other requests waiting.
        tries = MOST_ENTRIES
        for record in filter(_SECRETS, records):
            if record.secrets is last:
                continue
            last = record.secrets
            for secret in whole_keys(last) if len(last) > 2 else last:
                if secret.kind == "command":
                    self._await_output(secret, record)
                elif people or secret.kind not in PEOPLE:
                    is_new = (secret.kind, secret.value) not in self._learned
                    if is_new and len(self.entries) >= self.room and (tries := tries - 1) < 0:
                        self.refused = True
                    elif credential := self.learn(secret):
                        sightings.append(Sighting(credential, secret.rule, secret.label, record))
        return sightings

    def learn(self, secret: Secret) -> bytes:
        """Returns what exposures know it by, if it is a credential."""
        if (credential := self._learned.get(key := (secret.kind, secret.value))) is not None:
            return credential
        credential, forms = entries_of(self._fingerprinter, secret)
        # Most of a key's lines make the key, wherever its text was cut.
        known = [it for entry, _ in forms if (it := self.entries.get(entry.fingerprint))]
        if credential and 2 * len(known) > len(forms) and known[len(known) // 2].credential:
            credential = known[len(known) // 2].credential
            forms = [(structs.replace(it, credential=credential), text) for it, text in forms]
        self._add(forms)
        if secret.kind == "credential" and len(self._learned) < _COMPARED:
            credential = self._compare(secret, credential)
        if len(self._learned) < MOST_ENTRIES and self.size < _MOST_BYTES_KEPT:
            self._learned[key] = credential
            self.size += len(secret.value)
        return credential

    def strike(self, text: bytes) -> set[Fingerprint]:
        """Returns the entries that stand for the text. `matched` then starts afresh."""
        _, forms = entries_of(self._fingerprinter, Secret(text, STRUCK))
        self._add(forms)
        self.calls = {it: rule for it, rule in self.calls.items() if text.lower() not in it.lower()}
        self._finder.matched.clear()
        self._envelopes.clear()
        return {entry.fingerprint for entry, _ in forms}

    def matched(self) -> set[Fingerprint]:
        """The entries that have been found somewhere."""
        return {self._values[value].fingerprint for value in self._finder.matched}

    def absorb(self, other: "Memory") -> None:
        self._add((entry, value.text) for value, entry in other._values.items())
        self._add((other.entries[fingerprint], b"") for fingerprint in other._unknown)
        self._labels |= other._labels
        if other.calls.keys() - self.calls.keys():
            self.calls, self.changed = self.calls | other.calls, True

    def may_change(self, batch: Batch) -> bool:
        """Whether `mask` may. One pass over the bytes tells, and for most requests it is all."""
        self._recall(batch)
        around = [it.resource + it.scope for it, _ in groupby(map(_ENVELOPE, batch.records))]
        data = _bytes_of(batch.records, *around)
        return bool(self._finder.likely(data) or any(_names(data, it) for it in self.calls))

    def mask(self, chain: Chain, batch: Batch, *, learning: bool = True) -> list[Sighting]:
        """Mask every remembered value in these records, opening only those that may hold one."""
        state = self.state
        records = [it for it in batch.records if it.remembered != state and not it.withheld]
        if not records or not self.may_change(batch := Batch(batch.signal, records)):
            return []
        finder, sightings = self._finder, []
        if learning:
            sightings = self._read_outputs(chain, batch)
        self._mask_envelopes(chain, batch)
        held = [(each, it) for each in batch.records if (it := finder.likely(_bytes_of([each])))]
        if held:
            chain.mask(Batch(batch.signal, [record for record, _ in held]), finder)
        for record, values in held:
            entries = map(self._values.__getitem__, finder.matched.intersection(values))
            sightings += [Sighting(it.credential, it.rule, b"", record) for it in entries]
        return [sighting for sighting in sightings if sighting.credential]

    def find(self, text: bytes) -> list[Finding]:
        """For a text that stands in no record."""
        self._recall_from(text)
        return self._finder(text)

    def _await_output(self, command: Secret, record: Record) -> None:
        call = command.call
        # An id is stored as it is, so it must be one that redaction has left in its record.
        if 0 < len(call) <= _LONGEST_ID and call not in self._labels and call in record.data:
            self.changed |= call not in self.calls
            self.calls[call], self._labels[call] = command.rule, command.label
            if len(self.calls) > _MOST_CALLS:
                del self.calls[oldest := next(iter(self.calls))]
                self._labels.pop(oldest, None)

    def _compare(self, secret: Secret, credential: bytes) -> bytes:
        """A rule may find only a part of a known secret. Returns the credential that it is."""
        for whole, its_credential in self._divisible.items():
            if len(secret.value) >= _SHORTEST_PART and secret.value in whole.value:
                credential = its_credential
                self._add(remainders(self._fingerprinter, whole, secret.value, credential))
        if is_divisible(secret.value):
            self._divisible[secret] = credential
            for kind, part in self._learned:
                if kind == "credential" and part in secret.value:
                    self._add(remainders(self._fingerprinter, secret, part, credential))
        return credential

    def _add(self, forms: Iterable[tuple[MemoryEntry, bytes]]) -> None:
        """Each entry comes with its text, which is empty if it is not known."""
        entries, values = self.entries, dict[KnownText, MemoryEntry]()
        for entry, text in forms:
            fingerprint = entry.fingerprint
            known = entries.get(fingerprint)
            if not known and len(entries) >= self.room and entry.kind is not EntryKind.STRUCK:
                self.refused = True
                continue
            if not known or entry.kind > known.kind:
                entries[fingerprint], self.changed = entry, True
            elif fingerprint in self._unknown and text:
                entry = known
            else:
                continue
            if text:
                any_case = fingerprint.any_case
                text = text.lower() if any_case else text
                values[KnownText(text, entry.rule, any_case, entry.kind is EntryKind.STRUCK)] = (
                    entry
                )
            else:
                self._unknown.add(fingerprint)
                self._search = None
        if values:
            self._know(values)

    def _know(self, values: dict[KnownText, MemoryEntry]) -> None:
        self._values |= values
        self._finder.add(values)
        if self._unknown:
            self._unknown -= {entry.fingerprint for entry in values.values()}
        self.size += sum(map(len, map(_TEXT, values)))
        self._envelopes.clear()

    def _recall(self, batch: Batch) -> None:
        if self._unknown:
            schema, envelopes = SCHEMAS[batch.signal], set(map(_ENVELOPE, batch.records))
            # In the serialized bytes, a field's size could read as the start of an escape.
            found = Collected().add(flat(schema.record), b"".join(map(_DATA, batch.records)))
            found.add(flat(schema.resource), b"".join(each.resource for each in envelopes))
            found.add(flat(schema.scope), b"".join(each.scope for each in envelopes))
            texts = *found.keys, *found.texts, *(b"%d" % number for number in found.numbers)
            self._recall_from(b"\n".join([*texts, *map(_JOINED, batch.records)]))

    def _recall_from(self, text: bytes) -> None:
        """Get back the values of the entries that a text holds, in any spelling."""
        if not self._unknown:
            return
        search = self._search = self._search or FingerprintSearch(
            self._fingerprinter, self._unknown
        )
        for layer in (it for _, window in windows(text, search.longest) for it in layers(window)):
            for fingerprint, found in search.find(layer).items():
                if fingerprint in self._unknown:
                    self._add([(self.entries[fingerprint], found)])

    def _read_outputs(self, chain: Chain, batch: Batch) -> list[Sighting]:
        """Mask and learn what the commands printed."""
        sightings = []
        for call, rule in list(self.calls.items()):
            if holding := [record for record in batch.records if _names(record.data, call)]:
                # After a restart the label is gone, and only its rule is left.
                command = Secret(b"", rule, self._labels.get(call, rule.encode()), "command", call)
                chain.mask_output(Batch(batch.signal, holding), command)
                sightings += self.observe(holding)
        return sightings

    def _mask_envelopes(self, chain: Chain, batch: Batch) -> None:
        """Each is masked once, since all of a session's requests repeat a few."""
        for envelope, records in groupby(batch.records, _ENVELOPE):
            if not (masked := self._envelopes.get((chain, envelope))):
                masked = Record(envelope, b"", profile=batch.records[0].profile)
                if self._finder.likely(envelope.resource + envelope.scope):
                    chain.mask(Batch(batch.signal, [masked]), self._finder)
                if len(self._envelopes) >= _ENVELOPES_KEPT:
                    self._envelopes.clear()
                self._envelopes[chain, envelope] = masked
            for record in records if masked.findings else ():
                record.envelope, record.withheld = masked.envelope, masked.withheld
                add_findings(record, masked.findings or {})


def remember(chain: Chain, batches: Sequence[Batch]) -> None:
    """Mask in redacted records what their sessions' memories would, had none of them left yet."""
    identities = [it.identity for batch in batches for it in batch.records if it.identity]
    by_trace = {it.trace: it.session for it in identities if it.named and it.trace}
    parts: defaultdict[Session | None, list[Batch]] = defaultdict(list)

    def session_of(record: Record) -> Session | None:
        if not (it := record.identity):
            return None
        return it.session if it.named else by_trace.get(it.trace, it.session)

    for batch in batches:
        for session, records in groupby(batch.records, session_of):
            parts[session].append(Batch(batch.signal, list(records)))
    fingerprinter = Fingerprinter(os.urandom(32))
    for its_batches in parts.values():
        memory = Memory(fingerprinter)
        memory.observe([record for batch in its_batches for record in batch.records])
        while memory.changed:  # A command's output is learned only as it is masked.
            memory.changed = False
            for batch in its_batches:
                memory.mask(chain, batch)


def _names(data: bytes, call: bytes) -> bool:
    """A short id counts only as a whole string, of protobuf or of JSON."""
    if len(call) >= _SHORT_ID:
        return call in data
    return any(it in data for it in (bytes([len(call)]) + call, b'"%b"' % call, b'"%b\\' % call))


def _bytes_of(records: list[Record], *more: bytes) -> bytes:
    return b"\n".join([*map(_DATA, records), *filter(None, map(_JOINED, records)), *more])
