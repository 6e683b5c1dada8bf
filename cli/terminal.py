"""How commands speak to a person: figures, colour, questions, and record text that stays text."""

import io
import os
import re
import stat
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, TypeVar

import msgspec

from seamgate.processors.redaction.mask import MARKER

if TYPE_CHECKING:  # Slow imports wait until they are needed, since each agent's shim loads this.
    from rich.console import Console
    from rich.text import Text

T = TypeVar("T")
Paint = Callable[[str, str], str]
"""Gives harmless text a style, such as `bold`."""

_SIZES = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"))
_SPANS = ((86_400, "d"), (3_600, "h"), (60, "min"))
# Controls but tab and newline, line separators, marks that reorder text, and lone surrogates.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def harmless(text: str) -> str:
    """The text with each character that could drive a terminal spelled as an escape."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def highlighted(text: str) -> "Text":
    """Harmless text whose redaction markers stand out."""
    from rich.text import Text

    shown = Text(harmless(text))
    shown.highlight_regex(MARKER, "bold black on yellow")
    return shown


def console(*, stderr: bool = False) -> "Console":
    """A console that honours NO_COLOR, and reads no markup or emoji codes in what it prints."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        # A record may hold any character, whatever the locale can spell.
        stream.reconfigure(errors="backslashreplace")
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def echo(text: str) -> None:
    """Print record text, however long: harmless, and highlighted on a terminal."""
    out = console()
    if out.color_system is None or out.no_color:
        print(harmless(text))
    else:
        out.print(highlighted(text))


def print_json(report: object) -> None:
    print(harmless(msgspec.json.format(msgspec.json.encode(report)).decode()), flush=True)


def json_line(report: object) -> str:
    """The escapes that make it harmless are JSON's own."""
    return harmless(msgspec.json.encode(report).decode())


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")


def painter() -> Paint:
    """Plain strings are far quicker to print than `rich` text. NO_COLOR leaves no style at all."""
    from rich.style import Style

    out = console()
    if out.color_system is None or out.no_color or out.legacy_windows:
        return lambda text, style: text
    return lambda text, style: Style.parse(style).render(text)


def working(message: str) -> AbstractContextManager[object]:
    """Shows on a terminal that something is under way. Print nothing inside it."""
    return console(stderr=True).status(message) if sys.stderr.isatty() else nullcontext()


def progress(items: Iterator[T], total: int | None) -> Iterator[T]:
    """Shows on a terminal how far a report has got, when that goes to a file and is not seen."""
    if not sys.stderr.isatty() or not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        yield from items
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, description="Writing")


def confirm(question: str) -> None:
    import typer

    sys.stdout.flush()
    if not typer.confirm(question, err=True):
        print("Nothing was changed.", file=sys.stderr)
        raise typer.Exit(1)


def counted(count: int, noun: str = "record") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by_name(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in Counter(counts).most_common())


def size(count: int) -> str:
    return next(
        (f"{count / unit:.1f} {name}" for unit, name in _SIZES if count >= unit), f"{count} B"
    )


def span(seconds: float) -> str:
    unit, name = next((each for each in _SPANS if seconds >= 2 * each[0]), (1, "s"))
    return f"{max(seconds, 0) / unit:.0f} {name}"


def moment(seconds: float) -> str:
    """In local time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
