"""The host's clocks, and what its kernel knows of them."""

import ctypes
import hashlib
import sys
import time
from pathlib import Path

from ..ingest.clock import Moment
from ..times import now_ms

_TIME_ERROR = 5  # from adjtimex(2): the clock is not synchronised
_adjtimex = getattr(ctypes.CDLL(None), "adjtimex", None) if sys.platform == "linux" else None


def _synchronised() -> bool | None:
    state = _adjtimex(ctypes.create_string_buffer(512)) if _adjtimex else -1  # zeros: only ask
    return None if state < 0 else state != _TIME_ERROR


def now() -> Moment:
    if hasattr(time, "CLOCK_BOOTTIME"):  # unlike the monotonic clock, it counts a suspend
        mono_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    else:
        mono_ns = time.monotonic_ns()
    mono_ms, rest_ns = divmod(mono_ns, 1_000_000)
    return Moment(now_ms(), mono_ms, _synchronised(), rest_ns / 1e6)


def boot_id() -> bytes:
    """The same for as long as `now().mono_ms` keeps counting."""
    try:
        name = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    except OSError:
        import psutil

        name = str(round(psutil.boot_time())).encode()
    return hashlib.sha256(name).digest()[:8]
