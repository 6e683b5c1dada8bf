"""The credentials that exporters send: a `bearertokenauth` token, or one from an OAuth 2 issuer."""

import asyncio
import math
import time
from base64 import b64encode
from collections.abc import Callable, Iterable
from urllib.parse import quote_plus, urlencode

import aiohttp

from seamgate.exporter import outcomes
from seamgate.exporter.auth_config import OAuth2Config
from seamgate.exporter.otlp import USER_AGENT
from seamgate.exporter.otlp_http import open_session, read_answer
from seamgate.exporter.outcomes import Answer
from seamgate.exporter.protocol import Authenticator, Blocked, Failure
from seamgate.exporter.url import proxy_from_environment, split
from seamgate.settings.bearer import AuthenticatorConfig, BearerConfig
from seamgate.settings.errors import SetupError
from seamgate.settings.headers import header_value
from seamgate.settings.tls import client_contexts

Learn = Callable[[Iterable[str], Iterable[str]], None]
"""Makes the first values known to redaction, and has it forget the second. It may block."""

_KNOWN_TOKENS = 16
"""Older ones have expired or been refused, and each known value costs redaction some time."""


def open_authenticator(config: AuthenticatorConfig, learn: Learn) -> Authenticator:
    """A file that it needs and cannot use is a `SetupError`."""
    config.preflight()
    if isinstance(config, OAuth2Config):
        return _OAuth2(config, learn)
    assert isinstance(config, BearerConfig)
    return _Bearer(config)


class _Bearer:
    def __init__(self, config: BearerConfig) -> None:
        self._config = config

    async def header(self) -> tuple[str, str] | Failure:
        try:
            return self._config.header, self._config.credentials()
        except SetupError as error:
            return Blocked(str(error))

    def forget(self, value: str) -> None:
        """A token file is read for each attempt anyway."""


class _OAuth2:
    """The client credentials grant."""

    def __init__(self, config: OAuth2Config, learn: Learn) -> None:
        self._config, self._learn = config, learn
        self._tls = client_contexts(config.tls)
        self._value = ""
        self._known: list[str] = []
        # By the wall clock, which runs on while a laptop sleeps.
        self._renew_at = self._expires_at = 0.0
        self._renewal: asyncio.Task[Failure | None] | None = None
        self._secret_in_body = False

    async def header(self) -> tuple[str, str] | Failure:
        if time.time() >= self._renew_at:
            if not self._renewal or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew())
            failure = await asyncio.shield(self._renewal)
            if failure and time.time() >= self._expires_at:
                return failure
        return "Authorization", self._value

    def forget(self, value: str) -> None:
        if value == self._value:
            self._renew_at = self._expires_at = 0.0

    async def _renew(self) -> Failure | None:
        failure = await self._fetch()
        if failure:
            # The token in hand may still be good. It is used for half of the time that it has left.
            self._renew_at = min(self._expires_at, (time.time() + self._expires_at) / 2)
        # No fault of the issuer's is the records' fault, so no limit on retries sets them aside.
        return Blocked(failure.reason, quote=failure.quote) if failure else None

    async def _fetch(self) -> Failure | None:
        try:
            async with asyncio.timeout(self._config.timeout or None), open_session(None) as session:
                answer = await self._ask(session, secret_in_body=self._secret_in_body)
                # Some issuers take the secret only in a header, and others only in the body.
                if answer.status in (400, 401, 403):
                    other = await self._ask(session, secret_in_body=not self._secret_in_body)
                    if other.status < 300:
                        answer, self._secret_in_body = other, not self._secret_in_body
        except SetupError as error:
            return Blocked(str(error))
        except (aiohttp.ClientError, OSError) as error:
            over_tls = split(self._config.token_url).scheme == "https"
            return outcomes.of_error(error, over_tls=over_tls, peer="token issuer")
        if not 200 <= answer.status < 300:
            return outcomes.of_status(answer, "token issuer")
        return await self._accept(answer)

    async def _ask(self, session: aiohttp.ClientSession, *, secret_in_body: bool) -> Answer:
        from oauthlib.oauth2 import BackendApplicationClient

        config, (name, secret) = self._config, self._config.client()
        headers = {
            "User-Agent": USER_AGENT,
            "Accept": "application/json",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        if not secret_in_body:
            pair = f"{quote_plus(name)}:{quote_plus(secret)}"
            headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        body = BackendApplicationClient(name).prepare_request_body(
            urlencode(config.parameters()),
            list(config.scopes) or None,
            include_client_id=secret_in_body,
            client_secret=secret if secret_in_body else None,
        )
        proxy = proxy_from_environment(split(config.token_url))
        async with session.post(
            config.token_url.get_secret_value(),
            data=body,
            headers=headers,
            proxy=proxy.get_secret_value() if proxy else None,
            ssl=self._tls.current(),
            server_hostname=config.tls.server_name_override or None,
            allow_redirects=False,
        ) as response:
            return await read_answer(response)

    async def _accept(self, answer: Answer) -> Failure | None:
        from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error

        try:
            issued = BackendApplicationClient("").parse_request_body_response(answer.body.decode())
            token, kind = header_value(issued["access_token"]), str(issued.get("token_type") or "")
            lifetime = float(issued.get("expires_in") or math.inf)
        except (OAuth2Error, ValueError, TypeError, AttributeError, RecursionError):
            token = ""
        if not token:
            # Its words are not quoted: they may hold a token in a form that was not understood.
            return Blocked("the token issuer's answer holds no access token; check token_url")
        known = [*(each for each in self._known if each != token), token]
        await asyncio.to_thread(self._learn, [token], known[:-_KNOWN_TOKENS])
        self._known = known[-_KNOWN_TOKENS:]
        self._value = f"{kind if kind.isalpha() and kind.lower() != 'bearer' else 'Bearer'} {token}"
        self._expires_at = time.time() + lifetime
        self._renew_at = self._expires_at - min(self._config.expiry_buffer, lifetime / 2)
        return None
