"""Who may send, and under what name: by bearer token or client certificate, and no web page."""

import hashlib
import hmac
import logging
import re
import time
from collections.abc import Mapping
from functools import lru_cache

from seamgate.receiver.answers import Rejection
from seamgate.receiver.config import HttpConfig, ListenerConfig
from seamgate.settings.address import is_loopback
from seamgate.settings.bearer import Authenticators, BearerConfig, find_authenticator
from seamgate.settings.errors import SetupError

log = logging.getLogger(__name__)

_REREAD_SECONDS = 1.0
_HOST = re.compile(r"(?:\[(.*)\]|([^:]*?)\.?)(?::\d*)?")


class Senders:
    """One listener's authentication."""

    def __init__(self, listener: ListenerConfig, authenticators: Authenticators) -> None:
        self._bearer = None
        self.header = ""
        """The header that carries the token, in lower case."""
        if listener.auth:
            config = find_authenticator(listener.auth, authenticators)
            self._bearer = _Bearer(listener.auth.authenticator, config)
            self.header = config.header.lower()

    def identify(self, credentials: str, certificate: bytes | None) -> str:
        """The sender's name, given that header's value and the verified certificate in DER."""
        names = [self._bearer.name(credentials)] if self._bearer else []
        if certificate:
            names.append(_subject(certificate))
        return " ".join(names)


class BrowserPolicy:
    """Keeps web pages out, but for those that `cors` lists."""

    def __init__(self, config: HttpConfig, token_header: str) -> None:
        cors = config.cors
        self._local_hosts_only = config.is_local and not config.authenticates
        # A browser presents a client certificate by itself, but never a token.
        self._listed_origins_only = not config.auth
        self._origins = [
            re.compile(re.escape(origin).replace(r"\*", ".*"), re.I)
            for origin in cors.allowed_origins
        ]
        self._exposed = ", ".join(cors.exposed_headers)
        allowed = ("content-type", "content-encoding", token_header, *cors.allowed_headers)
        self._allowed = ", ".join(filter(None, allowed))
        self._max_age = cors.max_age
        self._good_host = "localhost"

    def admit(self, method: bytes, headers: Mapping[str, str]) -> dict[str, str]:
        """The CORS headers that the answer needs, unless the request is rejected."""
        host = headers.get("host", self._good_host)
        if self._local_hosts_only and host != self._good_host:
            # A page whose own name was rebound to this machine sends that name.
            match = _HOST.fullmatch(host)
            if not match or not is_loopback(match[1] or match[2] or ""):
                raise Rejection(403, "the Host is not loopback; other names need authentication")
            self._good_host = host
        origin = headers.get("origin")
        if origin is None:
            return {}
        if not (origin.isprintable() and any(each.fullmatch(origin) for each in self._origins)):
            if self._listed_origins_only:
                raise Rejection(403, "the Origin is not in cors.allowed_origins")
            return {}
        granted = {
            "Access-Control-Allow-Origin": origin,
            "Access-Control-Allow-Credentials": "true",
            "Access-Control-Expose-Headers": self._exposed,
            "Vary": "Origin",
        }
        if method == b"OPTIONS":
            # With credentials, a browser takes `*` for a header's name.
            asked = headers.get("access-control-request-headers", "")
            echo = "*" in self._allowed and asked.isprintable()
            granted["Access-Control-Allow-Headers"] = asked if echo else self._allowed
            granted["Access-Control-Allow-Methods"] = "POST"
            granted["Access-Control-Max-Age"] = str(self._max_age or "")
        return {name: value for name, value in granted.items() if value}


class _Bearer:
    def __init__(self, name: str, config: BearerConfig) -> None:
        self._config = config
        self._parties = [(name, config), *config.senders.items()]
        self._faults: set[str] = set()
        if faults := self._read():
            raise SetupError(min(faults))

    def name(self, credentials: str) -> str:
        scheme = f"{self._config.scheme} ".lstrip()
        if credentials and credentials[: len(scheme)].lower() == scheme.lower():
            digest = _digest(credentials[len(scheme) :].strip())
            name = self._match(digest) if time.monotonic() < self._fresh_until else None
            # A miss reads the files again, so that a new token works from its first request.
            if name is None:
                faults = self._read()
                for fault in faults - self._faults:
                    log.warning("%s", fault)
                self._faults = faults
                name = self._match(digest)
            if name is not None:
                return name
        raise Rejection(401, f"the {self._config.header} header holds no valid {scheme}token")

    def _match(self, digest: bytes) -> str | None:
        names = [name for known, name in self._names.items() if hmac.compare_digest(known, digest)]
        return names[0] if names else None

    def _read(self) -> set[str]:
        """Take the tokens as they are now. One that is in doubt lets nobody in."""
        self._names: dict[bytes, str | None] = {}
        self._fresh_until = time.monotonic() + _REREAD_SECONDS
        faults = set()
        for name, party in self._parties:
            try:
                for digest in map(_digest, party.read()):
                    if (other := self._names.setdefault(digest, name)) != name:
                        self._names[digest] = None
                        faults.add(f"{name} has the same token as {other or 'another sender'}.")
            except SetupError as error:
                faults.add(str(error))
        return faults


def _digest(token: str) -> bytes:
    """Digests are of one length, so that a comparison does not give away a token's."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


@lru_cache(maxsize=1024)
def _subject(der: bytes) -> str:
    from cryptography import x509

    certificate = x509.load_der_x509_certificate(der)
    if subject := certificate.subject.rfc4514_string():
        return subject
    # A workload's certificate, such as SPIFFE's, may have only alternative names.
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            return ",".join(sorted(str(name.value) for name in extension.value))
    raise Rejection(401, "the client certificate names no subject")
