"""Passes signals on to the command, each exactly once. POSIX only.

Ctrl-C, a hangup or `kill %1` goes to the whole process group, so the command has it already, and
the harness takes a second interrupt as an order to quit without flushing. Nothing in a signal says
how it was addressed. So a witness sits in the group: if the signal killed it, it was for all.
"""

import os
import signal
import subprocess
from contextlib import suppress
from typing import Self

RELAYED = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
)


class Relay:
    def __init__(self) -> None:
        self._pid: int | None = None
        self._pending: list[int] = []
        self._busy = False

    def __enter__(self) -> Self:
        self._witness = _summon()
        self._answers()
        return self

    def __exit__(self, *_: object) -> None:
        self._witness.communicate()

    def aim(self, pid: int) -> None:
        """What came before there was a command cannot have reached it."""
        early, self._pending = self._pending, []
        self._pid = pid
        for number in early:
            os.kill(pid, number)
        if early:
            self._was_for_all()

    def take(self, number: int, _frame: object) -> None:
        """A signal handler, which another signal may interrupt."""
        self._pending.append(number)
        if self._pid is None or self._busy:
            return
        self._busy = True
        while self._pending:
            for_all = self._was_for_all()
            # One witness answers for a burst, such as systemd's SIGTERM and SIGHUP.
            burst, self._pending = self._pending, []
            for each in () if for_all else burst:
                with suppress(ProcessLookupError):
                    os.kill(self._pid, each)
        self._busy = False

    def _was_for_all(self) -> bool:
        for_all = False
        while not self._answers() and -self._witness.wait() in RELAYED:
            self._witness.communicate()
            self._witness, for_all = _summon(), True
        return for_all

    def _answers(self) -> bool:
        assert self._witness.stdin and self._witness.stdout
        with suppress(BrokenPipeError):
            self._witness.stdin.write(b"\n")
        return bool(self._witness.stdout.read(1))


def _summon() -> subprocess.Popen[bytes]:
    script = "ulimit -c 0; trap '' TSTP TTIN TTOU; PATH=/bin:/usr/bin:$PATH; exec cat"
    pipe = subprocess.PIPE
    return subprocess.Popen(["/bin/sh", "-c", script], bufsize=0, stdin=pipe, stdout=pipe)
