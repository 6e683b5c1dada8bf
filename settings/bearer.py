"""The `bearertokenauth` extension, and the `auth` block that names one."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from seamgate.settings.errors import SetupError
from seamgate.settings.headers import HeaderName, HeaderValue, header_value
from seamgate.settings.model import Settings, UserPath


def _not_empty(token: SecretStr) -> SecretStr:
    if not token.get_secret_value():
        raise ValueError("must not be empty")
    return token


Token = Annotated[HeaderValue, AfterValidator(_not_empty)]


class Auth(Settings):
    authenticator: str
    """The name of the extension."""


class AuthenticatorConfig(Settings):
    """An extension that an `auth` block can name."""

    @abstractmethod
    def secrets(self) -> list[str]:
        """Every credential of it that can be read now."""

    @abstractmethod
    def preflight(self) -> None:
        """Raise a `SetupError` if an exporter could not use it."""


Authenticators = Mapping[str, AuthenticatorConfig]
"""By name."""


class Tokens(Settings):
    """One party's tokens. A receiver accepts them all, and an exporter sends the first."""

    token: Token | None = None
    """The one token."""
    tokens: tuple[Token, ...] = ()
    """Several, as while one is rotated."""
    filename: UserPath | None = None
    """A file with a token on each line, read again when it changes. It overrides the others."""

    @property
    def has_token(self) -> bool:
        return bool(self.token or self.tokens or self.filename)

    def read(self) -> list[str]:
        """The tokens as they are now."""
        if self.filename:
            return _read_tokens(self.filename)
        return [token.get_secret_value() for token in (self.token, *self.tokens) if token]


def _read_tokens(path: Path) -> list[str]:
    tokens = [line.partition(" #")[0].rstrip() for line in read_lines(path) if line[0] != "#"]
    if not tokens:
        raise SetupError(f"The token file {path} holds no token.")
    return tokens


def read_lines(path: Path) -> list[str]:
    """Those of a file of credentials that are not empty. There is at least one."""
    try:
        text = path.read_text("utf-8-sig")
        if "\0" in text:  # It is UTF-16.
            raise UnicodeError
        lines = [value for line in text.splitlines() if (value := header_value(line))]
    except OSError as error:
        raise SetupError(f"The token file {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise SetupError(f"The token file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise SetupError(f"A line of the token file {path} {error}.") from None
    if not lines:
        raise SetupError(f"The token file {path} holds no token.")
    return lines


SenderTokens = Annotated[
    Tokens,
    BeforeValidator(
        lambda given: given if isinstance(given, dict | Tokens) else {"token": given},
        json_schema_input_type=Tokens | str,
    ),
]


class BearerConfig(Tokens, AuthenticatorConfig):
    """Holds tokens for listeners and exporters."""

    senders: dict[str, SenderTokens] = Field(default_factory=dict)
    """Senders by name, each with a token of its own. One's feedback never releases another's."""
    scheme: Annotated[str, AfterValidator(header_value)] = "Bearer"
    """The word before the token. With none, the token stands alone."""
    header: HeaderName = "Authorization"
    """The header that carries the token."""

    @model_validator(mode="after")
    def _check_tokens(self) -> Self:
        if not self.has_token and not self.senders:
            raise ValueError("needs a token, tokens, a filename or senders")
        for name, sender in self.senders.items():
            if not sender.has_token:
                raise ValueError(f"needs a token or a filename for the sender {name}")
        return self

    def credentials(self) -> str:
        """The header's value, as an exporter sends it now."""
        if not self.has_token:
            raise SetupError("An exporter's bearertokenauth needs a token or a filename.")
        return f"{self.scheme} {self.read()[0]}".lstrip()

    def preflight(self) -> None:
        self.credentials()

    def secrets(self) -> list[str]:
        found = []
        for party in (self, *self.senders.values()):
            with suppress(SetupError):
                found += party.read()
        return found


def find_authenticator(auth: Auth, authenticators: Authenticators) -> BearerConfig:
    """A listener's."""
    if not isinstance(found := authenticators.get(auth.authenticator), BearerConfig):
        raise SetupError(
            f"auth.authenticator names {auth.authenticator}, "
            "which is not a bearertokenauth in service.extensions."
        )
    return found
