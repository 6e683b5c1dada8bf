"""The driver's own account of every record, kept without asking the gateway."""

import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from tests.support import secrets

UNIT = 16
"""Every request holds a multiple of this many records, so a part of one would show in a count."""
PLANTED = [
    make(seed)
    for make in (secrets.github_token, secrets.deepseek_key, secrets.aws_access_key, secrets.jwt)
    for seed in range(2)
]
REFUSE, REJECT = "!", "?"
PRIVATE = "a prompt that usage must not carry"
_TAG = re.compile(rb"\[record (\d+) (\d+)([!?]?)\]")


def tag(session, seq, fate=""):
    """Names a record in its text. Its `fate` tells each upstream to refuse or to reject it."""
    return f"[record {session.number} {seq}{fate}]"


def tags(body):
    return [(int(session), int(seq), fate.decode()) for session, seq, fate in _TAG.findall(body)]


@dataclass
class Session:
    number: int
    in_full: bool
    is_app: bool = False
    cuts: list = field(default_factory=lambda: [0])
    """The seq at which each acknowledged request ended, and the next one began."""
    consents: list = field(default_factory=list)
    """The seqs of its feedback, each noted just before it is sent."""
    floor: int = 0
    """Where its latest run began."""
    skipped: int = 0
    """How many of its seqs never reached the gateway."""
    ended: bool = False
    damaged: bool = False
    discarded: bool = False

    @property
    def name(self):
        return f"session-{self.number}"

    def may_leave(self, seq):
        return self.in_full or self.floor <= seq <= max(self.consents, default=-1)

    def has_whole_releases(self, arrived):
        """A release may lack only its start: the requests that were evicted, or all that doubt
        kept back when a kill cut its wait short. The end of the run proves that those are held.
        """
        for before, consent in pairwise([self.floor - 1, *self.consents]):
            came = [seq for seq in range(before + 1, consent + 1) if seq in arrived]
            if not came or came[0] not in (before + 1, consent, *self.cuts):
                return False
            if len(came) != consent + 1 - came[0]:
                return False
        return True


class Account:
    """Safe from any thread."""

    def __init__(self):
        self.usage = Session(0, in_full=True, is_app=True)
        """The app's metric points, which need no consent."""
        self.sessions = [self.usage]
        self.events = Counter()
        """What was done to the gateway, for the report."""
        self.failures = []
        self.in_doubt = 0
        """Records of requests that got no answer. Each may have been committed, as a whole."""
        self.discarded = 0
        self.unsalvaged = 0
        """The pages that were damaged since the last salvage."""
        self.leaks = Counter()
        self._lock = threading.Lock()

    def new_session(self, in_full, is_app=False):
        with self._lock:
            self.sessions.append(Session(len(self.sessions), in_full, is_app))
            return self.sessions[-1]

    def of(self, *, is_app):
        return [session for session in self.sessions if session.is_app == is_app]

    def acknowledged(self, *, is_app):
        return sum(session.cuts[-1] - session.skipped for session in self.of(is_app=is_app))

    def count(self, event):
        with self._lock:
            self.events[event] += 1

    def doubt(self, records):
        with self._lock:
            self.in_doubt += records

    def expect(self, holds, claim):
        if not holds:
            self.failures.append(claim)

    def search(self, place, data):
        self._leak(f"planted secrets {place}", sum(data.count(it.encode()) for it in PLANTED))
        self._leak(f"prompts in usage {place}", data.count(PRIVATE.encode()))

    def check_authority(self, records):
        strays = [seq for number, seq, _ in records if not self.sessions[number].may_leave(seq)]
        self._leak("unconsented records upstream", len(strays))

    def _leak(self, kind, count):
        with self._lock:
            self.leaks[kind] += count
