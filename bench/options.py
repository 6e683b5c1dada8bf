"""What every section is given, and what it gives back."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.text import Writer
from bench.transcripts import Event, replayed, short_sessions

Row = dict[str, str]
"""One line of a section's table, by column."""


@dataclass(frozen=True)
class Options:
    scale: float
    capture: Path | None
    alone: bool
    only: str
    pause: float
    sets: list[str]

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def events(self, writer: Writer) -> Iterator[Event]:
        return replayed(self.capture, writer) if self.capture else short_sessions(writer)
