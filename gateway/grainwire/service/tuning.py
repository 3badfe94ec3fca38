"""Settings of the whole process, for one that is only a gateway."""

import ctypes
import gc
import platform

_OBJECTS_UNCOLLECTED = 10_000
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from mallopt(3)
_LARGE_BYTES = 128 << 10


def collect_seldom() -> None:
    """What a frame allocates lasts until its commit, and is then freed without Python's collector,
    which would else spend a tenth of the time on it."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_UNCOLLECTED)


def hold_little() -> None:
    """glibc would keep a heap for each thread, and the room that the largest seal took."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
