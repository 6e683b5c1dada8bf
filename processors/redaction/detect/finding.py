"""What a rule reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A span that a rule wants hidden, as byte offsets into the text."""

    start: int
    end: int
    rule: str
