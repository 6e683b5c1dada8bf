"""Keeps web pages out, but for those that `cors` lists."""

import re
from collections.abc import Mapping

from seamgate.receiver.answers import Rejection
from seamgate.receiver.config import HttpConfig
from seamgate.settings.address import is_loopback

_HOST = re.compile(r"(?:\[(.*)\]|([^:]*?)\.?)(?::\d*)?")


class BrowserPolicy:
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

    def admit(self, method: str, headers: Mapping[str, str]) -> dict[str, str]:
        """The CORS headers that the answer needs, unless the request is rejected."""
        host = headers.get("Host", self._good_host)
        if self._local_hosts_only and host != self._good_host:
            # A page whose own name was rebound to this machine sends that name.
            match = _HOST.fullmatch(host)
            if not match or not is_loopback(match[1] or match[2] or ""):
                raise Rejection(403, "the Host is not loopback; other names need authentication")
            self._good_host = host
        origin = headers.get("Origin")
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
        if method == "OPTIONS":
            # With credentials, a browser takes `*` for a header's name.
            asked = headers.get("Access-Control-Request-Headers", "")
            echo = "*" in self._allowed and asked.isprintable()
            granted["Access-Control-Allow-Headers"] = asked if echo else self._allowed
            granted["Access-Control-Allow-Methods"] = "POST"
            granted["Access-Control-Max-Age"] = str(self._max_age or "")
        return {name: value for name, value in granted.items() if value}
