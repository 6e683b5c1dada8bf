"""The `host:port` that a listener is given."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated

from pydantic import AfterValidator

EVERY_INTERFACE = ("", "0.0.0.0", "::")


def split_address(address: str) -> tuple[str, int]:
    """The host, which is empty for every interface, and the port."""
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]*)):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise ValueError("must be host:port with no scheme or path, such as localhost:4318")
    return match[1] or match[2], int(match[3])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


Address = Annotated[str, AfterValidator(lambda address: join_address(*split_address(address)))]
