"""Encoding a reading, beside building a dict and `json.dumps` on the same interpreter."""

import json
from collections.abc import Iterator
from pathlib import Path

import cortex_m
import programs
from processes import FIRMWARE, ON_BOARD, on_micropython

from . import Figure, report_sized, skipped

_COUNT = 20_000
_TARGETS = {"viper": 0.25, "bytecode": 0.6}
_RUNTIMES = {
    "micropython": ("Unix, 64 bits", "{:.2f} µs"),
    "micropython-32": ("Unix, 32 bits", "{:.2f} µs"),
    "cortex-m.elf": ("Cortex-M", "{:,.0f} instructions"),
}


def _on_cortex_m(firmware: Path) -> str:
    files = cortex_m.modules(FIRMWARE) | cortex_m.modules(programs.ROOT / "tests/standins/cortex_m")
    files["encoding.py"] = (ON_BOARD / "encoding.py").read_bytes()
    output = cortex_m.run(firmware, files, "import encoding", counted=True)
    return next((line for line in output.splitlines() if line.startswith("{")), output)


def measure(_scratch: Path, size: float = 1) -> Iterator[Figure]:
    for runtime, (name, unit) in _RUNTIMES.items():
        program, emulated = programs.find(runtime), runtime.endswith(".elf")
        if not program or (emulated and not programs.find("qemu-system-arm")):
            yield skipped(name, "docs/development.md says what building and running it needs")
            continue
        results = json.loads(
            _on_cortex_m(program)
            if emulated
            else on_micropython(runtime, "encoding.py", round(_COUNT * size))
        )
        peer, peer_bytes = results["json"]
        yield Figure(f"{name}: json.dumps", f"{unit.format(peer)}, {peer_bytes:.0f} bytes")
        yield Figure(f"{name}: of id, value and time alone", unit.format(results["short"][0]))
        for path, target in _TARGETS.items():
            cost, allocated = results[path]
            value = f"{unit.format(cost)}, {cost / peer:.2f} of it, {allocated:.0f} bytes"
            met = cost <= target * peer and not allocated
            yield Figure(f"{name}: {path}", value, f"{target}, 0 bytes", met)


def main() -> int:
    return report_sized(measure, __doc__)
