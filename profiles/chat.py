"""Reads chat messages in the formats of the model APIs and the GenAI conventions.

The formats differ in their words more than in their shape, so one reader knows all the words.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

Speaker = Literal["user", "assistant", "reasoning", "call", "result", "note", "title"]

_ROLES: dict[str, Speaker] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "result"),
}
_INSTRUCTIONS = ("system", "developer")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "server_tool_use")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_REASONING = ("reasoning", "thinking")
_MEDIA = ("image", "image_url", "input_image", "input_audio", "blob", "file", "uri", "document")
_TOOL = ("name", "toolName")
_ID = ("tool_call_id", "toolCallId", "tool_use_id", "call_id", "id")
_ARGUMENTS = ("arguments", "args", "input")
_OUTPUT = ("response", "result", "output", "content", "text", "value")
_CHILDREN = (
    *("choices", "candidates", "messages", "message", "contents", "message_content"),
    *("thinking", "content", "parts", "text", "tool_calls", "tool_call"),
)
_DEEPEST = 16


class Message(Struct, gc=False):
    role: Speaker
    text: str
    """Of a call, its arguments, as JSON if they have a structure."""
    tool: str = ""
    id: str = ""
    """What a call and its result share."""


def read_chat(node: Any, role: Speaker, depth: int = 0) -> Iterator[Message]:
    """The messages in a request, a response or any part of one. `role` is for those with none."""
    if type(node) is str:
        yield Message(role, node)
    elif type(node) is list and depth < _DEEPEST:
        for each in node:
            yield from read_chat(each, role, depth + 1)
    elif type(node) is dict and depth < _DEEPEST and node.get("role") not in _INSTRUCTIONS:
        yield from _read_object(node, _ROLES.get(as_text(node.get("role")), role), depth)


def _read_object(node: dict[str, Any], role: Speaker, depth: int) -> Iterator[Message]:
    kind = node.get("type")
    call = node.get("functionCall") or node.get("function") or (kind in _CALLS and node)
    is_result = kind in _RESULTS or (role == "result" and _is_bare(node))
    result = node.get("functionResponse") or (is_result and node)
    if type(call) is dict:
        arguments = arguments_of(_first(call, _ARGUMENTS))
        yield Message("call", arguments, *_names(node | call))
    elif type(result) is dict:
        output = output_of(_first(result, _OUTPUT))
        yield Message("result", output, *_names(result))
    elif kind in _MEDIA or "inlineData" in node:
        yield Message(role, f"[{kind if kind in _MEDIA else 'file'}]")
    else:
        role = "reasoning" if kind in _REASONING or node.get("thought") is True else role
        for key in filter(node.__contains__, _CHILDREN):
            yield from read_chat(node[key], role, depth + 1)


def _is_bare(message: dict[str, Any]) -> bool:
    """Whether a tool's message is itself the result, and holds no list of results."""
    return "tool_call_id" in message or type(_first(message, _OUTPUT)) is str


def arguments_of(value: Any) -> str:
    return as_text(parsed(value) or None)


def output_of(value: Any, depth: int = 0) -> str:
    """A tool's output, out of the wrappers that hold nothing else."""
    if type(value) is list and depth < _DEEPEST and {*map(type, value)} == {dict}:
        return "\n".join(output_of(each, depth + 1) for each in value)
    inside = parsed(value)
    if type(inside) is dict and depth < _DEEPEST:
        if inside.get("type") in _MEDIA:
            return f"[{inside['type']}]"
        if len(keys := inside.keys() - {"type"}) == 1 and (key := keys.pop()) in _OUTPUT:
            return output_of(inside[key], depth + 1)
    return as_text(value)


def parsed(value: Any) -> Any:
    """What a text spells, if it is a JSON object or list. Anything else stays as it is."""
    if type(value) is str and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            try:
                return msgspec.json.decode(value)
            except msgspec.DecodeError:
                # Perhaps only for a lone surrogate, which JavaScript allows.
                valid = json.dumps(json.loads(value), ensure_ascii=False).encode(errors="replace")
                return msgspec.json.decode(valid)
    return value


def as_text(value: Any, *, in_order: bool = False) -> str:
    """A text as it is, and any other value as JSON."""
    if value is None or type(value) is str:
        return value or ""
    try:
        return msgspec.json.encode(value, order="sorted" if in_order else None).decode()
    except RecursionError:
        return "(nested too deeply to show)"


def _first(node: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((node[key] for key in keys if node.get(key) is not None), None)


def _names(node: dict[str, Any]) -> tuple[str, str]:
    """Those of the tool and of the call."""
    return as_text(_first(node, _TOOL)), as_text(_first(node, _ID))
