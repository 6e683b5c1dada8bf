"""What would stop a plan from running, found without opening a port or writing a file."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from seamgate.service.config.problems import Key, Problem, spell
from seamgate.service.plan import Plan
from seamgate.settings.address import EVERY_INTERFACE, is_loopback, split_address
from seamgate.settings.errors import SetupError, check_writable_directory, check_writable_file
from seamgate.settings.tls import server_context
from seamgate.spool.directory import DATABASE


def port_conflicts(plan: Plan) -> Iterator[Problem]:
    """Two listeners on one address, or an exporter that is aimed at the gateway's own."""
    taken: dict[int, list[tuple[Key, str]]] = {}
    for key, endpoint in _listeners(plan):
        host, port = split_address(endpoint)
        for other, other_host in taken.get(port, ()):
            if port and (_reaches(host, other_host) or host in EVERY_INTERFACE):
                yield Problem(key, f"uses port {port}, as {spell(other)} does. Change one")
                return
        taken.setdefault(port, []).append((key, host))
    for name, route in plan.routes.items():
        for inside, (_, host, port) in route.exporter.upstreams().items():
            for other, other_host in taken.get(port, ()):
                if (is_loopback(host) or host == other_host) and _reaches(host, other_host):
                    cause = f"is the gateway's own port {port}, so nothing would ever leave"
                    advice = f"Give the upstream's address, or set another {spell(other)}"
                    yield Problem(("exporters", name, inside), f"{cause}. {advice}")
                    return


def preflight(plan: Plan) -> Iterator[Problem]:
    """Each file that `run` needs and could not use."""
    for key, check in _checks(plan):
        try:
            check()
        except SetupError as error:
            yield Problem(key, f"cannot be used. {error}")
        except OSError as error:
            yield Problem(key, f"cannot be used. {error.filename}: {error.strerror}")


def _reaches(host: str, listener: str) -> bool:
    def addresses(name: str) -> set[str]:
        return {"127.0.0.1", "::1"} if name.lower() == "localhost" else {name}

    return listener in EVERY_INTERFACE or bool(addresses(host) & addresses(listener))


def _listeners(plan: Plan) -> Iterator[tuple[Key, str]]:
    for name, receiver in plan.receivers.items():
        for protocol, listener in receiver.listeners.items():
            yield ("receivers", name, "protocols", protocol, "endpoint"), listener.endpoint
    if plan.health:
        yield ("extensions", "health_check", "endpoint"), plan.health.endpoint
    for pull in plan.telemetry.metrics.pulls:
        yield ("service", "telemetry", "metrics"), pull.endpoint


def _checks(plan: Plan) -> Iterator[tuple[Key, Callable[[], object]]]:
    from seamgate.receiver.senders import Senders  # Only `validate` pays for these imports.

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
    import sqlite3

    from seamgate.spool.database import refuse_newer

    check_writable_directory(plan.spool.directory, create=True)
    if not plan.spool.in_memory and (database := plan.spool.directory / DATABASE).is_file():
        with suppress(sqlite3.Error):  # A damaged one stops nothing: `run` salvages it.
            refuse_newer(database)
