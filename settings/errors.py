"""The one failure that a person is expected to fix, and the checks that foresee it for a path."""

import os
from pathlib import Path


class SetupError(Exception):
    """Something about the configuration or the machine stops a command.

    Its message is all that the person sees: the place, the cause and the way out, with no secret.
    """


def check_writable_file(path: Path, create_directory: bool) -> None:
    if not path.exists():
        check_writable_directory(path.parent, create_directory)
    elif path.is_dir() or not os.access(path, os.W_OK):
        raise SetupError(f"{path} is not a file that this user can write.")


def check_writable_directory(path: Path, create: bool) -> None:
    if create:
        path = next((each for each in (path, *path.parents) if each.exists()), path)
    if not path.is_dir() or not os.access(path, os.W_OK | os.X_OK):
        raise SetupError(f"{path} is not a directory that this user can write in.")
