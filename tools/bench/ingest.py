"""Authenticate, verify, upgrade, commit, index and seal, beside areev, a script and InfluxDB."""

from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import programs

from . import Figure, _peers, _workloads, report_sized, skipped
from ._site import Site
from ._stopwatch import Stopwatch
from ._workloads import Workload

_BACKLOG_TARGET, _LIVE_TARGET = 8, 2  # times areev
_UNTIL_A_SEAL = 98_400  # as many as a fleet gathers in the journal
_SMALL_BATCH = 1000
_PEER_READINGS = 32_000  # fewer than ours, which favours them
_SCRIPT = "paho and SQLite"
_NO_BROKER = "put mosquitto on the PATH"
_NO_INFLUXDB = "put InfluxDB 1's `influxd` on the PATH; Debian's package is influxdb"


def _ours(
    path: Path, workload: Workload, readings: int, backlog: bool
) -> tuple[Stopwatch, int, int]:
    """The gateway's time, the readings, and the commits."""
    with closing(Site(path, workload)) as site:
        if backlog:
            site.record_offline(workload.rounds(readings), poll_every=25)
        commits = site.gateway.commits
        if not backlog:
            site.record(workload.rounds(readings))
        site.drain()
        return site.gateway.watch, site.recorded, site.gateway.commits - commits


def _compare(scratch: Path, workload: Workload, readings: int, backlog: bool) -> Iterator[Figure]:
    name = f"{workload.name}, {'a backlog' if backlog else 'live'}"
    scratch /= name
    ours, count, commits = _ours(scratch / "data", workload, readings, backlog)
    rate, batch, processor_us = (
        count / ours.seconds,
        count // commits,
        1e6 * ours.processor_s / count,
    )
    yield Figure(
        name, f"{rate:,.0f} a second, {batch:,} a commit; {processor_us:.1f} µs of processor"
    )
    plain = _peers.plain_readings(workload, min(readings, _PEER_READINGS))
    for peer, run, remedy in (
        ("areev", _peers.into_areev, not find_spec("areev") and "`pip install areev`"),
        (_SCRIPT, _peers.into_script, not programs.find("mosquitto") and _NO_BROKER),
        ("InfluxDB", _peers.into_influxdb, not programs.find("influxd") and _NO_INFLUXDB),
    ):
        if remedy:
            yield skipped(peer, remedy)
            continue
        watches = []  # large batches slow some peers down, so each gets the better of two sizes
        for own_batch in {batch, min(batch, _SMALL_BATCH)}:
            folder = scratch / f"{peer} {own_batch}"
            folder.mkdir()
            watches.append(run(folder, plain, own_batch))
        theirs = len(plain) / min(watch.seconds for watch in watches)
        value = f"{theirs:,.0f} a second: grainwire {rate / theirs:.2f} times"
        if peer != "areev":
            is_held = peer == _SCRIPT and not backlog
            yield Figure(peer, value, *(("1", rate > theirs) if is_held else ("", True)))
            continue
        its_us = 1e6 * min(watch.processor_s for watch in watches) / len(plain)
        size = sum(path.stat().st_size for path in folder.iterdir()) / len(plain)
        value += f"; {its_us:.1f} µs of processor: {its_us / processor_us:.2f} times"
        target = _BACKLOG_TARGET if backlog else _LIVE_TARGET
        value += f"; {size:.0f} bytes a reading at rest"
        yield Figure(peer, value, str(target), rate >= target * theirs)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    if office := _workloads.office():
        yield from _compare(scratch, office, round(123_000 * size), backlog=True)
    else:
        yield skipped("Real readings", _workloads.NO_DATA)
    yield from _compare(scratch, _workloads.fleet(), round(200_000 * size), backlog=True)
    yield from _compare(scratch, _workloads.fleet(), round(_UNTIL_A_SEAL * size), backlog=False)


def main() -> int:
    return report_sized(measure, __doc__)
