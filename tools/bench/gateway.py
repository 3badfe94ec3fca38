"""A running gateway's memory with 200 boards, its writes when they idle, and `grainwire --help`."""

import compileall
import json
import subprocess
import sys
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

import grainwire
from grainwire.provision.enrol import moved
from grainwire.store.sqlite.folder import DataFolder
from processes import enrolled, free_port, running, start_boards, start_gateway

from . import Figure, report_sized

_BOARDS, _EACH, _A_SECOND = 200, 400, 20  # enough to seal the journal twice
_MEGABYTES = 100
_HELP = 5
_IDLE_S = 25  # every board sends a heartbeat in this time
_CONNECTIONS = 6  # that a browser opens to one server
_ASKED = ("api/v1/status", "api/v1/sensors", "api/v1/map", "metrics")
_SETTINGS = "# The cellar's gateway, at 12 °C\ntrust_clock = true\n"


def _resident(gateway: psutil.Process) -> float:
    """Megabytes, of it and its children. A library that several have loaded counts once."""
    private = 0
    shared: Counter[str] = Counter()
    for process in (gateway, *gateway.children(recursive=True)):
        maps = process.memory_maps()
        private += sum(part.anonymous for part in maps)
        shared |= {part.path: part.rss - part.anonymous for part in maps}
    return (private + shared.total()) / 1e6


def _stored(folder: DataFolder) -> int:
    return sum(totals.stored for totals in folder.boots.totals().values())


def _modified(data: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in data.rglob("*")}


def _place(folder: DataFolder) -> None:
    for number, device in enumerate(folder.devices.all()):
        folder.devices.update(moved(device, pose=f"{number % 20},{number // 20},0"))


def _browse(site: str, done: threading.Event) -> int:
    """The page's files, its stream, and its queries each second. Returns the things on the map."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str) -> bytes:
        with opener.open(f"http://{site}/{path}", timeout=60) as answer:
            return bytes(answer.read())

    def follow() -> None:
        with opener.open(f"http://{site}/api/v1/stream?readings=latest", timeout=60) as stream:
            while not done.is_set():
                stream.readline()

    page = Path(grainwire.__file__).with_name("serve") / "page"
    with ThreadPoolExecutor(_CONNECTIONS) as browser:
        list(browser.map(get, ["", *(f"page/{path.name}" for path in page.glob("*.*s"))]))
        following = browser.submit(follow)
        while True:
            answers = dict(zip(_ASKED, browser.map(get, _ASKED), strict=True))
            if done.wait(1):
                following.result()
                return len(json.loads(answers["api/v1/map"])["things"])


def _peak(gateway: psutil.Process, folder: DataFolder, readings: int) -> float:
    """Until so many are stored."""
    deadline, peak = time.monotonic() + 10 * _EACH / _A_SECOND, 0.0
    while _stored(folder) < readings:
        if time.monotonic() > deadline:
            sys.exit("the boards never finished")
        peak = max(peak, _resident(gateway))
        time.sleep(0.25)
    return peak


def _with_boards(scratch: Path, boards: int) -> Iterator[Figure]:
    """Both of the broker's listeners are on, as by default. The boards use the costlier, TLS."""
    data = scratch / "data"
    plain, secure, http = (f"127.0.0.1:{free_port()}" for _ in range(3))
    configs = [enrolled(data, f"board-{n}", f"mqtts://{secure}") for n in range(boards)]
    (data / "grainwire.toml").write_text(_SETTINGS, "utf-8")
    with ExitStack() as stack:
        folder = stack.enter_context(DataFolder(data))
        _place(folder)
        options = ("--listen", plain, "--listen-tls", secure, "--http", http)
        gateway = psutil.Process(stack.enter_context(running(start_gateway(data, *options))).pid)
        for process in start_boards(configs, _EACH, _A_SECOND, then_idle=True):
            stack.enter_context(running(process))
        peak, done = _peak(gateway, folder, boards * _EACH // 2), threading.Event()
        with ThreadPoolExecutor(1) as user:
            things = user.submit(_browse, http, done)
            try:
                total = _peak(gateway, folder, boards * _EACH * 9 // 10)
            finally:
                done.set()  # while the stream still flows, so that its reader ends at once
        total = max(total, _peak(gateway, folder, boards * _EACH))
        busy = sum(gateway.cpu_times()[:2]) / (_EACH / _A_SECOND)
        name = f"{boards} boards on the embedded broker, with TLS"
        yield Figure(name, f"{peak:.0f} MB at most", f"{_MEGABYTES}", peak <= _MEGABYTES)
        value = f"{total:.0f} MB at most, with the HTTP process"
        name = f"With the page open, and {things.result()} sensors on its map"
        yield Figure(name, value, f"{_MEGABYTES}", total <= _MEGABYTES)
        yield Figure(f"Its load at {boards * _A_SECOND:,} a second", f"{busy:.0%} of a core")
        time.sleep(3)
        before = _modified(data)
        time.sleep(_IDLE_S)
        written = len(_modified(data).items() - before.items())
        yield Figure(
            f"Written in {_IDLE_S} s of heartbeats", f"{written} files", "none", not written
        )


def _help() -> Figure:
    script = Path(sys.executable).with_name("grainwire")
    commands = ([sys.executable, "-c", "pass"], [sys.executable, str(script), "--help"])
    best = [float("inf")] * len(commands)
    for _ in range(15):
        for index, command in enumerate(commands):
            started = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            best[index] = min(best[index], 1000 * (time.perf_counter() - started))
    bare, ours = best
    value = f"{ours:.0f} ms beside {bare:.0f} for a bare Python: {ours / bare:.1f} times"
    return Figure("`grainwire --help`", value, str(_HELP), ours <= _HELP * bare)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    compileall.compile_dir(Path(grainwire.__file__).parent, quiet=1)  # as an install does
    yield _help()
    yield from _with_boards(scratch, max(1, round(_BOARDS * size)))


def main() -> int:
    return report_sized(measure, __doc__)
