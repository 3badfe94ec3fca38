"""What an operator does to devices and sensors reaches the hub, and no other gateway's."""

import json

from grainwire.store.readings.corrections import MARK
from grainwire.times import format_time
from support.commands import succeed
from support.fleet import run_sql
from support.fleet_views import host_reading, reader_url
from support.memories import fact
from support.season import HOUR, MARCH, Plot, columns, each


def view(fleet, name="readings", where="true"):
    sql = f"SELECT gateway, device, text FROM grainwire.{name} WHERE {where} ORDER BY 1, 2, time"
    return run_sql(reader_url(fleet), sql)


def texts(rows):
    return [text for *_, text in rows]


def test_corrections_and_ranges_hold_in_the_view_as_on_the_gateway(fleet, north, south):
    readings = each(HOUR, ["21.53", "85.00", "40.00", "23.10", "-127.00"])
    Plot(north.folder, "house").record("air", readings, tags=["valid:-55..84"], seal=True)
    Plot(south.folder, "house").record("air", readings[:1])
    north.store.put(host_reading(5, 0))
    north.store.set_status(
        north.store.query(device="house")["results"][0]["content_address"], "verified"
    )
    undo = succeed(north.data, "sensor", "calibrate", "house/air", "--offset", "-1.5").split()[-1]
    succeed(north.data, "sensor", "calibrate", "wrist", "--scale", "2")
    succeed(
        north.data,
        "sensor",
        "discard",
        "house/air",
        "--since",
        "2026-03-27T02:00",
        "--until",
        "2026-03-27T03:00",
    )
    north.sync(), south.sync()
    assert texts(view(fleet)) == ["20.03", "21.60", "10", "21.53"]
    assert len(view(fleet, "raw_readings")) == 7
    assert columns(fleet.store.stats(), "device", "count", "min", "faults") == [
        *((None, 1, 10, 0), ("house@north", 2, 20.03, 2), ("house@south", 1, 21.53, 0))
    ]
    assert "20.03" in succeed(fleet.url, "query", "--device", "house@north")

    succeed(north.data, "undo", undo)
    succeed(north.data, "sensor", "edit", "house/air", "--valid", ",100")
    succeed(north.data, "device", "rename", "house", "glass")
    north.sync()
    expected = ["21.53", "85.00", "23.10", "-127.00"]
    assert texts(view(fleet, where="device = 'glass'")) == expected
    assert [
        r.texts[""] for r in fleet.hub.series.readings(*fleet.hub.series.sensors("glass"))
    ] == expected
    assert fleet.store.query(device="glass")["total"] == 5 and not fleet.faults()


def test_no_gateway_corrects_anothers_device_or_breaks_the_view(fleet, north, south):
    plot = Plot(north.folder, "house")
    plot.record("air", each(HOUR, [1]))
    Plot(south.folder, "own").record("air", each(HOUR, [2]))
    own = south.folder.devices.named("own").id
    for device, more in ((plot.id, "offset=5"), (own, "offset=x"), (own, "valid=9..1")):
        tags = [
            MARK,
            "version=1",
            "action=calibration",
            f"device={device.hex()}",
            "sensor=air",
            more,
        ]
        south.store.put(fact(relation=MARK, structural_tags=tags))
    north.sync(), south.sync()
    assert texts(view(fleet)) == ["1", "2"]
    assert columns(fleet.store.stats(), "max") == [(1,), (2,)]


def test_a_removal_and_an_undone_import_reach_the_hub_alone(fleet, north, south, tmp_path):
    plot = Plot(north.folder, "house")
    plot.record("air", each(HOUR, [1, 2]), seal=True)
    plot.record("air", each(HOUR, [3], MARCH + 2 * HOUR))
    Plot(south.folder, "house").record("air", each(HOUR, [9]))
    shared = south.store.put(fact())
    succeed(south.data, "export", grains := tmp_path / "south.mg", "--type", "fact")
    (table := tmp_path / "old.csv").write_text(f"time,soil\n{format_time(MARCH)},7\n")
    succeed(north.data, "import", grains, table, "--device", "cellar")
    north.sync(), south.sync()
    assert texts(view(fleet)) == ["7", "1", "2", "3", "9"]
    for one in json.loads(succeed(north.data, "undo", "--json")):
        succeed(north.data, "undo", one["id"])
    succeed(north.data, "device", "remove", "house", "--yes")
    north.sync(), south.sync()
    assert view(fleet) == [("south", "house", "9")]
    assert [sensor.name for sensor in fleet.hub.series.sensors()] == ["house/air"]
    assert (
        south.store.exists(shared) and fleet.store.exists(shared) and not north.store.exists(shared)
    )
    assert "removed" not in succeed(fleet.url, "status") and not fleet.faults()
    assert not north.folder.first_fault()


def test_a_renamed_board_moves_with_its_topics_and_its_erasures_find_it(fleet, north, south):
    Plot(north.folder, "house").record("air", each(HOUR, [1, 2]), seal=True)
    north.sync(), south.sync()
    succeed(north.data, "device", "rename", "house", "glass")
    north.store.delete(north.store.query(device="glass")["results"][0]["content_address"])
    succeed(north.data, "device", "move", "glass", "--to", "south", "--hub", north.url)
    south.sync()
    assert south.folder.devices.named("glass").call_sign == "house"
    assert view(fleet) == [("north", "glass", "2")] and not fleet.faults()
