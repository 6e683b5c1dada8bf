"""The `mode_gate` block, and the gate that it sets up."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from seamgate.profiles.model import Profile, built_in, with_built_in
from seamgate.settings.model import Settings

AUTO = "auto"
DISABLED_NOTICE = (
    "session telemetry is DISABLED; nothing will be shared and this feedback remains local"
)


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
    share_usage: bool = False
    """In FEEDBACK_ONLY, send metrics at once, stripped as by `metadata_only`. The logs and spans of
    a pipeline with that preset then leave at once too."""
    profiles: Mapping[str, Profile] = Field(default_factory=dict)
    """A deployment's own profiles, by name. They are tried before the built-in ones. One that has a
    built-in's name changes only the keys that it gives."""
    profile: str = AUTO
    """`auto` recognises each record's agent. With a profile's name, that one reads every record."""

    def all_profiles(self) -> dict[str, Profile]:
        """The deployment's and the built-in ones, in the order in which they claim a record."""
        return with_built_in(self.profiles)

    @field_serializer("profiles")
    def _as_given(self, profiles: Mapping[str, Profile]) -> dict[str, object]:
        # Read back, a default that was spelled out would replace a built-in profile's value.
        return {k: it.model_dump(mode="json", exclude_unset=True) for k, it in profiles.items()}

    @field_validator("profile")
    @classmethod
    def _is_known(cls, name: str, info: ValidationInfo) -> str:
        own = info.data.get("profiles")  # It is absent if it has an error of its own.
        if name != AUTO and own is not None and name not in (known := {*own, *built_in()}):
            raise ValueError(f"must be {AUTO} or one of {', '.join(sorted(known))}")
        return name

    @model_validator(mode="after")
    def _check_profiles(self) -> Self:
        for name, profile in self.profiles.items():
            if name in ("", AUTO):
                raise ValueError(f"profiles: '{name}' cannot name a profile")
            is_found = name in built_in() or any(profile.recognize.model_dump().values())
            if not is_found and self.profile != name:
                raise ValueError(
                    f"profiles.{name} would read no record. Give it services, scopes or "
                    f"attributes under recognize, or set profile: {name}"
                )
        return self


class Gate:
    """The settings, ready for use."""

    def __init__(self, config: GateConfig) -> None:
        # A command that only loads a configuration does without protobuf.
        from seamgate.processors.gate.identity import Identifier

        self.config, self.mode = config, config.mode
        self.profiles = config.all_profiles()
        only = None if config.profile == AUTO else config.profile
        self.identify = Identifier(self.profiles, only).identify

    def __reduce__(self) -> tuple[type["Gate"], tuple[GateConfig]]:
        return Gate, (self.config,)

    def is_floored(self, *, versioned: bool) -> bool:
        """Whether feedback reaches back only to the start of its run."""
        # A harness that states its format has already applied its own rule, from seq 0.
        return not versioned and not self.config.include_earlier_runs
