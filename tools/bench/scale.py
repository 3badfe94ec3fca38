"""Lookup by address, a sensor's last hour, and start-up: at ten million readings beside one."""

import random
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path
from statistics import median

from grainwire.ingest.verification import decimal_text
from grainwire.store.filter import Filter
from grainwire.store.readings.segment import Segment
from grainwire.store.sqlite.folder import DataFolder
from grainwire.store.sqlite.journal import JOURNAL_READINGS
from processes import free_port, running, start_gateway

from . import Figure, _workloads, report_sized
from ._site import Site

_TARGET = 2
_FLEET = _workloads.fleet(25, 4)  # at a million, each sensor has more than an hour's readings
_HOUR_MS = 3_600_000
_LOOKUPS = 300

Task = Callable[[], object]


def _grow(path: Path, readings: int) -> None:
    """Continue each sensor at one reading a second, filed as the gateway files them."""
    chance = random.Random(0)
    with DataFolder(path) as folder:
        sensors = list(
            folder.segments.load(
                "segments", "s.id IN (SELECT min(id) FROM segments GROUP BY shape)"
            )
        )
        boots = {boot.row: boot for boot in folder.boots.all()}
        each = -(-JOURNAL_READINGS // len(sensors))
        rounds = list(_FLEET.rounds(4 * each * len(sensors)))
        texts = [decimal_text(rows[0][0], 2) for _, rows in rounds]
        now_ms = max(boot.last_ms or 0 for boot in boots.values())
        while sum(boot.stored for boot in boots.values()) < readings:
            times = [now_ms + 1000 * step + chance.randint(-2, 2) for step in range(1, each + 1)]
            now_ms = times[-1]
            with folder.database.transaction():
                for sensor in sensors:
                    boot, at = boots[sensor.boot], chance.randrange(3 * each)
                    numbers = list(range(boot.next_seq, boot.next_seq + each))
                    segment = Segment(numbers, times, times, [texts[at : at + each]])
                    folder.segments.append(boot, sensor.shape, sensor.stamp, segment)
                    boot.next_seq = boot.stored = boot.stored + each
                    boot.last_ms = now_ms
                    folder.boots.save(boot)
                folder.segments.compact()


def _lookups(folder: DataFolder) -> list[Task]:
    """Of boards' grains and upgraded ones, from any time."""
    chance = random.Random(0)
    last = folder.database.one("SELECT max(id) FROM segments")

    def lookup(stored_grain: bytes) -> Task:
        digest = sha256(stored_grain).digest()
        assert folder.readings.grain(digest) == stored_grain
        return lambda: folder.readings.grain(digest)

    tasks: list[Task] = []
    for _ in range(_LOOKUPS // 2):
        (stored,) = folder.segments.load("segments", "s.id = ?", chance.randint(1, last))
        one = stored.segment.pick([chance.randrange(len(stored.segment))])
        assert stored.stamp
        tasks += map(lookup, one.originals(stored.shape) + one.upgraded(stored.shape, stored.stamp))
    return tasks


def _last_hours(span_ms: int, folder: DataFolder) -> list[Task]:
    since_ms = max(boot.last_ms or 0 for boot in folder.boots.all()) - span_ms

    def last_hour(device: str) -> Task:
        wanted = Filter(device=device, observer_id="temperature-1", since_ms=since_ms)
        return lambda: list(folder.readings.query(wanted))

    return [last_hour(device.name) for device in folder.devices.all()]


def _starts(folder: DataFolder) -> list[Task]:
    def start() -> float:
        started = time.perf_counter()
        with running(start_gateway(folder.path, "--listen", f"127.0.0.1:{free_port()}")):
            return time.perf_counter() - started

    return [start] * 7


def _milliseconds(task: Task) -> float:
    """A task that returns a number has timed itself."""
    started = time.perf_counter()
    result = task()
    return 1000 * (result if isinstance(result, float) else time.perf_counter() - started)


def _compare(small: Path, large: Path, span_ms: int) -> Iterator[Figure]:
    with DataFolder(small) as first, DataFolder(large) as second:
        for name, tasks in (
            ("Lookup by address", _lookups),
            ("A sensor's last hour", partial(_last_hours, span_ms)),
            ("`grainwire run` until ready", _starts),
        ):
            pairs = zip(tasks(first), tasks(second), strict=True)  # in turns, under the same load
            times = [(_milliseconds(one), _milliseconds(other)) for one, other in pairs]
            before, after = map(median, zip(*times, strict=True))
            value = f"{before:.2f} ms, then {after:.2f} ms: {after / before:.2f} times"
            yield Figure(name, value, str(_TARGET), after <= _TARGET * before)


def _build(small: Path, large: Path, readings: int) -> None:
    Site(small, _FLEET).close()
    _grow(small, readings)
    shutil.copytree(small, large)
    _grow(large, 10 * readings)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    readings = round(1_000_000 * size)
    _build(scratch / "small", scratch / "large", readings)
    yield Figure("Readings", f"{readings:,}, then {10 * readings:,}")
    span_ms = round(_HOUR_MS * min(1, size))  # a smaller store has no whole hour
    yield from _compare(scratch / "small", scratch / "large", span_ms)


def main() -> int:
    return report_sized(measure, __doc__)
