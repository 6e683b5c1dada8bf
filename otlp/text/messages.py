"""The fields of a protobuf message."""

from functools import cache

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from seamgate.otlp import wire
from seamgate.otlp.text.fields import Field
from seamgate.otlp.text.views import Kind, element_kind, flat, holds_text, shallow

_PAIR, _VALUE, _MERGED_VALUES = shallow(KeyValue), shallow(AnyValue), flat(AnyValue)
_CONTAINERS = {"array_value": AnyValue, "kvlist_value": KeyValue}
_SCALARS = {bytes: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}


def open_message(kind: Kind | None, data: bytes, parent: Field | None = None) -> Field:
    if kind is None:
        return _Text(parent, data)
    if kind is KeyValue or kind is AnyValue:
        return _Value(parent, data, kind is KeyValue)
    return MessageField(parent, data, kind)


class MessageField(Field):
    def __init__(self, parent: Field | None, data: bytes, kind: Kind) -> None:
        super().__init__(parent, data)
        self.kind = kind
        self._places = _places(kind)
        self._pieces = list(wire.fields(memoryview(data)))
        self._numbers = [number for number, _, _ in self._pieces if number in self._places]
        self._parts = [bytes(p or b"") for number, _, p in self._pieces if number in self._places]

    def add_attribute(self, key: bytes, value: bytes | int) -> None:
        pair = _PAIR(key=key, value={_SCALARS[type(value)]: value}).SerializeToString()
        number = self.kind.DESCRIPTOR.fields_by_name["attributes"].number
        self._pieces.append((-1, memoryview(wire.field(number, pair)), None))
        self._touch()

    def _open(self, index: int) -> Field:
        label, kind = self._places[self._numbers[index]]
        child = open_message(kind, self._parts[index], self)
        child.label = label
        return child

    def _encode(self, parts: list[bytes | None]) -> bytes:
        remaining = iter(parts)
        pieces: list[bytes | memoryview] = []
        for number, whole, _ in self._pieces:
            if number not in self._places:
                pieces.append(whole)
            elif (part := next(remaining)) is not None:
                pieces.append(wire.field(number, part))
        return b"".join(pieces)


@cache
def _places(kind: Kind) -> dict[int, tuple[str, Kind | None]]:
    # A metric's type is a choice of messages. It is left out of paths, so that one path fits all.
    return {
        field.number: ("" if field.containing_oneof else field.name, element_kind(field))
        for field in kind.DESCRIPTOR.fields
        if holds_text(field)
    }


class _Text(Field):
    def __init__(self, parent: Field | None, data: bytes) -> None:
        super().__init__(parent, data)
        self.value = data

    def _open(self, index: int) -> Field:
        raise IndexError(index)

    def _encode(self, parts: list[bytes | None]) -> bytes:
        assert isinstance(self.value, bytes)
        return self.value


class _Value(Field):
    """An `AnyValue`, together with its key if it stands in a map."""

    def __init__(self, parent: Field | None, data: bytes, keyed: bool) -> None:
        super().__init__(parent, data)
        value = (_PAIR if keyed else _VALUE).FromString(data)
        if keyed:
            self.key, value = value.key, value.value
        self._choice = value.WhichOneof("value")
        if self._choice in _CONTAINERS:
            self._parts = getattr(value, self._choice).values[:]
            self.is_list = self._choice == "array_value"
        elif self._choice:
            self.value = getattr(value, self._choice)

    def texts(self) -> list[bytes]:
        if self.is_list:
            strings: list[bytes] = _MERGED_VALUES.FromString(b"".join(self._parts)).string_value[:]
            if len(strings) == len(self._parts):
                return strings
        return super().texts()

    def _open(self, index: int) -> Field:
        return _Value(self, self._parts[index], not self.is_list)

    def _encode(self, parts: list[bytes | None]) -> bytes:
        value = message = (_VALUE if self.key is None else _PAIR).FromString(
            b"" if parts else self.data
        )
        if self.key is not None:
            message.key, value = self.key, message.value
        if self.value is not None:
            stays_bytes = self._choice == "bytes_value" and isinstance(self.value, bytes)
            setattr(value, self._choice if stays_bytes else _SCALARS[type(self.value)], self.value)
        elif parts:
            container = getattr(value, self._choice)
            container.SetInParent()
            container.values.extend(part for part in parts if part is not None)
        encoded: bytes = message.SerializeToString()
        return encoded
