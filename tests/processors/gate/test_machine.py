"""Harnesses, a network and an operator all misbehave, and only the consented may leave."""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.support.collector import Collector
from tests.support.gateway import Gateway, configuration
from tests.support.records import event, shutdown

SESSIONS = st.sampled_from(["a", "a", "a", "b"])
MODES = st.sampled_from(["FEEDBACK_ONLY"] * 4 + ["FULL", "DISABLED"])
MESSAGE, FEEDBACK, MARKER = "user/message", "feedback/record", "session/end-seed"


@dataclass(frozen=True)
class Truth:
    """A record, with the run that it really belongs to."""

    number: int
    session: str
    run: int
    seq: int
    ms: int
    kind: str

    def consents_to(self, other):
        same_run = (self.session, self.run) == (other.session, other.run)
        return self.kind == FEEDBACK and same_run and other.seq <= self.seq


@dataclass
class Harness:
    run: int = 0
    next_seq: int = 0
    ms: int = 1000
    stepped_back: bool = False
    used: set = field(default_factory=set)
    in_doubt: bool = False
    """Something has happened that entitles the gate to keep consented records local."""


class Machine(RuleBasedStateMachine):
    @initialize(mode=MODES)
    def begin(self, mode):
        self.home, self.collector = Path(tempfile.mkdtemp()), Collector()
        self.harnesses = {"a": Harness(), "b": Harness()}
        self.records, self.under_way, self.sent = [], [], []
        self.arrived = {}
        self.start(mode)

    def start(self, mode):
        self.mode = mode
        self.gateway = Gateway(self.home, configuration(self.collector.endpoint, mode))

    def append(self, session, kind):
        it = self.harnesses[session]
        it.ms += 2
        while (it.next_seq, it.ms) in it.used:
            it.ms += 1
        it.used.add((it.next_seq, it.ms))
        self.records.append(Truth(len(self.records), session, it.run, it.next_seq, it.ms, kind))
        it.next_seq += 1
        return self.records[-1]

    def deliver(self, batch):
        self.gateway.send(
            *(event(r.seq, r.kind, r.number, session=r.session, ms=r.ms) for r in batch)
        )
        self.sent.append(batch)
        for record in batch:
            if self.mode == "DISABLED":
                self.harnesses[record.session].in_doubt = True
            else:
                self.arrived.setdefault(record, self.mode)
        self.check()

    @rule(
        session=SESSIONS,
        kinds=st.lists(st.sampled_from([MESSAGE, MESSAGE, FEEDBACK]), min_size=1, max_size=4),
        delayed=st.booleans(),
    )
    def work(self, session, kinds, delayed):
        batch = [self.append(session, kind) for kind in kinds]
        self.under_way.append(batch) if delayed else self.deliver(batch)

    @rule(data=st.data())
    def arrive_out_of_order(self, data):
        if self.under_way:
            batch = self.under_way.pop(data.draw(st.integers(0, len(self.under_way) - 1)))
            self.deliver(data.draw(st.permutations(batch)))

    @rule(data=st.data())
    def repeat(self, data):
        if self.sent:
            self.deliver(data.draw(st.sampled_from(self.sent)))

    @rule(session=SESSIONS, lost=st.integers(0, 3))
    def resume(self, session, lost):
        """With `lost` events it was a crash. The new run's marker arrives before the rest of it."""
        it = self.harnesses[session]
        if self.mode == "DISABLED":
            return
        if lost:
            if it.stepped_back:
                self.flush(session)
            it.in_doubt |= it.run > 0 or any(b[0].session == session for b in self.under_way)
            it.next_seq = max(it.next_seq - lost, 0)
        else:
            self.gateway.send(shutdown(it.ms, session))
        it.run += 1
        it.ms = (
            max((r.ms for r in self.records if r.session == session), default=it.ms)
            if lost
            else it.ms
        )
        self.deliver([self.append(session, MARKER)])

    @rule(session=SESSIONS, step=st.sampled_from([-500, -7, 500]))
    def step_the_clock(self, session, step):
        it = self.harnesses[session]
        if step < 0:
            it.in_doubt = it.stepped_back = True
            if it.run:
                self.flush(session)
        it.ms += step

    def flush(self, session):
        """Where a step of the clock meets a crash, only the reused seqs show which run is which."""
        for batch in [each for each in self.under_way if each[0].session == session]:
            self.under_way.remove(batch)
            self.deliver(batch)

    @rule(mode=MODES)
    def restart(self, mode):
        self.gateway.stop()
        self.start(mode)
        self.check()

    def check(self):
        self.gateway.drain()
        left = [self.records[log.body] for log in self.collector.logs() if log.seq is not None]
        may_leave = {
            record
            for record, mode in self.arrived.items()
            if mode == "FULL" or any(other.consents_to(record) for other in self.arrived)
        }
        assert len(left) == len(set(left))
        assert set(left) <= may_leave
        assert not {
            record
            for record in may_leave - set(left)
            if not self.harnesses[record.session].in_doubt and not self.came_after_full(record)
        }

    def came_after_full(self, record):
        """Feedback in FULL opens no window, so what arrives for it in a stricter mode is held."""
        order = list(self.arrived)
        return (
            all(
                self.arrived[other] == "FULL" and order.index(other) < order.index(record)
                for other in order
                if other.consents_to(record)
            )
            and self.arrived[record] != "FULL"
        )

    def teardown(self):
        if hasattr(self, "gateway"):
            self.gateway.stop()
            self.collector.stop()
            shutil.rmtree(self.home)


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=40, stateful_step_count=30)
