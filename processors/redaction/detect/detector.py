"""Finds secrets and personal data in text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import re2

from seamgate.processors.redaction.detect.finding import Finding
from seamgate.processors.redaction.detect.names import BUILT_IN, KNOWN_VALUE, Rule

__all__ = ["Detector", "Finding"]

_PATTERNS = {
    "api-key": r"\bsk-[A-Za-z0-9]{16,}",
    "github-token": r"\bgh[pousr]_[A-Za-z0-9]{8,}",
    "aws-access-key": r"\bA[KS]IA[A-Z0-9]{16}",
    "email": r"\b[\w.+-]+@[\w-]+(?:\.[a-z]+)+",
    "home-path": r"/(?:home|Users)/(?P<secret>[\w.-]+)",
    "password": r"(?i)password=(?P<secret>[^\s\[$\"\\][^\s\"\\]*)",
}


class Detector:
    """A set of rules, compiled once and safe to share between threads."""

    version = "0"

    def __init__(
        self,
        *,
        disabled: frozenset[str] = frozenset(),
        enabled: frozenset[str] = frozenset(),
        patterns: Mapping[str, str] | None = None,
        known: Iterable[str] = (),
        cache_directory: Path | None = None,
    ) -> None:
        patterns = patterns or {}
        if unknown := (disabled | enabled) - BUILT_IN.keys() - patterns.keys():
            raise ValueError(f"there is no rule named {min(unknown)!r}")
        self.rules = [*BUILT_IN.values(), *(Rule(n, "custom", p) for n, p in patterns.items())]
        self._patterns = {}
        for name, pattern in {**_PATTERNS, **patterns}.items():
            try:
                if name not in disabled:
                    self._patterns[name] = re2.compile(pattern.encode())
            except re2.error as error:
                raise ValueError(f"rule {name!r} has a bad pattern: {error}") from None
        self._known: frozenset[bytes] = frozenset()
        self.learn(known)

    def learn(self, values: Iterable[str]) -> None:
        self._known |= {value.encode() for value in values if value}

    def scan(self, texts: Sequence[bytes]) -> dict[int, list[Finding]]:
        return {index: found for index, text in enumerate(texts) if (found := self.find(text))}

    def find(self, text: bytes) -> list[Finding]:
        found = [
            Finding(*match.span(pattern.groupindex.get(b"secret", 0)), name)
            for name, pattern in self._patterns.items()
            for match in pattern.finditer(text)
        ]
        for value in self._known:
            found += [Finding(*m.span(), KNOWN_VALUE) for m in re.finditer(re.escape(value), text)]
        return sorted(finding for finding in found if finding.end > finding.start)

    def key_rule(self, key: bytes) -> str | None:
        if key.lower().endswith((b"password", "密码".encode())):
            return "password"
        return "secret" if re.search(rb"(?i)(secret|api.?key|token)$", key) else None

    def is_secret_value(self, key: bytes, value: bytes) -> bool:
        return bool(value) and not value.startswith((b"$", b"<", b"[REDACTED:"))
