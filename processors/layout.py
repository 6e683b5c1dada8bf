"""A profile as processors read it: what each field of a record is for.

The fields by which a later gateway gates a record are protected. Nothing that clears fields takes
them, and a record that is withheld though it is a consent or a boundary keeps them alone.
"""

from collections.abc import Iterable

from seamgate.otlp.batch import Envelope, Record, Signal
from seamgate.otlp.signals import SCHEMAS
from seamgate.otlp.text.fields import Field, open_document, open_message
from seamgate.processors.patterns import globs
from seamgate.processors.processor import Context
from seamgate.profiles.model import Numbering, Profile


def _encoded(names: Iterable[str]) -> frozenset[bytes]:
    return frozenset(name.encode() for name in names if name)


class Layout:
    def __init__(self, profile: Profile, is_metric: bool = False) -> None:
        self.profile, self.is_metric = profile, is_metric
        self.content = content = profile.content.with_conventions()
        session = profile.session
        numbering = session.numbering or Numbering(seq="")

        self.person = _encoded(content.person)
        self.streams = {key.encode(): [*map(_encoded, it)] for key, it in content.streams.items()}
        self.blocks = _encoded(content.blocks)
        self.commands, self.outputs = _encoded(content.commands), _encoded(content.outputs)
        self.output_after = [b"\n" + it.encode() for it in content.output_after]
        self.call_ids = [key.encode() for key in content.call_ids]

        self.identity_keys = _encoded((*session.identity_keys, numbering.addressee))
        """Keys whose values tell sessions apart, so that a finding in one is always hashed."""
        self.event_key = numbering.json_event.encode() or None
        self._event_path, self._event_body = (
            f"attributes.{numbering.json_event}",
            numbering.json_body,
        )
        self._consents = _encoded(session.consent)
        self._gate_keys = _encoded((*session.gate_keys, *session.related))
        self._resource_keys = self._gate_keys | _encoded(profile.gated_attributes)
        self._body_keys = _encoded((numbering.addressee, *numbering.step))
        self._addressee = numbering.addressee.encode()
        # One attribute is enough to be recognised by, and those that name the operation are labels.
        telling = (*profile.recognize.attributes, *(first for first, *_ in content.name_from))
        is_telling = globs(profile.recognize.attributes or [""]).fullmatch
        self._telling = _encoded(key for key in telling if is_telling(key))

    def is_gated(self, key: bytes, in_resource: bool) -> bool:
        return key in (self._resource_keys if in_resource else self._gate_keys)

    def protects(self, field: Field) -> bool:
        if field.value is None:
            return False
        if field.label == "attributes":
            key = field.key or b""
            return key in self._telling or self.is_gated(key, field.path.startswith("resource."))
        if field.key in self._body_keys:
            is_step = isinstance(field.value, int | float)
            return field.path.rpartition(".")[0] == "body" and (
                is_step or field.key == self._addressee
            )
        if field.label in ("name", "event_name"):
            return field.path == "scope.name" or field.value in self._consents
        return bool(self.event_key) and self._is_in_event(field)

    def protects_below(self, field: Field) -> bool:
        if field.path == "body":
            return not self._body_keys.isdisjoint(field.members())
        return field.path in ("", "scope", "resource", self._event_path)

    def _is_in_event(self, field: Field) -> bool:
        """Whether it repeats the record's type or place, beside the body of an event in JSON."""
        parent = field.parent
        if not parent or parent.parent or parent.path != self._event_path:
            return False
        kind = self.profile.session.event_type.rpartition(".")[2].encode()
        return field.key == kind or not isinstance(field.value, bytes)

    def open_event(self, field: Field) -> Field | None:
        """Some agents send the whole event as JSON in an attribute. Its body has a body's paths."""
        text = field.value
        if field.key != self.event_key or not isinstance(text, bytes) or not text.startswith(b"{"):
            return None
        event = open_document(text, field.path) if field.path == self._event_path else None
        if event and (body := event.members().get(self._event_body.encode())):
            body.path = "body"
            return event
        return None

    def clear(self, field: Field) -> None:
        """Remove all of a field but what is protected."""
        if event := self.open_event(field):
            self.clear(event)
            field.set(event.encode())
        elif field.value is None and self.protects_below(field):
            for child in field.children():
                self.clear(child)
        elif not self.protects(field):
            field.remove()


class Layouts:
    def __init__(self, context: Context) -> None:
        self._profiles = context.profiles
        self._built: dict[tuple[str, bool], Layout] = {}

    def of(self, profile: str, signal: Signal) -> Layout:
        """With no such profile, a record is read by OpenTelemetry's conventions alone."""
        key = profile, signal is Signal.METRICS
        if key not in self._built:
            self._built[key] = Layout(self._profiles.get(profile) or Profile(), key[1])
        return self._built[key]


def keep_gate_fields(record: Record, signal: Signal, layout: Layout) -> None:
    """Cut a record down to its scope, its times and ids, and what the next gate reads."""
    schema, cut = SCHEMAS[signal], []
    for kind, data in (
        (schema.record, record.data),
        (schema.resource, record.envelope.resource),
        (schema.scope, record.envelope.scope),
    ):
        layout.clear(root := open_message(kind, data))
        cut.append(root.encode())
    record.data, record.envelope, record.joined = cut[0], Envelope(*cut[1:]), b""
