"""The `tls` block of a listener or an exporter, and the `ssl` contexts that are built from it."""

import logging
import ssl
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import truststore
from pydantic import BeforeValidator, SecretStr, model_validator

from seamgate.settings.errors import SetupError
from seamgate.settings.model import Block, Duration, UserPath

log = logging.getLogger(__name__)
T = TypeVar("T")

_VERSIONS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}


def _version(given: object) -> str:
    # Unquoted, YAML reads a version as a number.
    if str(given) not in ("1.2", "1.3"):
        raise ValueError("must be 1.2 or 1.3; older versions of TLS are not safe")
    return str(given)


Version = Annotated[
    Literal["1.2", "1.3"],
    BeforeValidator(_version, json_schema_input_type=Literal["1.2", "1.3"] | float),
]


class TLS(Block):
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "curve_preferences": "Remove it: the TLS library negotiates the curve.",
        "include_insecure_cipher_suites": "Remove it: only safe cipher suites are offered.",
        "tpm": "Give the key in key_file.",
    }

    ca_file: UserPath | None = None
    """The authorities that an exporter trusts, in place of the system's."""
    ca_pem: SecretStr | None = None
    """The same, as PEM text."""
    include_system_ca_certs_pool: bool = False
    """Trust the system's authorities as well as `ca_file`."""
    cert_file: UserPath | None = None
    """This side's certificate, with its chain."""
    cert_pem: SecretStr | None = None
    """The same, as PEM text."""
    key_file: UserPath | None = None
    """The certificate's private key, with no passphrase."""
    key_pem: SecretStr | None = None
    """The same, as PEM text."""
    min_version: Version = "1.2"
    """The oldest version of TLS to speak."""
    max_version: Version = "1.3"
    """The newest."""
    cipher_suites: tuple[str, ...] = ()
    """For TLS 1.2, by IANA name, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256."""
    reload_interval: Duration = 0.0
    """The least time between two looks at whether the files have changed."""

    @property
    def has_certificate(self) -> bool:
        return bool(self.cert_file or self.cert_pem)

    def secrets(self) -> list[str]:
        return [self.key_pem.get_secret_value().strip()] if self.key_pem else []

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        for part in ("ca", "cert", "key"):
            if getattr(self, f"{part}_file") and getattr(self, f"{part}_pem"):
                raise ValueError(f"takes {part}_file or {part}_pem, not both")
        if self.has_certificate != bool(self.key_file or self.key_pem):
            raise ValueError("needs a certificate and its key together")
        if self.min_version > self.max_version:
            raise ValueError("has a min_version above its max_version")
        return self


class ClientTLS(TLS):
    insecure: bool = False
    """Send gRPC without TLS. Over HTTP, the URL's scheme alone decides."""
    insecure_skip_verify: bool = False
    """Accept any certificate. Whoever is on the path can then read what is sent."""
    server_name_override: str | None = None
    """The name to expect in the certificate, in place of the endpoint's host."""


class ServerTLS(TLS):
    client_ca_file: UserPath | None = None
    """Demand a client certificate from one of these authorities. Its subject names the sender."""
    client_ca_file_reload: Literal[True] = True
    """Every file is read again when it changes."""

    @model_validator(mode="after")
    def _check_listener(self) -> Self:
        if not self.has_certificate:
            raise ValueError("needs cert_file and key_file; leave tls out to listen without it")
        if (self.ca_file or self.ca_pem) and not self.client_ca_file:
            raise ValueError(
                "has a ca_file, which checks no client. "
                "Name it client_ca_file to demand client certificates, or remove it"
            )
        return self


class Pems(NamedTuple):
    """What a block's files hold at one moment. A part that is not configured is None."""

    authorities: bytes | None
    certificate: bytes | None
    key: bytes | None


class Reloading(Generic[T]):
    """What `build` makes of a block's files, as they last were in good order."""

    def __init__(self, tls: TLS, build: Callable[[Pems], T]) -> None:
        self._tls = tls
        self._build = build
        self._pems = _read(tls)
        self._built = build(self._pems)
        self._looked = time.monotonic()
        self._fault = ""

    def current(self) -> T:
        if time.monotonic() - self._looked >= self._tls.reload_interval:
            self._looked = time.monotonic()
            try:
                if (pems := _read(self._tls)) != self._pems:
                    self._built, self._pems, self._fault = self._build(pems), pems, ""
            except SetupError as error:
                # A certificate and its key are seldom replaced in the same instant.
                if str(error) != self._fault:
                    log.warning("%s The former TLS files stay in use.", error)
                self._fault = str(error)
        return self._built


def server_context(tls: ServerTLS) -> ssl.SSLContext:
    """A listener's context, whose every handshake uses the current files."""
    contexts = Reloading(tls, lambda pems: build_server_context(tls, pems))

    def use_current(connection: ssl.SSLObject, _name: object, _context: object) -> None:
        connection.context = contexts.current()

    first = contexts.current()
    first.sni_callback = use_current
    return first


def build_server_context(tls: ServerTLS, pems: Pems) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if tls.client_ca_file:
        context.verify_mode = ssl.CERT_REQUIRED
        # A resumed session would skip the check against authorities that have since changed.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
    return _configure(context, tls, pems)


def client_contexts(tls: ClientTLS) -> Reloading[ssl.SSLContext]:
    return Reloading(tls, lambda pems: build_client_context(tls, pems))


def build_client_context(tls: ClientTLS, pems: Pems) -> ssl.SSLContext:
    system = pems.authorities is None or tls.include_system_ca_certs_pool
    context = (truststore.SSLContext if system else ssl.SSLContext)(ssl.PROTOCOL_TLS_CLIENT)
    if tls.insecure_skip_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return _configure(context, tls, pems)


def _configure(context: ssl.SSLContext, tls: TLS, pems: Pems) -> ssl.SSLContext:
    context.minimum_version = _VERSIONS[tls.min_version]
    context.maximum_version = _VERSIONS[tls.max_version]
    if tls.cipher_suites:
        _limit_ciphers(context, tls.cipher_suites)
    if pems.authorities is not None:
        try:
            context.load_verify_locations(cadata=pems.authorities.decode())
        except (ssl.SSLError, ValueError):
            source = _authorities_file(tls) or "tls.ca_pem"
            raise SetupError(f"{source} holds no CA certificate in PEM form.") from None
    if pems.certificate is not None and pems.key is not None:
        _load_identity(context, tls, pems.certificate, pems.key)
    return context


def _limit_ciphers(context: ssl.SSLContext, suites: tuple[str, ...]) -> None:
    # TLS 1.3's suites, which have no "WITH", are always on, as in the Collector.
    offered = {cipher["name"] for cipher in context.get_ciphers()}
    chosen = []
    for suite in suites:
        name = suite
        if "_WITH_" in suite:
            name = suite.removeprefix("TLS_").replace("_WITH", "").replace("AES_", "AES")
            name = name.replace("_CBC", "").replace("1305_SHA256", "1305").replace("_", "-")
            chosen.append(name)
        if name not in offered:
            raise SetupError(f"tls.cipher_suites: {suite} is unknown or not safe. Remove it.")
    if chosen:
        context.set_ciphers(":".join(chosen))


def _load_identity(context: ssl.SSLContext, tls: TLS, certificate: bytes, key: bytes) -> None:
    names = (tls.cert_file or "tls.cert_pem", tls.key_file or "tls.key_pem")

    def refuse_to_prompt() -> str:
        raise SetupError(f"The key in {names[1]} is encrypted. Give it without a passphrase.")

    try:
        if tls.cert_file and tls.key_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, refuse_to_prompt)
        else:
            # `ssl` reads keys from files alone. This one is private, and gone at once.
            with TemporaryDirectory() as directory:
                both = Path(directory, "identity.pem")
                both.write_bytes(certificate + b"\n" + key)
                context.load_cert_chain(both, password=refuse_to_prompt)
    except OSError:
        raise SetupError(
            f"{names[0]} and {names[1]} are not a certificate and its key, in PEM form."
        ) from None


def _authorities_file(tls: TLS) -> Path | None:
    return tls.client_ca_file if isinstance(tls, ServerTLS) else tls.ca_file


def _read(tls: TLS) -> Pems:
    return Pems(
        _pem(_authorities_file(tls), tls.ca_pem),
        _pem(tls.cert_file, tls.cert_pem),
        _pem(tls.key_file, tls.key_pem),
    )


def _pem(path: Path | None, inline: SecretStr | None) -> bytes | None:
    """PEM is ASCII: all else is a BOM or a comment, on which the TLS libraries would stumble."""
    if not path:
        return inline.get_secret_value().encode("ascii", "ignore") if inline else None
    try:
        return path.read_text("ascii", "ignore").encode()
    except OSError as error:
        raise SetupError(f"The TLS file {path} cannot be read: {error.strerror}.") from None
