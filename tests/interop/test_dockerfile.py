"""The Dockerfile's steps, carried out in an empty directory. This builds no image."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

from bench.process import Process, free_ports
from tests.interop.peers import relocated, run
from tests.interop.releases import assert_received, plugin_sends
from tests.support import secrets
from tests.support.gateway import eventually

_IMAGE_PATH = re.compile(r"/(?:opt|usr/src|var/lib|etc)/seamgate")


def build_context(checkout, context):
    """What .dockerignore lets through, given that it excludes all and then names exceptions."""
    rules = (checkout / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        copy(checkout / name, context / name)
    return context


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy(source, target)


class Image:
    """Every stage is built in `root`, so that paths agree, and moved aside when the next begins."""

    def __init__(self, dockerfile, context, root):
        self.root, self.settings, earlier = root, {}, root.with_name("build")
        lines = self.local(dockerfile.read_text()).replace("\\\n", "").splitlines()
        for verb, rest in (line.split(" ", 1) for line in lines if line and line[0] != "#"):
            match verb, rest.split():
                case "FROM", _:
                    if root.exists():
                        root.rename(earlier)
                    root.mkdir()
                    self.environment = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
                case "ENV", pairs:
                    for name, value in (pair.split("=") for pair in pairs):
                        self.environment[name] = Template(value).substitute(self.environment)
                case "COPY", ["--from=build", *_, source, target]:
                    copy(earlier / Path(source).relative_to(root), Path(target))
                case "COPY", [source, target]:
                    copy(context / source, Path(target))
                case "RUN", _:
                    # The machine's own settings tell pip where its registry is.
                    run("sh", "-ec", rest, env=os.environ | self.environment, cwd=root)
                case _:
                    self.settings[verb] = rest
        shutil.rmtree(earlier)
        shutil.rmtree(context)

    def local(self, text):
        return _IMAGE_PATH.sub(lambda path: f"{self.root}{path[0]}", text)

    def command(self, *verbs):
        words = (json.loads(self.settings[verb].removeprefix("CMD ")) for verb in verbs)
        return [word for part in words for word in part]


def test_the_steps_give_a_gateway_that_is_warm_and_guarded(checkout, harness, collector, tmp_path):
    expected = plugin_sends(harness, collector, "FEEDBACK_ONLY", "secret")
    context = build_context(checkout, tmp_path / "context")
    image = Image(checkout / "Dockerfile", context, tmp_path / "root")
    assert int(image.settings["USER"].partition(":")[0]) > 0

    http, grpc, health = (f"127.0.0.1:{port}" for port in free_ports(3))
    moves = {"0.0.0.0:4318": http, "0.0.0.0:4317": grpc, "127.0.0.1:13133": health}
    config = image.root / "etc/seamgate/gateway.yaml"
    config.write_text(relocated(image.local(config.read_text()), moves))
    token = secrets.chars(32)
    environment = image.environment | {
        "SEAMGATE_MODE": "FEEDBACK_ONLY",
        "SEAMGATE_UPSTREAM": collector.endpoint,
        "SEAMGATE_TOKEN": token,
    }
    bare = ["env", "-i", *(f"{name}={value}" for name, value in environment.items())]
    probe = [word.replace("127.0.0.1:13133", health) for word in image.command("HEALTHCHECK")]

    def cache():
        files = Path(environment["XDG_CACHE_HOME"]).rglob("*")
        return {path: path.stat().st_ino for path in files if path.is_file()}

    def healthy():
        return subprocess.run([*bare, *probe], capture_output=True).returncode == 0

    warmed = cache()
    assert not healthy()
    port = int(http.rpartition(":")[2])
    with Process([*bare, *image.command("ENTRYPOINT", "CMD")], [port], tmp_path / "log"):
        eventually(healthy)
        harness.play(f"http://{http}/v1/logs", "feedback-first")
        harness.play(f"http://{http}/v1/logs", "secret", authorization=f"Bearer {token}")
    assert_received(collector, expected)
    assert warmed
    assert cache() == warmed
    assert list(Path(image.settings["VOLUME"], "spool").iterdir())
