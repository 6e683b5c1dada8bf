"""Bytes to batches and back, for every signal and encoding."""

from seamgate.otlp import binary
from seamgate.otlp.batch import Batch, Encoding, Signal
from seamgate.otlp.descriptors import count_points
from seamgate.otlp.errors import Invalid, Malformed
from seamgate.otlp.json import decode as from_json
from seamgate.otlp.json.encode import encode as encode_json


class Unreadable(Invalid):
    """A request with no valid record. Its `batch` has what remains of them."""

    batch: Batch


def decode(signal: Signal, encoding: Encoding, body: bytes) -> Batch:
    """Read a request, or raise `Invalid` or `TooLarge`.

    A bad record is withheld alone. What remains of it may still tell the gate of a boundary.
    """
    read = from_json.decode if encoding is Encoding.JSON else binary.decode
    records, faults = read(signal, body)
    batch = Batch(signal, records)
    if signal is Signal.METRICS:
        for record in records:
            if not record.withheld:
                record.items = count_points(record.data)
    if faults and len(records) == sum(fault.reason == Malformed.reason for fault in faults):
        refusal = Unreadable(f"no record in the request is valid: {faults[0]}")
        refusal.batch = batch
        raise refusal
    return batch


def largest_record(signal: Signal, encoding: Encoding, body: bytes) -> int:
    """The bytes of a request's largest record or envelope, found in little time and memory."""
    if encoding is Encoding.JSON:
        return from_json.largest_record(signal, body)
    return binary.largest_record(body)


def encode(batch: Batch, encoding: Encoding) -> bytes:
    """Write every record of the batch as one request."""
    return (encode_json if encoding is Encoding.JSON else binary.encode)(batch)
