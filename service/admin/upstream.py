"""Delivery for a command, which may find no gateway running and be given no configuration.

The spool remembers the last gateway's upstream, unless that needs a credential.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from seamgate.processors.gate.config import Gate, Mode
from seamgate.service.config.load import HIDDEN, load, shown
from seamgate.service.config.references import escape
from seamgate.service.plan import Plan, Route
from seamgate.settings.errors import SetupError
from seamgate.spool import last_run, stats
from seamgate.spool.directory import write_private
from seamgate.spool.store import Spool

_FILE = "upstream.json"
# In seconds: how long a failing upstream may make no progress, and its last answers may take.
_GRACE, _LAST_ANSWERS, _POLL = 2.0, 30.0, 0.05


def await_delivery(spool: Spool, session: int) -> None:
    """Wait while a running gateway sends what is queued of a session."""
    for pause in _pauses(spool, session):
        time.sleep(pause)


def deliver(spool: Spool, session: int, plan: Plan) -> None:
    """With no gateway running, send what is queued of a session. Its memory must have settled."""
    from seamgate.service.delivery.flow import Delivery
    from seamgate.service.processing import Processing
    from seamgate.service.telemetry.meters import Meters

    known = [secret for route in plan.routes.values() for secret in route.exporter.secrets()]
    processing = Processing(plan.pipelines, Gate(plan.gate), spool.key, known)

    async def send() -> None:
        async with aclosing(Delivery()) as delivery:
            await delivery.open(plan, spool, processing, None, Meters(), only_session=session)
            await delivery.start()
            for pause in _pauses(spool, session):
                await asyncio.sleep(pause)
            delivery.halt()
            await delivery.drain(time.monotonic() + _LAST_ANSWERS)

    asyncio.run(send())


def _pauses(spool: Spool, session: int) -> Iterator[float]:
    """Pauses until the session's queue is empty, or the upstream is failing to take it."""
    before, moved = 0, time.monotonic()
    while True:
        with spool.transaction() as db:
            queued = stats.queued(db, session)
            is_failing = any(it.failing for it in last_run.faults(db))
        if queued != before:
            before, moved = queued, time.monotonic()
        elif is_failing and time.monotonic() > moved + _GRACE:
            return
        if not queued:
            return
        yield _POLL


def remember_upstream(plan: Plan) -> None:
    if not plan.routes or plan.spool.in_memory:
        return
    blocks = shown(plan.effective["exporters"])
    pipelines = {it.name: it.exporters for it in plan.pipelines}
    text = json.dumps({"exporters": blocks, "pipelines": pipelines})
    is_secret = plan.credential_variables or HIDDEN in text
    with suppress(OSError):  # With no file, a command asks for the configuration.
        (path := plan.spool.directory / _FILE).unlink(missing_ok=True)
        if not is_secret and not any(map(_has_credentials, plan.routes.values())):
            write_private(path, text.encode())


def remembered_plan(directory: Path, mode: Mode) -> Plan:
    """A plan for delivering to that upstream. It is loaded as any other, so a policy applies."""
    try:
        saved = json.loads(escape((directory / _FILE).read_text("ascii")))
        blocks, fed = saved["exporters"], dict(saved["pipelines"])
    except (OSError, ValueError, KeyError, TypeError):
        raise SetupError(
            "No gateway is running, and the spool does not say how to reach the upstream, since "
            "it never stores credentials. Nothing was released. Give the --config or --upstream "
            "that the gateway had, or start the gateway first."
        ) from None
    pipelines = {name: {"receivers": ["otlp"], "exporters": its} for name, its in fed.items()}
    document: dict[str, Any] = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}},
        "processors": {"mode_gate": {"mode": mode}},
        "exporters": blocks,
        "extensions": {"file_storage": {"directory": escape(str(directory))}},
        "service": {"extensions": ["file_storage"], "pipelines": pipelines},
    }
    return load([f"yaml:{json.dumps(document)}"])


def _has_credentials(route: Route) -> bool:
    """What a URL has beyond its path is never shown, and may be one."""
    exporter = route.exporter
    urls = (it.get_secret_value() for _, it in exporter if isinstance(it, SecretStr))
    has_query = any(urlsplit(url).query for url in urls)
    return bool(exporter.authenticator or exporter.secrets() or has_query)
