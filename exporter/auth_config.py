"""The `oauth2client` block."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from seamgate.exporter.url import (
    Upstream,
    Url,
    proxy_from_environment,
    secrets_in_header,
    secrets_in_url,
    split,
)
from seamgate.settings.bearer import AuthenticatorConfig, read_lines
from seamgate.settings.errors import SetupError
from seamgate.settings.headers import HeaderValue
from seamgate.settings.model import Block, Duration, UserPath
from seamgate.settings.tls import ClientTLS, client_contexts

_PUBLIC_PARAMETERS = ("audience", "resource", "scope")


class OAuth2Config(AuthenticatorConfig, Block):
    """Gets tokens for exporters from an OAuth 2 issuer, by the client credentials grant."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = dict.fromkeys(
        (
            *("client_certificate_key", "client_certificate_key_file", "client_certificate_key_id"),
            *("signature_algorithm", "iss", "claims"),
        ),
        "It is for the JWT grant. Use a client secret, or put a Collector behind the gateway.",
    ) | {"audience": "It is for the JWT grant. Use endpoint_params.audience."}

    token_url: Url
    """The issuer's token endpoint."""
    client_id: Annotated[str, Field(coerce_numbers_to_str=True)] = ""
    """The name that the issuer knows the gateway by."""
    client_id_file: UserPath | None = None
    """A file that holds it, and is read for each new token. It overrides `client_id`."""
    client_secret: HeaderValue | None = None
    """The secret that goes with that name."""
    client_secret_file: UserPath | None = None
    """A file that holds it, and is read for each new token. It overrides `client_secret`."""
    grant_type: Literal["client_credentials", ""] = "client_credentials"
    """The only grant that is supported."""
    scopes: tuple[str, ...] = ()
    """The scopes to ask for."""
    endpoint_params: dict[str, HeaderValue | list[HeaderValue]] = Field(default_factory=dict)
    """More parameters for the token request, such as `audience`."""
    tls: ClientTLS = Field(default_factory=ClientTLS)
    timeout: Duration = 30.0
    """For getting a token. 0 is no limit."""
    expiry_buffer: Duration = 300.0
    """How long before it expires a token is renewed, but never in the first half of its life."""

    def client(self) -> tuple[str, str]:
        """The id and the secret, as they are now."""
        secret = self.client_secret.get_secret_value() if self.client_secret else ""
        return (
            read_lines(self.client_id_file)[0] if self.client_id_file else self.client_id,
            read_lines(self.client_secret_file)[0] if self.client_secret_file else secret,
        )

    def parameters(self) -> list[tuple[str, str]]:
        return [
            (name, value.get_secret_value())
            for name, given in self.endpoint_params.items()
            for value in (given if isinstance(given, list) else [given])
        ]

    def proxies(self) -> dict[str, Upstream]:
        """The proxy in use, by the environment variable that names it."""
        proxy = proxy_from_environment(url := split(self.token_url))
        return {f"{url.scheme.upper()}_PROXY": Upstream.of(proxy)} if proxy else {}

    @property
    def skips_tls_verification(self) -> bool:
        return self.tls.insecure_skip_verify

    def preflight(self) -> None:
        self.client()
        client_contexts(self.tls)
        self.proxies()

    def secrets(self) -> list[str]:
        found = self.tls.secrets() + secrets_in_url(split(self.token_url))
        for name, value in self.parameters():
            found += secrets_in_header(name, value) if name not in _PUBLIC_PARAMETERS else ()
        if self.client_secret:
            found.append(self.client_secret.get_secret_value())
        with suppress(SetupError):
            found.append(self.client()[1])
        return list(dict.fromkeys(found))

    @model_validator(mode="after")
    def _check_client(self) -> Self:
        for key in ("client_id", "client_secret"):
            if not (getattr(self, key) or getattr(self, f"{key}_file")):
                raise ValueError(f"needs {key} or {key}_file")
        return self
