"""The gateway as an agent must see it: OpenTelemetry's variables, and a profile's placeholders."""

import re
import socket
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlsplit

from seamgate.cli.exec.settings import SettingValue
from seamgate.profiles.launch import PLACEHOLDER, SIGNALS
from seamgate.service.exec_server.messages import ListenerInfo
from seamgate.settings.address import is_loopback
from seamgate.settings.errors import SetupError
from seamgate.spool.directory import write_private

AUTHORITIES = "NODE_EXTRA_CA_CERTS"
_OTLP = "OTEL_EXPORTER_OTLP_"
HEADERS = f"{_OTLP}HEADERS"
_SDK_FILES = "OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"
# An SDK with no endpoint falls back on the default port. Nothing can listen on port 0.
_NOWHERE = ListenerInfo("127.0.0.1", 0, {it: f"/v1/{it}" for it in SIGNALS}, frozenset())


class UnusableListener(SetupError):
    """The gateway's listener is not one that the agent could send to."""


@dataclass(frozen=True, slots=True)
class Target:
    """By default it is nowhere, and silences an agent."""

    listener: ListenerInfo = _NOWHERE
    authorities: str = ""
    """The file of certificates that verifies the listener, if that has TLS."""
    bridge: str = ""
    """The URL of the run's own gRPC port, if it has one."""

    @classmethod
    def trusting(cls, listener: ListenerInfo, directory: Path, given: Mapping[str, str]) -> Self:
        """An agent drops its records in silence if it cannot verify TLS, so check that first."""
        if not listener.certificates:
            return cls(listener)
        if listener.demands_certificate and not any(
            value for name, value in given.items() if "CLIENT_CERT" in name
        ):
            raise SetupError(
                f"The gateway demands a client certificate. Set {_OTLP}CLIENT_CERTIFICATE and "
                f"{_OTLP}CLIENT_KEY, or add a receiver on loopback without one."
            )
        bundle = listener.certificates.encode()
        for name in (AUTHORITIES, f"{_OTLP}CERTIFICATE"):
            with suppress(OSError):  # Node too goes on without a file that it cannot read.
                bundle += b"\n" + Path(given.get(name, "")).read_bytes()
        # An agent takes one file, so the user's authorities are in it too.
        path = directory / "authorities.pem"
        write_private(path, _issuer_first(bundle, listener))
        target = cls(listener, str(path))
        _check_certificate(target)
        return target

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        context.load_verify_locations(self.authorities)
        return context

    @property
    def is_on(self) -> bool:
        return bool(self.listener.port)

    def variables(self, *, brief: bool = False) -> dict[str, str]:
        """Every standard variable that says where records go, since any may be inherited.

        `brief` leaves out those that only guard against that.
        """
        listener = self.listener
        variables = {
            f"OTEL_{signal.upper()}_EXPORTER": "otlp" if signal in listener.signals else "none"
            for signal in SIGNALS
        }
        if not self.is_on:
            variables["OTEL_SDK_DISABLED"] = "true"
        # Some programs do not decode the general headers, so those are barely encoded.
        places = [(_OTLP, listener.base or listener.origin, " =+/:")]
        if not (brief and listener.base):
            places += [(f"{_OTLP}{it.upper()}_", listener.url(it), "") for it in SIGNALS]
        for prefix, url, safe in places:
            pairs = (f"{name}={quote(value, safe)}" for name, value in listener.headers.items())
            variables[f"{prefix}ENDPOINT"] = url
            variables[f"{prefix}PROTOCOL"] = "http/protobuf"
            variables[f"{prefix}HEADERS"] = ",".join(pairs)
            if self.authorities:
                variables |= dict.fromkeys((AUTHORITIES, f"{prefix}CERTIFICATE"), self.authorities)
        return {name: value for name, value in variables.items() if value or not brief}

    def is_spoiled_by(self, variable: str) -> bool:
        """An SDK with a file ignores all else, and one with certificates may refuse plain HTTP."""
        is_for_tls = re.fullmatch(rf"{_OTLP}\w*(CERTIFICATE|CLIENT_KEY)", variable)
        return variable in _SDK_FILES or bool(is_for_tls and not self.authorities)

    def fill(self, template: Any, variables: Mapping[str, str] = {}) -> Any:
        """A profile's value for this gateway. A table loses the members that come out empty."""
        if isinstance(template, Mapping):
            filled = {name: self.fill(member, variables) for name, member in template.items()}
            return {name: member for name, member in filled.items() if member not in ("", {})}
        if not isinstance(template, str):
            return template
        tables = {"{variables}": variables, "{headers}": self.listener.headers}
        if template in tables:
            return dict(tables[template])
        return PLACEHOLDER.sub(lambda found: self._text(found[1]), template)

    def receives(self, destination: str) -> bool:
        """Whether a URL from an agent's settings is this gateway's."""
        host, port = _address(destination)
        listener = self.listener
        is_here = host == listener.host or (is_loopback(host) and is_loopback(listener.host))
        is_a_listener = is_here and port in (listener.port, listener.grpc_port or -1)
        return is_a_listener or bool(self.bridge and destination == self.bridge)

    def bypasses(self, destinations: Iterable[SettingValue]) -> list[SettingValue]:
        return [it for it in destinations if not (is_nowhere(it.text) or self.receives(it.text))]

    def _text(self, placeholder: str) -> str:
        listener = self.listener
        match placeholder:
            case "endpoint" if not listener.base:
                raise UnusableListener(
                    "needs the receiver's URL paths to end in /v1/logs and the like"
                )
            case "endpoint":
                return listener.base
            case "grpc" if self.bridge:
                return self.bridge
            case "grpc" if not listener.grpc_port:
                raise UnusableListener("needs the receiver to have protocols.grpc, like its http")
            case "grpc":
                return listener.grpc_origin
            case "plain_headers" if "," in "".join(listener.headers.values()):
                raise UnusableListener("needs the listener to have a token with no comma")
            case "plain_headers":
                return ",".join(f"{name}={value}" for name, value in listener.headers.items())
            case "authorities":
                return self.authorities
        return listener.url(placeholder)


def is_nowhere(destination: str) -> bool:
    return Target().receives(destination)


def shown(destination: str) -> str:
    """A destination without the parts of a URL that may hold a credential."""
    with suppress(ValueError):
        if (url := urlsplit(destination)).netloc:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    return destination


def _address(destination: str) -> tuple[str, int | None]:
    with suppress(ValueError):
        url = urlsplit(destination.strip("'\" "))
        return url.hostname or "", url.port
    return "", None


def _issuer_first(bundle: bytes, listener: ListenerInfo) -> bytes:
    """Some agents read only a file's first certificate."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    with suppress(ValueError):
        chain = x509.load_pem_x509_certificates(listener.certificates.encode())
        by_subject = {it.subject: it for it in x509.load_pem_x509_certificates(bundle)}
        root = chain[0]
        for _ in by_subject:
            root = by_subject.get(root.issuer, root)
        return root.public_bytes(Encoding.PEM) + bundle
    return bundle


def _check_certificate(target: Target) -> None:
    listener = target.listener
    try:
        with socket.create_connection((listener.host, listener.port), timeout=10) as plain:
            target.tls_context().wrap_socket(plain, server_hostname=listener.host).close()
    except ssl.SSLCertVerificationError as error:
        cause = error.verify_message.rstrip(".")
        raise SetupError(
            f"The agent would refuse the gateway's certificate: {cause}. "
            f"It must be for {listener.host}, and its authority must be in {AUTHORITIES}."
        ) from None
    except OSError:
        pass  # The listener may want the client certificate, which is the agent's to show.
