"""The main comparisons of docs/reference/figures.md, one after the other."""

import os
import platform
import sqlite3
import time
from functools import partial
from importlib import import_module

from . import report, size_option

_NAMES = (
    *("pico", "encoding", "board", "wire", "ingest", "storage", "grains"),
    *("scale", "gateway", "latency", "live", "limits", "commands", "link", "footprint"),
)


def main() -> int:
    size = size_option(__doc__)
    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{platform.machine()}, {os.cpu_count()} cores, {versions}")
    missed = 0
    for name in _NAMES:
        print(f"\n## {name}\n")
        started = time.monotonic()
        missed |= report(partial(import_module(f"bench.{name}").measure, size=size))
        print(f"\n{time.monotonic() - started:.0f} s, at a load of {os.getloadavg()[0]:.1f}")
    return missed
