"""The `service.telemetry` block and the `health_check` extension."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from seamgate.settings.model import Settings

_AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class LogsConfig(Settings):
    level: Annotated[Literal["debug", "info", "warn", "error"], _AnyCase] = "info"
    encoding: Literal["console", "json"] = "console"
    output_paths: tuple[str, ...] = ("stderr",)
    """`stderr`, `stdout`, or files to append to."""
    initial_fields: dict[str, str | int | float | bool] = {}
    """Added to every line."""


class TelemetryConfig(Settings):
    logs: LogsConfig = LogsConfig()


class HealthConfig(Settings):
    endpoint: str = "localhost:13133"
    path: str = "/"
