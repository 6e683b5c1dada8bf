"""The short form, which is the harness plugin's own block, and its expansion to the native one."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, SecretStr, ValidationInfo, field_validator, model_validator
from pydantic.alias_generators import to_camel

from seamgate.exporter.url import GRPC_PORT, checked, grpc_endpoint, split
from seamgate.otlp.batch import Signal
from seamgate.processors.gate.config import Mode
from seamgate.service.config.components import TYPES
from seamgate.service.config.problems import Problem, suggestion
from seamgate.service.config.reader import MAX_REPORTED, ConfigReader
from seamgate.service.config.references import escape
from seamgate.service.config.sources import merge
from seamgate.settings.address import is_loopback, split_address
from seamgate.settings.headers import Headers, HeaderValue
from seamgate.settings.model import Block, PositiveInt

_KEYS = {
    "mode": "processors.mode_gate.mode",
    "exporter": "exporters",
    "processor": "processors",
    "shutdownTimeoutMillis": "service.shutdown_timeout",
    "redaction": "processors.seam_redaction",
}
"""The short form's own keys, each with its place in the native form."""
_SECTIONS = (*TYPES, "service")
_WRITTEN_AS = {"tls": "httpAgentOptions", "headers": "headers", "endpoint": "url"}
_WRITTEN_AS |= {f"{signal}_endpoint": "url" for signal in Signal}
"""The exporter's native keys that can still be at fault once the short form is checked."""
_GRPC_URL = re.compile(rf"^(grpcs?|dns):|^(\w+://)?[^/]*:{GRPC_PORT}/?$", re.I)
_LISTENERS = {"http": {"endpoint": "127.0.0.1:4318"}, "grpc": {"endpoint": "127.0.0.1:4317"}}

Millis = Annotated[float, Field(strict=True, ge=0, lt=2**31)]
Timeout = Annotated[Millis, Field(ge=1)]
TlsVersion = Literal["TLSv1.2", "TLSv1.3"]


class _CamelCase(Block):
    model_config = ConfigDict(alias_generator=to_camel)


class AgentOptions(_CamelCase):
    """The options of Node's `https.Agent` that have a counterpart here."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("pfx", "passphrase"), "Give cert and key, as PEM with no passphrase."),
        **dict.fromkeys(("maxTotalSockets", "maxFreeSockets", "scheduling"), "Use maxSockets."),
        "keepAliveMsecs": "Remove it, or set exporters.otlp_http.idle_conn_timeout.",
        "timeout": "Use exporter.timeoutMillis.",
        "ciphers": "Use exporters.otlp_http.tls.cipher_suites.",
        "proxyEnv": "Set HTTPS_PROXY, or exporters.otlp_http.proxy_url.",
    }

    keep_alive: bool | None = None
    """In place of the exporter's own `keepAlive`."""
    max_sockets: PositiveInt | None = None
    """The most connections at once."""
    ca: SecretStr | None = None
    """PEM text, such as ${file:ca.pem}. So are `cert` and `key`."""
    cert: SecretStr | None = None
    """The client certificate."""
    key: SecretStr | None = None
    """The client certificate's key."""
    servername: str | None = None
    """The name to verify the upstream's certificate for."""
    reject_unauthorized: bool = True
    """Whether to verify the upstream's certificate."""
    min_version: TlsVersion = "TLSv1.2"
    """The oldest TLS version to speak."""
    max_version: TlsVersion = "TLSv1.3"
    """The newest TLS version to speak."""


class ExporterOptions(_CamelCase):
    protocol: Literal["http/protobuf", "http/json", "grpc"] = "http/protobuf"
    """By default, gRPC for grpc://, grpcs:// and a bare port 4317, and otherwise HTTP."""
    url: SecretStr
    """The full logs endpoint, such as https://collector.example.com/v1/logs, or a gRPC one."""
    headers: Headers = Field(default_factory=dict)
    """Sent with each request."""
    timeout_millis: Timeout = 10_000
    """How long an attempt may go without progress."""
    compression: Literal["gzip", "none"] = "gzip"
    """How each request is compressed."""
    keep_alive: bool = True
    """Whether a connection serves more than one request."""
    concurrency_limit: PositiveInt | None = None
    """The most requests under way at once. By default, 10 for each signal."""
    user_agent: HeaderValue | None = None
    """In place of seamgate's own."""
    http_agent_options: AgentOptions = Field(default_factory=AgentOptions)

    @model_validator(mode="before")
    @classmethod
    def _tell_protocol(cls, given: object) -> object:
        if isinstance(given, dict) and _GRPC_URL.search(str(given.get("url")).strip()):
            return {"protocol": "grpc"} | given
        return given

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr, info: ValidationInfo) -> SecretStr:
        if info.data.get("protocol") != "grpc":
            return checked(url)
        # As the SDKs read it: the scheme alone decides on TLS.
        scheme, _, address = grpc_endpoint(url.get_secret_value()).rpartition("://")
        scheme = scheme or ("grpc" if is_loopback(split_address(address)[0]) else "grpcs")
        return SecretStr(f"{scheme.replace('http', 'grpc')}://{address}")


class ProcessorOptions(_CamelCase):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "exporter": "Move it up, beside processor.",
        "disableAutoFlushOnDocumentHide": "Remove it: it is for browsers.",
    }

    max_export_batch_size: PositiveInt = 512
    """The most records in a request."""
    scheduled_delay_millis: Millis = 200
    """The longest that a record waits for its batch to fill."""
    max_queue_size: PositiveInt = 2048
    """Also bounds the records in one request. It never discards from the spool."""
    export_timeout_millis: Timeout = 30_000
    """In place of `exporter.timeoutMillis`, if it is shorter."""


class ShortForm(_CamelCase):
    """All of the short form but `mode` and `redaction`, whose components check them."""

    exporter: ExporterOptions | None = None
    processor: ProcessorOptions = Field(default_factory=ProcessorOptions)
    shutdown_timeout_millis: Timeout = 3000
    """How long a stopping gateway goes on delivering."""


def is_short(config: ConfigReader) -> bool:
    if "pipelines" in config.mapping("service"):
        return False
    # With neither pipelines nor a short key, exporters mark a native form that is incomplete.
    return "exporters" not in config.root or any(key in config.root for key in _KEYS)


def check_form(config: ConfigReader, *, has_upstream_flag: bool) -> None:
    """Nothing more is read of a configuration whose top level is of neither form."""
    known = (*_SECTIONS, *_KEYS)
    for key in [key for key in config.root if key not in known][:MAX_REPORTED]:
        config.refuse((key,), f"is not a known key.{suggestion(key, known)}")
    if config.problems:
        raise config.problems.pop()
    for key, native in () if is_short(config) else _KEYS.items():
        if key == "exporter" and has_upstream_flag:
            native = "--set exporters.NAME.endpoint=URL"
        if key in config.root:
            cause = f"belongs to the short form, which has no service.pipelines. Use {native}"
            raise Problem((key,), cause)


def expand(config: ConfigReader, mode: Mode) -> None:
    """Rewrite a short form as a native one, in which every component that is defined is used."""
    if not is_short(config):
        return
    uploads = mode is not Mode.DISABLED
    if uploads and config.mapping("exporter").get("url") is None:
        flag = "" if config.root else ", with --upstream"
        example = f"such as https://collector.example.com/v1/logs{flag}"
        cause = f"is required in {mode}. Give the full logs endpoint, {example}"
        raise Problem(("exporter", "url"), cause)
    wanted = ["shutdownTimeoutMillis", *(["exporter", "processor"] if uploads else [])]
    form = config.require(ShortForm, only=wanted)
    own = {it: config.mapping(it) if uploads or it != "exporters" else {} for it in _SECTIONS}
    implied: dict[str, Any] = {
        "receivers": {} if own["receivers"] else {"otlp": {"protocols": _LISTENERS}},
        "processors": {"seam_redaction": config.mapping("redaction")},
        "service": {"shutdown_timeout": _duration(form.shutdown_timeout_millis)},
    }
    config.written_as["processors", "seam_redaction"] = ("redaction",)
    signals = list(Signal)
    if options := form.exporter:
        name = "otlp_grpc" if options.protocol == "grpc" else "otlp_http"
        if config.at(*(key := ("exporters", name, "endpoint"))) is not None:
            cause = "would lose to exporter.url, which says where records go. Change that"
            raise Problem(key, cause)
        if options.protocol != "grpc" and not split(options.url).path.strip("/"):
            config.note(("exporter", "url"), "is used as it is. Does it lack /v1/logs?")
        implied["exporters"] = {name: (upstream := _exporter(options, form.processor))}
        signals = [it for it in Signal if "endpoint" in upstream or f"{it}_endpoint" in upstream]
        for native, written in _WRITTEN_AS.items():
            config.written_as["exporters", name, native] = "exporter", written

    config.root = root = merge(implied, own)
    pipeline = {
        "receivers": list(root["receivers"]),
        "processors": [name for name in root["processors"] if not name.startswith("mode_gate")],
        "exporters": list(root["exporters"]),
    }
    root["service"].setdefault("extensions", list(root["extensions"]))
    root["service"]["pipelines"] = {signal.value: pipeline for signal in signals}


def _exporter(options: ExporterOptions, processor: ProcessorOptions) -> dict[str, Any]:
    """Its secrets stay `SecretStr`, in which no reference is filled in a second time."""
    agent, url = options.http_agent_options, split(options.url)
    own: dict[str, Any] = {"endpoint": url.geturl()}
    if options.protocol != "grpc":
        keep_alive = options.keep_alive if agent.keep_alive is None else agent.keep_alive
        limits = agent.max_sockets, options.concurrency_limit
        own = {
            "logs_endpoint": options.url,
            "encoding": "json" if options.protocol == "http/json" else "proto",
            "disable_keep_alives": not keep_alive,
            "max_conns_per_host": min(filter(None, limits), default=0),
        }
        for signal in Signal if url.path.endswith("/v1/logs") else ():
            sibling = url._replace(path=url.path.removesuffix("logs") + signal)
            own[f"{signal}_endpoint"] = SecretStr(sibling.geturl())
    user_agent = {} if options.user_agent is None else {"User-Agent": options.user_agent}
    return own | {
        "headers": user_agent | options.headers,
        "timeout": _duration(min(options.timeout_millis, processor.export_timeout_millis)),
        "compression": options.compression,
        "tls": {
            "ca_pem": agent.ca,
            "cert_pem": agent.cert,
            "key_pem": agent.key,
            "server_name_override": agent.servername and escape(agent.servername),
            "insecure_skip_verify": not agent.reject_unauthorized,
            "min_version": agent.min_version.removeprefix("TLSv"),
            "max_version": agent.max_version.removeprefix("TLSv"),
        },
        "sending_queue": {
            "num_consumers": options.concurrency_limit or 10,
            "sizer": "items",
            "queue_size": processor.max_queue_size,
            "batch": {
                "flush_timeout": _duration(processor.scheduled_delay_millis),
                "min_size": processor.max_export_batch_size,
                "max_size": processor.max_export_batch_size,
            },
        },
    }


def _duration(millis: float) -> str:
    return f"{abs(millis):f}ms"
