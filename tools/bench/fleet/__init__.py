"""Sync beside a bare COPY of the same readings, and one sensor's query as the fleet grows."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psycopg

import programs
from bench import Figure, report
from grainwire import Store
from grainwire.fleet.passes import Replication
from grainwire.store.opening import open_hub
from grainwire.store.postgres.hub import Hub
from grainwire.store.sqlite.folder import DataFolder
from postgres import Postgres

from . import stores

_ROUNDS = 41
_WINDOW_MS = 600_000
_NOISE = 1.25  # of two medians, on a machine that does other things too
_BARE = "CREATE TABLE bare (time_ms bigint, device text, sensor text, seq bigint, value float8)"


def _sync(server: Postgres, owner: Hub, path: Path) -> float:
    """As the gateway's own role, from connecting to the last commit."""
    role = owner.members.add(path.name, None).role
    assert role
    owner.members.set_password(role, server.password)
    url = server.url(owner.database.url.parameters["dbname"]).replace("//owner:", f"//{role}:")
    start = time.perf_counter()
    with DataFolder(path) as folder, open_hub(url) as hub:
        Replication(folder, hub).run()
    return time.perf_counter() - start


def _copy(url: str, rows: bytes) -> float:
    """Into a table with no index. The text is ready before the clock starts."""
    with psycopg.connect(url, autocommit=True) as connection:
        start = time.perf_counter()
        with connection.cursor().copy("COPY bare FROM STDIN") as stream:
            stream.write(rows)
        return time.perf_counter() - start


def _queries(hub: Hub) -> dict[str, Callable[[], object]]:
    store, since = Store.over(hub), stores.START_MS
    sensor = {"device": "g0-3", "observer_id": "humidity", "since": since}
    ask = partial(store.query, limit=1000, until=since + _WINDOW_MS, **sensor)  # type: ignore[arg-type]
    sql = "SELECT time, value FROM readings_between(to_timestamp($1), to_timestamp($2))"
    sql += " WHERE device = 'g0-3' AND sensor = 'humidity'"
    in_sql = partial(hub.database.all, sql, (since // 1000, (since + _WINDOW_MS) // 1000))
    found = ask()["results"]
    assert len(found) == len(in_sql()) > 0
    by_address = partial(store.get, found[-1]["content_address"])
    return {"`Store.query`": ask, "in SQL": in_sql, "": by_address}


def _medians(*calls: Callable[[], object]) -> list[float]:
    """Taken in turns, so that all meet the same load."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [1000 * statistics.median(own) for own in times]


def measure(gateways: int, readings: int, scratch: Path) -> Iterator[Figure]:
    with Postgres(programs.require("postgres")) as server:
        bare = server.new_database()
        server.run(_BARE, bare.rpartition("/")[2])
        with open_hub(server.new_database()) as fleet, open_hub(server.new_database()) as single:
            synced = copied = 0.0
            for number in range(gateways):
                stores.build(path := scratch / f"g{number}", path.name, readings // gateways)
                synced += _sync(server, fleet, path)
                copied += _copy(bare, stores.as_rows(path))
            _sync(server, single, scratch / "g0")
            total = Store.over(fleet).query(limit=0)["total"]
            assert [(total,)] == server.run("SELECT count(*) FROM bare", bare.rpartition("/")[2])
            yield Figure(f"A bare `COPY` of {total:,} readings", f"{total / copied:,.0f} a second")
            rate = f"{total / synced:,.0f} a second, {copied / synced:.2f} of `COPY`"
            yield Figure(f"Sync of {gateways} gateways", rate, "0.33", 3 * copied >= synced)
            size = (
                "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind = 'r'"
            )
            size += " AND relnamespace::regnamespace::text LIKE 'grainwire%'"
            yield Figure("On the hub", f"{fleet.database.one(size) / total:.0f} bytes a reading")
            for hub in (single, fleet):
                hub.database.run("ANALYZE")
            alone, among = _queries(single), _queries(fleet)
            for how in alone:
                before, after = _medians(alone[how], among[how])
                times = f"{before:.1f} ms with 1 gateway, {after:.1f} ms with {gateways}"
                if how:
                    what = f"Ten minutes of one sensor, {how}"
                    yield Figure(what, times, "no slower", after <= _NOISE * before)
                else:
                    yield Figure("A reading by its address", times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", type=int, default=20)
    parser.add_argument("--readings", type=int, default=10_000_000, help="in all")
    options = parser.parse_args()
    return report(partial(measure, options.gateways, options.readings))
