"""The `otlp_http` and `otlp_grpc` blocks."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from seamgate.exporter.protocol import Authenticator, Checks, Exporter, ExporterConfig
from seamgate.exporter.url import (
    OptionalUrl,
    Upstream,
    Url,
    grpc_endpoint,
    proxy_from_environment,
    secrets_in_header,
    secrets_in_url,
    shown,
    split,
)
from seamgate.otlp.batch import Signal
from seamgate.settings.address import is_loopback, split_address
from seamgate.settings.bearer import Auth, Authenticators
from seamgate.settings.errors import SetupError
from seamgate.settings.headers import Headers, header_value
from seamgate.settings.model import LOWER_CASE, BufferSize, Duration, IgnoredKey, PositiveInt
from seamgate.settings.tls import ClientTLS, client_contexts

_HTTP_1 = IgnoredKey("the exporter speaks HTTP/1.1")
_FEW_IDLE = IgnoredKey("the exporter keeps a connection for each request under way")
_BEHIND = "Put a Collector behind the gateway."


class OtlpConfig(ExporterConfig):
    """What OTLP over HTTP and over gRPC have in common."""

    RESERVED_HEADERS: ClassVar[re.Pattern[str]]

    headers: Headers = Field(default_factory=dict)
    """Sent with each request: a map, or a list of `{name, value}`."""
    auth: Auth | None = None
    """Takes credentials from a `bearertokenauth` or `oauth2client` extension."""
    tls: ClientTLS = Field(default_factory=ClientTLS)
    timeout: Duration = 30.0
    """How long an attempt may go without progress. 0 is no limit."""
    proxy_url: OptionalUrl = None
    """In place of HTTPS_PROXY, HTTP_PROXY and NO_PROXY."""
    read_buffer_size: BufferSize = None
    write_buffer_size: BufferSize = None

    @abstractmethod
    def urls(self) -> list[SecretStr]:
        """Where it connects, as the rules for proxies see it."""

    def proxy(self, url: SecretStr) -> SecretStr | None:
        return self.proxy_url or proxy_from_environment(split(url))

    def proxies(self) -> dict[str, Upstream]:
        return {
            "proxy_url" if self.proxy_url else f"{split(url).scheme.upper()}_PROXY": Upstream.of(it)
            for url in self.urls()
            if (it := self.proxy(url))
        }

    @property
    def skips_tls_verification(self) -> bool:
        return self.tls.insecure_skip_verify

    @property
    def authenticator(self) -> str | None:
        return self.auth.authenticator if self.auth else None

    def preflight(self, authenticators: Authenticators) -> Checks:
        def check_access() -> None:
            self.proxies()
            if self.auth:
                authenticators[self.auth.authenticator].preflight()

        return {("tls",): partial(client_contexts, self.tls), (): check_access}

    def secrets(self) -> list[str]:
        found = self.tls.secrets()
        for name, value in self.headers.items():
            found += secrets_in_header(name, value.get_secret_value())
        for url in self.urls():
            found += secrets_in_url(split(url))
            with suppress(SetupError):
                if proxy := self.proxy(url):
                    found += secrets_in_url(split(proxy))
        return list(dict.fromkeys(found))

    @field_validator("headers")
    @classmethod
    def _refuse_reserved(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name in headers:
            if cls.RESERVED_HEADERS.fullmatch(name.lower()):
                raise ValueError(f"cannot set {name}, which the exporter sets itself. Remove it.")
        return headers


class OtlpHttpConfig(OtlpConfig):
    """Sends OTLP over HTTP."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "profiles_endpoint": "Profiles cannot be redacted. Send them through a Collector.",
        "compression_params": "Remove it, and choose zstd for smaller requests.",
        "cookies": "Put a Cookie in headers.",
        "middlewares": _BEHIND,
    }
    RESERVED_HEADERS = re.compile("content-length|content-encoding|transfer-encoding")

    endpoint: Url | None = None
    """The base URL, to which /v1/logs, /v1/traces or /v1/metrics is appended."""
    logs_endpoint: OptionalUrl = None
    """The whole URL for logs, in place of `endpoint`."""
    traces_endpoint: OptionalUrl = None
    """The whole URL for traces."""
    metrics_endpoint: OptionalUrl = None
    """The whole URL for metrics."""
    encoding: Annotated[Literal["proto", "json"], LOWER_CASE] = "proto"
    """The format of each request."""
    compression: Annotated[Literal["gzip", "zstd", "deflate", "zlib", "none", ""], LOWER_CASE] = (
        "gzip"
    )
    """How each request is compressed."""
    disable_keep_alives: bool = False
    """Open a new connection for each request."""
    idle_conn_timeout: Annotated[Duration, Field(gt=0)] = 90.0
    """How long an idle connection is kept."""
    max_conns_per_host: PositiveInt | Literal[0] = 0
    """The most connections in use at once. 0 is no limit."""
    max_idle_conns: Annotated[int | None, _FEW_IDLE] = None
    max_idle_conns_per_host: Annotated[int | None, _FEW_IDLE] = None
    force_attempt_http2: Annotated[bool | None, _HTTP_1] = None
    http2_read_idle_timeout: Annotated[Duration | None, _HTTP_1] = None
    http2_ping_timeout: Annotated[Duration | None, _HTTP_1] = None

    def open(self, authenticators: Mapping[str, Authenticator]) -> Exporter:
        from seamgate.exporter.otlp_http import OtlpHttpExporter

        return OtlpHttpExporter(self, authenticators)

    def url(self, signal: Signal) -> SecretStr | None:
        own: SecretStr | None = getattr(self, f"{signal}_endpoint")
        if own or not self.endpoint:
            return own
        base = split(self.endpoint)
        return SecretStr(base._replace(path=f"{base.path.rstrip('/')}/v1/{signal}").geturl())

    def urls(self) -> list[SecretStr]:
        return list(self._endpoints().values())

    def upstreams(self) -> dict[str, Upstream]:
        return {key: Upstream.of(url) for key, url in self._endpoints().items()}

    def serves(self, signal: Signal) -> bool:
        return self.url(signal) is not None

    @property
    def origin(self) -> str:
        return " ".join(shown(url) for signal in Signal if (url := self.url(signal)))

    @property
    def destination(self) -> str:
        places = [shown(url) for url in self.urls()]
        bases, _, names = zip(*(place.rpartition("/v1/") for place in places), strict=True)
        if len(places) > 1 and len(set(bases)) == 1 and bases[0]:
            return f"{bases[0]}/v1/{{{','.join(names)}}}"
        return ", ".join(places)

    def destination_of(self, signal: Signal) -> str:
        return shown(url) if (url := self.url(signal)) else self.destination

    def _endpoints(self) -> dict[str, SecretStr]:
        keys = ("endpoint", *(f"{signal}_endpoint" for signal in Signal))
        return {key: url for key in keys if (url := getattr(self, key))}

    @field_validator("endpoint")
    @classmethod
    def _refuse_whole_url(cls, url: SecretStr | None) -> SecretStr | None:
        for signal in Signal:
            if url and split(url).path.rstrip("/").endswith(path := f"/v1/{signal}"):
                raise ValueError(
                    f"ends in {path}, and would have that appended again. "
                    f"Give the base URL, or use {signal}_endpoint."
                )
        return url

    @model_validator(mode="after")
    def _check_endpoint(self) -> Self:
        if not self._endpoints():
            raise ValueError("needs an endpoint, such as https://collector.example.com:4318")
        return self


class OtlpGrpcConfig(OtlpConfig):
    """Sends OTLP over gRPC."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("middlewares", "dialer_middleware"), _BEHIND
    )
    RESERVED_HEADERS = re.compile(
        "grpc-(encoding|timeout)|content-(length|type)|te|host|connection|transfer-encoding"
    )

    endpoint: Annotated[str, AfterValidator(grpc_endpoint)]
    """`host:port`, with TLS unless `tls.insecure`. `grpcs://` always has it, `grpc://` never."""
    compression: Annotated[Literal["gzip", "zstd", "none", ""], LOWER_CASE] = "gzip"
    """How each request is compressed."""
    timeout: Duration = 5.0
    """How long an attempt may go without progress. 0 is no limit."""
    authority: Annotated[str, AfterValidator(header_value)] = ""
    """The `:authority` of each request, in place of the endpoint."""
    user_agent: Annotated[str, AfterValidator(header_value)] = ""
    """In place of seamgate's own."""
    balancer_name: Annotated[
        str | None, IgnoredKey("each request under way has a connection of its own")
    ] = None
    keepalive: Annotated[
        dict[str, object] | None, IgnoredKey("a connection that has been idle is replaced")
    ] = None
    wait_for_ready: Annotated[bool | None, IgnoredKey("records wait in the spool")] = None

    def open(self, authenticators: Mapping[str, Authenticator]) -> Exporter:
        from seamgate.exporter.otlp_grpc import OtlpGrpcExporter

        return OtlpGrpcExporter(self, authenticators)

    @property
    def upstream(self) -> Upstream:
        scheme, _, address = self.endpoint.rpartition("://")
        # As in the Collector, http:// alone does not turn TLS off, and a CA turns it back on.
        insecure = self.tls.insecure and not (self.tls.ca_file or self.tls.ca_pem)
        plain = scheme == "grpc" or (insecure and scheme not in ("https", "grpcs"))
        return Upstream("http" if plain else "https", *split_address(address))

    def urls(self) -> list[SecretStr]:
        # Go's gRPC goes by HTTPS_PROXY, with TLS or without.
        return [SecretStr(str(self.upstream._replace(scheme="https")))]

    def upstreams(self) -> dict[str, Upstream]:
        return {"endpoint": self.upstream}

    @property
    def origin(self) -> str:
        return self.destination

    @property
    def destination(self) -> str:
        return str(self.upstream).replace("http", "grpc", 1)

    @field_validator("headers")
    @classmethod
    def _refuse_non_ascii(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not (value.get_secret_value().isascii() or name.lower().endswith("-bin")):
                raise ValueError(
                    f"has an emoji or another character outside ASCII in {name}. "
                    "gRPC allows that only if the name ends in -bin."
                )
        return headers

    @model_validator(mode="after")
    def _keep_credentials_private(self) -> Self:
        scheme, host, _ = self.upstream
        if scheme == "http" and (self.tls.ca_file or self.tls.ca_pem or self.tls.has_certificate):
            raise ValueError("has certificates in tls, but an endpoint without TLS. Use grpcs://")
        if scheme == "http" and self.auth and not is_loopback(host):
            raise ValueError("would send its token without TLS. Use TLS, or remove auth")
        return self
