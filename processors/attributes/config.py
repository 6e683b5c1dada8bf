"""The `attributes` and `resource` blocks, with the keys of the Collector's processors."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, model_validator

from seamgate.otlp.batch import Signal
from seamgate.processors.patterns import Pattern, compile_pattern
from seamgate.profiles.model import Profile
from seamgate.settings.model import LOWER_CASE, Block, IgnoredKey, Settings

SPAN_KINDS = tuple(
    f"SPAN_KIND_{kind}"
    for kind in ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
)

_WRITING = ("insert", "update", "upsert")
# The keys that an action takes besides `key`, and of which it needs one.
_TAKES = {
    **dict.fromkeys(_WRITING, ("value", "from_attribute", "default_value")),
    **dict.fromkeys(("delete", "hash", "extract"), ("pattern",)),
    "convert": ("converted_type",),
}
_SHARED = ("attributes", "resources", "libraries")
_MATCHES_BY = {
    Signal.LOGS: ("log_bodies", "log_severity_texts", "log_severity_number", *_SHARED),
    Signal.TRACES: ("services", "span_names", "span_kinds", *_SHARED),
    # The Collector accepts `resources` for metrics, and then matches without it.
    Signal.METRICS: ("metric_names",),
}


class ActionConfig(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "from_context": "A request's headers and address end at the receiver. "
        "Give a value, or set the attribute in the sender's OTEL_RESOURCE_ATTRIBUTES"
    }

    action: Annotated[
        Literal["insert", "update", "upsert", "delete", "hash", "extract", "convert"],
        LOWER_CASE,
    ]
    """`insert` writes a key that is missing, `update` one that is there, and `upsert` either."""
    key: str = ""
    """The attribute to act on."""
    value: JsonValue = None
    """What to write."""
    from_attribute: str = ""
    """The attribute whose value to write, as redaction leaves it."""
    default_value: JsonValue = None
    """What to write if there is no other value."""
    pattern: Pattern | None = None
    """For `delete` and `hash`, further keys. For `extract`, named groups that become attributes."""
    converted_type: Literal["", "int", "double", "string"] = ""
    """What `convert` makes of the value."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        takes = _TAKES[self.action]
        given = [name for name in ("value", "default_value") if getattr(self, name) is not None]
        given += [it for it in ("from_attribute", "pattern", "converted_type") if getattr(self, it)]
        if extra := [name for name in given if name not in takes]:
            raise ValueError(f"has {extra[0]}, which {self.action} does not take")
        if self.action in ("delete", "hash"):
            if not (self.key or self.pattern):
                raise ValueError("needs a key or a pattern")
        elif not self.key:
            raise ValueError("needs a key")
        elif not given:
            raise ValueError(f"needs {' or '.join(takes)}")
        if {"value", "from_attribute"} <= {*given}:
            raise ValueError("takes either value or from_attribute, not both")
        if self.action == "extract" and not 0 < len(self.written) == self._compiled.groups:
            raise ValueError("needs a pattern with groups, and a name for each: (?P<name>...)")
        _check_value([self.value, self.default_value])
        return self

    @property
    def _compiled(self) -> Any:
        return compile_pattern(self.pattern or "")

    @property
    def written(self) -> list[str]:
        """The keys that it changes by name."""
        if self.action != "extract":
            return [self.key] if self.key else []
        groups = self._compiled.groupindex
        return [name.decode() for name in sorted(groups, key=groups.get)]

    def changes(self, key: str) -> bool:
        by_pattern = self.pattern and self.action != "extract"
        return key in self.written or bool(by_pattern and self._compiled.search(key.encode()))


def _check_value(value: object) -> None:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError("has an integer that does not fit 64 bits. Put it in quotes")
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            _check_value(each)


class AttributeMatch(Settings):
    key: str = Field(min_length=1)
    """An attribute that must be there."""
    value: JsonValue = None
    """What it must hold, if that matters."""


class LibraryMatch(Settings):
    name: str = ""
    """The name of the instrumentation scope."""
    version: str | None = None
    """Its version, if that matters."""


class SeverityMatch(Settings):
    min: int = 0
    """The lowest severity number that matches."""
    match_undefined: bool = False
    """Whether a record with no severity number matches."""


class MatchConfig(Settings):
    """A record matches if it fits every key that is given, and one entry of each list of names."""

    match_type: Literal["", "strict", "regexp"] = ""
    """Whether names and values are meant exactly, or as RE2 patterns."""
    regexp: Annotated[dict[str, int] | None, IgnoredKey("matches need no cache")] = None
    services: tuple[str, ...] = ()
    """For spans, values of `service.name`."""
    span_names: tuple[str, ...] = ()
    """For spans, their names."""
    span_kinds: tuple[str, ...] = ()
    """For spans, kinds such as `SPAN_KIND_CLIENT`."""
    log_bodies: tuple[str, ...] = ()
    """For log records, their bodies as text."""
    log_severity_texts: tuple[str, ...] = ()
    """For log records, their severities as text."""
    log_severity_number: SeverityMatch | None = None
    """For log records, their severities as numbers."""
    metric_names: tuple[str, ...] = ()
    """For metrics, their names."""
    attributes: tuple[AttributeMatch, ...] = ()
    """For spans and log records, attributes that they must all have."""
    resources: tuple[AttributeMatch, ...] = ()
    """The same, of their resource."""
    libraries: tuple[LibraryMatch, ...] = ()
    """For spans and log records, what their scope must fit."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        texts = [
            *(*self.services, *self.span_names, *self.span_kinds, *self.metric_names),
            *(*self.log_bodies, *self.log_severity_texts),
            *(it.value for it in (*self.attributes, *self.resources) if it.value is not None),
            *(text for it in self.libraries for text in (it.name, it.version) if text is not None),
        ]
        if texts and not self.match_type:
            raise ValueError("needs match_type: strict or regexp")
        for text in texts if self.match_type == "regexp" else ():
            if not isinstance(text, str):
                raise ValueError("matches by regexp, so every value must be text")
            try:
                compile_pattern(text)
            except ValueError as error:
                raise ValueError(f"has a value that {error}") from None
        if self.match_type == "strict" and not {*self.span_kinds} <= {*SPAN_KINDS[1:]}:
            raise ValueError(f"has span_kinds other than {', '.join(SPAN_KINDS[1:])}")
        return self

    def problem(self, signal: Signal) -> str | None:
        given = [name for name, value in self if value and name not in ("match_type", "regexp")]
        usable = ", ".join(_MATCHES_BY[signal])
        if unusable := [name for name in given if name not in _MATCHES_BY[signal]]:
            return f"has {unusable[0]}, by which {signal} cannot be matched. Use {usable}"
        return None if given else f"needs one of {usable}"


KeyedCauses = Iterator[tuple[tuple[str | int, ...], str]]


class _ActionsConfig(Settings):
    @property
    def steps(self) -> tuple[ActionConfig, ...]:
        raise NotImplementedError

    def check(self) -> None:
        """The model has checked all that does not depend on the pipeline."""

    def describe(self) -> str:
        return ", ".join(f"{it.action} {it.key or 'by pattern'}" for it in self.steps)

    def _forgeries(self, place: str, gated: Mapping[str, Collection[str]]) -> KeyedCauses:
        """`gated` has the keys that each profile reads."""
        for index, action in enumerate(self.steps):
            for name, keys in gated.items():
                if key := next(filter(action.changes, sorted(keys)), None):
                    cause = f"would change {key}, by which the profile {name} gates records"
                    yield (place, index), f"{cause}. That could forge consent. Use another key"
                    break


class AttributesConfig(_ActionsConfig):
    actions: tuple[ActionConfig, ...] = Field(min_length=1)
    """What to do, in order, to the attributes of each log record, span or data point."""
    include: MatchConfig | None = None
    """Act only on the records that match this."""
    exclude: MatchConfig | None = None
    """Act on none that matches this."""

    @property
    def steps(self) -> tuple[ActionConfig, ...]:
        return self.actions

    def problems(self, signal: Signal, profiles: Mapping[str, Profile]) -> KeyedCauses:
        """What is wrong with it in a pipeline of this signal, and at which key."""
        for name, match in (("include", self.include), ("exclude", self.exclude)):
            if cause := match and match.problem(signal):
                yield (name,), cause
        yield from self._forgeries("actions", {n: _record_keys(it) for n, it in profiles.items()})


class ResourceConfig(_ActionsConfig):
    attributes: tuple[ActionConfig, ...] = Field(min_length=1)
    """What to do, in order, to the attributes of each resource."""

    @property
    def steps(self) -> tuple[ActionConfig, ...]:
        return self.attributes

    def problems(self, signal: Signal, profiles: Mapping[str, Profile]) -> KeyedCauses:
        """What is wrong with it in a pipeline of this signal, and at which key."""
        return self._forgeries("attributes", {n: it.gated_attributes for n, it in profiles.items()})


def _record_keys(profile: Profile) -> set[str]:
    session = profile.session
    json_event = session.numbering.json_event if session.numbering else ""
    exact = (key for key in profile.recognize.attributes if "*" not in key)
    return {*session.gate_keys, json_event, *exact} - {""}
