"""The `service.telemetry` block and the `health_check` extension."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from seamgate.exporter.config import OtlpHttpConfig
from seamgate.exporter.url import Url, split
from seamgate.settings.address import Address, join_address, split_address
from seamgate.settings.headers import Headers
from seamgate.settings.model import LOWER_CASE, Block, IgnoredKey, PositiveInt, Settings, UserPath
from seamgate.settings.tls import ClientTLS, ServerTLS

FieldValue = str | int | float | bool

_ONE_FORMAT = IgnoredKey("every log line has the same form")


class LogsConfig(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "processors": "Set encoding: json, and collect the output."
    }

    level: Annotated[Literal["debug", "info", "warn", "error"], LOWER_CASE] = "info"
    encoding: Literal["console", "json"] = "console"
    output_paths: Annotated[tuple[str, ...], Field(min_length=1)] = ("stderr",)
    """`stderr`, `stdout`, or files to append to."""
    initial_fields: dict[str, FieldValue] = Field(default_factory=dict)
    """Added to every line."""
    development: Annotated[bool | None, _ONE_FORMAT] = None
    disable_caller: Annotated[bool | None, _ONE_FORMAT] = None
    disable_stacktrace: Annotated[bool | None, _ONE_FORMAT] = None
    sampling: Annotated[dict[str, Any] | None, IgnoredKey("the log is never sampled")] = None
    error_output_paths: Annotated[tuple[str, ...] | None, IgnoredKey("there is only one log")] = (
        None
    )


class ResourceLabels(Settings):
    included: tuple[str, ...] = ()
    """Patterns of attribute names, in which `*` matches anything."""
    excluded: tuple[str, ...] = ()
    """Patterns that take names out of those again."""


class Prometheus(Settings):
    host: str = "localhost"
    """The host on which `/metrics` is served, with no authentication."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8888
    """Its port. 0 takes a free one."""
    without_type_suffix: bool = True
    """Leave `_total` off counters."""
    without_units: bool = True
    """Leave units such as `_seconds` off names."""
    without_scope_info: bool = True
    """Leave the `otel_scope_*` labels off series."""
    with_resource_constant_labels: ResourceLabels = Field(default_factory=ResourceLabels)
    """The resource's attributes to repeat on every metric."""

    @property
    def endpoint(self) -> str:
        return join_address(self.host.strip("[]"), self.port)

    @model_validator(mode="after")
    def _check_host(self) -> Self:
        try:
            split_address(self.endpoint)
        except ValueError:
            raise ValueError("needs a host that is a name or an IP address") from None
        return self


class Push(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "headers_list": "Use headers.",
        "default_histogram_aggregation": "Remove it: the one histogram has fixed buckets.",
    }

    protocol: Literal["http/protobuf"] = "http/protobuf"
    """The only one."""
    endpoint: Url
    """With no path, /v1/metrics is appended."""
    headers: Headers = Field(default_factory=dict)
    """Added to every push."""
    compression: Literal["gzip", "none"] = "gzip"
    timeout: PositiveInt = 10_000
    """In milliseconds."""
    temporality_preference: Literal["cumulative", "delta"] = "cumulative"
    insecure: Annotated[bool | None, IgnoredKey("the endpoint's scheme decides")] = None
    certificate: UserPath | None = None
    """The authorities to trust, in place of the system's."""
    client_certificate: UserPath | None = None
    """A PEM file, for mutual TLS."""
    client_key: UserPath | None = None
    """The PEM file of its key."""

    def exporter(self) -> OtlpHttpConfig:
        """Own metrics leave as records do, with the same trust and proxies, and no redirect."""
        url = split(self.endpoint)
        path = "/v1/metrics" if url.path in ("", "/") else url.path
        return OtlpHttpConfig.model_construct(
            metrics_endpoint=SecretStr(url._replace(path=path).geturl()),
            headers=self.headers,
            compression=self.compression,
            timeout=self.timeout / 1000,
            tls=ClientTLS.model_construct(
                ca_file=self.certificate,
                cert_file=self.client_certificate,
                key_file=self.client_key,
            ),
        )

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if bool(self.client_certificate) != bool(self.client_key):
            raise ValueError("needs client_certificate and client_key together")
        return self


class PullExporter(Settings):
    prometheus: Prometheus = Field(default_factory=Prometheus)


class Pull(Settings):
    exporter: PullExporter


class PeriodicExporter(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {"console": "Use otlp, or a pull reader."}

    otlp: Push


class Periodic(Settings):
    interval: PositiveInt = 60_000
    """In milliseconds."""
    timeout: PositiveInt = 30_000
    """For one collection and its push, in milliseconds."""
    exporter: PeriodicExporter


class ReaderConfig(Settings):
    pull: Pull | None = None
    periodic: Periodic | None = None


class MetricsConfig(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {"views": "Relabel the metrics where they land."}

    level: Annotated[Literal["none", "basic", "normal", "detailed"], LOWER_CASE] = "normal"
    """`none` turns metrics off, and `basic` leaves out those of batching."""
    readers: tuple[ReaderConfig, ...] = ()
    """With none, no port is opened and nothing is pushed."""
    address: Address | None = None
    """An older spelling of one Prometheus reader."""

    @property
    def pulls(self) -> list[Prometheus]:
        found = [reader.pull.exporter.prometheus for reader in self.readers if reader.pull]
        if self.address:
            host, port = split_address(self.address)
            found.append(Prometheus(host=host, port=port))
        return [] if self.level == "none" else found

    @property
    def pushes(self) -> list[Periodic]:
        found = [reader.periodic for reader in self.readers if reader.periodic]
        return [] if self.level == "none" else found


class TracesConfig(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "processors": "Remove it: the gateway does not trace itself."
    }

    level: Annotated[str | None, IgnoredKey("the gateway does not trace itself")] = None
    propagators: Annotated[
        tuple[str, ...] | None, IgnoredKey("the gateway does not trace itself")
    ] = None


class TelemetryConfig(Settings):
    logs: LogsConfig = Field(default_factory=LogsConfig)
    metrics: MetricsConfig = Field(default_factory=MetricsConfig)
    traces: TracesConfig | None = None
    resource: dict[str, FieldValue | None] = Field(default_factory=dict)
    """Attributes of the gateway's own metrics. A null removes a default one."""

    @field_validator("resource", mode="before")
    @classmethod
    def _flatten_attributes(cls, given: Any) -> object:
        """Newer Collectors list them under `attributes`."""
        if not (isinstance(given, dict) and isinstance(given.get("attributes"), list)):
            return given
        flat = dict(given)
        for pair in flat.pop("attributes"):
            if not (isinstance(pair, dict) and pair.keys() == {"name", "value"}):
                raise ValueError("takes attributes as a list of {name, value}")
            flat[str(pair["name"])] = pair["value"]
        return flat


class ResponseBody(Settings):
    healthy: str = ""
    """The body of a 200."""
    unhealthy: str = ""
    """The body of a 503."""


class HealthConfig(Block):
    """Answers probes: whether the gateway is alive, and whether it takes requests."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "check_collector_pipeline": "Alert on seamgate_exporter_failing: a gateway whose upstream "
        "is down must stay in service, to keep what it is sent.",
        **dict.fromkeys(("use_v2", "http", "grpc", "component_health"), "Use endpoint and path."),
    }

    endpoint: Address = "localhost:13133"
    """Where to listen, as host:port."""
    path: Annotated[str, Field(pattern="^/")] = "/"
    """Answers 200 while the gateway takes requests, and 503 as it starts and stops."""
    response_body: ResponseBody | None = None
    tls: ServerTLS | None = None
