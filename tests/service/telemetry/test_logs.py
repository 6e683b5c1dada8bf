import json
import subprocess
import sys

import pytest

from seamgate.service.telemetry.config import TelemetryConfig
from seamgate.service.telemetry.logs import configure_logs
from seamgate.settings.errors import SetupError

FEEDBACK = "session telemetry is DISABLED; nothing will be shared and this feedback remains local"

# It takes over a process's log, so it gets a process of its own.
PROGRAM = f"""
import json, logging, sys, threading, warnings
from seamgate.service.telemetry.config import TelemetryConfig
from seamgate.service.telemetry.logs import configure_logs, notices

configure_logs(TelemetryConfig.model_validate({{"logs": json.loads(sys.argv[1])}}))
record = sys.argv[2]
log = logging.getLogger("seamgate.test")
log.debug("not at this level")
notices.warning({FEEDBACK!r})
log.info("sent to %s", "a\\n\\x1b[2Jb", extra={{"records": 3}})
log.info("%d", record)
logging.getLogger("aiohttp.server").error(f"bad request: {{record}}")
warnings.warn(record)
thread = threading.Thread(target=int, args=[record])
thread.start()
thread.join()
int(record)
"""


def run(**logs):
    command = [sys.executable, "-c", PROGRAM, json.dumps(logs), "PRIVATE"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "PRIVATE" not in done.stdout + done.stderr
    return done


def test_the_console_gets_one_line_for_each_event_and_no_record_text():
    lines = [line.split("\t")[1:] for line in run().stderr.splitlines()]
    assert lines[0] == ["warn", FEEDBACK]
    assert lines[1] == ["info", r"sent to a\n\x1b[2Jb", '{"records": 3}']
    assert lines[2][1].startswith("aiohttp.server reported a problem at")
    assert [json.loads(line[2])["error"] for line in lines[4:]] == ["ValueError"] * 2


def test_json_lines_go_to_each_output_with_their_fields(tmp_path):
    path = tmp_path / "gateway.log"
    done = run(
        encoding="json",
        level="WARN",
        output_paths=["stdout", str(path)],
        initial_fields={"site": "lab"},
    )
    assert (done.stderr, done.stdout) == ("", path.read_text())
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert (lines[0]["msg"], lines[0]["site"]) == (FEEDBACK, "lab")
    assert {line["level"] for line in lines} == {"warn", "error"}
    assert lines[-1]["stack"][0].endswith("<module>")


def test_the_feedback_notice_is_written_at_any_level():
    assert FEEDBACK in run(level="error").stderr


def test_a_log_that_cannot_be_written_is_named(tmp_path):
    config = TelemetryConfig.model_validate({"logs": {"output_paths": [str(tmp_path / "a/b")]}})
    with pytest.raises(SetupError, match="output_paths: cannot write"):
        configure_logs(config)
