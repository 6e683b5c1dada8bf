"""The proxy that the environment names for a URL, chosen by the Collector's rules."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult

from pydantic import SecretStr

from seamgate.exporter.url import checked, port_of
from seamgate.settings.address import is_loopback, split_address
from seamgate.settings.errors import SetupError


def proxy_from_environment(url: SplitResult) -> SecretStr | None:
    variable = f"{url.scheme.upper()}_PROXY"
    proxy, host = _variable(variable), url.hostname or ""
    entries = _variable("NO_PROXY").lower().replace(",", " ").split()
    if not proxy or is_loopback(host) or any(_covers(each, host, port_of(url)) for each in entries):
        return None
    try:
        return checked(SecretStr(proxy if "://" in proxy else f"http://{proxy}"))
    except ValueError as error:
        raise SetupError(f"{variable} {error}") from None


def _variable(name: str) -> str:
    return (os.environ.get(name) or os.environ.get(name.lower(), "")).strip()


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry is `*`, a network, or an address or domain with an optional port."""
    with suppress(ValueError):
        entry, only_port = split_address(entry)
        if only_port != port:
            return False
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    if entry.startswith((".", "*")):
        return host.endswith(entry.removeprefix("*"))
    return f".{host}".endswith(f".{entry}")
