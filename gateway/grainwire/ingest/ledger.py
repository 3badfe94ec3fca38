"""One transaction's changes to boots, readings and the quarantine, gathered and then written."""

from ..oms.shape import Shape
from ..oms.upgrade import Stamp
from ..store.devices import Boot, Device, Quarantined
from ..store.readings.segment import Segment
from ..store.sqlite.folder import DataFolder
from .dating import Dated
from .verification import Accepted, Refused


class Ledger:
    def __init__(self, folder: DataFolder) -> None:
        self.folder = folder
        self.journalled = self.rows = 0  # readings, and the rows that hold them
        self.has_waiting = False
        self._lives: dict[tuple[bytes, bytes], list[Boot]] = {}
        self._saved: dict[int, dict[str, object]] = {}
        self._boots: dict[int, Boot] = {}
        self._segments: dict[tuple[int, Shape, Stamp | None], Segment] = {}
        self._refused: list[Quarantined] = []

    def lives(self, device: bytes, boot_id: bytes) -> list[Boot]:
        """The boots with this id, oldest first. The first is begun if need be."""
        if (device, boot_id) not in self._lives:
            found = self.folder.boots.lives(device, boot_id)
            self._lives[device, boot_id] = [self._track(boot) for boot in found]
            if not found:
                self.begin_life(device, boot_id)
        return self._lives[device, boot_id]

    def begin_life(self, device: bytes, boot_id: bytes) -> Boot:
        lives = self._lives[device, boot_id]
        lives.append(self._track(self.folder.boots.begin(device, boot_id, len(lives) + 1)))
        return lives[-1]

    def boot(self, row: int) -> Boot:
        return self._boots.get(row) or self._track(self.folder.boots.get(row))

    def stamp(self, device: Device, boot: Boot, clock: str) -> Stamp:
        bounds = None
        if clock == "unknown" and boot.not_before_ms is not None and boot.not_after_ms is not None:
            bounds = (boot.not_before_ms, boot.not_after_ms)
        facts = (device.place, device.pose, device.pose_frame, device.tags)
        return Stamp(self.folder.keys.gateway_did, device.name, boot.label, clock, *facts, bounds)

    def enter(
        self,
        device: Device,
        boot: Boot,
        first: int,
        verdicts: list[Accepted | Refused],
        uptimes: list[int],
        dated: Dated | None,
    ) -> None:
        """Store or quarantine readings numbered from `first`. Undated ones wait for their time."""
        stamp = self.stamp(device, boot, dated.clock) if dated else None
        times = dated.times if dated else uptimes
        for verdict in verdicts:
            if isinstance(verdict, Accepted):
                numbers = [first + place for place in verdict.places]
                own_times = [times[place] for place in verdict.places]
                segment = Segment(numbers, verdict.created, own_times, verdict.columns)
                boot.stored += len(numbers)
                self.add(boot, verdict.shape, stamp, segment)
            else:
                place, error, grain = verdict
                name = (device.id, boot.row, first + place, uptimes[place])
                time, clock = (times[place], dated.clock) if dated else (None, None)
                self._refused.append(
                    Quarantined(*name, time, clock, error.code, error.reason, grain)
                )
                boot.quarantined += 1

    def add(self, boot: Boot, shape: Shape, stamp: Stamp | None, segment: Segment) -> None:
        """The segment is the ledger's from now on."""
        held = self._segments.setdefault((boot.row, shape, stamp), segment)
        if held is not segment:
            held.extend(segment)

    def write(self) -> None:
        for (row, shape, stamp), segment in self._segments.items():
            self.folder.segments.append(self._boots[row], shape, stamp, segment)
            self.journalled += len(segment) if stamp else 0
            self.has_waiting |= stamp is None
        self.rows += len(self._segments)
        self._segments.clear()
        self.folder.quarantine.add(self._refused)
        self._refused.clear()
        for row, boot in self._boots.items():
            if vars(boot) != self._saved[row]:
                self.folder.boots.save(boot)
                self._saved[row] = vars(boot).copy()

    def _track(self, boot: Boot) -> Boot:
        if boot.row not in self._boots:
            self._boots[boot.row] = boot
            self._saved[boot.row] = vars(boot).copy()
        return self._boots[boot.row]
