"""Listening sockets, and the one line that says why there are none."""

import errno
import os
import socket
import sys

from seamgate.settings.address import split_address
from seamgate.settings.errors import SetupError

_NOT_ON_THIS_MACHINE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


def bind(address: str) -> list[socket.socket]:
    """A socket for each of the host's addresses, all on one port."""
    host, port = split_address(address)
    # A port that the system picked for IPv4 may be taken for IPv6.
    for attempts_left in reversed(range(1 if port else 5)):
        try:
            return _bind_all(_addresses(host), port)
        except socket.gaierror:
            cause = "its host name is unknown"
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
            if error.errno == errno.EADDRINUSE:
                cause = "the port is in use. Stop what holds it, or choose another endpoint"
                if attempts_left:
                    continue
        break
    raise SetupError(f"Cannot listen on {address}: {cause}.")


def max_connections() -> int:
    """How many one listener keeps open, leaving file descriptors for the spool and the rest."""
    if sys.platform == "win32":
        return 4096
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(allowed // 3, 4096) if allowed > 0 else 4096


def _addresses(host: str) -> list[str]:
    if host.lower() == "localhost":
        # Clients differ on which they try, whatever this machine's resolver says.
        return ["127.0.0.1", "::1"]
    if not host:
        return ["::" if socket.has_dualstack_ipv6() else "0.0.0.0"]
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def _bind_all(hosts: list[str], port: int) -> list[socket.socket]:
    bound: list[socket.socket] = []
    for host in hosts:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            bound.append(
                socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
            )
            port = bound[0].getsockname()[1]
        except OSError as error:
            if error.errno in _NOT_ON_THIS_MACHINE and (bound or host != hosts[-1]):
                continue
            for listening in bound:
                listening.close()
            raise
    return bound
