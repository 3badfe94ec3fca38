"""What names this boot, and what carries it across deep sleep."""

import os
from binascii import crc32
from struct import pack, unpack

from ._ring import NO_SYNC
from ._runtime import system
from ._sha256 import derive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAGIC = b"GLW\x01"
_STATE = ">4s8s8sQQ17sI"  # magic, device, boot, next number, uptime at waking, sync, faults


class Boot:
    def __init__(self, stem: str, device: bytes, key: bytes) -> None:
        self._path = stem + ".sleep"
        self._device = device
        self.id = b""
        self.first = self.uptime = self.faults = 0
        self.sync = NO_SYNC
        self._wake()
        starts = self._count_start(stem + ".starts") if system.WEAK_ENTROPY and not self.id else 0
        self._seed = derive(key, b"grainlet seed" + self.id + pack(">QQ", starts, self.uptime))
        self.id = self.id or self.random()[:8]

    def random(self) -> bytes:
        """32 bytes that do not repeat even where `os.urandom` does."""
        self._seed = derive(self._seed, os.urandom(16) + pack(">Q", system.ticks_ms()))
        return derive(self._seed, b"out")

    def save(self, next_number: int, wake_uptime: int, sync: bytes, faults: int) -> None:
        state = pack(_STATE, _MAGIC, self._device, self.id, next_number, wake_uptime, sync, faults)
        state += pack(">I", crc32(state))
        memory = system.sleep_memory()
        if memory:
            memory.memory(state)
        else:
            with open(self._path, "wb") as file:
                file.write(state)

    def _wake(self) -> None:
        # The state is erased before use: a crash must not start from the same number twice.
        memory: Any = system.sleep_memory()
        try:
            if memory:
                state = memory.memory()
                if state[:3] == _MAGIC[:3]:
                    memory.memory(b"")
            else:
                with open(self._path, "rb") as file:
                    state = file.read(80)
                os.remove(self._path)
        except OSError:
            return
        if state[:12] != _MAGIC + self._device or state[-4:] != pack(">I", crc32(state[:-4])):
            return
        awake_ms = system.awake_ms()
        if awake_ms is not None:  # else nobody knows how long the sleep was
            _, _, self.id, self.first, uptime, self.sync, self.faults = unpack(_STATE, state[:-4])
            self.uptime = uptime + awake_ms

    def _count_start(self, path: str) -> int:
        try:
            with open(path, "rb") as file:
                starts = int.from_bytes(file.read(4), "big") + 1 & 0x3FFFFFFF
        except OSError:
            starts = 1
        try:
            with open(path, "wb") as file:
                file.write(pack(">I", starts))
        except OSError:
            pass  # a full or read-only flash must not stop the readings
        return starts
