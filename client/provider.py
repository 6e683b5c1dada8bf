"""The client: a logger provider of its own, set up so that a burst loses nothing."""

import atexit
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from ipaddress import ip_address
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider, LogRecordLimits, ReadableLogRecord
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor, LogRecordExportResult
from opentelemetry.sdk.resources import Resource

from seamgate.client.session import Emitted, Session
from seamgate.client.values import Value, snapshot

EVENTS_SCOPE = "@deepseek-ai/dsh-session-telemetry-otel"
OPS_SCOPE = f"{EVENTS_SCOPE}/ops"
_MAX_REQUEST_CHARACTERS = 4_000_000


class Client:
    """Sends a harness's sessions, raw, to the gateway whose full logs endpoint is `url`.

    It has no flush: the batch processor is the only sender, so `shutdown` drains everything.
    """

    def __init__(
        self,
        url: str,
        *,
        service_name: str,
        service_version: str | None = None,
        user_id: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 10.0,
        delay: float = 1.0,
        queue_size: int = 250_000,
    ) -> None:
        processor = _open_processor(
            url, headers, timeout=timeout, delay=delay, queue_size=queue_size
        )
        who = {"service.name": service_name, "service.version": service_version, "user.id": user_id}
        self._provider = LoggerProvider(
            Resource(_attributes(who)),
            shutdown_on_exit=False,
            # Limits from the environment could cut ids short, and so run two sessions into one.
            log_record_limits=LogRecordLimits(
                max_log_record_attributes=128, max_log_record_attribute_length=2**31
            ),
        )
        self._provider.add_log_record_processor(processor)
        own_version = version("seamgate")
        self._events = self._provider.get_logger(EVENTS_SCOPE, own_version)
        self._ops = self._provider.get_logger(OPS_SCOPE, own_version)
        self._open: set[Session] = set()
        atexit.register(self.shutdown)

    def session(
        self,
        id: str,
        *,
        cwd: str | None = None,
        parent_id: str | None = None,
        seed_length: int | None = None,
        resume_at: int | None = None,
    ) -> Session:
        """Start a session.

        A subagent names its `parent_id`, and a fork also the `seed_length` events it inherits.
        A resumed session gives the length of its log as `resume_at`.
        """
        lineage = {
            "session.cwd": cwd,
            "session.parent_id": parent_id,
            "session.seed_length": seed_length,
        }
        first_seq = resume_at or seed_length or 0
        session = Session(id, lineage, first_seq, self._emit, self._open.discard)
        self._open.add(session)
        if first_seq:
            # The gate reads this marker as the start of a run, and keeps earlier runs local.
            session.append("session/end-seed", {})
        return session

    def shutdown(self, timeout: float = 30.0) -> None:
        """Close the open sessions, and wait at most `timeout` seconds for all to be sent."""
        atexit.unregister(self.shutdown)
        for session in list(self._open):
            session.close()
        self._provider.shutdown(timeout_millis=timeout * 1000)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _emit(self, record: Emitted) -> None:
        (self._ops if record.ops else self._events).emit(
            timestamp=record.time_ns,
            observed_timestamp=record.time_ns,
            severity_number=SeverityNumber(record.severity.value),
            severity_text=record.severity.name,
            body=record.body,
            attributes=_attributes(record.attributes),
        )


def _attributes(values: Mapping[str, object]) -> dict[str, Value]:
    return {key: snapshot(value) for key, value in values.items() if value is not None}


class _SplittingExporter(OTLPLogExporter):
    """The SDK batches by count alone, and drops a batch of large records whole."""

    def export(self, batch: Sequence[ReadableLogRecord]) -> LogRecordExportResult:
        parts: list[list[ReadableLogRecord]] = [[]]
        filled = 0
        for record in batch:
            size = len(repr(record.log_record.body))
            if filled and filled + size > _MAX_REQUEST_CHARACTERS:
                parts.append([])
                filled = 0
            parts[-1].append(record)
            filled += size
        failed = LogRecordExportResult.FAILURE in list(map(super().export, parts))
        return LogRecordExportResult.FAILURE if failed else LogRecordExportResult.SUCCESS


def _open_processor(
    url: str, headers: Mapping[str, str] | None, *, timeout: float, delay: float, queue_size: int
) -> BatchLogRecordProcessor:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(
            "url must be the full http(s) logs endpoint, such as http://127.0.0.1:4318/v1/logs"
        )
    http = requests.Session()
    # Records are still raw here: those for a gateway on this machine must not go to a proxy.
    http.trust_env = not _is_loopback(parts.hostname)
    exporter = _SplittingExporter(
        url, headers=headers, timeout=timeout, compression=Compression.Gzip, session=http
    )
    return BatchLogRecordProcessor(
        exporter,
        schedule_delay_millis=delay * 1000,
        max_queue_size=queue_size,
        max_export_batch_size=min(512, queue_size),
    )


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".removesuffix(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
