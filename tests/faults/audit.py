"""The end of a run: the gateway's counts against the driver's account and the upstreams'."""

from contextlib import suppress

from tests.faults.account import UNIT
from tests.faults.apps import App
from tests.faults.ordeal import ROOMY_MIB
from tests.faults.senders import Harness
from tests.faults.upstream import APPS
from tests.support.gateway import eventually

_GONE = {"evicted", "discarded", "corrupt", "no_session"}
_REASONS = {"duplicate", "rejected_by_upstream", *_GONE}
_SENT_AGAIN = 10


class Audit:
    def __init__(self, subject, upstreams, account, ordeal):
        self._subject, self._upstreams, self._account = subject, upstreams, account
        self._ordeal, self._harness = ordeal, Harness(subject, account, seed=0)
        self._discarded_and_resent = 0

    def run(self):
        self._ordeal.damage()
        self._subject.start("FEEDBACK_ONLY", size_mib=ROOMY_MIB)
        self._ordeal.deliver_set_aside()
        self._print("When the faults end", status := self._ordeal.drain())
        for name, counts in status.exporters.items():  # Later, resends add to them.
            erased = self._account.discarded * (name != APPS)
            self._account.expect(
                counts.dropped.get("discarded", 0) == erased, "discards are counted"
            )
        self._check_releases()
        self._subject.stop()

        # A count of held records is proved by having them delivered, earlier runs and all.
        self._subject.start("FEEDBACK_ONLY", size_mib=ROOMY_MIB, include_earlier_runs=True)
        self._release_the_rest()
        status = self._ordeal.drain()
        self._print("Once the rest is released", status)
        for name, upstream in self._upstreams.items():
            self._compare(status.exporters[name], upstream, is_app=name == APPS)
        warned = any("evicted" in warning for warning in status.warnings)
        self._account.expect(warned or "evicted" not in status.dropped, "eviction says so")
        self._subject.stop()

        self._lose_the_first_page(status)
        self._account.expect(not self._account.leaks.total(), "nothing leaks")

    def _check_releases(self):
        for name, upstream in self._upstreams.items():
            for session in self._account.of(is_app=name == APPS):
                seqs = upstream.arrived[session.number]
                if session.in_full:
                    self._account.expect(len(seqs) == session.cuts[-1], "nothing queued is lost")
                elif not session.damaged and not session.is_app:
                    self._account.expect(
                        session.has_whole_releases(seqs), "no release is half done"
                    )

    def _release_the_rest(self):
        listed = self._subject.ask(lambda admin: admin.sessions())
        held = {it.session_id for it in listed if it.held}
        app, resent = App(self._subject, self._account, seed=0), []
        for session in reversed(self._account.sessions):
            session.floor = 0
            is_silent = not (session.consents or session.in_full or session.is_app)
            # Its records were evicted, or else discarded. Only the first may come back.
            if is_silent and session.name not in held and len(resent) < _SENT_AGAIN:
                self._harness.send_again(session)
                resent.append((session, session.cuts[-1]))
                self._discarded_and_resent += session.cuts[-1] * session.discarded
            elif session.name not in held:
                continue
            if session.is_app:
                app.consent(session)
            else:
                self._harness.send(session, UNIT, feedback_at=UNIT - 1)
        # A release may still be waiting for a request whose sender hung up.
        with suppress(AssertionError):
            eventually(lambda: not self._ordeal.drain().held, 60)
        for upstream in (it for name, it in self._upstreams.items() if name != APPS):
            for session, records in resent:
                seqs = upstream.arrived[session.number]
                if session.discarded:
                    self._account.expect(records - 1 not in seqs, "what was discarded stays out")
                else:
                    self._account.expect(len(seqs) == records + UNIT, "what was evicted can return")

    def _compare(self, counts, upstream, *, is_app):
        account, expect = self._account, self._account.expect
        dropped = dict.fromkeys(_REASONS, 0) | counts.dropped
        arrived, rejected = sum(map(len, upstream.arrived.values())), len(upstream.rejected)
        acknowledged = account.acknowledged(is_app=is_app)
        # A harness's resend is a duplicate, unless its first copy had been evicted meanwhile.
        again = counts.accepted - acknowledged
        gone = sum(dropped[reason] for reason in _GONE) - (again - dropped["duplicate"])
        print(
            f"  The driver saw {acknowledged:,} acknowledged. {arrived:,} arrived at this "
            f"upstream, which rejected {rejected:,} and got {upstream.repeats:,} repeats."
        )
        expect(set(dropped) == _REASONS, f"every drop has a cause: {set(dropped) - _REASONS}")
        expect(counts.held + counts.set_aside == 0, "what was held or set aside can be delivered")
        expect(
            dropped["duplicate"] <= again <= account.in_doubt * (not is_app),
            "accepted is what was acknowledged, and only a resend is a duplicate",
        )
        expect(counts.sent == arrived - rejected, "sent is what the upstream has")
        expect(dropped["rejected_by_upstream"] == rejected, "rejections are counted")
        erased = account.discarded * (not is_app)
        resent = self._discarded_and_resent * (not is_app)
        expect(0 <= dropped["discarded"] - erased <= resent, "only a resend adds to the discards")
        expect(acknowledged == arrived + gone, "no acknowledged record is lost")

    def _lose_the_first_page(self, before):
        with (self._subject.directory / "spool.db").open("r+b") as spool:
            spool.write(b"\xee" * 100)
        self._subject.start("FEEDBACK_ONLY", size_mib=ROOMY_MIB)
        kept = self._ordeal.drain().sent == before.sent
        session = self._account.new_session(in_full=False)
        self._harness.send(session, UNIT, feedback_at=7)
        served = eventually(lambda: self._ordeal.drain().held == UNIT - 8)
        loud = "CORRUPT" in self._subject.stop()
        self._account.expect(kept and served and loud, "a damaged spool is salvaged, loudly")

    def _print(self, moment, status):
        print(f"{moment}:")
        for name, it in status.exporters.items():
            dropped = "".join(f" + {count:,} {why}" for why, count in sorted(it.dropped.items()))
            print(
                f"  {name}: {it.accepted:,} accepted = {it.sent:,} sent + {it.held:,} held"
                f" + {it.queued:,} queued + {it.set_aside:,} set aside{dropped}"
            )
