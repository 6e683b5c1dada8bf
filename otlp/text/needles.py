"""Needles: bytes that a serialized message must contain if it holds a given text.

They steer a walk past the parts that cannot matter. They never decide anything: a needle may also
turn up by chance, which costs only time.
"""

from collections.abc import Collection

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from seamgate.otlp.wire import header

Needles = Collection[bytes] | None
"""`None` leads everywhere."""

MOST_NEEDLES = 16
"""Past this many, searching for each costs more than opening everything."""

_LONGEST = 96


def text_needle(text: bytes) -> bytes:
    return text[:_LONGEST]


def key_needle(key: bytes) -> bytes:
    # Keys are short words that prose holds too, but not behind their framing.
    return header(KeyValue.KEY_FIELD_NUMBER, len(key)) + key[:_LONGEST]


def few(needles: Collection[bytes]) -> Needles:
    return needles if len(needles) <= MOST_NEEDLES else None
