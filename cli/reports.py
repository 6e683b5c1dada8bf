"""The forms that a command's report takes."""

import msgspec

from seamgate.cli.terminal import harmless


def print_json(report: object, *, indent: int = 2) -> None:
    """With no indent, on one line. The escapes that make it harmless are JSON's own."""
    print(harmless(msgspec.json.format(msgspec.json.encode(report), indent=indent or -1).decode()))
