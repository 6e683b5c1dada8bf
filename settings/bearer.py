"""The `bearertokenauth` extension, and the `auth` block that names one."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from seamgate.settings.block import UserPath
from seamgate.settings.errors import SetupError
from seamgate.settings.headers import HeaderName, HeaderValue, header_value
from seamgate.settings.model import Settings


def _not_empty(token: SecretStr) -> SecretStr:
    if not token.get_secret_value():
        raise ValueError("must not be empty")
    return token


Token = Annotated[HeaderValue, AfterValidator(_not_empty)]


class Auth(Settings):
    authenticator: str
    """The name of a `bearertokenauth` extension."""


class Tokens(Settings):
    """One party's tokens. A receiver accepts them all, and an exporter sends the first."""

    token: Token | None = None
    tokens: tuple[Token, ...] = ()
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
    try:
        lines = [header_value(line) for line in path.read_text("utf-8-sig").splitlines()]
    except OSError as error:
        raise SetupError(f"The token file {path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise SetupError(f"The token file {path} is not UTF-8 text. Save it as UTF-8.") from None
    tokens = [line.partition(" #")[0].rstrip() for line in lines if line and line[0] != "#"]
    if not tokens:
        raise SetupError(f"The token file {path} holds no token.")
    return tokens


Sender = Annotated[
    Tokens,
    BeforeValidator(
        lambda given: given if isinstance(given, dict | Tokens) else {"token": given},
        json_schema_input_type=Tokens | str,
    ),
]


class BearerConfig(Tokens):
    senders: dict[str, Sender] = Field(default_factory=dict)
    """Senders by name, each with a token of its own. One's feedback never releases another's."""
    scheme: Annotated[str, AfterValidator(header_value)] = "Bearer"
    """The word before the token. With none, the token stands alone."""
    header: HeaderName = "Authorization"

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

    def secrets(self) -> list[str]:
        """Every token that can be read now."""
        found = []
        for party in (self, *self.senders.values()):
            with suppress(SetupError):
                found += party.read()
        return found


def find_authenticator(auth: Auth, authenticators: Mapping[str, BearerConfig]) -> BearerConfig:
    if auth.authenticator not in authenticators:
        raise SetupError(
            f"auth.authenticator names {auth.authenticator}, which is not in service.extensions."
        )
    return authenticators[auth.authenticator]
