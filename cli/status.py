"""`seamgate status`, and `seamgate retry` for what it shows as set aside."""

from typing import Annotated

import typer

from seamgate.cli.access import Access
from seamgate.cli.options import AsJson, Configs, Sets
from seamgate.cli.terminal import by_name, counted, one_line, painter, print_json, size, span
from seamgate.processors.gate.config import Mode
from seamgate.service.status import ExporterStatus, Status
from seamgate.spool.directory import DATABASE, SpoolConfig

MEANING: dict[str, str] = {
    Mode.FULL: "every record leaves, redacted",
    Mode.FEEDBACK_ONLY: "records stay here until feedback releases them",
    Mode.DISABLED: "nothing is stored and nothing leaves",
}


def command(configs: Configs = None, sets: Sets = None, as_json: AsJson = False) -> None:
    """Count what is held, queued, sent, set aside and dropped, and say how the upstream is."""
    access = Access(configs, sets)
    status = access.status()
    if as_json:
        print_json(status)
        return
    paint, rows = painter(), _rows(status, access.spool)
    if not (status.running or _is_on_disk(access.spool)):
        # A gateway in DISABLED makes no spool, and so has no channel to answer on.
        rows[0] = "Gateway", "not running, or in DISABLED, which leaves no trace"
        if not access.configs:
            rows[1] = "Mode", "unknown: give --config"
    lines = [paint(f"{label:<12}", "bold") + one_line(value) for label, value in rows]
    lines += [paint(f"Warning: {one_line(warning)}", "yellow") for warning in status.warnings]
    print("\n".join(lines), flush=True)


def _rows(status: Status, spool: SpoolConfig) -> list[tuple[str, str]]:
    def detailed(counts: dict[str, int]) -> str:
        return f"{sum(counts.values()):,} ({by_name(counts)})" if counts else "0"

    records, listeners = status.records, status.listeners if status.running else {}
    shortened = max((it.shortened for it in status.exporters.values()), default=0)
    unlisted = f" ({status.unlisted:,} of them in no session)" * bool(status.unlisted)
    past = "" if any(it.failing for it in status.exporters.values()) else " (past)"
    return [
        ("Gateway", "running" if status.running else "not running"),
        ("Mode", f"{status.mode}: {MEANING[status.mode]}"),
        *(("Listener", f"{name}: {address}") for name, address in listeners.items()),
        *(("Upstream", f"{name}: {_health(it)}") for name, it in status.exporters.items()),
        ("Held", f"{records.held:,}{unlisted}"),
        ("Queued", f"{records.queued:,}"),
        ("Sent", f"{records.sent:,}"),
        ("Set aside", f"{records.set_aside:,}"),
        ("Dropped", detailed(records.dropped)),
        *([("Shortened", f"{shortened:,}, to fit max_record_bytes")] if shortened else []),
        ("Redactions", detailed(status.findings)),
        *([("Last error", status.last_error + past)] if status.last_error else []),
        ("Spool", describe_spool(status, spool)),
    ]


def describe_spool(status: Status, spool: SpoolConfig) -> str:
    used = f"{size(status.spool_bytes)} of {size(status.spool_limit)}"
    if _is_on_disk(spool):
        return f"{spool.directory}, {used}"
    return f"in memory, {used}" if status.running else f"none in {spool.directory}"


def _is_on_disk(spool: SpoolConfig) -> bool:
    return (spool.directory / DATABASE).exists() and not spool.in_memory


def _health(exporter: ExporterStatus) -> str:
    parts = [exporter.destination, f"{counted(exporter.sent)} sent"]
    if exporter.queued:
        parts.append(f"{exporter.queued:,} queued for up to {span(exporter.oldest_queued_age)}")
    return ", ".join([*parts, "FAILING"] if exporter.failing else parts)


def retry(
    configs: Configs = None,
    sets: Sets = None,
    former_endpoints: Annotated[
        bool,
        typer.Option(
            "--former-endpoints",
            help="Also send to today's upstream what was queued for a former one.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Queue again what was set aside, if the mode still allows it, and try the upstream now."""
    with Access(configs, sets).admin() as admin:
        queued, left = admin.retry(former_endpoints=former_endpoints)
        status, is_allowed = admin.status(), admin.may_retry()
    if as_json:
        print_json({"queued": queued, "set_aside": left})
        return
    later = "" if status.running else ", to be sent when the gateway starts"
    if queued or not left:
        print(f"Queued {counted(queued)}{later}." if queued else "Nothing is set aside.")
    if not left:
        return
    if not is_allowed:
        cause = f"the mode is now {status.mode}"
    elif former_endpoints:
        cause = "their exporter is no longer in the configuration"
    else:
        cause = "queued for a former endpoint. --former-endpoints sends them to today's"
    print(f"Still set aside, {counted(left)}: {cause}.")
