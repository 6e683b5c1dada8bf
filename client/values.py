"""Copies of a harness's values that the SDK can always encode.

The SDK keeps a reference to a body and encodes it later, with its whole batch. A value that has
changed by then is sent changed, and one that protobuf cannot hold costs every record beside it.
"""

import json
import logging
import sys
from collections.abc import Mapping, Sequence, Set
from dataclasses import fields, is_dataclass

logger = logging.getLogger(__name__)

Value = bool | int | float | str | bytes | list["Value"] | dict[str, "Value"] | None

# Protobuf parsers stop at 100 nested messages. A body starts at the fifth, and a map takes three.
MAX_DEPTH = 30


def snapshot(value: object) -> Value:
    try:
        return _copy(value, frozenset())
    except Exception as error:
        # Telemetry must not break the agent's loop. The message may quote the value: leave it out.
        logger.warning("a value could not be read (%s), and is left out", type(error).__name__)
        return None


def well_formed(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _copy(value: object, ancestors: frozenset[int]) -> Value:
    match value:
        case str():
            return well_formed(value)
        case int() if not -(2**63) <= value < 2**63:
            return float(max(-sys.float_info.max, min(value, sys.float_info.max)))
        case None | int() | float():
            return value
        case bytes() | bytearray() | memoryview():
            return bytes(value)
    if id(value) in ancestors:
        return "[circular]"
    if len(ancestors) != MAX_DEPTH:
        return _copy_members(value, ancestors | {id(value)})
    try:
        deep = _copy_members(value, ancestors | {id(value)})
        return json.dumps(
            deep, ensure_ascii=False, default=lambda raw: raw.decode(errors="replace")
        )
    except RecursionError:
        return "[too deep]"


def _copy_members(value: object, ancestors: frozenset[int]) -> Value:
    if isinstance(value, Mapping):
        return {well_formed(str(key)): _copy(item, ancestors) for key, item in value.items()}
    if isinstance(value, Sequence | Set):
        return [_copy(item, ancestors) for item in value]
    if is_dataclass(value):
        return {field.name: _copy(getattr(value, field.name), ancestors) for field in fields(value)}
    return well_formed(str(value))
