"""One Unix-port board with default settings, from `record_scaled` to the ack, on loopback."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import psutil

from grainwire.demo.cable import Cable
from processes import enrolled, free_port, on_micropython, running, start_gateway, start_mosquitto

from . import Figure, _peers, _workloads, report_sized, skipped

_READINGS = 200_000
_PEER_READINGS, _PEER_BATCH = 32_000, 1000
_TARGET = 5


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    data = scratch / "data"
    with ExitStack() as stack:
        theirs, own = free_port(), free_port()
        stack.enter_context(running(start_mosquitto(scratch, theirs)))
        ends = stack.enter_context(closing(Cable())).ends
        options = ("--broker", f"mqtt://127.0.0.1:{theirs}", "--listen", f"127.0.0.1:{own}")
        started = stack.enter_context(running(start_gateway(data, *options, "--serial", ends[0])))
        gateway = psutil.Process(started.pid)
        for name, link in (
            ("embedded", f"mqtt://127.0.0.1:{own}"),
            ("mosquitto", f"mqtt://127.0.0.1:{theirs}"),
            ("pty", f"serial:{ends[1]}"),
        ):
            config, count = enrolled(data, name, link), round(_READINGS * size)
            before_s = sum(gateway.cpu_times()[:2])
            rate = int(on_micropython("micropython", "stream.py", config, count))
            spent_us = 1e6 * (sum(gateway.cpu_times()[:2]) - before_s) / count
            yield Figure(name, f"{rate:,} readings a second", "10,000", rate >= 10_000)
            if name == "mosquitto":
                yield _beside_areev(scratch, spent_us, size)


def _beside_areev(scratch: Path, spent_us: float, size: float) -> Figure:
    name = "The whole gateway's processor time"
    if not find_spec("areev"):
        return skipped(name, "`pip install areev`")
    plain = _peers.plain_readings(_workloads.fleet(), round(_PEER_READINGS * size))
    its_us = 1e6 * _peers.into_areev(scratch, plain, _PEER_BATCH).processor_s / len(plain)
    times = its_us / max(spent_us, 1e-3)
    value = f"{spent_us:.1f} µs a reading, and areev's {its_us:.1f}: {times:.2f} times"
    return Figure(name, value, str(_TARGET), times >= _TARGET)


def main() -> int:
    return report_sized(measure, __doc__)
