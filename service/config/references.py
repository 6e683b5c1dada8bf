"""`${env:NAME}` and `${file:path}`, by the Collector's rules."""

import os
import re
from contextlib import suppress
from typing import Any

from seamgate.service.config.problems import Key, Problem, quotable
from seamgate.service.config.sources import MAX_DEPTH, Allowance, Unusable, parse, read_text

_MARK = re.compile(r"\$\$|\$\{|\}")
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_SPELLING = "Write ${env:NAME}, ${env:NAME:-default} or ${file:path}, and $$ for a plain $"


def escape(text: str) -> str:
    """What expands to `text`."""
    return text.replace("$", "$$")


class References:
    def __init__(self) -> None:
        self.variables: list[tuple[Key, str]] = []
        """Each use of an environment variable, and its name."""
        self.filled: set[Key] = set()
        """The keys whose values came from a reference, which no message may show."""
        self._whole: dict[Key, str] = {}
        self._allowance = Allowance()

    def expand(self, value: Any, key: Key, failures: dict[Key, Problem]) -> Any:
        """A copy of `value` with its references filled in as text. A failure leaves `None`."""
        self._allowance.spend(key)
        if isinstance(value, dict):
            return {name: self.expand(it, (*key, name), failures) for name, it in value.items()}
        if isinstance(value, list):
            return [self.expand(it, (*key, index), failures) for index, it in enumerate(value)]
        if isinstance(value, str) and "${" in value:
            self.filled.add(key)
        try:
            if (text := self._target(value, key)) is None:
                return self._text(value, key) if isinstance(value, str) else value
            value, self._whole[key] = self._text(text, key), text
            return value
        except Problem as problem:
            failures[key] = problem
            return None

    def as_yaml(self, key: Key) -> Any:
        """Once, the other reading of a value that was one reference. Otherwise `None`."""
        with suppress(KeyError, Problem):
            return parse(self._whole.pop(key))
        return None

    def follow(self, value: Any, key: Key) -> Any:
        """The block or list that `value` is or refers to. What is inside stays as it is."""
        for _ in range(MAX_DEPTH):
            if (text := self._target(value, key)) is None:
                return value
            # Were it taken for an empty block, a blank variable could loosen the gate.
            if (value := parse(text, key)) is None:
                raise Problem(key, "refers to a variable or file that is empty")
        raise Problem(key, "has references that refer to themselves")

    def _target(self, value: object, key: Key) -> str | None:
        """What `value` stands for, not yet expanded, if it is one reference and nothing else."""
        if isinstance(value, Unusable):
            raise Problem(key, value.cause)
        match _pieces(value) if isinstance(value, str) else None:
            case [("", False), (reference, True), ("", False)]:
                self._allowance.spend(key, text := self._look_up(reference, key, 0))
                return text
        return None

    def _text(self, text: str, key: Key, depth: int = 0) -> str:
        if depth > MAX_DEPTH:
            raise Problem(key, "has references that nest too deep, or refer to themselves")
        self._allowance.spend(key, text)
        with suppress(UnicodeError):  # JSON escapes an emoji as a pair of surrogates.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16")
        if _NOT_TEXT.search(text):
            raise Problem(key, "holds a NUL, or bytes that are not UTF-8")
        return "".join(
            self._text(self._look_up(piece, key, depth), key, depth + 1)
            if is_reference
            else piece.replace("$$", "$")
            for piece, is_reference in _pieces(text)
        )

    def _look_up(self, reference: str, key: Key, depth: int) -> str:
        # The default is expanded only if it is used.
        name, has_default, default = reference.partition(":-")
        name = self._text(name, key, depth + 1)
        if name.startswith("file:"):
            try:
                return read_text(path := name.removeprefix("file:") + has_default + default)
            except Problem as problem:
                raise Problem(key, f"refers to {path!r}, which {problem.cause}") from None
        if not re.fullmatch(r"[A-Za-z_]\w*", name := name.removeprefix("env:"), re.ASCII):
            raise Problem(key, f"has a reference that is not supported. {_SPELLING}")
        if name in os.environ:
            self.variables.append((key, name))
            return os.environ[name]
        if has_default:
            return default
        name = name if name.isupper() else quotable(name)
        way_out = f"Set it, or give a default: ${{env:{name}:-value}}"
        raise Problem(key, f"needs the environment variable {name}, which is not set. {way_out}")


def _pieces(text: str) -> list[tuple[str, bool]]:
    """Plain text and the insides of references, by turns. An unclosed `${` is plain text."""
    pieces = []
    depth = start = opened = 0
    for mark in _MARK.finditer(text):
        if mark[0] == "${":
            opened = opened if depth else mark.start()
            depth += 1
        elif mark[0] == "}" and depth:
            depth -= 1
            if not depth:
                pieces += [(text[start:opened], False), (text[opened + 2 : mark.start()], True)]
                start = mark.end()
    return [*pieces, (text[start:], False)]
