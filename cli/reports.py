"""What the commands that look into a spool share: JSON, colour, progress and questions."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import msgspec
import typer
from rich.style import Style

from seamgate.cli.terminal import console, harmless

T = TypeVar("T")
Paint = Callable[[str, str], str]
"""Gives harmless text a style, such as `bold`."""


def print_json(report: object) -> None:
    print(harmless(msgspec.json.format(msgspec.json.encode(report)).decode()), flush=True)


def json_line(report: object) -> str:
    """The escapes that make it harmless are JSON's own."""
    return harmless(msgspec.json.encode(report).decode())


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")


def painter() -> Paint:
    """Plain strings are far quicker to print than `rich` text. NO_COLOR leaves no style at all."""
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
    sys.stdout.flush()
    if not typer.confirm(question, err=True):
        print("Nothing was changed.", file=sys.stderr)
        raise typer.Exit(1)
