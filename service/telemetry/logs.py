"""The gateway's own log, for a console or as JSON lines.

Only the gateway's own wording is written. An exception's message and a library's log line may
quote a request, so they are reduced to where they came from.
"""

import json
import logging
import re
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path
from traceback import walk_tb

from seamgate.service.telemetry.config import LogsConfig, TelemetryConfig
from seamgate.settings.errors import SetupError

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}

log = logging.getLogger(__name__)
notices = logging.getLogger("seamgate.notice")
"""For the lines that people and programs rely on. No `level` silences them."""


def configure_logs(config: TelemetryConfig) -> None:
    """Take over the process's log. What a call passes as `extra` becomes fields of its line."""
    handlers = [_open(path) for path in config.logs.output_paths]
    for handler in handlers:
        handler.setFormatter(_Formatter(config.logs))
    level = logging.getLevelNamesMapping()[config.logs.level.upper()]
    logging.basicConfig(level=max(level, logging.WARNING), handlers=handlers, force=True)
    logging.getLogger("seamgate").setLevel(level)
    notices.setLevel(logging.INFO)
    logging.captureWarnings(True)
    # Python's own reports of these failures print the exception's message or the call's arguments.
    logging.raiseExceptions = False
    sys.excepthook = lambda _kind, error, _trace: log.error("unexpected failure", exc_info=error)
    threading.excepthook = lambda failure: log.error("a thread failed", exc_info=failure.exc_value)


def _open(path: str) -> logging.Handler:
    if path in ("stderr", "stdout"):
        return logging.StreamHandler(getattr(sys, path))
    try:
        return logging.FileHandler(path, encoding="utf-8")
    except OSError as error:
        raise SetupError(
            f"service.telemetry.logs.output_paths: cannot write {path}: {error.strerror}."
        ) from None


class _Formatter(logging.Formatter):
    def __init__(self, config: LogsConfig) -> None:
        super().__init__()
        self._config = config

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        time = time.replace("+00:00", "Z")
        level = "warn" if record.levelno == logging.WARNING else record.levelname.lower()
        fields: dict[str, object] = dict(self._config.initial_fields)
        if record.name.partition(".")[0] == "seamgate":
            message = record.getMessage()
            fields |= {k: v for k, v in vars(record).items() if k not in _STANDARD_ATTRIBUTES}
        else:
            message = f"{record.name} reported a problem at {record.filename}:{record.lineno}"
        if record.exc_info and (error := record.exc_info[1]):
            fields |= {"error": type(error).__qualname__, "stack": _stack(error)}

        if self._config.encoding == "json":
            line = {"level": level, "ts": time, "logger": record.name, "msg": message}
            return json.dumps(fields | line, default=str)
        columns = [time, level, _CONTROL.sub(lambda found: ascii(found[0])[1:-1], message)]
        return "\t".join([*columns, json.dumps(fields, default=str)] if fields else columns)


def _stack(error: BaseException) -> list[str]:
    return [
        f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{line} {frame.f_code.co_name}"
        for frame, line in walk_tb(error.__traceback__)
    ]
