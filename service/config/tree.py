"""The merged configuration. A part is expanded and checked only when something asks for it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from seamgate.service.config.document import MAX_DEPTH, Unusable, parse
from seamgate.service.config.expansion import Expander
from seamgate.service.config.problems import (
    CONTAINERS,
    MAX_REPORTED,
    Key,
    Problems,
    cause_of,
    problem,
)
from seamgate.service.config.sources import has
from seamgate.settings.model import ignored_keys

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Tree:
    def __init__(self, root: dict[str, Any]) -> None:
        self.root = root
        self.expander = Expander()
        self.notes: list[tuple[Key, str]] = []
        """What a person should know, though it stops nothing."""
        self.problems: list[tuple[Key, str]] = []
        """Those gathered so far. One run names them all."""

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note the problems of this block, and go on after it."""
        try:
            yield
        except Problems as error:
            self.problems += error.found

    def at(self, *key: str | int) -> Any:
        """The value at `key`, or `None`. References within it are not yet expanded."""
        value: Any = self.root
        for depth, part in enumerate(key, 1):
            if not has(value, part):
                return None
            # Kept, since what a reference names may be a pipe that can be read only once.
            value[part] = self._typed(value[part], key[:depth])
            value = value[part]
        return value

    def mapping(self, *key: str | int) -> dict[str, Any]:
        value = self.at(*key)
        if value is not None and not isinstance(value, dict):
            raise problem(key, CONTAINERS["dict_type"])
        return value or {}

    def block(
        self,
        model: type[M],
        *key: str,
        only: Collection[str] | None = None,
        skip: Collection[Key] = (),
    ) -> M:
        """Expand and check the mapping at `key`: `only` some of its keys, or all but `skip`."""
        given = self.mapping(*key)
        given = given if only is None else {name: given[name] for name in only if name in given}
        block = _Reading(self.expander, model, key, skip).validate(given)
        self.notes += [((*key, *at), f"has no effect: {why}") for at, why in ignored_keys(block)]
        return block

    def in_use(self, section: str, defined: Mapping[str, T], used: Collection[str]) -> dict[str, T]:
        """The components that are `used`. Each other one gets a note."""
        for name in defined:
            if name not in used:
                self.notes.append(((section, name), "has no effect: the service does not use it"))
        return {name: component for name, component in defined.items() if name in used}

    def _typed(self, value: Any, key: Key) -> Any:
        for _ in range(MAX_DEPTH):
            if isinstance(value, Unusable):
                raise problem(key, value.cause)
            if (text := self.expander.whole(value, key)) is None:
                return value
            # Were it taken for an empty block, a blank variable could loosen the gate.
            if (value := parse(text, key)) is None:
                raise problem(key, "refers to a variable or file that is empty")
        raise problem(key, "has references that refer to themselves")


class _Reading(Generic[M]):
    """Validates one block again and again, until pydantic has nothing new to say of it.

    A value that is one reference is tried as text first, so that a token such as 0123 stays as it
    is, and as YAML where text will not do.
    """

    def __init__(self, expander: Expander, model: type[M], key: Key, skip: Collection[Key]) -> None:
        self._expander, self._model, self._key, self._skip = expander, model, key, skip
        self._references: dict[Key, str] = {}
        self._unwritten: set[Key] = set()
        """The values that came from references, which no message may show."""
        self._found: dict[Key, str] = {}
        self._unexpanded: set[Key] = set()

    def validate(self, written: dict[str, Any]) -> M:
        given = self._expand(written, self._key)
        while len(self._found) < MAX_REPORTED:
            try:
                block = self._model.model_validate(given)
            except ValidationError as failure:
                if self._make_way(given, failure.errors(include_url=False)):
                    continue
            except RuntimeError:
                self._found[self._key] = "has a path that starts with ~ and an unknown user"
            if self._found:
                break
            return block
        raise Problems(*self._found.items())

    def _expand(self, value: Any, at: Key) -> Any:
        """What cannot be expanded is noted, and becomes `None`."""
        self._expander.allowance.spend(at, None)
        if isinstance(value, dict):
            names = [name for name in value if (*at, name)[len(self._key) :] not in self._skip]
            return {name: self._expand(value[name], (*at, name)) for name in names}
        if isinstance(value, list):
            return [self._expand(item, (*at, index)) for index, item in enumerate(value)]
        if isinstance(value, str) and "${" in value:
            self._unwritten.add(at)
        try:
            if isinstance(value, Unusable):
                raise problem(at, value.cause)
            if (text := self._expander.whole(value, at)) is not None:
                value = self._references[at] = text
            return self._expander.text(value, at) if isinstance(value, str) else value
        except Problems as error:
            self._found |= error.found
            self._unexpanded.add(at)
            self._references.pop(at, None)
            return None

    def _make_way(self, given: Any, errors: list[ErrorDetails]) -> bool:
        """Note the errors. Returns whether it has changed `given`, so that more may show."""
        # A union reports once for each of its members. The first says enough.
        located: dict[Key, tuple[Any, ErrorDetails]] = {}
        for error in errors:
            holder, at = _locate(given, error)
            located.setdefault((*self._key, *at), (holder, error))
        held = [(holder, at, error) for at, (holder, error) in located.items() if holder]
        if [each for each in held if self._retype(*each)]:
            return True

        known = {*_keys_of(self._model), *(str(each[0]) for each in self._skip)}
        incomplete = {at[:depth] for at in self._found for depth in range(len(at))}
        for at in _most_specific(located):
            cause = cause_of(located[at][1], at, known, written=at not in self._unwritten)
            # What a block lacks once a bad value has been left out is that same mistake again.
            is_repeat = at in incomplete and cause.startswith("needs")
            if not (is_repeat or at in self._unexpanded):
                self._found[at] = cause
        # A key that cannot be used hides whatever is wrong with its block as a whole.
        unusable = [(holder, at) for holder, at, error in held if _is_unusable(error)]
        for holder, at in unusable:
            del holder[at[-1]]
        return bool(unusable)

    def _retype(self, holder: Any, at: Key, error: ErrorDetails) -> bool:
        if (text := self._references.pop(at, None)) and (typed := _as_yaml(text)) is not None:
            holder[at[-1]] = self._expand(typed, at)
            return True
        # A key with nothing under it is an empty section, as in the Collector.
        if error["type"] in CONTAINERS and isinstance(holder, dict) and holder[at[-1]] is None:
            del holder[at[-1]]
            return True
        return False


def _as_yaml(text: str) -> Any:
    try:
        return parse(text)
    except Problems:
        return None


def _is_unusable(error: ErrorDetails) -> bool:
    return error["type"] == "extra_forbidden" or "is not supported" in error["msg"]


def _locate(value: Any, error: ErrorDetails) -> tuple[Any, Key]:
    """The key that an error is about, without pydantic's own steps, and what holds its value."""
    holder, key = None, []
    for part in error["loc"]:
        if has(value, part):
            holder, value = value, value[part]
            key.append(part)
    if error["type"] == "missing":
        return None, (*key, error["loc"][-1])
    return holder, tuple(key)


def _most_specific(keys: Collection[Key]) -> list[Key]:
    parents = {key[:depth] for key in keys for depth in range(len(key))}
    return [key for key in keys if key not in parents][:MAX_REPORTED]


def _keys_of(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from _keys_of(field.annotation)
    for argument in get_args(annotation):
        yield from _keys_of(argument)
