"""`seamgate ledger`."""

import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer
from msgspec import structs

from seamgate.cli.access import Access
from seamgate.cli.options import Configs, Sets
from seamgate.cli.terminal import (
    Paint,
    by_name,
    counted,
    json_line,
    moment,
    one_line,
    painter,
    progress,
)
from seamgate.settings.errors import SetupError
from seamgate.spool.ledger import Entry, Filter

NOUNS = {"logs": "record", "traces": "span", "metrics": "data point"}
_PAGE = 5000
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_WHEN = "A date or time, as 2027-01-31 or 2027-01-31T09:00Z, or an age, as 30m, 12h or 7d."


class AuthorityChoice(StrEnum):
    FULL = "FULL"
    FEEDBACK = "feedback"
    MANUAL = "manual"
    USAGE = "usage"


def command(
    configs: Configs = None,
    sets: Sets = None,
    session: Annotated[str, typer.Option(metavar="ID", help="A session's id, or its start.")] = "",
    exporter: Annotated[str | None, typer.Option(metavar="NAME", help="One exporter.")] = None,
    authority: Annotated[
        AuthorityChoice | None, typer.Option(case_sensitive=False, help="What allowed it to leave.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="As for --since.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Export as JSON Lines.")] = False,
) -> None:
    """List what has left, oldest first: when, where to, on whose authority, under which rules."""
    wanted = Filter(
        session=one_line(session),
        exporter=exporter and one_line(exporter),
        authority=authority and authority.value,
        since=_seconds("--since", since),
        until=_seconds("--until", until),
    )
    paint, entry = painter(), None
    for entry in progress(_entries(Access(configs, sets), wanted), None):
        print(_as_json(entry) if as_json else _as_text(entry, paint))
    if not entry and not as_json:
        print("The ledger lists no delivery" + ("." if wanted == Filter() else " that matches."))
    print(end="", flush=True)


def _entries(access: Access, wanted: Filter) -> Iterator[Entry]:
    if wanted.session:
        with access.admin() as admin:
            is_whole_id = admin.ledger(Filter(wanted.session, exactly=True), None, 1)
        wanted = structs.replace(wanted, exactly=bool(is_whole_id))
    past = None
    while True:
        with access.admin() as admin:
            page = admin.ledger(wanted, past, _PAGE)
        yield from page
        if len(page) < _PAGE:
            return
        past = page[-1].id


def _seconds(option: str, when: str | None) -> float | None:
    if when is None:
        return None
    if age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", when):
        return time.time() - float(age[1]) * _UNITS[age[2]]
    try:
        return datetime.fromisoformat(when).timestamp()
    except (ValueError, OverflowError, OSError):
        raise SetupError(f'{option} "{one_line(when)}" is not a time. {_WHEN}') from None


def _as_json(entry: Entry) -> str:
    return json_line(structs.asdict(entry) | {"at": datetime.fromtimestamp(entry.at, UTC)})


def _as_text(entry: Entry, paint: Paint) -> str:
    seqs = "" if entry.first_seq is None else f", seq {entry.first_seq} to {entry.last_seq}"
    what = f"{counted(entry.records, NOUNS[entry.signal])}{seqs}, {authority_of(entry)}"
    if entry.feedback_time and (
        entry.feedback_seq is None or entry.authority == AuthorityChoice.MANUAL
    ):
        what += f" through {moment(entry.feedback_time / 1e9)}"
    how = [
        f"to {entry.destination} ({entry.exporter})",
        f"rules {entry.rules}",
        f"sha256 {entry.digest[:16]}",
        *([f"redacted {by_name(entry.findings)}"] if entry.findings else []),
        *([f"{entry.rejected:,} of the request rejected"] if entry.rejected else []),
    ]
    whose = one_line(entry.session_id or f"({entry.signal} of no session)")
    details = paint(one_line("; ".join(how)), "dim")
    return f"{moment(entry.at)}  {paint(whose, 'bold')}  {what}\n  {details}"


def authority_of(entry: Entry) -> str:
    if entry.authority == AuthorityChoice.FULL:
        return "in FULL"
    if entry.authority == AuthorityChoice.USAGE:
        return "as usage, with no content"
    if entry.authority == AuthorityChoice.FEEDBACK and entry.feedback_seq is not None:
        return f"on feedback at seq {entry.feedback_seq}"
    return "on manual feedback" if entry.authority == AuthorityChoice.MANUAL else "on feedback"
