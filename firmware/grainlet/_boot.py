"""What names this boot, and what carries it across deep sleep."""

import os
import sys
from binascii import crc32
from struct import pack, unpack_from

from ._ring import NO_SYNC
from ._runtime import TICKS, borrow, const, own, system
from ._sha256 import derive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._cpython import power
    from ._node import Node
else:
    power = borrow(own("power"))

_MAGIC = b"GLW"
_VERSION = const(2)
# After the magic, the version and the device: the boot, its next number, the uptime at waking,
# the sync and the faults. Version 2 adds what the runtime's own clock should read at waking.
_STATE = ">8sQQ17sI"
_STATE_AT = const(12)
_CLOCK_AT = const(57)
_DEEP_SLEEP = const(4)  # as the protocol numbers the causes of a reset
_SAVING_MS = const(200)  # enough to write the state to flash, with an erase


class Boot:
    def __init__(self, stem: str, device: bytes, key: bytes) -> None:
        self._stem = stem
        self.id = b""
        self.first = self.faults = self._uptime = 0
        self.sync = NO_SYNC
        self._began = system.ticks_ms()
        self._wake(device)
        self.reset_cause = _DEEP_SLEEP if self.id else power.reset_cause()
        starts = self._count_start() if system.WEAK_ENTROPY and not self.id else 0
        facts = self.id + pack(">QQQ", starts, self._uptime, self._began) + os.urandom(16)
        seed = derive(key, b"grainlet seed" + facts)  # does not repeat even where `urandom` does
        self.id = self.id or seed[:8]
        self.nonce = seed[8:20]

    def uptime(self) -> int:
        return self._uptime and self._uptime + ((system.ticks_ms() - self._began) & TICKS)

    def has_spooled(self) -> bool:
        try:
            return bool(os.listdir(self._stem + ".spool"))
        except OSError:
            return False

    def introduce(self, node: "Node") -> bool:
        """Tell `grainlet_start` of the node. True if an earlier start has left it something."""
        starter: Any = sys.modules.get("grainlet_start")
        if starter:
            starter.node = node
            if starter.update:
                return True
        try:
            return bool(os.stat(self._stem + ".log"))
        except OSError:
            return False

    def _wake(self, device: bytes) -> None:
        try:
            state = _take_state(self._stem)
        except OSError:
            return
        whole = state[-4:] == pack(">I", crc32(state[:-4]))
        if not whole or state[:3] != _MAGIC or state[3] > _VERSION or state[4:_STATE_AT] != device:
            return
        awake_ms = power.awake_ms(unpack_from(">Q", state, _CLOCK_AT)[0] if state[3] > 1 else None)
        if awake_ms is not None:  # else nobody knows how long the sleep was
            self._began = system.ticks_ms()
            self.id, self.first, uptime, self.sync, self.faults = unpack_from(
                _STATE, state, _STATE_AT
            )
            self._uptime = uptime + awake_ms

    def _count_start(self) -> int:
        path = self._stem + ".starts"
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


def sleep(node: "Node", duration_ms: int) -> None:
    """Where the runtime's clock runs through a sleep, the state is saved at its end.

    So a sleep that a reset cuts short leaves no state, and the board knows that it has lost count.
    """
    ring = node._ring
    waking = ring.uptime() + duration_ms
    power.radio_off()
    while waking - ring.uptime() > _SAVING_MS and power.doze(waking - ring.uptime() - _SAVING_MS):
        pass
    node._spill_all()  # what an interrupt has recorded meanwhile
    try:
        margin_ms = 1
        while True:
            waking = max(waking, ring.uptime() + margin_ms)
            _save_state(node, waking)
            if ring.uptime() < waking:
                break
            margin_ms = max(2 * margin_ms, _SAVING_MS)
    except OSError:
        pass  # it wakes as a new boot
    try:
        power.deepsleep(max(1, waking - ring.uptime()))  # to an ESP32, 0 means for ever
    except KeyboardInterrupt:
        _take_state(node._stem)
        raise


def _save_state(node: "Node", waking: int) -> None:
    ring = node._ring
    state = _MAGIC + bytes((_VERSION,)) + node._device
    state += pack(
        _STATE, ring.boot, ring.first + ring.count(), waking, node._session.sync, ring.faults
    )
    state += pack(">Q", power.clock_ms() + waking - ring.uptime())
    state += pack(">I", crc32(state))
    memory = power.sleep_memory()
    if memory:
        memory.memory(state)
    else:
        with open(node._stem + ".sleep", "wb") as file:
            file.write(state)


def _take_state(stem: str) -> bytes:
    """It is erased before use: a crash must not start from the same number twice."""
    memory = power.sleep_memory()
    if memory:
        state: bytes = memory.memory()
        if state[:3] == _MAGIC:
            memory.memory(b"")
        return state
    try:
        with open(stem + ".sleep", "rb") as file:
            state = file.read(80)
    except OSError:
        return b""
    os.remove(stem + ".sleep")
    return state
