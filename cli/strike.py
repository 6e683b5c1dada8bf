"""`seamgate strike`."""

import codecs
import getpass
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import structs

from seamgate.cli.access import Access, SessionId
from seamgate.cli.options import AsJson, Configs, Sets
from seamgate.cli.terminal import counted, one_line, print_json, working
from seamgate.settings.errors import SetupError

if TYPE_CHECKING:
    from seamgate.service.memory.strike import Struck

# Typer's own message about a surplus argument would quote it.
CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}

Records = Annotated[
    list[str] | None,
    typer.Option(
        "--record",
        metavar="NUMBER",
        help="Remove this held record, by its number in `show`, and read no texts. Repeatable.",
    ),
]


def command(
    context: typer.Context,
    session_id: SessionId,
    configs: Configs = None,
    sets: Sets = None,
    records: Records = None,
    as_json: AsJson = False,
) -> None:
    """Remove texts from all of a session, on disk and in what arrives later.

    It reads the texts from standard input, one on each line, and a terminal does not show them.
    Letter case does not matter. What has been sent stays sent.
    """
    if context.args:
        raise SetupError(
            "strike takes one session and its own options. Give texts on standard input, since "
            "arguments are kept in the shell's history and shown to other users."
        )
    access = Access(configs, sets)
    session = access.session(session_id, stored=False)
    numbers = [each.strip() for given in records or () for each in given.split(",")]
    lines = [] if numbers else list(_typed()) if sys.stdin.isatty() else _piped()
    texts = {number: text for number, line in enumerate(lines, 1) if (text := line.strip())}
    if not texts and not numbers:
        raise SetupError("Nothing to strike. Give texts on standard input, or --record NUMBER.")
    with working("Striking"), access.admin() as admin:
        struck = admin.strike(session.key, [*texts.values()], numbers)
    struck.not_found = [list(texts)[index] for index in struck.not_found]
    if as_json:
        print_json({"session_id": session.session_id} | structs.asdict(struck))
    else:
        print(*describe_strike(struck, len(texts), one_line(session.name)), sep="\n")


def _typed() -> Iterator[str]:
    print("Enter each text on a line of its own, then an empty line.", file=sys.stderr)
    with suppress(EOFError):
        while line := getpass.getpass("Text (not shown): "):
            yield line


def _piped() -> list[str]:
    data = sys.stdin.buffer.read()
    # Windows PowerShell saves text as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SetupError("Standard input is not UTF-8. Save the texts as UTF-8, and try again.")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return [line.removeprefix("\ufeff") for line in lines]


def describe_strike(struck: "Struck", texts: int, name: str) -> Iterator[str]:
    if texts:
        yield (
            f"Struck {counted(texts, 'text')} from {name}: {counted(struck.occurrences, 'place')} "
            "in its stored records, and wherever the session sends any of them again."
        )
    else:
        yield f"Removed {counted(struck.removed)} from {name}. A resend will not bring any back."
        yield "Agents repeat text in other records. To remove every copy, strike the text itself."
    if struck.not_found:
        lines = ", ".join(map(str, struck.not_found))
        yield f"No stored record held the text on line {lines}. Check it against `seamgate show`."
    if struck.emptied:
        yield (
            f"Kept {counted(struck.emptied)} with no content, to mark a consent or a run's start."
        )
    if struck.sent:
        yield f"This does not reach {counted(struck.sent)} that had already been sent."
    if struck.in_flight:
        yield f"Nor does it reach {counted(struck.in_flight)} already on the way to the upstream."
