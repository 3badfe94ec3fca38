"""Waiting until all that some devices had read by a given moment is committed."""

import time
from collections.abc import Iterable
from pathlib import Path

from ..service.live import LATE, bring_up_to_date
from ..store.devices import Device
from ..times import now_ms

PATIENCE_S = 2  # enough for a board that polls once a second
ASKING_S = 0.25  # each time; a step cannot be told to stop meanwhile


class CatchUp:
    """The moment is when it is made. Hold no lock on the store, since the gateway must commit."""

    def __init__(self, folder: Path | None) -> None:
        self.moment_ms = now_ms()
        self._deadline = time.monotonic() + PATIENCE_S
        self._folder = folder
        self._lacks: dict[bytes, str | None] = {}

    def lack(self, device: Device) -> str | None:
        """Why it may have readings from before the moment that are not here. A hub cannot ask."""
        if self._folder is None or device.imported or device.revoked_ms is not None:
            return None
        return self._lacks.get(device.id, LATE)

    def ask(self, devices: Iterable[Device]) -> bool:
        """Once. True if it is worth asking again."""
        behind = [device.id for device in devices if self.lack(device)]
        if not (behind and self._folder):
            return False
        found = bring_up_to_date(self._folder, behind, ASKING_S, unless_silent=True)
        is_last = time.monotonic() >= self._deadline
        for device, (is_current, until_ms, reason, is_at_rest) in found.items():
            is_current = is_current or (until_ms or 0) > self.moment_ms
            is_current = is_current or (is_at_rest and (is_last or reason != LATE))
            self._lacks[device] = None if is_current else reason
        return not is_last and LATE in map(self._lacks.get, behind)
