"""Ticks, interrupts, sleep and hashing on MicroPython."""

import gc
import hashlib
import sys
import time

import machine
import micropython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

ticks_ms = time.ticks_ms
sleep_ms = time.sleep_ms
free_heap = gc.mem_free
sha256 = getattr(hashlib, "sha256", None)

_ESP32 = sys.platform == "esp32"
_RP2 = sys.platform == "rp2"

SHA256_IN_HARDWARE = _ESP32
SHA256_BLOCK = _RP2 and "RP2350" in sys.implementation._machine
# `os.urandom` is weak on an ESP32 with its radio off, and on rp2 before 1.28.
WEAK_ENTROPY = _ESP32 or _RP2
SPOOL_BY_DEFAULT = True

# The Unix port has no interrupts to mask, so any cheap call will do there.
lock = getattr(machine, "disable_irq", bool)
unlock = getattr(machine, "enable_irq", bool)


def without_heap(function: "Callable[[], None]") -> bool | None:
    """Whether it runs with no allocation."""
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


def utf8(text: str) -> bytes:
    return text.encode()


def reset_cause() -> int:
    """Why the board started, numbered as in the protocol."""
    if hasattr(machine, "reset_cause"):
        cause = machine.reset_cause()
        for number, name in enumerate(("PWRON", "HARD", "WDT", "DEEPSLEEP", "SOFT")):
            if getattr(machine, name + "_RESET", None) == cause:
                return number + 1
    return 0


def sleep_memory() -> object:
    """Memory that outlives deep sleep, or None where a file must serve."""
    return machine.RTC() if _ESP32 else None


def awake_ms() -> int | None:
    """Time since a timed sleep ended, or None if this start was anything else."""
    if _ESP32:
        timed = (
            machine.reset_cause() == machine.DEEPSLEEP_RESET
            and machine.wake_reason() == machine.TIMER_WAKE
        )
    elif _RP2:
        timed = machine.reset_cause() == machine.WDT_RESET  # its deep sleep ends in this reset
    else:
        return 0
    return ticks_ms() if timed else None


def deepsleep(duration_ms: int) -> None:
    if hasattr(machine, "deepsleep"):
        machine.deepsleep(duration_ms)
    sleep_ms(duration_ms)
    sys.exit()
