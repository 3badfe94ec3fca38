"""`as_chip.run(platform, path)` runs a program as if on that chip. Its "rp2" is a Pico W."""

import asyncio  # noqa: F401  # its part in C has the real ticks, so the rest must too
import os
import sys
import time


class _Implementation:
    name = "micropython"
    _machine = "a stand-in"


class _Console:
    """An ESP32's, which waits while its UART sends all but 128 bytes at 115200 baud."""

    def __init__(self, file):
        self.buffer = self
        self._file = file
        self._sent_at = time.ticks_us()

    def write(self, data, offset, size):
        now = time.ticks_us()
        self._sent_at = max(now, self._sent_at) + 87 * size
        time.sleep_us(max(0, self._sent_at - now - 87 * 128))
        return self._file.write(data, offset, size)


class _Sys:
    implementation = _Implementation

    def __getattr__(self, name):
        return getattr(sys, name)


class Time:
    """Ticks start from 0 at each reset. A light sleep moves them on without the wait."""

    skipped_ms = -time.ticks_ms()

    def ticks_ms(self):
        return time.ticks_ms() + Time.skipped_ms

    def __getattr__(self, name):
        return getattr(time, name)


def run(platform, path):
    _Sys.platform = platform
    if os.getenv("STANDIN_CONSOLE"):
        import termios

        file = open(os.getenv("STANDIN_CONSOLE"), "r+b")
        termios.setraw(file.fileno())
        _Sys.stdout = _Console(file)
        _Sys.stdin = type("Input", (), {"buffer": file})
    sys.modules["sys"] = _Sys()
    sys.modules["time"] = Time()
    with open(path) as file:
        exec(file.read(), {"__name__": "__main__"})
