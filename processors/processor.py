"""What a processor is, what it is given, and how it accounts for what it did to a record."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Protocol

from seamgate.otlp.batch import Batch, Record
from seamgate.profiles.model import Profile, built_in

RULE_ERROR = "rule_error"
WITHHELD_BY_RULE = "withheld_by_rule"
PROCESSOR_ERROR = "processor_error"
WITHHELD_BY_PROCESSOR = "withheld_by_processor"

_log = logging.getLogger("seamgate.processors")


class Processor(Protocol):
    def process(self, batch: Batch) -> None:
        """Change the batch's records in place, never adding, removing or reordering one.

        To drop a record, set its `withheld` to the reason: the gate must still see its identity.
        Records that are already withheld are passed over. Several threads may call this at once.
        """


@dataclass(frozen=True, slots=True)
class Context:
    hash_key: bytes = field(repr=False)
    """The installation's own key, for hashes when the configuration gives none."""
    known_secrets: tuple[str, ...] = field(repr=False)
    """The gateway's own credentials."""
    cache_directory: Path | None = None
    profiles: Mapping[str, Profile] = field(default_factory=built_in)
    """The built-in profiles and the deployment's own, by the names that records carry."""


def add_findings(record: Record, counts: dict[str, int]) -> None:
    if counts:
        record.findings = summed(record.findings, counts) if record.findings else counts


def summed(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {**first, **{rule: first.get(rule, 0) + count for rule, count in second.items()}}


def total_findings(records: Sequence[Record]) -> dict[str, int]:
    total: dict[str, int] = {}
    for found, alike in groupby(filter(None, map(attrgetter("findings"), records))):
        times = len(list(alike))
        for rule, count in found.items():
            total[rule] = total.get(rule, 0) + count * times
    return total


class Failures:
    """Withholds each record that a processor fails on, and logs each kind once for a batch."""

    def __init__(self, processor: str, reason: str) -> None:
        self._processor = processor
        self._reason = reason
        self._logged: set[type] = set()

    def withhold(self, record: Record, error: BaseException) -> None:
        record.withheld = self._reason
        if type(error) not in self._logged:
            self._logged.add(type(error))
            # An exception's message and traceback may quote the record.
            _log.error("%s withheld a record after a %s", self._processor, type(error).__name__)
