"""Who needs the gateway, and the secrets that they brought."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from seamgate.service.control.channel import Gone


class Leases:
    """One process's. Safe from any thread."""

    def __init__(self, on_last: Callable[[], None] | None = None) -> None:
        """`on_last` stops a transient gateway. From then on, nobody gets a lease."""
        self.transient = on_last is not None
        self.present = self.joined = 0
        self.secrets: set[str] = set()
        """They outlive a reload, since the runs that brought them do."""
        self.ended = threading.Event()
        self._on_last = on_last
        self._holds = 0
        self._lock = threading.Lock()

    def hold_until(self, leaves: Callable[[], object]) -> None:
        """A starter's hold, which is no run's."""
        with self.hold(is_run=False):
            leaves()

    @contextmanager
    def hold(self, *, is_run: bool = True) -> Iterator[None]:
        with self._lock:
            if self.ended.is_set():
                raise Gone
            self._holds += 1
            self.present += is_run
            self.joined += is_run
        try:
            yield
        finally:
            with self._lock:
                self._holds -= 1
                self.present -= is_run
                if self._on_last and not self._holds:
                    self.ended.set()
                    self._on_last()
