"""Alerts on a real store, with a clock that the test moves."""

import json
from types import SimpleNamespace

import pytest

from grainwire.oms.errors import GrainwireError
from grainwire.serve.outlet import alerts, contacts
from grainwire.serve.outlet.alert_settings import alert_of
from grainwire.store.sqlite.folder import DataFolder
from support.sensors import Board

START_MS = 1_768_471_200_000
MINUTE_MS = 60_000


class Bench:
    def __init__(self, folder):
        self.folder, self.seconds = folder, 0
        self.shed = Board(folder, "shed")

    @property
    def now_ms(self):
        return START_MS + round(self.seconds * 1000)

    def watch(self, **keys):
        self.sent, self.contacts = [], contacts.Contacts(self.folder)
        publisher = SimpleNamespace(room=lambda: 1)
        publisher.publish = lambda _topic, text, qos: self.sent.append(json.loads(text))
        alert = alert_of({key.rstrip("_"): v for key, v in keys.items()} | {"topic": "t"}, "a")
        self.alerts = alerts.Alerts(self.folder, self.contacts, publisher, [alert])
        return self.after(0)

    def after(self, seconds):
        """The texts of the reports that then come."""
        self.seconds += seconds
        before = len(self.sent)
        self.contacts.step()
        self.alerts.judge()
        self.alerts.step()
        return [report["text"] for report in self.sent[before:]]

    def says(self, sensor, *values, ago=0, **keywords):
        self.shed.says(sensor, *values, at=self.now_ms - ago * MINUTE_MS, **keywords)
        return self.after(0)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    with DataFolder(tmp_path / "data") as folder:
        made = Bench(folder)
        for module in (contacts, alerts):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: made.seconds))
            monkeypatch.setattr(module, "now_ms", lambda: made.now_ms)
        yield made


def test_a_hovering_value_is_reported_less_often_and_ends_in_its_true_state(bench):
    bench.watch(sensor="imu [g]", below=-1, above=1)
    bench.says("imu [g]", *("2", "1") * 100, "nan", "-3", unit="g")
    assert [report["event"] for report in bench.sent] == ["out_of_range", "in_range"] * 5
    assert bench.after(61) == ["shed imu [g] is -3 g, below -1"]
    assert {(r["alert"], r["rule"], r["firing"]) for r in bench.sent[::2]} == {("a", "a", True)}


def test_one_stray_reading_wakes_nobody_however_long_the_next_takes(bench):
    bench.watch(sensor="t", above=-15, for_="5m")
    assert bench.says("t", 85) + bench.after(3600) + bench.says("t", -18.5) == []
    assert bench.says("t", -9) + bench.after(299) + bench.says("t", -8) + bench.after(1) == []
    assert bench.says("t", -7) == ["shed t is -7, above -15, for 5 min"]
    assert bench.says("t", -18) == ["shed t is -18, in range again"]


def test_a_value_that_cannot_be_true_raises_no_alarm(bench):
    bench.shed.says("t", -18, at=START_MS)
    bench.shed.command("sensor", "edit", "shed/t", "--valid=-55,84")
    bench.shed.command("sensor", "calibrate", "shed/t", "--offset=-1.5", "--since", "2026-01-01")
    bench.watch(sensor="t", below=-25, above=-15)
    assert bench.says("t", -18.5, 85, -127, -14, -13) == ["shed t is -14.5, above -15"]


@pytest.mark.parametrize(("opened", "closed"), [("open", "closed"), (1, 0), ("ON", "OFF")])
def test_a_door_that_reports_only_changes_is_open_too_long(bench, opened, closed):
    bench.watch(sensor="door", state="open", for_="10m")
    assert bench.says("door", opened) + bench.after(599) + bench.says("door", closed) == []
    assert bench.after(600) + bench.says("door", opened) + bench.after(599) == []
    assert bench.after(1) == ["shed door is open, for 10 min"]
    assert bench.after(600) + bench.says("door", closed) == ["shed door is no longer open"]
    assert [report["event"] for report in bench.sent] == ["state_began", "state_ended"]


def test_a_backlog_of_a_door_is_judged_by_its_own_times(bench):
    bench.watch(sensor="door", above=0, for_="10m")
    assert bench.says("door", 1, ago=90) + bench.after(2) + bench.says("door", 0, ago=89) == []
    assert len(bench.says("door", 1, 0, ago=60, step=20 * MINUTE_MS)) == 2
    assert bench.sent[0]["time_ms"] == bench.now_ms - 60 * MINUTE_MS
    assert bench.says("door", 1, ago=120) + bench.after(3600) == []  # it waited for its time


def test_a_state_that_began_before_a_restart_is_not_forgotten(bench):
    bench.shed.says("pump", "Jammed", at=START_MS - 8 * MINUTE_MS)
    assert bench.watch(sensor="pump", state=["dry", "jammed"], for_="10m") + bench.after(119) == []
    assert bench.after(1) == ["shed pump is jammed, for 10 min"]


def test_a_counter_is_judged_by_its_increase_and_may_restart(bench):
    bench.watch(sensor="water", above=100, per="1h")
    said = []
    for litres in (5000, 5040, 5080, 30, 100, 100, 100):
        said += bench.says("water", litres, unit="L", kind="counter") + bench.after(1800)
    assert said == []
    assert bench.says("water", 201, unit="L", kind="counter") == [
        "shed water changed by 101 L in 1 h, above 100"
    ]


def test_a_range_of_an_angle_may_span_north(bench):
    bench.watch(sensor="wind", below=-20, above=20)
    assert bench.says("wind", 355, 5, 15, 330, unit="°") == ["shed wind is 330 °, below -20"]


def test_a_sensor_that_never_spoke_or_has_stopped_is_silent(bench):
    bench.watch(device="shed", sensor="imu*", silent="1m")
    assert (bench.after(59), bench.after(2)) == ([], ["shed imu* has been silent for 1 min"])
    assert bench.says("imu-1", 1) + bench.after(59) == ["shed imu* is back"]
    assert bench.after(1) == ["shed imu-1 has been silent for 1 min"]


@pytest.mark.parametrize("sensor", [{}, {"sensor": "t"}])
def test_silence_counts_from_a_boards_enrolment(bench, sensor):
    bench.watch(silent="30s", **sensor)
    assert bench.says("t", 1) + bench.after(29) == []
    with bench.folder.database.transaction():
        bench.folder.devices.revoke(bench.folder.devices.named("shed"), 1)
        bench.shed = Board(bench.folder, "shed")
    Board(bench.folder, "barn")
    assert bench.after(6) + bench.after(29) == []
    assert {text.partition(" for ")[2] for text in bench.after(1)} == {"30 s"}
    assert len(bench.sent) == 2 - len(sensor)


@pytest.mark.parametrize("keys", [{}, {"device": "shed"}, {"device": "shed", "sensor": "t"}])
def test_an_alert_follows_a_rename_and_ends_with_a_removal(bench, keys):
    devices = bench.folder.devices
    bench.watch(silent="30s", **keys)
    for name in ("barn", "loft"):
        devices.rename(devices.with_id(bench.shed.id).name, name)
        assert bench.says("t", 1) + bench.after(20) == []
    assert bench.watch(silent="30s", **keys) + bench.after(29) == []
    assert [text[:4] for text in bench.after(1) + bench.says("t", 1)] == ["loft", "loft"]
    bench.shed.command("device", "remove", "loft", "--yes")
    assert bench.after(1) + bench.after(99) == []
    assert bench.watch(silent="30s", **keys) + bench.after(99) == []


def test_no_reading_is_missed_where_a_removed_devices_rows_are_used_again(bench):
    bench.shed.says("t", 1)
    (barn := Board(bench.folder, "barn")).says("t", 1, 1, 1)
    bench.watch(sensor="t", above=5)
    barn.says("t", 1)
    assert bench.after(0) == []
    barn.command("device", "remove", "barn", "--yes")
    Board(bench.folder, "loft").says("t", 8)
    assert bench.says("t", 9) == ["loft t is 8, above 5", "shed t is 9, above 5"]


def test_a_board_that_sleeps_stays_available(bench):
    bench.watch(silent="1d")
    online = []
    for pause in (100, 1400):
        bench.says("t", 1)
        for seconds in (500, pause):
            bench.after(seconds)
            online.append(bench.contacts.is_online("shed"))
    assert online == [False, False, True, False]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"notify": "tgram://secret/1"}, "Apprise cannot use"),
        ({"notify": [["ntfy://secret"]]}, "a list of URLs"),
        ({"webhook": ["http://127.0.0.1/secret"]}, "not an http"),
        ({"headers": {"A": "secret"}}, "for a webhook"),
        ({"headers": {"A": "secret\r\nB: c"}}, "on one line"),
        ({"headers": "Bearer secret"}, "Name: value"),
        ({"for": "10m"}, "silent is a span itself"),
        ({"per": "1h"}, "goes with below or above"),
        ({"state": "open"}, "need a sensor"),
        ({"state": "open", "sensor": "door", "above": 1}, "two alerts"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(keys, words, caplog, capsys):
    with pytest.raises(GrainwireError, match=words) as raised:
        alert_of({"silent": "1m", "topic": "t"} | keys, "alert 1")
    assert "secret" not in f"{raised.value}{caplog.text}{capsys.readouterr()}"
