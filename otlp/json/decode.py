"""Decodes a request: its frame first, then each record by the fastest way that can read it."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from typing import Any

import msgspec
from google.protobuf.message import Message
from msgspec import Raw

from seamgate.otlp.batch import Envelope, Record, Signal
from seamgate.otlp.errors import Invalid, Malformed, check_count
from seamgate.otlp.json import plain, syntax
from seamgate.otlp.json.typed import UNUSUAL, Decoder
from seamgate.otlp.repeats import RepeatCache
from seamgate.otlp.sanitize import salvage
from seamgate.otlp.signals import SCHEMAS, children_field

_Members = dict[str, Raw]
_Scope = tuple[_Members, list[Raw]]


def decode(signal: Signal, body: bytes) -> tuple[list[Record], list[Malformed]]:
    """The records, and the fault of each that is withheld."""
    read_resource, read_scope, typed = _decoders(signal)
    records: list[Record] = []
    faults: list[Malformed] = []
    for resource, scopes in _outline(signal, body):
        shared = read_resource.of(Raw(msgspec.json.encode(resource)))
        for scope, raws in scopes:
            envelope = Envelope(shared, read_scope.of(Raw(msgspec.json.encode(scope))))
            for raw in raws:
                try:
                    records.append(Record(envelope, typed.decode(raw)))
                except UNUSUAL:
                    records.append(_unusual_record(signal, raw, envelope, faults))
    return records, faults


def largest_record(signal: Signal, body: bytes) -> int:
    sizes = [0]
    for resource, scopes in _outline(signal, body):
        sizes += map(len, resource.values())
        for scope, records in scopes:
            sizes += map(len, [*scope.values(), *records])
    return max(sizes)


def _outline(signal: Signal, body: bytes) -> Iterator[tuple[_Members, list[_Scope]]]:
    """Each resource with its scopes, and each of those with its records."""
    syntax.check_size(body)
    schema, parts = SCHEMAS[signal], 0
    for resource in _detach_children(_read_frame(signal, body), schema.request):
        scopes = _detach_children(resource, schema.resource)
        records = [_detach_children(scope, schema.scope) for scope in scopes]
        check_count(parts := parts + 1 + len(scopes) + sum(map(len, records)))
        yield resource, list(zip(scopes, records, strict=True))


def _read_frame(signal: Signal, body: bytes) -> Any:
    """The request down to its records, which stay raw."""
    repairs: dict[type, Any] = {
        msgspec.DecodeError: syntax.without_lone_surrogates,
        RecursionError: syntax.without_deepest_parts,
    }
    while True:
        try:
            return _frame_decoder(signal).decode(body)
        except (msgspec.DecodeError, RecursionError) as error:
            if type(error) not in repairs:
                # msgspec names a position or a path of the frame's own keys, never content.
                raise Invalid(f"the body is not OTLP/JSON: {error}") from None
            body = repairs.pop(type(error))(body)


@cache
def _frame_decoder(signal: Signal) -> msgspec.json.Decoder[Any]:
    schema = SCHEMAS[signal]
    shape: Any = Raw
    for kind in (schema.scope, schema.resource, schema.request):
        members: dict[str, Any] = dict.fromkeys(plain.fields_by_key(kind.DESCRIPTOR), Raw)
        members |= dict.fromkeys(_children_keys(kind.DESCRIPTOR), list[shape] | None)
        shape = plain.typed_dict(kind.__name__, members)
    return msgspec.json.Decoder(shape)


def _children_keys(descriptor: Any) -> tuple[str, str]:
    children = children_field(descriptor)
    return children.json_name, children.name


def _detach_children(parent: dict[str, Any], kind: type[Message]) -> list[Any]:
    camel, snake = _children_keys(kind.DESCRIPTOR)
    return [*(parent.pop(camel, None) or ()), *(parent.pop(snake, None) or ())]


@cache
def _decoders(signal: Signal) -> tuple[RepeatCache[bytes], RepeatCache[bytes], Decoder]:
    """Of a resource, a scope and a record."""
    schema = SCHEMAS[signal]
    resources, scopes = (
        RepeatCache(partial(_envelope_half, Decoder(kind), kind, depth))
        for depth, kind in enumerate((schema.resource, schema.scope), 1)
    )
    return resources, scopes, Decoder(schema.record)


def _envelope_half(typed: Decoder, kind: type[Message], depth: int, text: Raw | bytes) -> bytes:
    try:
        return typed.decode(Raw(text))
    except UNUSUAL:
        try:
            return plain.serialize(kind, plain.parse(text), depth)
        except Malformed as fault:
            raise Invalid(f"a resource or scope is not valid: {fault}") from None


def _unusual_record(
    signal: Signal, raw: Raw, envelope: Envelope, faults: list[Malformed]
) -> Record:
    tree = None
    try:
        tree = plain.parse(raw)
        return Record(envelope, plain.serialize(SCHEMAS[signal].record, tree, 3))
    except Malformed as fault:
        faults.append(fault)
        return Record(envelope, _remains(signal, tree), withheld=fault.reason)


def _remains(signal: Signal, tree: Any) -> bytes:
    if signal is not Signal.LOGS or not isinstance(tree, dict):
        return b""
    times = ({key: value} for key, value in tree.items() if key.startswith("time"))
    pairs = tree["attributes"] if isinstance(tree.get("attributes"), list) else ()
    fields = chain(times, ({"attributes": [pair]} for pair in pairs))
    return salvage(fields, lambda field: plain.serialize(SCHEMAS[signal].record, field, 3))
