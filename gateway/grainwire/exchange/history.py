"""Readings from a file. They are gathered on disk, then filed in segments as a board's are."""

import json
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from ..ingest.verification import check_grain
from ..oms import canonical
from ..oms.errors import GrainError, GrainwireError, brief
from ..oms.grain import PROFILES, encode
from ..oms.shape import Shape, split
from ..oms.upgrade import Stamp
from ..store.devices import IMPORTED, Device, check_name
from ..store.readings.kinds import KIND_TAG, VALID_TAG, Valid
from ..store.readings.segment import Segment
from ..store.readings.sensor import Sensor, sensor_of, slots
from ..store.sqlite.folder import DataFolder
from ..store.sqlite.journal import JOURNAL_READINGS
from ..store.sqlite.sorter import Sorter
from ..times import format_time, now_ms
from .choices import Notes
from .stored import Item, StoredAlready
from .turns import READINGS_A_COMMIT, Turns
from .units import name_and_unit, same_unit

DEFAULT_DEVICE = "imported"
TAG = "imported"
CLOCK = "estimated"
MAX_SENSORS = 10_000
_SAMPLE_MS = 1_577_836_800_000
_DESCRIPTION = ("observer_id", "observer_type", "subject", "namespace", "frame_id")
_AHEAD_MS = 600_000  # a logger's clock may be this fast, and no zone is nearer to UTC
_IF_PILED = (
    "--by tells sensors apart, --time-column adds a finer time, and --timezone parts the hour that"
    " clocks repeat"
)
_FIRST_RELEASE = "imported_by_0.1"  # a setting: the ids of the devices that had files then


def latest_ms() -> int:
    """A reading after this would pass for its sensor's newest until its time came."""
    return now_ms() + _AHEAD_MS


def declaring(kind: str, valid: Valid | None) -> list[str]:
    return [f"{tag}{what}" for tag, what in ((KIND_TAG, kind), (VALID_TAG, valid)) if what]


class History:
    def __init__(
        self, folder: DataFolder, device: str | None, notes: Notes, if_piled: str = _IF_PILED
    ) -> None:
        """A `device` takes the place of any that the file names."""
        self.size = self.added = self.known = 0
        self._folder, self._device, self._notes = folder, device, notes
        self._turns = Turns(folder)
        devices = folder.devices.all()
        self._renamed = {old: device.name for device in devices for old in device.names}
        self._renamed |= {device.name: device.name for device in devices}
        self._gathered = Sorter()
        self._pending: list[tuple[int, int, str]] = []
        self._sensors: list[tuple[str, Shape]] = []
        self._of_the_host: set[int] = set()  # sensors that our export gave no device
        self._known: dict[str, dict[Sensor, tuple[str, str]]] = {}
        self._joined: dict[Sensor, str] = {}  # each one's unit in the file
        self._if_piled = if_piled
        self._piled = ""  # the first sensor and time with different values
        self._room: list[int] = []  # in bytes, for each sensor's values
        self._ids: dict[tuple[object, ...], int] = {}
        self._boots: dict[str, tuple[int, Device]] = {}

    def close(self) -> None:
        self._gathered.close()

    def sensor(self, device: str | None, fields: dict[str, Any], *, loosely: bool = False) -> int:
        """`fields` are a reading's, with an empty text for each value.

        `loosely` lets `Temp (°C)` join a sensor `temp` that the store has.
        """
        name = self._device or self._renamed.get(device or "", device) or DEFAULT_DEVICE
        check_name(name)
        if len(self._sensors) >= MAX_SENSORS:
            raise GrainwireError(f"a file may have {MAX_SENSORS} sensors, and this has more")
        fields = self._as_known(name, fields, loosely)
        usual = {"type": "observation", "relation": "mg:perceives", "confidence": 1.0}
        usual |= {"namespace": "shared", "created_at": _SAMPLE_MS}
        try:
            check_grain(sample := encode(usual | fields, profile="lightweight"))
        except GrainError as error:
            what = brief(fields.get("observer_id"))
            raise GrainwireError(f"{what} cannot be a sensor: {error.reason}") from None
        shape = split(sample)[0]
        self._sensors.append((name, shape))
        self._room.append(PROFILES["lightweight"].max_bytes - len(shape.sample) - 2 * shape.width)
        return len(self._sensors) - 1

    def _as_known(self, device: str, fields: dict[str, Any], loosely: bool) -> dict[str, Any]:
        """History for a sensor that the store has takes that sensor's description."""
        name, context = fields["observer_id"], fields.get("context", {})
        unit, bare = context.get("unit", ""), name_and_unit(name)[0].casefold()
        namesakes = {}  # each with its unit
        for sensor, (own, named) in self._sensors_of(device).items():
            alike = loosely and own.casefold() == bare and "" in sensor.channels
            if sensor.observer_id == name or alike and (unit or not named):
                namesakes[sensor] = sensor.unit or self._joined.get(sensor) or named
        ranked = sorted(
            namesakes, key=lambda s: (s.observer_id != name, s.unit != unit, not s.unit)
        )
        known = next((one for one in ranked if _may_be_one(namesakes[one], unit)), None)
        if known is None:
            for other in ranked[:1]:
                what = f"{brief(other.observer_id)} in {other.unit or 'no unit'}"
                self._notes.add(f"kept {brief(name)} in {unit} apart from the store's {what}")
            return fields
        self._joined[known] = unit or self._joined.get(known, "")
        if (known.observer_id, known.unit) != (name, unit):
            what = f"{brief(known.observer_id)} in {known.unit or 'no unit'}"
            self._notes.add(f"{brief(name)} in {unit or 'no unit'} joined the store's {what}")
        described = {n: getattr(known, n) for n in _DESCRIPTION} | {
            "structural_tags": declaring(known.kind, known.valid),
            "context": {
                k: v for k, v in (context | {"unit": known.unit}).items() if v or k != "unit"
            },
        }
        return {n: v for n, v in (fields | described).items() if v or n not in described}

    def _sensors_of(self, device: str) -> dict[Sensor, tuple[str, str]]:
        """What the store had before this file, each with the name and unit in its own name."""
        if device not in self._known:
            sensors = self._folder.raw_series.sensors(device)
            names = {sensor.observer_id for sensor in sensors}
            self._known[device] = {one: name_and_unit(one.observer_id, names) for one in sensors}
        return self._known[device]

    def has_first_release(self) -> bool:
        """Whether version 0.1 imported a file for this device."""
        name, ids = self._device or DEFAULT_DEVICE, self._first_release().split()
        return any(d.name == name and d.id.hex() in ids for d in self._folder.devices.all())

    def _first_release(self) -> str:
        noted: str | None = self._folder.database.setting(_FIRST_RELEASE)
        devices = self._folder.devices.all()
        ids = (device.id.hex() for device in devices if device.imported and not device.is_copy)
        return " ".join(ids) if noted is None else noted

    def held_as(self, sensor: int, names: list[str], items: list[Item]) -> Counter[Item]:
        """Those of a sensor's readings that the store has under one of these names.

        Under another name than its own, a different value at one of their times shows that this
        is another sensor, whose equal values are chance.
        """
        if not items:
            return Counter()
        device, shape = self._sensors[sensor]
        for name in dict.fromkeys(names):
            if sensors := [s for s in self._sensors_of(device) if s.observer_id == name]:
                stored = StoredAlready(self._folder, sensors, {"": 0}, 1)
                with self._folder.database.snapshot():
                    held = Counter(items) - Counter(stored.lacking(items))
                if held and (name == shape.observer_id or not stored.beside):
                    self.known += held.total()
                    self._notes.add(f"left those that an earlier version imported as {brief(name)}")
                    return held
        return Counter()

    def fits(self, sensor: int, text: str) -> bool:
        if text.isascii():
            return len(text) <= self._room[sensor]
        try:
            canonical.check_text(text)
        except GrainError:
            return False
        return len(text.encode()) <= self._room[sensor]

    def add(self, readings: list[tuple[int, int, str]]) -> None:
        """Of sensors with one value: each is the sensor, the time, and a text that `fits`."""
        self._pending += readings
        self.size += len(readings)
        if len(self._pending) >= READINGS_A_COMMIT:
            self._gathered.add_all(self._pending)
            self._pending = []

    def add_one(self, device: str | None, fields: dict[str, Any], time_ms: int) -> None:
        """A reading of any shape."""
        fields, context = dict(fields), dict(sorted(fields.get("context", {}).items()))
        slots = [(context, name) for name in context if name != "unit"]
        slots += [(fields, name) for name in ("object", "sync_group") if name in fields]
        values = [unicodedata.normalize("NFC", holder[name]) for holder, name in slots]
        for holder, name in slots:
            holder[name] = ""
        fields |= {"context": context} if context else {}
        if (key := (device, repr(fields))) not in self._ids:
            self._ids[key] = self.sensor(device, fields)
            self._of_the_host |= set() if device else {self._ids[key]}
        if not all(self.fits(self._ids[key], text) for text in (*values, "".join(values))):
            raise GrainwireError("its values do not fit a reading of 512 bytes")
        self.add([(self._ids[key], time_ms, values[0] if len(values) == 1 else json.dumps(values))])

    def has_channel(self, device: str, observer_id: str, channel: str) -> bool:
        sensors = self._sensors_of(self._device or self._renamed.get(device, device))
        return any(one.observer_id == observer_id and channel in one.channels for one in sensors)

    def holds(self, address: str) -> bool:
        is_address = len(address) == 64 and not address.strip("0123456789abcdef")
        return is_address and self._folder.queries.grain(address) is not None

    def file(self, progress: Callable[[int], None], *, pretend: bool = False) -> None:
        """In small commits, so that a gateway can run on. After a cut, a new import ends it."""
        folder = self._folder
        self._gathered.add_all(self._pending)
        for sensor, rows in groupby(self._gathered.rows(), itemgetter(0)):
            name, shape = self._sensors[sensor]
            held = StoredAlready(folder, self._stored_as(sensor), slots(shape), shape.width)
            for items in _commits(rows):
                with folder.database.snapshot() if pretend else self._turns.take():
                    new = held.lacking(items)
                    if new and not pretend:
                        self._append(name, shape, new)
                self.added += len(new)
                self.known += len(items) - len(new)
                self._remark(shape, items)
                progress(len(items))
                if self._boots and folder.segments.journal_size() >= JOURNAL_READINGS:
                    self._compact()
            self._notes.count(
                "readings left out of hours that retention has summarised", held.summarised
            )
            self._notes.count(
                "readings added beside another value for the same time (another logger needs its"
                " own --device)",
                held.beside,
            )
        if self._boots:
            self._compact()

    def _stored_as(self, sensor: int) -> list[Sensor]:
        """With or without its unit, since one copy of a file may name it and another not."""
        name, shape = self._sensors[sensor]
        own = sensor_of(name, shape)
        devices = (name, None) if sensor in self._of_the_host else (name,)
        found = self._folder.raw_series.sensors(None if None in devices else name, own.observer_id)
        alike = (s for s in found if s.device in devices and _may_be_one(s.unit, own.unit))
        return list({each.key: each for each in (*alike, own)}.values())

    def _compact(self) -> None:
        with self._turns.take():
            self._folder.segments.compact()

    def summary(self) -> Iterator[str]:
        units = ((n, s.observer_id, s.payload.get("ctx", {}).get("unit")) for n, s in self._sensors)
        for name, sensors in groupby(sorted(set(units), key=repr), itemgetter(0)):
            names = [brief(o) + (f" in {u}" if u and u not in o else "") for _, o, u in sensors]
            more = f" and {len(names) - 12} more" if len(names) > 12 else ""
            yield f"device {name} has {', '.join(names[:12])}{more}"

    def _remark(self, shape: Shape, items: list[Item]) -> None:
        different = set(items)
        self._notes.count(
            "readings that equal another in the file, and count too", len(items) - len(different)
        )
        if piled := len(different) - len(dict(items)):
            self._piled = self._piled or next(
                f"{brief(shape.observer_id)} at {format_time(one[0])}"
                for one, other in pairwise(items)
                if one[0] == other[0] and one != other
            )
            self._notes.count(
                f"readings that share their time with a different one, as of {self._piled}"
                f" ({self._if_piled})",
                piled,
            )
        if items[-1][0] > (soon := latest_ms()):
            self._notes.count("readings dated in the future", sum(t > soon for t, _ in items))

    def _append(self, name: str, shape: Shape, items: list[Item]) -> None:
        folder = self._folder
        if name not in self._boots:
            self._boots[name] = self._begin(name)
        row, like = self._boots[name]
        boot = folder.boots.get(row)
        moves = groupby(items, lambda item: like.placing_at(item[0]))
        for placing, part in moves if like.past else [(like.placing, iter(items))]:
            times, texts = map(list, zip(*part, strict=True))
            columns = [texts]
            if shape.width != 1:
                columns = [list(column) for column in zip(*map(json.loads, texts), strict=True)]
            facts = placing._replace(tags=tuple(dict.fromkeys((*placing.tags, TAG))))
            stamp = Stamp(folder.keys.gateway_did, name, boot.label, CLOCK, *facts)
            numbers = list(range(boot.next_seq, boot.next_seq + len(times)))
            segment = Segment(numbers, times, list(times), columns)
            folder.segments.append(boot, shape, stamp, segment)
            boot.next_seq += len(times)
        boot.stored += len(items)
        boot.last_ms, boot.clock = max(boot.last_ms or 0, items[-1][0]), CLOCK
        folder.boots.save(boot)

    def _begin(self, name: str) -> tuple[int, Device]:
        """Each import is a boot of its own. It is placed as the board of that name was then."""
        folder = self._folder
        folder.database.set(_FIRST_RELEASE, self._first_release())
        device = folder.devices.for_files(name, now_ms())
        boot = folder.boots.begin(device.id, IMPORTED + os.urandom(4), 1)
        boards = [one for one in folder.devices.all() if one.name == name and not one.imported]
        return boot.row, folder.devices.find(name) or (boards or [device])[-1]


def _may_be_one(unit: str, other: str) -> bool:
    return not (unit and other) or same_unit(unit, other)


def _commits(rows: Iterable[tuple[int, int, str]]) -> Iterator[list[Item]]:
    """Readings of one time stay together, since they are counted against the store's."""
    items: list[Item] = []
    for _, time_ms, text in rows:
        if len(items) >= READINGS_A_COMMIT and time_ms != items[-1][0]:
            yield items
            items = []
        items.append((time_ms, text))
    yield items
