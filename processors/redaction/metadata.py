"""The `metadata_only` preset: which texts are labels, and so not free text."""

import re

from seamgate.otlp.text.fields import Field

_LABEL = re.compile(rb"[A-Za-z@_{%][\w@/.:+%{}-]{0,95}|\d[\w.:+-]{0,47}")
_KEY = re.compile(rb"[A-Za-z_$@][\w.$@:-]{0,95}")

# The harness's own vocabulary: kinds of things, and the ids that tie a call to its result.
_BODY_KEYS = {
    *(b"type", b"kind", b"role", b"blockType", b"op", b"mode", b"preset", b"policy"),
    *(b"provider", b"model", b"reasoningEffort", b"toolName"),
    *(b"status", b"outcome", b"decision", b"stopReason"),
    *(b"callId", b"toolCallId", b"parentCallId", b"rootCallId", b"subCallId"),
}
# Below these, a model or a tool chose the keys, so no key vouches for its value.
_FREE_FORM = re.compile(r"\.(?:arguments|meta|parameters|input|output|result|value)(?:\.|\Z)")
_ATTRIBUTES = {
    *(b"service.name", b"service.version", b"session.parent_id", b"event.name", b"model"),
    *(b"telemetry.sdk.name", b"telemetry.sdk.language", b"telemetry.sdk.version"),
    *(b"event.timestamp", b"tool_name", b"type"),
}
_PATHS = {"severity_text", "event_name", "scope.version", "name", "unit", "events.name"}


def is_label(field: Field, event_type: str) -> bool:
    text, path = field.value, field.path
    if not isinstance(text, bytes) or not _LABEL.fullmatch(text):
        return False
    if field.label == "attributes":
        return field.key in _ATTRIBUTES
    if path == "body.name":
        return event_type.startswith("tool/")
    if path.startswith("body."):
        return field.key in _BODY_KEYS and not _FREE_FORM.search(path)
    return path in _PATHS or (path, text) == ("body", b"session-log")


def is_structure(key: bytes) -> bool:
    """Whether a key is a name, and not a path or a sentence."""
    return _KEY.fullmatch(key) is not None
