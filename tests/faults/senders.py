"""The load: harnesses that write sessions, and a sender that only misbehaves."""

import gzip
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException
from itertools import pairwise

from tests.faults.account import PLANTED, REFUSE, REJECT, UNIT, tag
from tests.support.records import event, request

_HEADERS = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
_FILLER = "the agent read a file and ran the tests again, "
_COLOURED_LOG = (
    "\x1b[32mPASSED\x1b[0m tests/test_shop.py::test_checkout \x1b[2m(12 ms)\x1b[0m\n" * 15_000
)


class Harness:
    def __init__(self, subject, account, seed):
        self._subject, self._account, self._random = subject, account, random.Random(seed)

    def run(self, stopping, *, in_full):
        while not stopping.is_set():
            session = self._account.new_session(in_full)
            eagerness = self._random.choice([0, 0, 0.1, 0.5])
            if not in_full and self._random.random() < 0.15:
                self._resume(session)
            for _ in range(self._random.randint(1, 20)):
                count = UNIT * self._random.choice([1, 1, 2, 4, 16])
                consents = self._random.random() < eagerness
                self.send(session, count, self._random.randrange(count) if consents else None)
                if stopping.wait(self._random.random() / 20):
                    break
            session.ended = True

    def send(self, session, count, feedback_at):
        self._deliver(self._next(session, count, feedback_at))

    def send_again(self, session):
        """As a later release of the harness does: the whole session, from its first record."""
        for first, end in pairwise(session.cuts):
            self._account.doubt(end - first)
            self._deliver([self._event(session, seq, False) for seq in range(first, end)])

    def _resume(self, session):
        """A private run that ends with no shutdown, then feedback in a run whose marker is late."""
        self.send(session, UNIT, None)
        session.floor = UNIT
        marker = self._next(session, UNIT, None)
        marker[0].attributes["event.type"] = "session/end-seed"
        way = self._random.choice(["is overtaken", "is lost", "has only what a gate reads"])
        self._account.count(f"sender: a resume marker that {way}")
        if way == "is lost":
            session.floor, session.skipped, marker = 2 * UNIT, UNIT, []
        elif way == "is overtaken":
            marker[1].body["log"] = _COLOURED_LOG
        else:
            marker[0].body, marker[0].extra = None, {"severityText": tag(session, UNIT)}
        feedback = self._next(session, UNIT, self._random.randrange(UNIT))
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._deliver, filter(None, [marker, feedback])))

    def _next(self, session, count, feedback_at):
        first = session.cuts[-1]
        session.cuts.append(first + count)
        if feedback_at is not None:
            session.consents.append(first + feedback_at)
        return [self._event(session, first + n, n == feedback_at) for n in range(count)]

    def _deliver(self, events):
        """Try until it is acknowledged, so that the account ends with no record in doubt."""
        body = packed(request(*events))
        while True:
            answer = post(self._subject, body, hang_up=self._random.random() < 0.03)
            self._account.count(f"request: {answer}")
            if answer == 200:
                return
            if answer == "no answer":
                self._account.doubt(len(events))
            else:
                time.sleep(0.1)

    def _event(self, session, seq, is_feedback):
        fate = self._random.choices(["", REFUSE, REJECT], [2000, 1, 4])[0]
        text = f"{tag(session, seq, fate)} {_FILLER * self._random.randint(1, 30)}"
        if self._random.random() < 0.05:
            text += f"and found {self._random.choice(PLANTED)} in it"
        kind = "feedback/record" if is_feedback else "tool/result"
        return event(seq, kind, {"text": text}, session=session.name)


def misbehave(subject, account, seed, stopping):
    """None of this may be accepted. The feedback in it would release a whole session."""
    chance, bomb = random.Random(seed), gzip.compress(b" " * (65 << 20), 1)
    attributes = b'{"key":"k","value":{"intValue":1}},' * 1_500_000
    dense = (
        b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"attributes":[%b{}]}]}]}]}' % attributes
    )
    dense = gzip.compress(dense, 1)
    while not stopping.wait(0.2):
        text = f"forged with {chance.choice(PLANTED)}"
        name = chance.choice(account.sessions[-20:]).name
        forged = request(event(10**6, "feedback/record", {"text": text}, session=name))
        body = packed(forged)
        cases = {
            "broken JSON": (400, gzip.compress(json.dumps(forged).encode()[:-2]), {}),
            "broken gzip": (400, body[:-9], {}),
            "a bomb": (413, bomb, {}),
            "more than fits in memory": (413, dense, {}),
            "a web page": (401, body, {"Origin": "https://page.example", "Authorization": ""}),
            "half a body": ("no answer", body[:50], {"Content-Length": str(len(body))}),
        }
        case, (expected, body, headers) = chance.choice(list(cases.items()))
        answer = post(subject, body, headers, hang_up=expected == "no answer", is_sound=False)
        account.count(f"sender: {case}")
        # Room for a large body may be taken for the moment.
        allowed = expected, "no answer", *[503] * (expected == 413)
        account.expect(answer in allowed, f"{case} never gets {answer}")


def packed(body):
    return gzip.compress(json.dumps(body).encode(), 1)


def post(
    subject,
    body,
    headers=None,
    *,
    path="/v1/logs",
    receiver="otlp",
    life=None,
    hang_up=False,
    is_sound=True,
):
    life = life or subject.await_life()
    headers = _HEADERS | {"Authorization": f"Bearer {subject.token(receiver)}"} | (headers or {})
    try:
        with closing(subject.connect(receiver, life)) as connection:
            connection.request("POST", path, body, headers)
            if not hang_up:
                answer = connection.getresponse()
                if is_sound:
                    subject.expect_no_refusal(answer)
                return answer.status
    except (OSError, HTTPException):
        if is_sound:
            subject.expect_ended(life)
    return "no answer"
