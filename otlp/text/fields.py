"""A message, or a JSON document, as a tree of fields that is opened only where someone looks.

Needles steer a search: bytes that a part must contain if it is to matter. They never decide
anything, so a needle that turns up by chance costs only time.
"""

import weakref
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from functools import cache
from heapq import heapify, heappop, heapreplace
from typing import Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from stringzilla import contains, find

from seamgate.otlp import wire
from seamgate.otlp.json.syntax import without_lone_surrogates
from seamgate.otlp.text.views import (
    MessageClass,
    Pieces,
    delimited,
    element_kind,
    flat,
    flat_to_pairs,
    holds_text,
    payload,
)
from seamgate.otlp.wire import header

Scalar = bytes | int | float | bool
Needles = Collection[bytes] | None
"""`None` leads everywhere."""

Test = Callable[["Field"], object]

MOST_NEEDLES = 128
"""Past this many, searching for each costs more than opening everything."""

_LONGEST_NEEDLE, _LONGEST_SEGMENT = 96, 256
_STRING, _ARRAY, _MAP, _BYTES = 1, 5, 6, 7
_KEY_TAG, _VALUE_TAG = 0x0A, 0x12
_NUMBERS = {int: "int_value", float: "double_value", bool: "bool_value"}


def text_needle(text: bytes) -> bytes:
    return text[:_LONGEST_NEEDLE]


def key_needle(key: bytes) -> bytes:
    # Keys are short words that prose holds too, but not behind their framing.
    return header(KeyValue.KEY_FIELD_NUMBER, len(key)) + key[:_LONGEST_NEEDLE]


class Field:
    """A scalar, or something that holds other fields. Text is UTF-8 bytes."""

    label = ""
    """The protobuf field that this stands in, if it has a place in paths."""
    key: bytes | None = None
    value: Scalar | None = None
    is_list = False
    removed = False
    changed = False

    _path: str | None = None
    _members: "dict[bytes | None, Field] | None" = None
    _taken: dict[bytes | None, int] | None = None

    def __init__(self, parent: "Field | None") -> None:
        # With no cycle, a large record's memory comes back at once and not at the next collection.
        self._parent = parent and weakref.ref(parent)
        self._opened: dict[Any, Field] = {}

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

    def lineage(self) -> Iterator["Field"]:
        """This field, and then each that it stands in."""
        field: Field | None = self
        while field:
            yield field
            field = field._parent() if field._parent else None

    def is_under(self, keys: Container[bytes | None]) -> bool:
        """Whether it, or a field that it stands in, has one of the keys."""
        field: Field | None = self
        while field and field.key not in keys:
            field = field._parent() if field._parent else None
        return field is not None

    def children(self) -> list["Field"]:
        opened = self._opened
        return [
            opened.get(place) or opened.setdefault(place, self._open(place))
            for place in (self._places() if self.value is None else ())
        ]

    def members(self) -> dict[bytes | None, "Field"]:
        """The children by the keys that they came with."""
        if self._members is None:
            self._members = {child.key: child for child in self.children()}
        return self._members

    def cells(self, key: bytes | None = None) -> list["Field"]:
        """The texts directly inside a list, or with a key, those under it in the list's maps."""
        cells = self.children()
        if key is not None:
            under = (it for row in cells for it in row.children() if it.key == key)
            cells = [it for cell in under for it in cell.children() or [cell]]
        return [cell for cell in cells if isinstance(cell.value, bytes)]

    def texts(self, key: bytes | None = None) -> list[bytes]:
        """The values of `cells`, most often with nothing opened."""
        return [cell.value for cell in self.cells(key) if isinstance(cell.value, bytes)]

    def find(self, test: Test, needles: Needles = None) -> list["Field"]:
        """The fields that pass the test, from this one down, in order. No other stays open."""
        found: list[Field] = []
        self._find(test, None if needles is None or len(needles) > MOST_NEEDLES else needles, found)
        return found

    def set(self, value: Scalar) -> None:
        """Make this a scalar. Text stays a string or bytes, as it was."""
        self.value = value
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

    def _touch(self) -> None:
        for field in self.lineage():
            if field.changed:
                break
            field.changed = True

    @property
    def data(self) -> bytes:
        """The field as it was serialized, whatever has changed since."""
        raise NotImplementedError

    def encode(self) -> bytes:
        raise NotImplementedError

    def _places(self) -> Iterable[Any]:
        """Where its children are."""
        raise NotImplementedError

    def _open(self, place: Any) -> "Field":
        raise NotImplementedError

    def _find(self, test: Test, needles: Needles, found: list["Field"]) -> None:
        raise NotImplementedError


def open_message(kind: MessageClass, data: bytes) -> "WireField":
    """A message of any of OTLP's kinds. A `KeyValue` is taken for an attribute."""
    opener = _Value if kind is KeyValue or kind is AnyValue else WireField
    field = opener(None, kind, data, 0, len(data))
    if kind is KeyValue:
        field.label = "attributes"
    return field


@cache
def _children_of(kind: MessageClass | None) -> dict[int, tuple[str, MessageClass | None]]:
    # A metric's type is a choice of messages. It is left out of paths, so that one path fits all.
    return {
        field.number: ("" if field.containing_oneof else field.name, element_kind(field))
        for field in (kind.DESCRIPTOR.fields if kind else ())
        if holds_text(field)
    }


def _next_needle(
    data: bytes, needles: Collection[bytes], at: int, end: int
) -> Callable[[int], int]:
    """Gives where the first needle is from an offset on. Offsets must rise, to read `data` once."""
    ahead: list[tuple[int, bytes]] = [
        (found, needle) for needle in needles if (found := find(data, needle, at, end)) >= 0
    ]
    heapify(ahead)

    def first(at: int) -> int:
        while ahead:
            found, needle = ahead[0]
            if found >= at:
                return found
            if (found := find(data, needle, at, end)) < 0:
                heappop(ahead)
            else:
                heapreplace(ahead, (found, needle))
        return end

    return first


class WireField(Field):
    """A stretch of a serialized message. Only a text that is opened is ever copied."""

    _added: tuple[bytes, ...] = ()
    _opened: dict[Any, Any]

    def __init__(
        self, parent: Field | None, kind: MessageClass, data: bytes, at: int, end: int
    ) -> None:
        Field.__init__(self, parent)
        self.kind, self._buffer, self._start, self._end = kind, data, at, end
        self._inside, self._children = (at, end), _children_of(kind)
        if kind is None:
            self.value = data[at:end]

    @property
    def data(self) -> bytes:
        return self._buffer[self._start : self._end]

    def add_attribute(self, key: bytes, value: bytes | int) -> None:
        number = self.kind.DESCRIPTOR.fields_by_name["attributes"].number
        self._added += (wire.field(number, attribute(key, value)),)
        self._touch()

    def encode(self) -> bytes:
        if not self.changed:
            return self.data
        pieces: Pieces = []
        self._write(pieces, memoryview(self._buffer))
        return b"".join(pieces)

    def _places(self) -> Iterable[Any]:
        return [it for it in delimited(self._buffer, *self._inside) if it[1] in self._children]

    def _open(self, place: Any) -> "WireField":
        _, number, start, end = place
        label, kind = self._children[number]
        opener = _Value if kind is KeyValue or kind is AnyValue else WireField
        child = opener(self, kind, self._buffer, start, end)
        child.label = label
        return child

    def _find(self, test: Test, needles: Needles, found: list[Field]) -> None:
        if needles is None or self.value is not None:
            self._walk(test, lambda at: at, found)
        else:
            self._walk(test, _next_needle(self._buffer, needles, *self._inside), found)

    def _walk(self, test: Test, next_needle: Callable[[int], int], found: list[Field]) -> None:
        if test(self):
            found.append(self)
        at, end = self._inside
        if self.value is not None or (wanted := next_needle(at)) >= end:
            return
        for place in delimited(self._buffer, at, end):
            if wanted >= place[3]:
                continue
            if place[1] in self._children:
                child, before = self._opened.get(place) or self._open(place), len(found)
                child._walk(test, next_needle, found)
                if len(found) > before:
                    self._opened[place] = child
            if (wanted := next_needle(place[3])) >= end:
                break

    def _write(self, pieces: Pieces, view: memoryview) -> int:
        """Add its payload to the pieces, and give its size."""
        if isinstance(self.value, bytes):
            pieces.append(self.value)
            return len(self.value)
        done, last = self._inside
        size = last - done
        for place in sorted(self._opened):
            if (child := self._opened[place]).changed:
                head, number, _, end = place
                pieces += view[done:head], b""
                size, done = size - (end - head), end
                if not child.removed:
                    before, inner = len(pieces) - 1, child._write(pieces, view)
                    pieces[before] = framing = header(number, inner)
                    size += len(framing) + inner
        pieces += view[done:last], *self._added
        return size + sum(map(len, self._added)) if self._added else size


_IN_A_VALUE: dict[int, dict[int, tuple[str, MessageClass | None]]] = {
    _ARRAY: {1: ("", AnyValue)},
    _MAP: {1: ("", KeyValue)},
}


class _Value(WireField):
    """An `AnyValue`, together with its key if it stands in a map."""

    _choice, _has_value = 0, True

    def __init__(
        self, parent: Field | None, kind: MessageClass, data: bytes, at: int, end: int
    ) -> None:
        Field.__init__(self, parent)
        self.kind, self._buffer, self._start, self._end = kind, data, at, end
        if kind is KeyValue:
            start = at
            if at < end and data[at] == _KEY_TAG:
                start, at = payload(data, at)
            self.key = data[start:at]
            if at < end and data[at] == _VALUE_TAG:
                at, end = payload(data, at)
            else:
                at, self._has_value = end, False
        self._value, self._inside, self._children = (at, end), (end, end), {}
        if at < end and data[at] & 7 == 2:
            self._choice = choice = data[at] >> 3
            self._inside = start, end = payload(data, at)
            if choice in _IN_A_VALUE:
                self.is_list, self._children = choice == _ARRAY, _IN_A_VALUE[choice]
            else:
                self.value = data[start:end]
        elif name := (number_or_none := AnyValue.FromString(data[at:end])).WhichOneof("value"):
            self.value = getattr(number_or_none, name)
        self._given = self.value

    def texts(self, key: bytes | None = None) -> list[bytes]:
        if not self.is_list:
            return super().texts(key)
        data = self._buffer[slice(*self._value)]
        values = flat_to_pairs(AnyValue).FromString(data).array_value.values
        if key is not None:
            start = wire.field(1, key)
            cells = [it for it in values.kvlist_value.values[:] if it.startswith(start)]
            values = flat(KeyValue).FromString(b"".join(cells)).value
        is_plain = [field.name for field, _ in values.ListFields()] == ["string_value"]
        return values.string_value[:] if is_plain else super().texts(key)

    def _write(self, pieces: Pieces, view: memoryview) -> int:
        value, before = self.value, len(pieces)
        pieces.append(b"")
        if value is self._given and not self._children:
            pieces.append(view[slice(*self._value)])
            framing, size = b"", self._value[1] - self._value[0]
        elif value is None or isinstance(value, bytes):
            size = WireField._write(self, pieces, view)
            is_kept = value is None or self._choice == _BYTES
            framing = header(self._choice if is_kept else _STRING, size)
        else:
            framing, size = _number(value), 0
        if self.key is not None and (self._has_value or value is not None):
            framing = header(2, len(framing) + size) + framing
        pieces[before] = framing = wire.field(1, self.key) + framing if self.key else framing
        return len(framing) + size


def _number(value: int | float) -> bytes:
    given: dict[str, Any] = {_NUMBERS[type(value)]: value}
    return AnyValue(**given).SerializeToString()


def attribute(key: bytes, value: bytes | int) -> bytes:
    """A serialized `KeyValue`, with a string or a number."""
    inner = header(_STRING, len(value)) + value if isinstance(value, bytes) else _number(value)
    return b"".join((header(1, len(key)) if key else b"", key, header(2, len(inner)), inner))


def text_attribute(pair: bytes) -> tuple[bytes, bytes] | None:
    """The key and the value of a serialized `KeyValue`, if that is a string."""
    if pair[:1] == b"\n":
        start, at = payload(pair, 0)
        if at + 2 < len(pair) and pair[at] == _VALUE_TAG:
            inner, end = payload(pair, at)
            if end == len(pair) and pair[inner] == _KEY_TAG:
                return pair[start:at], pair[payload(pair, inner)[0] :]
    return None


_DOCUMENT = msgspec.json.Decoder(msgspec.Raw)
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_STRINGS = msgspec.json.Decoder(list[str])
_ROWS = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_CONSTANTS = {b"true": True, b"false": False, b"null": None}
_MOST_COPIED, _DEEPEST = 64 << 20, 100


def may_be_document(text: bytes) -> bool:
    return text[:64].lstrip()[:1] in (b"{", b"[")


def is_document(text: bytes) -> bool:
    try:
        return may_be_document(text) and bool(_DOCUMENT.decode(_well_formed(text)))
    except (ValueError, RecursionError):
        return False


def open_document(text: bytes, path: str) -> Field | None:
    """The JSON object or array that a text holds, standing at `path`. Its spelling is kept."""
    if not may_be_document(text):
        return None
    try:
        if not text.isascii():
            text.decode()
        root = _Json(None, _well_formed(text).strip())
    except (ValueError, RecursionError):
        return None
    root.path = path
    return root


def _well_formed(text: bytes) -> bytes:
    # JavaScript writes lone surrogates, as when a fragment ends inside an emoji.
    may_have_any = contains(text, b"\\ud") or contains(text, b"\\uD")
    return without_lone_surrogates(text) if may_have_any else text


class _Json(Field):
    def __init__(self, parent: Field | None, data: bytes, copied: int = 0, depth: int = 0) -> None:
        super().__init__(parent)
        self._data, self._copied, self._depth = data, copied + len(data), depth
        self._keys: list[str] = []
        self._parts: list[bytes] = []
        match data[:1]:
            # Each level holds a copy of all below it, so what is huge or very deep stays text.
            case b"{" | b"[" if copied > _MOST_COPIED or depth > _DEEPEST:
                self.value = data
            case b"{":
                members = _OBJECT.decode(data)
                self._keys, self._parts = list(members), list(map(bytes, members.values()))
            case b"[":
                self.is_list, self._parts = True, list(map(bytes, _ELEMENTS.decode(data)))
            case b'"':
                self.value = msgspec.json.decode(data).encode()
            case b"t" | b"f" | b"n":
                self.value = _CONSTANTS[data]
            case _:
                self.value = int(data) if data.isdigit() and len(data) < 64 else float(data)

    @property
    def data(self) -> bytes:
        return self._data

    def texts(self, key: bytes | None = None) -> list[bytes]:
        with suppress(msgspec.ValidationError):
            if key is None:
                return list(map(str.encode, _STRINGS.decode(self._data)))
            name = key.decode()
            cells = [row[name] for row in _ROWS.decode(self._data) if name in row]
            return list(map(str.encode, _STRINGS.decode(msgspec.json.encode(cells))))
        return super().texts(key)

    def encode(self) -> bytes:
        if not self.changed:
            return self._data
        if (value := self.value) is not None:
            return msgspec.json.encode(value.decode() if isinstance(value, bytes) else value)
        keys, parts = self._keys.copy(), self._parts.copy()
        for index, child in self._opened.items():
            parts[index] = b"" if child.removed else child.encode()
            if keys:
                keys[index] = (child.key or b"").decode()
        if self.is_list:
            return b"[%b]" % b",".join(filter(None, parts))
        members = {key: msgspec.Raw(part) for key, part in zip(keys, parts, strict=True) if part}
        return msgspec.json.encode(members) if parts else self._data

    def _places(self) -> Iterable[Any]:
        return range(len(self._parts))

    def _find(self, test: Test, needles: Needles, found: list[Field]) -> None:
        if test(self):
            found.append(self)
        for index, part in enumerate(self._parts if self.value is None else ()):
            key = msgspec.json.encode(self._keys[index]) if self._keys and needles else b""
            inside = needles and [it for it in needles if contains(part, it) or it in key]
            if inside or needles is None:
                child, before = self._opened.get(index) or self._open(index), len(found)
                child._find(test, inside, found)
                if len(found) > before:
                    self._opened[index] = child

    def _open(self, place: Any) -> Field:
        child = _Json(self, self._parts[place], self._copied, self._depth + 1)
        if self._keys:
            child.key = self._keys[place].encode()
        return child
