"""Runs a command so that nobody could tell it from one that the shell ran itself.

The command stays in this process's group, and so keeps the terminal and its place in a pipeline.
"""

import errno
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from seamgate.cli.exec.lines import say

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def check_found(program: str) -> None:
    if not shutil.which(program) and not shutil.which(program, os.F_OK):
        _cannot_run(program, errno.EISDIR if "/" in program and Path(program).is_dir() else None)


def _cannot_run(program: str, code: int | None) -> NoReturn:
    missing = code in (None, errno.ENOENT)
    say(f"{program}: {'command not found' if missing else os.strerror(code or 0).lower()}")
    sys.exit(_NOT_FOUND if missing else _NOT_EXECUTABLE)


def _spawn(words: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    program = shutil.which(words[0]) or words[0]
    try:
        # Whatever the shell opened for this command, as with 3<file, is for the agent.
        return subprocess.Popen(words, executable=program, env=environment, close_fds=False)
    except OSError as error:
        if error.errno == errno.ENOEXEC and os.name == "posix":
            return _spawn(["/bin/sh", program, *words[1:]], environment)
        _cannot_run(words[0], error.errno)


@contextmanager
def _catching(*numbers: int) -> Iterator[None]:
    """A handler, unlike SIG_IGN, is not inherited."""
    before = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


if sys.platform == "win32":

    def run(words: Sequence[str], environment: Mapping[str, str], lease: int | None = None) -> int:
        # The console tells every process on it of Ctrl-C.
        with _catching(signal.SIGINT, signal.SIGBREAK):
            return _spawn([shutil.which(words[0]) or words[0], *words[1:]], environment).wait()

    def exit_as(status: int) -> NoReturn:
        sys.exit(status)

else:
    import resource

    from seamgate.cli.exec.relay import RELAYED, SUSPENDS, Relay

    def run(words: Sequence[str], environment: Mapping[str, str], lease: int | None = None) -> int:
        """Gives the exit status, or minus the signal that killed it. Closes `lease`.

        The command inherits `lease`, so that the gateway outlives it even if this process does not.
        """
        # What was ignored, as under nohup, starts so in the command, which may yet handle it.
        ignored = {it for it in (*RELAYED, *SUSPENDS) if signal.getsignal(it) is signal.SIG_IGN}
        heeded = {*RELAYED, *SUSPENDS, signal.SIGCHLD} - ignored
        with closing(Relay()) as relay, _catching(*heeded):
            if lease is not None:
                os.set_inheritable(lease, True)
            process = _spawn(words, environment)
            if lease is not None:
                os.close(lease)
            with _catching(*ignored):
                process.returncode = _wait(process.pid, relay)
            return process.returncode

    def _wait(pid: int, relay: Relay) -> int:
        while True:
            changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
            if not changed:
                relay.pass_on(pid)
            elif not os.WIFSTOPPED(status):
                return os.waitstatus_to_exitcode(status)
            elif os.WSTOPSIG(status) != signal.SIGSTOP or any(map(os.isatty, range(3))):
                # The shell watches this process, so it is suspended for as long as the command is.
                _raise(os.WSTOPSIG(status))
                os.kill(pid, signal.SIGCONT)

    def exit_as(status: int) -> NoReturn:
        """A shell ends a loop on Ctrl-C only if the command died of the signal itself."""
        if status < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            _raise(-status)
        sys.exit(status if status >= 0 else 128 - status)

    def _raise(number: int) -> None:
        handler = None
        with suppress(OSError):  # SIGKILL and SIGSTOP have none.
            handler = signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        if handler is not None:
            signal.signal(number, handler)
