"""A JSON Schema of both forms, with which an editor completes and checks a configuration."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from seamgate.processors.gate.config import GateConfig, Mode
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.service.config.components import TYPES, DeliveryConfig, ServiceConfig
from seamgate.service.config.short import ShortForm
from seamgate.service.telemetry.config import TelemetryConfig

_REFERENCE = {"type": "string", "pattern": r"\$\{.+\}"}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        # Pydantic can read these itself, but would do so each time that any command starts.
        found, described = super().model_schema(schema), docstrings(schema["cls"])
        for name, field in schema["cls"].model_fields.items():
            if name in described:
                found["properties"][field.alias or name]["description"] = described[name]
        return found

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().default_schema(schema)
        # A duration's default is held in seconds, but is written with a unit.
        if {"const": 0} in found.get("anyOf", ()) and isinstance(found.get("default"), float):
            found["default"] = f"{found['default']:g}s"
        return found


@cache
def docstrings(model: type) -> dict[str, str]:
    """The text below each field in a model's source, and in its bases'."""
    found: dict[str, str] = {}
    if model is BaseModel:
        return found
    for base in reversed(model.__bases__):
        found |= docstrings(base)
    declared: Any = ast.parse(inspect.getsource(model)).body[0]
    for pair in pairwise(declared.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def json_schema() -> JsonSchemaValue:
    models: list[type[BaseModel]] = [DeliveryConfig, ServiceConfig, TelemetryConfig, ShortForm]
    models += [model for types in TYPES.values() for model in types.values()]
    _, generated = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models)], schema_generator=_Generator
    )
    blocks: dict[str, JsonSchemaValue] = generated["$defs"]

    delivery = blocks.pop(DeliveryConfig.__name__)["properties"]
    for exporter in TYPES["exporters"].values():
        blocks[exporter.__name__]["properties"] |= delivery
    service = blocks[ServiceConfig.__name__]
    service["properties"]["telemetry"] = _link(TelemetryConfig)
    # One file of several may hold a part of a block.
    del service["required"]
    blocks[Mode.__name__]["enum"] += [mode.lower() for mode in Mode]

    keys = {section: _section(section) for section in TYPES if TYPES[section]}
    keys |= {"service": _link(ServiceConfig), "redaction": _link(RedactionConfig)}
    keys |= {"mode": dict(blocks[GateConfig.__name__]["properties"]["mode"])}
    keys |= blocks.pop(ShortForm.__name__)["properties"]
    blocks["Configuration"] = {"type": "object", "properties": keys, "additionalProperties": False}
    for block in blocks.values():
        for name, value in block.get("properties", {}).items():
            block["properties"][name] = _or_reference(value)

    configuration = {"$ref": "#/$defs/Configuration"}
    entry = {"type": "object", "required": ["config"], "properties": {"config": configuration}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "seamgate",
        "description": "The native form, the short form, or the harness plugin's whole entry.",
        "anyOf": [configuration, entry, {"type": "array", "contains": entry}],
        "$defs": blocks,
    }


def _link(model: type[BaseModel]) -> JsonSchemaValue:
    return {"$ref": f"#/$defs/{model.__name__}"}


def _section(section: str) -> JsonSchemaValue:
    types = {kind: _or_reference(_link(model)) for kind, model in TYPES[section].items()}
    return {
        "type": ["object", "null"],
        "properties": types,
        "patternProperties": {f"^{kind}/": block for kind, block in types.items()},
        "additionalProperties": False,
    }


def _or_reference(value: JsonSchemaValue) -> JsonSchemaValue:
    """Any value may come from `${env:…}` or `${file:…}`, and a block may be left empty."""
    notes = {key: value[key] for key in ("description", "default") if key in value}
    rest = {key: item for key, item in value.items() if key not in notes}
    is_block = rest.get("$ref", Mode.__name__).rpartition("/")[2] != Mode.__name__
    may_be_empty = is_block or rest.get("type") in ("object", "array")
    return notes | {"anyOf": [rest, _REFERENCE, *([{"type": "null"}] if may_be_empty else [])]}
