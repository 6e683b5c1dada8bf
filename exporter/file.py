"""The `file` exporter: OTLP JSON Lines, on disk before they count as delivered."""

import hashlib
import os
import sys
from pathlib import Path

from seamgate.exporter.config import FileConfig
from seamgate.exporter.protocol import Blocked, Delivered, Outcome
from seamgate.exporter.stalls import in_own_thread, turn_at
from seamgate.otlp.batch import Batch, Encoding
from seamgate.otlp.codec import encode
from seamgate.settings.errors import SetupError


class FileExporter:
    def __init__(self, config: FileConfig) -> None:
        self._config = config
        try:
            # Opening a named pipe would wait for its reader.
            if not config.path.is_fifo():
                self._append(b"")
        except OSError as error:
            raise SetupError(f"The file exporter {self._fault(error)}.") from None

    async def send(self, batch: Batch) -> Outcome:
        return await in_own_thread(lambda: self._write(batch))

    async def close(self) -> None:
        """The file is open only while a batch is written."""

    def _write(self, batch: Batch) -> Outcome:
        request = encode(batch, Encoding.JSON)
        try:
            self._append(request + b"\n")
        except OSError as error:
            return Blocked(self._fault(error))
        return Delivered(hashlib.sha256(request).hexdigest())

    def _append(self, line: bytes) -> None:
        path = self._config.path
        with turn_at(os.path.realpath(path)):
            if path.exists() and not path.is_file():
                # A pipe or a device, such as /dev/stdout, has no end to mend and nothing to sync.
                with path.open("ab") as stream:
                    stream.write(line)
                return
            if self._config.create_directory:
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
            _append_durably(path, line)

    def _fault(self, error: OSError) -> str:
        return f"cannot write to {self._config.path}: {error.strerror}"


def _append_durably(path: Path, line: bytes) -> None:
    with open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        end = file.seek(0, os.SEEK_END)
        file.seek(max(end - 1, 0))
        # A line that a crash tore must not spoil the one after it.
        rest = memoryview(line if file.read(1) in (b"", b"\n") else b"\n" + line)
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(end)
            raise
    if not end and sys.platform != "win32":
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
