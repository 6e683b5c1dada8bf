"""The commands in the systemd unit and the launchd agent, run as their managers would run them."""

import configparser
import json
import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from tests.interop.peers import ROOT
from tests.support import secrets
from tests.support.gateway import configuration, eventually

TOKEN = secrets.chars(24)


def systemd(home):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string((ROOT / "deploy/seamgate.service").read_text().replace("%h", str(home)))
    given = Path(unit["Service"]["EnvironmentFile"].removeprefix("-")).read_text()
    return shlex.split(unit["Service"]["ExecStart"]), dict([given.split("=")])


def launchd(home):
    (home / "Library/Logs").mkdir(parents=True)
    return plistlib.loads((ROOT / "deploy/seamgate.plist").read_bytes())["ProgramArguments"], {}


@pytest.mark.parametrize("manager", [systemd, launchd])
def test_exec_joins_it_with_no_configuration_and_no_token(manager, collector, tmp_path):
    program, settings = tmp_path / ".local/bin/seamgate", tmp_path / ".config/seamgate"
    program.parent.mkdir(parents=True)
    program.symlink_to(Path(sys.executable).with_name("seamgate"))
    settings.mkdir(parents=True)
    headers = {"authorization": "Bearer ${env:OTLP_TOKEN}"}
    config = configuration(collector.endpoint, "FEEDBACK_ONLY", exporter={"headers": headers})
    (settings / "gateway.yaml").write_text(json.dumps(config))
    (settings / "environment").write_text(f"OTLP_TOKEN={TOKEN}")
    login = {"HOME": str(tmp_path), "PATH": os.defpath, "XDG_CACHE_HOME": str(user_cache_path())}

    def execute():
        words = [program, "exec", "--", "env"]
        return subprocess.run(words, env=login | {"COPY": TOKEN}, capture_output=True, text=True)

    command, environment = manager(tmp_path)
    with subprocess.Popen(command, env=login | environment) as gateway:
        try:
            done = eventually(lambda: not (done := execute()).returncode and done, 90)
        finally:
            gateway.terminate()
    assert gateway.returncode == 0
    assert "DSH_TELEMETRY_OTLP_URL=http://127.0.0.1:" in done.stdout and TOKEN not in done.stdout
    assert "FEEDBACK_ONLY" in done.stderr and collector.url in done.stderr
