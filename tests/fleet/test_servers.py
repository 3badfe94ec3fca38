"""The shares on two data servers, behind a third."""

import psycopg
import pytest

from grainwire import SigningKey, encode
from grainwire.oms.errors import GrainwireError
from grainwire.store.opening import open_hub
from grainwire.store.postgres.administration import add_server
from grainwire.store.postgres.connection import HubUrl
from support import reference
from support.desk import COUNTER, OFFSET
from support.fleet import assert_confined, run_sql
from support.memories import addresses, fact

FORTY_DAYS = 40 * 86_400_000


def test_a_fleet_on_two_data_servers(fleet, spare_servers):
    urls = {
        name: server.new_database()
        for name, server in zip(("east", "west"), spare_servers, strict=True)
    }
    for name, url in [*urls.items(), ("east", urls["east"])]:
        add_server(fleet.hub.database, name, HubUrl(url))
    north, south = fleet.gateway("north"), fleet.gateway("south")
    earlier = reference.sync(0, OFFSET - FORTY_DAYS)
    north.desk.send(0, [(COUNTER, 1, [-1])], own_sync=earlier, latest=earlier)
    terms = {"type": "goal", "description": "dock", "goal_state": "active", "subject": "south"}
    goal = north.store.put(encode(terms | {"created_at": OFFSET}, key=SigningKey.generate()))
    for first, station in ((0, north), (1, south)):
        station.count(0, 40 + first)
        old = station.store.put(fact(object="oil spill", user_id=f"user {first}"))
        station.sync()
        station.store.supersede(old, fact(object="clean floor"))
        station.store.delete(addresses(station.store.query(device=f"{station.name}-board"))[0])
        station.sync()
    expected = sorted([-1, *range(1, 40), *range(1, 41)])
    assert sorted(fleet.values()) == expected and not fleet.faults() and south.store.exists(goal)
    assert all(map(fleet.store.exists, addresses(south.store.query())))
    assert fleet.store.search("clean floor")["total"] == 2 and fleet.store.erase("user 1") == 1

    held = (
        "SELECT tableoid::regclass::text, sum(count) FROM grainwire.segments GROUP BY 1 ORDER BY 1"
    )
    assert run_sql(urls["east"], held) == [
        ("grainwire_1.segments_2025_12", 1),
        ("grainwire_1.segments_2026_01", 39),
    ]
    assert run_sql(urls["west"], held) == [("grainwire_2.segments_2026_01", 40)]
    kinds = "SELECT DISTINCT relkind FROM pg_class WHERE relnamespace = 'grainwire_1'::regnamespace"
    assert fleet.sql(kinds) == [("f",)]

    assert_confined(south, north)
    assert south.sql("SELECT DISTINCT umoptions FROM pg_user_mappings") == [(None,)]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        south.sql("CREATE FOREIGN TABLE pg_temp.theirs (gateway int) SERVER grainwire_east")
    with pytest.raises(GrainwireError, match="name the hub itself"):
        open_hub(urls["east"])
    with pytest.raises(GrainwireError, match="is a hub"):
        add_server(fleet.hub.database, "loop", HubUrl(fleet.url))

    # With one server down, a sensor on the other is still read, and its gateway still sends.
    spare_servers[0].kill()
    try:
        south.count(41, 45)
        with pytest.raises(GrainwireError):
            south.sync()
        rows = "SELECT count(*) FROM grainwire.readings WHERE gateway = 'south' AND seq > 40"
        assert run_sql(urls["west"], "SELECT max(last_seq) FROM grainwire.segments") == [(44,)]
        north.count(40, 45)
        with pytest.raises(GrainwireError):
            north.sync()
    finally:
        spare_servers[0].start()
    north.sync()
    assert fleet.sql(rows) == [(4,)]
    assert len(fleet.values()) == len(expected) + 9 and not fleet.faults()
