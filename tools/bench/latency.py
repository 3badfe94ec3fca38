"""The time from `record` on a Unix-port board until another process can read it in the store."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from grainwire.store.sqlite.folder import DataFolder
from processes import enrolled, free_port, on_micropython, running, start_gateway

from . import Figure, report_sized

# How many readings, the pause between them, and whether each is flushed.
_CASES = {
    "A reading after a quiet second": (12, 1200, False),
    "100 a second": (1500, 10, False),
    "Each followed by `flush`": (300, 10, True),
}
_LOOK_S = 0.001


def _delays_ms(folder: DataFolder, config: Path, count: int, *pace: int) -> list[float]:
    feed = folder.feed()
    delays: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        board = pool.submit(on_micropython, "micropython", "latency.py", config, count, *pace)
        while len(delays) < count:
            if board.done():
                board.result()
            time.sleep(_LOOK_S)
            readings = feed.poll()
            now_us = time.time_ns() // 1000
            delays += [(now_us - us) / 1000 for r in readings for us in r.values.values()]
    return sorted(delays)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    data, place = scratch / "data", f"127.0.0.1:{free_port()}"
    config = enrolled(data, "board", f"mqtt://{place}")
    with running(start_gateway(data, "--listen", place)), DataFolder(data) as folder:
        for name, (count, pause_ms, flush) in _CASES.items():
            count = max(2, round(count * size))
            delays = _delays_ms(folder, config, count, pause_ms, +flush)
            tail = "99th percentile" if count >= 100 else "worst"
            value = f"median {median(delays):,.1f} ms, {tail} {delays[count * 99 // 100]:,.1f} ms"
            yield Figure(f"{name} ({count:,} readings)", value)


def main() -> int:
    return report_sized(measure, __doc__)
