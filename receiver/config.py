"""The `otlp` receiver's block."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, field_validator, model_validator

from seamgate.otlp.batch import Signal
from seamgate.settings.address import Address, is_loopback, split_address
from seamgate.settings.bearer import Auth
from seamgate.settings.headers import HeaderName, Headers
from seamgate.settings.model import (
    MAY_BE_BARE,
    Block,
    BufferSize,
    Duration,
    PositiveInt,
    Settings,
    refusing,
)
from seamgate.settings.tls import ServerTLS

Compression = Literal["", "gzip", "zstd", "zlib", "deflate"]
UrlPath = Annotated[str, AfterValidator(lambda path: "/" + path.lstrip("/"))]

_NO_METADATA = (
    "is not supported, since headers would pass unredacted. "
    "Set the upstream's headers on the exporter."
)


class ListenerConfig(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "middlewares": "Put a proxy or a Collector in front of the gateway.",
        "dialer": "Remove it: a listener does not dial.",
    }

    endpoint: Address
    """Where to listen, as host:port. Port 0 takes a free one."""
    transport: Literal["tcp"] = "tcp"
    """Only TCP."""
    tls: ServerTLS | None = None
    auth: Auth | None = None
    allow_unauthenticated: bool = False
    """Listen beyond loopback with no authentication. Whoever connects can then forge feedback."""
    include_metadata: Annotated[bool, AfterValidator(refusing(True, _NO_METADATA))] = False
    """Only false: a request's headers never travel on with its records."""

    @property
    def authenticates(self) -> bool:
        return bool(self.auth or (self.tls and self.tls.client_ca_file))

    @property
    def is_local(self) -> bool:
        return is_loopback(split_address(self.endpoint)[0])

    @model_validator(mode="after")
    def _require_authentication(self) -> Self:
        if not (self.is_local or self.authenticates or self.allow_unauthenticated):
            raise ValueError(
                f"listens beyond loopback, on {self.endpoint}, with no authentication. "
                "Set auth.authenticator or tls.client_ca_file, or allow_unauthenticated: true."
            )
        return self


class Cors(Settings):
    allowed_origins: tuple[str, ...] = ()
    """The web pages that may send. A `*` stands for any run of characters."""
    allowed_headers: tuple[HeaderName, ...] = ()
    """Request headers that such a page may set, beside those that OTLP needs."""
    exposed_headers: tuple[HeaderName, ...] = ()
    """Response headers that such a page may read."""
    max_age: Annotated[int, Field(ge=0)] = 0
    """Seconds for which a browser may keep a preflight's answer."""


class HttpConfig(ListenerConfig):
    endpoint: Address = "localhost:4318"
    max_request_body_size: PositiveInt = 64 << 20
    """In bytes, before and after inflation."""
    compression_algorithms: tuple[Compression, ...] = get_args(Compression)
    """The content encodings to accept. The empty one is no compression."""
    logs_url_path: UrlPath = "/v1/logs"
    """Where logs are posted."""
    traces_url_path: UrlPath = "/v1/traces"
    """Where spans are posted."""
    metrics_url_path: UrlPath = "/v1/metrics"
    """Where metrics are posted."""
    response_headers: Headers = Field(default_factory=dict)
    """Added to every answer."""
    read_header_timeout: Duration = 10.0
    """For a new connection's handshake and first headers. Any timeout of 0 is none."""
    read_timeout: Duration = 60.0
    """For a request's body."""
    write_timeout: Duration = 30.0
    """For the client to take the answer."""
    idle_timeout: Duration = 120.0
    """From an answer until the next request's headers are in."""
    keep_alives_enabled: bool = True
    """If false, a connection is closed after each answer."""
    cors: Annotated[Cors, MAY_BE_BARE] = Field(default_factory=Cors)

    def path(self, signal: Signal) -> str:
        return str(getattr(self, f"{signal}_url_path"))

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        if len({self.path(signal) for signal in Signal}) < len(Signal):
            raise ValueError("gives two signals the same URL path")
        return self


class ServerParameters(Settings):
    max_connection_idle: Duration = 120.0
    """A connection with no call for this long is closed."""
    max_connection_age: Duration = 0.0
    """A connection is asked to close at this age. 0 is never."""
    max_connection_age_grace: Duration = 0.0
    """How long its calls may then go on. 0 is no limit."""
    time: Duration = 7200.0
    """The silence after which the server pings."""
    timeout: Duration = 20.0
    """The wait for that ping's answer."""


class EnforcementPolicy(Settings):
    min_time: Duration = 300.0
    """The least time between a client's pings."""
    permit_without_stream: bool = False
    """Whether a client may ping while it has no call."""


class Keepalive(Settings):
    server_parameters: ServerParameters = Field(default_factory=ServerParameters)
    enforcement_policy: EnforcementPolicy = Field(default_factory=EnforcementPolicy)


class GrpcConfig(ListenerConfig):
    endpoint: Address = "localhost:4317"
    max_recv_msg_size_mib: Annotated[PositiveInt, Field(lt=2048)] = 64
    """Before and after inflation."""
    max_concurrent_streams: PositiveInt = 100
    """For each connection."""
    read_timeout: Duration = 60.0
    """For a request's message."""
    keepalive: Keepalive = Field(default_factory=Keepalive)
    read_buffer_size: BufferSize = None
    write_buffer_size: BufferSize = None

    @field_validator("tls")
    @classmethod
    def _refuse_fixed_tls(cls, tls: ServerTLS | None) -> ServerTLS | None:
        if tls and (tls.min_version != "1.2" or tls.max_version != "1.3" or tls.cipher_suites):
            raise ValueError(
                "cannot set min_version, max_version or cipher_suites over gRPC, which always "
                "offers TLS 1.2 and 1.3. Remove them, or receive over http."
            )
        return tls


class Protocols(Settings):
    http: Annotated[HttpConfig | None, MAY_BE_BARE] = None
    grpc: Annotated[GrpcConfig | None, MAY_BE_BARE] = None

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if not (self.http or self.grpc):
            raise ValueError("needs http, grpc or both")
        return self


class ReceiverConfig(Settings):
    protocols: Protocols

    @property
    def listeners(self) -> dict[str, ListenerConfig]:
        """The enabled protocols, by name."""
        return {name: listener for name, listener in self.protocols if listener}
