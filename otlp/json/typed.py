"""Decodes well-formed records without a Python step for each value.

msgspec reads the JSON into `TypedDict`s, and protobuf's constructor takes those as they are. Both
the types and the message classes derive from OTLP's descriptors. Whatever this decoder cannot read
exactly as the plain one would, it refuses with one of `UNUSUAL`.
"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, get_args, get_origin

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

from seamgate.otlp.errors import Malformed
from seamgate.otlp.json.plain import read_id, scalar_type, typed_dict

UNUSUAL = (Malformed, msgspec.DecodeError, RecursionError, TypeError, ValueError)

# The types are unrolled to this many maps and arrays, so that they cannot admit a value too deep
# to parse back.
_NESTING = 24
# No value has this type. It keeps a key of the other spelling from passing as an unknown field.
_REFUSED = Annotated[int, msgspec.Meta(gt=0, lt=0)]
_CAMEL_POOL = descriptor_pool.DescriptorPool()


class TypedDecoder:
    """Reads one kind of message, with its keys in one spelling."""

    def __init__(self, kind: type[Message], *, camel: bool, unread: Sequence[str] = ()) -> None:
        """The list at the path `unread` is left as raw JSON, for the caller to take out."""
        shape = _with_raw_list(_shape(kind.DESCRIPTOR, camel, _NESTING), unread)
        self.tree = msgspec.json.Decoder(shape, strict=False, dec_hook=read_id).decode
        self._class = _camel_class(kind.DESCRIPTOR) if camel else kind

    def decode(self, raw: msgspec.Raw) -> bytes:
        return self._class(**self.tree(raw)).SerializeToString()

    def serialize(self, tree: dict[str, Any]) -> bytes:
        return self._class(**tree).SerializeToString()


def _with_raw_list(shape: Any, path: Sequence[str]) -> Any:
    if get_origin(shape) is list:
        element = _with_raw_list(get_args(shape)[0], path) if path else msgspec.Raw
        return list[element]  # type: ignore[valid-type]
    if not path:
        return shape
    members = dict(shape.__annotations__)
    members[path[0]] = _with_raw_list(members[path[0]], path[1:])
    return typed_dict(shape.__name__, members)


@cache
def _shape(descriptor: Any, camel: bool, nesting: int) -> Any:
    nesting -= descriptor.name in ("ArrayValue", "KeyValueList")
    if nesting < 0:
        return _REFUSED
    members: dict[str, Any] = {}
    for field in descriptor.fields:
        inner = field.message_type
        kind = _shape(inner, camel, nesting) if inner else scalar_type(field)
        members[field.name if camel else field.json_name] = _REFUSED
        members[field.json_name if camel else field.name] = (
            list[kind] if field.is_repeated else kind  # type: ignore[valid-type]
        )
    return typed_dict(descriptor.name, members)


def _camel_class(descriptor: Any) -> type[Message]:
    _copy_in_camel_case(descriptor.file)
    return message_factory.GetMessageClass(_CAMEL_POOL.FindMessageTypeByName(descriptor.full_name))


@cache
def _copy_in_camel_case(file: Any) -> None:
    for dependency in file.dependencies:
        _copy_in_camel_case(dependency)
    copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
    messages = list(copy.message_type)
    for message in messages:
        messages += message.nested_type
        for field in message.field:
            first, *rest = field.name.split("_")
            field.name = first + "".join(map(str.capitalize, rest))
    _CAMEL_POOL.Add(copy)
