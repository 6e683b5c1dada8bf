"""seamgate as others install it: from a wheel, and from a git URL."""

import sys

import pytest

from tests.interop.peers import ROOT, run


def wheel(checkout):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", checkout.parent, checkout)
    return next(checkout.parent.glob("seamgate-*.whl"))


def git_url(checkout):
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_outside_the_checkout(source, checkout, tmp_path):
    scripts = tmp_path / "venv" / "bin"
    run(sys.executable, "-m", "venv", scripts.parent)
    run(
        scripts / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", source(checkout)
    )
    moved = checkout.rename(tmp_path / "moved")
    assert "[REDACTED:github-token]" in run(scripts / "seamgate", "demo", cwd=tmp_path)

    [installed] = scripts.parent.glob("lib/*/site-packages/seamgate")
    shipped = run("git", "ls-files", *(folder.name for folder in installed.iterdir()), cwd=moved)
    assert [name for name in shipped.splitlines() if not (installed / name).exists()] == []
