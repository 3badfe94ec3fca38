"""Every comparison in docs/performance.md."""

import platform
from importlib import import_module

from bench import report

_NAMES = ("encoding", "board", "wire", "ingest", "storage", "link", "footprint")


def main() -> int:
    print(f"{platform.machine()}, Python {platform.python_version()}")
    missed = 0
    for name in _NAMES:
        print(f"\n## {name}\n")
        missed |= report(import_module(f"bench.{name}").measure)
    return missed
