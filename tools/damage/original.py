"""The store before any damage, and what lies in each of its pages."""

import json
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from grainwire import SpatioTemporalMemory, Store, address, encode
from grainwire.store.devices import Quarantined
from grainwire.store.sqlite.boards import LogLine
from grainwire.store.sqlite.folder import DATABASE_NAME, DataFolder
from grainwire.store.sqlite.segment_rows import TABLES
from grainwire.times import format_time
from simulator.gateway import Gateway
from simulator.world import START_MS, World

from .commands import attempt

PAGE = 4096
_ROUNDS = 10  # of readings, each sealed by itself

_KEPT = dict.fromkeys(("devices", "rollups", "quarantine", "log_lines", "boot_notes", "links"), "*")
_KEPT |= {"memory_vectors": "*", "grains": "id, address, state, successor, ended_ms, is_source"}


def numbers(data: Path) -> dict[str, Any]:
    """Each channel's statistics, which come from summaries and rollups."""
    with DataFolder(data) as folder, folder.database.skips.watched() as skipped:
        found: dict[str, Any] = {
            str((sensor.key, channel)): one and one[2:5] + (round(one.mean, 6),)
            for sensor in folder.series.sensors()
            for channel in sensor.channels
            for one in [folder.series.statistics(sensor, channel, None, None)]
        }
    return {} if skipped else found


def kept_rows(data: Path) -> dict[str, set[Any]]:
    """What no query shows, and a repair must keep too."""
    with closing(sqlite3.connect(data / DATABASE_NAME)) as database:
        return {
            table: set(database.execute(f"SELECT {columns} FROM {table}"))
            for table, columns in _KEPT.items()
        }


class Original:
    def __init__(self, scratch: Path, readings: int, seed: int = 0) -> None:
        self.data = scratch / "original"
        self.with_log = scratch / "with-log"  # as a killed gateway leaves it
        self.frames: list[bytes] = []  # all that its boards sent, and then what they send next
        self._live(scratch, readings, seed)
        self.bytes = (self.data / DATABASE_NAME).read_bytes()
        self.lines = set(attempt(self.data, "query", "--format", "jsonl").out.splitlines())
        self.rollups = set(attempt(self.data, "retention", "rollups").out.splitlines())
        self.rows = kept_rows(self.data)
        self.numbers = numbers(self.data)
        self.status = json.loads(attempt(self.data, "status", "--json").out)
        self.tables: dict[int, str] = {}
        self.held: dict[int, set[str]] = defaultdict(set)  # the addresses in each page
        self._map_pages()

    def _live(self, scratch: Path, readings: int, seed: int) -> None:
        with closing(World(seed)) as world:
            world.gateway.close()
            world.gateway = gateway = Gateway(world, scratch / "live", on_disk=True)
            gateway.start()
            receive = gateway.receive
            gateway.receive = lambda *sent: (self.frames.append(sent[0]), receive(*sent))  # type: ignore[assignment, func-returns-value, method-assign]
            boards = [world.add_board() for _ in range(3)]
            for board in boards:
                board.start()
            for step in range(_ROUNDS):
                gateway.folder.segments.compact()
                self._deliver(world, readings // _ROUNDS)
                if step == 3:
                    boards[0].cut_power()
                    boards[0].start()
                if step == 1:
                    before = format_time(world.true_ms)
                if step == 6:
                    _furnish(scratch / "live", before)
            shutil.copytree(scratch / "live", self.with_log)
            shutil.copytree(scratch / "live", self.data)
            self._deliver(world, 90)
        for folder in (self.data, self.with_log):
            (folder / "reserve").unlink(missing_ok=True)
        assert attempt(self.data, "verify").code == 0

    def _deliver(self, world: World, readings: int) -> None:
        for _ in range(max(1, readings // 90)):
            for board in world.boards:
                for sensor in range(3):
                    board.record(10, sensor)
            world.run(1100)
        assert world.drain()

    def _map_pages(self) -> None:
        """By SQLite's own account of them, which owes nothing to the code under test."""
        with closing(sqlite3.connect(self.data / DATABASE_NAME)) as database:
            sql = "SELECT name, path, pageno, pagetype, ncell FROM dbstat ORDER BY name, path"
            pages = database.execute(sql).fetchall()
        self.tables = {page: name for name, _, page, _, _ in pages}
        with DataFolder(self.data) as folder:
            for table in (*TABLES, "grains"):
                rows = iter(_addresses(folder, table))
                cells: list[set[str]] = []
                for name, path, page, kind, count in pages:
                    if name == table and kind == "leaf":
                        cells = [next(rows) for _ in range(count)]
                        self.held[page] = set().union(*cells)
                    elif name == table and kind == "overflow":
                        self.held[page] = cells[int(path.rpartition("/")[2][:3], 16)]


def _addresses(folder: DataFolder, table: str) -> list[set[str]]:
    """Of each row, in the order of their ids."""
    if table == "grains":
        return [{a.hex()} for (a,) in folder.database.all("SELECT address FROM grains ORDER BY id")]
    rows: dict[int, set[str]] = defaultdict(set)
    for one in folder.segments.load(table, "1 ORDER BY s.id"):
        rows[one.id].update(
            map(address, one.segment.upgraded(one.shape, one.stamp)) if one.stamp else ()
        )
    return list(rows.values())


def _furnish(data: Path, before: str) -> None:
    """All else that a season leaves in a store."""
    table = data.with_name("cellar.csv")
    rows = (f"{format_time(START_MS + n * 60_000)},{12 + n % 7 / 10}" for n in range(300))
    assert attempt(data, "prune", "--before", before).code == 0
    table.write_text("time,temperature\n" + "\n".join(rows))
    for command in (("import", table), ("retention", "set", "--max-size", "1GB")):
        assert attempt(data, *command).code == 0

    def fact(number: int, **more: object) -> bytes:
        claim = {"subject": f"door {number % 9}", "relation": "is", "object": f"state {number}"}
        return encode(
            {"type": "fact", "confidence": 1, "created_at": START_MS + number} | claim | more
        )

    with Store(data) as store:
        stored = store.put_batch(fact(number) for number in range(40))
        for number, old in enumerate(stored[:5]):
            store.supersede(old, fact(100 + number))
        for number in range(12):
            store.put(fact(200 + number, user_id=("ann", "bo", "cy")[number % 3]))
        store.put(fact(300, invalidation_policy={"mode": "locked"}))
        store.delete(stored[-1])
        store.erase("cy")
    with SpatioTemporalMemory(data) as memory:
        for number in range(20):
            vector, time = np.array([number, 1, 2], np.float32), START_MS / 1000 + number
            memory.add(f"a crate numbered {number}", number, 1, timestamp=time, embedding=vector)
    with DataFolder(data) as folder, folder.database.transaction():
        boot = next(folder.boots.all())
        folder.boards.add_lines(boot.device, [LogLine("1", START_MS, "log", "valve stuck")])
        refused = (START_MS, "synced", "ERR_SCHEMA", "it has no type", b"grain")
        folder.quarantine.add([Quarantined(boot.device, boot.row, 0, 0, *refused)])
