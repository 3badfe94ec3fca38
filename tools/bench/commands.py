"""A command's round trip, from another process to a Unix-port board, with its two grains stored.

The peer is a reading's round trip on the same link, from `record` until `flush` has its ack.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

from grainwire.demo.cable import Cable
from grainwire.service import ordering
from processes import enrolled, free_port, on_micropython, running, start_gateway

from . import Figure, report_sized

_CALLS = 200
_PAUSE_S = 0.013  # in step with no timer at either end
_TARGET_MS = 50


def _trip_ms(data: Path, name: str) -> float:
    time.sleep(_PAUSE_S)
    began = time.perf_counter()
    ending = ordering.call(data, name, "pump", {"seconds": 5}, 30, "the benchmark")
    if ending.outcome != "done":
        raise SystemExit(f"a command was not done: {ending}")
    return 1000 * (time.perf_counter() - began)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    data, place, count = scratch / "data", f"127.0.0.1:{free_port()}", max(2, round(_CALLS * size))
    with closing(Cable()) as cable, ThreadPoolExecutor(1) as pool:
        links = {"mqtt": f"mqtt://{place}", "serial": f"serial:{cable.ends[1]}"}
        configs = {name: enrolled(data, name, link) for name, link in links.items()}
        with running(start_gateway(data, "--listen", place, "--serial", cable.ends[0])):
            for name, config in configs.items():
                board = pool.submit(on_micropython, "micropython", "obeying.py", config, count + 1)
                _trip_ms(data, name)  # it waits for the board to connect
                trips = sorted(_trip_ms(data, name) for _ in range(count))
                middle, tail = median(trips), trips[count * 99 // 100]
                times = 1000 * middle / float(board.result())
                value = f"median {middle:.1f} ms, {times:.1f} times the peer"
                value += f"; 99th percentile {tail:.1f} ms"
                yield Figure(
                    f"A command, over {name}", value, f"{_TARGET_MS} ms", tail < _TARGET_MS
                )


def main() -> int:
    return report_sized(measure, __doc__)
