"""From an exporter's configuration to the exporter."""

from collections.abc import Mapping

from seamgate.exporter.config import DebugConfig, ExporterConfig, FileConfig
from seamgate.exporter.debug import DebugExporter
from seamgate.exporter.file import FileExporter
from seamgate.exporter.otlp_http import OtlpHttpExporter
from seamgate.exporter.protocol import Exporter
from seamgate.settings.bearer import BearerConfig


def open_exporter(config: ExporterConfig, authenticators: Mapping[str, BearerConfig]) -> Exporter:
    """Call it inside the running loop. A file that it needs and cannot use is a `SetupError`."""
    if isinstance(config, FileConfig):
        return FileExporter(config)
    if isinstance(config, DebugConfig):
        return DebugExporter(config)
    return OtlpHttpExporter(config, authenticators)
