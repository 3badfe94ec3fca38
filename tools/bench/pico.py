"""The main job on an emulated Pico, over USB with DTLS, in the chip's own time.

The peer is `print(json.dumps(...))` of the same reading, on the same Pico. A second run leaves out
viper and `hashlib`, which is the code that CircuitPython before 10.1 runs.
"""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import serial

import programs
from pico.board import RUNTIME, Pico, library_files
from processes import ON_BOARD, enrolled, running, start_gateway

from . import Figure, report_sized, skipped

_NO_VIPER = replace(RUNTIME, mpy=RUNTIME.mpy & 255)
_SILENCE_S = 120


def _run(folder: Path, bytecode: bool) -> dict[str, Any]:
    config = json.loads(enrolled(folder / "data", "bench", "usb").read_text())
    config |= {"sha256": "bytecode"} if bytecode else {}
    files = library_files(_NO_VIPER if bytecode else RUNTIME)
    files["grainlet.json"] = json.dumps(config).encode()
    files["main.py"] = (ON_BOARD / "chip.py").read_bytes()
    found: dict[str, Any] = {}
    with (
        closing(Pico(folder / "pico")) as pico,
        serial.Serial(pico.uart, timeout=_SILENCE_S) as uart,
    ):
        pico.write(files)
        pico.cut_power()
        with running(start_gateway(folder / "data", "--serial", pico.usb)):
            pico.power_on()
            while "done" not in found:
                line = uart.readline()
                if not line:
                    raise SystemExit(f"the Pico fell silent after {list(found)}")
                found.update([json.loads(line)])
    return found


def _at_most(what: str, value: float, limit: float, form: str, besides: str = "") -> Figure:
    return Figure(what, form.format(value) + besides, form.format(limit), value <= limit)


def _encoding(folder: Path) -> Iterator[Figure]:
    with closing(Pico(folder, paced=False)) as pico:
        bytecode = "lib/grainlet/_encode.mpy"
        pico.write(library_files() | {bytecode: library_files(_NO_VIPER)[bytecode]})
        for heap, objects in (("a bare heap", 0), ("a busy heap", 600)):
            program = f"import sys\nsys.argv[:] = ['', 100, {objects}]\n"
            found = json.loads(pico.run(program + (ON_BOARD / "encoding.py").read_text()))
            ours, slow, peer = (found[name][0] for name in ("viper", "bytecode", "short keys"))
            besides = f" ({ours:.0f} µs beside {peer:.0f}; in bytecode {slow:.0f})"
            yield _at_most(f"`encode_into`, on {heap}", ours / peer, 0.2, "{:.2f}", besides)


def _longest_poll(what: str, found: dict[str, Any]) -> Figure:
    paces = ["1 Hz", "100 Hz", "1 kHz", "flat out"]
    polls = {name: found[name][-1] for name in paces if name in found}
    polls |= {name: found[name] for name in ("handshake", "backlog")}
    each = ", ".join(f"{name} {took / 1000:.1f}" for name, took in polls.items())
    return _at_most(what, max(polls.values()) / 1000, 25, "{:.1f} ms", f" ({each})")


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    """It has only one size."""
    if not programs.find("pico"):
        yield skipped("The emulated Pico", "docs/development/testing.md says how to build it")
        return
    yield from _encoding(scratch / "encoding")
    found = _run(scratch / "viper", bytecode=False)
    rate, peer = (1e6 * found[name][0] / found[name][1] for name in ("flat out", "peer"))
    value = f"{rate:,.0f}, {rate / peer:.1f} times the peer's {peer:,.0f}"
    yield Figure("Readings a second", value, "5,000, 3 times", rate >= max(5000, 3 * peer))
    for pace, limit in (("100 Hz", 0.05), ("1 kHz", 0.35)):
        _, busy, elapsed, _ = found[pace]
        yield _at_most(f"The processor's share at {pace}", busy / elapsed, limit, "{:.1%}")
    yield _at_most("Refused at those rates", found["refused"], 0, "{}")
    count, busy, *_ = found["1 Hz"]
    yield _at_most("A reading at 1 Hz, to its ack", busy / count / 1000, 8, "{:.1f} ms")
    yield _longest_poll("The longest `poll`", found)
    for start in ("cold start", "waking"):
        yield _at_most(f"Import and `Node()`, {start}", found[start] / 1000, 350, "{:.0f} ms")
    for heap in ("heap", "heap with the spool"):
        yield _at_most(heap.capitalize(), found[heap] / 1000, 48, "{:.1f} KB")
    yield _longest_poll("The longest `poll`, all in bytecode", _run(scratch / "bytecode", True))


def main() -> int:
    return report_sized(measure, __doc__)
