"""The `file` and `debug` blocks."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from seamgate.exporter.protocol import Authenticator, Checks, Exporter, ExporterConfig
from seamgate.settings.bearer import Authenticators
from seamgate.settings.errors import check_writable_file
from seamgate.settings.model import LOWER_CASE, Duration, IgnoredKey, UserPath, refusing

_NO_ERASING = "cannot be false: a restart would erase what was sent. Remove it."
_UNSAMPLED = IgnoredKey("every batch is printed")


class FileConfig(ExporterConfig):
    """Appends OTLP JSON Lines to a file."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "rotation": "Use logrotate or the like: the file is opened anew for each batch.",
        "compression": "Compress the file when you rotate it.",
        "group_by": "Use an exporter for each pipeline.",
        "encoding": "Remove it: the format is OTLP JSON Lines.",
        "directory_permissions": "Create the directory yourself: a new one is private.",
    }

    path: UserPath
    """The file to append to, one request on each line. A new one is private to the user."""
    format: Literal["json"] = "json"
    """The only format."""
    append: Annotated[bool, AfterValidator(refusing(False, _NO_ERASING))] = True
    """Only true: what was delivered is never erased."""
    create_directory: bool = True
    """Make the file's directory if it is missing, private to the user."""
    flush_interval: Annotated[Duration | None, IgnoredKey("each batch is synced at once")] = None

    def open(self, authenticators: Mapping[str, Authenticator]) -> Exporter:
        from seamgate.exporter.local import FileExporter

        return FileExporter(self)

    @property
    def file(self) -> Path:
        return self.path

    def preflight(self, authenticators: Authenticators) -> Checks:
        return {("path",): partial(check_writable_file, self.path, self.create_directory)}

    @property
    def origin(self) -> str:
        return self.path.as_uri()

    @property
    def destination(self) -> str:
        return str(self.path)


class DebugConfig(ExporterConfig):
    """Prints what leaves."""

    UNSUPPORTED: ClassVar[Mapping[str, str]] = {
        "output_paths": "Use the file exporter.",
        "loglevel": "Use verbosity.",
    }

    verbosity: Annotated[Literal["basic", "normal", "detailed"], LOWER_CASE] = "basic"
    """A line for each batch, a line for each record, or every field."""
    use_internal_logger: bool = True
    """Print on standard error, beside the gateway's log. Otherwise, on standard output."""
    sampling_initial: Annotated[int | None, _UNSAMPLED] = None
    sampling_thereafter: Annotated[int | None, _UNSAMPLED] = None

    def open(self, authenticators: Mapping[str, Authenticator]) -> Exporter:
        from seamgate.exporter.local import DebugExporter

        return DebugExporter(self)

    @property
    def origin(self) -> str:
        return "debug"

    @property
    def destination(self) -> str:
        return "standard error" if self.use_internal_logger else "standard output"
