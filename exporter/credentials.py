"""Which parts of an exporter's headers and URLs are credentials, to be redacted from records."""

import re
from base64 import b64encode
from contextlib import suppress
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

_SECRET_NAME = re.compile(r"auth|key|token|secret|passw|credential|cookie|sig(nature)?$|dsn", re.I)
_OPAQUE = re.compile(r"(?=.*[0-9])(?=.*[a-z])(?=.*[a-z0-9]{12})[\w+/=.~:-]{16,}", re.I)
_AFTER_SCHEME = re.compile(r"[a-z][\w-]* +(.+)", re.I)


def basic(url: SplitResult) -> str | None:
    """The URL's userinfo as the value of an Authorization header."""
    if not (url.username or url.password):
        return None
    userinfo = unquote(f"{url.username}:{url.password or ''}")
    return f"Basic {b64encode(userinfo.encode()).decode()}"


def in_header(name: str, value: str) -> list[str]:
    """A tenant's name or a user agent is left out: as a known secret it would spoil records."""
    scheme = _AFTER_SCHEME.fullmatch(value)
    token = scheme[1] if scheme else value
    found = []
    if token and (_SECRET_NAME.search(name) or _OPAQUE.fullmatch(token)):
        found += [value, token]
        with suppress(ValueError):  # A DSN is a URL with the credential in it.
            found += in_url(urlsplit(token)) if "://" in token else ()
    return found


def in_url(url: SplitResult) -> list[str]:
    found = [secret for pair in parse_qsl(url.query) for secret in in_header(*pair)]
    if header := basic(url):
        written = url.password or url.username or ""
        found += [written, unquote(written), *in_header("authorization", header)]
        found += in_header("user", unquote(url.username or ""))
    return found
