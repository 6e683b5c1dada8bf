"""The spool's directory: private to the user, and in one process's hands at a time."""

import os
import secrets
from pathlib import Path

from filelock import FileLock, Timeout

from seamgate.settings.errors import SetupError

DATABASE, LOCK, _KEY = "spool.db", "lock", "key"


class InUse(SetupError):
    pass


def create(directory: Path) -> None:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(directory / LOCK, b"", os.O_APPEND)
        # A volume that root mounted, or a shared folder such as /tmp, is not ours to close.
        found = directory.stat()
        if found.st_uid == (directory / LOCK).stat().st_uid and not found.st_mode & 0o1000:
            directory.chmod(0o700)
    except OSError as error:
        raise unusable(directory, error) from None


def lock(directory: Path, patience: float) -> FileLock:
    held = FileLock(directory / LOCK, mode=0o600, thread_local=False)
    try:
        held.acquire(timeout=patience)
    except Timeout:
        raise InUse(
            f"{directory}: another gateway is using this spool. Stop it, or give this one its "
            "own file_storage directory."
        ) from None
    except OSError as error:
        raise unusable(directory, error) from None
    return held


def installation_key(directory: Path) -> bytes:
    """Keys every hash. It has a file of its own, so that it outlives a corrupt database."""
    path = directory / _KEY
    try:
        if not path.exists() or not path.stat().st_size:
            write_private(path, secrets.token_bytes(32))
        return path.read_bytes()
    except OSError as error:
        raise unusable(directory, error) from None


def write_private(path: Path, data: bytes, how: int = os.O_TRUNC) -> None:
    flags = os.O_WRONLY | os.O_CREAT | how | getattr(os, "O_BINARY", 0)
    with os.fdopen(os.open(path, flags, 0o600), "wb") as file:
        if file.write(data):
            file.flush()
            os.fsync(file.fileno())


def unusable(directory: Path, error: OSError) -> SetupError:
    return SetupError(
        f"{directory}: the spool cannot be kept here: {error.strerror}. "
        "Set file_storage's directory to one that this user can write."
    )
