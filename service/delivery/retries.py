"""One run of failed attempts: whether to make another, and how long to wait for it."""

import math
import random
import time

from seamgate.exporter.protocol import Blocked, Unreachable
from seamgate.service.plan import Backoff


class Retries:
    def __init__(self, backoff: Backoff) -> None:
        self.count = 0
        self._backoff, self._wait, self._since = backoff, backoff.initial, math.inf

    def allow(self, outcome: Unreachable | Blocked) -> bool:
        """No limit applies to a destination at fault, since every other batch would fail too."""
        self._since = min(self._since, time.monotonic())
        limit = self._backoff.give_up_after
        if limit is None or isinstance(outcome, Blocked):
            return True
        return time.monotonic() - self._since < limit

    def next_wait(self) -> float:
        wait, backoff = self._wait, self._backoff
        self.count += 1
        self._wait = min(wait * backoff.multiplier, backoff.longest)
        return wait * random.uniform(1 - backoff.jitter, 1 + backoff.jitter)
