"""Importing a logger's CSV and exporting it again, beside a script of csv and sqlite3."""

import argparse
import csv
import random
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from . import Figure, report

_SENSORS = ("Temperature (°C)", "Humidity (%)", "Pressure (hPa)", "CO2 (ppm)")
# Prints the processor time and the peak memory of one command.
_MEASURED = """
import resource, sys
from grainwire.cli import main
assert main(sys.argv[1:]) == 0
used = resource.getrusage(resource.RUSAGE_SELF)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def _write_log(path: Path, rows: int) -> None:
    chance, values = random.Random(1), [21.0, 45.0, 1013.0, 600.0]
    with path.open("w", encoding="utf-8") as file:
        print("time", *_SENSORS, sep=",", file=file)
        for row in range(rows):
            values = [value + chance.gauss(0, 0.05) for value in values]
            moment = datetime(2020, 1, 1) + timedelta(minutes=row)
            print(moment, *(f"{value:.2f}" for value in values), sep=",", file=file)


def _run(*arguments: object) -> tuple[float, int]:
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    seconds, peak_kb = subprocess.run(command, capture_output=True, check=True).stdout.split()[-2:]
    return float(seconds), int(peak_kb) // 1024


def _script(log: Path, path: Path) -> float:
    """A row for each reading, with the unique index that makes a second import add nothing."""
    start = time.process_time()
    database = sqlite3.connect(path)
    with log.open(encoding="utf-8") as file, database:
        database.execute("CREATE TABLE r (sensor, time, value, UNIQUE (sensor, time))")
        rows = csv.reader(file)
        names = next(rows)[1:]
        for text, *cells in rows:
            moment = datetime.fromisoformat(text).timestamp()
            readings = [(n, moment, float(c)) for n, c in zip(names, cells, strict=True)]
            database.executemany("INSERT OR IGNORE INTO r VALUES (?, ?, ?)", readings)
    database.close()
    return time.process_time() - start


def measure(count: int, scratch: Path) -> Iterator[Figure]:
    log, data = scratch / "log.csv", scratch / "data"
    _write_log(log, count // len(_SENSORS))

    def rate(seconds: float, peak_mb: int) -> str:
        return f"{count / seconds:,.0f} readings a second, in {peak_mb} MB"

    yield Figure("Import", rate(*_run("import", log, "--data", data)))
    yield Figure("At rest", f"{(data / 'grainwire.db').stat().st_size / count:.0f} bytes a reading")
    yield Figure("The same file again", rate(*_run("import", log, "--data", data)))
    seconds, size = _script(log, scratch / "peer.db"), (scratch / "peer.db").stat().st_size
    yield Figure("The script", f"{count / seconds:,.0f} a second, {size / count:.0f} bytes each")
    for ending in ("csv", "jsonl", "parquet", "lp", "mcap"):
        path = scratch / f"out.{ending}"
        used = rate(*_run("export", path, "--data", data))
        yield Figure(
            f"Export to .{ending}", f"{used}; {path.stat().st_size / count:.0f} bytes each"
        )
        path.unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", type=int, default=1_000_000)
    return report(partial(measure, parser.parse_args().readings))
