"""Authenticate, verify, upgrade, commit and index, beside areev's batch add."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from grainwire.ingest.clock import Clock
from grainwire.ingest.committer import Committer
from grainwire.ingest.reception import Reception
from grainwire.links import host
from grainwire.store.folder import DATABASE_NAME, DataFolder
from grainwire.store.roster import Roster
from simulator import firmware
from simulator.world import START_MS, World

from . import Figure, report

_READINGS = 200_000
_BATCH = 500
_SENSORS = ("temperature", "humidity", "light", "co2")


def _values() -> list[int]:
    chance = random.Random(0)
    levels = [2150, 4000, 43000, 72000]
    values = []
    for step in range(_READINGS):
        levels[step % 4] += chance.randrange(-9, 10)
        values.append(levels[step % 4])
    return values


def _frames(values: list[int], folder: DataFolder) -> list[bytes]:
    """What the real firmware sends for these readings. Enrols its device in `folder` too."""
    with closing(World()) as world:
        world.gateway.start()
        board = world.add_board()
        board.start()
        world.run(500)
        sensors = [
            board.node.sensor(f"{k}-1", k, subject="office", unit="u", decimals=2) for k in _SENSORS
        ]
        firmware.running = board
        for step, value in enumerate(values):
            while not sensors[step % 4].record_scaled(value):
                world.run(10)
            world.now_ms += step % 2
        world.drain()
        folder.devices.add(board.device)
        folder.keys.save(board.device.id, world.gateway.folder.keys.of_device(board.device.id))
        return board.link.frames


def _grainwire(values: list[int], data: Path) -> tuple[float, int]:
    with DataFolder(data) as folder:
        frames = _frames(values, folder)
        roster = Roster(folder.devices, folder.keys)
        reception = Reception(roster, Clock(host.now(), None, trust=True), host.now)
        committer = Committer(folder, reception, host.boot_id())
        frames_a_commit = max(1, _BATCH * len(frames) // len(values))
        started = time.perf_counter()
        for index, frame in enumerate(frames):
            reception.receive(frame, lambda _ack: None)
            if index % frames_a_commit == 0:
                committer.commit()
        committer.commit()
        folder.readings.compact()
        elapsed = time.perf_counter() - started
        assert sum(totals.stored for totals in folder.boots.totals().values()) == len(values)
    return len(values) / elapsed, sum(map(len, frames))


def _areev(values: list[int], path: Path) -> float:
    import areev

    grains = [
        {
            "grain_type": "observation",
            "fields": {
                "created_at": START_MS + step,
                "observer_id": f"{_SENSORS[step % 4]}-1",
                "observer_type": _SENSORS[step % 4],
                "subject": "office",
                "content": f"{value / 100:.2f}",
            },
        }
        for step, value in enumerate(values)
    ]
    batches = [json.dumps(grains[at : at + _BATCH]) for at in range(0, len(grains), _BATCH)]
    store = areev.Areev(str(path), index_text=False, telemetry="off")
    started = time.perf_counter()
    for batch in batches:
        store.add_batch(batch)
    return len(values) / (time.perf_counter() - started)


def measure(scratch: Path) -> Iterator[Figure]:
    values = _values()
    rate, wire_bytes = _grainwire(values, scratch / "data")
    peer = _areev(values, scratch / "areev.db")
    yield Figure(f"areev, batches of {_BATCH}, no text index", f"{peer:,.0f} a second")
    yield Figure(
        "grainwire", f"{rate:,.0f} a second, {rate / peer:.1f} times areev", "1", rate >= peer
    )
    yield Figure("in frames", f"{wire_bytes / _READINGS:.1f} bytes a reading")
    size = (scratch / "data" / DATABASE_NAME).stat().st_size
    yield Figure(f"at rest, at {_READINGS:,}", f"{size / _READINGS:.1f} bytes a reading")


def main() -> int:
    return report(measure)
