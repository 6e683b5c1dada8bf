"""The `file_storage` block."""

from pathlib import Path
from typing import Annotated

from platformdirs import user_state_path
from pydantic import AfterValidator, Field

from seamgate.settings.model import Duration, PositiveInt, Settings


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
