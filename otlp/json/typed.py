"""Decodes well-formed records without a Python step for each value.

msgspec reads the JSON into `TypedDict`s, and protobuf's constructor takes those as they are. Both
the types and the message classes derive from OTLP's descriptors. Whatever this decoder cannot read
exactly as the plain one would, it refuses with one of `UNUSUAL`.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any

import msgspec
from google.protobuf.message import Message
from msgspec import Raw
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue, KeyValueList
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.descriptors import redeclared
from seamgate.otlp.errors import Malformed
from seamgate.otlp.json.plain import read_id, scalar_type, typed_dict
from seamgate.otlp.json.syntax import as_utf8
from seamgate.otlp.repeats import RepeatCache
from seamgate.otlp.wire import field, framing

UNUSUAL = (Malformed, msgspec.DecodeError, RecursionError, TypeError, ValueError)

# The types are unrolled to this many maps and arrays, so that they cannot admit a value too deep
# to parse back.
_NESTING = 24
# No value has this type. It keeps a key in snake case from passing as an unknown field.
_REFUSED = Annotated[int, msgspec.Meta(gt=0, lt=0)]
_LARGE, _HUGE = 4 << 10, 1 << 20
_OPENED_LEVELS, _SAMPLE = 2, 2 << 10


class Decoder:
    """Takes a record's attributes, and the parts of a large body, from a cache where it can."""

    def __init__(self, kind: Any) -> None:
        self._kind, self._class = kind, redeclared(kind, _in_camel_case)
        attributes = kind.DESCRIPTOR.fields_by_name.get("attributes")
        self._attributes = RepeatCache(partial(_pair, attributes and attributes.number))
        unread = {"attributes": list[Raw]} if attributes else {}
        self._read = _reader(_shape_with(kind, **unread))
        opened = {"body": _opened_shape(_OPENED_LEVELS) | None} if kind is LogRecord else {}
        self._read_opened = _reader(_shape_with(kind, **unread, **opened))

    def decode(self, raw: Raw) -> bytes:
        if len(raw) > _LARGE:
            return self._decode_large(raw) if len(raw) < _HUGE else self._decode_huge(raw)
        tree = self._read(raw)
        attributes = map(self._attributes.__getitem__, map(bytes, tree.pop("attributes", ())))
        return b"".join([self._class(**tree).SerializeToString(), *attributes])

    def _decode_large(self, raw: Raw) -> bytes:
        # A body that is mostly one text would only be read twice.
        is_structure = b'"key"' in bytes(memoryview(raw)[len(raw) // 2 :][:_SAMPLE])
        tree = self._read_opened(raw) if is_structure else self._read(raw)
        pieces = list(map(self._attributes.of, tree.pop("attributes", ())))
        if is_structure and tree.get("body"):
            body = _opened(tree.pop("body"), _OPENED_LEVELS)
            pieces[:0] = framing(LogRecord.BODY_FIELD_NUMBER, body)
        return b"".join([self._class(**tree).SerializeToString(), *pieces])

    def _decode_huge(self, raw: Raw) -> bytes:
        """With as few copies of its text alive at once as can be."""
        tree = _huge_reader(self._kind)(raw)
        _encode_texts(tree)
        message: Message = self._class(**tree)
        del tree
        return message.SerializeToString()


def _pair(number: int, raw: Raw | bytes) -> bytes:
    return field(number, _Pair(**_read_pair(raw)).SerializeToString())


def _opened_shape(levels: int) -> Any:
    """An `AnyValue` in which the pairs that lie `levels` maps deep stay unread."""
    pair = _shape_with(KeyValue, value=_opened_shape(levels - 1)) if levels > 1 else Raw
    return _shape_with(AnyValue, kvlistValue=_shape_with(KeyValueList, values=list[pair]))  # type: ignore[valid-type]


def _opened(value: dict[str, Any], levels: int) -> list[bytes]:
    """Such a value as protobuf, in pieces."""
    if not (pairs := value.get("kvlistValue", {}).get("values")):
        return [_Value(**value).SerializeToString()]
    if len(value) > 1:
        raise ValueError("a value has two types")
    pieces = list(map(_map_entries.of, pairs)) if levels == 1 else []
    for pair in pairs if levels > 1 else ():
        inner = _opened(pair.pop("value", {}), levels - 1)
        whole = [_Pair(**pair).SerializeToString(), *framing(KeyValue.VALUE_FIELD_NUMBER, inner)]
        pieces += framing(KeyValueList.VALUES_FIELD_NUMBER, whole)
    return framing(AnyValue.KVLIST_VALUE_FIELD_NUMBER, pieces)


@cache
def _huge_reader(kind: type[Message]) -> Callable[[Raw], Any]:
    return _reader(_shape(kind.DESCRIPTOR, _NESTING, text=Raw))


def _encode_texts(tree: Any) -> None:
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, Raw):
            tree[key] = as_utf8(memoryview(value))
        elif isinstance(value, dict | list):
            _encode_texts(value)


def _reader(shape: Any) -> Callable[[Raw | bytes], Any]:
    return msgspec.json.Decoder(shape, strict=False, dec_hook=read_id).decode


def _shape_with(kind: type[Message], **members: Any) -> Any:
    return typed_dict(kind.__name__, _shape(kind.DESCRIPTOR, _NESTING).__annotations__ | members)


@cache
def _shape(descriptor: Any, nesting: int, text: type = str) -> Any:
    nesting -= descriptor.name in ("ArrayValue", "KeyValueList")
    if nesting < 0:
        return _REFUSED
    members: dict[str, Any] = {}
    for each in descriptor.fields:
        inner = each.message_type
        kind = _shape(inner, nesting, text) if inner else scalar_type(each)
        members[each.name] = _REFUSED
        # A sender may write null for all that is absent, and JavaScript does for NaN.
        members[each.json_name] = list[kind] if each.is_repeated else kind | None  # type: ignore[valid-type]
    if "stringValue" in members:
        members["stringValue"] = text
    return typed_dict(descriptor.name, members)


def _in_camel_case(message: Any) -> None:
    for each in message.field:
        first, *rest = each.name.split("_")
        each.name = first + "".join(map(str.capitalize, rest))


_Pair, _Value = redeclared(KeyValue, _in_camel_case), redeclared(AnyValue, _in_camel_case)
_read_pair = _reader(_shape(KeyValue.DESCRIPTOR, _NESTING))
_map_entries = RepeatCache(partial(_pair, KeyValueList.VALUES_FIELD_NUMBER))
