"""Encoding a reading, beside building a dict and `json.dumps` on the same interpreter."""

import json
from collections.abc import Iterator
from pathlib import Path

import programs
from processes import on_micropython

from . import Figure, report


def measure(_scratch: Path) -> Iterator[Figure]:
    for runtime in filter(programs.find, ("micropython", "micropython-32")):
        results = json.loads(on_micropython(runtime, "encoding.py"))
        peer_us, peer_bytes = results.pop("json")
        yield Figure(f"{runtime}, json.dumps", f"{peer_us:.2f} µs, {peer_bytes:.0f} bytes")
        short_us, _ = results.pop("short")
        yield Figure(f"{runtime}, json.dumps of id, value and time alone", f"{short_us:.2f} µs")
        for path, (time_us, allocated) in sorted(results.items()):
            ratio = time_us / peer_us
            value = f"{time_us:.2f} µs, {ratio:.2f} of json.dumps, {allocated:.0f} bytes"
            yield Figure(
                f"{runtime}, {path}", value, "0.5, at 0 bytes", ratio <= 0.5 and not allocated
            )


def main() -> int:
    return report(measure)
