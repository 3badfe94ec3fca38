"""Daily statistics of a year of 50 sensors, from summaries, beside the same from a plain table."""

import math
import os
import random
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from grainwire import Store, encode
from grainwire.oms.shape import split
from grainwire.oms.upgrade import Stamp
from grainwire.provision.enrol import new_device
from grainwire.store.readings.segment import PREFIX, Segment
from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import DAY_MS, parse_time

from . import Figure, report_sized

_START_MS = parse_time("2025-01-01")
_STEP_MS = 300_000
_SEGMENT = 1024
_KINDS = {"level": 50, "counter": 5, "state": 5, "angle": 5}
_BY_DAY = (
    "SELECT sensor, time / 86400000, count(*), min(value), avg(value), max(value) FROM readings"
    " GROUP BY 1, 2"
)


def _texts(kind: str, count: int, chance: random.Random) -> list[str]:
    values: dict[str, Callable[[int], object]] = {
        "level": lambda n: round(20 + 5 * math.sin(n / 46) + chance.random(), 2),
        "counter": lambda n: n % 20_000 * 3 + chance.randrange(3),
        "state": lambda n: int(n % 37 < 3),
        "angle": lambda _: chance.randrange(-40, 40) % 360,
    }
    return [str(values[kind](n)) for n in range(count)]


def _fill(data: Path, table: sqlite3.Connection, count: int) -> None:
    """Their addresses are random bytes, which statistics only pass on."""
    chance = random.Random(0)
    times = list(range(_START_MS, _START_MS + count * _STEP_MS, _STEP_MS))
    table.execute("CREATE TABLE readings (sensor, time, value, PRIMARY KEY (sensor, time))")
    with DataFolder(data) as folder, folder.database.transaction():
        folder.devices.add(device := new_device("house", "usb"))
        boot = folder.boots.begin(device.id, os.urandom(8), 1)
        stamp = Stamp(folder.keys.gateway_did, "house", boot.label, "synced")
        for kind, number in ((kind, n) for kind, many in _KINDS.items() for n in range(many)):
            fields = {"type": "observation", "observer_id": f"{kind}-{number}", "object": "0"}
            more = {"observer_type": kind, "structural_tags": [f"kind:{kind}"]}
            shape = split(encode(fields | more | {"created_at": _START_MS}))[0]
            folder.segments.append(boot, shape, stamp, Segment([0], times[:1], times[:1], [["0"]]))
            owner = folder.database.all("SELECT shape, boot, stamp FROM journal")[-1]
            texts = _texts(kind, count, chance)
            for at in range(1, count, _SEGMENT):
                part = times[at : at + _SEGMENT]
                prefixes = os.urandom(2 * PREFIX * len(part))
                column = texts[at : at + _SEGMENT]
                folder.segments.sealer.seal(owner, Segment(part, part, part, [column], prefixes))
            if kind == "level":
                rows = zip([number] * count, times, map(float, texts), strict=True)
                table.executemany("INSERT INTO readings VALUES (?, ?, ?)", rows)


def _seconds(work: Callable[[], object]) -> float:
    taken = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        taken.append(time.perf_counter() - start)
    return sorted(taken)[1]


def measure(scratch: Path, size: float) -> Iterator[Figure]:
    with closing(sqlite3.connect(scratch / "plain.db")) as table:
        _fill(scratch / "data", table, round(365 * size * DAY_MS / _STEP_MS))
        peer = _seconds(lambda: table.execute(_BY_DAY).fetchall())
    with Store(scratch / "data") as store:
        daily = partial(store.stats, every="1d", timezone="Europe/Berlin")
        taken = _seconds(partial(daily, type="level"))
        figure = f"{taken:.2f} s, {taken / peer:.2f} of a plain table's"
        yield Figure("50 levels by day, a reading in 5 minutes", figure, "1 s", taken < 1)
        for kind in list(_KINDS)[1:]:
            taken = _seconds(partial(daily, observer_type=kind)) / _KINDS[kind]
            yield Figure(f"Each {kind}", f"{taken * 1000:.0f} ms")


def main() -> int:
    return report_sized(measure, __doc__)
