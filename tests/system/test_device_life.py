import json
import os
import pty
import subprocess

import pytest

from grainwire import Store, encode
from support.commands import refuse, rows, succeed
from support.season import HOUR, MARCH, Plot, columns, each, stats
from support.served import client, serving
from support.site import counting, wait_for

ON_DEMAND = """
    import select
    interval = node.setting("interval_s", 60)
    water = node.sensor("meter", "water", unit="L", kind="counter")
    probe = node.sensor("probe", "temperature", unit="°C", decimals=2, valid=(-55, 84))
    lines = select.poll()
    lines.register(sys.stdin, select.POLLIN)
    while True:
        node.poll()
        if lines.poll(5):
            litres, degrees = map(float, sys.stdin.readline().split())
            water.record(int(litres))
            is_good = probe.record(degrees)
            assert node.flush(30000)
            print("sent", is_good, node.status()["faults"], interval.value)
"""


def report(board, litres, degrees):
    board.popen.stdin.write(f"{litres} {degrees}\n".encode())
    board.popen.stdin.flush()
    return board.expect("sent").split()[1:]


def devices(data):
    return json.loads(succeed(data, "status", "--json"))["devices"]


def test_a_season_beside_a_running_gateway_with_no_visit_to_the_board(site):
    data, config = site.data, site.enrol("boiler", None, "--place", "cellar")
    gateway, url = serving(site)
    board = site.board(config, ON_DEMAND)
    assert report(board, 100, 20) == ["True", "0", "60"]
    succeed(data, "device", "rename", "boiler", "heater")
    succeed(data, "device", "edit", "heater", "--place", "attic", "--tag", "warm")
    wait_for(lambda: "interval_s" in succeed(data, "device", "show", "heater"))
    succeed(data, "device", "set", "heater", "interval_s=5")
    gateway.stop()  # so that the board logs in again, under the name that it knows
    gateway, url = serving(site)
    assert report(board, 110, 85) == ["False", "1", "5"]

    newcomer = site.path / "newcomer" / "grainlet.json"
    succeed(data, "device", "add", "boiler", "--link", site.url, "--config", newcomer)
    site.board(newcomer, counting(2)).finish()
    successor = site.path / "successor" / "grainlet.json"
    succeed(data, "device", "replace", "heater", "--config", successor)
    new_board = site.board(successor, ON_DEMAND)
    wait_for(lambda: report(new_board, 4, 22)[2] == "5")
    wait_for(lambda: "login refused" in succeed(data, "status"))

    with client(url) as http:
        found = http.get("/api/v1/stats", params={"device": "heater", "by": "place"}).json()["rows"]
        assert columns(found, "place", "type", "min", "increase", "faults") == [
            ("attic", "temperature", 22, None, 1),
            ("attic", "water", 4, 14, 0),
            ("cellar", "temperature", 20, None, 0),
            ("cellar", "water", 100, 0, 0),
        ]
        series = http.get("/api/v1/series", params={"observer": "meter"}).json()
        assert sum(series["channels"][0]["increase"]) == 14
        readings = http.get("/api/v1/readings", params={"observer": "probe", "values": "raw"})
        assert columns(readings.json()["readings"], "device", "value")[:2] == [
            ("heater", 20),
            ("heater", 85),
        ]
        assert http.get("/api/v1/stats", params={"device": "heatr"}).status_code == 404
    assert [row.value for row in rows(data, device="boiler")] == ["0", "1"]

    assert "add --yes" in site.refusal("device", "remove", "heater")
    succeed(data, "device", "remove", "heater", "--yes")
    assert columns(devices(data), "name", "stored") == [("boiler", 2)]
    assert columns(stats(data), "device", "count") == [("boiler", 2)]
    site.board(newcomer, counting(1, 2)).finish()
    gateway.stop()
    assert "3 readings checked" in succeed(data, "verify")
    succeed(data, "repair")
    assert columns(devices(data), "name", "stored") == [("boiler", 3)]


def shown(data, *options):
    lines = succeed(data, "query", "--type", "observation", *options).splitlines()[1:]
    return [tuple(line.split()[1:4]) for line in lines]


def test_two_devices_swap_names_and_each_keeps_its_history(site, folder, store):
    one, other = Plot(folder, "a"), Plot(folder, "b")
    one.record("air", each(HOUR, [1, 2]), seal=True)
    other.record("air", each(HOUR, [8], MARCH + 2 * HOUR))
    store.set_status(rows(site.data)[0].content_address, "verified")  # now it is a whole grain
    for old, new in (("a", "x"), ("b", "a"), ("x", "b")):
        succeed(site.data, "device", "rename", old, new)
    one.record("air", each(HOUR, [3], MARCH + 3 * HOUR))
    assert shown(site.data, "--device", "b") == [("b", "air", value) for value in "123"]
    assert shown(site.data, "--device", "a") == [("a", "air", "8")]
    assert (store.query(device="b")["total"], store.query(device="a")["total"]) == (3, 1)
    assert columns(stats(site.data), "device", "count") == [("a", 1), ("b", 3)]
    assert "3 readings" in succeed(site.data, "device", "remove", "b", "--yes")
    assert shown(site.data) == [("a", "air", "8")] and store.query(superseded=True)["total"] == 1
    assert "whole" in succeed(site.data, "verify")


def test_a_backlog_belongs_where_it_was_taken(site, folder):
    plot = Plot(folder, "cart", place="shed", pose="1,2", tags=["a"])
    succeed(site.data, "device", "edit", "cart", "--place", "field", "--pose", "", "--untag", "a")
    moved_ms = folder.devices.named("cart").past[-1].until_ms
    plot.record("air", [(moved_ms - 1, 1), (moved_ms, 2)])
    assert [(r.place, r.pose, r.tags) for r in rows(site.data)] == [
        *(("shed", "1.0,2.0,0.0", ("a",)), ("field", "", ()))
    ]


def test_a_name_shows_once_in_status(site, folder, tmp_path):
    Plot(folder, "cellar").record("air", each(HOUR, [1]))
    succeed(site.data, "device", "revoke", "cellar")
    Plot(folder, "cellar").record("air", each(HOUR, [2], MARCH + HOUR))
    (tmp_path / "old.csv").write_text("time,air (°C)\n2025-01-01T00:00:00Z,3\n")
    succeed(site.data, "import", tmp_path / "old.csv", "--device", "cellar")
    succeed(site.data, "device", "rename", "cellar", "vault")
    assert columns(devices(site.data), "name", "link", "revoked", "stored") == [
        ("vault", "usb", False, 3)
    ]
    assert succeed(site.data, "status").count("\nvault  ") == 1


def test_removal_asks_first_and_keeps_to_the_policies(site, folder):
    Plot(folder, "cellar").record("air", each(HOUR, [1, 2]))
    for answer, is_there in (("\n", True), ("y\n", False)):
        succeed(site.data, "preset", "sox")
        assert "7 years" in refuse(site.data, "device", "remove", "cellar", "--yes")
        succeed(site.data, "preset", "none")
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer.encode())
        said = subprocess.run(
            site.command("device", "remove", "cellar"),
            stdin=terminal,
            capture_output=True,
            text=True,
        )
        os.close(keyboard), os.close(terminal)
        assert "cellar and its 2 readings for good?" in said.stdout
        assert bool(folder.devices.find("cellar")) == is_there
    Plot(folder, "held")
    fields = {"type": "observation", "observer_id": "air", "observer_type": "x", "object": "1"}
    fields["created_at"] = MARCH
    fields |= {"context": {"gw:device": "held"}, "invalidation_policy": {"mode": "hold"}}
    Store.over(folder).put(encode(fields))
    assert "under a hold" in refuse(site.data, "device", "remove", "held", "--yes")
    assert folder.devices.find("held")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("rename", "celar", "x"), "no device is named 'celar'; the nearest is 'cellar'"),
        (("rename", "cellar", "attic"), "the name attic is in use"),
        (("rename", "cellar", "a/b"), "cannot name a device"),
        (("edit", "loft", "--place", "x"), "it is attic now"),
        (("edit", "attic"), "say what changes"),
        (("edit", "attic", "--pose", "up"), "a pose is X,Y"),
        (("edit", "attic", "--untag", "x"), "has no tag 'x'"),
        (("replace", "atic"), "the nearest is 'attic'"),
        (("remove", "atic", "--yes"), "the nearest is 'attic'"),
    ],
)
def test_a_slip_is_named_and_changes_nothing(site, folder, arguments, words):
    Plot(folder, "cellar"), Plot(folder, "loft")
    folder.devices.rename("loft", "attic")
    before = folder.devices.all()
    assert words in refuse(site.data, "device", *arguments)
    assert folder.devices.all() == before
