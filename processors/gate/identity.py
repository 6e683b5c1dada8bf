"""Reads whose each record is and what it is to its session, before a processor can change that."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import groupby, pairwise
from operator import attrgetter, lt
from typing import Any

from msgspec import DecodeError, json, msgpack, structs
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from stringzilla import contains

from seamgate.otlp.batch import Batch, Envelope, Record, Signal
from seamgate.otlp.identity import Identity, Phase, Position, Progress, Role, Segment, Session, Step
from seamgate.otlp.json.syntax import without_lone_surrogates
from seamgate.otlp.repeats import RepeatCache
from seamgate.otlp.text.fields import attribute, key_needle
from seamgate.otlp.text.views import element_kind, shallow
from seamgate.otlp.wire import field
from seamgate.processors.gate.history import END
from seamgate.profiles.model import Numbering, Profile, Sessions

# A relay merges requests, so within one, only time shows that another may have been lost.
_LONGEST_PAUSE = 60 * 10**9
_LARGEST_CACHED_ENVELOPE = 16 << 10
_NOWHERE, _NO_TRACE = Position(0, 0), (b"", bytes(16))
_EVENT, _OPS = Role.EVENT, Role.OPS

_Log, _Span, _Metric, _Pair = map(shallow, (LogRecord, Span, Metric, KeyValue))
_POINTS = {
    it.name: shallow(element_kind(it.message_type.fields_by_name["data_points"]))
    for it in Metric.DESCRIPTOR.oneofs_by_name["data"].fields
    if it.message_type
}

Found = dict[str, Any]
"""Those of a record's attributes that the gate reads."""
Head = tuple[Sequence[bytes], bytes, int, bytes]
"""A record's serialized attributes, its name, its time and its trace id."""


def _log_head(data: bytes) -> Head:
    log = _Log.FromString(data)
    time = log.time_unix_nano or log.observed_time_unix_nano
    return log.attributes[:], log.event_name, time if time < END else END, log.trace_id


def _span_head(data: bytes) -> Head:
    span = _Span.FromString(data)
    return span.attributes[:], span.name, _span_time(span), span.trace_id


def _span_time(span: Any) -> int:
    # A span holds what happened up to its end, so a consent given before that does not cover it.
    time: int = span.end_time_unix_nano or span.start_time_unix_nano
    return time if time < END else END


def _metric_head(data: bytes) -> Head:
    metric = _Metric.FromString(data)
    kind = metric.WhichOneof("data")
    points = getattr(metric, kind).data_points if kind else ()
    return _POINTS[kind].FromString(points[0]).attributes[:] if points else (), b"", 0, b""


_HEADS = {Signal.LOGS: _log_head, Signal.TRACES: _span_head, Signal.METRICS: _metric_head}


class _Reader:
    """One profile, compiled."""

    def __init__(self, name: str, profile: Profile) -> None:
        self.name, self.rules, it = name, profile.session, profile.recognize
        self.numbering = profile.session.numbering
        self.is_service, self.is_scope = _matcher(it.services), _matcher(it.scopes)
        self.is_own_key = _matcher(it.attributes) if it.attributes else None
        # A key's length, and then what a pattern has before its first wildcard.
        stems = (re.escape(re.split(r"[*?\[]", each)[0].encode()) for each in it.attributes)
        self._may_be_own = re.compile(rb"\n[\x80-\xff]*[\0-\x7f](?:%b)" % b"|".join(stems)).match
        self.is_read = _keys(tuple(self.rules.gate_keys)).match
        self.id_needles = [key_needle(key.encode()) for key in self.rules.id]

    def claims(self, attributes: Sequence[bytes]) -> bool:
        keys = (
            _Pair.FromString(data).key.decode() for data in filter(self._may_be_own, attributes)
        )
        return self.is_own_key is not None and any(map(self.is_own_key, keys))


@dataclass(frozen=True, slots=True)
class _Source:
    """What a sender and an envelope say of their records."""

    sender: str
    reader: _Reader | None
    rivals: list[_Reader]
    """Those that go before `reader`, if a record has one of their attributes."""
    scope: str
    resource: list[tuple[str, Any]]
    digest: bytes
    """Of the sender and the resource, whatever the order of its attributes."""


def _read_pair(data: bytes) -> tuple[str, Any]:
    pair = KeyValue.FromString(data)
    return pair.key, _scalar(pair.value)


_parse = RepeatCache(_read_pair).__getitem__


class Identifier:
    """Safe from any thread."""

    def __init__(self, profiles: Mapping[str, Profile], only: str | None = None) -> None:
        """`profiles` are in order of precedence. With `only`, that one reads every record."""
        self._readers = {name: _Reader(name, profile) for name, profile in profiles.items()}
        self._only = self._readers[only] if only else None
        self._is_type = _keys(tuple(it.session.event_type for it in profiles.values())).match
        self._cached_source = lru_cache(256)(self._source)

    def identify(self, batch: Batch, sender: str) -> None:
        """Set each record's profile, a log's event type, and the identity of those with one."""
        reading, head_of = _Reading(batch.signal), _HEADS[batch.signal]
        for envelope, records in groupby(batch.records, attrgetter("envelope")):
            is_small = len(envelope.resource) + len(envelope.scope) <= _LARGEST_CACHED_ENVELOPE
            source = (self._cached_source if is_small else self._source)(envelope, sender)
            reading.begin(source)
            for record in reading.skim(records) if batch.signal is Signal.TRACES else records:
                attributes, name, time, trace_id = head_of(record.data)
                reader = source.reader
                if source.rivals:
                    reader = next((it for it in source.rivals if it.claims(attributes)), reader)
                if reader is None:
                    # Rules that name an event type also apply to a program that nobody knows.
                    if reading.is_log:
                        types = (_parse(it)[1] for it in filter(self._is_type, attributes))
                        record.event_type = next(filter(_is_name, types), name.decode())
                    record.identity = reading.by_trace(None, time, trace_id)
                    continue
                record.profile = reader.name
                found = dict(map(_parse, filter(reader.is_read, attributes)))
                if reading.is_metric:
                    record.identity = reading.metric(reader, found)
                elif reader.numbering:
                    reading.numbered(record, reader, reader.numbering, found, name, time)
                else:
                    reading.timed(record, reader, found, name, time, trace_id)
        for session, events in reading.events.items():
            numbering = self._readers[session.profile].numbering
            if numbering and session.format_version is None:  # The others have no floor.
                _mark_segments(events, numbering)

    def _source(self, envelope: Envelope, sender: str) -> _Source:
        # The three signals' envelopes have the same fields.
        pairs = ResourceLogs.FromString(envelope.resource).resource.attributes
        resource = [(pair.key, _scalar(pair.value)) for pair in pairs]
        scope = ScopeLogs.FromString(envelope.scope).scope.name
        service = dict(resource).get("service.name")
        reader, rivals = self._only, []
        for each in () if reader else self._readers.values():
            if each.is_scope(scope) or (type(service) is str and each.is_service(service)):
                reader = each
                break
            if each.is_own_key:
                rivals.append(each)
        origin = msgpack.encode((sender, sorted(pair.SerializeToString() for pair in pairs)))
        digest = blake2b(origin, digest_size=16).digest()
        return _Source(sender, reader, rivals, scope, resource, digest)


class _Reading:
    """Gives one batch's records their identities, from the attributes that were `found` in them."""

    def __init__(self, signal: Signal) -> None:
        self.is_log, self.is_metric = signal is Signal.LOGS, signal is Signal.METRICS
        self.events: defaultdict[Session, list[tuple[Position, Record]]] = defaultdict(list)
        """Those of the sessions that are numbered."""

    def begin(self, source: _Source) -> None:
        self._source = source
        self._sessions: dict[tuple[_Reader, str, Any], Session] = {}

    def skim(self, spans: Iterable[Record]) -> Iterator[Record]:
        """Most of an agent's spans name no session. Identifies those, and yields the rest."""
        reader = self._source.reader
        if not reader or reader.numbering or self._source.rivals:
            yield from spans
            return
        own = reader if reader.rules.by_trace else None
        needles, read, name = reader.id_needles, _Span.FromString, reader.name
        trace_id, first = None, None
        for record in spans:
            data = record.data
            for needle in needles:
                if contains(data, needle):
                    yield record
                    break
            else:
                span, record.profile = read(data), name
                time = span.end_time_unix_nano
                if first and 0 < time < END and span.trace_id == trace_id:
                    at = Position(time, time)
                    record.identity = Identity(first.session, _EVENT, at, first.trace, False)
                else:
                    trace_id = span.trace_id
                    record.identity = first = self.by_trace(own, _span_time(span), trace_id)

    def metric(self, reader: _Reader, found: Found) -> Identity | None:
        # What the resource holds, such as a command line, is of the session that it names.
        session = self._named(reader, found | dict(self._source.resource))
        return Identity(session, _OPS, _NOWHERE) if session else None

    def timed(
        self, record: Record, reader: _Reader, found: Found, name: bytes, time: int, trace_id: bytes
    ) -> None:
        rules = reader.rules
        if type(kind := found.get(rules.event_type)) is not str:
            kind = name.decode()
        if self.is_log:
            record.event_type = kind
        if found and (session := self._named(reader, found)):
            role = (
                Role.CONSENT if kind in rules.consent and _agrees(record, rules, found) else _EVENT
            )
            trace = b"" if trace_id in _NO_TRACE else self._source.digest + trace_id
            record.identity = Identity(session, role, Position(time, time), trace)
        else:
            record.identity = self.by_trace(reader if rules.by_trace else None, time, trace_id)

    def by_trace(self, reader: _Reader | None, time: int, trace_id: bytes) -> Identity | None:
        """For a record that names no session. With a `reader`, its trace may be one by itself."""
        if trace_id in _NO_TRACE:
            return None
        own = self._session(reader, trace_id.hex(), None) if reader else None
        return Identity(own, _EVENT, Position(time, time), self._source.digest + trace_id, False)

    def numbered(
        self,
        record: Record,
        reader: _Reader,
        numbering: Numbering,
        found: Found,
        name: bytes,
        time: int,
    ) -> None:
        if not self.is_log:
            return
        rules, scope = reader.rules, self._source.scope
        kind = found.get(rules.event_type)
        record.event_type = kind if type(kind) is str else name.decode()
        if not (session := self._named(reader, found, found.get(numbering.version))):
            return
        if scope == numbering.ops_scope and scope:
            stops = found.get(numbering.op) == numbering.shutdown
            record.identity = Identity(session, Role.SHUTDOWN if stops else _OPS, Position(0, time))
        elif type(seq := found.get(numbering.seq)) is int and numbering.scope in (scope, ""):
            role = Role.RUN_START if kind in numbering.run_start else _EVENT
            if kind in rules.consent or kind in numbering.addressed_consent:
                role = _numbered_consent(record, rules, numbering, found, session.id)
            record.identity = Identity(session, role, at := Position(seq, time))
            self.events[session].append((at, record))

    def _named(self, reader: _Reader, found: Found, version: Any = None) -> Session | None:
        for key in reader.rules.id:
            if type(name := found.get(key)) is str and name:
                known = self._sessions.get((reader, name, version))
                return known or self._session(reader, name, version)
        return None

    def _session(self, reader: _Reader, name: str, version: Any) -> Session:
        if (key := (reader, name, version)) not in self._sessions:
            source, stated = self._source, None if version is None else str(version)
            user = repr([value for its, value in source.resource if its in reader.rules.owner])
            self._sessions[key] = Session(reader.name, source.sender, user, name, stated)
        return self._sessions[key]


def names(record: Record, session: Session, rules: Sessions) -> bool:
    """Whether a record still holds its session's id as it was sent."""
    value = session.id.encode()
    return any(contains(record.data, attribute(key.encode(), value)) for key in rules.id)


def _matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)").match


@cache
def _keys(keys: tuple[str, ...]) -> re.Pattern[bytes]:
    """How a serialized attribute begins, if it has one of these keys."""
    starts = (field(KeyValue.KEY_FIELD_NUMBER, key.encode()) for key in keys)
    return re.compile(b"|".join(map(re.escape, starts)) or b"(?!)")


def _scalar(value: Any) -> Any:
    choice = value.WhichOneof("value")
    if choice in ("array_value", "kvlist_value"):
        return value.SerializeToString()
    return choice and getattr(value, choice)


def _is_name(value: object) -> bool:
    return type(value) is str and value != ""


def _agrees(record: Record, rules: Sessions, found: Found) -> bool:
    # An attribute that could not be read may have said otherwise.
    if record.withheld and _Log.FromString(record.data).dropped_attributes_count:
        return False
    return all(found.get(key) in yes for key, yes in rules.consent_if.items())


def _numbered_consent(
    record: Record, rules: Sessions, numbering: Numbering, found: Found, session_id: str
) -> Role:
    """An event of a consenting type is none if it speaks of another session, or is a copy."""
    copied = found.get(numbering.inherited)
    if copied is not None and (
        not isinstance(copied, int | float) or found[numbering.seq] < copied
    ):
        return Role.EVENT
    is_addressed = found[rules.event_type] not in rules.consent
    if is_addressed and _members(record, numbering, (numbering.addressee,)) != [session_id]:
        return Role.EVENT
    return Role.CONSENT if _agrees(record, rules, found) else Role.EVENT


def _mark_segments(placed: list[tuple[Position, Record]], numbering: Numbering) -> None:
    """Cut one session's part of a request at each gap that counts, and where a new run begins."""
    seqs = [at.seq for at, _ in placed]
    if not all(map(lt, seqs, seqs[1:])):
        # Where seqs were reused, only time keeps the runs apart.
        reused = len(set(seqs)) < len({at for at, _ in placed})
        order = attrgetter("time", "seq") if reused else attrgetter("seq")
        placed.sort(key=lambda pair: order(pair[0]))
    cuts = [
        index
        for index, ((a, _), (b, _)) in enumerate(pairwise(placed), 1)
        if b.seq != a.seq + 1
        and a != b
        and (b.seq <= a.seq or abs(b.time - a.time) > _LONGEST_PAUSE)
    ]
    for start, stop in pairwise([0, *cuts, len(placed)]):
        part = placed[start:stop]
        if identity := (first := part[0][1]).identity:
            first.identity = structs.replace(identity, segment=_segment(part, numbering))


def _segment(placed: list[tuple[Position, Record]], numbering: Numbering) -> Segment:
    # How a segment begins matters only if another can come before it.
    beginning = placed if placed[0][0].seq else []
    opener, opening = None, None
    for _, opener in beginning:
        if opening := _step(opener, numbering) or None:
            break

    def progress(records: Iterable[tuple[Position, Record]]) -> Progress | None:
        for _, record in records:
            if (kind := record.event_type) in numbering.run_start:
                return Progress((), Phase.ENDED)
            if phase := phases.get(kind):
                return Progress(
                    opening or () if record is opener else _step(record, numbering), phase
                )
        return None

    phases = _phases(numbering.step_start, numbering.stream_start, numbering.stream_end)
    last = progress(reversed(placed))
    first = progress(beginning) if last and numbering.step_start else None
    return Segment(placed[0][0], placed[-1][0], opening, first, last)


@cache
def _phases(*event_types: tuple[str, ...]) -> dict[str, Phase]:
    return {it: phase for phase, its in zip(Phase, event_types, strict=True) for it in its}


def _step(record: Record, numbering: Numbering) -> Step:
    """Empty unless the record names one."""
    values = _members(record, numbering, numbering.step)
    return tuple(values) if all(type(it) is int and abs(it) <= END for it in values) else ()


def _members(record: Record, numbering: Numbering, keys: tuple[str, ...]) -> list[Any]:
    """These members of an event's body. Later releases send the event as JSON in an attribute."""
    log = _Log.FromString(record.data)
    if log.body.HasField("kvlist_value"):
        wanted = filter(_keys(keys).match, log.body.kvlist_value.values)
        return list(map(dict(map(_parse, wanted)).get, keys))
    holders = filter(_keys((numbering.json_event,)).match, log.attributes)
    text = next((KeyValue.FromString(it).value.string_value for it in holders), "")
    try:
        body = json.decode(without_lone_surrogates(text.encode()))[numbering.json_body]
        return [body.get(key) for key in keys]
    except (DecodeError, RecursionError, LookupError, TypeError, AttributeError):
        return [None] * len(keys)
