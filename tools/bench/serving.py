"""What HTTP costs a gateway: its memory with many boards, and its ingest under heavy readers."""

import argparse
import compileall
import socket
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

import grainwire
from grainwire.store.sqlite.folder import DataFolder
from processes import enrolled, free_port, on_micropython, running, start_boards, start_gateway

from . import Figure, report
from .gateway import _resident

_LIMIT_MB = 100
_ROUNDS = 5
_HEAVY = ("readings?limit=5000", "grains?limit=1000", "series?observer=bme280-1&device=fast")
_PAGE = ("status", "sensors", "series?observer=n&device=board-0&since=10m", "grains?limit=50")


@contextmanager
def _asking(port: int, paths: tuple[str, ...], pause_s: float) -> Iterator[None]:
    """A client for each path, which asks again and again; and a stream that nobody reads."""
    done, opener = threading.Event(), build_opener(ProxyHandler({}))

    def ask(path: str) -> None:
        while not done.wait(pause_s):
            with opener.open(f"http://127.0.0.1:{port}/api/v1/{path}") as answer:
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
    """In MB: with shared pages counted once, and as the sum of the processes' resident sizes."""
    held, summed = [], []
    for _ in range(max(1, round(2 * seconds))):
        time.sleep(0.5)
        held.append(_resident(gateway))
        summed.append(sum(one.memory_info().rss for one in (gateway, *gateway.children())) / 1e6)
    return max(held), max(summed)


def _memory(options: argparse.Namespace, data: Path) -> Iterator[Figure]:
    compileall.compile_dir(Path(grainwire.__file__).parent, quiet=1)  # as an install does
    broker, port = free_port(), free_port()
    link = f"mqtt://127.0.0.1:{broker}"
    configs = [enrolled(data, f"board-{number}", link) for number in range(options.boards)]
    with ExitStack() as stack:
        listeners = ("--listen", f"127.0.0.1:{broker}", "--http", f"127.0.0.1:{port}")
        gateway = psutil.Process(stack.enter_context(running(start_gateway(data, *listeners))).pid)
        for boards in start_boards(configs, 10**6, options.rate):
            stack.enter_context(running(boards))
        peaks = {f"{options.boards} boards, and no client": _peak(gateway, options.seconds)}
        with _asking(port, _PAGE, 1):
            peaks["With a page's queries each second"] = _peak(gateway, options.seconds)
        with _asking(port, ("map", "goals"), 1):
            peaks["After the map and the goals"] = _peak(gateway, options.seconds / 4)
        with DataFolder(data) as folder:
            stored = sum(totals.stored for totals in folder.boots.totals().values())
    for what, (held, summed) in peaks.items():
        value = f"{held:.0f} MB; the processes' resident sizes add up to {summed:.0f}"
        yield Figure(what, value, f"{_LIMIT_MB} MB", held <= _LIMIT_MB)
    yield Figure("Stored meanwhile", f"{stored:,} readings")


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
    parser.add_argument("--seconds", type=float, default=40, help="for each figure of memory")
    parser.add_argument("--readings", type=int, default=100_000, help="in each round of ingest")
    return report(partial(measure, parser.parse_args()))
