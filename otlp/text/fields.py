"""A record as a tree of fields with paths, opened only as far as someone looks."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from seamgate.otlp.text.needles import Needles

Scalar = bytes | int | float | bool

_LONGEST_SEGMENT = 256


class Field(ABC):
    """A scalar, or something that holds other fields. Text is UTF-8 bytes."""

    label = ""
    """The protobuf field that this stands in, if it has a place in paths."""
    key: bytes | None = None
    value: Scalar | None = None
    is_list = False
    removed = False

    _parts: Sequence[bytes] = ()
    _changed = False
    _path: str | None = None
    _members: "dict[bytes | None, Field] | None" = None
    _taken: dict[bytes | None, int] | None = None

    def __init__(self, parent: "Field | None", data: bytes) -> None:
        # With no cycle, a large record's memory comes back at once and not at the next collection.
        self._parent = parent and weakref.ref(parent)
        self.data = data
        """The field as it was serialized, whatever has changed since."""
        self._opened: dict[int, Field] = {}

    @property
    def parent(self) -> "Field | None":
        return self._parent() if self._parent else None

    @property
    def path(self) -> str:
        """Labels and keys from the root, joined by dots. Lists add nothing."""
        if self._path is None:
            key = (self.key or b"")[:_LONGEST_SEGMENT].decode(errors="replace")
            above = self.parent.path if self.parent else ""
            self._path = ".".join(filter(None, (above, self.label, key)))
        return self._path

    @path.setter
    def path(self, path: str) -> None:
        self._path = path

    def children(self) -> list["Field"]:
        return [self._child(index) for index in range(len(self._parts))]

    def members(self) -> dict[bytes | None, "Field"]:
        """The children by the keys that they came with."""
        if self._members is None:
            self._members = {child.key: child for child in self.children()}
        return self._members

    def texts(self) -> list[bytes]:
        """The texts directly inside a list."""
        return [child.value for child in self.children() if isinstance(child.value, bytes)]

    def walk(self, needles: Needles = None) -> Iterator["Field"]:
        """This field, then those below it that contain a needle, parents first."""
        pending = [(self, needles)]
        while pending:
            field, needles = pending.pop()
            yield field
            for index, part in enumerate(field._haystacks() if needles else field._parts):
                inside = needles and [needle for needle in needles if needle in part]
                if inside or inside is None:
                    pending.append((field._child(index), inside))

    def set(self, value: Scalar) -> None:
        """Make this a scalar. Text stays a string or bytes, as it was."""
        self.value, self._parts = value, ()
        self._touch()

    def rename(self, key: bytes) -> None:
        """Change the key. If a sibling has it already, a number keeps the two apart."""
        parent = self.parent
        assert parent is not None
        self.path = self.path
        if parent._taken is None:
            parent._taken = dict.fromkeys(parent.members(), 1)
        unique = key
        while unique in parent._taken:
            parent._taken[key] += 1
            unique = b"%b#%d" % (key, parent._taken[key])
        parent._taken[unique] = 1
        self.key = unique
        self._touch()

    def remove(self) -> None:
        self.removed = True
        self._touch()

    def encode(self) -> bytes:
        if not self._changed:
            return self.data
        parts: list[bytes | None] = list(self._parts)
        for index, child in self._opened.items() if parts else ():
            parts[index] = None if child.removed else child.encode()
        return self._encode(parts)

    def _haystacks(self) -> Sequence[bytes]:
        """Each part as needles are sought in it, key and all."""
        return self._parts

    def _child(self, index: int) -> "Field":
        if index not in self._opened:
            self._opened[index] = self._open(index)
        return self._opened[index]

    def _touch(self) -> None:
        field: Field | None = self
        while field and not field._changed:
            field._changed = True
            field = field.parent

    @abstractmethod
    def _open(self, index: int) -> "Field": ...

    @abstractmethod
    def _encode(self, parts: list[bytes | None]) -> bytes:
        """Serialize with these parts, of which the removed are `None`."""
