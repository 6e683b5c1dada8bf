"""The two answers to a held session: `seamgate feedback` shares it, and `discard` erases it."""

import sys
from typing import Annotated

import typer

from seamgate.cli.access import Access, SessionId
from seamgate.cli.options import AsJson, Configs, Sets, UpstreamFlag
from seamgate.cli.show import Full
from seamgate.cli.terminal import confirm, counted, one_line, print_json, working
from seamgate.service.admin.api import Discarded
from seamgate.settings.errors import SetupError


def feedback(
    session_id: SessionId,
    configs: Configs = None,
    sets: Sets = None,
    upstream: UpstreamFlag = None,
    full: Full = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Consent without being asked.")] = False,
) -> None:
    """Share a session: it shows what will leave, asks, and sends that now.

    Records that arrive later stay held. For an agent with a feedback event of its own, it only
    confirms what doubt kept back from that feedback.
    """
    from seamgate.cli.transcript.printing import print_text
    from seamgate.cli.transcript.reader import Transcript
    from seamgate.cli.transcript.sharing import Sharing

    access = Access(configs, sets, upstream)
    session = access.session(session_id)
    transcript = Transcript(access, session, confirming=True)
    if transcript.refusal:
        raise SetupError(transcript.refusal)
    sharing = Sharing(access, session.key)
    if not yes and not sys.stdin.isatty():
        raise SetupError(
            "There is no terminal to ask on, so nothing was released. Read the session with "
            "`seamgate show`, then consent with --yes."
        )
    print_text(transcript, full=full)
    if not (transcript.would_release or session.queued):
        return
    if transcript.would_release and not yes:
        destination = one_line(sharing.destination(transcript.approval))
        confirm(f"Send {counted(transcript.would_release)} to {destination}?")
    with working("Sending"):
        said = sharing.send(transcript.approval)
    print(one_line(said))


def discard(
    session_id: SessionId,
    configs: Configs = None,
    sets: Sets = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a session's held, queued and set-aside records from the spool's files.

    On a terminal it asks first. What has been sent stays sent.
    """
    access = Access(configs, sets)
    session = access.session(session_id, stored=False)
    name = one_line(session.name)
    if session.stored and not yes and sys.stdin.isatty():
        counts = {"held": session.held, "queued": session.queued, "set aside": session.set_aside}
        stored = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        confirm(f"Erase the records of {name} ({stored}) for good?")
    with working("Erasing"), access.admin() as admin:
        discarded = admin.discard(session.key)
    if as_json:
        late = {"on_their_way": discarded.in_flight} if discarded.in_flight else {}
        print_json({"session_id": session.session_id, "discarded": discarded.records} | late)
    else:
        print(describe_discard(discarded, name))


def describe_discard(discarded: Discarded, name: str) -> str:
    said = f"Erased {counted(discarded.records)} of {name}."
    if not discarded.in_flight:
        return said
    return f"{said} Of those, {discarded.in_flight:,} were already on their way, and may arrive."
