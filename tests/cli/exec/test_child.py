"""To a shell, the command under `exec` behaves as it would alone."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from seamgate.cli.exec import child
from tests.support.gateway import SEAMGATE, eventually

OFF = ["--mode", "DISABLED"]
NAMES_ITS_SIGNALS = """
import signal, sys
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("waiting", flush=True)
while True:
    number = signal.sigwait(wanted)
    print(signal.Signals(number).name, flush=True)
    if number == signal.SIGTERM:
        sys.exit(7)
"""


def test_each_signal_reaches_the_command_once(gateway, execute):
    run = execute(gateway, [sys.executable, "-Sc", NAMES_ITS_SIGNALS])
    assert run.line() == "waiting"
    run.process.send_signal(signal.SIGINT)
    assert run.line() == "SIGINT"

    # Held back, exec sees the signal only after the command has, so a second could not merge.
    run.process.send_signal(signal.SIGSTOP)
    os.killpg(run.process.pid, signal.SIGHUP)
    assert run.line() == "SIGHUP"
    run.process.send_signal(signal.SIGCONT)
    eventually(lambda: len(_living_children(run.process.pid)) == 2)

    run.process.terminate()
    assert run.finish().endswith("0 secrets redacted.\n")
    assert (run.output, run.status) == ("SIGTERM\n", 7)


def _living_children(pid):
    try:
        children = psutil.Process(pid).children()
        return [it for it in children if it.status() == psutil.STATUS_SLEEPING]
    except psutil.NoSuchProcess:
        return []


def test_a_signal_that_was_ignored_stays_so_for_the_command(execute):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    run = execute(OFF, ["sh", "-c", "kill -HUP 0; echo survived"])
    signal.signal(signal.SIGHUP, before)
    run.finish()
    assert (run.output, run.status) == ("survived\n", 0)


@pytest.mark.parametrize("name", ["INT", "KILL"])
def test_exec_dies_of_the_signal_that_killed_the_command(execute, name):
    run = execute(OFF, ["sh", "-c", f"kill -{name} $$"])
    assert "0 sent" in run.finish()
    assert run.status == -signal.Signals[f"SIG{name}"]


def test_a_command_that_cannot_run_has_the_shells_status(tmp_path, capfd):
    (tmp_path / "notes").write_text("exit 5")
    for program, status, cause in [
        ("no-such-program", 127, "command not found"),
        (str(tmp_path), 126, "is a directory"),
        (str(tmp_path / "notes"), 126, "permission denied"),
    ]:
        with pytest.raises(SystemExit) as exited:
            child.check_found(program)
            child.run([program], os.environ)
        assert (exited.value.code, capfd.readouterr().err) == (
            status,
            f"seamgate: {program}: {cause}\n",
        )

    (tmp_path / "notes").chmod(0o700)
    assert child.run([str(tmp_path / "notes")], os.environ) == 5


def test_the_command_keeps_its_options_and_the_shells_descriptors(tmp_path):
    (tmp_path / "given").write_text("through 7")
    line = shlex.join([*SEAMGATE, "exec", *OFF, "sh", "-c", 'cat <&7; echo " $0"', "--help"])
    done = subprocess.run(f"{line} 7<given", shell=True, cwd=tmp_path, capture_output=True)
    assert done.stdout == b"through 7 --help\n"


class Terminal:
    """An interactive shell, with job control."""

    def __init__(self):
        self._master, slave = pty.openpty()
        login = "import os; os.login_tty(0); os.execlp('bash', 'bash', '--norc', '-i')"
        environment = os.environ | {"PS1": "prompt> ", "TERM": "dumb", "HISTFILE": ""}
        self.shell = subprocess.Popen([sys.executable, "-Sc", login], stdin=slave, env=environment)
        os.close(slave)
        self._unread = ""

    def type(self, keys, *, until):
        os.write(self._master, keys.encode())
        while until not in self._unread:
            assert select.select([self._master], [], [], 60)[0], self._unread
            self._unread += os.read(self._master, 4096).decode()
        shown, _, self._unread = self._unread.partition(until)
        return shown

    def close(self):
        os.close(self._master)
        self.shell.wait(30)


def test_job_control_and_ctrl_c_work_in_a_terminal(gateway):
    terminal = Terminal()
    try:
        words = [*SEAMGATE, "exec", "--config", str(gateway.config), "sed", "s/^/echoed /"]
        terminal.type(f"{shlex.join(words)}\n", until="FEEDBACK_ONLY")
        terminal.type("one\n", until="echoed one")
        assert "Stopped" in terminal.type("\x1a", until="prompt> ")
        terminal.type("bg; wait %1; echo reads $((1+1))\n", until="reads 2")
        terminal.type("fg\n", until="echoed /")
        terminal.type("two\n", until="echoed two")
        assert "0 records held" in terminal.type("\x03", until="prompt> ")
        terminal.type("echo status $?\n", until="status 130")
    finally:
        terminal.close()
