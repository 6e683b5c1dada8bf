"""Has pydantic check the blocks of a merged configuration, and gathers what is wrong with them."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from seamgate.service.config.problems import CONTAINERS, MAPPING, Key, Problem, cause_of
from seamgate.service.config.references import References
from seamgate.service.config.sources import Layer, merge
from seamgate.settings.errors import SetupError
from seamgate.settings.model import ignored_keys

M = TypeVar("M", bound=BaseModel)
Names = Collection[str]

MAX_REPORTED = 100


class ConfigReader:
    """Within its `with`, `refuse` a key and go on, or raise a `Problem` if no more can be read.

    Either way the block ends in one `SetupError`, which has a line for each problem.
    """

    def __init__(self, layers: Iterable[Layer]) -> None:
        self._layers = list(layers)
        self.root: dict[str, Any] = {}
        for source, layer in self._layers:
            self.root = merge(self.root, layer, erase=source == "--set")
        self._written = self.root
        self.written_as: dict[Key, Key] = {}
        """The keys that a person may have written under another name."""
        self.references = References()
        self.problems: list[Problem] = []
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, Problem):
            self.problems.append(error)
        if self.problems and isinstance(error, Problem | None):
            lines = dict.fromkeys(map(self._line, self.problems))
            raise SetupError("\n".join(list(lines)[:MAX_REPORTED])) from None

    def refuse(self, key: Key, cause: str) -> None:
        self.problems.append(Problem(key, cause))

    def note(self, key: Key, remark: str) -> None:
        """Something that a person should know, though it stops nothing."""
        self.notes.append(self._line(Problem(key, remark)))

    def at(self, *key: str | int) -> Any:
        """The value at `key`, or `None`. References within it are not yet filled in."""
        value: Any = self.root
        for depth, part in enumerate(key, 1):
            if not _has(value, part):
                return None
            # Kept, since what a reference names may be a pipe that can be read only once.
            value[part] = self.references.follow(value[part], key[:depth])
            value = value[part]
        return value

    def mapping(self, *key: str | int) -> dict[str, Any]:
        if not isinstance(value := self.at(*key), dict | None):
            raise Problem(key, MAPPING)
        return value or {}

    def get(self, model: type[M], *key: str, only: Names = (), skip: Names = ()) -> M | None:
        """The block at `key` if it is valid: `only` some of its keys, or all but `skip`."""
        found: dict[Key, Problem] = {}
        try:
            written = self.mapping(*key)
            names = [name for name in only or written if name in written and name not in skip]
            given = self.references.expand({name: written[name] for name in names}, key, found)
            block = self._validate(model, given, key, {*_keys_of(model), *skip}, found)
        except Problem as problem:
            block, found[key] = None, problem
        self.problems += found.values()
        for at, why in ignored_keys(block):
            self.note((*key, *at), f"has no effect: {why}")
        return block

    def require(self, model: type[M], *key: str, only: Names = (), skip: Names = ()) -> M:
        """A block without which no more can be read."""
        if (block := self.get(model, *key, only=only, skip=skip)) is None:
            raise self.problems.pop()
        return block

    def _validate(
        self, model: type[M], given: Any, key: Key, known: Names, found: dict[Key, Problem]
    ) -> M | None:
        """Validates again and again, until pydantic has nothing new to say."""
        while len(found) < MAX_REPORTED:
            try:
                block = model.model_validate(given)
                return None if found else block
            except ValidationError as failure:
                errors = _locate(failure, given, key)
            except RuntimeError:
                raise Problem(key, "has a path that starts with ~ and an unknown user") from None
            held = [(holder, at, error) for at, (holder, error) in errors.items() if holder]
            if [each for each in held if self._reread(*each, found)]:
                continue

            incomplete, explained = _parents(found), {*_parents(errors), *found}
            for at in [it for it in errors if it not in explained][:MAX_REPORTED]:
                cause = cause_of(errors[at][1], at, known, written=at not in self.references.filled)
                # What a block lacks once a bad value has been left out is that same mistake again.
                if not (at in incomplete and cause.startswith("needs")):
                    found[at] = Problem(at, cause)
            # A key that cannot be used hides whatever is wrong with its block as a whole.
            if not [holder.pop(at[-1]) for holder, at, error in held if _is_unusable(error)]:
                break
        return None

    def _reread(self, holder: Any, at: Key, error: ErrorDetails, found: dict[Key, Problem]) -> bool:
        # A reference is tried as text first, so that a token such as 0123 stays as it is.
        if (typed := self.references.as_yaml(at)) is not None:
            holder[at[-1]] = self.references.expand(typed, at, found)
            return True
        # A key with nothing under it is an empty section, as in the Collector.
        if error["type"] in CONTAINERS and isinstance(holder, dict) and holder[at[-1]] is None:
            del holder[at[-1]]
            return True
        return False

    def _line(self, problem: Problem) -> str:
        """Names the key as it was written, after the last source that has most of that key."""
        key = problem.key
        for native, written in self.written_as.items():
            if key[: len(native)] == native and written[0] in self._written:
                other = (*written, *key[len(native) :])
                lacks = [len(it) - _depth_in(self._written, it) for it in (other, key)]
                key = other if lacks[0] < lacks[1] or lacks[1] == len(key) else key
        layers = [] if key == ("--mode",) else self._layers[::-1]
        source, _ = max(layers, key=lambda it: _depth_in(it[1], key), default=("", {}))
        return Problem(key, problem.cause).line(source)


def _has(value: object, part: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(part, int) and part < len(value)
    return isinstance(value, dict) and part in value


def _depth_in(value: Any, key: Key) -> int:
    """How many parts of `key` lead somewhere in `value`."""
    return 1 + _depth_in(value[key[0]], key[1:]) if key and _has(value, key[0]) else 0


def _locate(failure: ValidationError, given: Any, key: Key) -> dict[Key, tuple[Any, ErrorDetails]]:
    """Each error by its key, without pydantic's own steps, and with what holds its value."""
    located: dict[Key, tuple[Any, ErrorDetails]] = {}
    for error in failure.errors(include_url=False):
        holder, value, at = None, given, key
        for part in error["loc"]:
            if _has(value, part):
                holder, value, at = value, value[part], (*at, part)
        if error["type"] == "missing":
            holder, at = None, (*at, error["loc"][-1])
        located.setdefault(at, (holder, error))  # Of a union's errors, the first says enough.
    return located


def _parents(keys: Iterable[Key]) -> set[Key]:
    return {key[:depth] for key in keys for depth in range(len(key))}


def _is_unusable(error: ErrorDetails) -> bool:
    return error["type"] == "extra_forbidden" or "is not supported" in error["msg"]


def _keys_of(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from _keys_of(field.annotation)
    for argument in get_args(annotation):
        yield from _keys_of(argument)
