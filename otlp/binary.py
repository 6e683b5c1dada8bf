"""OTLP/protobuf. The three signals frame their records alike, so only field numbers appear here."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import groupby, repeat
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.descriptors import Merged
from seamgate.otlp.errors import Invalid, Malformed, check_count
from seamgate.otlp.sanitize import salvage, sanitize
from seamgate.otlp.signals import SCHEMAS, children_field
from seamgate.otlp.wire import fields, framing, header

_RESOURCES, _CHILDREN = 1, 2
_WHOLE_UP_TO = 2 << 20
"""Parsed in one piece, a request can take a hundred times its size, and stops all other threads."""
_envelope, _data = attrgetter("envelope"), attrgetter("data")
_child_header = lru_cache(1 << 13)(partial(header, _CHILDREN))


def decode(signal: Signal, body: bytes) -> tuple[list[Record], list[Malformed]]:
    """The records, and the fault of each that is withheld."""
    if len(body) <= _WHOLE_UP_TO:
        try:
            return _decode_whole(signal, body), []
        except (DecodeError, Malformed):
            pass
    with _framing_faults():
        return _decode_each(signal, memoryview(body))


def largest_record(body: bytes) -> int:
    """The size of the largest record, scope or resource, without decoding any."""
    with _framing_faults():
        return max((len(part) for _, part in _parts(memoryview(body))), default=0)


def encode(batch: Batch) -> bytes:
    """The records are copied once. Each resource's header is filled in as its size grows."""
    pieces: list[bytes] = []
    resource, at, size = None, 0, 0
    for envelope, records in groupby(batch.records, _envelope):
        if envelope.resource != resource:
            resource, at, size = envelope.resource, len(pieces), len(envelope.resource)
            pieces += b"", resource
        data = list(map(_data, records))
        framed = data * 2
        framed[::2], framed[1::2] = map(_child_header, map(len, data)), data
        inside = len(envelope.scope) + sum(map(len, framed))
        head = _child_header(inside)
        size += len(head) + inside
        pieces[at] = header(_RESOURCES, size)
        pieces += head, envelope.scope
        pieces += framed
    return b"".join(pieces)


def _decode_whole(signal: Signal, body: bytes) -> list[Record]:
    schema, parts = SCHEMAS[signal], 0
    merged = Merged(schema.request, body)
    merged.check_ids()
    request = schema.request.FromString(body)
    if merged.has_unknown_fields():  # Their text would bypass redaction.
        request.DiscardUnknownFields()
    to_resources, to_scopes, to_records = _levels(signal)
    records: list[Record] = []
    for resource in getattr(request, to_resources):
        scopes = getattr(resource, to_scopes)
        check_count(parts := parts + 1 + len(scopes))
        scopes = scopes[:]
        resource.ClearField(to_scopes)
        shared = resource.SerializeToString()
        for scope in scopes:
            inside = getattr(scope, to_records)
            check_count(parts := parts + len(inside))
            data = list(map(schema.record.SerializeToString, inside))
            scope.ClearField(to_records)
            records += map(Record, repeat(Envelope(shared, scope.SerializeToString())), data)
    return records


@cache
def _levels(signal: Signal) -> list[str]:
    """The fields that lead from a request to its records."""
    schema = SCHEMAS[signal]
    kinds = schema.request, schema.resource, schema.scope
    return [children_field(kind.DESCRIPTOR).name for kind in kinds]


def _decode_each(signal: Signal, body: memoryview) -> tuple[list[Record], list[Malformed]]:
    """Read the records one by one, so that a bad one costs only itself."""
    records: list[Record] = []
    faults: list[Malformed] = []
    shared, envelope = b"", Envelope(b"", b"")
    for depth, part in _parts(body):
        if depth == 1:
            shared = _read(signal, part, depth)
        elif depth == 2:
            envelope = Envelope(shared, _read(signal, part, depth))
        else:
            data = b""
            try:
                data = _read(signal, part, depth)
                Merged(SCHEMAS[signal].record, data).check_ids()
                records.append(Record(envelope, data))
            except Malformed as fault:
                remains = data or _remains(signal, part)
                records.append(Record(envelope, remains, withheld=fault.reason))
                faults.append(fault)
    return records, faults


def _read(signal: Signal, part: Any, depth: int) -> bytes:
    """A resource, scope or record. It is parsed as deep in a request as an upstream will."""
    schema, pieces = SCHEMAS[signal], [part]
    for number in (_CHILDREN, _CHILDREN, _RESOURCES)[-depth:]:
        pieces = framing(number, pieces)
    try:
        message = schema.request.FromString(b"".join(pieces))
    except DecodeError:
        kind = (schema.resource, schema.scope, schema.record)[depth - 1]
        return sanitize(kind, part, depth).SerializeToString()
    message.DiscardUnknownFields()
    for level in _levels(signal)[:depth]:
        message = getattr(message, level)[0]
    return message.SerializeToString()


def _parts(body: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each resource and scope without its children, and each record, with its depth."""
    for count, part in enumerate(_parts_below(body, 1), 1):
        check_count(count)
        yield part


def _parts_below(data: memoryview, depth: int) -> Iterator[tuple[int, memoryview]]:
    wanted = _RESOURCES if depth == 1 else _CHILDREN
    for number, _, payload in fields(data):
        if number != wanted or payload is None:
            continue
        yield depth, payload if depth == 3 else _own_fields(payload)
        if depth < 3:
            yield from _parts_below(payload, depth + 1)


def _own_fields(data: memoryview) -> memoryview:
    own = bytearray()
    for count, (number, whole, _) in enumerate(fields(data)):
        check_count(count)
        if number != _CHILDREN:
            own += whole
    return memoryview(own)


@contextmanager
def _framing_faults() -> Iterator[None]:
    try:
        yield
    except Malformed as fault:
        raise Invalid(f"the body is not OTLP protobuf: {fault}") from None


def _remains(signal: Signal, record: memoryview) -> bytes:
    if signal is not Signal.LOGS:
        return b""
    rest = (whole for number, whole, _ in fields(record) if number != LogRecord.BODY_FIELD_NUMBER)
    try:
        return salvage(rest, lambda field: sanitize(LogRecord, field, 3).SerializeToString())
    except Malformed:
        return b""
