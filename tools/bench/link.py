"""One Unix-port board with default settings, from `record_scaled` to the ack, on loopback."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from grainwire.demo.cable import Cable
from processes import enrolled, free_port, on_micropython, running, start_gateway, start_mosquitto

from . import Figure, report_sized

_READINGS = 100_000


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    data = scratch / "data"
    with ExitStack() as stack:
        theirs, own = free_port(), free_port()
        stack.enter_context(running(start_mosquitto(scratch, theirs)))
        ends = stack.enter_context(closing(Cable())).ends
        options = ("--broker", f"mqtt://127.0.0.1:{theirs}", "--listen", f"127.0.0.1:{own}")
        stack.enter_context(running(start_gateway(data, *options, "--serial", ends[0])))
        for name, link in (
            ("embedded", f"mqtt://127.0.0.1:{own}"),
            ("mosquitto", f"mqtt://127.0.0.1:{theirs}"),
            ("pty", f"serial:{ends[1]}"),
        ):
            config, count = enrolled(data, name, link), round(_READINGS * size)
            rate = int(on_micropython("micropython", "stream.py", config, count))
            yield Figure(name, f"{rate:,} readings a second", "10,000", rate >= 10_000)


def main() -> int:
    return report_sized(measure, __doc__)
