"""A board's whole cost a reading, up to its ack, beside `json.dumps` and umqtt.simple at QoS 1."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import programs
from processes import (
    FIRMWARE,
    enrolled,
    free_port,
    on_micropython,
    running,
    start_gateway,
    start_mosquitto,
)

from . import Figure, _workloads, report_sized, skipped

_TIME, _BYTES = 0.5, 0.05
# How many readings, and how many a second. The last pace gives each a frame and an ack of its own.
_PACES = {"Flat out": (20_000, 0), "100 a second": (1000, 100), "1 a second": (10, 1)}


def _umqtt() -> Path | None:
    folders = (*os.environ.get("MICROPYPATH", "").split(":"), f"{Path.home()}/.micropython/lib")
    return next((Path(f) for f in folders if f and Path(f, "umqtt/simple.py").exists()), None)


def _compare(name: str, ours: list[float], peer: list[float], judged: bool) -> Iterator[Figure]:
    (processor, calls, allocated), (peer_processor, peer_calls, peer_allocated) = ours, peer
    if peer_processor:  # the 32-bit build cannot ask for it
        ratio = processor / peer_processor
        value = f"{processor:.1f} µs of processor beside {peer_processor:.1f}: {ratio:.2f}"
        value += f"; in calls {calls:.0f} µs beside {peer_calls:.0f}"
        yield Figure(name, value, *((str(_TIME), ratio <= _TIME) if judged else ("", True)))
    ratio = allocated / peer_allocated
    value = f"{allocated:.0f} bytes beside {peer_allocated:.0f}: {ratio:.3f}"
    yield Figure(name, value, *((str(_BYTES), ratio <= _BYTES) if judged else ("", True)))


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    peer = _umqtt()
    if peer is None:
        remedy = "`micropython -m mip install umqtt.simple`, or name its folder in MICROPYPATH"
        yield skipped("umqtt.simple", remedy)
        return
    workload = _workloads.office(sensors=1) or _workloads.fleet(1, 1)
    values = scratch / "values.json"
    values.write_text(json.dumps([rows[0][0] for _, rows in workload.rounds(2000)]))
    yield Figure("Values", workload.name)
    data, port = scratch / "data", free_port()
    url = f"mqtt://127.0.0.1:{port}"
    config = enrolled(data, "board", url)

    def cost(runtime: str, client: str, count: int, pace: int) -> list[float]:
        place = config if client == "grainlet" else port
        arguments = (client, place, values, max(2, round(count * size)), pace)
        return list(
            json.loads(on_micropython(runtime, "cost.py", *arguments, path=f"{FIRMWARE}:{peer}"))
        )

    with running(start_mosquitto(scratch, port)), running(start_gateway(data, "--broker", url)):
        for runtime, bits in (("micropython", 64), ("micropython-32", 32)):
            for name, (count, pace) in _PACES.items() if programs.find(runtime) else ():
                if bits == 32 and pace == 1:
                    continue
                ours, theirs = (cost(runtime, c, count, pace) for c in ("grainlet", "umqtt"))
                yield from _compare(f"{bits} bits, {name.lower()}", ours, theirs, pace != 1)
                if bits == 64 and not pace:
                    short = cost(runtime, "umqtt-short", count, pace)
                    yield from _compare("Beside id, value and time alone", ours, short, False)


def main() -> int:
    return report_sized(measure, __doc__)
