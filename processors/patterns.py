"""Users' patterns: RE2, as in the Collector, so matching takes linear time, and names with `*`."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from seamgate.detect.patterns import compile_pattern

__all__ = ["Pattern", "compile_pattern", "globs"]


def globs(patterns: Iterable[str], ending: str = "") -> re.Pattern[str]:
    """Any of these, in which `*` matches anything. With none, everything matches."""
    choices = [".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns]
    return re.compile(f"(?:{'|'.join(choices or ['.*'])}){ending}", re.DOTALL)


def _checked(pattern: str) -> str:
    if not pattern:
        raise ValueError("is empty. Give an RE2 pattern")
    compile_pattern(pattern)
    return pattern


Pattern = Annotated[str, AfterValidator(_checked)]
