"""The text that fills a workload: real prose and real code, salted, with secrets planted in it."""

import random
import string
import sysconfig
import uuid
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

MARK = "Q7ZX4K"
"""Inside every planted secret, and nowhere else."""

_PROSE = " ".join(" ".join(topics.values()).split())
_BASE32 = string.ascii_uppercase + "234567"
_BASE62 = string.ascii_letters + string.digits
_SECRETS = (("ghp_", _BASE62, 36), ("AKIA", _BASE32, 16), ("DB_PASSWORD=", _BASE62, 18))


@cache
def _sources() -> tuple[list[str], list[int]]:
    """The standard library's modules as the harness's `read` tool shows them, and their sizes."""
    root = Path(sysconfig.get_path("stdlib"))
    paths = sorted([*root.glob("*.py"), *root.glob("*/*.py")])
    texts = [
        "\n".join(f"{number}: {line}" for number, line in enumerate(lines, 1))[:50_000]
        for path in paths
        if path.parent.name not in ("test", "site-packages", "pydoc_data", "encodings")
        if (lines := path.read_text("utf-8", "replace").splitlines())
    ]
    return texts, [len(text) for text in texts]


class Writer:
    """Writes text that never repeats, so that no cache can help with it."""

    salts_a_secret = 40
    fills_tool_results = False
    """Whether its tool output replaces a capture's own."""

    def __init__(self, seed: int = 0) -> None:
        self.random = random.Random(seed)
        self._salts = 0

    def id(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def hex(self, digits: int) -> str:
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"

    def salt(self) -> str:
        self._salts += 1
        salt = str(self.random.getrandbits(32))
        return salt if self._salts % self.salts_a_secret else f"{salt} {self.secret()}"

    def secret(self) -> str:
        prefix, alphabet, length = self.random.choice(_SECRETS)
        rest = "".join(self.random.choices(alphabet, k=length - len(MARK)))
        return prefix + rest[:5] + MARK + rest[5:]

    def prose(self, size: int) -> str:
        start = self.random.randrange(len(_PROSE) - size)
        return _PROSE[start : start + size]

    def text(self, size: int) -> str:
        """About `size` characters."""
        return f"{self.prose(self.random.randint(size // 2, size * 3 // 2))} {self.salt()}"

    def tool_output(self) -> str:
        return self.text(450)


class SourceCode(Writer):
    fills_tool_results = True

    def tool_output(self) -> str:
        return f"# {self.salt()}\n{self.random.choices(*_sources())[0]}"


class DenseSecrets(Writer):
    def tool_output(self) -> str:
        return "\n".join(f"{self.secret()} {self.prose(30)}" for _ in range(200))


class Addresses(Writer):
    def tool_output(self) -> str:
        return "\n".join(
            f"{self.hex(7)} {self.prose(30)} <dev{self.hex(4)}.{MARK}@corp-{self.hex(2)}.com>"
            for _ in range(200)
        )


class HomePaths(Writer):
    def tool_output(self) -> str:
        home = f"/home/{self.random.choice(('ada', 'boris', 'chen'))}/work"
        return "\n".join(f"{home}/src/{self.hex(6)}.py:{n}: {self.prose(30)}" for n in range(200))


class ColouredLog(Writer):
    def tool_output(self) -> str:
        return self.lines(10_000)

    def lines(self, size: int) -> str:
        return "".join(
            f"\x1b[32m\u2713\x1b[39m \x1b[2mtests/{self.hex(6)}.test.ts\x1b[22m "
            f"{self.prose(30)} \x1b[90m{line % 900}ms\x1b[39m\n"
            for line in range(size // 90)
        )


class NearMisses(Writer):
    def tool_output(self) -> str:
        return "\n".join(
            f"commit {self.random.getrandbits(160):040x} task-{self.id()} ghp_short AKIA\n"
            f"password = os.environ['PASSWORD_{line}']; api_key: ${{API_KEY}} max_tokens=4096\n"
            f"@scope/package@1.{line}.0 git@github.com:org/repo.git {self.random.getrandbits(40)}"
            for line in range(60)
        )


class Chinese(Writer):
    _CHARACTERS = "的一是在不了有和人这中大为上个我以要他时来用们生到文件代码测试，。"

    def text(self, size: int) -> str:
        return "".join(self.random.choices(self._CHARACTERS, k=size // 2)) + f" {self.salt()}"

    def tool_output(self) -> str:
        return self.text(10_000)


class HugeOutput(SourceCode):
    def tool_output(self) -> str:
        files, size = [], 0
        while size < 50_000_000:
            files.append(super().tool_output())
            size += len(files[-1])
        return "\n".join(files)
