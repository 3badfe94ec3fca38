"""Virtual time, and everything that lives on it."""

import heapq
import os
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from grainwire.oms.grain import decode_trusted
from grainwire.store.devices import Device
from grainwire.store.filter import Filter
from grainwire.store.keys import DeviceKey

from .board import Board
from .gateway import Gateway
from .network import Weather

START_MS = 1_768_478_400_000  # 2026-01-15T12:00:00Z
_STEP_MS = 100


class World:
    def __init__(self, seed: int = 0) -> None:
        self.random = Random(seed)
        self.now_ms = 0
        self.has_live_sensor = False
        self.faults: Counter[str] = Counter()
        self.boards: list[Board] = []
        self._events: list[tuple[int, int, Callable[[], object]]] = []
        self._order = count()
        self._scratch = tempfile.TemporaryDirectory(
            dir="/dev/shm" if os.path.isdir("/dev/shm") else None
        )
        self.gateway = Gateway(self, Path(self._scratch.name))
        self.gateway.folder.keys.once("gateway", bytes(32).hex())

    @property
    def true_ms(self) -> int:
        return START_MS + self.now_ms

    def close(self) -> None:
        self.gateway.close()
        self._scratch.cleanup()

    def add_board(self, name: str = "", kind: type[Board] = Board, /, **settings: int) -> Board:
        """Enrolled, and not yet started."""
        name = name or f"board-{len(self.boards)}"
        device = Device(
            self.random.randbytes(8), name, "mqtt://simulated", enrolled_ms=self.true_ms
        )
        key = self.settle_key(device, self.gateway.folder.devices.add(device))
        self.boards.append(kind(self, device, key, settings))
        return self.boards[-1]

    def settle_key(self, device: Device, fresh: DeviceKey) -> DeviceKey:
        """Swap a device's newest key for one that follows from the seed, as its boot ids will."""
        key = DeviceKey(fresh.number, self.random.randbytes(32))
        keys = self.gateway.folder.keys
        keys.save(device.id, [key, *keys.of_device(device.id)[1:]])
        return key

    def after(self, delay_ms: int, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self.now_ms + delay_ms, next(self._order), event))

    def pass_time(self, duration_ms: int) -> None:
        """For the network and the gateway. No board polls."""
        end = self.now_ms + duration_ms
        while self._events and self._events[0][0] <= end:
            due, _, event = heapq.heappop(self._events)
            self.now_ms = max(self.now_ms, due)
            event()
        self.now_ms = max(self.now_ms, end)
        self.gateway.tick()

    def run(self, duration_ms: int, step_ms: int = _STEP_MS) -> None:
        end = self.now_ms + duration_ms
        while self.now_ms < end:
            for board in self.boards:
                board.poll()
            self.pass_time(min(step_ms, max(0, end - self.now_ms)))

    def drain(self) -> bool:
        """Run on a calm network until everything is delivered and dated. False if it never is."""
        for board in self.boards:
            board.link.weather = Weather()
        for _ in range(600):
            self.run(1000)
            delivered = all(board.node and not board.pending() for board in self.boards)
            if delivered and not self.gateway.folder.segments.waiting_boots():
                return True
        return False

    def stored(self, board: Board) -> list[dict[str, Any]]:
        grains = self.gateway.folder.readings.query(Filter(device=board.device.name))
        return list(map(decode_trusted, grains))


def value_of(grain: dict[str, Any]) -> int:
    text = grain.get("object") or grain["context"]["value"]
    return int(text.replace(".", "").lstrip("#"))
