import argparse
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import programs

_NAMES = ("encoding", "ingest", "link", "footprint")

parser = argparse.ArgumentParser(prog="dev.py bench")
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"of {', '.join(_NAMES)}; default: all"
)
names = parser.parse_args().names or _NAMES
if not set(names) <= set(_NAMES):
    parser.error(f"the benchmarks are {', '.join(_NAMES)}")

print(f"{platform.machine()}, Python {platform.python_version()}")
missed = False
for name in names:
    print(f"\n{name}")
    # Beside the checkout, since /tmp may be RAM, where a commit costs nothing.
    with tempfile.TemporaryDirectory(dir=programs.TOOLS) as scratch:
        for what, value, target, met in import_module(f"bench.{name}").measure(Path(scratch)):
            verdict = f"  [{target}: {'met' if met else 'MISSED'}]" if target else ""
            print(f"  {what}: {value}{verdict}", flush=True)
            missed |= not met
sys.exit(missed)
