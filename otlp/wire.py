"""Protobuf's framing, for putting records together and taking them apart unopened."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from seamgate.otlp.errors import Malformed

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


@lru_cache(maxsize=1 << 13)
def header(number: int, size: int) -> bytes:
    """What stands before `size` bytes of the field `number`, which is below 16."""
    out = bytearray([number << 3 | _DELIMITED])
    while size > 0x7F:
        out.append(size & 0x7F | 0x80)
        size >>= 7
    out.append(size)
    return bytes(out)


def field(number: int, *pieces: bytes) -> bytes:
    return b"".join(framing(number, pieces))


def framing(number: int, pieces: Sequence[bytes]) -> list[bytes]:
    """A field in pieces, so that its payload is not copied once for each level around it."""
    return [header(number, sum(map(len, pieces))), *pieces]


def fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview | None]]:
    """Each field's number, its whole encoding, and its payload if it has a length."""
    at = 0
    while at < len(data):
        start, payload = at, None
        tag, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
        kind = tag & 7
        if kind == _DELIMITED:
            size, at = _varint(data, at)
            payload = data[at : at + size]
            at += size
        elif kind == _VARINT:
            _, at = _varint(data, at)
        elif kind in _FIXED_SIZES:
            at += _FIXED_SIZES[kind]
        else:
            raise Malformed("a field has an unknown wire type")
        if tag < 8:
            raise Malformed("a field has the number zero")
        if at > len(data):
            raise Malformed("a field is cut short")
        yield tag >> 3, data[start:at], payload


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[at : at + 10]:
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
        shift += 7
    raise Malformed("a number is cut short")
