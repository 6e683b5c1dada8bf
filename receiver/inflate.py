"""Decompression in small steps, so that the caller can stop a bomb at any size."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

from isal import igzip_lib

from seamgate.otlp.errors import Invalid, TooLarge

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_MEMBERS = 20_000
"""Gzip members or zstd frames in a body. Empty ones cost time and never reach the size limit."""

_SLICE = 128 << 10
_zlib = partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_ZLIB)
_DECOMPRESSORS: dict[str, Callable[[], igzip_lib.IgzipDecompressor | zstd.ZstdDecompressor]] = {
    "gzip": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    "deflate": _zlib,
    "zlib": _zlib,
    "zstd": zstd.ZstdDecompressor,
}


def inflate(body: bytes, compression: str, step: int) -> Iterator[bytes]:
    """The content of every member of `body`, in pieces of at most `step` bytes."""
    view, at = memoryview(body), 0
    for _ in range(MAX_MEMBERS):
        member = _DECOMPRESSORS[compression]()
        while not member.eof:
            # In slices, because whatever follows a member's end is copied to `unused_data`.
            piece = view[at : at + _SLICE * member.needs_input]
            if member.needs_input and not piece:
                raise Invalid(f"the {compression} body is cut short")
            at += len(piece)
            try:
                yield member.decompress(piece, step)
            except (igzip_lib.IsalError, zstd.ZstdError):  # type: ignore[misc]
                raise Invalid(f"the body is not valid {compression}") from None
        at -= len(member.unused_data)
        if at == len(body):
            return
    raise TooLarge(f"the {compression} body has more than {MAX_MEMBERS:,} members")
