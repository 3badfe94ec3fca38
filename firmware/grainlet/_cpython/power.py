"""Sleep on CPython: the process waits and ends, and whatever started it starts it again."""

import sys
from typing import Any

from .._runtime import system

FIRST_FILES = ("main.py",)
_LONGEST_DOZE_MS = 3_600_000
_RESTART_MS = 600_000  # a process that starts later than this may be on a rebooted host


def reset_cause() -> int:
    return 0


def clock_ms() -> int:
    return system.ticks_ms()


def sleep_memory() -> Any:
    return None


def spare_flash() -> Any:
    return None


def awake_ms(planned_ms: int | None) -> int | None:
    """Time since a sleep ended as planned, or None if this start was anything else."""
    late_ms = 0 if planned_ms is None else clock_ms() - planned_ms
    return late_ms if 0 <= late_ms < _RESTART_MS else None


def radio_off() -> None:
    pass


def doze(duration_ms: int) -> bool:
    """Sleep for at most so long, with the clock running. False where that is not the way."""
    system.sleep_ms(min(duration_ms, _LONGEST_DOZE_MS))
    return True


def deepsleep(duration_ms: int) -> None:
    system.sleep_ms(duration_ms)
    sys.exit()
