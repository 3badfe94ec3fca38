"""Ticks, interrupts and hashing on MicroPython."""

import gc
import hashlib
import sys
import time

import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

ticks_ms = time.ticks_ms
sleep_ms = time.sleep_ms
free_heap = gc.mem_free
collect = gc.collect
sha256 = getattr(hashlib, "sha256", None)

ESP32 = sys.platform == "esp32"
RP2 = sys.platform == "rp2"

SHA256_IN_HARDWARE = ESP32
SHA256_BLOCK = RP2 and "RP2350" in sys.implementation._machine
# `os.urandom` is weak on an ESP32 with its radio off, and on rp2 before 1.28.
WEAK_ENTROPY = ESP32 or RP2
SPOOL_BY_DEFAULT = True

# The Unix port has no interrupts to mask, so any cheap call will do there.
lock = getattr(machine, "disable_irq", bool)
unlock = getattr(machine, "enable_irq", bool)
utf8 = str.encode


def without_heap(function: "Callable[[], None]") -> bool | None:
    """Whether it runs with no allocation."""
    import micropython

    micropython.heap_lock()
    try:
        function()
    except MemoryError:
        return False
    finally:
        micropython.heap_unlock()
    return True


def exclusive(function: object) -> object:
    return function
