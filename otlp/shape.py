"""What the schema cannot say about a record: how long its ids are, and what it counts as."""

from collections.abc import Sequence
from typing import Any

from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from seamgate.otlp.errors import Malformed

ID_SIZES = {"trace_id": 16, "span_id": 8, "parent_span_id": 8}


def check_id(found: bytes, name: str) -> None:
    if found and len(found) != ID_SIZES[name]:
        raise Malformed(f"{name} is not {ID_SIZES[name]} bytes long")


def check_ids(record: Any) -> None:
    holders = [record]
    if type(record) is Span:
        holders += record.links
        check_id(record.parent_span_id, "parent_span_id")
    elif type(record) is Metric:
        holders = [each for point in _points(record) for each in getattr(point, "exemplars", ())]
    for holder in holders:
        if found := holder.trace_id:
            check_id(found, "trace_id")
        if found := holder.span_id:
            check_id(found, "span_id")


def count_points(metric: bytes) -> int:
    # A metric with no points still counts as one, so that the books account for every record.
    return max(1, len(_points(Metric.FromString(metric))))


def _points(metric: Metric) -> Sequence[Any]:
    kind = metric.WhichOneof("data")
    return getattr(metric, kind).data_points if kind else ()
