"""What a run of `seamgate exec` can ask of a gateway, and the leases that keep the gateway up."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from seamgate.service.admin.api import AdminApi
from seamgate.service.admin.channel import Gone
from seamgate.service.exec_server.description import describe, destination
from seamgate.service.exec_server.environment import credential_variables, known_secrets
from seamgate.service.exec_server.messages import GatewayInfo, JoinResponse, RunStats
from seamgate.service.plan import Plan
from seamgate.service.status import Status
from seamgate.service.telemetry.meters import Meters
from seamgate.settings.errors import SetupError

_POLL = 0.05


class Leases:
    """One process's. Safe from any thread."""

    def __init__(self, on_last: Callable[[], None] | None = None) -> None:
        """`on_last` stops a transient gateway. From then on, nobody gets a lease."""
        self.transient = on_last is not None
        self.present = self.joined = 0
        self.secrets: set[str] = set()
        """They outlive a reload, since the runs that brought them do."""
        self.ended = False
        self._on_last = on_last
        self._holds = 0
        self._changed = threading.Condition()

    def hold_until(self, leaves: Callable[[], object]) -> None:
        """A starter's hold, which is no run's."""
        with self.hold(is_run=False):
            leaves()

    def is_over(self) -> bool:
        """With no run present, that turns on the starter, which is about to join or to go."""
        with self._changed:
            self._changed.wait_for(lambda: self.present or self.ended)
            return self.ended

    @contextmanager
    def hold(self, *, is_run: bool = True) -> Iterator[None]:
        with self._changed:
            if self.ended:
                raise Gone
            self._holds += 1
            self.present += is_run
            self.joined += is_run
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._holds -= 1
                self.present -= is_run
                if self._on_last and not self._holds:
                    self.ended = True
                    self._changed.notify_all()
                    self._on_last()


@dataclass(frozen=True, slots=True)
class Host:
    plan: Plan
    endpoints: Mapping[str, str]
    leases: Leases
    ready: Callable[[], bool]
    admin: AdminApi
    learn: Callable[[Iterable[str]], None]
    meters: Meters
    learn_account: Callable[[str], None]

    @contextmanager
    def join(
        self, digest: str | None, environment: Mapping[str, str], account: str
    ) -> Iterator[JoinResponse]:
        """Hold a lease. Without a `digest`, the run takes whichever configuration this is."""
        plan = self.plan
        if self.leases.ended or not self.ready():
            raise Gone
        if digest not in (None, plan.digest):
            raise SetupError(
                f"{plan.spool.directory}: a gateway with a different configuration is using this "
                f"spool ({plan.gate.mode}, sending to {destination(plan)}). Give the same "
                f"configuration, stop process {os.getpid()}, or set another file_storage directory."
            )
        gateway = self.describe()
        with self.leases.hold():
            secrets = known_secrets(plan, environment)
            self.leases.secrets |= secrets
            self.learn(secrets)
            self.learn_account(account)
            withheld = credential_variables(plan, environment)
            stats = self._stats(self.admin.status(), self.admin.mark(), time.time())
            yield JoinResponse(gateway, withheld, self.leases.transient, stats)

    def describe(self) -> GatewayInfo:
        return describe(self.plan, self.endpoints)

    def flush(self, start: RunStats) -> RunStats:
        """Wait until what is queued now has left, or delivery has stalled."""
        held = self.admin.held_after(start.mark)
        first = status = self.admin.status()
        deadline = time.monotonic() + self.plan.shutdown_timeout
        while (
            any(it.queued and not it.failing for it in status.exporters.values())
            and status.sent < first.sent + first.queued
            and time.monotonic() < deadline
        ):
            time.sleep(_POLL)
            sent, status = status.sent, self.admin.status()
            if status.sent > sent:
                deadline = time.monotonic() + self.plan.shutdown_timeout
        listed = self.admin.sessions() if held or status.kept_back else []
        active = [it for it in listed if it.held and it.last_active >= start.began]
        return replace(
            self._stats(status, start.mark, start.began),
            held=held,
            credentials=self.admin.exposed_since(start.began),
            kept_back={it.name: it.kept_back for it in active if it.kept_back},
            unconfirmed=tuple(
                it.name for it in active if it.has_seqs and not self.admin.outlook(it.key).refusal
            ),
        )

    def is_ending(self) -> bool:
        """Whether the lease that was just given up was a transient gateway's last."""
        return self.leases.transient and self.leases.is_over()

    def _stats(self, status: Status, mark: int, began: float) -> RunStats:
        refused: Counter[str] = Counter()
        for labels, count in self.meters.read("refused_requests").items():
            refused[dict(labels)["status"]] += count
        return RunStats(status, self.leases.present, self.leases.joined, refused, mark, began)
