"""Users' regular expressions: RE2, as in the Collector, so matching takes linear time."""

from typing import Annotated, Any

import re2
from pydantic import AfterValidator


def compile_pattern(pattern: str) -> Any:
    """Compile a pattern for matching UTF-8 bytes."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        # RE2 goes on to quote the pattern, which may spell out a secret.
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise ValueError(f"is not an RE2 pattern: {cause}") from None


def _checked(pattern: str) -> str:
    if not pattern:
        raise ValueError("is empty. Give an RE2 pattern")
    compile_pattern(pattern)
    return pattern


Pattern = Annotated[str, AfterValidator(_checked)]
