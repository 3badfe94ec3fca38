"""Resets and sleep on CircuitPython.

On USB its deep sleep is only a pretence, which any byte at the console ends for good, in the REPL.
An RP2350 has no `alarm` at all. In both cases we wait with the clock running, and then reload.
"""

import time

import microcontroller
import supervisor

from .._runtime import const, system

try:
    import alarm
except ImportError:
    alarm = None

FIRST_FILES = ("code.py", "main.py")  # what it runs at a start
_LONGEST_DOZE_MS = const(3_600_000)


def reset_cause() -> int:
    """Why the board started, numbered as in the protocol."""
    names = ("POWER_ON", "RESET_PIN", "WATCHDOG", "DEEP_SLEEP_ALARM", "SOFTWARE", "BROWNOUT")
    for number, name in enumerate(names):
        if getattr(microcontroller.ResetReason, name) == microcontroller.cpu.reset_reason:
            return number + 1
    return 0


def clock_ms() -> int:
    return time.monotonic_ns() // 1_000_000


class _SleepMemory:
    """`alarm.sleep_memory`, behind the method that MicroPython's `RTC` has."""

    def __init__(self, cells: bytearray) -> None:
        self._cells = cells

    def memory(self, data: bytes | None = None) -> bytes:
        if data is not None:
            self._cells[0 : len(data) + 1] = bytes((len(data),)) + data
        return bytes(self._cells[1 : self._cells[0] + 1])


def sleep_memory() -> object:
    """Memory that outlives deep sleep, or None where a file must serve."""
    return alarm and _SleepMemory(alarm.sleep_memory)


def spare_flash() -> object:
    """Bytes that the board can write while a computer has its drive, or None."""
    return microcontroller.nvm


def awake_ms(planned_ms: int | None) -> int | None:
    """Time since a sleep ended as planned, or None if this start was anything else.

    That is seconds, since the program and the library are compiled at each start.
    """
    ran_on = planned_ms is not None and clock_ms() >= planned_ms
    late_ms = clock_ms() - (planned_ms or 0) if ran_on else None
    if alarm and isinstance(alarm.wake_alarm, alarm.time.TimeAlarm):
        return clock_ms() if late_ms is None else late_ms
    reloaded = supervisor.runtime.run_reason == supervisor.RunReason.SUPERVISOR_RELOAD
    return late_ms if reloaded else None


def radio_off() -> None:
    pass  # a true deep sleep does that


def _stays_on() -> bool:
    return not alarm or supervisor.runtime.usb_connected


def doze(duration_ms: int) -> bool:
    """Sleep for at most so long, with the clock running. False where that is not the way."""
    if not _stays_on():
        return False
    system.sleep_ms(min(duration_ms, _LONGEST_DOZE_MS))
    return True


def deepsleep(duration_ms: int) -> None:
    if not _stays_on():
        wake = alarm.time.TimeAlarm(monotonic_time=time.monotonic() + duration_ms / 1000)
        alarm.exit_and_deep_sleep_until_alarms(wake)
    system.sleep_ms(duration_ms + 1)
    supervisor.reload()
    while True:  # the reload interrupts this
        system.sleep_ms(100)
