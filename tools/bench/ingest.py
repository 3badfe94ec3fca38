"""Authenticate, verify, upgrade, commit, index and seal, beside areev, a script and InfluxDB."""

from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import programs

from . import Figure, _peers, _workloads, report_sized, skipped
from ._site import Site
from ._workloads import Workload

_TARGET = 4
_SMALL_BATCH = 1000
_PEER_READINGS = 32_000  # fewer than ours, which favours them
_NO_INFLUXDB = "put InfluxDB 1's `influxd` on the PATH; Debian's package is influxdb"


def _ours(path: Path, workload: Workload, readings: int, backlog: bool) -> tuple[float, int]:
    """Readings a second of the gateway's time, and readings a commit."""
    with closing(Site(path, workload)) as site:
        if backlog:
            site.record_offline(workload.rounds(readings), poll_every=25)
        commits = site.gateway.commits
        if not backlog:
            site.record(workload.rounds(readings))
        site.drain()
        commits = site.gateway.commits - commits
        return site.recorded / site.gateway.seconds, site.recorded // commits


def _compare(scratch: Path, workload: Workload, readings: int, backlog: bool) -> Iterator[Figure]:
    name = f"{workload.name}, {'a backlog' if backlog else 'live'}"
    scratch /= name
    rate, batch = _ours(scratch / "data", workload, readings, backlog)
    yield Figure(name, f"{rate:,.0f} a second, {batch:,} a commit")
    plain = _peers.plain_readings(workload, min(readings, _PEER_READINGS))
    for peer, run, remedy in (
        ("areev", _peers.areev_rate, not find_spec("areev") and "`pip install areev`"),
        ("paho and SQLite", _peers.script_rate, not programs.find("mosquitto") and "no mosquitto"),
        ("InfluxDB", _peers.influxdb_rate, not programs.find("influxd") and _NO_INFLUXDB),
    ):
        if remedy:
            yield skipped(peer, remedy)
            continue
        # Large batches slow some peers down, so each gets the better of two sizes.
        theirs = 0.0
        for own_batch in {batch, min(batch, _SMALL_BATCH)}:
            folder = scratch / f"{peer} {own_batch}"
            folder.mkdir()
            theirs = max(theirs, run(folder, plain, own_batch))
        figure = Figure(peer, f"{theirs:,.0f} a second; grainwire {rate / theirs:.2f} times")
        if peer == "areev":
            size = sum(path.stat().st_size for path in folder.iterdir()) / len(plain)
            figure = figure._replace(value=f"{figure.value}; {size:.0f} bytes a reading at rest")
        judged = peer == "areev" and backlog
        yield (
            figure._replace(target=str(_TARGET), met=rate >= _TARGET * theirs) if judged else figure
        )


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    if office := _workloads.office():
        yield from _compare(scratch, office, round(123_000 * size), backlog=True)
    else:
        yield skipped("Real readings", _workloads.NO_DATA)
    yield from _compare(scratch, _workloads.fleet(), round(200_000 * size), backlog=True)
    yield from _compare(scratch, _workloads.fleet(), round(33_000 * size), backlog=False)


def main() -> int:
    return report_sized(measure, __doc__)
