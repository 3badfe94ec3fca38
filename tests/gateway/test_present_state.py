"""What the page is told of the present: values, the age of troubles, and the alerts' history."""

import json

import pytest

from grainwire.provision.enrol import new_device
from grainwire.serve.http import devices
from grainwire.serve.outlet import alert_history
from grainwire.serve.outlet.alert_history import FILE_BYTES, AlertHistory
from grainwire.service import troubles
from grainwire.service.advice import Advice
from grainwire.service.status import status
from grainwire.store.readings.current import current
from grainwire.times import DAY_MS, now_ms
from support.commands import refuse, succeed
from support.desk import DEVICE, OFFSET, Desk
from support.sensors import Board


def report(number, device="shed"):
    said = {"alert": "a", "event": "silent", "firing": True, "text": "x" * 1000}
    return said | {"time_ms": number, "device": device, "sensor": None}


def test_a_reading_dated_ahead_does_not_freeze_the_value(folder):
    shed = Board(folder, "shed")
    shed.says("t", 99, at=now_ms() + DAY_MS)
    shed.says("only", 7, at=now_ms() + DAY_MS)
    shed.says("t", 20, 21)
    found = current(folder.series, folder.series.sensors())
    assert {key[1]: one.values[""] for key, one in found.items()} == {"t": 21, "only": 7}


def test_a_name_that_is_added_again_says_so(folder):
    Board(folder, "shed").says("t", 20)
    assert status(folder)["devices"][0]["earlier_boards"] == 0
    succeed(folder.path, "device", "revoke", "shed")
    folder.devices.add(new := new_device("shed", "usb"))
    (shed,) = status(folder)["devices"]
    assert (shed["earlier_boards"], shed["enrolled_ms"]) == (1, new.enrolled_ms)


def test_a_trouble_is_dated_and_becomes_a_note_once_it_has_stopped(tmp_path, monkeypatch):
    desk = Desk(tmp_path)
    monkeypatch.setattr(troubles, "now_ms", lambda: OFFSET + desk.uptime)
    watch = troubles.Troubles(desk.folder, desk.reception)

    def after(seconds):
        desk.uptime += 1000 * seconds
        watch.step()
        return watch.calm_since()

    desk.count(0, 2)
    assert after(0) == {}
    desk.count(5, 6, oldest=5)
    desk.reception.reject("wrong login")
    first = after(10)
    then = OFFSET + desk.uptime
    assert first == after(600) == {"gateway": {"dropped": then}, DEVICE.hex(): {"gaps": then}}
    desk.reception.reject("wrong login")
    assert after(10) == first | {"gateway": {"dropped": OFFSET + desk.uptime}}
    desk.folder.close()
    advice = [Advice("warning", topic, "", "") for topic in ("gaps", "faults", "clock")]
    dated = devices._dated(advice, {"gaps": now_ms() - DAY_MS, "faults": now_ms()})
    assert [one["level"] for one in dated] == ["note", "warning", "warning"]


def test_the_history_is_bounded_and_outlives_a_restart_and_a_torn_line(folder):
    for number in range(1000):
        AlertHistory(folder).add(report(number), None)
    files = sorted(folder.path.glob("alerts*"))
    assert sum(file.stat().st_size for file in files) < 2 * FILE_BYTES + 1000
    files[0].write_bytes(files[0].read_bytes()[:-20])
    AlertHistory(folder).add(report(1000), None)
    times = [one["time_ms"] for one in AlertHistory(folder).reports()]
    assert times == [1000, *range(998, times[-1] - 1, -1)] and len(times) > 300


def test_the_history_follows_a_rename_and_a_removal(folder):
    folder.devices.add(shed := new_device("shed", "usb"))
    history = AlertHistory(folder)
    history.add(report(1), shed.id)
    history.add(report(2, "host"), None)
    folder.devices.rename("shed", "barn")
    assert [one["device"] for one in history.reports()] == ["host", "barn"]
    succeed(folder.path, "device", "remove", "barn", "--yes")
    assert "barn" not in json.dumps(history.reports()) and len(history.reports()) == 1


def test_a_history_that_cannot_be_written_holds_no_report_up(folder, caplog):
    (folder.path / "alerts-v1.jsonl").mkdir()
    AlertHistory(folder).add(report(1), None)
    assert [one.name for one in caplog.records] == [alert_history.__name__]


@pytest.mark.parametrize("host", ["THIS-HOST", "HOST", "0.0.0.0"])
def test_a_placeholder_is_no_link(tmp_path, host):
    words = ("device", "add", "b", "--config", tmp_path / "b.json", "--link", f"mqtt://{host}:1883")
    assert f"no board can reach {host}" in refuse(tmp_path / "data", *words)
