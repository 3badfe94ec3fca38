"""Series, the feed and seals: the hub answers as the gateway does."""

import random

import pytest

from grainwire.oms.shape import split
from grainwire.service.status import status
from grainwire.store.opening import open_hub
from grainwire.store.postgres.administration import add_server
from grainwire.store.postgres.connection import HubUrl
from grainwire.store.postgres.segment_rows import buckets_in, hours
from grainwire.store.readings import series as series
from grainwire.store.readings.segment import Segment
from support.desk import OFFSET
from support.fleet_views import AIR, DOOR, IMU, Board, host_reading, reader_url
from support.memories import addresses, fact


def assert_same_series(local, hub):
    sensors, chance = local.sensors(), random.Random(1)
    assert hub.sensors() == sensors and sensors
    assert set(hub.stays()) == set(local.stays())
    assert hub.latest_of(sensors) == local.latest_of(sensors)
    for sensor in sensors:
        assert hub.sensors(sensor.device, sensor.observer_id) == [sensor]
        assert hub.latest(sensor) == local.latest(sensor)
        times = [reading.time_ms for reading in local.readings(sensor)]
        spans = [sorted(chance.choice(times) + chance.randrange(2) for _ in "ab") for _ in "abc"]
        for span in [(None, None), *spans]:
            for newest in (False, True):
                both = [list(one.readings(sensor, *span, newest=newest)) for one in (local, hub)]
                assert both[0] == both[1]
            for channel in (*sensor.channels, "absent"):
                asked = (sensor, channel, *span)
                assert list(hub.samples(*asked)) == list(local.samples(*asked))
                own = local.statistics(*asked)
                assert hub.statistics(*asked) == (own and pytest.approx(own, rel=1e-14))
                drawn = [[b[:5] for b in one.buckets(*asked, 20)] for one in (local, hub)]
                assert drawn[0] == drawn[1]


def furnish(station):
    chance, board = random.Random(0), Board(station, "probe", pose="1,2,0", place="cellar")
    for first in (0, 300, 600):
        station.seal()
        seconds = range(first * 40, (first + 300) * 40, 40)
        board.record([(AIR, s, chance.randrange(-500, 3000)) for s in seconds])
        board.record([(IMU, seconds[-1] + n, n, -n) for n in range(1, 20)])
        states = enumerate(["open", "2", "nan", "2", "shut"], 30)
        board.record([(DOOR, seconds[-1] + n, state) for n, state in states])
        station.sync()
        board.place(pose=f"{first},2,0")
    for n in range(40):
        station.store.put(host_reading(n * 0.25, n * 700))
    station.store.put(host_reading(7, 5, "scale", context={"unit": "kg", "tare": "0.5"}))
    station.store.put(host_reading(180, 6, "height", user_id="ann"))
    station.sync()


@pytest.mark.parametrize("spread", [False, True], ids=["one server", "a data server"])
def test_series_as_on_the_gateway_for_a_role_that_only_reads(fleet, request, spread):
    if spread:
        server = request.getfixturevalue("spare_servers")[0]
        add_server(fleet.hub.database, "east", HubUrl(server.new_database()))
    north = fleet.gateway("north")
    furnish(north)
    with open_hub(reader_url(fleet)) as hub:
        assert_same_series(north.folder.series, hub.series)
        assert not hub.series.sensors(observer_id="height")
        wrist, air = (addresses(north.store.query(observer_id=n)) for n in ("wrist", "air"))
        north.store.supersede(wrist[3], host_reading(99, 3000))
        for address in (wrist[7], air[5], *addresses(north.store.query(observer_id="scale"))):
            north.store.delete(address)
        north.sync()
        assert not hub.series.sensors(observer_id="scale")
        assert_same_series(north.folder.series, hub.series)
        assert hub.seal_of(air[6]).intact and hub.seal_of(wrist[0]).intact
    assert not fleet.faults()


def test_a_long_range_is_drawn_from_summaries(fleet, north, monkeypatch):
    values = [9999 if n == 777 else n % 50 for n in range(2000)]
    Board(north, "probe").record([(AIR, n * 60, value) for n, value in enumerate(values)])
    north.seal()
    north.sync()
    (sensor,) = fleet.hub.series.sensors()
    monkeypatch.setattr(series, "_READ_ONE_BY_ONE", 0)
    fleet.sql("UPDATE grainwire.segments SET data = ''")
    buckets = fleet.hub.series.buckets(sensor, "", None, None, 10)
    assert sum(b.size for b in buckets) == 2000 and max(b.maximum for b in buckets) == 99.99


def test_devices_of_one_name_are_kept_apart(fleet, north, south):
    for value, station in ((1000, north), (2000, south)):
        Board(station, "probe").record([(AIR, n, value) for n in range(5)])
        station.store.put(host_reading(value, 1))
        station.sync()
    hub = fleet.hub.series
    means = {s.device: hub.statistics(s, "", None, None).mean for s in hub.sensors()}
    assert means == {"probe@north": 10, "probe@south": 20, "@north": 1000, "@south": 2000}
    assert [r.sensor.device for r in hub.latest_of(hub.sensors())] == sorted(means)
    assert {stay.sensor.device for stay in hub.stays()} == set(means)
    assert [s.device for s in hub.sensors("probe")] == ["probe@north", "probe@south"]
    assert {"probe@north", "probe@south", "boiler"} < {
        device["name"] for device in status(fleet.hub)["devices"]
    }
    for device, objects in {
        "probe@south": ["20.00"] * 5,
        "@north": ["1000"],
        "probe": ["10.00", "20.00"] * 5,
        "probe@west": [],
    }.items():
        found = fleet.store.query(device=device)
        assert [one["grain"]["object"] for one in found["results"]] == objects
        assert found["total"] == len(objects)


def test_a_board_that_two_gateways_heard_is_one_sensor(fleet, north, south):
    north.count(0, 30, shared=True)
    south.count(0, 50, shared=True)
    for station in (north, south):
        station.sync()
    (sensor,) = fleet.hub.series.sensors()
    assert sensor.device == "boiler"
    assert [value for _, value in fleet.hub.series.samples(sensor, "", None, None)] == [*range(50)]
    assert fleet.hub.series.statistics(sensor, "", None, None).size == 50
    assert fleet.hub.series.latest(sensor).texts == {"": "49"}


def test_what_the_hub_supersedes_leaves_the_series(fleet, north):
    old, _ = (north.store.put(host_reading(n, n)) for n in (1, 2))
    north.sync()
    fleet.store.supersede(old, fact())
    (sensor,) = fleet.hub.series.sensors()
    assert list(fleet.hub.series.samples(sensor, "", None, None)) == [(OFFSET + 2000, 2)]


def test_the_feed_gives_each_new_reading_once(fleet, north, south):
    north.count(0, 10)
    north.sync()
    feed = fleet.hub.feed()

    def polled(**options):
        return sorted((r.sensor.device or "", int(r.texts[""])) for r in feed.poll(**options))

    assert polled() == []
    north.count(10, 12)
    north.seal()
    south.count(0, 1)
    south.store.put(host_reading(5, 1))
    south.store.put(host_reading(6, 2, user_id="ann"))
    for station in (north, south):
        station.sync()
    assert polled() == [("", 5), ("north-board", 10), ("north-board", 11), ("south-board", 0)]
    south.seal()
    south.sync()
    assert polled() == []
    late = fleet.gateway("late")
    for first in (0, 20):
        late.count(first, first + 20)
        late.sync()
    assert len(polled(limit=5)) == 20 and polled(last_only=True) == [("late-board", 39)]


def test_a_seal_is_checked_against_the_chain_of_its_gateway(fleet, north, south):
    south.count(0, 5)
    south.sync()
    reading = addresses(south.store.query())[0]
    assert fleet.hub.seal_of(reading) is None
    south.seal()
    first, _ = south.store.put_batch([fact(), fact()])
    south.sync()
    for address in (reading, first):
        own, seal = south.folder.seal_of(address), fleet.hub.seal_of(address)
        assert seal == own._replace(subject=f"{own.subject} of south") and seal.intact
        assert fleet.hub.readings.upgraded(address) == south.folder.readings.upgraded(address)
    fleet.sql("UPDATE grainwire.grains SET stored_ms = 1")
    fleet.sql("UPDATE grainwire.audit SET time_ms = 1 WHERE kind = 'seal'")
    assert not fleet.hub.seal_of(first).intact and not fleet.hub.seal_of(reading).intact


def test_summaries_of_readings_that_are_out_of_order():
    shape = split(host_reading(0, 0))[0]
    times = [7_200_000, 5, 3_600_000, 9, 7]
    segment = Segment([*range(5)], times, times, [["1", "2", "off", "2", "-3"]])
    assert list(buckets_in(hours(shape, segment), 0)) == [
        (5, 9, 3, -3, 2, 1),
        (7_200_000, 7_200_000, 1, 1, 1, 1),
    ]
