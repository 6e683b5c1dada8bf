"""Files and flags as plain values: YAML within limits, and the layers that are merged."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from seamgate.service.config.problems import MAPPING, Key, Problem
from seamgate.settings.errors import SetupError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32

_TOO_DEEP = f"nests more than {MAX_DEPTH} levels deep, or contains itself"
# The harness's documentation writes this, though YAML lets no value start with a backtick.
_JS_TEMPLATE = re.compile(r"(?<=!!js )`[^`\n]*`")
_EMPTY_LAST_DOCUMENT = re.compile(r"(?<=\n)---\s*\Z")
_QUOTED = re.compile(r""" ?(['"])((?:\\.|.)*?)\1""")
_CURLY_QUOTED = re.compile("[\u2018\u201c\u201e].*[\u2019\u201c\u201d]")
_SYNTAX = re.compile(r".|\\t|<[a-z ]+>")

Layer = tuple[str, dict[str, Any]]
"""What a problem calls a source, and what that source says."""


@dataclass(frozen=True, slots=True)
class Unusable:
    """A value such as one tagged `!!js`. It is a problem only once something reads it."""

    cause: str


class Allowance:
    """Bounds what a few bytes can grow into, through aliases or references."""

    _left = 4 * MAX_BYTES

    def spend(self, key: Key, value: object = None) -> None:
        self._left -= 100 + (len(value) if isinstance(value, str) else 0)
        if self._left < 0:
            raise Problem(key[:1], "grows too large, counting what aliases and references give")
        if len(key) > MAX_DEPTH:
            raise Problem(key[:3], _TOO_DEEP)


def layers(configs: Sequence[str], upstream: str | None, sets: Sequence[str]) -> Iterator[Layer]:
    """In the order in which they are merged."""
    for config in configs:
        # An inline document may hold a secret, and a URL a password.
        name = re.sub(r"(?s)^(yaml|https?):.*", r"--config \1:…", config).removeprefix("file:")
        with blaming(name):
            yield name, _config(config)
    if upstream is not None:
        yield "--upstream", {"exporter": {"url": upstream}}
    for assignment in sets:
        name, equals, text = assignment.partition("=")
        parts = name.strip().split("::" if "::" in name else ".")
        with blaming("--set"):
            if not equals or not all(parts):
                raise Problem((), "takes KEY=VALUE, such as processors.batch.timeout=1s")
            yield "--set", _nest(parts, parse(text, tuple(parts)))


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """A source that cannot be read ends the run."""
    try:
        yield
    except Problem as problem:
        raise SetupError(problem.line(source)) from None


def merge(base: Any, over: Any, *, erase: bool = False) -> Any:
    """Mappings merge and all else is replaced. Only with `erase` does null replace a mapping."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: merge(base.get(name), it, erase=erase) for name, it in over.items()}
    return base if isinstance(base, dict) and over is None and not erase else over


def _config(config: str) -> dict[str, Any]:
    match config.partition(":"):
        case "yaml", ":", text:
            given = _unwrap(parse(text))
            return reduce(merge, (_nest(name.split("::"), it) for name, it in given.items()), {})
        case "env", ":", name:
            if not name.isidentifier() or not name.isascii() or name not in os.environ:
                raise Problem((), "names an environment variable that is not set")
            return _unwrap(parse(os.environ[name]))
        case "http" | "https", ":", _:
            raise Problem((), "is not supported. Download the file, and give its path")
    return _unwrap(parse(read_text(config.removeprefix("file:"))))


def _nest(parts: list[str], value: Any) -> dict[str, Any]:
    if len(parts) > 16:
        raise Problem(tuple(parts[:3]), "nests too deep")
    return {parts[0]: _nest(parts[1:], value) if parts[1:] else value}


def _unwrap(document: Any) -> dict[str, Any]:
    """The configuration in a document, which may be a harness's plugin, or its list of them."""
    if isinstance(document, list):
        found = [it for it in document if isinstance(it, dict)]
        if len(found) > 1:
            found = [it for it in found if "telemetry-otel" in f"{it.get('id')} {it.get('name')}"]
        if len(found) != 1 or "config" not in found[0]:
            raise Problem((), "is a list, so it must have one telemetry-otel entry, with a config")
        [document] = found
    if isinstance(document, dict) and "config" in document:
        for key, value in document.items():
            if key == "disabled" and value is not False:
                cause = "is not supported. Remove it, and set mode: DISABLED in config"
                raise Problem((key,), cause)
            if key not in ("id", "name", "config", "disabled"):
                raise Problem((key,), "is not a known key of the entry. Settings go under config")
        document = document["config"]
    if not isinstance(document, dict):
        cause = "is empty" if document is None else MAPPING
        raise Problem((), f"{cause}. Give it the Collector's sections, or mode and exporter.url")
    return document


def read_text(path: str) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Problem((), "is larger than 1 MiB")
        # YAML and JSON tell their encodings apart in the same way.
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Problem((), f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Problem((), f"is not UTF-8 text on line {line}. Save it as UTF-8") from None
    except (ValueError, RuntimeError):
        raise Problem((), "is not a valid path") from None


def parse(text: str, at: Key = ()) -> Any:
    """Keys stay text, as they were written. So do dates."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Builder  # type: ignore[assignment]
    yaml.max_depth = 2 * MAX_DEPTH
    try:
        quoted = _JS_TEMPLATE.sub(lambda template: json.dumps(template[0]), text)
        root = yaml.compose(_EMPTY_LAST_DOCUMENT.sub("", quoted))
    except MarkedYAMLError as error:
        raise Problem(at, _syntax_error(error, text)) from None
    except (YAMLError, ValueError, OverflowError, AssertionError):
        cause = "is not valid YAML: it has a character, escape or directive that is not allowed"
        raise Problem(at, cause) from None
    return _Builder(yaml).value(root, at) if root else None


def _syntax_error(error: MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark
    if "max_depth" in error.problem:
        return _TOO_DEEP
    if "another document" in error.problem:
        return f"has a second YAML document, from line {mark.line + 1}. Give each its own --config"
    # The library's own message shows the line, and quotes names from it.
    cause = _QUOTED.sub(lambda it: it[0] if _SYNTAX.fullmatch(it[2]) else "", error.problem)
    so_far = text[: mark.index].rpartition("\n")[2]
    if "\\t" in cause:
        cause += ". Indent with spaces, not tabs"
    elif "!!js " in so_far:
        cause += ". JavaScript (!!js) is not run. Write ${env:NAME} or ${env:NAME:-default}"
    elif re.search("[\u2018\u201c]", so_far):
        cause += ". That line has curly quotes. Type straight ones"
    elif text[mark.index - 1 : mark.index + 1] == "${":
        cause += ". Inside {…} or […], put a value that has a ${…} in quotes"
    elif (pasted := text.find("\xa0", 0, mark.index)) >= 0:
        line = text.count("\n", 0, pasted) + 1
        cause += f". Line {line} has a no-break space, which YAML does not take for a space"
    return f"is not valid YAML at line {mark.line + 1}, column {mark.column + 1}: {cause}"


class _Builder(Composer):
    """Makes nodes of the text, and values of the nodes, each within an allowance."""

    def __init__(self, loader: YAML) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._allowance = Allowance()

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._allowance.spend(())  # Parsing on to the end of a dense file would take ten seconds.
        return super().compose_node(parent, index)

    def value(self, node: Node, key: Key) -> Any:
        self._allowance.spend(key, node.value)
        match node, str(node.tag).removeprefix("tag:yaml.org,2002:"):
            case MappingNode(), "map":
                return self._mapping(node, key)
            case SequenceNode(), "seq":
                return [self.value(item, (*key, index)) for index, item in enumerate(node.value)]
            case ScalarNode(style=None), "str" if _CURLY_QUOTED.fullmatch(node.value):
                # Taken as text, they would make a rule that never fires, or a wrong token.
                return Unusable("is in curly quotes, which YAML takes for text. Type straight ones")
            case ScalarNode(), "str" | "timestamp" | "value" | "merge":
                return node.value
            case ScalarNode(), "null" | "bool" | "int" | "float":
                # What is too large to be a number, or is none, stays text.
                try:
                    value = self.loader.constructor.construct_object(node)
                except (ValueError, LookupError, OverflowError):
                    return node.value
                return node.value if isinstance(value, int) and value.bit_length() > 63 else value
            case _, "js":
                name = re.search(r"process\.env\.(\w+)", str(node.value))
                reference = f"${{env:{name[1] if name else 'NAME'}}}"
                return Unusable(
                    f'is JavaScript (!!js), which is not run. Write "{reference}" for a variable, '
                    "alone or within other text, and ${env:NAME:-default} to give it a default"
                )
        return Unusable("has a YAML tag, which is not supported. Quote a value that starts with !")

    def _mapping(self, node: Node, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name_node, ScalarNode):
                raise Problem(key, f"has a key that is not text, on line {line}")
            if name.startswith("\xa0"):
                raise Problem(key, f"is indented with no-break spaces on line {line}. Type spaces")
            if name in lines:
                cause = f"is a duplicate key, on lines {lines[name]} and {line}. Keep one"
                raise Problem((*key, name), cause)
            self._allowance.spend(key, name)
            lines[name], own[name] = line, self.value(value_node, (*key, name))

        inherited = own.pop("<<", [])
        for parent in inherited if isinstance(inherited, list) else [inherited]:
            if not isinstance(parent, dict):
                raise Problem((*key, "<<"), "must be a mapping, or a list of mappings")
            own = parent | own
        return own
