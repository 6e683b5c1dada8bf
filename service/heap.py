"""Gives freed memory back to the system."""

import ctypes
import sys

# glibc keeps what each thread frees for that thread's next use. Other allocators need no telling.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def give_back() -> None:
    if _trim:
        _trim(0)
