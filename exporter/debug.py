"""The `debug` exporter: what would be sent, as text that is safe on a terminal."""

import hashlib
import json
import sys
from collections.abc import Iterator
from typing import Any

from seamgate.exporter.config import DebugConfig
from seamgate.exporter.protocol import Blocked, Delivered, Outcome
from seamgate.exporter.stalls import in_own_thread, turn_at
from seamgate.otlp.batch import Batch, Encoding, Signal
from seamgate.otlp.codec import encode
from seamgate.otlp.signals import SCHEMAS


class DebugExporter:
    def __init__(self, config: DebugConfig) -> None:
        self._config = config

    async def send(self, batch: Batch) -> Outcome:
        return await in_own_thread(lambda: self._print(batch))

    async def close(self) -> None:
        """The stream is the process's own."""

    def _print(self, batch: Batch) -> Outcome:
        request = encode(batch, Encoding.PROTOBUF)
        stream = sys.stderr if self._config.use_internal_logger else sys.stdout
        text = "".join(f"{_harmless(line)}\n" for line in self._lines(batch))
        try:
            # Past the stream's own buffer, whose lock Python needs in order to exit.
            with turn_at(stream), open(stream.fileno(), "wb", closefd=False) as raw:
                raw.write(text.encode(stream.encoding, "backslashreplace"))
        except OSError as error:
            return Blocked(f"cannot write to {self._config.destination}: {error.strerror}")
        return Delivered(hashlib.sha256(request).hexdigest())

    def _lines(self, batch: Batch) -> Iterator[str]:
        count = len(batch.records)
        yield f"{batch.signal}: {count} record{'s' * (count != 1)}"
        if self._config.verbosity == "detailed":
            request = json.loads(encode(batch, Encoding.JSON))
            yield from json.dumps(request, indent=2, ensure_ascii=False).split("\n")
        elif self._config.verbosity == "normal":
            for record in batch.records:
                opened: Any = SCHEMAS[batch.signal].record.FromString(record.data)
                title = _plain(opened.body) if batch.signal is Signal.LOGS else opened.name
                pairs = _pairs(getattr(opened, "attributes", ()))
                yield f"  {' '.join([title, *pairs])}"


def _pairs(attributes: Any) -> list[str]:
    return [f"{pair.key}={_plain(pair.value)}" for pair in attributes]


def _plain(value: Any) -> str:
    kind = value.WhichOneof("value")
    if kind == "kvlist_value":
        return f"{{{', '.join(_pairs(value.kvlist_value.values))}}}"
    if kind == "array_value":
        return f"[{', '.join(map(_plain, value.array_value.values))}]"
    return str(getattr(value, kind)) if kind else "null"


def _harmless(line: str) -> str:
    """With escapes for whatever could move the cursor, reorder text or fake a line."""
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)
