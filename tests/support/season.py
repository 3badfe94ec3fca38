"""Readings at any times, put straight into a store as a board's would be."""

import json
import os

from grainwire import encode
from grainwire.ingest.ledger import Ledger
from grainwire.oms.shape import split
from grainwire.provision.enrol import new_device
from grainwire.store.readings.segment import Segment
from grainwire.times import parse_time

from .commands import succeed

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
MARCH = parse_time("2026-03-27")  # Berlin's clocks go forward on the 29th


class Plot:
    """A device and its present boot."""

    def __init__(self, folder, name, **facts):
        self.folder = folder
        folder.devices.add(device := new_device(name, "usb", **facts))
        self.id = device.id
        self.restart()

    def restart(self):
        self._boot = os.urandom(8)

    def record(self, sensor, readings, of="temperature", unit="°C", tags=(), seal=False, **more):
        """Each reading is a time and a value, which for channels is a dict."""
        readings = list(readings)
        first = readings[0][1]
        channels = sorted(first) if isinstance(first, dict) else []
        fields = {"type": "observation", "observer_id": sensor, "observer_type": of, **more}
        context = dict.fromkeys(channels, "0") | ({"unit": unit} if unit else {})
        fields |= {"context": context or None, "object": None if channels else "0"}
        fields |= {"subject": sensor, "structural_tags": list(tags) or None, "created_at": MARCH}
        shape = split(encode({k: v for k, v in fields.items() if v is not None}))[0]
        columns = [[str(v[c] if c else v) for _, v in readings] for c in channels or [""]]
        times, folder = [time for time, _ in readings], self.folder
        with folder.database.transaction():
            ledger = Ledger(folder)
            boot = ledger.lives(self.id, self._boot)[-1]
            numbers = list(range(boot.next_seq, boot.next_seq + len(times)))
            segment = Segment(numbers, times, list(times), columns)
            ledger.add(folder.devices.with_id(self.id), boot, shape, segment, "synced")
            boot.next_seq, boot.stored = boot.next_seq + len(times), boot.stored + len(times)
            boot.last_ms = boot.seen_ms = max(boot.last_ms or 0, *times)
            ledger.write()
            if seal:
                folder.segments.compact()


def each(step_ms, values, start=MARCH):
    return [(start + at * step_ms, value) for at, value in enumerate(values)]


def stats(data, *options):
    lines = succeed(data, "stats", "--format", "jsonl", *options).splitlines()
    return list(map(json.loads, lines))


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]
