"""A transcript on standard output."""

import re
import sys
import time
from collections.abc import Iterator
from itertools import islice

from seamgate.cli.terminal import (
    counted,
    harmless,
    json_line,
    moment,
    one_line,
    painter,
    progress,
    size,
)
from seamgate.cli.transcript.entries import ConversationView, RecordView, TranscriptEntry
from seamgate.cli.transcript.reader import Held, Transcript
from seamgate.otlp.tree import envelope_tree, record_tree
from seamgate.processors.redaction.mask import MARKER, OPENING

_MARKERS, _OPENING = re.compile(MARKER), OPENING.decode()
_COLOURS = {"user": "green", "assistant": "cyan", "call": "magenta", "result": "magenta"}
_AROUND, _AT_ONCE = 40, 32


def print_text(transcript: Transcript, *, full: bool, local_too: bool = False) -> None:
    page, view = _Page(), (RecordView if full else ConversationView)(transcript.outlook.profile)
    page.open(transcript)
    entries = view.entries(_records(transcript, local_too))
    while some := [line for entry in islice(entries, _AT_ONCE) for line in page.lines(entry)]:
        sys.stdout.write("".join(some))
    if folded := view.folded():
        print(f"\n{page.paint(f'{one_line(folded)} --full prints every byte.', 'blue')}")
    page.close(transcript, local_too)


def print_redactions(transcript: Transcript, *, local_too: bool) -> None:
    """Each redaction with the text around it, where it first appears."""
    page, seen = _Page(), set[str]()
    page.open(transcript)
    print()
    for entry in RecordView(transcript.outlook.profile).entries(_records(transcript, local_too)):
        text = "\n".join([entry.context, *(it.text for it in entry.blocks), entry.details])
        for marker in _MARKERS.finditer(text):
            # A line ends in the same way inside JSON.
            before = re.split(r"\n|\\+n", text[max(marker.start() - _AROUND, 0) : marker.start()])
            after = re.split(r"\n|\\+n", text[marker.end() : marker.end() + _AROUND])
            if (line := f"{before[-1]}{marker[0]}{after[0]}") not in seen:
                seen.add(line)
                print(page.paint(f"#{entry.number:<7}", "dim"), page.marked(one_line(line)))
    page.close(transcript, local_too)


def print_document(transcript: Transcript, *, local_too: bool) -> None:
    """One JSON document, written as it is read, with each record on a line."""
    comma = ""
    sys.stdout.write(f'{json_line(transcript.session)[:-1]},"records":[')
    for held in _records(transcript, local_too):
        for exporters, record in held.forms:
            about = {
                "number": held.number,
                "signal": held.signal,
                "seq": held.seq,
                "would_leave": held.covered and transcript.outlook.is_sending,
                "exporters": exporters,
            }
            tree = record_tree(record.data, held.signal) | envelope_tree(
                record.envelope, held.signal
            )
            found = {"findings": record.findings or {}}
            sys.stdout.write(f"{comma}\n{json_line(about | tree | found)}")
            comma = ","
    totals = {
        "would_release": transcript.would_release,
        "stay_local": transcript.local + transcript.covered - transcript.would_release,
        "behind_gap": transcript.behind_gap,
        "withheld": transcript.withheld,
        "findings": transcript.findings,
    }
    print(f"\n],{json_line(totals)[1:]}", flush=True)


def _records(transcript: Transcript, local_too: bool) -> Iterator[Held]:
    return progress(transcript.records(local_too=local_too), transcript.session.held)


class _Page:
    def __init__(self) -> None:
        self.paint = painter()
        self._day = ""

    def open(self, transcript: Transcript) -> None:
        session = transcript.session
        held = f"{counted(session.held)} held, {size(session.held_bytes)}"
        print(f"{self.paint(f'Session {one_line(session.name)}', 'bold')}: {held}")
        if about := " in ".join(filter(None, (transcript.outlook.profile.title, session.project))):
            print(self.marked(one_line(about), "dim"))

    def close(self, transcript: Transcript, local_too: bool) -> None:
        print(f"\n{self.paint(transcript.headline(), 'bold')}")
        for note in transcript.notes(hint="" if local_too else " --all shows them too."):
            print(one_line(note))
        sys.stdout.flush()

    def lines(self, entry: TranscriptEntry) -> Iterator[str]:
        """Record text is always indented or behind a heading, so it cannot pass for one."""
        day, clock = moment(entry.time).split()
        if entry.context or day != self._day:
            self._day, zone = day, time.strftime("%Z", time.localtime(entry.time))
            yield f"\n{self.marked(f'{day} {zone}  {one_line(entry.context)}'.rstrip(), 'dim')}\n"
        yield self.paint(f"#{entry.number:<7} {clock}  ", "dim")
        yield self.marked(one_line(entry.heading), f"bold {_COLOURS.get(entry.role, '')}")
        if not entry.covered:
            yield self.paint("  (stays local)", "blue")
        if entry.only_for:
            yield self.paint(f"  (as {one_line(', '.join(entry.only_for))} gets it)", "blue")
        gutter = f"\n  {self.paint('│', 'dim')} "
        for block in entry.blocks:
            if block.label:
                yield f"\n  {self.marked(one_line(block.label), 'italic')}"
            text = self.marked(harmless(block.text).removesuffix("\n"))
            yield gutter + text.replace("\n", gutter)
        if entry.details:
            yield f"\n  {self.marked(one_line(entry.details), 'dim')}"
        yield "\n"

    def marked(self, text: str, style: str = "") -> str:
        if _OPENING not in text:
            return self.paint(text, style)
        parts, start = [], 0
        for marker in _MARKERS.finditer(text):
            parts.append(self.paint(text[start : marker.start()], style))
            parts.append(self.paint(marker[0], "bold black on yellow"))
            start = marker.end()
        return "".join([*parts, self.paint(text[start:], style)])
