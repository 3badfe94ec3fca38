import csv
import io
import json

import pytest

from grainwire import Robot, SpatioTemporalMemory, Store, to_arrow
from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import format_time, now_ms
from support.commands import attempt, refuse, succeed
from support.memories import fact
from support.season import DAY, HOUR, MARCH, Plot, columns, each, stats


@pytest.fixture
def plot(folder):
    made = Plot(folder, "house", place="north", tags=["glass"])
    made.record("air", each(HOUR, ["21.53", "22.00", "40.00", "23.10"]), seal=True)
    return made


def table(data, *options):
    text = succeed(data, "query", "--format", "csv", "--type", "observation", *options)
    return list(csv.DictReader(io.StringIO(text)))


def values(data, *options):
    return [row["value"] for row in table(data, *options)]


def correct(data, *arguments):
    """Returns the id that undoes it."""
    return succeed(data, "sensor", *arguments).split()[-1]


def test_every_view_gives_the_corrected_values_and_can_show_the_raw(site, folder, plot, store):
    stored, feed = list(store.blobs()), folder.feed()
    correct(site.data, "calibrate", "house/air", "--offset", "-1.5")
    correct(
        site.data,
        "discard",
        "house/air",
        "--since",
        "2026-03-27T02:00",
        "--until",
        "2026-03-27T03:00",
    )
    assert (
        list(store.blobs(type="observation")) == stored and store.query(type="fact")["total"] == 2
    )
    assert values(site.data) == ["20.03", "20.50", "21.60"]
    assert values(site.data, "--raw") == ["21.53", "22.00", "40.00", "23.10"]
    assert "20.03 °C" in (shown := succeed(site.data, "query")) and "north  glass" in shown
    assert "21.60 °C" in succeed(site.data, "tail", "--limit", "0")
    assert columns(stats(site.data), "count", "min", "max") == [(3, 20.03, 21.6)]
    assert to_arrow(store, type="observation")["value"].to_pylist() == [20.03, 20.5, 21.6]
    assert to_arrow(store, raw=True, type="observation")["value"].to_pylist()[0] == 21.53
    remarks = [(r.get("corrected"), r.get("discarded")) for r in store.query()["results"]]
    assert remarks[1:3] == [({"object": "20.50"}, None), (None, True)]
    for name, options, there, absent in (
        ("a.lp", (), "20.03", "=40"),
        ("b.lp", ("--raw",), "=40", "20.03"),
    ):
        succeed(site.data, "export", site.path / name, *options)
        text = (site.path / name).read_text()
        assert there in text and absent not in text
    (sensor,) = folder.series.sensors()
    assert [b.maximum for b in folder.series.buckets(sensor, "", None, None, 10)] == [
        20.03,
        20.5,
        21.6,
    ]
    with SpatioTemporalMemory(site.data) as memory:
        assert "max 21.6 " in memory.dispatch_tool_call("sensor_statistics", {"sensor": "air"})
        assert "21.60 °C" in memory.dispatch_tool_call("list_sensors", {})
    plot.record("air", [(now_ms(), "30.00")])
    assert [reading.texts for reading in feed.poll()] == [{"": "28.50"}]
    assert "whole" in succeed(site.data, "verify")


def test_the_later_calibration_counts_and_each_can_be_undone(site, plot):
    first = correct(site.data, "calibrate", "house/air", "--offset", "1")
    second = correct(
        site.data, "calibrate", "house/air", "--scale", "2", "--since", "2026-03-27T02:00"
    )
    assert values(site.data) == ["22.53", "23.00", "80.00", "46.20"]
    listed = json.loads(succeed(site.data, "undo", "--json"))
    assert columns(listed, "id", "subject") == [(first, "house/air"), (second, "house/air")]
    assert "undid the calibration of house/air" in succeed(site.data, "undo", second)
    assert values(site.data) == ["22.53", "23.00", "41.00", "24.10"]
    assert f"the nearest is '{first}'" in refuse(site.data, "undo", second)
    succeed(site.data, "undo", first)
    assert values(site.data) == values(site.data, "--raw")
    assert "nothing to undo" in succeed(site.data, "undo")


def test_from_now_on_leaves_the_past_and_the_latest_value_is_not_a_discarded_one(
    site, folder, plot
):
    correct(site.data, "discard", "house/air", "--since", "now")
    plot.record("air", [(now_ms() + 1, "99")])
    assert len(values(site.data)) == 4
    assert folder.series.latest_of(folder.series.sensors())[0].texts == {"": "23.10"}


def test_one_channel_and_an_angle_that_wraps(site, plot):
    plot.record("imu", [(MARCH, {"ax": "1.0", "ay": "2.0"})], "imu", "g")
    plot.record("vane", [(MARCH, 355)], "wind", "°")
    correct(site.data, "calibrate", "house/imu", "--channel", "ay", "--offset", "0.25")
    correct(site.data, "discard", "house/imu", "--channel", "ax")
    correct(site.data, "calibrate", "house/vane", "--offset", "10")
    assert json.loads(table(site.data, "--observer", "imu")[0]["context"]) == {"ay": "2.25"}
    assert values(site.data, "--observer", "vane") == ["5"]


def test_criteria_judge_corrected_values_and_no_fault(site, plot):
    with Robot(site.data, "arm") as robot:
        goal = robot.goal("Cool", until="air < 20")
        heading = robot.goal("Face north", until="350 <= vane <= 10")
        plot.record("air", [(now_ms() + 1, "21")])
        plot.record("vane", [(now_ms() + 1, 355)], "heading", "°")
        assert (goal.check().state, heading.check().state) == ("unmet", "met")
        correct(site.data, "calibrate", "house/air", "--offset", "-1.5")
        succeed(site.data, "device", "rename", "house", "glass")
        assert goal.check().state == "met"
        correct(site.data, "edit", "glass/air", "--valid", "-55,84")
        plot.record("air", [(now_ms() + 2, "-127")])
        plot.record("vane", [(now_ms() + 2, 11)], "heading", "°")
        assert "out of range" in str(goal.check()) and heading.check().state == "unmet"


def test_corrections_outlive_retention_and_reach_the_rollups(site, plot, store):
    correct(
        site.data,
        "discard",
        "house/air",
        "--since",
        "2026-03-27T02:00",
        "--until",
        "2026-03-27T02:01",
    )
    succeed(site.data, "prune", "--before", "2026-04-01")
    correct(site.data, "calibrate", "house/air", "--offset", "-1.5", "--until", "2026-03-27T02:00")
    assert [row["mean"] for row in store.rollups()] == [20.03, 20.5, 23.1]


def test_an_export_carries_corrections_to_its_own_readings_alone(site, plot, tmp_path):
    correct(site.data, "calibrate", "house/air", "--offset", "-1.5")
    succeed(site.data, "export", file := tmp_path / "all.mg")
    succeed(fresh := tmp_path / "fresh", "import", file)
    assert values(fresh)[0] == "20.03"
    with DataFolder(other := tmp_path / "other") as folder:
        Plot(folder, "house").record("air", [(MARCH - DAY, 7)])
    succeed(other, "import", file)
    assert values(other)[0] == "7"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("discard", "hous/air"), "no device is named 'hous'; the nearest is 'house'"),
        (("discard", "house/aire"), "no sensor of house is named 'aire'; the nearest is 'air'"),
        (("discard", "air"), "the nearest is 'house/air'"),
        (("discard", "house/air", "--channel", "x"), "has no channel 'x'"),
        (("discard", "house/air", "--since", "1h", "--until", "2h"), "is empty"),
        (
            ("discard", "house/air", "--since", "2h", "--until", "1h"),
            "the nearest is at 2026-03-27T03",
        ),
        (("calibrate", "house/air"), "needs an offset"),
        (("calibrate", "house/air", "--offset", "1,5"), "not '1,5'"),
        (("calibrate", "house/air", "--offset", "nan"), "not 'nan'"),
        (("calibrate", "house/air", "--scale", "0"), "discard them"),
        (("edit", "house/air"), "say what the sensor is"),
        (("edit", "house/air", "--valid", "84,-55"), "is not a range"),
    ],
)
def test_a_slip_is_named_and_changes_nothing(site, plot, store, arguments, words):
    assert words in refuse(site.data, "sensor", *arguments)
    assert store.query(type="fact")["total"] == 0


def logger_file(path, first, count):
    rows = (f"{format_time(MARCH + n * HOUR)},{n}\n" for n in range(first, first + count))
    path.write_text("time,soil\n" + "".join(rows))
    return path


def imports(data):
    return {one["subject"]: one["id"] for one in json.loads(succeed(data, "undo", "--json"))}


def test_an_import_of_a_table_is_taken_back_whole_and_can_be_made_again(site, plot, tmp_path):
    files = [logger_file(tmp_path / name, first, 5) for name, first in (("a.csv", 0), ("b.csv", 3))]
    succeed(site.data, "import", *files, "--device", "house")
    assert "3 readings of house" in succeed(site.data, "undo")
    succeed(site.data, "undo", imports(site.data)["a.csv"])
    assert values(site.data, "--observer", "soil") == ["5", "6", "7"]
    succeed(site.data, "undo", imports(site.data)["b.csv"])
    assert "soil" not in succeed(site.data, "sensor", "list") and len(values(site.data)) == 4
    assert "imported" not in succeed(site.data, "device", "list")
    assert "whole" in succeed(site.data, "verify")
    assert "imported 5 readings" in succeed(site.data, "import", files[0], "--device", "house")
    succeed(site.data, "repair")
    assert list(imports(site.data)) == ["a.csv"] and "whole" in succeed(site.data, "verify")


def test_an_import_of_grains_is_taken_back_within_the_policies(site, store, tmp_path):
    mine = store.put(here := fact())
    with Store(tmp_path / "theirs") as theirs:
        theirs.put_batch(
            [
                here,
                fact(),
                locked := fact(invalidation_policy={"mode": "locked"}),
            ]
        )
        theirs.supersede(theirs.put(fact()), fact())
    succeed(tmp_path / "theirs", "export", file := tmp_path / "theirs.mg")
    succeed(site.data, "import", file)
    later = store.put(fact())
    said = attempt(site.data, "undo", imports(site.data)["theirs.mg"])
    assert "1 grains stay, since their policies" in said.out
    assert sorted(store.blobs(superseded=True)) == sorted(
        [locked, *map(store.get_blob, (mine, later))]
    )
    assert "whole" in succeed(site.data, "verify")
