"""Resets and sleep on MicroPython.

rp2's own deep sleep is one wait for any interrupt, and then a watchdog reset. USB ends it, and on
a Pico W so does a timer, every 64 ms. So there we doze again and again, and then reset.
"""

import sys

import machine

from .._runtime import const, system

FIRST_FILES = ("main.py",)  # what it runs at a start
_WATCHDOG = const(3)
_SOFTWARE = const(5)
_LONGEST_DOZE_MS = const(3_600_000)  # rp2 refuses more than 71 minutes
_RESTART_MS = const(600_000)  # a process that starts later than this may be on a rebooted host
# In rp2's watchdog: why it fired, and the mark that it gets when a program arms it.
_REASON = const(0x08)
_TIMED_OUT = const(1)
_MARK = const(0x1C)
_ARMED = const(0x6AB73121)

_ON_A_HOST = not hasattr(machine, "deepsleep")


def reset_cause() -> int:
    """Why the board started, numbered as in the protocol."""
    if hasattr(machine, "reset_cause"):
        cause = machine.reset_cause()
        for number, name in enumerate(("PWRON", "HARD", "WDT", "DEEPSLEEP", "SOFT"), 1):
            if getattr(machine, name + "_RESET", None) == cause:
                return _SOFTWARE if number == _WATCHDOG and _asked_for() else number
    return 0


def _asked_for() -> bool:
    """On rp2 the watchdog also does `machine.reset`, and the restart after a new image."""
    if not system.RP2:
        return False
    watchdog = 0x400D8000 if "RP2350" in sys.implementation._machine else 0x40058000
    timed_out = machine.mem32[watchdog + _REASON] & _TIMED_OUT
    return not (timed_out and machine.mem32[watchdog + _MARK] == _ARMED)


def clock_ms() -> int:
    return system.ticks_ms()


def sleep_memory() -> object:
    """Memory that outlives deep sleep, or None where a file must serve."""
    return machine.RTC() if system.ESP32 else None


def spare_flash() -> None:
    return None


def awake_ms(planned_ms: int | None) -> int | None:
    """Time since a sleep ended as planned, or None if this start was anything else."""
    if _ON_A_HOST:  # its clock has run on
        late_ms = 0 if planned_ms is None else clock_ms() - planned_ms
        return late_ms if 0 <= late_ms < _RESTART_MS else None
    if system.RP2:  # a state with no plan was saved before a sleep of unknown length
        timed = planned_ms is not None and reset_cause() == _SOFTWARE
    else:
        timed = machine.reset_cause() == getattr(machine, "DEEPSLEEP_RESET", None)
        timed = timed and system.ESP32 and machine.wake_reason() == machine.TIMER_WAKE
    return clock_ms() if timed else None


def radio_off() -> None:
    """A Pico W's radio would stay on through a sleep. An ESP32's should be stopped before one."""
    try:
        import network

        radio = network.WLAN(network.STA_IF)
        radio.active(False)
        if system.RP2:
            radio.deinit()  # this alone cuts its power
    except (ImportError, AttributeError, OSError):
        pass  # it has none


def doze(duration_ms: int) -> bool:
    """Sleep for at most so long, with the clock running. False where that is not the way."""
    if system.RP2:
        machine.lightsleep(min(duration_ms, _LONGEST_DOZE_MS))
    elif _ON_A_HOST:
        system.sleep_ms(min(duration_ms, _LONGEST_DOZE_MS))
    return system.RP2 or _ON_A_HOST


def deepsleep(duration_ms: int) -> None:
    if not (system.RP2 or _ON_A_HOST):
        machine.deepsleep(duration_ms)
    system.sleep_ms(duration_ms)
    if system.RP2:
        machine.reset()
    sys.exit()
