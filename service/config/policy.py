"""The policy: a floor that a company installs, and that no configuration or flag can go below.

What it does not set is forbidden, if it could let more leave. What it sets is also the default.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, TypeVar

from platformdirs import site_config_path
from pydantic import BeforeValidator, Field, field_validator

from seamgate.detect.names import CATALOGUE
from seamgate.exporter.auth_config import OAuth2Config
from seamgate.exporter.protocol import ExporterConfig
from seamgate.exporter.url import Upstream, Url, grpc_endpoint
from seamgate.processors.gate.config import AUTO, GateConfig, Mode, parse_mode
from seamgate.processors.python.config import PythonConfig
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.profiles.model import Profile
from seamgate.service.config.problems import Key, Problem
from seamgate.service.config.reader import ConfigReader
from seamgate.service.config.sources import blaming, parse, read_text
from seamgate.service.plan import Plan
from seamgate.settings.errors import SetupError
from seamgate.settings.model import Settings, refusing

S = TypeVar("S", bound=Settings)

VARIABLE = "SEAMGATE_POLICY"
# On Linux the library would follow XDG_CONFIG_DIRS, which any shell can point elsewhere.
_DIRECTORY = Path("/etc/seamgate")
if sys.platform == "darwin":
    _DIRECTORY = Path("/Library/Application Support/seamgate")
elif sys.platform == "win32":
    _DIRECTORY = site_config_path("seamgate", appauthor=False)
SYSTEM_FILE = _DIRECTORY / "policy.yaml"

_IDENTITY_BY_STRICTNESS = "keep", "hash", "remove"
_GATE_SWITCHES = "share_usage", "include_earlier_runs"
_ADDED = "enable", "known_values", "known_env"
"""The keys of a redaction whose entries are added to the policy's."""

Loosening = tuple[Key, str]
"""A key of the configuration, and the policy's key that forbids it."""


def _as_http(given: object) -> object:
    """A server is the same whichever protocol it is reached by."""
    is_grpc = isinstance(given, str) and re.match(r"(?i)grpcs?://", given)
    return grpc_endpoint(str(given)).replace("grpc", "http", 1) if is_grpc else given


ServerUrl = Annotated[Url, BeforeValidator(_as_http)]


class PolicyFile(Settings):
    """The policy file."""

    modes: tuple[Annotated[Mode, BeforeValidator(parse_mode)], ...] = tuple(Mode)
    """The modes that are allowed, besides DISABLED, which always is. The loosest is the default."""
    upstreams: tuple[ServerUrl, ...] | None = None
    """The servers that may get records, by scheme, host and port. Without the key, any may."""
    redaction: RedactionConfig = Field(default_factory=RedactionConfig)
    """The keys of `seam_redaction`. Every pipeline starts from these, and can only add to them."""
    share_usage: bool = False
    """Turns the gate's `share_usage` on, unless a configuration turns it off."""
    include_earlier_runs: bool = False
    """Turns the gate's `include_earlier_runs` on, unless a configuration turns it off."""
    profiles: dict[str, Profile] = Field(default_factory=dict)
    """The company's own profiles. A configuration can have no others."""
    profile: str = AUTO
    """The gate's `profile`. Read by another agent's profile, a record could lose its protection."""
    proxies: tuple[ServerUrl, ...] = ()
    """The proxies that exporters and `oauth2client` may use, by scheme, host and port."""
    insecure_skip_verify: bool = False
    """Allows an exporter or `oauth2client` not to verify its server's certificate."""
    file_exporters: bool = False
    """Allows the `file` and `debug` exporters."""
    metric_pushes: bool = False
    """Allows the gateway to push its own metrics, to one of `upstreams`."""
    python_processors: tuple[str, ...] = ()
    """The `use` of each Python processor that may run after redaction."""

    # A list whose entries are all commented out must not come to allow everything.
    _refuse_blank = field_validator("modes", "upstreams", mode="before")(
        refusing(None, "is empty. List what is allowed, or write [] for nothing")
    )

    @field_validator("redaction")
    @classmethod
    def _check_rules(cls, redaction: RedactionConfig) -> RedactionConfig:
        redaction.check()
        return redaction

    @property
    def allowed_modes(self) -> list[Mode]:
        """The loosest first."""
        return [mode for mode in Mode if mode in (*self.modes, Mode.DISABLED)]


@dataclass(frozen=True, slots=True)
class Policy:
    """What the policy files say together. With no file, it allows everything."""

    floor: PolicyFile | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """The digest of each file, by its path."""
    _tightened: frozenset[str] = frozenset()
    """The keys that the second file sets."""

    @classmethod
    def read(cls) -> "Policy":
        """The system's file, and then the one that the environment names. Raises `SetupError`."""
        paths = [str(SYSTEM_FILE)] if _may_exist(SYSTEM_FILE) else []
        paths += filter(None, [os.environ.get(VARIABLE, "").strip()])
        policy = cls()
        for path in paths:
            with blaming(source := f"The policy {path}"):
                if not isinstance(given := parse(text := read_text(path)), dict):
                    raise Problem((), "must be a mapping, with keys such as modes and upstreams")
            with ConfigReader([(source, given)]) as config:
                name = os.path.realpath(Path(path).expanduser())
                policy = policy._with(config, name, sha256(text.encode()).hexdigest())
        return policy

    def check_gateway(self, files: Mapping[str, str]) -> None:
        """Refuse a running gateway whose policy `files` lack one that is in force here."""
        for path, digest in self.files.items():
            if digest not in files.values():
                raise SetupError(
                    f"The running gateway is not under the policy {path} as it now stands. "
                    "Reload it with SIGHUP, or stop it."
                )

    def gate(self, given: GateConfig, config: ConfigReader) -> GateConfig:
        """Fills in the policy's defaults, and refuses what is looser than it."""
        if not (floor := self.floor):
            return given
        modes, at = floor.allowed_modes, ("processors", "mode_gate")
        defaults = {key: getattr(floor, key) for key in (*_GATE_SWITCHES, "profile")}
        gate = _defaulted(given, mode=modes[0], **defaults)
        if gate.mode not in modes:
            cause = f"cannot be {gate.mode}: {self._names('modes')} allows {' or '.join(modes)}"
            config.refuse(("mode",), cause)
        loose: list[Key] = [(it,) for it in _GATE_SWITCHES if getattr(gate, it) > defaults[it]]
        loose += [("profiles", n) for n, it in gate.profiles.items() if it != floor.profiles.get(n)]
        loose += [("profile",)] * (gate.profile != floor.profile)
        config.problems += [self._forbids((*at, *key), str(key[0])) for key in loose]
        return self.tighten(gate)

    def tighten(self, given: GateConfig) -> GateConfig:
        """The nearest gate that is allowed, as for one that a spool has from before the policy."""
        if not (floor := self.floor):
            return given
        stricter = list(Mode)[list(Mode).index(given.mode) :]
        mode = next(it for it in floor.allowed_modes if it in stricter)
        switches = {key: getattr(given, key) and getattr(floor, key) for key in _GATE_SWITCHES}
        fixed = {"profile": floor.profile, "profiles": floor.profiles}
        return given.model_copy(update={"mode": mode, **switches, **fixed})

    def redaction(self, given: RedactionConfig, config: ConfigReader, at: Key) -> RedactionConfig:
        """The policy's rules with a configuration's added to them."""
        if not self.floor:
            return given
        floor = self.floor.redaction
        for key in _looser(given, floor):
            config.problems.append(self._forbids((*at, *key), f"redaction.{key[0]}"))
        both = _defaulted(given, **{key: getattr(floor, key) for key in floor.model_fields_set})
        added: dict[str, Any] = {
            key: tuple(dict.fromkeys(getattr(floor, key) + getattr(given, key))) for key in _ADDED
        }
        added["rules"] = floor.rules | given.rules
        wanted = {*added["enable"], *added["rules"]}
        added["disable"] = tuple(name for name in both.disable if name not in wanted)
        return both.model_copy(update=added)

    def ways_out(self, plan: Plan) -> list[Problem]:
        """Each way for records to leave that the policy does not allow."""
        return [self._forbids(*it) for it in _ways_out(plan, self.floor)] if self.floor else []

    def _with(self, config: ConfigReader, path: str, digest: str) -> "Policy":
        """A second file keeps only what both allow, of the keys that it sets."""
        floor, files = config.require(PolicyFile), {**self.files, path: digest}
        if not self.floor:
            return Policy(floor, files)
        both: dict[str, Any] = {}
        for key in floor.model_fields_set:
            first, second = getattr(self.floor, key), getattr(floor, key)
            if key == "redaction":
                both[key] = self.redaction(second, config, (key,))
            elif key == "profile":
                config.problems += [self._forbids((key,), key)] * (first != second)
            elif key == "profiles":
                both[key] = {name: it for name, it in first.items() if name in second}
            elif isinstance(first, bool):
                both[key] = first and second
            elif first is not None:
                same = Upstream.of if key in ("upstreams", "proxies") else str
                both[key] = tuple(it for it in first if same(it) in map(same, second))
            else:
                both[key] = second
        return Policy(self.floor.model_copy(update=both), files, frozenset(both))

    def _forbids(self, at: Key, key: str) -> Problem:
        return Problem(at, f"is not allowed by {self._names(key)}")

    def _names(self, key: str) -> str:
        paths = list(self.files)[: 1 + (key.partition(".")[0] in self._tightened)]
        return f"the key {key} of the policy {' and '.join(paths)}"


def _may_exist(path: Path) -> bool:
    """A policy behind a closed directory or a broken link is not the same as none."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        pass
    return True


def _defaulted(given: S, **defaults: object) -> S:
    unset = {key: value for key, value in defaults.items() if key not in given.model_fields_set}
    return given.model_copy(update=unset)


def _looser(given: RedactionConfig, floor: RedactionConfig) -> Iterator[Key]:
    """The keys by which `given` could redact less: all that are not known to be safe."""
    for key in sorted(given.model_fields_set - set(_ADDED)):
        mine, theirs = getattr(given, key), getattr(floor, key)
        match key:
            case "rules":
                for name, rule in given.rules.items():
                    narrows = not rule.is_own and (rule.events or rule.fields)
                    # What is said of the catalogue holds for each of its rules that has no entry.
                    replaces = name in floor.rules or (not rule.is_own and CATALOGUE in floor.rules)
                    if rule != floor.rules.get(name) and (narrows or replaces):
                        yield key, name
                continue
            case "builtin":
                is_safe = mine >= theirs
            case "identity":
                is_safe = mine in _IDENTITY_BY_STRICTNESS[_IDENTITY_BY_STRICTNESS.index(theirs) :]
            case "hash_key" | "preset":
                is_safe = theirs in (None, mine)
            case _:
                is_safe = set(mine) <= set(theirs) if isinstance(mine, tuple) else mine == theirs
        if not is_safe:
            yield (key,)


def _ways_out(plan: Plan, floor: PolicyFile) -> Iterator[Loosening]:
    for name, route in plan.routes.items():
        yield from _exporter(route.exporter, ("exporters", name), floor)
    for name, authenticator in plan.authenticators.items():
        if isinstance(authenticator, OAuth2Config):
            yield from _connection(authenticator, ("extensions", name), floor)
    for push in plan.telemetry.metrics.pushes:
        at = ("service", "telemetry", "metrics", "readers")
        if not floor.metric_pushes:
            yield at, "metric_pushes"
        yield from ((at, key) for _, key in _exporter(push.exporter.otlp.exporter(), at, floor))
    for pipeline in plan.pipelines:
        last_first = list(pipeline.processors.items())[::-1]
        for name, it in takewhile(lambda it: not isinstance(it[1], RedactionConfig), last_first):
            if isinstance(it, PythonConfig) and it.use not in floor.python_processors:
                yield ("processors", name), "python_processors"


def _exporter(exporter: ExporterConfig, at: Key, floor: PolicyFile) -> Iterator[Loosening]:
    if not exporter.upstreams() and not floor.file_exporters:
        yield at, "file_exporters"
    for key, upstream in exporter.upstreams().items():
        if floor.upstreams is not None and upstream not in map(Upstream.of, floor.upstreams):
            yield (*at, key), "upstreams"
    yield from _connection(exporter, at, floor)


def _connection(
    client: ExporterConfig | OAuth2Config, at: Key, floor: PolicyFile
) -> Iterator[Loosening]:
    if client.skips_tls_verification and not floor.insecure_skip_verify:
        yield (*at, "tls", "insecure_skip_verify"), "insecure_skip_verify"
    for key, proxy in client.proxies().items():
        if proxy not in map(Upstream.of, floor.proxies):
            yield (key,) if key.isupper() else (*at, key), "proxies"
