"""Blocks that share their keys with the Collector, and refuse by name the ones that they lack."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, ValidationError, model_validator
from pydantic_core import InitErrorDetails

from seamgate.settings.model import Settings

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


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
