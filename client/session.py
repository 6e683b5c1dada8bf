"""One session of a harness: which records its events become."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from operator import getitem, index
from typing import Any

from seamgate.client.values import Value, snapshot


class Severity(Enum):
    """Valued as OTLP's severity numbers."""

    INFO = 9
    WARN = 13
    ERROR = 17


@dataclass(frozen=True, slots=True)
class Emitted:
    ops: bool
    """Whether it tells of the harness itself, and so is no part of the session's log."""
    time_ns: int
    severity: Severity
    attributes: dict[str, str | int | None]
    """Those that are `None` are left out."""
    body: Value


class Session:
    """Made by `Client.session`. Its methods never wait on the network, and suit any thread."""

    def __init__(
        self,
        id: str,
        lineage: dict[str, str | int | None],
        next_seq: int,
        emit: Callable[[Emitted], None],
        on_close: Callable[["Session"], None],
    ) -> None:
        self.id = id
        self._lineage = lineage
        self._next_seq = next_seq
        self._emit = emit
        self._on_close = on_close
        self._streamed: set[str] = set()
        self._closed = False
        self._lock = threading.Lock()

    def append(
        self,
        event_type: str,
        data: object,
        *,
        seq: int | None = None,
        time_ns: int | None = None,
        severity: Severity | None = None,
    ) -> int:
        """Record an event of the session's log, and return its seq.

        By default the seq is the next one, the time is now, and a failure's severity is ERROR.
        """
        body = snapshot(data)
        with self._lock:
            seq = self._next_seq if seq is None else index(seq)
            self._next_seq = max(self._next_seq, seq + 1)
            if event_type == "assistant/chunk" and not self._starts_stream(body):
                return seq
            self._record(
                {"event.type": event_type, "event.seq": seq, **self._lineage},
                body,
                severity or _severity(event_type, body),
                time_ns,
            )
            return seq

    def feedback(self, text: str) -> int:
        """Record the user's feedback. It is their consent to share the session up to here."""
        if not text.strip():
            raise ValueError("feedback text must not be empty")
        return self.append("feedback/record", {"text": text.strip()})

    def agent_error(
        self, error: BaseException, *, turn: int, step: int, agent_id: str | None = None
    ) -> None:
        name = type(error).__name__
        where = {"agent.id": agent_id or self.id, "error.name": name, "turn": turn, "step": step}
        self._record(
            {"telemetry.op": "agent-error", **where},
            snapshot({"name": name, "message": error}),
            Severity.ERROR,
        )

    def close(self) -> None:
        """Record the `shutdown` marker, once. Receivers read its absence as a crash."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._record({"telemetry.op": "shutdown"}, {"op": "shutdown"}, Severity.INFO)
        self._on_close(self)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _starts_stream(self, chunk: Value) -> bool:
        # The `assistant/message` that follows holds the whole text, so one chunk a step is enough.
        step = f"{_dig(chunk, 'turn')}:{_dig(chunk, 'step')}"
        first = step not in self._streamed
        self._streamed.add(step)
        return first

    def _record(
        self,
        attributes: dict[str, Any],
        body: Value,
        severity: Severity,
        time_ns: int | None = None,
    ) -> None:
        at = time.time_ns() if time_ns is None else index(time_ns)
        if not 0 <= at < 2**64:
            raise ValueError("time_ns must be nanoseconds since 1970")
        ops = "telemetry.op" in attributes
        self._emit(Emitted(ops, at, severity, {"session.id": self.id, **attributes}, body))


def _severity(event_type: str, data: Value) -> Severity:
    match event_type:
        case "tool/result" if _dig(data, "message", "content", 0, "isError") is True:
            return Severity.ERROR
        case "turn/end" if _dig(data, "reason", "kind") == "error":
            return Severity.ERROR
    return Severity.INFO


def _dig(data: Any, *path: str | int) -> object:
    try:
        return reduce(getitem, path, data)
    except (LookupError, TypeError):
        return None
