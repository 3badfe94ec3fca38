"""One transaction's changes to boots, readings and the quarantine, gathered and then written."""

from itertools import groupby

from ..oms.shape import Shape
from ..oms.upgrade import Stamp, stamp_text
from ..store.devices import Boot, BootValues, Device, Placing, Quarantined, boot_values
from ..store.readings.segment import Segment
from ..store.sqlite.folder import DataFolder
from .dating import LAST_MS, Dated, board_times
from .reception import Arrival
from .streams import Lane, Stream, is_usual
from .verification import Accepted, Refused


class Recalled:
    """What earlier commits have read and written. It holds while nothing else writes."""

    def __init__(self) -> None:
        self.mark: tuple[int, int] | None = None  # the database's, after the last of them
        self.lives: dict[tuple[bytes, bytes], list[BootValues]] = {}
        self.lanes: dict[int, tuple[Device, Lane]] = {}  # by boot
        self.active: dict[bytes, bool] = {}


class Ledger:
    def __init__(self, folder: DataFolder, recalled: Recalled | None = None) -> None:
        self.folder = folder
        # Readings; the parts that they make, one for each sensor; and the rows that hold those.
        self.journalled = self.pieces = self.rows = 0
        self.has_waiting = False
        self._recalled = recalled or Recalled()
        self._lives: dict[tuple[bytes, bytes], list[Boot]] = {}
        self._saved: dict[int, BootValues] = {}
        self._boots: dict[int, Boot] = {}
        self._segments: dict[tuple[int, Shape, Stamp | None], Segment] = {}
        self._with_segments: set[int] = set()  # boots
        self._lanes: list[Lane] = []  # those that have gathered readings
        self._refused: list[Quarantined] = []

    def is_active(self, device: bytes) -> bool:
        if device not in (active := self._recalled.active):
            active[device] = self.folder.devices.is_active(device)
        return active[device]

    def lives(self, device: bytes, boot_id: bytes) -> list[Boot]:
        """The boots with this id, oldest first. The first is begun if need be."""
        if (lives := self._lives.get(key := (device, boot_id))) is None:
            found = self._recalled.lives.get(key)
            found = found or list(map(boot_values, self.folder.boots.lives(device, boot_id)))
            lives = self._lives[key] = list(map(self._track, found))
            if not found:
                self.begin_life(device, boot_id)
        return lives

    def begin_life(self, device: bytes, boot_id: bytes) -> Boot:
        lives = self._lives[device, boot_id]
        lives.append(
            self._track(boot_values(self.folder.boots.begin(device, boot_id, len(lives) + 1)))
        )
        return lives[-1]

    def boot(self, row: int) -> Boot:
        return self._boots.get(row) or self._track(boot_values(self.folder.boots.get(row)))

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

    def enter_numbers(self, boot: Boot, arrival: Arrival, dated: Dated) -> bool:
        """As `enter`, for a whole run of usual readings. For any other it returns False."""
        device, run = arrival.device, arrival.run
        created, times = board_times(run.uptimes, run.sync), dated.times
        is_late = device.past and times[0] < device.past[-1].until_ms
        if (
            isinstance(run.readings, list)
            or boot.row in self._with_segments  # they are written last, so they would overtake
            or is_late
            or not 0 <= min(created) <= max(created) <= LAST_MS
        ):
            return False
        lane = self._lane(device, boot, dated.clock)
        streams = {}
        for number, shape_id in run.shape_ids.items():
            if (stream := lane.streams.get(shape_id)) is None:
                if not is_usual(definition := arrival.definitions.get(shape_id), lane.stamp):
                    return False
                assert definition and definition.shape
                owner = self.folder.segments.owner(boot, definition.shape, stamp_text(lane.stamp))
                stream = lane.streams[shape_id] = Stream(owner, definition, lane.stamp)
            streams[number] = stream
        if lane.span is None:
            self._lanes.append(lane)
        numbers, values = run.readings
        readings = zip(map(streams.__getitem__, numbers), created, times, values, strict=True)
        lane.gather(run.first, readings, (times[0], times[-1]))
        boot.stored += len(times)
        self.journalled += len(times)
        return True

    def add(
        self, device: Device, boot: Boot, shape: Shape, segment: Segment, clock: str | None
    ) -> None:
        """The segment is the ledger's from now on. With no `clock`, it waits for its time."""
        did = self.folder.keys.gateway_did
        self._with_segments.add(boot.row)
        for stamp, part in (
            stamped(did, device, boot, segment, clock) if clock else [(None, segment)]
        ):
            held = self._segments.setdefault((boot.row, shape, stamp), part)
            if held is not part:
                held.extend(part)

    def write(self) -> None:
        pieces = [piece for lane in self._lanes for piece in lane.take()]
        self.rows += self.folder.segments.journal.add_pieces(pieces)
        self.pieces += len(pieces) + len(self._segments)
        self._lanes.clear()
        for (row, shape, stamp), segment in self._segments.items():
            self.folder.segments.append(self._boots[row], shape, stamp, segment)
            self.journalled += len(segment) if stamp else 0
            self.has_waiting |= stamp is None
        self.rows += len(self._segments)
        self._segments.clear()
        self.folder.quarantine.add(self._refused)
        self._refused.clear()
        now = list(map(boot_values, self._boots.values()))
        changes = zip(self._saved.values(), now, strict=True)
        self.folder.boots.save_changes([(old, new) for old, new in changes if old != new])
        self._saved = dict(zip(self._saved, now, strict=True))

    def remember(self) -> None:
        """Once all is written and committed."""
        known = self._recalled.lives
        for boot in self._boots.values():
            known.pop((boot.device, boot.id), None)
        for key, lives in self._lives.items():
            known[key] = [self._saved[boot.row] for boot in lives]

    def dated(self) -> list[tuple[Shape, Stamp, Segment]]:
        """What is gathered and not yet written, if it has its time."""
        return [(shape, stamp, one) for (_, shape, stamp), one in self._segments.items() if stamp]

    def boots(self) -> list[Boot]:
        return list(self._boots.values())

    def _track(self, values: BootValues) -> Boot:
        if (row := values[0]) not in self._boots:
            self._saved[row], self._boots[row] = values, Boot(*values)
        return self._boots[row]

    def _lane(self, device: Device, boot: Boot, clock: str) -> Lane:
        known, lane = self._recalled.lanes.get(boot.row, (None, None))
        if lane is None or known is not device or lane.stamp.clock != clock or clock == "unknown":
            if lane and lane.span:  # a sensor's readings go into the journal in their order
                self.write()
            lane = Lane(_stamp(self.folder.keys.gateway_did, device, boot, clock, device.placing))
            self._recalled.lanes[boot.row] = device, lane
        return lane


def segment_of(verdict: Accepted, first: int, times: list[int]) -> Segment:
    """`first` is its run's first number, and `times` are those of the whole run."""
    numbers = [first + place for place in verdict.places]
    own_times = [times[place] for place in verdict.places]
    return Segment(numbers, verdict.created, own_times, verdict.columns)


def stamped(
    did: str, device: Device, boot: Boot, segment: Segment, clock: str
) -> list[tuple[Stamp, Segment]]:
    parts = _by_placing(device, segment)
    return [(_stamp(did, device, boot, clock, placing), part) for placing, part in parts]


def _stamp(did: str, device: Device, boot: Boot, clock: str, placing: Placing) -> Stamp:
    bounds = None
    if clock == "unknown" and boot.not_before_ms is not None and boot.not_after_ms is not None:
        bounds = (boot.not_before_ms, boot.not_after_ms)
    return Stamp(did, device.name, boot.label, clock, *placing, bounds)


def _by_placing(device: Device, segment: Segment) -> list[tuple[Placing, Segment]]:
    """A reading that comes late belongs where its device was when it was taken."""
    if not device.past or min(segment.times) >= device.past[-1].until_ms:
        return [(device.placing, segment)]
    runs = groupby(range(len(segment)), lambda at: device.placing_at(segment.times[at]))
    return [(placing, segment.pick(list(places))) for placing, places in runs]
