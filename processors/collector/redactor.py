"""Applies the Collector's `redaction` block to every list of attributes, and to log bodies."""

import hashlib
import hmac
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from seamgate.detect.detector import Detector
from seamgate.detect.finding import Finding
from seamgate.detect.names import built_in
from seamgate.otlp.batch import Batch, Envelope
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.collect import collect
from seamgate.otlp.text.fields import Field, WireField, open_message
from seamgate.processors.cache import Cache, Table
from seamgate.processors.collector.config import CollectorRedactionConfig
from seamgate.processors.layout import Layout, Layouts
from seamgate.processors.patterns import compile_pattern
from seamgate.processors.processor import RULE_ERROR, Context, Failures, add_findings
from seamgate.processors.redaction.mask import MARKERS, hashed
from seamgate.processors.spans import AllowList, Edit, edited, merge, outside

UNLISTED_KEY, BLOCKED_KEY, BLOCKED_VALUE = "unlisted-key", "blocked-key", "blocked-value"

_LARGE = 2048

Notes = defaultdict[str, list[str]]
"""Keys, by what happened to them."""

_PREFIXES = ("redaction", "redaction.body")
_OUTCOMES = ("redacted", "masked", "allowed", "ignored")
# A later pass cannot see these happen again, so it adds to them. The others it works out afresh.
_CUMULATIVE = ("redacted", "masked")

_SUMMARY_KEYS = {
    f"{prefix}.{outcome}.{what}".encode()
    for prefix in _PREFIXES
    for outcome in _OUTCOMES
    for what in ("keys", "count")
} - {f"{prefix}.ignored.keys".encode() for prefix in _PREFIXES}


class KeyIs(Enum):
    IGNORED = auto()
    BLOCKED = auto()
    ORDINARY = auto()


def _any_of(patterns: Sequence[str]) -> Callable[[bytes], bool]:
    compiled = [compile_pattern(pattern) for pattern in patterns]
    return lambda text: any(pattern.search(text) for pattern in compiled)


class AttributeRules:
    """A block, compiled: what becomes of a key, and what is blocked in a value."""

    def __init__(self, config: CollectorRedactionConfig, cache_directory: Path | None) -> None:
        self.config = config
        self.has_allowed_value = _any_of(config.allowed_values)
        self._blocked: Table[bytes, list[Finding]] = Cache(4 << 20).table()
        self._listed = {key.encode() for key in config.allowed_keys}
        self._ignored = {key.encode() for key in config.ignored_keys}
        self._matches_ignored = _any_of(config.ignored_key_patterns)
        self._matches_blocked = _any_of(config.blocked_key_patterns)
        self._remembered = lru_cache(maxsize=4096)(self._classify)
        self._allowed = AllowList(config.allowed_values)
        patterns = {f"blocked_values.{n}": text for n, text in enumerate(config.blocked_values)}
        self._detector = Detector(
            disabled=frozenset(built_in()), patterns=patterns, cache_directory=cache_directory
        )

    def blocked(self, texts: set[bytes]) -> dict[bytes, list[Finding]]:
        return self._blocked.hits(texts, self._scan)

    def lists(self, key: bytes) -> bool:
        return self.config.allow_all_keys or key in self._listed

    def classify(self, key: bytes) -> KeyIs:
        return self._remembered(key) if len(key) <= 128 else self._classify(key)

    def is_allowed_whole(self, text: bytes) -> bool:
        return bool(text) and not self._allowed.sift(text, [Finding(0, len(text), "")])

    def mask(self, value: bytes) -> bytes:
        function = self.config.hash_function
        if function.startswith("hmac-"):
            key = self.config.hmac_key.get_secret_value().encode()
            return hmac.digest(key, value, function.removeprefix("hmac-")).hex().encode()
        if function:
            return hashlib.new(function.replace("sha3", "sha3_256"), value).hexdigest().encode()
        return (self.config.masking_string or "****").encode()

    def _classify(self, key: bytes) -> KeyIs:
        if key in self._ignored or self._matches_ignored(key):
            return KeyIs.IGNORED
        return KeyIs.BLOCKED if self._matches_blocked(key) else KeyIs.ORDINARY

    def _scan(self, texts: list[bytes]) -> dict[bytes, list[Finding]]:
        blocked = {}
        for index, findings in self._detector.scan(texts).items():
            text = texts[index]
            markers = [marker.span() for marker in MARKERS.finditer(text)]
            if standing := outside(markers, self._allowed.sift(text, findings)):
                blocked[text] = merge(standing)
        return blocked


class CollectorRedactor:
    def __init__(self, name: str, config: CollectorRedactionConfig, context: Context) -> None:
        self._name = name
        self._rules = AttributeRules(config, context.cache_directory)
        self._hash_key, self._layouts = context.hash_key, Layouts(context)

    def process(self, batch: Batch) -> None:
        schema = SCHEMAS[batch.signal]
        records = [record for record in batch.records if record.withheld is None]
        walk = _Walk(self._rules, self._hash_key, self._layouts.of("", batch.signal))
        # One scan serves the batch. Should it fail, the record at fault fails again below.
        with suppress(Exception):
            walk.prepare(collect(schema.record, b"".join(record.data for record in records))[1])
        failures = Failures(self._name, RULE_ERROR)
        envelopes: dict[tuple[Envelope, str], tuple[Envelope, dict[str, int]]] = {}
        for record in records:
            try:
                walk.layout = self._layouts.of(record.profile, batch.signal)
                if (given := (record.envelope, record.profile)) not in envelopes:
                    resource = walk.redact(schema.resource, record.envelope.resource)
                    scope = walk.redact(schema.scope, record.envelope.scope)
                    envelopes[given] = Envelope(resource, scope), walk.take_counts()
                record.envelope, counts = envelopes[given]
                record.data = walk.redact(schema.record, record.data)
                add_findings(record, counts)
                add_findings(record, walk.take_counts())
            except Exception as error:
                walk.take_counts()
                failures.withhold(record, error)


class _Walk:
    def __init__(self, policy: AttributeRules, hash_key: bytes, layout: Layout) -> None:
        self._rules, self._config = policy, policy.config
        self.layout, self._hash_key = layout, hash_key
        self._summarizes = policy.config.summary in ("info", "debug")
        self._counts: Counter[str] = Counter()
        self._scanned: set[bytes] = set()
        self._blocked: dict[bytes, list[Finding]] = {}
        self._untouched: set[tuple[bytes, bool, bool]] = set()

    def prepare(self, texts: set[bytes]) -> None:
        self._blocked |= self._rules.blocked(texts)
        self._scanned |= texts

    def redact(self, kind: type[Message], data: bytes) -> bytes:
        root = open_message(kind, data)
        self._message(root)
        return root.encode()

    def take_counts(self) -> dict[str, int]:
        counts, self._counts = self._counts, Counter()
        return dict(counts)

    def _message(self, message: WireField) -> None:
        of_attributes: Notes = defaultdict(list)
        of_body: Notes = defaultdict(list)
        for child in message.children():
            if isinstance(child, WireField) and child.kind not in (None, AnyValue, KeyValue):
                self._message(child)
            elif child.label == "body":
                self._value(child, "" if child.children() else "body", of_body, True, True)
            elif child.label.endswith("attributes"):
                self._attribute(child, of_attributes)
        if self._summarizes and "attributes" in message.kind.DESCRIPTOR.fields_by_name:
            with_keys = self._config.summary == "debug"
            _summarize(message, "redaction", of_attributes, with_keys)
            _summarize(message, "redaction.body", of_body, with_keys)

    def _attribute(self, field: Field, notes: Notes) -> None:
        key = field.key or b""
        if key in _SUMMARY_KEYS and (self._summarizes or self._rules.lists(key)):
            return
        inner: Notes = defaultdict(list)
        self._member(field, "", inner, False, self._config.redact_all_types, is_listed=False)
        for outcome in inner:
            notes[outcome].append(key.decode(errors="replace"))

    def _member(
        self, field: Field, name: str, notes: Notes, in_body: bool, numbers: bool, is_listed: bool
    ) -> None:
        key = field.key or b""
        kind = self._rules.classify(key)
        if kind is KeyIs.IGNORED:
            notes["ignored"].append(name)
        elif not (is_listed or self._rules.lists(key) or self.layout.protects(field)):
            self._remove(field)
            if field.removed or field.encode() != field.data:
                self._counts[UNLISTED_KEY] += 1
                notes["redacted"].append(name)
        elif kind is KeyIs.BLOCKED and (
            self._is_identity(field) or not self.layout.protects(field)
        ):
            self._mask_whole(field, name, notes, numbers and not in_body)
        else:
            self._value(field, name, notes, in_body, numbers)

    def _remove(self, field: Field) -> None:
        """Of an event in JSON, what the next gate reads stays."""
        self.layout.clear(field)
        if not field.removed:
            self._value(field, "", defaultdict(list), False, False)

    def _value(self, field: Field, name: str, notes: Notes, in_body: bool, numbers: bool) -> None:
        if field.value is None:
            return self._container(field, name, notes, in_body, numbers)
        if event := self.layout.open_event(field):
            self._container(event, name, notes, False, True)
            return field.set(event.encode()) if event.encode() != event.data else None
        if not isinstance(field.value, bytes) and (not numbers or self.layout.protects(field)):
            return None
        text = _as_text(field)
        if text not in self._scanned:
            self.prepare({text})
        if findings := self._blocked.get(text):
            self._mask(field, text, findings, BLOCKED_VALUE)
            notes["masked"].append(name)
        elif self._summarizes and self._rules.has_allowed_value(text):
            notes["allowed"].append(name)
        return None

    def _container(
        self, field: Field, name: str, notes: Notes, in_body: bool, numbers: bool
    ) -> None:
        # Tool schemas are large, and the same in record after record.
        memo = (field.data, in_body, numbers) if len(field.data) > _LARGE else None
        if memo in self._untouched:
            return
        noted = sum(map(len, notes.values()))
        for index, child in enumerate(field.children()):
            own = f"[{index}]" if child.key is None else child.key[:256].decode(errors="replace")
            below = f"{name}.{own}" if name else own
            if child.key is None:
                self._value(child, below, notes, in_body, numbers)
            else:
                self._member(child, below, notes, in_body, numbers, is_listed=not in_body)
        if memo and noted == sum(map(len, notes.values())):
            self._untouched.add(memo)

    def _mask_whole(self, field: Field, name: str, notes: Notes, numbers: bool) -> None:
        spelled = numbers or isinstance(field.value, bytes) or self._is_identity(field)
        text = _as_text(field) if spelled else b""
        if self._rules.is_allowed_whole(text) and field.label.endswith("attributes"):
            notes["allowed"].append(name)
            return
        hashes = self._config.hash_function or self._is_identity(field)
        if MARKERS.fullmatch(text) if hashes else text == self._rules.mask(text):
            return
        self._mask(field, text, [Finding(0, len(text), BLOCKED_KEY)], BLOCKED_KEY)
        notes["masked"].append(name)

    def _mask(self, field: Field, text: bytes, findings: list[Finding], rule: str) -> None:
        def mask(value: bytes) -> bytes:
            if self._is_identity(field):
                return hashed(rule, value, self._hash_key)
            return self._rules.mask(value)

        edits = [Edit(start, end, mask(text[start:end])) for start, end, _ in findings]
        field.set(edited(text, edits) if text else mask(text))
        self._counts[rule] += len(edits)

    def _is_identity(self, field: Field) -> bool:
        return field.key in self.layout.identity_keys


def _as_text(field: Field) -> bytes:
    """A scalar as the Collector spells it."""
    value = field.value
    if value is None or isinstance(value, bytes):
        return value or b""
    return str(value).lower().removesuffix(".0").encode()


def _summarize(holder: WireField, prefix: str, notes: Notes, with_keys: bool) -> None:
    """Report in the `redaction.*` attributes, as the Collector does."""
    present = holder.members()
    for outcome in _OUTCOMES:
        keys = notes[outcome]
        names_key, count_key = (f"{prefix}.{outcome}.{what}".encode() for what in ("keys", "count"))
        names, count = present.get(names_key), present.get(count_key)
        if not keys:
            for stale in (names, count) if outcome not in _CUMULATIVE else ():
                if stale:
                    stale.remove()
            continue
        total = len(keys)
        if outcome in _CUMULATIVE:
            if count and isinstance(count.value, int):
                total += count.value
            if names and names.value and isinstance(names.value, bytes):
                keys = keys + names.value.decode(errors="replace").split(",")
        if with_keys and names_key in _SUMMARY_KEYS:
            _put(holder, names_key, ",".join(sorted(keys)).encode())
        _put(holder, count_key, total)


def _put(holder: WireField, key: bytes, value: bytes | int) -> None:
    if present := holder.members().get(key):
        present.set(value)
    else:
        holder.add_attribute(key, value)
