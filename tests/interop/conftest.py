import shutil
from contextlib import ExitStack

import pytest

from tests.interop.peers import ROOT, Harness, run
from tests.support.certificates import Authority

pytest.register_assert_rewrite("tests.interop.releases")


@pytest.fixture
def running():
    """Takes a started peer, gives it back, and stops it after the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def harness(tmp_path):
    return Harness(tmp_path / "dsh")


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


@pytest.fixture
def checkout(tmp_path):
    """The work tree without its ignored files, in a repository of their own."""
    copy = tmp_path / "checkout"
    names = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in (name for name in names.splitlines() if (ROOT / name).exists()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy", cwd=copy)
    return copy
