"""What `exec` says, on standard error, before the agent starts and after it ends."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from seamgate.cli.exec.routing import Command
from seamgate.cli.terminal import counted, harmless
from seamgate.processors.gate.config import Mode
from seamgate.profiles.launch import SIGNALS
from seamgate.service.exec_server.messages import GatewayInfo, RunStats
from seamgate.service.status import Records

_MOST_SESSIONS = 3
# Drops that are no loss: of what no consent could cover, of resends, and of earlier runs' records.
_NO_LOSS = {"ops", "no_session", "metrics_need_full_mode", "duplicate", "expired", "discarded"}
_REFUSALS = {
    "401": "no valid token",
    "404": "no pipeline for their signal",
    "413": "too large",
    "429": "the gateway was busy",
    "503": "the gateway was busy or its spool full",
}


def say(line: str) -> None:
    # Standard error may be closed, full or hung up. Nothing may stay in a buffer, to fail at exit.
    if stream := sys.stderr:
        with suppress(OSError):
            said = f"seamgate: {line}\n".encode(stream.encoding, "backslashreplace")
            os.write(stream.fileno(), said)


def opening(gateway: GatewayInfo, command: Command) -> str:
    """An agent's own messages know nothing of the gateway's mode, so this is the one to go by."""
    gate, agent, to = gateway.gate, command.agent, gateway.destination
    if gate.mode is Mode.DISABLED:
        return silenced(command, gateway.policy)
    treated = "redacted and " if gateway.has_default_rules else ""
    consent = agent.launch.consent or "`seamgate feedback`" if agent else "feedback"
    if agent and agent.self_gating:
        meaning = (
            f"{agent.title} sends nothing before {consent}. "
            f"What it then sends is {treated}sent to {to}."
        )
    elif gate.mode is Mode.FULL:
        meaning = f"Records are {treated}sent to {to}."
    else:
        meaning = f"Records are {treated}held until {consent} sends them to {to}."
    sentences = f"{gate.mode}.", meaning, *_exceptions(gateway), *_cautions(command)
    return " ".join([*sentences, *in_force(gateway.policy)])


def silenced(command: Command, policy: Iterable[str], switch: str = "") -> str:
    cause = f", since {switch} is set" if switch else ""
    sentences = f"DISABLED{cause}.", "Nothing will be shared.", *_cautions(command)
    return " ".join([*sentences, *in_force(policy)])


def _cautions(command: Command) -> Iterator[str]:
    if command.agent and command.is_muted:
        yield f"But {command.agent.title}'s own settings turn its telemetry off."
    for title, cause in command.unguarded.items():
        yield f"But if the command starts {title} other than by name, {cause}"
    if command.unguarded:
        yield "`seamgate doctor` shows how to fix that."


def in_force(policy: Iterable[str]) -> Iterator[str]:
    return (f"Policy in force: {path}." for path in policy)


def _exceptions(gateway: GatewayInfo) -> Iterator[str]:
    gate = gateway.gate
    if not gateway.has_default_rules:
        yield "The built-in rules are off, so secrets can leave."
    if gateway.rules:
        yield f"By your configuration, {', '.join(gateway.rules)}."
    if gate.mode is Mode.FEEDBACK_ONLY and gate.share_usage:
        yield "Usage is sent at once, without content."
    if missing := [it for it in SIGNALS if it not in gateway.listener.signals]:
        yield f"The gateway takes no {' or '.join(missing)}."


def closing(
    before: RunStats, after: RunStats | None, command: Command, *, interrupted: bool
) -> str:
    """The change in the spool's counters over the run."""
    if after is None:
        return "the gateway stopped during this run, and what was sent after that is lost."
    old, new = before.status, after.status
    change, refused = _change(old.records, new.records), after.refused - before.refused
    parts = [f"{counted(after.held, 'record')} held", f"{change['sent']:,} sent"]
    parts += [f"{change[it]:,} {it}" for it in ("queued", "set aside", "dropped") if change[it]]
    sentences = [f"{', '.join(parts)}, {counted(after.credentials, 'secret')} redacted."]
    if after.credentials and not after.forgotten:
        sentences.append("`seamgate exposures` lists each distinct credential.")
    if not after.forgotten:
        sentences += _ways_out(after)
    for status, count in sorted(refused.items()):
        cause = f"{status}: {_REFUSALS[status]}" if status in _REFUSALS else status
        sentences.append(f"The gateway refused {counted(count, 'request')} ({cause}).")
    is_silent = new.accepted == old.accepted and not refused and new.mode != Mode.DISABLED
    if is_silent and command.agent and not command.agent.self_gating:
        sentences.append("No telemetry reached the gateway.")
    if interrupted:
        sentences.append("The gateway restarted meanwhile, so some records may be missing.")
    elif before.present > 1 or after.joined > before.joined:
        sentences.append("These include other runs at the same time.")
    if after.forgotten and new.held + new.queued + new.set_aside:
        sentences.append("The spool was in memory, so what was not sent is now forgotten.")
    if new.mode != old.mode:
        sentences.append(f"Its mode is now {new.mode}.")
    if change["queued"] or change["set aside"]:
        sentences.append(f"Upstream: {new.last_error or 'no answer yet'}.")
    return " ".join(sentences)


def _ways_out(stats: RunStats) -> Iterator[str]:
    """For records that a person meant to share, and that are still held."""
    for name, count in list(stats.kept_back.items())[:_MOST_SESSIONS]:
        yield (
            f"A gap in the session kept {counted(count)} back from your feedback, since an earlier "
            f"run may lie behind it. {_confirming(name)}"
        )
    for name in stats.unconfirmed[:_MOST_SESSIONS]:
        yield f"The agent released a session, and its feedback did not arrive. {_confirming(name)}"


def _confirming(session: str) -> str:
    return f"`seamgate feedback {harmless(shlex.quote(session))}` shows the records and sends them."


def _change(old: Records, new: Records) -> Counter[str]:
    sent, dropped = new.sent - old.sent, Counter(new.dropped) - Counter(old.dropped)
    change = {
        # What earlier runs left in the queue goes first.
        "sent": sent - old.queued,
        "queued": new.queued - max(old.queued - sent, 0),
        "set aside": new.set_aside - old.set_aside,
        "dropped": sum(count for reason, count in dropped.items() if reason not in _NO_LOSS),
    }
    return +Counter(change)
