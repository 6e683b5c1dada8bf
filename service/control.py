"""The private channel between commands and a running gateway.

Its address and key are in a file in the spool's directory, so only the spool's owner can use it.
"""

import json
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any, cast

from seamgate.service.desk import Desk
from seamgate.settings.errors import SetupError
from seamgate.spool.config import SpoolConfig
from seamgate.spool.directory import InUse, write_private
from seamgate.spool.errors import SpoolError
from seamgate.spool.store import Spool

_ADDRESS, _SOCKET = "control", "control.sock"
_LONGEST_SOCKET_PATH = 100
_PATIENCE = 30.0


@contextmanager
def serve(directory: Path, desk: Desk) -> Iterator[None]:
    """Answer commands. The caller holds the directory's lock."""
    socket, key = directory / _SOCKET, secrets.token_bytes(32)
    socket.unlink(missing_ok=True)
    fits = os.name == "posix" and len(bytes(socket)) < _LONGEST_SOCKET_PATH
    with Listener(str(socket) if fits else None, backlog=64, authkey=key) as listener:
        if fits:
            socket.chmod(0o600)
        write_private(directory / _ADDRESS, json.dumps([listener.address, key.hex()]).encode())
        threading.Thread(target=_accept, args=(listener, desk), daemon=True).start()
        try:
            yield
        finally:
            (directory / _ADDRESS).unlink(missing_ok=True)


@contextmanager
def visit(config: SpoolConfig) -> Iterator[Desk]:
    """The running gateway's desk, or else the spool's own. Keep it briefly: it bars a start."""
    deadline = time.monotonic() + _PATIENCE
    while not (connection := connect(config.directory)):
        try:
            spool = Spool(config, create=False, patience=0)
        except InUse:
            # A gateway is starting or stopping, or another command has the spool.
            if time.monotonic() > deadline:
                raise SetupError(
                    f"{config.directory}: the spool's gateway does not answer."
                ) from None
            time.sleep(0.05)
            continue
        with closing(spool), _as_setup_error(config.directory):
            yield Desk(spool)
        return
    with connection, _as_setup_error(config.directory):
        yield cast("Desk", _Remote(connection))


def connect(directory: Path) -> "Connection[Any, Any] | None":
    try:
        address, key = json.loads((directory / _ADDRESS).read_bytes())
        return Client(address, authkey=bytes.fromhex(key))
    except (OSError, ValueError, EOFError, AuthenticationError):
        return None


class _Remote:
    def __init__(self, connection: "Connection[Any, Any]") -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                self._connection.send((name, arguments, keywords))
                answer = self._connection.recv()
            except (EOFError, OSError):
                raise SetupError("The gateway stopped before it answered. Try again.") from None
            if isinstance(answer, Exception):
                raise answer
            return answer

        return call


@contextmanager
def _as_setup_error(directory: Path) -> Iterator[None]:
    try:
        yield
    except SpoolError as error:
        raise SetupError(f"{directory}: the spool failed: {error}.") from None


def _accept(listener: Listener, desk: Desk) -> None:
    while True:
        try:
            connection = listener.accept()
        except (AuthenticationError, EOFError, ConnectionError):
            continue
        except OSError:
            return
        threading.Thread(target=_answer, args=(connection, desk), daemon=True).start()


def _answer(connection: "Connection[Any, Any]", desk: Desk) -> None:
    with connection, suppress(EOFError, OSError):
        while True:
            name, arguments, keywords = connection.recv()
            try:
                answer = getattr(desk, name)(*arguments, **keywords)
            except (SetupError, SpoolError) as error:
                answer = error
            connection.send(answer)
