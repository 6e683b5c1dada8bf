"""An agent's settings, read as the agent would read them, and where they make it send records."""

import glob
import json
import plistlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import accumulate, product, takewhile, zip_longest
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import tomli  # Unlike tomllib, it reads TOML 1.1, as agents do.
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from seamgate.profiles.launch import SIGNALS, Condition, ExportPath, SettingsFiles
from seamgate.settings.errors import SetupError

ENVIRONMENT, COMMAND_LINE = "the environment", "the command line"
_PATH_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_JSON_STRING = r'(?s)("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_JSON_STRING + r"|//[^\n]*|/\*.*?\*/")
_TRAILING_COMMA = re.compile(_JSON_STRING + r"|,(?=\s*[]}])")
_ASSIGNMENT = re.compile(
    r"""(?m)^[ \t]*(?:export\s+)?(\w+)[ \t]*[=:][ \t]*(?:(["'`])(.*?)\2|([^#\n]*))"""
)
_REFERENCE = re.compile(r"(?:process\.env\.|\$\{?)(\w+)")
_LONGEST_NAME = 255


@dataclass(frozen=True, slots=True)
class SettingValue:
    text: str
    key: str = ""
    source: str = ""
    """A file, the environment or the command line. It is empty for a default."""
    locked: bool = False

    @property
    def place(self) -> str:
        is_variable = self.source == ENVIRONMENT or self.source.endswith(".env")
        key = self.key.removeprefix("env.") if is_variable else self.key
        return f"{key} in {self.source}" if self.source else "its default"


class AgentSettings:
    """The value in force for each key."""

    def __init__(
        self,
        files: Sequence[SettingsFiles],
        defaults: Mapping[str, str],
        arguments: Sequence[str] | None,
        environment: Mapping[str, str],
    ) -> None:
        """Without `arguments`, it reads the files of every command that might be given."""
        self._values: dict[str, SettingValue] = {}
        self._tables: set[str] = set()
        self._environment = environment
        self.unparsed: dict[Path, str] = {}
        """The error for each file that did not parse. The agent may read it more leniently."""
        self.apply(defaults, "")
        for beats_environment in (False, True):
            for group in (it for it in files if it.beats_environment is beats_environment):
                paths = list(_existing(group.paths, arguments, environment))
                for path in paths[-1:] if group.last_only else paths:
                    self._apply_file(path, group.locked)
            if not beats_environment:
                self.apply({"env": environment}, ENVIRONMENT)
        self.apply(dict(flag_values(arguments or ())), COMMAND_LINE)

    def apply(self, document: object, source: str, locked: Sequence[str] = ()) -> None:
        """Lay `document` over what is there, but for the values that are locked."""
        for key, text in flatten(document):
            is_locked = any(fnmatchcase(key, pattern) for pattern in locked)
            # A value takes the place of a whole table, too.
            members = (
                [it for it in self._values if it.startswith(f"{key}.")]
                if key in self._tables
                else []
            )
            for covered in (key, *members):
                if covered in self._values and (is_locked or not self._values[covered].locked):
                    del self._values[covered]
            self._tables.update(accumulate(key.split(".")[:-1], "{}.{}".format))
            if source != ENVIRONMENT and (reference := _REFERENCE.match(text)):
                text = self._environment.get(reference[1], text)
            self._values.setdefault(key, SettingValue(text, key, source, is_locked))

    def find(self, patterns: Sequence[str]) -> list[SettingValue]:
        """The values of the first pattern that has any. Locked ones go before all others."""
        found = [[self._values[key] for key in self._keys(pattern)] for pattern in patterns]
        locked = ([value for value in values if value.locked] for values in found)
        return next(filter(None, (*locked, *found)), [])

    def agrees_with(self, document: object) -> bool:
        """Whether laying `document` over these settings would change nothing."""
        unset = SettingValue("")
        pairs = flatten(document)
        return not self.unparsed and all(self._values.get(k, unset).text == it for k, it in pairs)

    def holds(self, conditions: Sequence[Condition]) -> bool:
        return all(
            any(re.fullmatch(it.matches, value.text, re.I | re.S) for value in self.find(it.keys))
            != it.negate
            for it in conditions
        )

    def destinations(self, exports: Sequence[ExportPath]) -> list[SettingValue]:
        """Each place that records go to, with the setting that is the cause."""
        found = []
        for export in (it for template in exports for it in _for_each_signal(template)):
            if self.holds(export.when):
                named = [value for value in self.find(export.to) if value.text]
                found += named or ([self._default(export)] if export.default else [])
        return list(dict.fromkeys(found))

    def _apply_file(self, path: Path, locked: Sequence[str]) -> None:
        try:
            self.apply(read_file(path), str(path), locked)
        except PermissionError:  # The agent cannot read it either.
            pass
        except SetupError as error:
            if locked:
                raise
            self.unparsed[path] = str(error)

    def _keys(self, pattern: str) -> list[str]:
        if glob.escape(pattern) == pattern:
            return [pattern] if pattern in self._values else []
        return [key for key in self._values if fnmatchcase(key, pattern)]

    def _default(self, export: ExportPath) -> SettingValue:
        causes = [value for it in export.when if not it.negate for value in self.find(it.keys)]
        cause = causes[-1] if causes else SettingValue("")
        return SettingValue(export.default, cause.key, cause.source, cause.locked)


def _for_each_signal(export: ExportPath) -> Iterator[ExportPath]:
    template = export.model_dump_json()
    for text in dict.fromkeys(
        template.replace("{SIGNAL}", it.upper()).replace("{Signal}", it.title()) for it in SIGNALS
    ):
        yield ExportPath.model_validate_json(text)


def flag_values(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option, with what may be its value. One that has none is "true"."""
    words = list(takewhile("--".__ne__, arguments))
    for word, after in zip_longest(words, words[1:], fillvalue="-"):
        if word.startswith("-"):
            flag, equals, value = word.partition("=")
            yield flag, value if equals else "true" if after.startswith("-") else after


def expand_path(
    template: str, arguments: Sequence[str] | None, environment: Mapping[str, str]
) -> list[str]:
    """The glob patterns that a profile's path stands for."""

    def choices(placeholder: str) -> list[str]:
        given = list(flag_values(arguments or ()))
        if placeholder == "argument" and arguments is None:
            return ["*"]
        if placeholder == "argument":
            words = [*(arguments or ()), *(value for _, value in given)]
            found = [it for it in words if len(it) < _LONGEST_NAME and Path(it).name == it]
        elif placeholder == "parents":
            found = [str(it) for it in reversed((Path.cwd(), *Path.cwd().parents))]
        elif placeholder.startswith("-"):
            found = [value for flag, value in given if flag == placeholder]
        else:
            name, _, default = placeholder.partition("|")
            found = [environment.get(name, "").strip() or default]
        return [glob.escape(it) for it in found]

    parts = enumerate(_PATH_PLACEHOLDER.split(template))
    patterns = map("".join, product(*(choices(it) if at % 2 else [it] for at, it in parts)))
    home = glob.escape(environment.get("HOME") or str(Path.home()))
    return [home + it[1:] if it.startswith("~") else it for it in patterns]


def _existing(
    templates: Sequence[str], arguments: Sequence[str] | None, environment: Mapping[str, str]
) -> Iterator[Path]:
    for template in templates:
        for pattern in expand_path(template, arguments, environment):
            paths = map(Path, sorted(glob.glob(pattern)))  # noqa: PTH207, the pattern is absolute
            yield from (path.absolute() for path in paths if path.is_file())


def read_file(path: Path, suffix: str = "") -> Any:
    raw, suffix = path.read_bytes(), suffix or path.suffix
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = re.sub(r"\r\n?", "\n", raw.decode(encoding, "replace"))
    try:
        if path.name.endswith(".env"):
            found = _ASSIGNMENT.findall(text)
            return {"env": {name: (quoted or bare).strip() for name, _, quoted, bare in found}}
        if suffix == ".json":
            return parse_json(text)
        if suffix == ".plist":
            return plistlib.loads(raw)
        return tomli.loads(text) if suffix == ".toml" else YAML().load(text)
    except (ValueError, YAMLError, ExpatError, RecursionError):
        # The parser's own message may quote the file, which may hold a token.
        cause = "cannot be parsed, so there is no telling where it sends records. Fix it."
        raise SetupError(f"{path} {cause}") from None


def parse_json(text: str) -> Any:
    """Comments and trailing commas are allowed, as they are in most agents' settings."""
    for extra in (_COMMENT, _TRAILING_COMMA):  # A comment may stand after such a comma.
        text = extra.sub(r"\1", text)
    return json.loads(text.strip() or "{}")


def flatten(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each key of a document, with its value as text."""
    if isinstance(value, Mapping):
        for name, member in value.items():
            yield from flatten(member, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list):
        # A file may be a list of rows, each of which is known by its id and by its name.
        for row in (it for it in value if isinstance(it, Mapping) and not key):
            for name in filter(None, (row.get("id"), row.get("name"))):
                yield from flatten(row, str(name))
            for inner in (it for it in row.values() if isinstance(it, list)):  # Inserts and groups
                yield from flatten(inner)
    elif value is not None:
        yield key, str(value)
