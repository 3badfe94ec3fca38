"""Charts and the memory's tools on a hub, beside a gateway's own store and as the fleet grows."""

import argparse
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

import programs
from grainwire import SpatioTemporalMemory, encode
from grainwire.fleet.passes import Replication
from grainwire.oms.shape import split
from grainwire.oms.upgrade import Stamp
from grainwire.store.devices import Device
from grainwire.store.memory.index import UP, Area, MemoryIndex, Query, Wanted
from grainwire.store.opening import open_hub
from grainwire.store.postgres.administration import add_server
from grainwire.store.postgres.connection import HubUrl
from grainwire.store.readings.segment import PREFIX, Segment
from grainwire.store.readings.series import Series
from grainwire.store.sqlite.folder import DataFolder
from postgres import Postgres

from . import Figure, report
from .fleet import stores

_ROUNDS = 7
_DIM = 384
_WORDS = [f"{a}{b}{c}" for a in "bdfgklmnpr" for b in "aeiou" for c in "bdgklmnptx"]
_HOUR_MS = 3_600_000


def _sync(path: Path, url: str) -> float:
    start = time.perf_counter()
    with DataFolder(path) as folder, open_hub(url) as hub:
        Replication(folder, hub, path.name).run()
    return time.perf_counter() - start


def _beside(what: str, names: tuple[str, str], *calls: Callable[[], object]) -> Figure:
    """Taken in turns, so that both meet the same load."""
    times: list[list[float]] = [[], []]
    for _ in range(_ROUNDS):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(1000 * (time.perf_counter() - start))
    medians = (
        f"{statistics.median(t):.1f} ms {name}" for t, name in zip(times, names, strict=True)
    )
    return Figure(what, ", ".join(medians))


def _long_sensor(path: Path, days: int, size: int) -> None:
    """A reading a second. Its addresses are random bytes, which no chart reads."""
    fields = {"type": "observation", "observer_id": "air", "observer_type": "temperature"}
    shape = split(encode(fields | {"object": "0", "created_at": stores.START_MS}))[0]
    texts = [f"{random.randrange(4000) / 100:.2f}" for _ in range(2 * size)]
    with DataFolder(path) as folder, folder.database.transaction():
        folder.devices.add(device := Device(os.urandom(8), "boiler", "usb"))
        boot = folder.boots.begin(device.id, os.urandom(8), 1)
        stamp = Stamp(folder.keys.gateway_did, "boiler", boot.label, "synced")
        start = [stores.START_MS]
        folder.segments.append(boot, shape, stamp, Segment([0], start, start, [["20"]]))
        (owner,) = folder.database.all("SELECT shape, boot, stamp FROM journal")
        folder.segments.compact()
        for first in range(1, days * 86_400, size):
            numbers = list(range(first, first + size))
            times = [stores.START_MS + 1000 * number for number in numbers]
            values, prefixes = texts[random.randrange(size) :][:size], os.urandom(2 * PREFIX * size)
            folder.segments.sealer.seal(owner, Segment(numbers, times, times, [values], prefixes))


def _chart(series: Series, device: str, observer: str, *span: int | None) -> None:
    (sensor,) = series.sensors(device, observer)
    assert series.buckets(sensor, "", *span, 1000)  # type: ignore[call-arg, arg-type]


def _long_range(url: str, path: Path, days: int, size: int) -> Iterator[Figure]:
    _long_sensor(path, days, size)
    _sync(path, url)
    with DataFolder(path) as own, open_hub(url) as hub:
        _vacuum(url)
        charts = (partial(_chart, one.series, "boiler", "air", None, None) for one in (hub, own))
        what = f"A chart of {days} days at a reading a second, in segments of {size}"
        yield _beside(what, ("on the hub", "on its gateway"), *charts)


def _growth(urls: tuple[str, str], scratch: Path, gateways: int) -> Iterator[Figure]:
    for number in range(gateways):
        stores.build(path := scratch / f"g{number}", path.name, 100_000)
        for url in urls[bool(number) :]:
            _sync(path, url)
    hour = ("g0-3", "humidity", stores.START_MS, stores.START_MS + _HOUR_MS)
    with open_hub(urls[0]) as small, open_hub(urls[1]) as large:
        charts = (partial(_chart, hub.series, *hour) for hub in (small, large))
        yield _beside("A chart of an hour", ("with one gateway", f"with {gateways}"), *charts)


def _questions(index: MemoryIndex) -> dict[str, Callable[[], object]]:
    vector = np.random.default_rng(1).normal(size=_DIM).astype(np.float32)
    words, near = (_WORDS[3], _WORDS[400]), Wanted(near=(Area("map", (50, 50, 0), 5, UP),))
    both = Query(words, vector / np.linalg.norm(vector), 0.3)
    return {
        "The newest of a layer": partial(index.entries, Wanted(layer="l3"), "newest", 10),
        "The nearest, within 5 m": partial(index.entries, near, "nearest", 10),
        "A search by words": partial(index.ranked, Query(words), Wanted(), 10),
        "By words and meaning, within 5 m": partial(index.ranked, both, near, 10),
        "By words and meaning, with no filter": partial(index.ranked, both, Wanted(), 10),
    }


def _memory(url: str, path: Path, count: int) -> Iterator[Figure]:
    chance, vectors = random.Random(0), np.random.default_rng(0)
    with SpatioTemporalMemory(path) as memory:
        for n in range(count):
            text, place = " ".join(chance.choices(_WORDS, k=8)), (chance.random() for _ in "xy")
            x, y = (100 * share for share in place)
            vector = vectors.normal(size=_DIM)
            memory.add(text, x, y, 0, 1.7e9 + n, f"l{n % 8}", embedding=vector)
    rate = count / _sync(path, url)
    yield Figure(f"Sending {count:,} observations with their vectors", f"{rate:,.0f} a second")
    with DataFolder(path) as own, open_hub(url) as hub:
        hub.index_vectors()
        _vacuum(url)
        there, here = (_questions(one.memory_index()) for one in (hub, own))
        for what in there:
            yield _beside(what, ("on the hub", "on its gateway"), there[what], here[what])


def _vacuum(url: str) -> None:
    """As autovacuum soon would."""
    with open_hub(url) as hub:
        hub.database.run("VACUUM ANALYZE")


def measure(options: argparse.Namespace, scratch: Path) -> Iterator[Figure]:
    program = programs.find("postgres")
    assert program, "PostgreSQL is not installed"
    with ExitStack() as stack:
        front = stack.enter_context(Postgres(program))
        data = stack.enter_context(Postgres(program)) if options.data_server else None

        def new_hub() -> str:
            with open_hub(url := front.new_database()) as hub:
                if data:
                    add_server(hub.database, "data", HubUrl(data.new_database()))
            return url

        if options.days:
            yield from _long_range(new_hub(), scratch / "long", options.days, options.segment)
        if options.gateways:
            yield from _growth((new_hub(), new_hub()), scratch, options.gateways)
        if options.observations:
            yield from _memory(new_hub(), scratch / "robot", options.observations)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench hub_views", description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--segment", type=int, default=1024, help="readings in each")
    parser.add_argument("--gateways", type=int, default=20)
    parser.add_argument("--observations", type=int, default=20_000)
    parser.add_argument("--data-server", action="store_true", help="keep the shares on one")
    return report(partial(measure, parser.parse_args()))
