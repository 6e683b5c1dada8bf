"""OTLP/protobuf. The three signals frame their records alike, so only field numbers appear here."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import count, groupby, repeat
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
_NUMBERS, _RECORD_DEPTH = (_RESOURCES, _CHILDREN, _CHILDREN), 3
_WHOLE_UP_TO = 2 << 20
"""Parsed in one piece, a request can take a hundred times its size, and stops all other threads."""
_WORTH_OPENING = 64 << 10
_envelope, _data = attrgetter("envelope"), attrgetter("data")
_child_header = lru_cache(1 << 13)(partial(header, _CHILDREN))


def decode(signal: Signal, body: bytes) -> tuple[list[Record], list[Malformed]]:
    """The records, and the fault of each that is withheld."""
    decoder = _Decoder(signal)
    if len(body) > _WHOLE_UP_TO or not decoder.read_whole(body, ()):
        with _framing_faults():
            decoder.read_in_parts(memoryview(body))
    return decoder.records, decoder.faults


def largest_record(body: bytes) -> int:
    """The size of the largest record, scope or resource, without decoding any.

    If that is under 64 KiB, it may be the size of the scope or resource around it.
    """
    seen = count(1)

    def largest(data: memoryview, depth: int) -> int:
        if depth == _RECORD_DEPTH or len(data) < _WORTH_OPENING:
            return len(data)
        own, children = _split(data, depth, seen)
        return max([len(own), *(largest(child, depth + 1) for child in children)])

    with _framing_faults():
        return largest(memoryview(body), 0)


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


class _Decoder:
    """Parses as much of a request at once as it can, and opens only what is too large or faulty.

    `around` has the resource, and then the scope, that hold what is being read.
    """

    def __init__(self, signal: Signal) -> None:
        self._signal, self._schema, self._levels = signal, SCHEMAS[signal], _levels(signal)
        self._parts = 0
        self.records: list[Record] = []
        self.faults: list[Malformed] = []

    def read_whole(self, body: bytes, around: tuple[bytes, ...]) -> bool:
        """Take all of a request, or nothing. What it has in place of `around` is empty."""
        try:
            merged = Merged(self._schema.request, body)
            merged.check_ids()
            request = self._schema.request.FromString(body)
        except (DecodeError, Malformed):
            return False
        if merged.has_unknown_fields():  # Their text would bypass redaction.
            request.DiscardUnknownFields()
        to_resources, to_scopes, to_records = self._levels
        self._parts -= len(around)
        for resource in getattr(request, to_resources):
            scopes = getattr(resource, to_scopes)
            self._count(1 + len(scopes))
            scopes = scopes[:]
            resource.ClearField(to_scopes)
            shared = around[0] if around else resource.SerializeToString()
            for scope in scopes:
                records = getattr(scope, to_records)
                self._count(len(records))
                data = list(map(self._schema.record.SerializeToString, records))
                scope.ClearField(to_records)
                envelope = Envelope(shared, around[1] if around[1:] else scope.SerializeToString())
                self.records += map(Record, repeat(envelope), data)
        return True

    def read_in_parts(self, request: memoryview) -> None:
        seen = count(1)
        self._read_children(_split(request, 0, seen)[1], (), seen)

    def _read_children(
        self, children: list[memoryview], around: tuple[bytes, ...], seen: Iterator[int]
    ) -> None:
        depth = len(around) + 1
        for run in _runs(children):
            if len(run[0]) <= _WHOLE_UP_TO and self.read_whole(_as_request(run, depth), around):
                continue
            self._count(len(run))
            for child in run:
                if depth == _RECORD_DEPTH:
                    self.records.append(self._read_record(child, Envelope(*around)))
                else:
                    own, inside = _split(child, depth, seen)
                    self._read_children(inside, (*around, self._read_part(own, depth)), seen)

    def _read_record(self, part: memoryview, envelope: Envelope) -> Record:
        data = b""
        try:
            data = self._read_part(part, _RECORD_DEPTH)
            Merged(self._schema.record, data).check_ids()
        except Malformed as fault:
            self.faults.append(fault)
            return Record(envelope, data or _remains(self._signal, part), withheld=fault.reason)
        return Record(envelope, data)

    def _read_part(self, part: memoryview, depth: int) -> bytes:
        """A resource, scope or record. It is parsed as deep in a request as an upstream will."""
        schema = self._schema
        try:
            message = schema.request.FromString(_as_request([part], depth))
        except DecodeError:
            kind = (schema.resource, schema.scope, schema.record)[depth - 1]
            return sanitize(kind, part, depth).SerializeToString()
        message.DiscardUnknownFields()
        for level in self._levels[:depth]:
            message = getattr(message, level)[0]
        return message.SerializeToString()

    def _count(self, parts: int) -> None:
        self._parts += parts
        check_count(self._parts)


@cache
def _levels(signal: Signal) -> list[str]:
    """The fields that lead from a request to its records."""
    schema = SCHEMAS[signal]
    kinds = schema.request, schema.resource, schema.scope
    return [children_field(kind.DESCRIPTOR).name for kind in kinds]


def _split(
    data: memoryview, depth: int, seen: Iterator[int]
) -> tuple[memoryview, list[memoryview]]:
    """The own fields of a request, resource or scope, and its children, which `seen` counts."""
    own, children = bytearray(), []
    for index, (number, whole, payload) in enumerate(fields(data)):
        if number == _NUMBERS[depth] and payload is not None:
            check_count(next(seen))
            children.append(payload)
        else:
            check_count(index)
            own += whole
    return memoryview(own), children


def _runs(parts: list[memoryview]) -> Iterator[list[memoryview]]:
    """Neighbours that can be parsed in one piece. A larger part is a run by itself."""
    start = size = 0
    for index, part in enumerate(parts):
        size += len(part)
        if size > _WHOLE_UP_TO and index > start:
            yield parts[start:index]
            start, size = index, len(part)
    if parts:
        yield parts[start:]


def _as_request(parts: list[memoryview], depth: int) -> bytes:
    """One that holds only these resources, scopes or records."""
    *outer, own = _NUMBERS[:depth]
    pieces: list[Any] = [piece for part in parts for piece in (header(own, len(part)), part)]
    for number in reversed(outer):
        pieces = framing(number, pieces)
    return b"".join(pieces)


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
