"""What would stop a plan from running, found without opening a port or writing a file."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from seamgate.receiver.senders import Senders
from seamgate.service.config.problems import Key, Problems
from seamgate.service.plan import Plan
from seamgate.settings.errors import SetupError, check_writable_directory, check_writable_file
from seamgate.settings.tls import server_context
from seamgate.spool.database import refuse_newer
from seamgate.spool.directory import DATABASE


def preflight(plan: Plan) -> None:
    """Raise, as `Problems`, each file that `run` needs and could not use."""
    found = []
    for key, check in _checks(plan):
        try:
            check()
        except SetupError as error:
            found.append((key, f"cannot be used. {error}"))
        except OSError as error:
            found.append((key, f"cannot be used. {error.filename}: {error.strerror}"))
    if found:
        raise Problems(*found)


def _checks(plan: Plan) -> Iterator[tuple[Key, Callable[[], object]]]:
    for name, receiver in plan.receivers.items():
        for protocol, listener in receiver.listeners.items():
            key = ("receivers", name, "protocols", protocol)
            yield key, partial(Senders, listener, plan.authenticators)
            if listener.tls:
                yield key, partial(server_context, listener.tls)
    if plan.health and plan.health.tls:
        yield ("extensions", "health_check", "tls"), partial(server_context, plan.health.tls)
    for name, route in plan.routes.items():
        for inside, check in route.exporter.preflight(plan.authenticators).items():
            yield ("exporters", name, *inside), check
    for push in plan.telemetry.metrics.pushes:
        for check in push.exporter.otlp.exporter().preflight({}).values():
            yield ("service", "telemetry", "metrics", "readers"), check
    for path in set(plan.telemetry.logs.output_paths) - {"stderr", "stdout"}:
        check = partial(check_writable_file, Path(path).absolute(), create_directory=False)
        yield ("service", "telemetry", "logs", "output_paths"), check
    yield ("extensions", "file_storage", "directory"), partial(_check_spool, plan)


def _check_spool(plan: Plan) -> None:
    check_writable_directory(plan.spool.directory, create=True)
    if not plan.spool.in_memory and (database := plan.spool.directory / DATABASE).is_file():
        with suppress(sqlite3.Error):  # A damaged one stops nothing: `run` salvages it.
            refuse_newer(database)
