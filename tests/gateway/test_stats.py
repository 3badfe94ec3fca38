import csv
import io
import math
import random
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from grainwire import GrainwireError, SpatioTemporalMemory, Store, encode
from grainwire.store import correcting
from grainwire.store.sqlite.folder import DataFolder
from grainwire.store.sqlite.summaries import SUMMARY_CHECKSUM
from grainwire.times import format_time, parse_time, parse_zone, span_starts
from support.commands import attempt, refuse, succeed
from support.season import DAY, HOUR, MARCH, MINUTE, Plot, columns, each, stats

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def plot(folder):
    return Plot(folder, "house", place="north")


def prune(site):
    succeed(site.data, "prune", "--before", "2026-11-01")


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25)])
def test_a_day_has_the_hours_of_its_zone(site, plot, day, hours):
    plot.record("air", each(HOUR, range(96), parse_time(day) - 2 * DAY), seal=True)
    rows = stats(site.data, "--every", "1d", "--timezone", "Europe/Berlin", "--since", day)
    assert rows[0]["start"].startswith(f"{day}T00:00:00+0") and rows[0]["count"] == hours
    by_hour = stats(site.data, "--every", "1h", "--tz", "europe/berlin", "--since", day)
    assert sum(row["start"].startswith(day) for row in by_hour) == hours


@pytest.mark.parametrize(
    ("every", "zone", "first", "second"),
    [
        ("1w", "Europe/Berlin", "2026-03-22T23:00", "2026-03-29T22:00"),
        ("monthly", "America/New_York", "2026-03-01T05:00", "2026-04-01T04:00"),
        ("3mo", "UTC", "2026-01-01", "2026-04-01"),
        ("1y", "UTC+05:30", "2025-12-31T18:30", "2026-12-31T18:30"),
        ("2 days", "UTC", "2026-03-27", "2026-03-29"),
        ("6h", "Asia/Kathmandu", "2026-03-26T18:15", "2026-03-27T00:15"),
        ("15min", "UTC", "2026-03-27T00:00", "2026-03-27T00:15"),
    ],
)
def test_spans_follow_the_calendar(every, zone, first, second):
    starts = span_starts(every, parse_zone(zone), MARCH + 1, MARCH + 2, 100)
    assert starts == [parse_time(first), parse_time(second)]


def test_today_and_yesterday_are_calendar_days_once_a_zone_is_set(site, plot, store):
    midnight = datetime.now(zone := ZoneInfo("Pacific/Auckland")).replace(
        hour=0, minute=0, second=0, microsecond=0
    )
    today, yesterday = (int((midnight - timedelta(n)).timestamp() * 1000) for n in (0, 1))
    plot.record("air", [(yesterday - 1, 1), (yesterday, 2), (today - 1, 3), (today, 4)])
    assert "none is set" in succeed(site.data, "timezone")
    assert "'Pacific/Auckland'" in refuse(site.data, "timezone", "Auckland")
    succeed(site.data, "timezone", zone)
    span = ("--since", "yesterday", "--until", "today")
    assert columns(stats(site.data, *span), "min", "max") == [(2, 3)]
    assert len(succeed(site.data, "query", "--format", "jsonl", *span).splitlines()) == 2
    assert store.query(since="today")["total"] == 1
    assert [row["count"] for row in store.stats(every=timedelta(days=1))] == [1, 2, 1]
    assert parse_time("2026-01-01", zone=zone) == parse_time("2026-01-01T00:00Z")
    assert "whole" in succeed(site.data, "verify")


def test_an_extreme_has_its_time_its_place_and_its_own_reading(site, folder, plot, store):
    plot.record("air", each(HOUR, [5, 9, 5, 2]), seal=True)
    other = Plot(folder, "shed", place="north")
    other.record("probe", each(HOUR, [1, 3]))
    folder.devices.update(replace(folder.devices.named("house"), place="south"), MARCH + DAY)
    plot.record("air", each(HOUR, [30, 20], MARCH + DAY - HOUR))
    north, south = store.stats(by="place")
    assert columns([north, south], "place", "count", "min", "max") == [
        ("north", 7, 1, 30),
        ("south", 1, 20, 20),
    ]
    assert (north["device"], north["min_sensor"], north["max_sensor"]) == (
        None,
        "shed/probe",
        "house/air",
    )
    assert north["max_time"] == "2026-03-27T23:00:00Z"
    assert store.get(north["max_address"])["object"] == "30" and len(north["max_address"]) == 64
    (whole,) = store.stats(by="type", type="temperature")
    assert (whole["min_place"], whole["place"], whole["count"]) == ("north", None, 8)
    assert columns(store.stats(place="south"), "sensor", "count") == [("air", 1)]
    assert columns(store.stats(by="device"), "device", "count") == [("house", 6), ("shed", 2)]


def test_a_counter_that_restarts_loses_nothing(site, plot):
    plot.record(
        "meter", each(8 * HOUR, [100, 110, 130, 5, 25, 0, 7]), "water", "L", ["kind:counter"]
    )
    expected = [(30,), (25,), (7,)]
    assert columns(stats(site.data, "--every", "1d"), "increase") == expected
    assert columns(stats(site.data, "--since", "2026-03-28"), "increase") == [(32,)]
    prune(site)
    assert columns(stats(site.data, "--every", "1d"), "increase", "max_address")[1] == (25, None)
    assert columns(stats(site.data, "--every", "1d"), "increase") == expected


@pytest.mark.parametrize(
    ("sensor", "of", "unit", "values", "kind", "column", "value"),
    [
        ("grid", "energy", "kWh", [1.2, 0.4, -0.6], "total", "increase", -1.8),
        ("pv", "energy", "kWh", [1.2, 2.0, 0.5], "counter", "increase", 1.3),
        ("battery", "energy", "Wh", [10, 20, 30], "level", "mean", 20),
        ("meter", "gas", "m³", [7, 8, 9.5], "counter", "increase", 2.5),
        ("vane", "wind_direction", "°", [355, 5, 15], "angle", "mean", 5),
        ("imu", "yaw", "rad", [3.1, -3.0, 3.1], "angle", "mean", -3.12),
        ("arm", "tilt", "°", [355, 5, 15], "level", "mean", 125),
    ],
)
def test_the_field_cases_kinds(site, plot, store, sensor, of, unit, values, kind, column, value):
    plot.record(sensor, each(MINUTE, values), of, unit)
    for _ in ("stored", "rolled up"):
        (row,) = store.stats()
        assert row["kind"] == kind and row[column] == pytest.approx(value, abs=0.01)
        prune(site)
    assert store.rollups()[0][column] == pytest.approx(value, abs=0.01)


def test_values_out_of_range_are_faults_and_the_operators_range_wins(site, plot):
    plot.record("probe", each(MINUTE, [-18.5, 85, -18.5, -127]), tags=["valid:-55..84"], seal=True)
    figures = ("count", "min", "max", "faults")
    assert columns(stats(site.data), *figures) == [(2, -18.5, -18.5, 2)]
    assert columns(stats(site.data, "--raw"), *figures) == [(4, -127, 85, 0)]
    succeed(site.data, "sensor", "edit", "house/probe", "--valid", "-55,125")
    assert columns(stats(site.data), *figures) == [(3, -18.5, 85, 1)]
    succeed(site.data, "sensor", "edit", "house/probe", "--valid", "declared", "--kind", "total")
    assert columns(stats(site.data), "kind", "faults") == [("total", 2)]
    assert "total  -55..84" in succeed(site.data, "sensor", "list")


def test_time_with_no_data_is_in_no_state(site, plot):
    morning = each(MINUTE, [0] * 60 + [1] * 10, MARCH + 8 * HOUR)
    plot.record("door", morning + each(MINUTE, [1] * 5 + [0] * 31, MARCH + 15 * HOUR), "door", "")
    for _ in ("stored", "rolled up"):
        (row,) = stats(site.data, "--every", "1d")
        assert (row["states"]["1"], row["changes"], row["count"]) == (15 * 60, 2, 106)
        assert 90 * 60 <= row["states"]["0"] <= 91 * 60
        assert "1: 15m" in succeed(site.data, "stats")
        prune(site)


def test_a_reported_change_lasts_while_its_board_runs(site, plot):
    times = [MARCH + hours * HOUR for hours in (8, 9, 23, 26)]
    plot.record("gate", zip(times, ["open", "shut"] * 2, strict=True), "latch", "")
    plot.record("air", [(MARCH + 30 * HOUR, 20)])
    plot.restart()
    plot.record("gate", [(MARCH + 40 * HOUR, "open"), (MARCH + 41 * HOUR, "shut")], "latch", "")
    rows = stats(site.data, "--every", "1d", "--observer", "gate")
    in_hours = [{state: s / 3600 for state, s in row["states"].items() if s > 1} for row in rows]
    assert in_hours == [{"open": 2, "shut": 14}, {"open": 3, "shut": 4}]
    (row,) = stats(
        site.data, "--observer", "gate", "--since", "2026-03-28", "--until", "2026-03-28T01:00"
    )
    assert (row["states"], row["count"]) == ({"open": 3600}, 0)


def test_channels_the_hosts_sensors_and_filters_that_no_summary_serves(site, plot, store):
    plot.record("imu", each(HOUR, [{"ax": 1, "ay": 5}, {"ax": 3, "ay": 7}]), "imu", "g", run_id="a")
    plot.record("imu", [(MARCH + DAY, {"ax": 8, "ay": 9})], "imu", "g", run_id="b")
    fields = {"type": "observation", "observer_id": "cpu", "observer_type": "load"}
    store.put_batch(encode(fields | {"object": str(n), "created_at": MARCH + n}) for n in (1, 2))
    assert columns(store.stats(), "device", "channel", "mean") == [
        *((None, "", 1.5), ("house", "ax", 4), ("house", "ay", 7))
    ]
    assert columns(stats(site.data, "--run-id", "a"), "channel", "max") == [("ax", 3), ("ay", 7)]
    table = list(csv.DictReader(io.StringIO(succeed(site.data, "stats", "--format", "csv"))))
    assert (table[0]["mean"], table[0]["increase"], len(table[0]["min_address"])) == ("1.5", "", 64)


def test_a_model_asks_the_same(site, plot):
    plot.record("meter", each(12 * HOUR, [1, 4, 9, 2]), "water", "L", ["kind:counter"])
    plot.record("door", each(MINUTE, [1, 1, 0, 0]), "door", "")
    plot.record("vane", each(MINUTE, [355, 5, 15]), "wind", "°")
    with SpatioTemporalMemory(site.data) as memory:

        def ask(**arguments):
            return memory.dispatch_tool_call("sensor_statistics", arguments)

        days = ask(sensor="water", every="1d").splitlines()
        assert "increase 3 L" in days[0] and "increase 7 L" in days[1]
        assert "1 for 2m, 1 changes" in ask(sensor="door")
        assert "north: 3 readings" in (wind := ask(sensor="wind", by="place"))
        assert "circular mean 5 °" in wind


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--device", "hose"), "no device is named 'hose'; the nearest is 'house'"),
        (("--observer", "Air"), "no sensor is named 'Air'; the nearest is 'air'"),
        (("--type", "temp"), "the nearest is 'temperature'"),
        (("--place", "nort"), "the nearest is 'north'"),
        (("--since", "1h", "--until", "2h"), "the span is empty"),
        (("--every", "often"), "'often' is not a span"),
        (("--every", "1s"), "over 500,000 spans"),
        (("--timezone", "Europe/Berln"), "the nearest is 'Europe/Berlin'"),
    ],
)
def test_a_slip_is_named(site, plot, options, words):
    plot.record("air", each(30 * DAY, [1, 2]))
    assert words in refuse(site.data, "stats", *options)


def test_a_span_with_no_readings_says_so(site, plot, store):
    plot.record("air", each(DAY, [1, 2]))
    assert attempt(site.data, "stats", "--since", "1h") == (0, "", "no readings in that span\n")
    with pytest.raises(GrainwireError, match="by sensor, device, place, type"):
        store.stats(by="room")


def by_hand(readings, kind, valid, corrections, zone):
    """For each day: the count, the extremes with their first times, the mean and the increase."""
    days, before = defaultdict(list), None
    for time, raw in sorted(readings):
        ruling = [c for c in corrections if c[0] <= time < c[1]]
        if not valid[0] <= raw <= valid[1] or any(c[2] is None for c in ruling):
            continue
        scale, offset = ruling[-1][2] if ruling else (1, 0)
        rise = 0 if before is None else raw if kind == "counter" and raw < before else raw - before
        days[datetime.fromtimestamp(time / 1000, zone).date()].append(
            (raw * scale + offset, time, rise * scale)
        )
        before = raw
    for _, held in sorted(days.items()):
        values = [value for value, _, _ in held]
        if kind == "angle":
            sums = (sum(part(math.radians(v)) for v in values) for part in (math.sin, math.cos))
            yield len(held), pytest.approx(math.degrees(math.atan2(*sums)) % 360)
            continue
        times = [format_time(min(t for v, t, _ in held if v == end(values))) for end in (min, max)]
        increase = None if kind == "level" else sum(rise for *_, rise in held)
        yield (
            len(held),
            pytest.approx(sum(values) / len(held)),
            min(values),
            max(values),
            *times,
            increase,
        )


@pytest.mark.parametrize("seed", range(24))
def test_summaries_give_what_the_readings_do(tmp_path, seed):
    chance = random.Random(seed)
    kind, zone = (
        ("level", "counter", "total", "angle")[seed % 4],
        chance.choice([BERLIN, ZoneInfo("Asia/Kolkata")]),
    )
    times = sorted(chance.sample(range(MARCH, MARCH + 4 * DAY, 1000), chance.choice([30, 1500])))
    readings, value = [], 0
    for time in times:
        value = chance.randrange(20) if chance.random() < 0.05 else value + chance.randrange(3)
        readings.append((time, 999 if chance.random() < 0.01 else value))
    with DataFolder(tmp_path) as folder:
        plot, valid = Plot(folder, "a"), chance.choice([(0, 500), (0, 1000)])
        late = set(chance.sample(readings, chance.choice([0, 10])))
        due = [one for one in readings if one not in late] + sorted(late)
        while due:
            size = chance.choice([3, 40, 400])
            tags = [f"kind:{kind}", f"valid:{valid[0]}..{valid[1]}"]
            plot.record("s", due[:size], "x", "°", tags, seal=chance.random() < 0.7)
            due = due[size:]
        if seed % 5 == 0:  # as a store of the first release has them
            folder.database.run_script(
                "UPDATE summaries SET minimum_at = NULL, minimum_id = NULL, maximum_at = NULL,"
                " maximum_id = NULL, opening = NULL, closing = NULL, falls = NULL, sine = NULL,"
                " cosine = NULL WHERE hour % 2;"
                f"UPDATE summaries SET checksum = {SUMMARY_CHECKSUM}"
            )
        sensor, corrections = correcting.sensor_named(folder, "a/s"), []
        for _ in range(chance.randrange(4)):
            span = sorted(chance.sample(times, 2))
            terms = chance.choice([None, (1, -3), (2, 1), (-1, 0)])
            wanted = (
                correcting.calibration(sensor, *map(str, terms))
                if terms
                else correcting.discarding()
            )
            correcting.correct(folder, sensor, wanted, None, *span)
            corrections.append((*span, terms))
        rows = Store.over(folder).stats(every="1d", timezone=zone)
        found = [
            (row["count"], row["mean"] % 360)
            if kind == "angle"
            else (
                *(row["count"], row["mean"], row["min"], row["max"]),
                *(format_time(parse_time(row[name])) for name in ("min_time", "max_time")),
                row["increase"],
            )
            for row in rows
            if row["count"]
        ]
        expected = list(by_hand(readings, kind, valid, corrections, zone))
        assert found == expected
        seen = [Decimal(r.texts[""]) for r in folder.series.readings(sensor)]
        assert len(seen) == sum(row[0] for row in expected)
        drawn = folder.series.statistics(sensor, "", None, None)
        assert (drawn.size, drawn.minimum, drawn.maximum) == (len(seen), min(seen), max(seen))
        assert not folder.first_fault()
