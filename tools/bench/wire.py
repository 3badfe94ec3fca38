"""Bytes a reading in the spool and on the wire, after an outage, beside the whole grains."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import grainlet
from grainwire.links import topics
from grainwire.store.filter import Filter

from . import Figure, _workloads, report_sized, skipped
from ._site import Site
from ._workloads import Workload

_TARGET = 24
_EPOCH_2020_MS = 1_577_836_800_000


def _published(topic: str, payloads: list[bytes]) -> int:
    lengths = [2 + len(topic) + len(payload) for payload in payloads]
    return sum(length + 2 + (length > 127) for length in lengths)


def _encoded(workload: Workload, readings: int, start_ms: int) -> Counter[bytes]:
    """What the plain encoder makes of the same values, at the same times."""
    shapes = [grainlet.Observation(f"{k.name}-1", k.name, **k.keywords()) for k in workload.kinds]
    buffer = bytearray(512)
    grains: Counter[bytes] = Counter()
    for pause_ms, rows in workload.rounds(readings):
        start_ms += pause_ms
        for row in rows:
            for shape, value in zip(shapes, row, strict=True):
                length = shape.encode_into(buffer, value, *divmod(start_ms - _EPOCH_2020_MS, 1000))
                grains[bytes(buffer[:length])] += 1
    return grains


def _outage(scratch: Path, workload: Workload, readings: int) -> Figure:
    with closing(Site(scratch / workload.name, workload)) as site:
        seconds, millis = site.world.boards[0].call(lambda node: node.time())
        expected = _encoded(workload, readings, _EPOCH_2020_MS + 1000 * seconds + millis)
        expected.update(original for original, _ in site.folder.readings.pairs(Filter()))
        site.record_offline(workload.rounds(readings))
        files = [item for board in site.world.boards for item in board.flash.files.items()]
        spool = sum(len(content) for name, content in files if ".spool/" in name) / site.recorded
        site.drain()
        sent = sum(
            _published(topics.up(board.device.name, plain=False), board.link.frames)
            + _published(topics.down(board.device.name), board.link.acks)
            for board in site.world.boards
        )
        stored = Counter(original for original, _ in site.folder.readings.pairs(Filter()))
    wire = sent / site.recorded
    whole = sum(map(len, stored.elements())) / stored.total()
    same = "the same grains" if stored == expected else "OTHER GRAINS"
    value = f"spool {spool:.1f}, wire {wire:.1f}, whole grain {whole:.0f}; {same}"
    if workload.kinds[0].channels:  # the target is for a reading of one value
        return Figure(workload.name, value, "the same grains", stored == expected)
    met = max(spool, wire) <= _TARGET and stored == expected
    return Figure(workload.name, value, f"{_TARGET}, the same grains", met)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    for workload, readings, remedy in (
        (_workloads.office(), 30_000, _workloads.NO_DATA),
        (_workloads.office(sensors=1), 5_000, _workloads.NO_DATA),
        (_workloads.poses(), 20_000, _workloads.NO_POSES),
        (_workloads.fleet(20), 40_000, ""),
    ):
        if workload:
            yield _outage(scratch, workload, round(readings * size))
        else:
            yield skipped("Real readings", remedy)


def main() -> int:
    return report_sized(measure, __doc__)
