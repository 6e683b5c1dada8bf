"""Sends a transcript that a person has approved, now, whether or not a gateway is running."""

import time

from seamgate.cli.access import Access
from seamgate.cli.terminal import counted
from seamgate.service.admin.api import AdminApi
from seamgate.service.admin.release_preview import MOVED, Approval
from seamgate.service.plan import Plan
from seamgate.settings.errors import SetupError


class Sharing:
    def __init__(self, access: Access, key: str) -> None:
        """Raises a `SetupError` that says what to give, if nothing could deliver."""
        self._access, self._key = access, key
        with access.admin() as admin:
            _, self._destinations = self._route(admin)

    def destination(self, approval: Approval) -> str:
        """Records that were held for an exporter which has gone may pass to any other."""
        known = approval.exporters and approval.exporters <= self._destinations.keys()
        names = sorted(approval.exporters) if known else self._destinations
        return " and ".join(dict.fromkeys(self._destinations[name] for name in names))

    def send(self, approval: Approval) -> str:
        """Says what was sent. If not all was, it raises a `SetupError` that says why."""
        began = time.time()
        with self._access.admin() as admin:
            plan, destinations = self._route(admin)
            if destinations != self._destinations:
                raise SetupError(MOVED)
            if plan:
                admin.adopt(plan)
            sent_before, _, aside_before = self._counts(admin)
            admin.share(self._key, approval, destinations)
            admin.deliver(self._key, plan)
            sent, queued, aside = self._counts(admin)
            sent, unsent = sent - sent_before, queued + max(aside - aside_before, 0)
            error, latest = admin.status().last_error, admin.deliveries(self._key, max(sent, 0))
        said = f"Sent {counted(sent)} to {self.destination(approval)}."
        cause = f" ({error})" if error else ""
        if unsent:
            raise SetupError(
                f"{said if sent else 'Nothing was sent.'} The upstream has not taken "
                f"{counted(unsent)}{cause}. The consent stands, and any gateway that runs on "
                "this spool keeps trying."
            )
        if any(it.rejected and it.at >= began for it in latest):
            raise SetupError(f"{said} The upstream rejected some of that request{cause}.")
        return said

    def _route(self, admin: AdminApi) -> tuple[Plan | None, dict[str, str]]:
        """The plan to deliver by if no gateway is running, and each exporter's destination."""
        running = admin.destinations() if admin.is_running() else None
        if running is not None and not self._access.upstream:
            return None, running
        plan = self._access.plan(admin.last_gate())
        given = {name: route.exporter.destination for name, route in plan.routes.items()}
        if running is None:
            return plan, given
        if {*given.values()} != {*running.values()}:
            raise SetupError(
                f"The running gateway sends to {' and '.join(running.values())}, so nothing was "
                "released. Leave out --upstream, or stop that gateway first."
            )
        return None, running

    def _counts(self, admin: AdminApi) -> tuple[int, int, int]:
        """The session's records that are sent, queued and set aside."""
        listed = (it for it in admin.sessions(sent_too=True) if it.key == self._key)
        return next(((it.sent, it.queued, it.set_aside) for it in listed), (0, 0, 0))
