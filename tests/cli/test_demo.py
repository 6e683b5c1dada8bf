import os
import subprocess
from pathlib import Path

from tests.support.gateway import SEAMGATE


def test_the_demo_shows_a_redacted_release_and_touches_nothing_of_the_users(collector, tmp_path):
    settings = {
        **dict.fromkeys(("http_proxy", "HTTP_PROXY", "all_proxy"), collector.endpoint),
        "OTEL_SDK_DISABLED": "true",
        "PYTHONIOENCODING": "ascii",
        "TMPDIR": str(tmp_path),
    }
    done = subprocess.run(
        [*SEAMGATE, "demo"], env=os.environ | settings, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")

    before, _, after = done.stdout.partition("The upstream received")
    received, _, local = after.partition("stayed local")
    assert "4 held, 0 sent" in before
    for private in ("ghp_", "sk-", "Maple-", "dana", "raise"):
        assert private in before
        assert private not in received
    assert received.count("[REDACTED:") == 5
    assert "raise" in local
    assert "2 held, 5 sent" in local

    assert collector.attempts == []
    assert list(tmp_path.iterdir()) == list(Path(os.environ["XDG_STATE_HOME"]).iterdir()) == []
