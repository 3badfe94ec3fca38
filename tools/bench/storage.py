"""Bytes a reading at rest, and bytes written beside a row a grain with a hash index."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from grainwire.store.sqlite.folder import DATABASE_NAME

from . import Figure, _peers, _workloads, report_sized, skipped
from ._site import Site, bytes_written
from ._workloads import Workload

_AT_REST, _AT_REST_RESTARTING = 48, 150
_WRITTEN = 1 / 20
_GRAIN = 130
_POLL_EVERY = 20  # rounds. Sealing joins a sensor's commits, so their size leaves no trace at rest
_IDLE_HOURS = 2
_SEALS = 2 * 32_768 + 1000  # the journal is sealed twice while writes are counted


def _at_rest(path: Path, workload: Workload, readings: int) -> Figure:
    with closing(Site(path, workload)) as site:
        site.record(workload.rounds(readings), _POLL_EVERY)
        site.drain()
    each = (path / DATABASE_NAME).stat().st_size / site.recorded
    value = f"{each:.1f} bytes a reading, at {site.recorded:,}"
    return Figure(f"At rest: {workload.name}", value, str(_AT_REST), each <= _AT_REST)


def _restarting(path: Path, pause_ms: int, readings: int, target: int | None) -> Figure:
    """A board whose power is cut after each reading, so that each is a boot of its own."""
    workload = _workloads.fleet(1, 1)
    with closing(Site(path, workload)) as site:
        pages = site.folder.database.one("PRAGMA page_count")
        for _, ((value,),) in workload.rounds(readings):
            site.restart_and_record(pause_ms, value)
        site.drain()
        grown = site.folder.database.one("PRAGMA page_count") - pages
        each = grown * site.folder.database.one("PRAGMA page_size") / site.recorded
    name = f"At rest: a boot for each reading, every {pause_ms // 60_000} min"
    value = f"{each:.0f} bytes a reading, at {site.recorded:,}"
    return Figure(name, value, str(target), each <= target) if target else Figure(name, value)


def _add_rows(database: sqlite3.Connection, count: int) -> None:
    rows = ((os.urandom(32), time.time_ns(), bytes(_GRAIN)) for _ in range(count))
    with database:
        database.executemany("INSERT INTO grains VALUES (?, ?, ?)", rows)


def _plain_table(path: Path, rows: int) -> sqlite3.Connection:
    """One row a reading, of the board's grain alone, and no index but the hash's."""
    database = _peers.durable_sqlite(path)
    database.execute("PRAGMA cache_size = -300000")  # so that no page is written twice in a commit
    database.execute("CREATE TABLE grains (address BLOB UNIQUE, time_ms INTEGER, grain BLOB)")
    _add_rows(database, rows)
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return database


def _written(site: Site, workload: Workload, readings: int, backlog: bool) -> tuple[float, int]:
    """Bytes a reading, and readings a commit."""
    if backlog:
        site.record_offline(workload.rounds(readings), _POLL_EVERY)
    before, commits = bytes_written(), site.gateway.commits
    if not backlog:
        site.record(workload.rounds(readings))
    site.drain()
    site.folder.database.run("PRAGMA wal_checkpoint")
    commits = site.gateway.commits - commits
    return (bytes_written() - before) / site.recorded, round(site.recorded / commits)


def _written_by_peer(database: sqlite3.Connection, batch: int) -> float:
    commits = max(3, 10_000 // batch)
    before = bytes_written()
    for _ in range(commits):
        _add_rows(database, batch)
    database.execute("PRAGMA wal_checkpoint")
    return (bytes_written() - before) / (commits * batch)


def _written_when_idle(path: Path) -> Figure:
    """Once the last readings are sealed: with heartbeats, and the rounds of retention."""
    with closing(Site(path, _workloads.fleet(10), seed=9)) as site:
        before = bytes_written()
        site.world.run(_IDLE_HOURS * 3_600_000, step_ms=500)
        written = bytes_written() - before
        heard = min(len(board.link.acks) for board in site.world.boards)
    value = f"{written} bytes in {_IDLE_HOURS} hours, with {heard} heartbeats a board"
    return Figure("Written: idle", value, "none", not written)


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    million = round(1_000_000 * size)
    if office := _workloads.office(boards=9):
        yield _at_rest(scratch / "office", office, million)
    else:
        yield skipped("Real readings", _workloads.NO_DATA)
    yield _at_rest(scratch / "fleet", _workloads.fleet(), million)
    yield _written_when_idle(scratch / "fleet")
    yield _restarting(scratch / "minutely", 60_000, round(10_000 * size), _AT_REST_RESTARTING)
    yield _restarting(scratch / "seldom", 600_000, round(2_000 * size), None)
    cases = [
        ("100 a second from one board", _workloads.fleet(1, 4, 40), False),
        ("100 a second from 100 boards", _workloads.fleet(100, 1), False),
        ("a backlog of one board", _workloads.office() or _workloads.fleet(1), True),
        ("a backlog of 200 boards", _workloads.fleet(), True),
    ]
    with closing(_plain_table(scratch / "plain.db", million)) as peer:
        for seed, (name, workload, backlog) in enumerate(cases, 1):
            with closing(Site(scratch / "fleet", workload, seed)) as site:
                ours, batch = _written(site, workload, round(_SEALS * size), backlog)
            theirs = _written_by_peer(peer, batch)
            value = (
                f"{ours:.0f} bytes beside {theirs:,.0f}: 1/{theirs / ours:.0f}, {batch:,} a commit"
            )
            yield Figure(f"Written: {name}", value, "1/20", ours <= _WRITTEN * theirs)


def main() -> int:
    return report_sized(measure, __doc__)
