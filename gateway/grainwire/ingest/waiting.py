"""Readings that were committed before their time was known, and get it now."""

from collections.abc import Callable
from functools import partial

from ..store.devices import Boot, Device
from . import dating
from .clock import Clock
from .frames import Sync, parse_sync
from .ledger import Ledger

_CONFIRM_MS = 5_000  # for the board to confirm a time, which is better than our own estimate
_RETURN_MS = 60_000  # for a board to come back after the host has rebooted
_SEGMENTS_A_COMMIT = 512

Rule = Callable[[list[int]], dating.Dated]


class Waiting:
    def __init__(self, host_boot: bytes) -> None:
        self._host_boot = host_boot
        self._noticed: dict[int, int] = {}

    def resolve(self, ledger: Ledger, clock: Clock) -> bool:
        """Date what can be dated. True if any readings still wait."""
        folder = ledger.folder
        rows = folder.segments.waiting_boots()
        self._noticed = {row: self._noticed.get(row, clock.mono_ms) for row in rows}
        devices = {device.id: device for device in folder.devices.all()} if rows else {}
        for row in rows:
            boot = ledger.boot(row)
            device = devices[boot.device]
            rule = self._rule(ledger, device, boot, clock)
            if rule is None:
                continue
            for stored in folder.segments.take_waiting(boot, _SEGMENTS_A_COMMIT):
                dated = dating.in_order(rule(stored.segment.times), None)
                stored.segment.times = dated.times
                ledger.add(device, boot, stored.shape, stored.segment, dated.clock)
                if boot.last_ms is None or dated.times[-1] > boot.last_ms:
                    boot.last_ms, boot.clock = dated.times[-1], dated.clock
            ledger.write()  # the next boot's bounds depend on this one's times
        return bool(folder.segments.waiting_boots())

    def _rule(self, ledger: Ledger, device: Device, boot: Boot, clock: Clock) -> Rule | None:
        if anchor := parse_sync(boot.first_sync):
            return partial(dating.date_unsynced, anchor=anchor)
        if clock.doubt:
            return None
        waited_ms = clock.mono_ms - max(self._noticed[boot.row], clock.settled_ms)
        if boot.host_boot == self._host_boot and boot.host_offset_ms is not None:
            anchor = Sync(0, boot.host_offset_ms + clock.offset_ms, sure=False)
            return (
                partial(dating.date_unsynced, anchor=anchor) if waited_ms >= _CONFIRM_MS else None
            )
        if boot.host_boot and boot.not_after_ms is None and waited_ms < _RETURN_MS:
            return None
        if boot.not_before_ms is None or boot.not_after_ms is None:
            boot.not_after_ms = boot.not_after_ms or clock.now_ms
            earlier = ledger.folder.boots.last_time_before(boot) or device.enrolled_ms
            boot.not_before_ms = min(earlier, boot.not_after_ms)
        return partial(
            dating.date_unknown, not_before_ms=boot.not_before_ms, not_after_ms=boot.not_after_ms
        )
