import os
import select
import sys
import termios
import time

import micropython
import network
from as_chip import Time

_ESP32 = sys.platform == "esp32"
PWRON_RESET, WDT_RESET = 1, 3


def _exists(name):
    return name in os.listdir(".")


_SLEPT = _exists("asleep")
if _SLEPT:
    os.remove("asleep")


def reset_cause():
    return (DEEPSLEEP_RESET if _ESP32 else WDT_RESET) if _SLEPT else PWRON_RESET


def reset():
    open("asleep", "w").close()
    sys.exit()


if _ESP32:
    HARD_RESET, DEEPSLEEP_RESET, SOFT_RESET = 2, 4, 5
    PIN_WAKE, TIMER_WAKE = 2, 4

    def wake_reason():
        return PIN_WAKE if _exists("pressed") else TIMER_WAKE

    def deepsleep(time_ms=0):
        assert time_ms > 0  # else it sets no timer
        reset()

else:
    mem32 = {0x40058008: 2, 0x4005801C: 0}  # the watchdog was told to fire, and was never armed

    def lightsleep(time_ms):
        """lwIP's timer ends it, whether or not the radio is on."""
        assert not network.WLAN.powered and time_ms < 4294967
        Time.skipped_ms += min(time_ms, 64)

    def deepsleep(time_ms):
        lightsleep(time_ms)
        reset()


def disable_irq():
    return 0


def enable_irq(state):
    assert state == 0


class RTC:
    def memory(self, data=None):
        if data is not None:
            with open("rtc", "wb") as file:
                file.write(data)
        return open("rtc", "rb").read() if _exists("rtc") else b""


class Pin:
    def __init__(self, id):
        self.id = id


class ADC:
    CORE_TEMP = 4
    ATTN_11DB = 3

    def __init__(self, source, *, atten=None):
        assert atten is None or _ESP32
        self._core = source == self.CORE_TEMP

    def read_u16(self):
        return 14021 if self._core else 32768

    def read_uv(self):
        assert _ESP32
        return 1650000


class I2C:
    def __init__(self, id, *, scl, sda, freq=400000):
        assert isinstance(scl, Pin) and isinstance(sda, Pin)


class Timer:
    """Its handler runs between two of the program's bytecodes, with the heap locked."""

    PERIODIC = 1

    def __init__(self, id):
        assert (id >= 0) == _ESP32

    def init(self, *, mode, period, callback):
        self._callback = callback
        self._period = period
        self._due = time.ticks_ms()
        self._node = sys.modules["grainlet._node"]
        self._node._ticks_ms = self._ticks_ms
        self._interrupt = self._handle

    def deinit(self):
        self._node._ticks_ms = time.ticks_ms

    def _ticks_ms(self):
        """The node reads the clock in every poll, which is where this timer strikes."""
        if time.ticks_diff(time.ticks_ms(), self._due) >= 0:
            self._due = time.ticks_add(time.ticks_ms(), self._period)
            micropython.schedule(self._interrupt, None)
        return time.ticks_ms()

    def _handle(self, _):
        micropython.heap_lock()
        try:
            self._callback(self)
        finally:
            micropython.heap_unlock()


class UART:
    def __init__(self, id, baudrate, *, txbuf, rxbuf, timeout, tx=None, rx=None):
        assert timeout == 0
        self._file = open(os.getenv("STANDIN_PORT"), "r+b")
        termios.setraw(self._file.fileno())
        self._poller = select.poll()
        self._poller.register(self._file, select.POLLIN)
        self._txbuf = txbuf

    def any(self):
        return len(self._poller.poll(0))

    def txdone(self):
        return True

    def readinto(self, buffer):
        return self._file.readinto(buffer)

    def write(self, buffer, offset, size):
        assert size <= self._txbuf
        return self._file.write(buffer, offset, size)
