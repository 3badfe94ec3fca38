"""Importing whole grains and exported readings, from JSON and .mg, beside areev's batch add."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from . import Figure, _peers, _workloads, report_sized, skipped
from ._site import Site

_GRAINS, _READINGS = 100_000, 200_000
_PEER_COUNT, _PEER_BATCH = 32_000, 1000  # fewer than ours, which favours areev
_MOST_BYTES = 48
# Prints the time, the processor time and the peak memory of one command, once it is loaded.
_MEASURED = """
import sys, time
import grainwire.cli.commands.files
from grainwire.cli import main
wall, processor = time.perf_counter(), time.process_time()
assert main(sys.argv[1:]) == 0
wall, processor = time.perf_counter() - wall, time.process_time() - processor
print(wall, processor, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Cost(NamedTuple):
    seconds: float
    processor_s: float
    peak_mb: int


def _run(*arguments: object) -> Cost:
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    *_, seconds, processor_s, peak_kb = subprocess.check_output(command).split()
    return Cost(float(seconds), float(processor_s), int(peak_kb) // 1024)


def _write_observations(path: Path, readings: list[_peers.Plain]) -> None:
    """The very fields that areev is given."""
    with path.open("w") as file:
        for reading in readings:
            print(json.dumps({"type": "observation", **_peers._fields(reading)}), file=file)


def _compare(what: str, file: Path, count: int, peer: list[_peers.Plain]) -> Iterator[Figure]:
    """It leaves the store beside the file. areev runs straight after, to meet the same load."""
    data = file.with_name(f"from {file.name}")
    ours = _run("import", file, "--data", data)
    value = f"{count / ours.seconds:,.0f} a second, in {ours.peak_mb} MB"
    if not find_spec("areev"):
        yield Figure(what, value)
        yield skipped("areev", "`pip install areev`")
        return
    (folder := file.with_name(f"areev for {file.name}")).mkdir()
    theirs = _peers.into_areev(folder, peer, _PEER_BATCH)
    times = theirs.seconds / len(peer) / (ours.seconds / count)
    by_processor = theirs.processor_s / len(peer) / (ours.processor_s / count)
    value += f"; areev {len(peer) / theirs.seconds:,.0f}: {times:.2f} times"
    yield Figure(what, f"{value}, and {by_processor:.2f} by the processor", "1 time", times >= 1)


def _at_rest(folder: Path, count: int) -> float:
    return sum(path.stat().st_size for path in folder.glob("*.db*")) / count


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    workload = _workloads.fleet()
    plain = _peers.plain_readings(workload, round(_GRAINS * size))
    count, peer = len(plain), plain[:_PEER_COUNT]

    _write_observations(scratch / "grains.jsonl", plain)
    yield from _compare("Observations, from JSON", scratch / "grains.jsonl", count, peer)
    exported = _run("export", scratch / "grains.mg", "--data", scratch / "from grains.jsonl")
    yield from _compare("Observations, from .mg", scratch / "grains.mg", count, peer)
    value = f"{_at_rest(scratch / 'from grains.mg', count):.0f} bytes each"
    if theirs := _at_rest(scratch / "areev for grains.mg", len(peer)):
        value += f"; areev {theirs:.0f}"
    yield Figure("Observations at rest", value)
    verified = _run("verify", scratch / "grains.mg", "--data", scratch / "none")
    for what, cost in (("Exporting them as .mg", exported), ("Verifying that file", verified)):
        yield Figure(what, f"{count / cost.seconds:,.0f} a second, in {cost.peak_mb} MB")

    with closing(Site(scratch / "site", workload)) as site:
        site.record_offline(workload.rounds(round(_READINGS * size)), poll_every=25)
        site.drain()
        count = sum(totals.stored for totals in site.folder.boots.totals().values())
    for ending, name in (("jsonl", "JSON"), ("mg", ".mg")):
        file = scratch / f"readings.{ending}"
        _run("export", file, "--data", scratch / "site")
        yield from _compare(f"Exported readings, from {name}", file, count, peer)
        each = _at_rest(scratch / f"from {file.name}", count)
        yield Figure(
            "Those at rest", f"{each:.0f} bytes each", str(_MOST_BYTES), each <= _MOST_BYTES
        )
    again = _run("import", file, "--data", scratch / f"from {file.name}")
    yield Figure("The same .mg again", f"{count / again.seconds:,.0f} a second")


def main() -> int:
    return report_sized(measure, __doc__)
