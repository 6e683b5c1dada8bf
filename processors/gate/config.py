"""The `mode_gate` block."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator

from seamgate.settings.model import Settings


class Mode(StrEnum):
    FULL = "FULL"
    FEEDBACK_ONLY = "FEEDBACK_ONLY"
    DISABLED = "DISABLED"


def parse_mode(value: object) -> Mode:
    if isinstance(value, str) and value.upper() in Mode.__members__:
        return Mode(value.upper())
    raise ValueError("must be FULL, FEEDBACK_ONLY or DISABLED")


class GateConfig(Settings):
    mode: Annotated[Mode, BeforeValidator(parse_mode)] = Mode.FULL
    """What may leave: everything, only what feedback consents to, or nothing."""
    include_earlier_runs: bool = False
    """Let feedback in a resumed session release that session's earlier runs too."""
    profile: Literal["dsh", "claude-code", "gemini-cli", "codex"] = "dsh"
    """Which agent's logs these are, and so which attributes name the session and its order."""
