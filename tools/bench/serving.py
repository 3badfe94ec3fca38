"""What HTTP costs a gateway: its memory with many boards, and its ingest under heavy readers."""

import argparse
import os
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import psutil

import programs
from processes import (
    FIRMWARE,
    ON_BOARD,
    enrolled,
    free_port,
    on_micropython,
    running,
    start_gateway,
)

from . import Figure, report

_LIMIT_MB = 100
_BOARDS_A_PROCESS = 25
_ROUNDS = 5
_HEAVY = ("readings?limit=5000", "grains?limit=1000", "series?observer=bme280-1&device=fast")
_PAGE = ("status", "sensors", "series?observer=n&device=board-0&since=10m", "grains?limit=50")


@contextmanager
def _asking(port: int, paths: tuple[str, ...], pause_s: float) -> Iterator[None]:
    """A client for each path, which asks again and again; and a stream that nobody reads."""
    done = threading.Event()

    def ask(path: str) -> None:
        while not done.wait(pause_s):
            with urlopen(f"http://127.0.0.1:{port}/api/v1/{path}") as answer:
                answer.read()

    clients = [threading.Thread(target=ask, args=(path,)) for path in paths]
    with socket.create_connection(("127.0.0.1", port)) as stalled:
        which = "latest" if pause_s else "all"
        request = f"GET /api/v1/stream?readings={which} HTTP/1.1\r\nHost: localhost\r\n\r\n"
        stalled.sendall(request.encode())
        stalled.recv(1)
        for client in clients:
            client.start()
        try:
            yield
        finally:
            done.set()
            for client in clients:
                client.join()


def _peak(gateway: psutil.Process, seconds: float) -> tuple[float, float]:
    """Over its processes, in MB: the sum of their resident sizes, and the pages that they hold."""
    summed, held = [], []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.5)
        maps = [process.memory_maps() for process in (gateway, *gateway.children())]
        summed.append(sum(region.rss for regions in maps for region in regions))
        # The interpreter and its libraries are in memory once, however many processes map them.
        own = sum(region.anonymous for regions in maps for region in regions)
        files: dict[str, int] = {}
        for region in (region for regions in maps for region in regions):
            files[region.path] = max(files.get(region.path, 0), region.rss - region.anonymous)
        held.append(own + sum(files.values()))
    return max(summed) / 2**20, max(held) / 2**20


def _memory(options: argparse.Namespace, data: Path) -> Iterator[Figure]:
    broker, port = free_port(), free_port()
    link = f"mqtt://127.0.0.1:{broker}"
    configs = [str(enrolled(data, f"board-{number}", link)) for number in range(options.boards)]
    command = [str(programs.require("micropython")), "-X", "heapsize=8M", str(ON_BOARD / "soak.py")]
    with ExitStack() as stack:
        listeners = ("--listen", f"127.0.0.1:{broker}", "--http", f"127.0.0.1:{port}")
        gateway = psutil.Process(stack.enter_context(running(start_gateway(data, *listeners))).pid)
        for at in range(0, len(configs), _BOARDS_A_PROCESS):
            boards = [*command, "1000000", str(options.rate), *configs[at : at + _BOARDS_A_PROCESS]]
            environment = os.environ | {"MICROPYPATH": str(FIRMWARE)}
            stack.enter_context(running(subprocess.Popen(boards, env=environment)))
        alone, _ = _peak(gateway, options.seconds)
        with _asking(port, _PAGE, 1):
            summed, held = _peak(gateway, options.seconds)
    for what, size in (
        (f"{options.boards} boards, and no client", alone),
        ("With a page's queries, both processes, shared pages counted once", held),
        ("The same, as the sum of their resident sizes", summed),
    ):
        yield Figure(what, f"{size:.0f} MB", f"{_LIMIT_MB} MB", size <= _LIMIT_MB)


def _ingest(options: argparse.Namespace, data: Path) -> Iterator[Figure]:
    broker, port = free_port(), free_port()
    config = enrolled(data, "fast", f"mqtt://127.0.0.1:{broker}")
    listeners = ("--listen", f"127.0.0.1:{broker}", "--http", f"127.0.0.1:{port}")

    def rate() -> int:
        return int(on_micropython("micropython", "stream.py", config, options.readings))

    quiet, loaded = [], []
    with running(start_gateway(data, *listeners)):
        for _ in range(_ROUNDS):
            quiet.append(rate())
            with _asking(port, _HEAVY * 2, 0):
                loaded.append(rate())
    before, after = statistics.median(quiet), statistics.median(loaded)
    yield Figure("One board at full speed", f"{before:,.0f} readings a second")
    what = "The same, beside six clients of heavy queries and a stalled stream"
    yield Figure(what, f"{after:,.0f} a second, {after / before:.2f} of that")


def measure(options: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    if options.boards:
        yield from _memory(options, scratch / "many")
    if options.readings:
        yield from _ingest(options, scratch / "one")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench serving", description=__doc__)
    parser.add_argument("--boards", type=int, default=200)
    parser.add_argument("--rate", type=int, default=5, help="readings a second a board")
    parser.add_argument("--seconds", type=float, default=45, help="for each figure of memory")
    parser.add_argument("--readings", type=int, default=100_000, help="in each round of ingest")
    return report(partial(measure, parser.parse_args()))
