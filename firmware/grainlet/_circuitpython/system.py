"""Ticks and hashing on CircuitPython."""

import gc
import sys
import time

import supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ticks_ms = supervisor.ticks_ms
free_heap = gc.mem_free
collect = gc.collect

SHA256_IN_HARDWARE = sys.platform == "Espressif" and "C6" not in sys.implementation._machine
SHA256_BLOCK = False  # it takes viper to drive it
WEAK_ENTROPY = False
SPOOL_BY_DEFAULT = False  # a power cut in a write can wipe the whole CIRCUITPY drive

# No Python code runs in an interrupt here, so any cheap call will do.
lock = unlock = bool


def _sha256(data: bytes) -> "Any":
    return hashlib.new("sha256", data)


try:
    import hashlib

    _sha256(b"")
    sha256: "Any" = _sha256
except (ImportError, ValueError):  # before 10.1 there is only SHA-1
    sha256 = None


def sleep_ms(duration_ms: int) -> None:
    time.sleep(duration_ms / 1000)


def without_heap(function: "Callable[[], None]") -> bool | None:
    """Whether it runs with no allocation. There is no heap lock, so the heap is compared."""
    gc.collect()
    before = gc.mem_free()
    function()
    return gc.mem_free() == before


def exclusive(function: object) -> object:
    return function


def utf8(text: str) -> bytes:
    return text.encode()
