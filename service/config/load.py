"""Wires a configuration's blocks into as much of a `Plan` as a command needs.

A block that is not valid is refused and left out, so that one `SetupError` names every problem.
"""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from typing import Any

from pydantic import BaseModel, SecretStr

from seamgate.otlp.batch import Signal
from seamgate.processors.attributes.config import AttributesConfig, ResourceConfig
from seamgate.processors.config import PROCESSOR_TYPES
from seamgate.processors.gate.config import GateConfig, Mode, parse_mode
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.service.config import short
from seamgate.service.config.components import (
    DEFAULT_BYTES_IN_FLIGHT,
    EXPORTER_TYPES,
    TYPES,
    BatchConfig,
    DeliveryConfig,
    MemoryLimiterConfig,
    ServiceConfig,
    ServiceExtensions,
    StorageConfig,
    type_of,
    way_out,
)
from seamgate.service.config.policy import Policy
from seamgate.service.config.preflight import port_conflicts
from seamgate.service.config.problems import Key, Problem, quotable, suggestion
from seamgate.service.config.reader import ConfigReader
from seamgate.service.config.sources import layers
from seamgate.service.plan import Pipeline, Plan, ProcessingPlan
from seamgate.service.telemetry.config import TelemetryConfig
from seamgate.settings.bearer import BearerConfig
from seamgate.spool.directory import SpoolConfig

Arguments = Sequence[str] | None
Blocks = dict[str, Any]
"""A section's valid components, by name."""

HIDDEN = "[REDACTED]"
_PYDANTIC_MASK = str(SecretStr("any"))
_REDACTION = "seam_redaction"


def load(
    configs: Arguments,
    *,
    sets: Arguments = (),
    mode: str | None = None,
    upstream: str | None = None,
    check: Callable[[Plan], Iterable[Problem]] = lambda plan: (),
    policy: Policy | None = None,
) -> Plan:
    """Everything that a gateway is built from, under the `policy` that is in force by default."""
    policy = policy or Policy.read()
    with _reading(configs, sets, upstream) as config:
        gate = _gate(config, policy, mode)
        default_listeners = short.is_short(config) and not config.mapping("receivers")
        short.expand(config, gate.mode)
        plan = _plan(config, policy, gate)
        config.problems += [*port_conflicts(plan), *policy.ways_out(plan), *check(plan)]
        return replace(
            plan,
            notes=tuple(config.notes),
            default_listeners=default_listeners,
            credential_variables=_credential_variables(config, plan),
        )


def load_processing(configs: Arguments, *, sets: Arguments = ()) -> ProcessingPlan:
    """The gate and the pipelines' processors. With no configuration, the defaults."""
    policy = Policy.read()
    with _reading(configs, sets) as config:
        gate = _gate(config, policy)
        short.expand(config, Mode.DISABLED)  # The upstream is not read.
        processors = _processors(config)
        service = config.require(ServiceConfig, "service", skip=["telemetry"])
        return ProcessingPlan(gate, tuple(_pipelines(config, policy, gate, service, processors)))


def load_gate(configs: Arguments, *, sets: Arguments = ()) -> GateConfig:
    """The gate alone."""
    with _reading(configs, sets) as config:
        return _gate(config, Policy.read())


def locate(configs: Arguments, *, sets: Arguments = ()) -> SpoolConfig:
    """The spool alone. With no configuration, the default one."""
    with _reading(configs, sets) as config:
        return _storage(config)[1].spool()


@contextmanager
def _reading(
    configs: Arguments, sets: Arguments, upstream: str | None = None
) -> Iterator[ConfigReader]:
    with ConfigReader(layers(configs or (), upstream, sets or ())) as config:
        whole = [it.removeprefix("env:") for it in configs or () if it.startswith("env:")]
        config.references.variables += [((), name) for name in whole]
        short.check_form(config, has_upstream_flag=upstream is not None)
        yield config


def _gate(config: ConfigReader, policy: Policy, flag: str | None = None) -> GateConfig:
    """The process's one gate. It applies once it is defined, whether or not a pipeline names it."""
    try:
        override = {} if flag is None else {"mode": parse_mode(flag)}
    except ValueError as error:
        raise Problem(("--mode",), f'{error} (found "{quotable(flag or "")}")') from None
    names = [name for name in config.mapping("processors") if type_of(name) == "mode_gate"]
    gates = [config.require(GateConfig, "processors", name) for name in names] or [GateConfig()]
    for name, other in zip(names, gates, strict=False):
        if other != gates[0]:
            cause = f"differs from {quotable(names[0])}, and a gateway has one gate. Keep one"
            raise Problem(("processors", name), cause)
    if "mode" in config.root:
        mode = config.require(GateConfig, only=["mode"]).mode
        if mode != gates[0].mode and any("mode" in it.model_fields_set for it in gates):
            raise Problem(("processors", names[0], "mode"), "differs from mode. Keep one")
        override.setdefault("mode", mode)
    return policy.gate(gates[0].model_copy(update=override), config)


def _plan(config: ConfigReader, policy: Policy, gate: GateConfig) -> Plan:
    uploads = gate.mode is not Mode.DISABLED
    receivers = _read(config, "receivers", _supported(config, "receivers"))
    processors = _processors(config)
    storage_name, storage = _storage(config)
    exporters = _exporters(config, storage_name) if uploads else {}
    _supported(config, "connectors")
    telemetry = _telemetry(config, uploads)
    service = config.require(ServiceConfig, "service", skip=["telemetry"])
    pipelines = tuple(_pipelines(config, policy, gate, service, processors))
    _check_names(config, ("service", "extensions"), service.extensions)
    for pipeline in pipelines:
        _check_ends(config, pipeline, exporters, uploads)

    chains = {it.name: _every_processor(it, service) for it in pipelines}
    processors = _in_use(config, "processors", processors, chains.values())
    receivers = _in_use(config, "receivers", receivers, (it.receivers for it in pipelines))
    exporters = _in_use(config, "exporters", exporters, (it.exporters for it in pipelines))
    defined = config.mapping("extensions")
    checks = [it for it in service.extensions if it in defined and type_of(it) == "health_check"]
    health = _read(config, "extensions", _one(checks))
    authenticators = _authenticators(config, service, receivers, exporters)
    extensions = {storage_name: storage, **health, **authenticators}
    if uploads:
        _in_use(config, "extensions", defined, [extensions])

    def batches(exporter: str) -> list[BatchConfig]:
        named = [name for it in pipelines if exporter in it.exporters for name in chains[it.name]]
        return [it for it in map(processors.get, named) if isinstance(it, BatchConfig)]

    limiters = [it for it in processors.values() if isinstance(it, MemoryLimiterConfig)]
    in_force = {name: block for it in pipelines for name, block in it.processors.items()}
    wiring = {
        it.name: {
            "receivers": list(it.receivers),
            "processors": chains[it.name],
            "exporters": list(it.exporters),
        }
        for it in pipelines
    }
    effective = {
        "receivers": receivers,
        "processors": processors | in_force | {"mode_gate": gate},
        "exporters": exporters,
        "extensions": extensions,
        "service": (
            service,
            {"extensions": list(extensions), "pipelines": wiring, "telemetry": telemetry},
        ),
    }
    return Plan(
        gate=gate,
        receivers=receivers,
        pipelines=pipelines,
        routes={name: it.route(own, batches(name)) for name, (own, it) in exporters.items()},
        authenticators=authenticators,
        spool=storage.spool(),
        health=next(iter(health.values()), None),
        telemetry=telemetry,
        max_bytes_in_flight=min(
            (limiter.bytes_in_flight() for limiter in limiters), default=DEFAULT_BYTES_IN_FLIGHT
        ),
        memory_limit=min((limiter.limit() for limiter in limiters), default=None),
        shutdown_timeout=service.shutdown_timeout,
        workers=service.workers,
        policy=policy.files,
        digest=_digest(effective),
        effective=effective,
    )


def _supported(config: ConfigReader, section: str) -> list[str]:
    """A component of any other type is a problem even if unused: it may be a misspelt gate."""
    for name in (names := config.mapping(section)):
        if type_of(name) not in TYPES[section]:
            config.refuse((section, name), f"is not supported. {way_out(section, type_of(name))}")
    return [name for name in names if type_of(name) in TYPES[section]]


def _read(config: ConfigReader, section: str, names: Iterable[str]) -> Blocks:
    blocks = {name: config.get(TYPES[section][type_of(name)], section, name) for name in names}
    return {name: block for name, block in blocks.items() if block}


def _one(names: list[str]) -> list[str]:
    if len(names) > 1:
        cause = f"is a second {type_of(names[1])}, and a gateway has one. Remove one"
        raise Problem(("extensions", names[1]), cause)
    return names


def _in_use(
    config: ConfigReader, section: str, blocks: Blocks, lists: Iterable[Collection[str]]
) -> Blocks:
    used = set[str]().union(*lists)
    for name in blocks:
        if name not in used:
            config.note((section, name), "has no effect: the service does not use it")
    return {name: block for name, block in blocks.items() if name in used}


def _check_names(config: ConfigReader, key: Key, names: Sequence[str], *implied: str) -> None:
    """Each name in the list at `key` must be defined in its section, and be listed once."""
    known, seen = {*config.mapping(key[-1]), *implied}, set[str]()
    for name in names:
        if name not in known:
            cause = f"names {quotable(name)}, which is not defined under {key[-1]}."
            config.refuse(key, cause + ("" if config.problems else suggestion(name, known)))
        elif name in seen:
            config.refuse(key, f"names {quotable(name)} twice")
        seen.add(name)


def _storage(config: ConfigReader) -> tuple[str, StorageConfig]:
    """There is always a spool, so a lone block counts whether or not the service lists it."""
    names = [name for name in _supported(config, "extensions") if type_of(name) == "file_storage"]
    if len(names) > 1:
        listed = config.require(ServiceExtensions, "service", only=["extensions"]).extensions
        names = [name for name in names if name in listed] or names
    [name] = _one(names) or ["file_storage"]
    return name, config.get(StorageConfig, "extensions", name) or StorageConfig()


def _exporters(config: ConfigReader, storage_name: str) -> Blocks:
    """Each is a pair: the exporter's own keys, and those that every exporter takes."""
    shared, blocks = DeliveryConfig.model_fields, {}
    for name in _supported(config, "exporters"):
        delivery = config.get(DeliveryConfig, "exporters", name, only=shared) or DeliveryConfig()
        if delivery.sending_queue.storage not in (None, storage_name):
            cause = f"must be {quotable(storage_name)}: a gateway has one spool"
            config.refuse(("exporters", name, "sending_queue", "storage"), cause)
        if own := config.get(EXPORTER_TYPES[type_of(name)], "exporters", name, skip=shared):
            blocks[name] = own, delivery
    return blocks


def _telemetry(config: ConfigReader, uploads: bool) -> TelemetryConfig:
    key = ("service", "telemetry")
    if not uploads and isinstance(readers := config.at(*key, "metrics", "readers"), list):
        for index in range(len(readers)):
            if isinstance(reader := config.at(*key, "metrics", "readers", index), dict):
                reader.pop("periodic", None)
    telemetry = config.get(TelemetryConfig, *key) or TelemetryConfig()
    metrics = telemetry.metrics
    wanted = metrics.model_fields_set and metrics.level != "none"
    if wanted and not (metrics.readers or metrics.address):
        config.note((*key, "metrics"), "has no effect until it lists readers")
    return telemetry


def _processors(config: ConfigReader) -> Blocks:
    """Every processor but the gate."""
    names = [name for name in _supported(config, "processors") if type_of(name) != "mode_gate"]
    for name, processor in (processors := _read(config, "processors", names)).items():
        try:
            if type_of(name) in PROCESSOR_TYPES:
                processor.check()
        except ValueError as error:
            config.refuse(("processors", name), str(error))
    return processors


def _pipelines(
    config: ConfigReader, policy: Policy, gate: GateConfig, service: ServiceConfig, blocks: Blocks
) -> Iterator[Pipeline]:
    named = {name for pipeline in service.pipelines.values() for name in pipeline.processors}
    blocks = {_REDACTION: (default := RedactionConfig()), **blocks}
    own_rules = [it for it in blocks if type_of(it) == _REDACTION and blocks[it] != default]
    forgotten = next((it for it in own_rules if it not in named), None)
    for name, pipeline in service.pipelines.items():
        key, steps = ("service", "pipelines", name), pipeline.processors
        if type_of(name) not in list(Signal):
            config.refuse(key, "must be named logs, traces or metrics, alone or as logs/name")
            continue
        # These two are part of every pipeline, so they need no definition to be named.
        _check_names(config, (*key, "processors"), steps, "mode_gate", _REDACTION)
        if "mode_gate" in map(type_of, steps[:-1]):
            cause = "must have mode_gate last, and once: the gate decides on what is final"
            config.refuse((*key, "processors"), cause)
        chain = {it: blocks[it] for it in steps if it in blocks and type_of(it) in PROCESSOR_TYPES}
        if _REDACTION not in map(type_of, chain):
            if forgotten:
                cause = f"is in no pipeline, so {quotable(name)} would run without its rules"
                advice = "Add it to the pipeline's processors, or remove it"
                config.refuse(("processors", forgotten), f"{cause}. {advice}")
            chain = {_REDACTION + "/(default)" * (_REDACTION in own_rules): default} | chain

        signal = Signal(type_of(name))
        for step, block in chain.items():
            if isinstance(block, RedactionConfig):
                chain[step] = policy.redaction(block, config, ("processors", step))
            elif isinstance(block, AttributesConfig | ResourceConfig):
                for inside, cause in block.problems(signal, gate.all_profiles()):
                    config.refuse(("processors", step, *inside), cause)
        exporters = () if gate.mode is Mode.DISABLED else pipeline.exporters
        yield Pipeline(name, signal, pipeline.receivers, chain, exporters)


def _every_processor(pipeline: Pipeline, service: ServiceConfig) -> list[str]:
    """With the implied redaction, those that only set limits, and the gate."""
    named = [it for it in service.pipelines[pipeline.name].processors if type_of(it) != "mode_gate"]
    return [*(it for it in pipeline.processors if it not in named), *named, "mode_gate"]


def _check_ends(config: ConfigReader, pipeline: Pipeline, exporters: Blocks, uploads: bool) -> None:
    key, signal = ("service", "pipelines", pipeline.name), pipeline.signal
    connectors = config.mapping("connectors")  # Each is refused once, where it is defined.
    _check_names(config, (*key, "receivers"), pipeline.receivers, *connectors)
    if not uploads:
        return
    _check_names(config, (*key, "exporters"), pipeline.exporters, *connectors)
    if not pipeline.exporters:
        config.refuse((*key, "exporters"), "must name an exporter, unless the mode is DISABLED")
    for name in pipeline.exporters:
        if name in exporters and not exporters[name][0].serves(signal):
            cause = f"needs endpoint or {signal}_endpoint, since it is in a {signal} pipeline"
            config.refuse(("exporters", name), cause)


def _authenticators(
    config: ConfigReader, service: ServiceConfig, receivers: Blocks, exporters: Blocks
) -> Blocks:
    """Only those in use, so that DISABLED needs no token. Whoever lacks its own is left out."""
    users: dict[tuple[str, ...], str] = {
        ("receivers", name, "protocols", protocol): listener.auth.authenticator
        for name, receiver in receivers.items()
        for protocol, listener in receiver.listeners.items()
        if listener.auth
    }
    for name, (exporter, _) in exporters.items():
        if exporter.authenticator:
            users["exporters", name] = exporter.authenticator

    found: Blocks = {}
    for user, name in users.items():
        key, sends = (*user, "auth", "authenticator"), user[0] == "exporters"
        kinds = ["bearertokenauth", *["oauth2client"] * sends]
        if name not in service.extensions or type_of(name) not in kinds:
            cause = f"must name a {' or '.join(kinds)} that is listed in service.extensions"
            config.refuse(key, cause)
        else:
            found |= _read(config, "extensions", {name} - found.keys())
            if sends and isinstance(it := found.get(name), BearerConfig) and not it.has_token:
                config.refuse(key, "names an extension that has only senders, and no token to send")
            elif name in found:
                continue
        (exporters if sends else receivers).pop(user[1], None)
    return found


def _credential_variables(config: ConfigReader, plan: Plan) -> frozenset[str]:
    """Those that gave a credential or a part of one. One that gave a host or a path did not."""
    scopes: list[Key] = [("exporter",), ("exporters",), ("service", "telemetry")]
    for route in plan.routes.values():
        scopes.append(("extensions", route.exporter.authenticator or ""))
    secrets = plan.upstream_credentials()
    return frozenset(
        name
        for key, name in config.references.variables
        if any(scope[: len(key)] == key[: len(scope)] for scope in scopes)
        and (value := os.environ[name].strip().replace("$$", "$"))
        and any(value in secret or secret in value for secret in secrets)
    )


def shown(form: Mapping[str, Any]) -> Any:
    """A plan's `effective` form as plain values, without its secrets."""
    return _hide(_dump(form, "json"))


def _digest(form: Mapping[str, Any]) -> str:
    text = json.dumps(_dump(form, "python"), sort_keys=True, default=_revealed)
    return sha256(text.encode()).hexdigest()


def _dump(value: Any, mode: str) -> Any:
    """A tuple of blocks shares one mapping."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode=mode, by_alias=True, exclude_none=True)
    if isinstance(value, tuple):
        return {key: item for part in value for key, item in _dump(part, mode).items()}
    if isinstance(value, Mapping):
        return {key: _dump(item, mode) for key, item in value.items()}
    return value


def _hide(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _hide(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item) for item in value]
    return HIDDEN if value == _PYDANTIC_MASK else value


def _revealed(value: object) -> object:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return sorted(value) if isinstance(value, set | frozenset) else str(value)
