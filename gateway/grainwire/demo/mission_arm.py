"""A simulated arm on a mobile base. Its world is a file, so it outlasts the robot's program."""

import json
import struct
import time
from pathlib import Path
from typing import Any

from ..store.files import write_private

_AT_REST = {"grip": 0.0, "contact": 0.0, "ax": 0.0, "capture": "idle", "over": False}
_BLOCKED = "bin B"
_PRESSING, _PRESS_S = range(18, 200, 18), 0.2  # newtons, each for so long


class Arm:
    def __init__(self, world: Path) -> None:
        self._world = world
        if not world.exists():
            write_private(world, json.dumps(_AT_REST | {"stiff": False}).encode())

    def change(self, **changes: Any) -> None:
        write_private(self._world, json.dumps(self._now() | changes).encode())

    def drive(self, place: str) -> None:
        for push in (0.4, -0.4, 0.0):
            self.change(ax=push, place=place)
            time.sleep(0.1)

    def grip(self, newtons: float) -> None:
        """While the fingers are `stiff` they get only half-way."""
        self.change(grip=newtons / 2 if self._now()["stiff"] else newtons)

    def lower(self) -> None:
        """Where something is in the way, it presses ever harder until its motor is cut."""
        is_blocked = self._now()["place"] == _BLOCKED
        for newtons in _PRESSING if is_blocked else (2.0,):
            self.change(contact=newtons)
            if is_blocked and self._is_cut_within(_PRESS_S):
                print(f"the wrist's own board cuts the motor at {newtons:g} N")
                break

    def raise_(self) -> None:
        self.change(contact=0.0)

    def _is_cut_within(self, seconds: float) -> bool:
        deadline, line = time.monotonic() + seconds, Path(f"{self._world}.cut")
        while not line.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return line.exists()

    def trigger(self, capture: str) -> None:
        """The line that tells the boards to take part in a capture."""
        self.change(capture=capture)

    def photo(self) -> bytes:
        rows = (
            bytes(40 if 24 < x < 40 and 16 < y < 32 else 200 for x in range(64)) for y in range(48)
        )
        return b"P5 64 48 255\n" + b"".join(rows)

    def scan(self) -> bytes:
        return b"".join(struct.pack("<3f", 0.62, n / 1000, 0.9) for n in range(-50, 50))

    def _now(self) -> Any:
        return json.loads(self._world.read_bytes())
