"""Ticks, sleep and hashing on CircuitPython."""

import gc
import sys
import time

import microcontroller
import supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ticks_ms = supervisor.ticks_ms
free_heap = gc.mem_free

SHA256_IN_HARDWARE = sys.platform == "Espressif" and "C6" not in sys.implementation._machine
SHA256_BLOCK = False  # it takes viper to drive it
WEAK_ENTROPY = False
SPOOL_BY_DEFAULT = False  # a power cut in a write can wipe the whole CIRCUITPY drive

# No Python code runs in an interrupt here, so any cheap call will do.
lock = unlock = bool


def _sha256() -> "Any":
    return hashlib.new("sha256")


try:
    import hashlib

    _sha256()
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


def reset_cause() -> int:
    """Why the board started, numbered as in the protocol."""
    names = ("POWER_ON", "RESET_PIN", "WATCHDOG", "DEEP_SLEEP_ALARM", "SOFTWARE", "BROWNOUT")
    for number, name in enumerate(names):
        if getattr(microcontroller.ResetReason, name) == microcontroller.cpu.reset_reason:
            return number + 1
    return 0


class _SleepMemory:
    """`alarm.sleep_memory`, behind the method that MicroPython's `RTC` has."""

    def __init__(self, cells: bytearray) -> None:
        self._cells = cells

    def memory(self, data: bytes | None = None) -> bytes:
        if data is not None:
            self._cells[0 : len(data) + 1] = bytes((len(data),)) + data
        return bytes(self._cells[1 : self._cells[0] + 1])


def sleep_memory() -> object:
    """Memory that outlives deep sleep, or None on a board that has no `alarm`."""
    try:
        import alarm
    except ImportError:
        return None
    return _SleepMemory(alarm.sleep_memory)


def awake_ms() -> int | None:
    """Time since a timed sleep ended, or None if this start was anything else."""
    import alarm

    return 0 if isinstance(alarm.wake_alarm, alarm.time.TimeAlarm) else None


def deepsleep(duration_ms: int) -> None:
    import alarm

    wake = alarm.time.TimeAlarm(monotonic_time=time.monotonic() + duration_ms / 1000)
    alarm.exit_and_deep_sleep_until_alarms(wake)
