"""Bytes to batches and back, for every signal and encoding."""

from seamgate.otlp import binary
from seamgate.otlp.batch import Batch, Encoding, Signal
from seamgate.otlp.json.decode import decode as decode_json
from seamgate.otlp.json.encode import encode as encode_json


def decode(signal: Signal, encoding: Encoding, body: bytes) -> Batch:
    """Read a request, or raise `Invalid` or `TooLarge`. A bad record is withheld alone."""
    return (decode_json if encoding is Encoding.JSON else binary.decode)(signal, body)


def encode(batch: Batch, encoding: Encoding) -> bytes:
    """Write every record of the batch as one request."""
    return (encode_json if encoding is Encoding.JSON else binary.encode)(batch)
