"""The demo's session, and the telling of what became of it."""

import random
import string
from collections.abc import Iterable
from typing import NamedTuple

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from rich import box
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from seamgate.cli.demo.stage import Stage, perform
from seamgate.cli.terminal import console, highlighted
from seamgate.client import Client, Session
from seamgate.service.status import Status


class Line(NamedTuple):
    seq: int
    event_type: str
    text: str


def _made_up(length: int, alphabet: str = string.ascii_letters + string.digits) -> str:
    return "".join(random.choices(alphabet, k=length))


_TOKEN = "ghp_" + _made_up(36)
_KEY = "sk-" + _made_up(32, "0123456789abcdef")
_PASSWORD = "Maple-" + _made_up(4, string.digits)
_PRIVATE = (_TOKEN, _KEY, _PASSWORD, "dana@larkspur.example", "dana")

_WORK = (
    ("user/message", "The deploy fails. Fix it, then tell dana@larkspur.example."),
    ("tool/call", "cat /home/dana/shop/.env"),
    (
        "tool/result",
        f"GITHUB_TOKEN={_TOKEN}\nDEEPSEEK_API_KEY={_KEY}\n"
        f"DATABASE_URL=postgres://shop:{_PASSWORD}@db/shop\nPORT=80800",
    ),
    ("assistant/message", "PORT is out of range. I set it to 8080."),
)
_FEEDBACK = "Right fix, but it should have asked before editing."
_AFTERWARDS = (
    ("user/message", "Something else: help me ask for a raise."),
    ("assistant/message", "Start with what you shipped this year."),
)

_out = console()
_WIDTH = min(_out.width, 88)


def tell() -> None:
    _say(("seamgate demo", "bold"))
    _say("A real gateway, between a scripted agent and a stand-in for your collector.")
    _say(("Starting it. The very first start compiles the rules, which takes a moment.", "dim"))
    perform(_play)
    _say("\n", ("Next", "bold"), ", with your own collector and agent:\n")
    _out.print("  seamgate exec --mode FEEDBACK_ONLY --upstream URL -- claude", style="cyan")


def _play(stage: Stage) -> None:
    with Client(f"http://{stage.address}/v1/logs", service_name="demo", delay=0.02) as client:
        session = client.session("demo")
        _say(("\nagent --raw--> ", "dim"), ("seamgate", "bold"), (" --redacted--> upstream", "dim"))
        _say((f"               FEEDBACK_ONLY on {stage.address}", "dim"))

        work = _append(session, _WORK)
        _show("1  The agent works, and meets some (made-up) secrets", work, "red")
        _stats(stage, stage.settle(len(work)), "Without feedback, nothing leaves.")

        consent = Line(session.feedback(_FEEDBACK), "feedback/record", _FEEDBACK)
        later = [consent, *_append(session, _AFTERWARDS)]
        _show("2  The user gives feedback, which is consent, and moves on", later, "blue")
        status = stage.settle(len(work) + len(later))

        received = [_line(record) for record in stage.upstream.records]
        _show("3  The upstream received the session up to the feedback", received, "green")
        found = status.findings
        _note(f"{sum(found.values())} redactions, made before anything touched the disk.")

        left = {line.seq for line in received}
        local = [line for line in (*work, *later) if line.seq not in left]
        _show("4  What came after it stayed local", local, "yellow")
        _stats(stage, status, "It waits for more feedback, or expires.")


def _append(session: Session, events: Iterable[tuple[str, str]]) -> list[Line]:
    return [Line(session.append(kind, {"text": text}), kind, text) for kind, text in events]


def _line(record: LogRecord) -> Line:
    attributes = {pair.key: pair.value for pair in record.attributes}
    text = record.body.kvlist_value.values[0].value.string_value
    return Line(attributes["event.seq"].int_value, attributes["event.type"].string_value, text)


def _show(title: str, lines: list[Line], colour: str) -> None:
    table = Table.grid(padding=(0, 1))
    table.add_column(style="dim")
    table.add_column(style="cyan", width=9)
    table.add_column(overflow="fold")
    for line in lines:
        text = highlighted(line.text)
        text.highlight_words(_PRIVATE, "bold red")
        speaker = line.event_type.removesuffix("/message").removesuffix("/record")
        table.add_row(str(line.seq), speaker.removeprefix("tool/"), text)
    heading = Text(title, "bold")
    _out.print()
    _out.print(
        Panel(table, box.ROUNDED, title=heading, title_align="left", border_style=colour),
        width=_WIDTH,
    )


def _stats(stage: Stage, status: Status, moral: str) -> None:
    _note(f"{status.held} held, {len(stage.upstream.records)} sent. {moral}")


def _note(text: str) -> None:
    _say(f"  {text}")


def _say(*parts: str | tuple[str, str]) -> None:
    _out.print(Text.assemble(*parts), width=_WIDTH, soft_wrap=False)
