"""Keeps freed memory while the gateway is busy, and gives it back when it is quiet. Only glibc."""

import ctypes
import sys

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Call it before any thread starts."""
    if _glibc:
        # A thread's own heap would keep up to 64 MiB that no trim reaches.
        _glibc.mallopt(_M_ARENA_MAX, 1)
        # Each request's buffers would otherwise be mapped afresh, and faulted in page by page.
        _glibc.mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def give_back() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
