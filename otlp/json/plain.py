"""Every rule of OTLP/JSON, applied by a walk over the descriptors. It is the reference."""

import json
from functools import cache
from typing import Any, TypedDict

import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from seamgate.otlp.descriptors import ID_SIZES, check_id
from seamgate.otlp.errors import MAX_NESTING, Malformed, TooDeep
from seamgate.otlp.json.syntax import without_deepest_parts
from seamgate.otlp.sanitize import sanitize

_INT64 = range(-(2**63), 2**63)
_SCALARS: dict[int, Any] = {
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BYTES: bytes,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_ENUM: int | str,
}
# OTLP/JSON writes ids in hex, where other bytes are base64. Each has a type named after its field.
_IDS = {name: type(name, (bytes,), {}) for name in ID_SIZES}


def scalar_type(field: Any) -> Any:
    """The type that msgspec, when it is not strict, reads a field's JSON value as."""
    return _IDS.get(field.name) or _SCALARS.get(field.type, int)


def read_id(kind: type[bytes], value: Any) -> bytes:
    found = kind.fromhex(value)
    check_id(len(found), kind.__name__)
    return found


def typed_dict(name: str, members: dict[str, Any]) -> Any:
    return TypedDict(name, members, total=False)  # type: ignore[operator]


def parse(raw: msgspec.Raw | bytes) -> Any:
    try:
        try:
            return json.loads(str(memoryview(raw), errors="replace"))
        except RecursionError:  # How deep each parser can go depends on the version of Python.
            return json.loads(without_deepest_parts(bytes(raw)).decode(errors="replace"))
    except ValueError:
        raise Malformed("a number is too long") from None


def serialize(kind: type[Message], tree: Any, depth: int) -> bytes:
    """Serialize a message that stands `depth` levels below the request."""
    arguments = _arguments(kind.DESCRIPTOR, tree, 0)
    try:
        message = kind(**arguments)
    except (TypeError, ValueError):
        raise Malformed("a number is out of range, or an enum has no such name") from None
    return sanitize(kind, memoryview(message.SerializeToString()), depth).SerializeToString()


@cache
def fields_by_key(descriptor: Any) -> dict[str, Any]:
    return {key: field for field in descriptor.fields for key in (field.name, field.json_name)}


def _arguments(descriptor: Any, tree: Any, nesting: int) -> dict[str, Any]:
    # Plain loops keep this to one Python frame for each level, which deep records need.
    nesting += descriptor.name in ("ArrayValue", "KeyValueList")
    if nesting > MAX_NESTING:
        raise TooDeep(f"maps and arrays nest more than {MAX_NESTING} deep")
    if not isinstance(tree, dict):
        raise Malformed(f"a {descriptor.name} is not an object")
    known = fields_by_key(descriptor)
    arguments: dict[str, Any] = {}
    for key, value in tree.items():
        if value is None or (field := known.get(key)) is None:
            continue
        if field.is_repeated and not isinstance(value, list):
            raise Malformed(f"{field.json_name} is not an array")
        read = []
        for each in value if field.is_repeated else (value,):
            if field.message_type:
                read.append(_arguments(field.message_type, {} if each is None else each, nesting))
            else:
                read.append(_scalar(field, each))
        arguments[field.name] = read if field.is_repeated else read[0]
    if "int_value" in arguments and not _is_int64(arguments["int_value"]):
        arguments["double_value"] = float(str(arguments.pop("int_value")))
    return arguments


def _scalar(field: Any, value: Any) -> Any:
    # JavaScript writes any whole number as `intValue`, however large.
    kind = int | float if field.name == "int_value" else scalar_type(field)
    try:
        read = msgspec.convert(value, kind, strict=False, dec_hook=read_id)
    except msgspec.ValidationError:
        raise Malformed(f"{field.json_name} has a value of the wrong type") from None
    whole = field.name == "int_value" and isinstance(read, float) and read.is_integer()
    return int(read) if whole else read


def _is_int64(number: float) -> bool:
    return isinstance(number, int) and number in _INT64
