"""Source code that is installed on this machine, and that nobody wrote for this corpus."""

import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path

# Tests hold real-looking passwords and keys on purpose, so they say little about false alarms.
_TEST_FOLDERS = {"test", "tests", "testdata", "idle_test"}


def _roots() -> Iterator[tuple[str, Path, str]]:
    yield "Python standard library", Path(sysconfig.get_path("stdlib")), "*.py"
    yield "Python packages", Path(sysconfig.get_path("purelib")), "*.py"
    if go := shutil.which("go"):
        yield "Go standard library", Path(go).resolve().parents[1] / "src", "*.go"
    if npm := shutil.which("npm"):
        yield "npm and its packages", Path(npm).resolve().parents[1], "*.js"
    yield "C headers", Path("/usr/include"), "*.h"


def sources() -> Iterator[tuple[str, list[Path]]]:
    """Each body of code by name, with its files."""
    for name, root, pattern in _roots():
        files = [
            path
            for path in sorted(root.rglob(pattern))
            if path.is_file()
            and not path.stem.endswith("_test")
            and {*_TEST_FOLDERS, "site-packages"}.isdisjoint(path.relative_to(root).parts)
        ]
        if files:
            yield name, files
