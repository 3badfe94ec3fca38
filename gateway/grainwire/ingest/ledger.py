"""One transaction's changes to boots, readings and the quarantine, gathered and then written."""

from itertools import groupby

from ..oms.shape import Shape
from ..oms.upgrade import Stamp
from ..store.devices import Boot, Device, Placing, Quarantined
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
        times = dated.times if dated else uptimes
        for verdict in verdicts:
            if isinstance(verdict, Accepted):
                segment = segment_of(verdict, first, times)
                boot.stored += len(segment)
                self.add(device, boot, verdict.shape, segment, dated.clock if dated else None)
            else:
                place, error, grain = verdict
                name = (device.id, boot.row, first + place, uptimes[place])
                time, clock = (times[place], dated.clock) if dated else (None, None)
                self._refused.append(
                    Quarantined(*name, time, clock, error.code, error.reason, grain)
                )
                boot.quarantined += 1

    def add(
        self, device: Device, boot: Boot, shape: Shape, segment: Segment, clock: str | None
    ) -> None:
        """The segment is the ledger's from now on. With no `clock`, it waits for its time."""
        did = self.folder.keys.gateway_did
        for stamp, part in (
            stamped(did, device, boot, segment, clock) if clock else [(None, segment)]
        ):
            held = self._segments.setdefault((boot.row, shape, stamp), part)
            if held is not part:
                held.extend(part)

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

    def dated(self) -> list[tuple[Shape, Stamp, Segment]]:
        """What is gathered and not yet written, if it has its time."""
        return [(shape, stamp, one) for (_, shape, stamp), one in self._segments.items() if stamp]

    def boots(self) -> list[Boot]:
        return list(self._boots.values())

    def _track(self, boot: Boot) -> Boot:
        if boot.row not in self._boots:
            self._boots[boot.row] = boot
            self._saved[boot.row] = vars(boot).copy()
        return self._boots[boot.row]


def segment_of(verdict: Accepted, first: int, times: list[int]) -> Segment:
    """`first` is its run's first number, and `times` are those of the whole run."""
    numbers = [first + place for place in verdict.places]
    own_times = [times[place] for place in verdict.places]
    return Segment(numbers, verdict.created, own_times, verdict.columns)


def stamped(
    did: str, device: Device, boot: Boot, segment: Segment, clock: str
) -> list[tuple[Stamp, Segment]]:
    bounds = None
    if clock == "unknown" and boot.not_before_ms is not None and boot.not_after_ms is not None:
        bounds = (boot.not_before_ms, boot.not_after_ms)
    return [
        (Stamp(did, device.name, boot.label, clock, *placing, bounds), part)
        for placing, part in _by_placing(device, segment)
    ]


def _by_placing(device: Device, segment: Segment) -> list[tuple[Placing, Segment]]:
    """A reading that comes late belongs where its device was when it was taken."""
    if not device.past or min(segment.times) >= device.past[-1].until_ms:
        return [(device.placing, segment)]
    runs = groupby(range(len(segment)), lambda at: device.placing_at(segment.times[at]))
    return [(placing, segment.pick(list(places))) for placing, places in runs]
