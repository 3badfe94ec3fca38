"""Gateways' stores for the fleet benchmark, built straight from segments."""

import os
import random
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from grainwire import encode
from grainwire.oms.shape import split
from grainwire.oms.upgrade import Stamp
from grainwire.store.devices import Device
from grainwire.store.readings.segment import Segment
from grainwire.store.sqlite.folder import DataFolder

START_MS = 1_769_900_400_000  # an hour before a month ends, so that each share has two
BOARDS = 10
SENSORS = ("temperature", "humidity")
_SEGMENT = 1024


def build(path: Path, name: str, readings: int) -> None:
    """Each sensor is read once a second, and wanders."""
    each = readings // (BOARDS * len(SENSORS))
    with DataFolder(path) as folder, folder.database.transaction():
        for number in range(BOARDS):
            folder.devices.add(device := Device(os.urandom(8), f"{name}-{number}", "usb"))
            boot = folder.boots.begin(device.id, os.urandom(8), 1)
            stamp = Stamp(folder.keys.gateway_did, device.name, boot.label, "synced")
            for place, sensor in enumerate(SENSORS):
                shape = split(_sample(sensor))[0]
                for segment in _segments(f"{device.name} {sensor}", place, each):
                    folder.segments.append(boot, shape, stamp, segment)
            boot.next_seq = boot.stored = each * len(SENSORS)
            folder.boots.save(boot)
            folder.segments.compact()


def as_rows(path: Path) -> bytes:
    """The same readings, as the text that COPY takes: time, device, sensor, number and value."""
    lines = []
    with DataFolder(path) as folder:
        for _, _, shape, stamp, segment in folder.segments.load("segments", "1"):
            assert stamp
            line = f"%d\t{stamp.device}\t{shape.observer_id}\t%d\t%s\n".__mod__
            rows = zip(segment.times, segment.sequences, segment.columns[0], strict=True)
            lines.append("".join(map(line, rows)))
    return "".join(lines).encode()


def _sample(sensor: str) -> bytes:
    names = {"subject": sensor, "observer_id": sensor, "observer_type": sensor}
    claim = {"relation": "mg:perceives", "object": "0", "confidence": 1.0, "namespace": "shared"}
    return encode({"type": "observation", "created_at": START_MS, **names, **claim})


def _segments(seed: str, place: int, count: int) -> Iterator[Segment]:
    chance = random.Random(seed)
    values = list(accumulate(chance.choices(range(-3, 4), k=count), initial=2000))
    jitter = chance.choices(range(4), k=count)
    for start in range(0, count, _SEGMENT):
        numbers = range(start, min(count, start + _SEGMENT))
        times = [START_MS + 1000 * n + jitter[n] for n in numbers]
        texts = [f"{values[n] / 100:.2f}" for n in numbers]
        yield Segment([len(SENSORS) * n + place for n in numbers], times, times, [texts])
