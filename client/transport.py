"""The SDK's batch processor and OTLP/HTTP exporter, set up so that a burst loses nothing."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor, LogRecordExportResult

_MAX_REQUEST_CHARACTERS = 4_000_000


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


def open_processor(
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
