"""The `python` block, and loading what it names."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from inspect import iscoroutinefunction, signature
from pkgutil import resolve_name
from typing import Any

from pydantic import Field, field_serializer

from seamgate.settings.model import Settings

ENTRY_POINTS = "seamgate.processors"


class PythonConfig(Settings):
    use: str = Field(min_length=1)
    """An entry point in the group `seamgate.processors`, or an import path, `module:name`."""
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Keyword arguments: for the constructor of a class, or for each call of a function."""

    @field_serializer("options", when_used="json")
    def _hidden(self, options: dict[str, Any]) -> dict[str, str]:
        # Nothing tells which of them are secrets.
        return dict.fromkeys(options, "**********")

    def load(self) -> Callable[[Any], object]:
        """The callable that takes each event. Raises `ValueError` if there is none."""
        named = self._named()
        try:
            built = named(**self.options) if isinstance(named, type) else named
        except Exception as error:
            # The exception's own words may quote an option.
            raise ValueError(
                f"cannot build {self.use}: it raised {type(error).__name__}. Check its options"
            ) from None
        options = {} if isinstance(named, type) else self.options
        try:
            signature(built).bind(None, **options)
        except TypeError as error:
            raise ValueError(f"cannot call {self.use} with an event: {error}") from None
        if iscoroutinefunction(built) or iscoroutinefunction(type(built).__call__):
            raise ValueError(f"cannot use {self.use}: it is async. Make it a plain function")
        return partial(built, **options)

    def _named(self) -> Any:
        installed = entry_points(group=ENTRY_POINTS, name=self.use)
        if not installed and ":" not in self.use:
            raise ValueError(
                f"names {self.use}, which is no entry point in the group {ENTRY_POINTS}. "
                "Install its package, or give an import path, module:name"
            )
        try:
            return installed[self.use].load() if installed else resolve_name(self.use)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise ValueError(f"cannot import {self.use}: {cause}") from None

    def check(self) -> None:
        self.load()

    def describe(self) -> str:
        return self.use
