"""What is secret in a run's environment."""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from seamgate.detect.context import credentials_in, is_label
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.service.plan import Plan

_SHORTEST, _SHORTEST_PART = 8, 16
_HEADERS = re.compile(r"OTEL_EXPORTER_OTLP_(\w+_)?HEADERS")


def known_secrets(plan: Plan, environment: Mapping[str, str]) -> set[str]:
    """The values that look secret, and those of the variables that the rules name."""
    found = {
        secret
        for name, text in environment.items()
        for pair in _named_values(name, text)
        for secret in credentials_in(*pair)
    }
    for pipeline in plan.pipelines:
        for config in pipeline.processors.values():
            if isinstance(config, RedactionConfig):
                found |= {environment.get(name, "").strip() for name in config.known_env}
    return found - {""}


def credential_variables(plan: Plan, environment: Mapping[str, str]) -> frozenset[str]:
    """Those that the configuration takes a credential from, and any that hold a copy of one."""
    credentials = plan.upstream_credentials()
    return plan.credential_variables | {
        name
        for name, text in environment.items()
        # The agent needs its proxy, whose password is no credential of the upstream's.
        if not name.upper().endswith("_PROXY")
        and any(_holds(name, text, credential) for credential in credentials)
    }


def _named_values(name: str, text: str) -> Iterator[tuple[str, str]]:
    yield name, text
    if _HEADERS.fullmatch(name):
        for header, _, value in (pair.partition("=") for pair in text.split(",")):
            yield header.strip(), unquote(value)


def _holds(name: str, text: str, credential: str) -> bool:
    """A short credential may be part of PATH by chance, so it must be the whole of a value."""
    if len(credential) >= _SHORTEST_PART or _HEADERS.fullmatch(name):
        return credential in text or credential in unquote(text)
    return text.strip() == credential and (
        len(credential) >= _SHORTEST or is_label(os.fsencode(name))
    )
