"""Encoding a reading, beside building a dict and `json.dumps` on the same interpreter."""

import json
from collections.abc import Iterator
from pathlib import Path

import programs
from processes import on_micropython

from . import Figure, report_sized, skipped

_COUNT = 20_000
_TARGETS = {"viper": 0.25, "bytecode": 0.6}
_RUNTIMES = {"micropython": "Unix, 64 bits", "micropython-32": "Unix, 32 bits"}


def measure(_scratch: Path, size: float = 1) -> Iterator[Figure]:
    for runtime, name in _RUNTIMES.items():
        if not programs.find(runtime):
            yield skipped(name, "docs/development/testing.md says how to build it")
            continue
        results = json.loads(on_micropython(runtime, "encoding.py", round(_COUNT * size), 0))
        peer, peer_bytes = results["json"]
        yield Figure(f"{name}: json.dumps", f"{peer:.2f} µs, {peer_bytes:.0f} bytes")
        yield Figure(f"{name}: of id, value and time alone", f"{results['short'][0]:.2f} µs")
        for path, target in _TARGETS.items():
            cost, allocated = results[path]
            value = f"{cost:.2f} µs, {cost / peer:.2f} of it, {allocated:.0f} bytes"
            met = cost <= target * peer and not allocated
            yield Figure(f"{name}: {path}", value, f"{target}, 0 bytes", met)


def main() -> int:
    return report_sized(measure, __doc__)
