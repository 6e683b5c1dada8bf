"""An instrumented app beside the harnesses: spans that wait for consent, and usage that does not.

It has its own listener, token and exporter, so that its records are counted apart.
"""

import random
import time

from tests.faults.account import PLANTED, PRIVATE, UNIT, tag
from tests.faults.senders import packed, post
from tests.support.records import pairs

_NAMED = "gen_ai.conversation.id"


class App:
    def __init__(self, subject, account, seed):
        self._subject, self._account, self._random = subject, account, random.Random(seed)

    def run(self, stopping, *, in_full):
        while not stopping.wait(self._random.random() / 10):
            session = self._account.new_session(in_full, is_app=True)
            for _ in range(self._random.randint(1, 3)):
                trace = self._random.randbytes(16).hex()
                # Only the root names the conversation, and comes before its children or after.
                for names_it in self._random.sample([True, False], 2):
                    self._spans(session, trace, names_it)
                self._usage(session, in_full)
                if self._random.random() < 0.4:
                    self.consent(session)
            session.ended = True

    def consent(self, session):
        session.consents.append(session.cuts[-1] + UNIT - 1)
        logs = [
            {
                "timeUnixNano": _time(seq),
                "eventName": "seamgate.consent" if seq == session.consents[-1] else "note",
                "body": {"stringValue": tag(session, seq)},
                "attributes": pairs({_NAMED: session.name, "seamgate.consent": True}),
            }
            for seq in _next(session)
        ]
        scopes = {"scopeLogs": [{"logRecords": logs}]}
        self._send(session, "logs", {"resourceLogs": [_resource() | scopes]})

    def _spans(self, session, trace, names_it):
        secret = self._random.choice(PLANTED)
        spans = [
            {
                "traceId": trace,
                "spanId": self._random.randbytes(8).hex(),
                "name": "chat",
                "startTimeUnixNano": _time(seq),
                "endTimeUnixNano": _time(seq),
                "attributes": pairs(
                    {
                        "gen_ai.operation.name": "chat",
                        "gen_ai.input.messages": f"{tag(session, seq)} {secret}",
                        **({_NAMED: session.name} if names_it else {}),
                    }
                ),
            }
            for seq in _next(session)
        ]
        scopes = {"scopeSpans": [{"spans": spans}]}
        self._send(session, "traces", {"resourceSpans": [_resource() | scopes]})

    def _usage(self, conversation, in_full):
        """Each point's value is its number. In FULL nothing is stripped, so nothing is private."""
        usage = self._account.usage
        content = "a prompt" if in_full else PRIVATE
        labels = {"gen_ai.token.type": "input", _NAMED: conversation.name, "prompt": content}
        points = [{"asInt": seq, "attributes": pairs(labels)} for seq in _next(usage)]
        metric = {"name": "gen_ai.client.token.usage", "gauge": {"dataPoints": points}}
        scopes = {"scopeMetrics": [{"metrics": [metric]}]}
        resource = _resource({"process.command_args": [content]})
        self._send(usage, "metrics", {"resourceMetrics": [resource | scopes]})

    def _send(self, session, signal, request):
        """Nothing drops an app's duplicates, so it asks the next gateway whether to send again."""
        subject, account, body = self._subject, self._account, packed(request)
        while True:
            life = subject.await_life()
            answer = post(subject, body, path=f"/v1/{signal}", receiver="otlp/apps", life=life)
            account.count(f"request: {answer}")
            if answer == "no answer":
                subject.await_life(after=life)
                if subject.apps_accepted > account.acknowledged(is_app=True):
                    answer = 200
            elif answer != 200:
                time.sleep(0.1)
            if answer == 200:
                session.cuts.append(session.cuts[-1] + UNIT)
                return


def _next(session):
    return range(session.cuts[-1], session.cuts[-1] + UNIT)


def _time(seq):
    return str(1_800_000_000 * 10**9 + seq * 10**6)


def _resource(more=None):
    return {"resource": {"attributes": pairs({"service.name": "app", **(more or {})})}}
