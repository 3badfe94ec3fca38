"""A year of each kind of sensor at a reading a second, from a click to the drawn chart."""

import argparse
import math
import os
import random
import shutil
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

from browser import chromium
from grainwire import encode
from grainwire.oms.shape import split
from grainwire.oms.upgrade import Stamp
from grainwire.provision.enrol import new_device
from grainwire.store.readings.segment import PREFIX, Segment
from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import now_ms
from processes import free_port, running, start_gateway

from . import Figure, report

_DAY_S = 86400
_SEGMENT = 1024
_ROUNDS = 5
_SPIKE = "85.00"
_LIMIT_MS = 1000
_HUNDREDTHS = [f"{hundredths / 100:.2f}" for hundredths in range(4000)]
_DEGREES = list(map(str, range(360)))
# A total is drawn as a counter is.
_SENSORS: dict[str, dict[str, object]] = {
    "level": {"observer_id": "bme280-1", "observer_type": "temperature", "context": {"unit": "°C"}},
    "counter": {"observer_id": "meter", "observer_type": "energy", "context": {"unit": "Wh"}},
    "angle": {"observer_id": "vane", "observer_type": "wind", "context": {"unit": "°"}},
    "state": {"observer_id": "door", "observer_type": "door"},
    "text": {"observer_id": "mode", "observer_type": "mode"},
}
# Resolves two frames after a chart has its data, so that the drawing is on the screen.
_DRAWN = """(start) => new Promise((done) => {
  const check = () => document.querySelector('.chart[aria-busy=false] .readout a')
    ? requestAnimationFrame(() => done(performance.now() - start)) : requestAnimationFrame(check);
  check();
})"""
_CLICK = f"""(name) => {{
  const start = performance.now();
  [...document.querySelectorAll('button')].find((one) => one.textContent === name).click();
  return ({_DRAWN})(start);
}}"""


def _values(name: str, seconds: range, noise: list[int]) -> list[str]:
    """For one segment of a sensor."""
    turn = seconds[0] * math.tau / _DAY_S
    if name == "level":
        level = round(2000 + 200 * math.sin(turn) + 500 * math.sin(turn / 365))
        return [_HUNDREDTHS[level + n] for n in noise]
    if name == "counter":
        return list(map(str, seconds))
    if name == "angle":  # about north, so that it wraps
        return [_DEGREES[(round(60 * math.sin(turn / 30)) + n) % 360] for n in noise]
    states = ("0", "1") if name == "state" else ("idle", "heating", "venting")
    return [states[noise[0] % len(states)]] * len(seconds)


def _fill(data: Path, days: int, name: str = "level") -> int:
    """Sealed segments, with one spike. Their addresses are random bytes, which no chart reads."""
    fields: dict[str, object] = {"type": "observation", "object": "0", **_SENSORS[name]}
    fields |= {"subject": "boiler-room", "relation": "mg:perceives", "confidence": 1.0}
    shape = split(encode(fields | {"created_at": now_ms()}))[0]
    chance, count = random.Random(0), days * _DAY_S
    start_ms = now_ms() - count * 1000
    noise = [chance.randrange(40) for _ in range(2 * _SEGMENT)]
    with DataFolder(data) as folder, folder.database.transaction():
        folder.devices.add(device := new_device("boiler", "usb"))
        boot = folder.boots.begin(device.id, os.urandom(8), 1)
        stamp = Stamp(folder.keys.gateway_did, "boiler", boot.label, "synced")
        opening = Segment([0], [start_ms], [start_ms], [_values(name, range(1), [0])])
        folder.segments.append(boot, shape, stamp, opening)
        (owner,) = folder.database.all("SELECT shape, boot, stamp FROM journal")
        for first in range(1, count, _SEGMENT):
            numbers = range(first, min(first + _SEGMENT, count))
            times = list(range(start_ms + first * 1000, start_ms + numbers.stop * 1000, 1000))
            values = _values(name, numbers, noise[chance.randrange(_SEGMENT) :][: len(times)])
            if name == "level" and count // 2 in numbers:
                values[0] = _SPIKE
            prefixes = os.urandom(2 * PREFIX * len(times))
            folder.segments.sealer.seal(
                owner, Segment(list(numbers), times, times, [values], prefixes)
            )
        boot.next_seq = boot.stored = count
        folder.boots.save(boot)
    return count


def _opened(page: Page, url: str) -> float:
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    return float(page.evaluate(_DRAWN, 0))


def _timed(what: str, times: list[float], held: bool = True) -> Figure:
    middle = statistics.median(times)
    value = f"{middle:.0f} ms" + (f", at worst {max(times):.0f}" if len(times) > 1 else "")
    return Figure(what, value, *(("1 s", middle < _LIMIT_MS) if held else ("", True)))


def _measure_kind(name: str, days: int, data: Path) -> Iterator[Figure]:
    port = free_port()
    yield Figure(f"Readings ({name})", f"{_fill(data, days, name):,}")
    options = ("--listen", f"127.0.0.1:{free_port()}", "--http", f"127.0.0.1:{port}")
    url = f"http://127.0.0.1:{port}/#/charts?span={365 * _DAY_S * 1000}"
    gateway = start_gateway(data, *options)
    with running(gateway), chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        first = _opened(page, url)
        yield _timed("The first visit, which starts the HTTP process", [first], held=False)
        yield _timed("Opening the page on a year", [_opened(page, url) for _ in range(_ROUNDS)])
        if name == "level":
            kept = f"to {float(_SPIKE):g} °C" in page.inner_text(".readout")
            yield Figure(
                "One reading's spike in that year", "drawn" if kept else "lost", "drawn", kept
            )
        names = ("Year", "Month", "Week", "Day", "Hour")
        rounds = [[page.evaluate(_CLICK, span) for span in names] for _ in range(_ROUNDS)]
        for span, times in zip(names, zip(*rounds, strict=True), strict=True):
            yield _timed(f"A click on {span}", list(times))


def measure(days: int, kinds: list[str], scratch: Path) -> Iterator[Figure]:
    for name in kinds:
        yield from _measure_kind(name, days, scratch / name)
        shutil.rmtree(scratch / name)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench series", description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--kinds", nargs="+", choices=_SENSORS, default=list(_SENSORS))
    options = parser.parse_args()
    return report(partial(measure, options.days, options.kinds))
