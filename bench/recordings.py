"""One task of a real agent, replayed as many sessions, each with its own ids, numbers and secrets.

The task is that of the interoperability tests: it reads a file of credentials and a private key.
"""

import re
import string
from collections.abc import Iterator
from functools import cache

from isal import igzip
from msgspec import Struct, json

from bench.payloads import Payload
from bench.process import TOOLS
from bench.text import MARK, Writer
from seamgate.otlp import codec
from seamgate.otlp.batch import Encoding, Signal

FOLDER = TOOLS / "recordings"
AGENTS = {"claude-code": 1000, "codex": 80, "gemini-cli": 200, "copilot-cli": 300, "dsh": 300}
"""With the number of sessions to time."""

_VARYING = (
    r"(?P<id>[0-9a-f]{8}-[0-9a-f-]{27}|(?<![0-9A-Za-z])(?=\d*[a-f])[0-9a-f]{16,})"
    r"|T\d\d:(?P<time>\d\d:\d\d\.\d{3})"
    r'|(?:_ms|_ns|_tokens)","value":\{"(?:int|string)Value":"?\d(?P<number>\d+)'
    r"|(?P<prompt>deploy fail)"
)
_PREFIX = 8


class _Request(Struct):
    signal: Signal
    encoding: Encoding
    body: str


class _Task(Struct):
    secrets: list[str]
    requests: list[_Request]


def replay(agent: str, writer: Writer, sessions: int) -> Iterator[Payload]:
    requests = _templates(agent)
    for _ in range(sessions):
        fresh = cache(lambda kind, old: _fresh(writer, kind, old))
        for request, parts in requests:
            body = "".join(fresh(*it) if isinstance(it, tuple) else it for it in parts).encode()
            batch = codec.decode(request.signal, Encoding.JSON, body)
            if request.encoding is Encoding.PROTOBUF:
                body = codec.encode(batch, request.encoding)
            sent, compression = (igzip.compress(body), "gzip") if agent == "dsh" else (body, "")
            counts = len(body), len(batch.records), body.count(MARK.encode())
            yield Payload(request.signal, request.encoding, sent, compression, *counts)


def _templates(agent: str) -> list[tuple[_Request, list[str | tuple[str, str]]]]:
    """Each request as what stays the same, and between that the kind and text of what varies."""
    task = json.decode((FOLDER / f"{agent}.json").read_bytes(), type=_Task)
    varying = re.compile(f"(?P<secret>{'|'.join(map(re.escape, task.secrets))})|{_VARYING}")
    templates = []
    for request in task.requests:
        parts: list[str | tuple[str, str]] = []
        done = 0
        for found in varying.finditer(request.body):
            kind = found.lastgroup or ""
            parts += request.body[done : found.start(kind)], (kind, found[kind])
            done = found.end(kind)
        templates.append((request, [*parts, request.body[done:]]))
    return templates


def _fresh(writer: Writer, kind: str, old: str) -> str:
    choice = writer.random.choice
    if kind == "prompt":
        return f"{old} {writer.hex(6)}"
    if kind == "id":
        return re.sub(r"\w+", lambda digits: writer.hex(len(digits[0])), old)
    if kind != "secret":
        return re.sub(r"\d", lambda _: choice("012345"), old)
    alphabets = (
        "234567",
        string.ascii_uppercase,
        "abcdef" if "sk-" in old else string.ascii_lowercase,
    )
    new = "".join(choice(next((it for it in alphabets if char in it), char)) for char in old)
    return old[:_PREFIX] + MARK + new[_PREFIX + len(MARK) :]
