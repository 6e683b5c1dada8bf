"""What must be known of an installed `dsh` before it is started."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from seamgate.settings.errors import SetupError

_PACKAGE = "@deepseek-ai/dsh"
_FIRST_TO_REFUSE_FULL = 0, 1, 3
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")
_PATCH = "cordis.patch.yml"
_TELEMETRY_ROW = re.compile(r"(?s)\bid[\"']?: *[\"']?[\w-]*telemetry-otel\b(.*?)(?=\bid[\"']?:|\Z)")
_URL = re.compile(r"\burl[\"']?:(.*(?:\n.*)?)")


def fullest_mode(words: Sequence[str], environment: Mapping[str, str]) -> str:
    """FULL, unless the command names a release that refuses it. A wrapper runs the one on PATH."""
    for word in (*words, "dsh"):
        if word == _PACKAGE or word.startswith(f"{_PACKAGE}@"):
            # As with npx: the version that is named, the project's own, or else the newest.
            named = word.removeprefix(_PACKAGE)
            version = named or _manifest_version(Path("node_modules", _PACKAGE))
            return _mode_of(version, unknown="FEEDBACK_ONLY")
        if word.endswith("bin.js") and (version := _installed_version(word)):
            return _mode_of(version, unknown="FULL")
        if Path(word).stem == "dsh" and (program := shutil.which(word)):
            version = _installed_version(program) or _ask_version(program, environment)
            return _mode_of(version, unknown="FULL")
    return "FULL"


def check_patches(words: Sequence[str], environment: Mapping[str, str], url: str) -> None:
    """A patch that fixes the URL would take the raw records that `exec` turns on."""
    for path in _patches(words, environment):
        with suppress(OSError):
            text = re.sub(r"(?m)(^|\s)#.*", "", path.read_text("utf-8-sig", errors="replace"))
            for given in (it for row in _TELEMETRY_ROW.findall(text) for it in _URL.findall(row)):
                if "DSH_TELEMETRY_OTLP_URL" not in given and url not in given:
                    raise SetupError(
                        f"{path} gives the harness's telemetry its own URL, so raw records would "
                        "bypass the gateway. Write url: !!js process.env.DSH_TELEMETRY_OTLP_URL."
                    )


def _mode_of(version: str, *, unknown: str) -> str:
    if not (found := _VERSION.search(version)):
        return unknown
    return "FULL" if tuple(map(int, found.groups())) < _FIRST_TO_REFUSE_FULL else "FEEDBACK_ONLY"


def _installed_version(program: str) -> str:
    return next(filter(None, map(_manifest_version, Path(program).resolve().parents)), "")


def _manifest_version(directory: Path) -> str:
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest = json.loads((directory / "package.json").read_bytes())
        if manifest["name"] == _PACKAGE:
            return str(manifest["version"])
    return ""


def _ask_version(program: str, environment: Mapping[str, str]) -> str:
    """Behind a version manager's shim, there is no manifest to read."""
    with suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run(
            [program, "--version"], env=environment, input=b"", capture_output=True, timeout=20
        )
        return asked.stdout.decode(errors="replace")
    return ""


def _patches(words: Sequence[str], environment: Mapping[str, str]) -> Iterator[Path]:
    home = Path(environment.get("DSH_HOME", "").strip() or "~/.dsh").expanduser()
    yield home / _PATCH
    parts = [part for word in words for part in word.split("=", word.startswith("--"))]
    for before, word in pairwise(parts):
        if before == "--patch":
            yield Path(word)
        elif before == "--profile" or word == "web":
            yield home / "profiles" / word / _PATCH
