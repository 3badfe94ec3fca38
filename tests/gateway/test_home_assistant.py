"""What Home Assistant is told of a real store, with a clock that the test moves."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from grainwire.ingest.foreign.source import Source
from grainwire.serve.outlet import contacts, home_assistant
from grainwire.serve.outlet.messages import identifier
from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import now_ms
from support.sensors import Board


class Home:
    def __init__(self, folder):
        self.folder, self.seconds = folder, 0
        self.shed = Board(folder, "shed", place="garden")

    def start(self):
        self.sent, self.contacts = [], contacts.Contacts(self.folder)
        publisher = SimpleNamespace(listeners={}, connections=1, room=lambda: 1)
        publisher.publish = lambda topic, text, retain=False: self.sent.append((topic, text))
        self.outlet = home_assistant.HomeAssistant(self.folder, self.contacts, publisher, "ha")

    def heard(self, ending, seconds=1):
        self.sent.clear()
        self.seconds += seconds
        self.contacts.step()
        self.outlet.step()
        return [text for topic, text in self.sent if topic.endswith(ending)]

    def configs(self):
        return [text and json.loads(text) for text in self.heard("/config")]


@pytest.fixture
def home(tmp_path, monkeypatch):
    with DataFolder(tmp_path / "data") as folder:
        made = Home(folder)
        for module in (contacts, home_assistant):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: made.seconds))
        made.start()
        yield made


CLASSES = [
    ("grid", "total", "kWh", -0.6, ("sensor", "energy", "total", "kWh")),
    ("solar", None, "kWh", 9, ("sensor", "energy", "total_increasing", "kWh")),
    ("battery", None, "Wh", 9, ("sensor", "energy_storage", "measurement", "Wh")),
    ("water", None, "m3", 9, ("sensor", "water", "total_increasing", "m³")),
    ("gas", "counter", "m³", 9, ("sensor", "gas", "total_increasing", "m³")),
    ("tank", None, "L", 9, ("sensor", "volume_storage", "measurement", "L")),
    ("wind", None, "deg", 355, ("sensor", "wind_direction", "measurement_angle", "°")),
    ("yaw", "angle", "rad", 3, ("sensor", None, None, "rad")),
    ("volts", "counter", "V", 3, ("sensor", None, "total_increasing", "V")),
    ("co2", None, "ppm", 400, ("sensor", "carbon_dioxide", "measurement", "ppm")),
    ("door", None, "", 1, ("binary_sensor", "door", None, None)),
    ("leak", None, "", "dry", ("binary_sensor", "moisture", None, None)),
    ("mode", "state", "", "idle", ("sensor", None, None, None)),
]


def test_an_entity_follows_its_sensors_kind(home):
    for name, kind, unit, value, _ in CLASSES:
        home.shed.says(name, value, unit=unit, kind=kind)
    keys = ("platform", "device_class", "state_class", "unit_of_measurement")
    found = home.configs()[-1]["components"]
    assert {name: tuple(map(one.get, keys)) for name, one in found.items()} == {
        name: expected for name, *_, expected in CLASSES
    }


def test_a_change_of_kind_needs_no_new_reading_and_takes_the_old_entity_away(home):
    home.shed.says("valve", 1)
    assert home.configs()[-1]["components"]["valve"]["state_class"] == "measurement"
    home.shed.command("sensor", "edit", "shed/valve", "--kind", "state")
    old, new = (config["components"]["valve"] for config in home.configs())
    assert (old, new["platform"]) == ({"platform": "sensor"}, "binary_sensor")
    assert home.heard("/valve/state", 3) == ["ON"]
    home.shed.command("sensor", "edit", "shed/valve", "--kind", "counter")
    home.start()
    old, new = (config["components"]["valve"] for config in home.configs())
    assert (old, new["state_class"]) == ({"platform": "binary_sensor"}, "total_increasing")


def test_a_state_with_a_third_value_stays_a_text(home):
    for value in ("off", "heating", "off"):
        home.shed.says("mode", value, kind="state")
        home.configs()
    home.start()
    assert [config["components"]["mode"]["platform"] for config in home.configs()] == ["sensor"]


def test_it_gets_no_backlog_and_no_nan(home):
    sent = []
    for text, age_ms in (("1", 600_000), ("2", 0), ("3", 30_000), ("nan", 0), ("fault", 0)):
        home.shed.says("t", text, at=now_ms() - age_ms)
        sent += home.heard("/state")
    assert set(sent) == {"2"}


def test_a_doors_old_state_is_told_once_its_backlog_has_ended(home):
    for text, age_ms in (("closed", 900_000), ("open", 600_000)):
        home.shed.says("door", text, at=now_ms() - age_ms)
        assert home.heard("/state") == []
    assert home.heard("/state", 5) == ["ON"]


def test_a_device_keeps_its_entities_through_a_rename_and_a_move_until_it_is_removed(home):
    home.shed.says("t", 1)
    (before,) = home.configs()
    assert before["device"]["suggested_area"] == "garden"
    home.shed.command("device", "rename", "shed", "barn")
    home.shed.command("device", "edit", "barn", "--place", "field")
    changed = {"name": "barn", "suggested_area": "field"}
    assert home.configs() == [before | {"device": before["device"] | changed}]
    Board(home.folder, "shed").says("t", 2)
    (namesake,) = home.configs()
    assert namesake["components"]["t"]["unique_id"] != before["components"]["t"]["unique_id"]
    home.shed.says("t", 3)
    assert home.heard(before["components"]["t"]["state_topic"]) == ["3"]
    home.shed.command("device", "remove", "barn", "--yes")  # while no gateway runs
    home.start()
    assert home.heard(f"/{before['device']['identifiers'][0]}/config") == [""]


def test_different_names_give_different_identifiers():
    names = [("a_b",), ("a", "b"), ("a.b",), ("a-b",), ("ä" * 99,), ("ä" * 100,)]
    assert len({identifier(*parts) for parts in names}) == len(names)


def test_a_device_that_announced_itself_is_not_announced_again(home):
    plug = Board(home.folder, "plug")
    link = Source("topic", ("plug/#",), announced="plug-1").link
    with home.folder.writing.transaction():
        home.folder.devices.rewrite(replace(home.folder.devices.find("plug"), link=link))
    plug.says("power", 5, unit="W")
    home.shed.says("air", 20, unit="°C")
    assert [config["device"]["name"] for config in home.configs()] == ["shed"]
