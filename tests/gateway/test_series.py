import random
from dataclasses import replace

import pytest

from grainwire import Store, encode
from grainwire.store.jumps import Jumps
from grainwire.store.readings import series as series
from grainwire.store.retention import prune
from support.desk import COUNTER, OFFSET, Desk

HOUR = 3_600_000


def host_reading(value, time_ms, unit="Nm", **more):
    fields = {"type": "observation", "observer_id": "wrist", "observer_type": "torque"}
    fields |= {"object": value, "created_at": time_ms, "context": {"unit": unit}}
    return encode(fields | more)


def fill(desk, sizes, step_ms=7000, seed=1):
    """Seals each batch but the last. Returns every (time, value)."""
    chance, truth = random.Random(seed), []
    for size in sizes:
        desk.folder.segments.compact()
        for start in range(0, size, 100):
            first = len(truth)
            numbers = range(first, first + min(100, size - start))
            batch = [(n * step_ms, chance.randrange(-1000, 1000)) for n in numbers]
            desk.uptime = batch[-1][0] + 1000
            desk.send(first, [(COUNTER, uptime, [value]) for uptime, value in batch])
            truth += [(OFFSET + uptime, value) for uptime, value in batch]
    return truth


def check_ranges(desk, truth):
    (sensor,) = desk.folder.series.sensors()
    chance = random.Random(2)
    for _ in range(25):
        since, until = sorted(chance.choice(truth)[0] + chance.randrange(2) for _ in "ab")
        inside = [pair for pair in truth if since <= pair[0] < until]
        asked = (sensor, "", since, until)
        assert list(desk.folder.series.samples(*asked)) == inside
        found, buckets = (
            desk.folder.series.statistics(*asked),
            desk.folder.series.buckets(*asked, 20),
        )
        if not inside:
            assert (found, buckets) == (None, [])
            continue
        low, high = (pick(inside, key=lambda pair: pair[1]) for pick in (min, max))
        assert found[:5] == (inside[0][0], inside[-1][0], len(inside), low[1], high[1])
        assert found.mean == pytest.approx(sum(value for _, value in inside) / len(inside))
        assert (found.minimum_ms, found.maximum_ms) == (low[0], high[0])
        assert len(buckets) <= 20
        assert series.merged(buckets)[:5] == found[:5]


@pytest.mark.parametrize("one_by_one", [0, 10**6])
def test_any_range_gives_what_the_readings_give(tmp_path, monkeypatch, one_by_one):
    monkeypatch.setattr(series, "_READ_ONE_BY_ONE", one_by_one)
    desk = Desk(tmp_path)
    check_ranges(desk, fill(desk, [1500, 30, 40, 700, 5, 200, 90]))


def test_a_deleted_reading_leaves_the_series_and_a_cited_one_stays(tmp_path):
    desk = Desk(tmp_path)
    truth = fill(desk, [400, 30, 40, 20])
    (sensor,) = desk.folder.series.sensors()
    readings = list(desk.folder.series.readings(sensor))
    assert [(r.time_ms, r.values[""]) for r in readings] == truth
    with Store(tmp_path) as store:
        store.set_status(readings[440].address, "verified")
        for index in (410, 7):
            store.delete(readings[index].address)
            del truth[index]
    check_ranges(desk, truth)
    assert desk.folder.series.latest(sensor) == readings[-1]


def test_pruned_hours_stay_in_the_statistics(tmp_path):
    desk = Desk(tmp_path)
    fill(desk, [1100, 30, 600, 10])
    (sensor,) = desk.folder.series.sensors()
    before = desk.folder.series.statistics(sensor, "", None, None)
    assert sum(prune(desk.folder, OFFSET + 100 * HOUR, Jumps())) == 1740
    assert desk.folder.series.statistics(sensor, "", None, None)[2:6] == before[2:6]
    assert desk.folder.database.all("SELECT * FROM summaries") == []


def test_whole_grains_are_a_series_for_each_unit_without_text_or_personal_data(tmp_path):
    folder = Desk(tmp_path).folder
    with Store(tmp_path) as store:
        wrong = store.put(host_reading("500", OFFSET))
        store.put_batch(
            [
                host_reading("5.0", OFFSET + 1),
                host_reading("44", OFFSET + 2, "lbf in"),
                host_reading("a wrench lies on the bench", OFFSET + 3),
                host_reading("nan", OFFSET + 4),
                host_reading("7", OFFSET + 5, user_id="u-1"),
            ]
        )
        store.supersede(wrong, host_reading("4.9", OFFSET))
    metric, other = folder.series.sensors()
    assert (metric.unit, other.unit, metric.device) == ("Nm", "lbf in", None)
    assert list(folder.series.samples(metric, "", None, None)) == [(OFFSET, 4.9), (OFFSET + 1, 5)]
    assert folder.series.statistics(metric, "", None, None).maximum_ms == OFFSET + 1
    assert [r.texts[""] for r in folder.series.latest_of([metric, other])] == ["5.0", "44"]


def test_a_device_that_is_moved_has_two_stays(tmp_path):
    desk = Desk(tmp_path)
    desk.count(0, 10)
    assert [stay[1:] for stay in desk.folder.series.stays()] == [
        (None, None, None, (), OFFSET, OFFSET + 9)
    ]
    desk.folder.segments.compact()
    desk.folder.devices.update(
        replace(desk.folder.devices.named("boiler"), pose="1,2,0"), OFFSET + 10
    )
    desk.restart()
    for first in (10, 20):
        desk.count(first, first + 10)
        found = [(s.pose, s.first_ms, s.last_ms) for s in desk.folder.series.stays()]
        assert found == [(None, OFFSET, OFFSET + 9), ("1,2,0", OFFSET + 10, OFFSET + first + 9)]


def test_the_feed_gives_each_new_reading_once_across_sealing(tmp_path):
    desk = Desk(tmp_path)
    desk.count(0, 10)
    feed, chance, seen = desk.folder.feed(), random.Random(3), []
    for first in range(10, 1000, 10):
        desk.count(first, first + 10)
        if chance.random() < 0.3:
            desk.folder.segments.compact()
        if chance.random() < 0.5:
            seen += feed.poll(limit=15)
    with Store(tmp_path) as store:
        store.set_status(seen[5].address, "verified")
        store.put(host_reading("1000", OFFSET))
    while more := feed.poll():
        seen += more
    assert [reading.values[""] for reading in seen] == list(range(10, 1001))
