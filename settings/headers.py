"""HTTP headers as a configuration gives them."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, SecretStr


def _name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("must be a header name, such as Authorization")
    return name


def header_value(text: str) -> str:
    """`text` without what an editor or `echo` puts around it: a BOM, spaces, a last newline."""
    text = text.removeprefix("\ufeff").strip()
    if not text.replace("\t", " ").isprintable():
        raise ValueError("must be one line of text, with no line break or control character in it")
    return text


def _value(given: object) -> object:
    if isinstance(given, float):
        raise ValueError("must be quoted, or YAML reads it as a number and may change it")
    # A tenant id such as 42.
    if isinstance(given, int):
        return str(given).lower()
    return header_value(given) if isinstance(given, str) else given


def _by_name(given: Any) -> object:
    """Newer Collectors also take a list of `{name, value}`."""
    if not isinstance(given, list):
        return {} if given is None else given
    if not all(isinstance(pair, dict) and pair.keys() == {"name", "value"} for pair in given):
        raise ValueError("must be a map of names to values, or a list of {name, value}")
    headers = {str(pair["name"]): pair["value"] for pair in given}
    if len(headers) < len(given):
        raise ValueError("names a header twice")
    return headers


HeaderName = Annotated[str, AfterValidator(_name)]
HeaderValue = Annotated[SecretStr, BeforeValidator(_value)]
_Headers = dict[HeaderName, HeaderValue]
Headers = Annotated[
    _Headers, BeforeValidator(_by_name, json_schema_input_type=_Headers | list[dict[str, str]])
]
