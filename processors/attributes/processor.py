"""Acts on attributes as the Collector does, but whatever it reads from or writes is redacted."""

import base64
import hashlib
import json
import math
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.collect import own_attributes
from seamgate.otlp.text.fields import key_needle
from seamgate.otlp.text.views import outline
from seamgate.processors import values
from seamgate.processors.attributes.config import (
    SPAN_KINDS,
    ActionConfig,
    AttributeMatch,
    AttributesConfig,
    MatchConfig,
    ResourceConfig,
)
from seamgate.processors.cache import Cache, Table
from seamgate.processors.metadata_only import Written
from seamgate.processors.patterns import compile_pattern
from seamgate.processors.processor import PROCESSOR_ERROR, Failures
from seamgate.processors.values import Value

_INTEGER = re.compile(r"[+-]?[0-9]+")
_DECIMAL = re.compile(
    r"(?i)[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)|nan"
)
_CACHE_BYTES = 1 << 20

Redact = Callable[[bytes], bytes | None]
"""Gives a serialized attribute as redaction leaves it, if it leaves it at all."""


def written_by(configs: Iterable[AttributesConfig | ResourceConfig]) -> Written:
    constants, copies = set[bytes](), defaultdict[bytes, frozenset[bytes]](frozenset)
    for action in (action for config in configs for action in config.steps):
        given = (action.value, action.default_value)
        constants |= {_pair(action.key, value) for value in given if value is not None}
        if action.from_attribute or action.action in ("extract", "convert"):
            for key in action.written:
                copies[key.encode()] |= {(action.from_attribute or action.key).encode()}
    return Written(frozenset(constants), dict(copies))


class AttributesProcessor:
    def __init__(
        self,
        name: str,
        config: AttributesConfig | ResourceConfig,
        redact: Callable[[Batch], None],
        is_last: bool,
    ) -> None:
        """`redact` runs the pipeline's redactions. With `is_last`, none comes after this."""
        self._name, self._redact, self._is_last = name, redact, is_last
        self._actions = [_Step(action) for action in config.steps]
        self._of_resource = isinstance(config, ResourceConfig)
        include, exclude = (getattr(config, key, None) for key in ("include", "exclude"))
        self._include, self._exclude = include and _Match(include), exclude and _Match(exclude)
        cache = Cache(_CACHE_BYTES)
        self._redacted: Table[tuple[object, ...], Record] = cache.table()
        self._resources: Table[tuple[object, ...], bytes] = cache.table()

    def forget(self) -> None:
        """The redactions have changed."""
        self._redacted.found.clear()
        self._resources.found.clear()

    def process(self, batch: Batch) -> None:
        failures = Failures(self._name, PROCESSOR_ERROR)
        for record in batch.records:
            try:
                if record.withheld is None and self._of_resource:
                    self._change_resource(record, batch.signal)
                elif record.withheld is None and self._selects(record, batch.signal):
                    message = outline(SCHEMAS[batch.signal].record).FromString(record.data)
                    for attributes in own_attributes(message):
                        self._change(attributes, record, batch.signal)
                    record.data = message.SerializeToString()
            except Exception as error:
                failures.withhold(record, error)

    def _selects(self, record: Record, signal: Signal) -> bool:
        if self._include and not self._include.fits(record, signal):
            return False
        return not (self._exclude and self._exclude.fits(record, signal))

    def _change_resource(self, record: Record, signal: Signal) -> None:
        given = record.envelope.resource
        key = given, signal, record.profile, record.event_type
        if (resource := self._resources.found.get(key)) is None:
            message = outline(SCHEMAS[signal].resource).FromString(given)
            self._change(message.resource.attributes, record, signal)
            resource = message.SerializeToString()
            if not record.withheld:
                self._resources.put(key, resource, 2 * len(given))
        record.envelope = Envelope(resource, record.envelope.scope)

    def _change(self, attributes: Any, record: Record, signal: Signal) -> None:
        def redact(pair: bytes) -> bytes | None:
            return self._redact_attribute(pair, record, signal)

        before = attributes[:]
        pairs = list(before)
        for action in self._actions:
            action.apply(pairs, redact)
        if self._is_last:
            old = set(before)
            pairs = [new for pair in pairs if (new := pair if pair in old else redact(pair))]
        attributes[:] = pairs

    def _redact_attribute(self, pair: bytes, record: Record, signal: Signal) -> bytes | None:
        """It stands alone in a record like this one, at its own path."""
        schema = SCHEMAS[signal]
        kind = outline(schema.resource if self._of_resource else schema.record)
        key = pair, signal, record.profile, record.event_type
        if not (alone := self._redacted.found.get(key)):
            holder = {"attributes": [pair]}
            if self._of_resource:
                alone = Record(Envelope(kind(resource=holder).SerializeToString(), b""), b"")
            else:
                fields = (
                    {"gauge": {"data_points": [holder]}} if signal is Signal.METRICS else holder
                )
                alone = Record(Envelope(b"", b""), kind(**fields).SerializeToString())
            alone.profile, alone.event_type = record.profile, record.event_type
            self._redact(Batch(signal, [alone]))
            self._redacted.put(key, alone, 2 * len(pair))
        if alone.withheld:
            record.withheld = alone.withheld
            return None
        if self._of_resource:
            lists = [kind.FromString(alone.envelope.resource).resource.attributes]
        else:
            lists = own_attributes(kind.FromString(alone.data))
        return next((redacted for each in lists for redacted in each), None)


def _pair(key: str, value: object) -> bytes:
    pair = KeyValue(key=key)
    values.write(value, pair.value)
    return pair.SerializeToString()


def _value(pair: bytes) -> Value:
    return values.read(KeyValue.FromString(pair).value)


class _Step:
    def __init__(self, config: ActionConfig) -> None:
        self._config, self._name = config, config.action
        self._pattern = compile_pattern(config.pattern) if config.pattern else None
        self._groups = config.written
        constant = config.default_value if config.value is None else config.value
        self._constant = None if constant is None else _pair(config.key, constant)

    def apply(self, pairs: list[bytes], redact: Redact) -> None:
        config = self._config
        if self._name in ("delete", "hash"):
            # As in the Collector, a key that also matches the pattern is hashed twice.
            self._delete_or_hash(pairs, lambda key: key == config.key)
            if pattern := self._pattern:
                self._delete_or_hash(pairs, lambda key: pattern.search(key.encode()))
        elif self._name == "extract":
            assert self._pattern
            text = _value(source) if (source := _source(pairs, config.key, redact)) else None
            if isinstance(text, str) and (match := self._pattern.search(text.encode())):
                for key, group in zip(self._groups, match.groups(b""), strict=True):
                    _put(pairs, key, _pair(key, group.decode(errors="replace")))
        elif self._name == "convert":
            if (index := _index(pairs, config.key)) is not None:
                pairs[index] = _pair(
                    config.key, _converted(_value(pairs[index]), config.converted_type)
                )
        elif self._name == "upsert" or (_index(pairs, config.key) is None) == (
            self._name == "insert"
        ):
            source = (
                _source(pairs, config.from_attribute, redact) if config.from_attribute else None
            )
            if pair := _pair(config.key, _value(source)) if source else self._constant:
                _put(pairs, config.key, pair)

    def _delete_or_hash(self, pairs: list[bytes], is_meant: Callable[[str], object]) -> None:
        keys = [KeyValue.FromString(pair).key for pair in pairs]
        for index in reversed([index for index, key in enumerate(keys) if key and is_meant(key)]):
            if self._name == "delete":
                del pairs[index]
            else:
                pairs[index] = _pair(keys[index], _digest(_value(pairs[index])))


def _index(pairs: list[bytes], key: str) -> int | None:
    start = key_needle(key.encode())
    candidates = (index for index, pair in enumerate(pairs) if pair.startswith(start))
    return next((it for it in candidates if KeyValue.FromString(pairs[it]).key == key), None)


def _source(pairs: list[bytes], key: str, redact: Redact) -> bytes | None:
    """Under another key, or in part, a secret might no longer be known for one."""
    return None if (index := _index(pairs, key)) is None else redact(pairs[index])


def _put(pairs: list[bytes], key: str, pair: bytes) -> None:
    index = _index(pairs, key)
    pairs[slice(len(pairs), None) if index is None else slice(index, index + 1)] = [pair]


def _digest(value: Value) -> str:
    if isinstance(value, str):
        return hashlib.sha256(value.encode()).hexdigest()
    layout = {bool: "?", int: "<q", float: "<d"}.get(type(value))
    return hashlib.sha256(struct.pack(layout, value)).hexdigest() if layout else ""


def _converted(value: Value, to: str) -> Value:
    """What cannot be converted stays as it is."""
    if to == "string":
        return _as_string(value)
    spelled = isinstance(value, str) and (_INTEGER if to == "int" else _DECIMAL).fullmatch(value)
    if isinstance(value, str | int | float) and (spelled or not isinstance(value, str)):
        with suppress(OverflowError, ValueError):
            if to == "double":
                return (
                    value
                    if math.isinf(it := float(value)) and "n" not in str(value).lower()
                    else it
                )
            if -(2**63) <= (number := int(value)) < 2**63:
                return number
    return value


def _as_string(value: Value) -> str:
    """As Go spells it."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return _as_json(value)


def _as_json(value: Value) -> str:
    if isinstance(value, dict):
        members = ",".join(f"{_as_json(key)}:{_as_json(value[key])}" for key in sorted(value))
        return f"{{{members}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_as_json, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        if value and not 1e-6 <= abs(value) < 1e21:
            return re.sub(r"e-0", "e-", repr(value))
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return json.dumps(_as_string(value) if isinstance(value, bytes) else value, ensure_ascii=False)


class _Match:
    def __init__(self, config: MatchConfig) -> None:
        self._config = config
        self._patterns: dict[str, Any] = {}

    def fits(self, record: Record, signal: Signal) -> bool:
        config, schema = self._config, SCHEMAS[signal]
        message: Any = schema.record.FromString(record.data)
        if signal is Signal.METRICS:
            return self._any(config.metric_names, message.name)
        around: Any = schema.resource.FromString(record.envelope.resource)
        scoped: Any = schema.scope.FromString(record.envelope.scope)
        resource, scope = around.resource.attributes, scoped.scope
        return (
            (
                self._fits_log(message)
                if signal is Signal.LOGS
                else self._fits_span(message, resource)
            )
            and all(self._has(message.attributes, wanted) for wanted in config.attributes)
            and all(self._has(resource, wanted) for wanted in config.resources)
            and all(
                self._any([it.name], scope.name)
                and (it.version is None or self._any([it.version], scope.version))
                for it in config.libraries
            )
        )

    def _fits_log(self, log: Any) -> bool:
        config, severity = self._config, log.severity_number
        wanted = config.log_severity_number
        return (
            (
                not config.log_bodies
                or self._any(config.log_bodies, _as_string(values.read(log.body)))
            )
            and self._any(config.log_severity_texts, log.severity_text)
            and (not wanted or (severity >= wanted.min if severity else wanted.match_undefined))
        )

    def _fits_span(self, span: Any, resource: Any) -> bool:
        service = _get(resource, "service.name")
        name = _as_string(values.read(service)) if service else "<nil-service-name>"
        kind = SPAN_KINDS[span.kind] if 0 <= span.kind < len(SPAN_KINDS) else ""
        return (
            self._any(self._config.services, name)
            and self._any(self._config.span_names, span.name)
            and self._any(self._config.span_kinds, kind)
        )

    def _has(self, attributes: Any, wanted: AttributeMatch) -> bool:
        given = _get(attributes, wanted.key)
        if given is None or wanted.value is None:
            return given is not None
        value = values.read(given)
        if self._config.match_type == "strict":
            return type(value) is type(wanted.value) and value == wanted.value
        is_scalar = isinstance(value, str | int | float)
        return is_scalar and self._any([str(wanted.value)], _as_string(value))

    def _any(self, choices: Sequence[str], text: str) -> bool:
        if not choices or self._config.match_type == "strict":
            return not choices or text in choices
        for choice in {*choices} - self._patterns.keys():
            self._patterns[choice] = compile_pattern(choice)
        return any(self._patterns[choice].search(text.encode()) for choice in choices)


def _get(attributes: Any, key: str) -> AnyValue | None:
    return next((pair.value for pair in attributes if pair.key == key), None)
