"""The base of every configuration block, and the value types that blocks share."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import InitErrorDetails

T = TypeVar("T")

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_SECONDS["d"] = 24 * _SECONDS["h"]
_TERM = r"(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h|d)"


class Settings(BaseModel):
    """A block of configuration. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _seconds(value: object) -> float:
    if value in (0, "0") and value is not False:
        return 0.0
    if not isinstance(value, str) or not re.fullmatch(f"(?:{_TERM})+", value):
        raise ValueError("must be a duration with a unit, such as 200ms, 5s or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, value))


def _spelled(seconds: float) -> str:
    return f"{seconds:.9f}".rstrip("0").rstrip(".") + "s"


Duration = Annotated[
    float,
    BeforeValidator(_seconds),
    PlainSerializer(_spelled),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"const": 0}]}),
]
"""Seconds, written as the Collector writes them, or in days. A default is given in seconds."""

LOWER_CASE = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)
MAY_BE_BARE = BeforeValidator(lambda given: {} if given is None else given)
"""For a block that its key alone turns on."""
PositiveInt = Annotated[int, Field(strict=True, gt=0)]


UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


def refusing(refused: object, cause: str) -> Callable[[T], T]:
    """A validator for a key that takes anything but one value."""

    def check(value: T) -> T:
        if value == refused:
            raise ValueError(cause)
        return value

    return check


class Block(Settings):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {}
    """The Collector's keys whose purpose would be lost here, each with what to do instead."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, given: object) -> object:
        errors = [
            InitErrorDetails(
                type="value_error",
                loc=(key,),
                input=None,
                ctx={"error": ValueError(f"is not supported. {instead}")},
            )
            for key, instead in cls.UNSUPPORTED.items()
            if isinstance(given, Mapping) and key in given
        ]
        if errors:
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return given


@dataclass(frozen=True, slots=True)
class IgnoredKey:
    """Annotates a field that has no effect. Whoever sets it is told why."""

    because: str


BufferSize = Annotated[int | None, IgnoredKey("buffers size themselves")]


def ignored_keys(block: object) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each ignored key that is set within `block`, and why it has no effect."""
    if isinstance(block, tuple):
        for index, item in enumerate(block):
            yield from (((index, *key), because) for key, because in ignored_keys(item))
    if isinstance(block, BaseModel):
        for name, field in type(block).model_fields.items():
            if name in block.model_fields_set:
                yield from (
                    ((name,), it.because) for it in field.metadata if isinstance(it, IgnoredKey)
                )
                yield from (((name, *key), why) for key, why in ignored_keys(getattr(block, name)))
