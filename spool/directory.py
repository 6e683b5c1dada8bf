"""Where the spool lives: the `file_storage` block, and its private directory, lock and key."""

import os
import secrets
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from platformdirs import user_state_path
from pydantic import AfterValidator, Field

from seamgate.settings.errors import SetupError
from seamgate.settings.model import Duration, PositiveInt, Settings

DATABASE, LOCK, _KEY = "spool.db", "lock", "key"


class SpoolConfig(Settings):
    directory: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: user_state_path("seamgate")
    )
    """Where the spool lives. It is created if missing, private to the user."""
    max_size_mib: PositiveInt = 1024
    """The most that the spool holds."""
    retention: Annotated[Duration, Field(gt=0)] = 7 * 24 * 3600.0
    """How long held and set-aside records are kept."""
    in_memory: bool = False
    """Keep records off the disk. The gateway then forgets them when it stops."""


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


def has_key(directory: Path) -> bool:
    try:
        return (directory / _KEY).stat().st_size > 0
    except FileNotFoundError:
        return False
    except OSError as error:
        raise unusable(directory, error) from None


def installation_key(directory: Path) -> bytes:
    """Keys every hash. It has a file of its own, so that it outlives a corrupt database."""
    path = directory / _KEY
    try:
        if not has_key(directory):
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
