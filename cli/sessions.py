"""`seamgate sessions`."""

import shutil
import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.cells import cell_len, set_cell_size

from seamgate.cli.access import Access
from seamgate.cli.options import AsJson, Configs, Sets
from seamgate.cli.terminal import moment, one_line, painter, print_json, span
from seamgate.service.admin.listing import StoredSession

_HEADINGS = ("Session", "Agent", "Last active", "Records")


def command(
    configs: Configs = None,
    sets: Sets = None,
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="Only those with this text, in any letter case.")
    ] = "",
    sent_too: Annotated[bool, typer.Option("--all", help="Also those that were sent.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the sessions in the spool, newest first, each with its agent, project and title."""
    access = Access(configs, sets)
    with access.admin() as admin:
        listed, _ = admin.find(search, sent_too=sent_too)
    if as_json:
        print_json(listed)
    elif listed:
        print("\n".join(_lines(listed)), flush=True)
    elif search.strip():
        print("No session has that text. Those that were sent keep none.")
    else:
        hint = "" if sent_too else " --all also lists those that were sent."
        print(f"No session has records in {one_line(str(access.spool.directory))}.{hint}")


def _lines(listed: list[StoredSession]) -> Iterator[str]:
    """An id is never cut or wrapped, as a table would, since it is there to be copied."""
    paint, rows = painter(), [_HEADINGS, *map(_row, listed)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    heading, *lines = ("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)
    room = shutil.get_terminal_size().columns - 2 if sys.stdout.isatty() else sys.maxsize
    yield paint(heading, "dim")
    for session, line in zip(listed, lines, strict=True):
        yield line
        about = ": ".join(filter(None, (session.project, session.title)))
        for text, style in (about, "bold"), (session.match, "italic"):
            if text := one_line(text):
                cut = text if cell_len(text) <= room else f"{set_cell_size(text, room - 1)}…"
                yield f"  {paint(cut, style)}"


def _row(session: StoredSession) -> tuple[str, ...]:
    counts = {
        "held": session.held,
        "queued": session.queued,
        "set aside": session.set_aside,
        "sent": session.sent,
    }
    states = [f"{count:,} {state}" for state, count in counts.items() if count]
    if session.expires:
        states[0] += f" for {span(session.expires - time.time())} more"
    if session.kept_back:
        states.append(f"{session.kept_back:,} kept back by doubt")
    active = moment(session.last_active)[:-3]
    return one_line(session.name), one_line(session.agent) or "-", active, ", ".join(states)
