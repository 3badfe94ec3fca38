"""When each count of trouble last changed. A count only grows, so it cannot say so by itself."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ..ingest.frames import parse_health
from ..store.database import StoreError
from ..store.sqlite.folder import DataFolder
from ..times import now_ms

if TYPE_CHECKING:
    from ..ingest.reception import Reception

GATEWAY = "gateway"  # stands beside the devices' ids
_LOOK_MS = 5000
_OF_A_BOARD = ("faults", "refused", "spool_errors")


class Troubles:
    """`step` is for the thread that commits, and `calm_since` for any."""

    def __init__(self, folder: DataFolder, reception: "Reception") -> None:
        self._folder, self._reception = folder, reception
        self._due_ms = 0
        self._seen: dict[tuple[str, str], tuple[object, int]] = {}  # a mark, and when it came

    def step(self) -> None:
        mono_ms = self._reception.clock().mono_ms
        if mono_ms >= self._due_ms:
            self._due_ms = mono_ms + _LOOK_MS
            with suppress(StoreError):
                for owner, topic, mark in self._marks():
                    if mark and mark != self._seen.get((owner, topic), (0, 0))[0]:
                        self._seen[owner, topic] = mark, mono_ms

    def calm_since(self) -> dict[str, dict[str, int]]:
        """By owner, and by the topic of its advice. It knows only of this run."""
        found: dict[str, dict[str, int]] = {}
        offset_ms = now_ms() - self._reception.clock().mono_ms
        for (owner, topic), (_, mono_ms) in self._seen.copy().items():
            found.setdefault(owner, {})[topic] = mono_ms + offset_ms
        return found

    def _marks(self) -> Iterator[tuple[str, str, object]]:
        """A count, with its boot if it starts again at each."""
        dropped = Counter(self._folder.quarantine.rejections()) + self._reception.rejections()
        yield GATEWAY, "dropped", dropped.total()
        for device, lost, quarantined in self._folder.boots.troubles():
            yield device.hex(), "gaps", lost
            yield device.hex(), "quarantine", quarantined
        for device, presence in self._reception.presences().items():
            if frame := presence.frame:
                health = parse_health(frame.health)
                for topic in filter(health.get, _OF_A_BOARD):
                    yield device.hex(), topic, (frame.boot, health[topic])
