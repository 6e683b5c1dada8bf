"""What a gateway tells `exec` and `doctor`: where to send, and what becomes of the records."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from seamgate.otlp.batch import Signal
from seamgate.processors.gate.config import GateConfig
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.service.plan import Pipeline, Plan
from seamgate.service.status import Status
from seamgate.settings.address import EVERY_INTERFACE, join_address, split_address
from seamgate.settings.bearer import find_authenticator
from seamgate.settings.errors import SetupError
from seamgate.settings.tls import ServerTLS

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@dataclass(frozen=True, slots=True)
class ListenerInfo:
    """The HTTP listener that an agent is to send to."""

    host: str
    port: int
    paths: Mapping[str, str]
    """By signal."""
    signals: frozenset[str]
    """Those that have a pipeline."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    certificates: str = ""
    """In PEM: the listener's own chain and authority, if it has TLS."""
    demands_certificate: bool = False
    grpc_port: int = 0
    """Of a gRPC listener that takes the same host, token and certificates, if there is one."""

    scheme: str = ""
    """What stands before the token in its header."""

    @property
    def origin(self) -> str:
        return self._origin(self.port)

    @property
    def grpc_origin(self) -> str:
        return self._origin(self.grpc_port)

    @property
    def base(self) -> str:
        """What an SDK adds /v1/logs and the like to. It is empty if the paths are not so made."""
        prefix = self.paths["logs"].removesuffix("/v1/logs")
        is_regular = all(self.paths[it] == f"{prefix}/v1/{it}" for it in self.signals)
        return self.origin + prefix if is_regular else ""

    def url(self, signal: str) -> str:
        return self.origin + self.paths[signal]

    def _origin(self, port: int) -> str:
        return f"{'https' if self.certificates else 'http'}://{join_address(self.host, port)}"


@dataclass(frozen=True, slots=True)
class GatewayInfo:
    """What is in force."""

    gate: GateConfig
    listener: ListenerInfo
    destination: str
    rules: tuple[str, ...]
    """How its pipelines' redaction differs from the default. It is empty if none does."""
    has_default_rules: bool
    """Whether every pipeline starts from the built-in rules, or keeps no content at all."""
    policy: Mapping[str, str]
    """The digest of each policy file, by its path."""


@dataclass(frozen=True, slots=True)
class RunStats:
    status: Status
    present: int
    """The runs that hold a lease."""
    joined: int
    """The runs that ever took one."""
    refused: Counter[str]
    """Requests, by HTTP status, since the gateway started."""
    mark: int
    """Stands for all that was stored before the run."""
    began: float
    """When the run did, in seconds since 1970."""
    held: int = 0
    """Of the records that came after the mark."""
    credentials: int = 0
    """How many distinct ones were redacted during the run."""
    kept_back: Mapping[str, int] = field(default_factory=dict)
    """By session of the run, the records that doubt keeps from a feedback already given."""
    unconfirmed: tuple[str, ...] = ()
    """The run's sessions that a self-gating agent has released, whose feedback never came."""
    forgotten: bool = False
    """Whether the spool was in memory, and its gateway has stopped."""


@dataclass(frozen=True, slots=True)
class JoinResponse:
    gateway: GatewayInfo
    withheld: frozenset[str]
    """The run's environment variables that hold an upstream's credentials."""
    transient: bool
    """Whether the gateway stops when its last run has gone."""
    stats: RunStats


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
