"""Gives freed memory back to the system. Only glibc needs telling."""

import ctypes
import sys

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None
_M_ARENA_MAX = -8


def share_between_threads() -> None:
    """Call it before they start. A thread's own heap keeps up to 64 MiB that no trim reaches."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
