"""The `metadata_only` preset. A profile lists labels and measures, and all else is content."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.fields import Field, open_message
from seamgate.otlp.text.views import outline
from seamgate.processors.cache import Cache, Table
from seamgate.processors.layout import Layout, Layouts
from seamgate.processors.patterns import globs
from seamgate.processors.processor import RULE_ERROR, Context, Failures
from seamgate.processors.redaction.mask import METADATA_ONLY, hashed, masked
from seamgate.processors.redaction.rules import Rules

_MASK = masked(METADATA_ONLY)
_LABEL = re.compile(rb"(?:[\w@{%][\w@/.:+%{}#\[\]-]{0,159})?")
_ID = re.compile(rb"\S{0,160}")
_AMOUNT = re.compile(rb"-?\d{1,19}(?:\.\d{1,20})?(?:e-?\d{1,2})?|true|false|")
_PLAIN_KEY = re.compile(rb"[A-Za-z_$@][\w.$@:-]{0,127}")
_SCHEMA_URL = re.compile(rb"https://opentelemetry\.io/schemas/[\d.]+")
_CACHE_BYTES, _LARGEST_CACHED = 2 << 20, 512


@dataclass(frozen=True, slots=True)
class Written:
    """What a pipeline's other processors write into attributes."""

    constants: frozenset[bytes] = frozenset()
    """Serialized attributes that the configuration spells out. No record's content is in them."""
    copies: Mapping[bytes, frozenset[bytes]] = field(default_factory=dict)
    """Keys, each with those that its value may come from. It is content if any of those is."""


class Stripper:
    def __init__(self, name: str, rules: Rules, context: Context, written: Written) -> None:
        self._name, self._layouts = name, Layouts(context)
        self._build = partial(_ProfileStripper, rules, written, Cache(_CACHE_BYTES))
        self._built: dict[Layout, _ProfileStripper] = {}

    def process(self, batch: Batch) -> None:
        failures = Failures(self._name, RULE_ERROR)
        for record in batch.records:
            if record.withheld is None:
                layout = self._layouts.of(record.profile, batch.signal)
                if layout not in self._built:
                    self._built[layout] = self._build(layout)
                try:
                    self._built[layout].strip(record, batch.signal)
                except Exception as error:
                    failures.withhold(record, error)


def _matcher(patterns: tuple[str, ...], ending: str = "") -> Callable[[bytes], object]:
    matches = globs(patterns, ending).fullmatch

    @lru_cache(maxsize=1024)
    def is_match(text: bytes) -> bool:
        return bool(patterns and matches(text.decode(errors="replace")))

    return lambda text: (is_match if len(text) <= _LARGEST_CACHED else is_match.__wrapped__)(text)


class _ProfileStripper:
    def __init__(self, rules: Rules, written: Written, cache: Cache, layout: Layout) -> None:
        self._rules, self._written, self._layout = rules, written, layout
        content, session = layout.content, layout.profile.session
        person = content.person if rules.identity == "keep" else ()
        self._is_label = _matcher(content.labels + (content.metric_labels * layout.is_metric))
        self._is_kept_person = _matcher(person)
        self._is_measure = _matcher(content.measures)
        self._is_name = _matcher(content.names + session.consent)
        self._is_body_label = _matcher(content.body_labels)
        self._is_free_form = _matcher(content.free_form, r"(?:\..*)?")
        self._event_labels = [(globs([it]), paths) for it, paths in content.event_labels.items()]
        self._name_keys = [key.encode() for keys in content.name_from for key in keys]
        self._answers = {str(it).encode() for yes in session.consent_if.values() for it in yes}
        self._attributes: dict[tuple[bool, bool], Table[bytes, bytes]] = {
            (is_series, in_resource): cache.table()
            for is_series in (False, True)
            for in_resource in (False, True)
        }
        self._envelopes: Table[tuple[Envelope, Signal], Envelope] = cache.table()

    def strip(self, record: Record, signal: Signal) -> None:
        message = outline(SCHEMAS[signal].record).FromString(record.data)
        self._message(message, record.event_type)
        record.data, record.joined = message.SerializeToString(), b""
        key = record.envelope, signal
        record.envelope = self._envelopes.found.get(key) or self._envelope(*key)

    def _envelope(self, envelope: Envelope, signal: Signal) -> Envelope:
        resource = outline(SCHEMAS[signal].resource).FromString(envelope.resource)
        scope = outline(SCHEMAS[signal].scope).FromString(envelope.scope)
        self._message(resource, "")
        self._message(scope, "")
        stripped = Envelope(resource.SerializeToString(), scope.SerializeToString())
        size = len(envelope.resource) + len(envelope.scope)
        return self._envelopes.put((envelope, signal), stripped, 2 * size)

    def _message(self, message: Any, event_type: str) -> None:
        kind = message.DESCRIPTOR.name
        # Names come last, since one may be made of labels.
        for place, value in reversed(message.ListFields()):
            name = place.name
            if name in ("attributes", "filtered_attributes", "metadata"):
                # A dashboard tells series apart by every attribute, so their masks must differ too.
                is_series = self._layout.is_metric and name == "attributes"
                self._strip_attributes(value, is_series, kind == "Resource", event_type)
            elif place.message_type:
                for each in value if place.is_repeated else [value]:
                    self._message(each, event_type)
            elif name == "body":
                self._strip_field(body := open_message(AnyValue, value), event_type, "body")
                message.body = body.encode()
            elif name == "trace_state":
                message.ClearField(name)
            elif place.type == place.TYPE_BYTES and not name.endswith("_id"):
                if place.is_repeated:
                    value[:] = [it if _PLAIN_KEY.fullmatch(it) else _MASK for it in value]
                else:
                    setattr(message, name, self._text(message, kind, name, value))

    def _text(self, message: Any, kind: str, name: str, text: bytes) -> bytes:
        """What becomes of a text that is neither an attribute nor a body."""
        if self._rules.is_marker(text):
            return text
        if name == "schema_url":
            return text if _SCHEMA_URL.fullmatch(text) else b""
        if name == "event_name" or (name == "name" and kind in ("Span", "Event")):
            return self._name(text, message.attributes)
        if name not in ("description", "message") and _LABEL.fullmatch(text):
            return text
        return self._hashed(text) if (kind, name) == ("Metric", "name") else _MASK

    def _name(self, name: bytes, attributes: Any) -> bytes:
        """A name may hold a command. It keeps its first words, while they are known or labels."""
        if self._is_name(name) and _LABEL.fullmatch(name):
            return name
        everything = b"".join(pairs := attributes[:])
        needles = [*name.split(b" ", 8)[:8], *self._name_keys]
        needles = [needle for needle in needles if needle in everything]
        candidates = (pair for needle in needles for pair in pairs if needle in pair)
        labels = {
            field.key: field.value
            for field in map(partial(open_message, KeyValue), candidates)
            if isinstance(field.value, bytes) and field.value and _LABEL.fullmatch(field.value)
        }

        def is_known(word: bytes) -> object:
            return word in labels.values() or (self._is_name(word) and _LABEL.fullmatch(word))

        words = list(takewhile(is_known, name.split(b" ")))
        for keys in () if words else self._layout.content.name_from:
            words += [labels[key] for key in map(str.encode, keys) if key in labels][:1]
        return b" ".join(words) or _MASK

    def _strip_attributes(
        self, attributes: Any, is_series: bool, in_resource: bool, event_type: str
    ) -> None:
        table, pairs = self._attributes[is_series, in_resource], attributes[:]
        changed, new = table.look_up(set(pairs))
        for pair in new.difference(self._written.constants):
            root = open_message(KeyValue, pair)
            if event := self._layout.open_event(root):
                self._strip_field(event, event_type)
                root.set(event.encode())
            else:
                self._strip_attribute(root, is_series, in_resource)
            if root.changed:
                changed[pair] = root.encode()
            if len(pair) <= _LARGEST_CACHED and not event:
                table.keep([pair], {pair: changed[pair]} if root.changed else {}, len(pair))
        if changed:
            attributes[:] = [changed.get(pair, pair) for pair in pairs]

    def _strip_attribute(self, attribute: Field, is_series: bool, in_resource: bool) -> None:
        key, value = attribute.key or b"", attribute.value
        if not (_PLAIN_KEY.fullmatch(key) or self._rules.is_marker(key)):
            attribute.key = self._hashed(key)
            attribute.set(_MASK)
        elif isinstance(value, bytes) and self._layout.is_gated(key, in_resource):
            if not (_ID.fullmatch(value) or value in self._answers):
                attribute.set(self._hashed(value))
        elif not self._is_metadata(attribute, key):
            attribute.set(self._hashed(attribute.data) if is_series else _MASK)

    def _is_metadata(self, field: Field, key: bytes) -> bool:
        value = field.value
        if value is None:
            children = field.children()
            is_listed = field.is_list and (self._is_label(key) or self._is_kept_person(key))
            return not children or bool(
                is_listed and all(self._is_metadata(it, key) for it in children)
            )
        if isinstance(value, bool) or (isinstance(value, bytes) and self._rules.is_marker(value)):
            return True
        return all(
            self._vouches(source, value, source in self._written.copies or source != key)
            for source in self._sources(key)
        )

    def _sources(self, key: bytes) -> set[bytes]:
        """The keys under which a value may have come. One that is only ever copied to is none."""
        sources, pending = set[bytes](), [key]
        for each in pending:
            copied = self._written.copies.get(each)
            pending += (copied or frozenset()).difference(pending)
            if copied is None or each in copied:
                sources.add(each)
        return sources or {key}

    def _vouches(self, key: bytes, value: object, was_copied: bool) -> bool:
        """Whether a value is a label or a measure under this key."""
        if self._is_free_form(b"attributes." + key):
            return False
        if not isinstance(value, bytes):
            return bool(not was_copied or self._is_measure(key) or self._is_label(key))
        return bool(
            not value
            or self._is_kept_person(key)
            or (self._is_label(key) and _LABEL.fullmatch(value))
            or (self._is_measure(key) and _AMOUNT.fullmatch(value))
        )

    def _strip_field(self, field: Field, event_type: str, path: str = "") -> None:
        """A body keeps its structure and its numbers, as far as the program chose those."""
        field.path = path or field.path
        key, value = field.key, field.value
        if key and not _PLAIN_KEY.fullmatch(key) and not self._is_numbered_marker(key):
            field.rename(_MASK)
        if isinstance(value, bool) or (isinstance(value, bytes) and self._rules.is_marker(value)):
            return
        if self._layout.protects(field):
            if isinstance(value, bytes) and not _ID.fullmatch(value):
                field.set(self._hashed(value))
        elif self._is_free_form(field.path.encode()) and (value or field.children()):
            field.set(_MASK)
        elif value is None:
            for child in field.children():
                self._strip_field(child, event_type)
        elif (
            value
            and isinstance(value, bytes)
            and not self._is_label_in_body(field, value, event_type)
        ):
            field.set(_MASK)

    def _is_label_in_body(self, field: Field, text: bytes, event_type: str) -> bool:
        if not _LABEL.fullmatch(text):
            return False
        if field.key is None:
            return field.parent is None and bool(self._is_name(text))
        return bool(self._is_body_label(field.key)) or any(
            field.path in paths and events.fullmatch(event_type)
            for events, paths in self._event_labels
        )

    def _is_numbered_marker(self, key: bytes) -> bool:
        marker, _, number = key.partition(b"#")
        return self._rules.is_marker(marker) and (not number or number.isdigit())

    def _hashed(self, text: bytes) -> bytes:
        return hashed(METADATA_ONLY, text, self._rules.hash_key)
