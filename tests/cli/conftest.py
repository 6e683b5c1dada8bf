import signal

import pytest


@pytest.fixture(autouse=True)
def _in_the_foreground():
    """Tests run with & or nohup ignore these signals, and so would every command they start."""
    ignored = [
        it for it in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(it) is signal.SIG_IGN
    ]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    yield
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)
