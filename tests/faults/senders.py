"""The load: harnesses that write sessions, and a sender that only misbehaves."""

import gzip
import json
import random
import time
from contextlib import closing, suppress
from http.client import HTTPException

from tests.faults.account import PLANTED, REFUSE, REJECT, UNIT, tag
from tests.support.records import event, request

_HEADERS = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
_FILLER = "the agent read a file and ran the tests again, "


class Harness:
    def __init__(self, subject, account, seed):
        self._subject, self._account, self._random = subject, account, random.Random(seed)

    def run(self, stopping, *, in_full):
        while not stopping.is_set():
            session = self._account.new_session(in_full)
            eagerness = self._random.choice([0, 0, 0.1, 0.5])
            for _ in range(self._random.randint(1, 20)):
                count = UNIT * self._random.choice([1, 1, 2, 4, 16])
                consents = self._random.random() < eagerness
                self.send(session, count, self._random.randrange(count) if consents else None)
                if stopping.wait(self._random.random() / 20):
                    break
            session.ended = True

    def send(self, session, count, feedback_at):
        """Try until it is acknowledged, so that the account ends with no record in doubt."""
        first = session.cuts[-1]
        events = [self._event(session, first + n, n == feedback_at) for n in range(count)]
        body = _packed(request(*events))
        if feedback_at is not None:
            session.consents.append(first + feedback_at)
        while True:
            answer = _post(self._subject, body, hang_up=self._random.random() < 0.03)
            self._account.count(f"request: {answer}")
            if answer == 200:
                session.cuts.append(first + count)
                return
            if answer == "no answer":
                self._account.doubt(count)
            else:
                self._account.expect(answer == 503, f"a sound request never gets {answer}")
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
    while not stopping.wait(0.2):
        if not account.sessions:
            continue
        text = f"forged with {chance.choice(PLANTED)}"
        name = chance.choice(account.sessions[-20:]).name
        forged = request(event(10**6, "feedback/record", {"text": text}, session=name))
        body = _packed(forged)
        cases = {
            "broken JSON": (400, gzip.compress(json.dumps(forged).encode()[:-2]), {}),
            "broken gzip": (400, body[:-9], {}),
            "a bomb": (413, bomb, {}),
            "a web page": (403, body, {"Origin": "https://page.example"}),
            "half a body": ("no answer", body[:50], {"Content-Length": str(len(body))}),
        }
        case, (expected, body, headers) = chance.choice(list(cases.items()))
        answer = _post(subject, body, headers, hang_up=expected == "no answer", patient=False)
        account.count(f"sender: {case}")
        account.expect(answer in (expected, "no answer"), f"{case} never gets {answer}")


def _packed(body):
    return gzip.compress(json.dumps(body).encode(), 1)


def _post(subject, body, headers=None, *, hang_up=False, patient=True):
    with suppress(OSError, HTTPException):
        while not (connection := subject.connect()):
            if not patient:
                return "no answer"
            time.sleep(0.01)
        with closing(connection):
            connection.request("POST", "/v1/logs", body, _HEADERS | (headers or {}))
            if not hang_up:
                return connection.getresponse().status
    return "no answer"
