"""Readings from a file. They are gathered on disk, then filed in segments as a board's are."""

import json
import os
import time
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..ingest.verification import check_grain
from ..oms import canonical
from ..oms.errors import GrainError, GrainwireError, brief
from ..oms.grain import PROFILES, encode
from ..oms.shape import Shape, split
from ..oms.upgrade import Stamp
from ..service.control import live_state
from ..store.devices import IMPORTED, check_name
from ..store.readings.segment import Segment
from ..store.readings.sensor import number, sensor_of, slots
from ..store.readings.tally import HOUR_MS
from ..store.sqlite.folder import DataFolder
from ..store.sqlite.readings import JOURNAL_READINGS
from ..store.sqlite.sorter import Sorter
from ..store.storage import Storage
from ..times import DAY_MS, now_ms
from .choices import Notes

Item = tuple[int, str]  # a time, and the value: a list in JSON where the shape has several

_READ_AT_ONCE = 50_000
DEFAULT_DEVICE = "imported"
TAG = "imported"
_MAX_SENSORS = 10_000
_READINGS_A_COMMIT = 8192
_PAUSE_S, _PAUSE_FOR_A_GATEWAY_S = 0.005, 0.11
_SAMPLE_MS = 1_577_836_800_000


class StoredAlready:
    """Which of a file's readings of one sensor the store has already."""

    def __init__(self, folder: Storage, device: str, shape: Shape, notes: Notes) -> None:
        self._series, self._shape, self._notes = folder.raw_series, shape, notes
        self._slots = slots(shape)
        # In any unit, since one copy of a file may name it and another not.
        sensors = [*folder.raw_series.sensors(device, shape.observer_id), sensor_of(device, shape)]
        self._sensors = list({sensor.key: sensor for sensor in sensors}.values())
        # Of what retention has removed, only a count for each hour is left.
        self._removed: dict[int, int] = {}
        for rollup in folder.segments.rollups(device, shape.observer_id):
            hour = rollup["hour"] // HOUR_MS
            self._removed[hour] = max(self._removed.get(hour, 0), rollup["count"])

    def lacking(self, items: list[Item]) -> list[Item]:
        """`items` are in the order of their times."""
        since, until = items[0][0], items[-1][0] + 1
        plain = self._slots == {"": 0} and self._shape.width == 1
        numbers = [number(text) for _, text in items] if plain else [None]
        held: Counter[tuple[int, object]] = Counter()
        if None in numbers:
            keys = [self._key(text) for _, text in items]
            for sensor in self._sensors:
                found = self._series.readings(sensor, since, until)
                held.update((reading.time_ms, _key(reading.texts)) for reading in found)
        elif until - since > 1 and self._count(since, until) > _READ_AT_ONCE:
            # A few readings that are spread over a board's many.
            middle = bisect_left(items, ((since + until) // 2, ""))
            return self.lacking(items[:middle]) + self.lacking(items[middle:])
        else:
            keys = list(numbers)
            for sensor in self._sensors:
                held.update(self._series.samples(sensor, "", since, until))
        return self._without(items, keys, held) if held or self._removed else items

    def _without(
        self, items: list[Item], keys: list[object], held: Counter[tuple[int, object]]
    ) -> list[Item]:
        new = []
        for item, key in zip(items, keys, strict=True):
            if held[item[0], key]:
                held[item[0], key] -= 1
            elif self._removed.get(item[0] // HOUR_MS):
                self._removed[item[0] // HOUR_MS] -= 1
                self._notes.count("readings left out of hours that retention has summarised")
            else:
                new.append(item)
        others = {time for (time, _), count in held.items() if count}
        self._notes.count(
            "readings added beside another value for the same time (another logger needs its own"
            " --device)",
            sum(time in others for time, _ in new),
        )
        return new

    def _count(self, since: int, until: int) -> int:
        found = (self._series.statistics(sensor, "", since, until) for sensor in self._sensors)
        return sum(statistics.size for statistics in found if statistics)

    def _key(self, text: str) -> object:
        values = [text] if self._shape.width == 1 else json.loads(text)
        return _key({channel: values[slot] for channel, slot in self._slots.items()})


def _key(texts: Mapping[str, str]) -> object:
    """21.50 is 21.5. Text in the context describes a reading, and does not tell it from another."""
    numbers = ((channel, text, number(text)) for channel, text in texts.items())
    return frozenset(
        (channel, text if value is None else value)
        for channel, text, value in numbers
        if value is not None or not channel
    )


class History:
    def __init__(self, folder: DataFolder, device: str | None, notes: Notes) -> None:
        """A `device` takes the place of any that the file names."""
        self.size = self.added = self.known = 0
        self._folder, self._device, self._notes = folder, device, notes
        self._pause_s = _PAUSE_FOR_A_GATEWAY_S if live_state(folder.path) else _PAUSE_S
        self._gathered = Sorter()
        self._pending: list[tuple[int, int, str]] = []
        self._sensors: list[tuple[str, Shape]] = []
        self._room: list[int] = []  # in bytes, for each sensor's values
        self._ids: dict[tuple[object, ...], int] = {}
        self._boots: dict[str, tuple[int, Stamp]] = {}

    def close(self) -> None:
        self._gathered.close()

    def sensor(self, device: str | None, fields: dict[str, Any]) -> int:
        """`fields` are a reading's, with an empty text for each value."""
        name = self._device or device or DEFAULT_DEVICE
        check_name(name)
        if len(self._sensors) >= _MAX_SENSORS:
            raise GrainwireError(f"a file may have {_MAX_SENSORS} sensors, and this has more")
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
        if len(self._pending) >= _READINGS_A_COMMIT:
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
        if not all(self.fits(self._ids[key], text) for text in (*values, "".join(values))):
            raise GrainwireError("its values do not fit a reading of 512 bytes")
        self.add([(self._ids[key], time_ms, values[0] if len(values) == 1 else json.dumps(values))])

    def holds(self, address: str) -> bool:
        is_address = len(address) == 64 and not address.strip("0123456789abcdef")
        return is_address and self._folder.queries.grain(address) is not None

    def file(self, progress: Callable[[int], None], *, pretend: bool = False) -> None:
        """In small commits, so that a gateway can run on. After a cut, a new import ends it."""
        folder = self._folder
        self._gathered.add_all(self._pending)
        for sensor, rows in groupby(self._gathered.rows(), itemgetter(0)):
            name, shape = self._sensors[sensor]
            held = StoredAlready(folder, name, shape, self._notes)
            for items in _commits(rows):
                with folder.database.snapshot() if pretend else self._turn():
                    new = held.lacking(items)
                    if new and not pretend:
                        self._append(name, shape, new)
                self.added += len(new)
                self.known += len(items) - len(new)
                self._remark(items)
                progress(len(items))
                if self._boots and folder.segments.journal_size() >= JOURNAL_READINGS:
                    self._compact()
        if self._boots:
            self._compact()

    def _compact(self) -> None:
        with self._turn():
            self._folder.segments.compact()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A transaction, and then a pause, since a waiting writer looks only now and then."""
        with self._folder.database.transaction():
            start = time.monotonic()
            yield
        time.sleep(min(time.monotonic() - start, self._pause_s))

    def summary(self) -> Iterator[str]:
        units = ((n, s.observer_id, s.payload.get("ctx", {}).get("unit")) for n, s in self._sensors)
        for name, sensors in groupby(sorted(set(units), key=repr), itemgetter(0)):
            names = [brief(o) + (f" in {u}" if u and u not in o else "") for _, o, u in sensors]
            more = f" and {len(names) - 12} more" if len(names) > 12 else ""
            yield f"device {name} has {', '.join(names[:12])}{more}"

    def _remark(self, items: list[Item]) -> None:
        repeats = len(items) - len(Counter(items))
        self._notes.count("readings that equal another in the file, and count too", repeats)
        if items[-1][0] > (soon := now_ms() + DAY_MS):
            self._notes.count("readings dated in the future", sum(t > soon for t, _ in items))

    def _append(self, name: str, shape: Shape, items: list[Item]) -> None:
        folder = self._folder
        if name not in self._boots:
            self._boots[name] = self._begin(name)
        row, stamp = self._boots[name]
        boot = folder.boots.get(row)
        times, texts = [time for time, _ in items], [text for _, text in items]
        columns = [texts]
        if shape.width != 1:
            columns = [list(column) for column in zip(*map(json.loads, texts), strict=True)]
        numbers = list(range(boot.next_seq, boot.next_seq + len(items)))
        folder.segments.append(boot, shape, stamp, Segment(numbers, times, list(times), columns))
        boot.next_seq += len(items)
        boot.stored += len(items)
        boot.last_ms, boot.clock = max(boot.last_ms or 0, times[-1]), stamp.clock
        folder.boots.save(boot)

    def _begin(self, name: str) -> tuple[int, Stamp]:
        """Each import is a boot of its own. It has the place of an enrolled device of that name."""
        folder = self._folder
        device = folder.devices.for_files(name, now_ms())
        boot = folder.boots.begin(device.id, IMPORTED + os.urandom(4), 1)
        like = folder.devices.find(name) or device
        facts = (like.place, like.pose, like.pose_frame, tuple(dict.fromkeys((*like.tags, TAG))))
        return boot.row, Stamp(folder.keys.gateway_did, name, boot.label, "estimated", *facts)


def _commits(rows: Iterable[tuple[int, int, str]]) -> Iterator[list[Item]]:
    """Readings of one time stay together, since they are counted against the store's."""
    items: list[Item] = []
    for _, time_ms, text in rows:
        if len(items) >= _READINGS_A_COMMIT and time_ms != items[-1][0]:
            yield items
            items = []
        items.append((time_ms, text))
    yield items
