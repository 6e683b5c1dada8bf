"""What is done to the gateway, life after life."""

import random
import re
import signal
import threading
import time
from contextlib import contextmanager
from itertools import takewhile

from tests.faults import senders
from tests.faults.account import UNIT, tags
from tests.faults.apps import App
from tests.faults.upstream import MOODS
from tests.support.gateway import eventually

_SMALL_MIB, ROOMY_MIB = 8, 64
_HARNESSES = 3
_PAGE = 8192
_FRAME = 24 + _PAGE


class Ordeal:
    def __init__(self, subject, upstreams, account, seed):
        self._subject, self._upstreams, self._account = subject, upstreams, account
        self._random = random.Random(seed)

    def run(self, mode, kills):
        for upstream in self._upstreams.values():
            upstream.is_picky = True
        with self._load(mode):
            while kills:
                kills -= self._life(mode)
            # The harnesses still have requests to get through.
            for upstream in self._upstreams.values():
                upstream.mood = "healthy"
            self._subject.start(mode, size_mib=ROOMY_MIB)
        self._stop(signal.SIGTERM)

    def deliver_backlog(self, mode):
        """A stricter mode would hold again what an upstream may have, and no account could tell."""
        self._subject.start(mode, size_mib=ROOMY_MIB)
        self.deliver_set_aside()
        self._stop(signal.SIGTERM)

    def deliver_set_aside(self):
        """With no person's help."""
        for upstream in self._upstreams.values():
            upstream.is_picky = False
        eventually(lambda: not self.drain().set_aside, 300)

    def drain(self):
        def drained():
            self._subject.ask(lambda admin: admin.sessions())  # It finishes the releases.
            return not (status := self._status()).queued and status

        return eventually(drained, 120)

    def damage(self):
        """Change a byte of a held record, as a failing disk would."""
        path = self._subject.directory / "spool.db"
        stored = path.read_bytes() if path.exists() else b""
        for session in reversed(self._silent_sessions()):
            if (at := stored.find(f"[record {session.number} ".encode())) > 0:
                self._account.count("machine: damaged record")
                session.damaged = True
                path.write_bytes(stored[:at] + b"{" + stored[at + 1 :])
                return

    def _zero_a_page(self):
        """One in the middle of some held records, which SQLite finds only when it reads them."""
        path = self._subject.directory / "spool.db"
        stored, silent = path.read_bytes() if path.exists() else b"", self._silent_sessions()
        numbers = {session.number for session in silent}
        for at in range(0, len(stored), _PAGE):
            inside = {number for number, *_ in tags(stored[at : at + _PAGE])}
            if len(inside) == 1 and inside <= numbers and stored[at] == 0:
                self._account.count("machine: zeroed page")
                self._account.sessions[inside.pop()].damaged = True
                self._account.unsalvaged += 1
                path.write_bytes(stored[:at] + bytes(_PAGE) + stored[at + _PAGE :])
                return

    def _damage_the_log(self):
        """In a page that a later commit wrote again, so that nothing at all may be lost."""
        path = self._subject.directory / "spool.db-wal"
        log = bytearray(path.read_bytes() if path.exists() else b"")
        frames = range(32, len(log) - _FRAME + 1, _FRAME)
        ours = list(takewhile(lambda at: log[at + 8 : at + 16] == log[16:24], frames))
        commits = [at for at in ours if any(log[at + 4 : at + 8])]
        # The last commit may be torn.
        pages = [log[at : at + 4] for at in ours if commits[1:] and at <= commits[-2]]
        if pages and pages[0] in pages[1:]:
            self._account.count("machine: damaged log")
            self._account.unsalvaged += 1
            log[ours[0] + _FRAME // 2] ^= 1
            path.write_bytes(log)

    def _stop(self, how):
        log = self._subject.stop(how)
        if "CORRUPT" in log:
            self._account.count("gateway: salvage")
            self._account.expect(self._account.unsalvaged, "a crash is never taken for damage")
            self._account.unsalvaged *= "What could be read was kept" not in log
        bugs = re.findall(r"(?<!upstream) failed: (?!it is damaged).*", log)
        self._account.expect(not bugs, f"no bug shows: {bugs[:1]}")

    def _status(self):
        """Whenever anybody looks, the counts balance, and hold whole requests only."""
        status = self._subject.ask(lambda admin: admin.status())
        for it in status.exporters.values():
            rest = it.sent + it.held + it.queued + it.set_aside + sum(it.dropped.values())
            self._account.expect(it.accepted == rest, "the counts balance at every look")
            self._account.expect(it.accepted % UNIT == 0, "a request is kept whole or not at all")
        return status

    @contextmanager
    def _load(self, mode):
        stopping, about = threading.Event(), (self._subject, self._account)
        jobs = [(senders.misbehave, (*about, self._random.random(), stopping), {})]
        for _ in range(_HARNESSES):
            harness = senders.Harness(*about, self._random.random())
            jobs.append((harness.run, (stopping,), {"in_full": mode == "FULL"}))
        app = App(*about, self._random.random())
        jobs.append((app.run, (stopping,), {"in_full": mode == "FULL"}))
        threads = [
            threading.Thread(target=job, args=arguments, kwargs=keywords, daemon=True)
            for job, arguments, keywords in jobs
        ]
        for thread in threads:
            thread.start()
        yield
        stopping.set()
        for thread in threads:
            thread.join(120)
            assert not thread.is_alive(), "the gateway never recovered"

    def _life(self, mode):
        """One process. Returns whether kill -9 ended it."""
        subject, chance = self._subject, self._random
        ending = chance.choices(["kill -9", "kill -9 while starting", "SIGTERM"], [8, 1, 1])[0]
        if ending == "kill -9 while starting":
            subject.launch(mode, size_mib=_SMALL_MIB)
            time.sleep(subject.start_seconds * chance.uniform(0.4, 1))
        else:
            subject.start(mode, size_mib=_SMALL_MIB, workers=int(chance.random() < 0.05))
            self._change_moods()
            faults = [self._change_moods, self._jump, self._fill_disk, self._retry, self._discard]
            faults.append(self._reload)
            for fault in chance.choices(faults, k=chance.randint(0, 3)):
                time.sleep(chance.uniform(0, 0.3))
                fault()
                self._status()
            time.sleep(chance.uniform(0, 0.5))
            if chance.random() < 0.1:
                self._fill_disk(until_the_end=True)
        self._stop(signal.SIGTERM if ending == "SIGTERM" else signal.SIGKILL)
        self._account.count(f"machine: {ending}")
        if chance.random() < 0.3:
            chance.choice([self.damage, self._zero_a_page, self._damage_the_log])()
        return ending != "SIGTERM"

    def _change_moods(self):
        for upstream in self._upstreams.values():
            upstream.mood = self._random.choices(list(MOODS), [5, 4, 2, 1, 1, 1, 1, 1, 1])[0]

    def _reload(self):
        self._account.count("person: SIGHUP")
        self._subject.reload()

    def _jump(self):
        self._account.count("machine: clock jump")
        self._subject.set_clock(days=self._random.choice([-30, -0.01, 0, 0.01, 30]))

    def _fill_disk(self, until_the_end=False):
        self._account.count("machine: full disk")
        self._subject.limit_files(self._random.choice([1 << 16, 1 << 20, 1 << 22]))
        time.sleep(self._random.uniform(0.1, 0.4))
        if not until_the_end:
            self._subject.limit_files(None)

    def _retry(self):
        self._account.count("person: retry")
        self._subject.ask(lambda admin: admin.retry(former_endpoints=False))

    def _discard(self):
        silent = {it.name: it for it in self._silent_sessions() if not it.damaged}
        for listed in self._subject.ask(lambda admin: admin.sessions()):
            if listed.session_id in silent:
                self._account.count("person: discard")
                silent[listed.session_id].discarded = True
                erased = self._subject.ask(lambda admin, key=listed.key: admin.discard(key))
                self._account.discarded += erased.records
                return

    def _silent_sessions(self):
        harnesses = self._account.of(is_app=False)
        return [it for it in harnesses if it.ended and not (it.consents or it.in_full)]
