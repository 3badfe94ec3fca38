from types import SimpleNamespace

import pytest

from grainwire.serve.outlet import alerts, contacts, home_assistant
from grainwire.serve.outlet.alerts import alert_of
from grainwire.serve.outlet.messages import identifier
from grainwire.store.readings.sensor import Reading, Sensor
from grainwire.times import now_ms
from support.memories import fact

IMU = Sensor("arm", "imu [g]", "g", "imu", "", "shared", None, ("ax", "ay"))


@pytest.fixture
def clock(monkeypatch):
    made = SimpleNamespace(now=0)
    for module in (contacts, home_assistant, alerts):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: made.now))
    return made


@pytest.fixture
def heard(desk, clock):
    return contacts.Contacts(desk.folder)


def reading(age_ms=0, **texts):
    return Reading(IMU, now_ms() - age_ms, texts, "synced", fact())


def watching(heard, **rule):
    reports = []
    return alerts.Watch(alert_of(rule | {"topic": "t"}, 1), heard, reports.append), reports


def test_a_hovering_value_is_reported_less_often_and_ends_in_its_true_state(heard, clock):
    rule, reports = watching(heard, sensor="imu [g]", channel="ay", below=-1, above=1)
    assert rule.rule.covers(IMU)
    for value in ("2", "1") * 100 + ("nan", "-3"):
        rule.judge(reading(ax="9", ay=value))
    assert [report["event"] for report in reports] == ["out_of_range", "in_range"] * 5
    clock.now += 61
    rule.step()
    assert [report["text"] for report in reports[10:]] == ["arm imu [g] ay is -3 g, below -1"]


def test_a_sensor_that_never_spoke_or_has_stopped_is_silent(heard, clock):
    rule, reports = watching(heard, device="arm", sensor="imu*", silent="1m")
    for now in (59, 61, 70, 129, 131):
        clock.now, heard.readings = now, [reading()] * (now == 70)
        rule.step()
    assert [(report["event"], report["sensor"]) for report in reports] == [
        ("silent", "imu*"),
        ("back", "imu*"),
        ("silent", "imu [g]"),
    ]


def test_a_board_that_sleeps_stays_available(desk, heard, clock):
    online = []
    for number in range(2):
        clock.now = 600 * number
        desk.count(number, number + 1)
        heard.step()
        clock.now += 500
        online.append(heard.is_online("boiler"))
    clock.now += 1400
    assert [*online, heard.is_online("boiler")] == [False, True, False]


def test_home_assistant_gets_no_backlog_and_no_nan(desk, heard, clock):
    sent = []
    publisher = SimpleNamespace(listeners={}, connections=1, room=lambda: 1)
    publisher.publish = lambda topic, payload, retain=False: sent.append((topic, payload))
    outlet = home_assistant.HomeAssistant(desk.folder, heard, publisher, "homeassistant")
    for text, age_ms in (("1", 600_000), ("2", 0), ("3", 30_000), ("nan", 0), ("fault", 0)):
        heard.readings = [reading(age_ms, ax=text)]
        clock.now += 1
        outlet.step()
    assert {payload for topic, payload in sent if topic.endswith("/state")} == {"2"}


def test_different_names_give_different_identifiers():
    names = [("a_b",), ("a", "b"), ("a.b",), ("a-b",), ("ä" * 99,), ("ä" * 100,)]
    assert len({identifier(*parts) for parts in names}) == len(names)
