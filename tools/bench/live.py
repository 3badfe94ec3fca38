"""The time from `record` on a live sensor at 200 Hz until `follow` gives it in another process.

It also counts what the gateway writes meanwhile, beside the same board with no `live`.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import psutil

import programs
from grainwire import Store
from grainwire.demo.cable import Cable
from grainwire.service.control import live_state
from pico.board import Pico, library_files
from processes import FIRMWARE, ON_BOARD, enrolled, free_port, running, start_gateway

from . import Figure, report_sized, skipped

_SECONDS = 20
_WARMING_S = 3
_PATIENCE_S = 60
_MEDIAN_MS, _TAIL_MS = 5, 20
_PROGRAM = (ON_BOARD / "live.py").read_text()


def _on_the_host(config: Path, program: str) -> "subprocess.Popen[bytes]":
    command = [str(programs.require("micropython")), "-c", program, str(config)]
    return subprocess.Popen(command, env=os.environ | {"MICROPYPATH": str(FIRMWARE)})


def _follow(name: str, data: Path, pid: int, seconds: float, *, judged: bool) -> Iterator[Figure]:
    """A reading with no value of its own is timed by its aligned time."""
    delays = []
    with Store(data) as store, store.follow(live=True) as readings:
        if readings.get(_PATIENCE_S) is None:
            raise SystemExit(f"{name}: no reading came")
        start = time.monotonic() + min(_WARMING_S, seconds)
        while time.monotonic() < start:
            readings.get(1)
        written = psutil.Process(pid).io_counters().write_bytes
        while time.monotonic() < start + seconds and (one := readings.get(_PATIENCE_S)):
            now_us = time.time_ns() // 1000
            assert isinstance(one.value, float)
            delay_us = (now_us - one.value) % 10**9 if one.value else now_us - 1000 * one.time_ms
            delays.append(delay_us / 1000)
        written = psutil.Process(pid).io_counters().write_bytes - written
    (board,) = (live_state(data) or {})["devices"].values()
    middle, tail = median(delays), sorted(delays)[len(delays) * 99 // 100]
    value = f"median {middle:,.1f} ms, 99th percentile {tail:,.1f} ms; {len(delays) / seconds:.0f}"
    value += f" a second, {written / seconds / 1000:.0f} KB written a second"
    value += f", clock ±{board['clock_bound_ms']} ms"
    is_met = middle <= _MEDIAN_MS and tail <= _TAIL_MS
    yield Figure(
        name, value, *((f"{_MEDIAN_MS} and {_TAIL_MS} ms", is_met) if judged else ("", True))
    )


def _loopback(folder: Path, seconds: float, *, live: bool) -> Iterator[Figure]:
    data, place = folder / "data", f"127.0.0.1:{free_port()}"
    config = enrolled(data, "board", f"mqtt://{place}")
    program = _PROGRAM.replace("live=True", f"live={live}")
    with (
        running(start_gateway(data, "--listen", place)) as gateway,
        running(_on_the_host(config, program)),
    ):
        name = "MQTT on loopback" if live else "The same, from a sensor that is not live"
        yield from _follow(name, data, gateway.pid, seconds, judged=live)


def _pty(folder: Path, seconds: float) -> Iterator[Figure]:
    with ExitStack() as stack:
        cable = stack.enter_context(closing(Cable()))
        config = enrolled(folder / "data", "board", f"serial:{cable.ends[1]}")
        gateway = stack.enter_context(
            running(start_gateway(folder / "data", "--serial", cable.ends[0]))
        )
        stack.enter_context(running(_on_the_host(config, _PROGRAM)))
        yield from _follow("DTLS on a pty", folder / "data", gateway.pid, seconds, judged=True)


def _pico(folder: Path, seconds: float) -> Iterator[Figure]:
    name, data = "The emulated Pico, with DTLS on USB", folder / "data"
    if not programs.find("pico"):
        yield skipped(name, "docs/development/testing.md says how to build it")
        return
    files = {"grainlet.json": enrolled(data, "board", "usb").read_bytes()}
    with closing(Pico(folder / "pico")) as pico:
        pico.write(library_files() | files | {"main.py": _PROGRAM.encode()})
        pico.cut_power()
        with running(start_gateway(data, "--serial", pico.usb)) as gateway:
            pico.power_on()
            yield from _follow(name, data, gateway.pid, seconds, judged=False)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    seconds = max(1, _SECONDS * size)
    yield from _loopback(scratch / "live", seconds, live=True)
    yield from _loopback(scratch / "gathered", seconds, live=False)
    yield from _pty(scratch / "pty", seconds)
    yield from _pico(scratch / "pico", seconds)


def main() -> int:
    return report_sized(measure, __doc__)
