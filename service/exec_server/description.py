"""A gateway as `exec` and `doctor` see it: where to send, and what then becomes of the records."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import SecretStr

from seamgate.otlp.batch import Signal
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.service.exec_server.messages import GatewayInfo, ListenerInfo
from seamgate.service.plan import Pipeline, Plan
from seamgate.settings.address import EVERY_INTERFACE, split_address
from seamgate.settings.bearer import find_authenticator
from seamgate.settings.errors import SetupError
from seamgate.settings.tls import ServerTLS

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def describe(plan: Plan, endpoints: Mapping[str, str]) -> GatewayInfo:
    """`endpoints` are the addresses as bound. Without them, those of the plan are taken."""
    redactions = [list(_redactions(pipeline)) for pipeline in plan.pipelines]
    return GatewayInfo(
        plan.gate,
        _find_listener(plan, endpoints),
        destination(plan),
        tuple(dict.fromkeys(text for configs in redactions for text in _departures(configs))),
        all(any(it.builtin or it.preset for it in configs) for configs in redactions),
        plan.policy,
    )


def destination(plan: Plan) -> str:
    """Where the logs go, and any other signal that goes to another exporter."""
    places: dict[str, str] = {}
    for pipeline in sorted(plan.pipelines, key=lambda it: it.signal is not Signal.LOGS):
        for name in pipeline.exporters:
            places.setdefault(name, plan.routes[name].exporter.destination_of(pipeline.signal))
    return " and ".join(dict.fromkeys(places.values())) or "nobody"


def _redactions(pipeline: Pipeline) -> Iterator[RedactionConfig]:
    return (it for it in pipeline.processors.values() if isinstance(it, RedactionConfig))


def _departures(configs: list[RedactionConfig]) -> Iterator[str]:
    """What one pipeline lets through that the defaults would not."""
    if any(it.preset for it in configs):
        return
    defaults = [it for it in configs if it.builtin]
    for name in sorted({name for it in defaults for name in (*it.disable, *it.rules)}):
        rules = [it.rules.get(name) for it in defaults if name not in it.disable]
        if not rules:
            yield f"the rule {name} is off"
        elif all(it and not it.is_own and (it.events or it.fields) for it in rules):
            yield f"the rule {name} applies only in places"
    if configs and all(it.identity == "keep" for it in configs):
        yield "the attributes that name you are kept"
    if configs and all(it.allow for it in configs):
        yield "what `allow` matches is left"


def _find_listener(plan: Plan, endpoints: Mapping[str, str]) -> ListenerInfo:
    signals = {
        name: frozenset(it.signal.value for it in plan.pipelines if name in it.receivers)
        for name in plan.receivers
    }
    listeners = {
        name: http
        for name, receiver in plan.receivers.items()
        if signals[name] and (http := receiver.protocols.http)
    }
    if not listeners:
        raise SetupError("exec needs a pipeline whose receiver has protocols.http. Add it.")

    def drawbacks(name: str) -> tuple[int, ...]:
        listener, taken = listeners[name], signals[name]
        return Signal.LOGS not in taken, -len(taken), bool(listener.tls), listener.authenticates

    name = min(listeners, key=drawbacks)
    listener, tls, grpc = listeners[name], listeners[name].tls, plan.receivers[name].protocols.grpc

    def address(transport: str, configured: str) -> tuple[str, int]:
        host, port = split_address(endpoints.get(f"{name}/{transport}", configured))
        is_any = host in EVERY_INTERFACE
        return ("localhost" if tls else "127.0.0.1") if is_any else host, port

    host, port = address("http", listener.endpoint)
    grpc_port = 0
    if grpc and grpc.auth in (None, listener.auth) and bool(grpc.tls) == bool(tls):
        grpc_port = address("grpc", grpc.endpoint)[1]
    headers, scheme = {}, ""
    if listener.auth:
        bearer = find_authenticator(listener.auth, plan.authenticators)
        party = bearer if bearer.has_token else next(iter(bearer.senders.values()))
        scheme = f"{bearer.scheme} ".lstrip()
        headers[bearer.header] = scheme + party.read()[0]
    return ListenerInfo(
        host,
        port,
        {signal.value: listener.path(signal) for signal in Signal},
        signals[name],
        headers,
        _certificates(tls) if tls else "",
        demands_certificate=bool(tls and tls.client_ca_file),
        grpc_port=grpc_port,
        scheme=scheme,
    )


def _certificates(tls: ServerTLS) -> str:
    """Without the key, which may share the certificate's file."""
    sources = tls.cert_file, tls.cert_pem, tls.ca_file, tls.ca_pem, tls.client_ca_file
    return "\n".join(pem for it in sources if it for pem in _CERTIFICATE.findall(_read(it)))


def _read(source: Path | SecretStr) -> str:
    if isinstance(source, SecretStr):
        return source.get_secret_value()
    try:
        return source.read_text("latin-1")
    except OSError as error:
        raise SetupError(f"{source} cannot be read: {error.strerror}.") from None
