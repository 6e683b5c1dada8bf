"""Writes docs/reference.md from the commands' help and the configuration's models.

Run it with `make reference`.
"""

import inspect
import json
from collections import Counter
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel, SecretStr
from pydantic_core import PydanticUndefined

from seamgate.cli.main import COMMANDS, app
from seamgate.profiles.model import Profile
from seamgate.service.config.components import TYPES, DeliveryConfig, ServiceConfig, summary
from seamgate.service.config.policy import PolicyFile
from seamgate.service.config.schema import docstrings
from seamgate.service.config.short import ShortForm
from seamgate.service.telemetry.config import TelemetryConfig
from seamgate.settings.model import Duration, IgnoredKey
from seamgate.settings.tls import ClientTLS, ServerTLS

PAGE = Path(__file__).parents[2] / "docs/reference.md"
_OPENING = """# Reference

Every command and every configuration key. `make reference` generates this page from the help texts
and the models, so change those and not this. [Configuration](configuration.md) explains the files.
"""
_OTHER_BLOCKS = {
    "Every exporter": (DeliveryConfig, "Each exporter takes these keys beside its own."),
    "`service`": (ServiceConfig, ""),
    "`service.telemetry`": (TelemetryConfig, "The gateway's own log and metrics."),
    "TLS for listeners": (ServerTLS, ""),
    "TLS for exporters": (ClientTLS, ""),
    "A profile": (Profile, "A file in `profiles/data/`, or an entry of `mode_gate.profiles`."),
    "The short form": (ShortForm, "It also takes `mode`, and `redaction` for `seam_redaction`."),
    "The policy file": (PolicyFile, "[Rolling out](rollout.md) says where it goes."),
}


def page():
    return "\n".join([_OPENING, "## Commands\n", *_commands(), "## Configuration\n", *_blocks()])


def _commands():
    group = typer.main.get_command(app)
    commands = {name: group.get_command(None, name) for name in COMMANDS}
    uses = Counter(_option(it) for command in commands.values() for it in command.params)
    shared = [it for it, count in uses.items() if count > 2 and it[0].startswith("`-")]
    yield _table(["Shared option", "Meaning"], shared)
    for name, command in commands.items():
        options = list(map(_option, command.params))
        arguments = [written.strip("`") for written, _ in options if not written.startswith("`-")]
        yield f"### `{' '.join(['seamgate', name, *arguments])}`\n"
        yield inspect.cleandoc(command.help) + "\n"
        if own := [it for it in options if it not in shared]:
            yield _table(["Option", "Meaning"], own)
        if taken := [written.split()[0].strip("`") for written, _ in set(options) & set(shared)]:
            yield f"Shared options: {_listed(sorted(taken))}.\n"


def _option(option):
    if option.param_type_name == "argument":
        return f"`{option.metavar or option.name.upper()}`", option.help
    value = "" if option.is_flag else f" {option.metavar or option.name.upper()}"
    return f"`{', '.join(option.opts)}{value}`", option.help


def _blocks():
    blocks = {}
    for section, types in TYPES.items():
        for model in dict.fromkeys(types.values()):
            first, *others = (kind for kind in types if types[kind] is model)
            also = f" It is also called {_listed(others)}." if others else ""
            blocks[f"`{section}.{first}`"] = model, f"{summary(section, first)}.{also}"
    blocks |= _OTHER_BLOCKS
    titles = {model: title for title, (model, _) in blocks.items()}
    for title, (model, about) in blocks.items():
        rows, ignored, refused = [], [], []
        _walk(model, "", titles, rows, ignored, refused)
        yield f"### {title}\n"
        yield from [f"{about}\n"] * bool(about)
        yield _table(["Key", "Default", "Meaning"], rows)
        if ignored:
            yield f"Accepted with a note, since they have no effect: {_listed(ignored)}.\n"
        if refused:
            yield f"Refused, with what to do instead: {_listed(refused)}.\n"


def _walk(model, above, titles, rows, ignored, refused):
    described = docstrings(model)
    refused += [above + key for key in getattr(model, "UNSUPPORTED", ())]
    for name, field in model.model_fields.items():
        key, meaning = above + (field.alias or name), described.get(name, "")
        inner, step = _model_in(field.annotation)
        if any(isinstance(it, IgnoredKey) for it in field.metadata):
            ignored.append(key)
        elif inner in titles:
            anchor = "".join(it for it in titles[inner].lower() if it not in "`.").replace(" ", "-")
            rows.append((f"`{key}{step}`", "", f"{meaning} See [{titles[inner]}](#{anchor})."))
        elif inner:
            rows += [(f"`{key}{step}`", "", meaning)] * bool(meaning)
            _walk(inner, f"{key}{step}.", titles, rows, ignored, refused)
        else:
            choices = [it for it in _choices(field.annotation) if it and it not in meaning]
            meaning += f" One of {_listed(choices)}." * (len(choices) > 1)
            rows.append((f"`{key}`", _default(field), meaning))


def _model_in(annotation):
    """The block that a key holds, and how a key goes on to it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, ""
    step = {dict: ".NAME", Mapping: ".NAME", tuple: "[]"}.get(get_origin(annotation), "")
    for inner, further in map(_model_in, get_args(annotation)):
        if inner:
            return inner, step + further
    return None, ""


def _choices(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [it.value for it in annotation]
    if get_origin(annotation) is Literal:
        return [it for it in get_args(annotation) if isinstance(it, str)]
    return [choice for it in get_args(annotation) for choice in _choices(it)]


def _default(field):
    value = field.default
    if field.is_required():
        return "Required"
    if value is PydanticUndefined or value in (None, (), ""):
        return ""
    if get_args(Duration)[1] in field.metadata:
        return f"`{value / 86400:g}d`" if value >= 86400 else f"`{value:g}s`"
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    return f"`{value if isinstance(value, str) else json.dumps(value, default=list)}`"


def _listed(words):
    return ", ".join(f"`{word}`" for word in words)


def _table(headings, rows):
    cells = ([" ".join((it or "").replace("|", "\\|").split()) for it in row] for row in rows)
    lines = (headings, ["---"] * len(headings), *cells)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
