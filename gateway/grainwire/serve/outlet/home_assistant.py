"""Home Assistant's MQTT discovery: a device for each board, with its channels and controls."""

import json
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import MQTTMessage

from grainlet import __version__

from ...links.guests import CONTROLS_ROOT as _ROOT
from ...store.readings.sensor import Reading, Sensor, number
from ...store.sqlite.folder import DataFolder
from ...times import now_ms
from .contacts import Contacts
from .controls import Controls
from .messages import HOST, identifier
from .publisher import Publisher

# Home Assistant refuses a device class whose unit does not suit it. These units name theirs.
_BY_UNIT = {
    "temperature": "°C °F",
    "pressure": "Pa hPa kPa bar mbar psi mmHg inHg",
    "illuminance": "lx",
    "voltage": "V mV",
    "current": "A mA",
    "power": "W kW",
    "energy": "Wh kWh",
    "frequency": "Hz kHz",
    "signal_strength": "dBm",
}
_BY_TYPE = {
    ("temperature", "K"): "temperature",
    ("humidity", "%"): "humidity",
    ("moisture", "%"): "moisture",
    ("battery", "%"): "battery",
    ("co2", "ppm"): "carbon_dioxide",
    ("speed", "m/s"): "speed",
    ("speed", "km/h"): "speed",
    **{("distance", unit): "distance" for unit in ("mm", "cm", "m", "km")},
    **{("weight", unit): "weight" for unit in ("g", "kg")},
}
_SPELLINGS = {"degC": "°C", "℃": "°C", "ºC": "°C", "degF": "°F", "%RH": "%", "lux": "lx"}
_FRESH_MS = 60_000  # a state has no time of its own, so an older value would be a lie
_STATE_INTERVAL_S = 1
_SUBSCRIBING_S = 2  # Home Assistant listens for an entity's state only once it has made it
_MAX_STATE = 255
_MAX_ENTITIES = 200  # of a device
_MAX_PAYLOAD = 1024


def entity(sensor: Sensor, channel: str, numeric: bool) -> dict[str, Any]:
    described = {"platform": "sensor", "name": f"{sensor.observer_id} {channel}".strip()}
    if not numeric:
        return described
    kind, unit = sensor.observer_type.lower(), _SPELLINGS.get(sensor.unit, sensor.unit)
    unit = f"°{unit}" if kind == "temperature" and unit in ("C", "F") else unit
    by_unit = next((name for name, units in _BY_UNIT.items() if unit in units.split()), None)
    device_class = _BY_TYPE.get((kind, unit), by_unit)
    described["state_class"] = "total_increasing" if device_class == "energy" else "measurement"
    more = {"unit_of_measurement": unit, "device_class": device_class}
    return described | {key: value for key, value in more.items() if value}


@dataclass
class _Board:
    id: str
    entities: dict[str, dict[str, Any]] = field(default_factory=dict)
    states: dict[str, tuple[int, str]] = field(default_factory=dict)  # the time, and the text
    unsent: set[str] = field(default_factory=set)
    controls: dict[str, dict[str, Any]] = field(default_factory=dict)  # their entities
    shown: dict[str, str] = field(default_factory=dict)  # their states, as last published
    announced: bool = False
    online: bool | None = None  # as last published
    repeat_at: float | None = None


class HomeAssistant:
    def __init__(
        self, folder: DataFolder, contacts: Contacts, publisher: Publisher, prefix: str
    ) -> None:
        self._folder = folder
        self._contacts, self._publisher, self._prefix = contacts, publisher, prefix
        self._gateway = f"grainwire-{folder.keys.gateway_did[-8:]}"
        self._boards: dict[str, _Board] = {}  # the host's own sensors are under ""
        self._removed: set[str] = set()
        self._controls: dict[str, Controls] = {}
        self._operations: deque[tuple[MQTTMessage, float]] = deque(maxlen=256)
        self._births = 0
        self._greeted: tuple[int, int] | None = None
        self._states_at = 0.0
        publisher.will = (f"{_ROOT}/{self._gateway}/online", "offline")
        publisher.listeners[f"{prefix}/status"] = self._on_status
        publisher.listeners[f"{_ROOT}/+/+/set"] = self._on_set

    def stop(self) -> None:
        for controls in self._controls.values():
            controls.close()

    def step(self) -> None:
        if self._greeted is None:
            for reading in self._contacts.last_readings():
                self._note(reading)
            self._greeted = (0, 0)
        for reading in self._contacts.readings:
            self._note(reading)
        while self._operations:
            self._operate(*self._operations.popleft())
        if not self._publisher.room():
            return
        if self._greeted != (greeting := (self._publisher.connections, self._births)):
            self._greeted = greeting
            self._publisher.publish(f"{_ROOT}/{self._gateway}/online", "online", retain=True)
            self._removed.clear()
            for board in self._boards.values():
                board.announced, board.online = False, None
        for name in self._contacts.gone - self._removed:
            self._remove(name)
        self._removed &= self._contacts.gone
        due = time.monotonic() >= self._states_at
        if due:
            self._states_at = time.monotonic() + _STATE_INTERVAL_S
            for device, name in self._contacts.enrolled.items():
                self._note_controls(bytes.fromhex(device), name)
        for name, board in self._boards.items():
            if due or not board.announced:
                self._send(name, board)

    def _on_status(self, message: MQTTMessage) -> None:
        self._births += message.payload == b"online"

    def _on_set(self, message: MQTTMessage) -> None:
        if not message.retain:  # or the pump would run again at each connection
            self._operations.append((message, time.monotonic()))

    def _operate(self, message: MQTTMessage, heard_at: float) -> None:
        _, board_id, key, _ = message.topic.split("/")
        payload = message.payload[:_MAX_PAYLOAD].decode(errors="replace")
        for name, controls in self._controls.items():
            if self._id(name) == board_id:
                controls.operate(key, payload, heard_at)

    def _note_controls(self, device: bytes, name: str) -> None:
        if name not in self._controls:
            self._controls[name] = Controls(self._folder, name)
        self._controls[name].refresh(device)
        board = self._boards.setdefault(name, _Board(self._id(name)))
        # An entity with nothing but its platform is how Home Assistant is told to remove it.
        entities = {key: {"platform": one["platform"]} for key, one in board.controls.items()}
        for key, control in self._controls[name].by_key.items():
            topics = {"command_topic": f"{_ROOT}/{board.id}/{key}/set"}
            if control.terms:
                topics["state_topic"] = f"{_ROOT}/{board.id}/{key}/state"
            entities[key] = control.entity() | topics | {"unique_id": f"{board.id}_{key}"}
        if entities != board.controls:
            board.controls, board.announced = entities, False

    def _note(self, reading: Reading) -> None:
        sensor = reading.sensor
        if (name := sensor.device or "") in self._contacts.gone:
            return
        if name not in self._boards:
            self._boards[name] = _Board(self._id(name))
        board = self._boards[name]
        for channel, text in reading.texts.items():
            key = identifier(sensor.observer_id, *filter(None, [channel]))
            known, value = board.entities.get(key), number(text)
            if value is None and text.strip().lower().lstrip("+-") in (
                "",
                "nan",
                "inf",
                "infinity",
            ):
                continue
            if reading.time_ms < board.states.get(key, (0,))[0]:
                continue
            if known is None and len(board.entities) >= _MAX_ENTITIES:
                continue
            numeric = value is not None or bool(sensor.unit or "state_class" in (known or ()))
            if known != (described := entity(sensor, channel, numeric)):
                board.entities[key], board.announced = described, False
            if value is not None or not numeric:
                board.states[key] = (reading.time_ms, text.strip()[:_MAX_STATE])
                board.unsent.add(key)

    def _send(self, name: str, board: _Board) -> None:
        publish, now = self._publisher.publish, time.monotonic()
        if not (board.entities or board.controls):
            return
        if not board.announced:
            publish(
                self._config_topic(board.id), json.dumps(self._config(name, board)), retain=True
            )
            board.announced, board.repeat_at = True, now + _SUBSCRIBING_S
        elif board.repeat_at and now >= board.repeat_at:
            board.unsent, board.shown, board.repeat_at = set(board.states), {}, None
        if board.online != (online := self._contacts.is_online(name)):
            board.online = online
            publish(f"{_ROOT}/{board.id}/online", "online" if online else "offline", retain=True)
        for key in board.unsent:
            time_ms, text = board.states[key]
            if abs(now_ms() - time_ms) <= _FRESH_MS:
                publish(f"{_ROOT}/{board.id}/{key}/state", text)
        board.unsent.clear()
        for key, text in self._controls[name].states.items() if name in self._controls else ():
            if board.shown.get(key) != text:
                board.shown[key] = text
                publish(f"{_ROOT}/{board.id}/{key}/state", text)

    def _config(self, name: str, board: _Board) -> dict[str, Any]:
        return {
            "device": {
                "identifiers": [board.id],
                "name": name or HOST,
                "model": "Grainwire device",
            },
            "origin": {"name": "grainwire", "sw_version": __version__},
            "availability": [
                {"topic": f"{_ROOT}/{one}/online"} for one in (self._gateway, board.id)
            ],
            "availability_mode": "all",
            "components": {
                key: described
                | {
                    "unique_id": f"{board.id}_{key}",
                    "state_topic": f"{_ROOT}/{board.id}/{key}/state",
                }
                for key, described in board.entities.items()
            }
            | board.controls,
        }

    def _remove(self, name: str) -> None:
        self._boards.pop(name, None)
        if controls := self._controls.pop(name, None):
            controls.close()
        self._removed.add(name)
        for topic in (self._config_topic(self._id(name)), f"{_ROOT}/{self._id(name)}/online"):
            self._publisher.publish(topic, "", retain=True)

    def _id(self, name: str) -> str:
        return f"{self._gateway}_{identifier(name)}"

    def _config_topic(self, board_id: str) -> str:
        return f"{self._prefix}/device/{board_id}/config"
