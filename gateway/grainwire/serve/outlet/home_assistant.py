"""Home Assistant's MQTT discovery: a device for each board, with its channels and controls.

A device has one retained message, on `PREFIX/device/ID/config`, which is sent again when Home
Assistant or the broker restarts. Its place is the suggested area, which Home Assistant takes only
for a new device. States are never retained. It is unavailable when the gateway stops, or its board
is silent for a minute; a board that sleeps gets three times its longest recent pause.
"""

import json
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from paho.mqtt.client import MQTTMessage

from grainlet import __version__

from ...ingest.foreign.source import source_of
from ...links.guests import CONTROLS_ROOT as _ROOT
from ...store.database import StoreError
from ...store.devices import Device
from ...store.readings.kinds import STATE
from ...store.readings.sensor import Reading, Sensor, number
from ...store.sqlite.folder import DataFolder
from ...times import now_ms
from .contacts import Contacts
from .controls import Controls, state_text
from .entities import BINARY, binary_class, entity
from .messages import identifier, is_on
from .publisher import Publisher

_FRESH_MS = 60_000  # a state has no time of its own, so an older value would be a lie
_SETTLED_S = 5  # but an old door's state is true, once no more of a backlog has come for so long
_STATE_INTERVAL_S = 1
_SUBSCRIBING_S = 2  # Home Assistant listens for an entity's state only once it has made it
_MAX_STATE = 255
_MAX_ENTITIES = 200  # of a device
_MAX_PAYLOAD = 1024
_NO_VALUE = ("", "nan", "inf", "infinity")
_SETTING = "home_assistant_forms_v1"


class _Value(NamedTuple):
    time_ms: int
    text: str
    settled_at: float | None  # only of a sensor whose kind is state


@dataclass
class _Board:
    id: str
    entities: dict[str, dict[str, Any]] = field(default_factory=dict)
    retired: dict[str, dict[str, str]] = field(default_factory=dict)  # their former platforms
    states: dict[str, _Value] = field(default_factory=dict)
    unsent: set[str] = field(default_factory=set)
    controls: dict[str, dict[str, Any]] = field(default_factory=dict)  # their entities
    shown: dict[str, str] = field(default_factory=dict)  # their states, as last published
    device: dict[str, Any] | None = None  # as last announced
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
        self._boards: dict[str, _Board] = {}  # by call sign
        # Of the states, by unique id. One that has had a third value stays a text for good.
        self._forms: dict[str, str] = json.loads(folder.database.setting(_SETTING) or "{}")
        self._saved_forms = dict(self._forms)
        self._removed: set[str] = set()
        self._controls: dict[str, Controls] = {}
        self._operations: deque[tuple[MQTTMessage, float]] = deque(maxlen=256)
        self._births = 0
        self._greeted = (0, 0)
        self._revision: object = None
        self._states_at = 0.0
        publisher.will = (f"{_ROOT}/{self._gateway}/online", "offline")
        publisher.listeners[f"{prefix}/status"] = self._on_status
        publisher.listeners[f"{_ROOT}/+/+/set"] = self._on_set

    def stop(self) -> None:
        for controls in self._controls.values():
            controls.close()

    def step(self) -> None:
        contacts = self._contacts
        revision = (contacts.revision, self._folder.lens())  # a new kind makes a new lens
        if self._revision != revision:
            for reading in contacts.last_readings():
                self._note(reading, is_recalled=True)
            self._revision = revision
        for reading in contacts.readings:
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
        for sign in contacts.gone - self._removed:
            self._remove(sign)
        self._removed &= contacts.gone
        due = time.monotonic() >= self._states_at
        if due:
            self._states_at = time.monotonic() + _STATE_INTERVAL_S
            for device in contacts.enrolled.values():
                self._note_controls(device)
        for sign, board in self._boards.items():
            if due or not board.announced:
                self._send(sign, board)
        if due and self._forms != self._saved_forms:
            self._saved_forms = dict(self._forms)
            with suppress(StoreError), self._folder.database.transaction():
                self._folder.database.set(_SETTING, json.dumps(self._forms))

    def _on_status(self, message: MQTTMessage) -> None:
        self._births += message.payload == b"online"

    def _on_set(self, message: MQTTMessage) -> None:
        if not message.retain:  # or the pump would run again at each connection
            self._operations.append((message, time.monotonic()))

    def _operate(self, message: MQTTMessage, heard_at: float) -> None:
        _, board_id, key, _ = message.topic.split("/")
        payload = message.payload[:_MAX_PAYLOAD].decode(errors="replace")
        for sign, controls in self._controls.items():
            if self._id(sign) == board_id:
                controls.operate(key, payload, heard_at)

    def _note_controls(self, device: Device) -> None:
        sign = device.call_sign
        if sign not in self._controls:
            self._controls[sign] = Controls(self._folder)
        self._controls[sign].refresh(device)
        board = self._boards.setdefault(sign, _Board(self._id(sign)))
        # An entity with nothing but its platform is how Home Assistant is told to remove it.
        entities = {key: {"platform": one["platform"]} for key, one in board.controls.items()}
        for key, control in self._controls[sign].by_key.items():
            topics = {"command_topic": f"{_ROOT}/{board.id}/{key}/set"}
            if control.terms:
                topics["state_topic"] = f"{_ROOT}/{board.id}/{key}/state"
            entities[key] = control.entity() | topics | {"unique_id": f"{board.id}_{key}"}
        if entities != board.controls:
            board.controls, board.announced = entities, False

    def _note(self, reading: Reading, *, is_recalled: bool = False) -> None:
        sensor = reading.sensor
        if (sign := self._contacts.sign_of(sensor.device)) in self._contacts.gone:
            return
        device = self._contacts.enrolled.get(sign)
        if device and (source := source_of(device)) and source.announced:
            return  # it has told Home Assistant of itself
        if sign not in self._boards:
            self._boards[sign] = _Board(self._id(sign))
        board = self._boards[sign]
        for channel, text in reading.texts.items():
            key = identifier(sensor.observer_id, *filter(None, [channel]))
            known, before = board.entities.get(key), board.states.get(key)
            if text.strip().lower().lstrip("+-") in _NO_VALUE:
                continue
            if before and reading.time_ms < before.time_ms:
                continue
            if known is None and len(board.entities) >= _MAX_ENTITIES:
                continue
            unique_id = f"{board.id}_{key}"
            former = BINARY if self._forms.get(unique_id) == BINARY else "sensor"
            form = self._form(unique_id, sensor, text, known)
            if known != (described := entity(sensor, channel, form)):
                if (known or is_recalled) and former != described["platform"]:
                    board.retired.setdefault(key, {"platform": former})
                board.entities[key], board.announced = described, False
            if form == BINARY:  # for None, Home Assistant shows that it is unknown
                text = "None" if (on := is_on(text)) is None else state_text(on)
            elif form == "number" and number(text) is None:
                continue
            settled_at = time.monotonic() + _SETTLED_S if sensor.kind == STATE else None
            value = _Value(reading.time_ms, text.strip()[:_MAX_STATE], settled_at)
            if not (is_recalled and before and before[:2] == value[:2]):
                board.states[key] = value
                board.unsent.add(key)

    def _form(self, unique_id: str, sensor: Sensor, text: str, known: dict[str, Any] | None) -> str:
        if sensor.kind != STATE:
            self._forms.pop(unique_id, None)
            numeric = number(text) is not None or sensor.unit or "state_class" in (known or ())
            return "number" if numeric else "text"
        before = self._forms.get(unique_id)
        is_odd = is_on(text) is None and not (before and binary_class(sensor))
        self._forms[unique_id] = "text" if is_odd else before or BINARY
        return self._forms[unique_id]

    def _send(self, sign: str, board: _Board) -> None:
        publish, now = self._publisher.publish, time.monotonic()
        if not (board.entities or board.controls):
            return
        if (device := self._device(sign)) != board.device or not board.announced:
            board.device, topic = device, self._config_topic(board.id)
            if board.retired:  # an entity cannot change its platform, so the old one goes first
                publish(topic, self._config(board, board.retired))
            publish(topic, self._config(board, {}), retain=True)
            board.announced, board.repeat_at, board.retired = True, now + _SUBSCRIBING_S, {}
        elif board.repeat_at and now >= board.repeat_at:
            board.unsent, board.shown, board.repeat_at = set(board.states), {}, None
        if board.online != (online := self._contacts.is_online(sign)):
            board.online = online
            publish(f"{_ROOT}/{board.id}/online", "online" if online else "offline", retain=True)
        for key in list(board.unsent):
            time_ms, text, settled_at = board.states[key]
            holds = settled_at is not None and online and now >= settled_at
            if holds or abs(now_ms() - time_ms) <= _FRESH_MS:
                publish(f"{_ROOT}/{board.id}/{key}/state", text)
            elif settled_at is not None:
                continue
            board.unsent.remove(key)
        for key, text in self._controls[sign].states.items() if sign in self._controls else ():
            if board.shown.get(key) != text:
                board.shown[key] = text
                publish(f"{_ROOT}/{board.id}/{key}/state", text)

    def _device(self, sign: str) -> dict[str, Any]:
        described = {"identifiers": [self._id(sign)], "name": self._contacts.name_of(sign)}
        place = (device := self._contacts.enrolled.get(sign)) and device.place
        area = {"suggested_area": place} if place else {}
        return described | {"model": "Grainwire device", **area}

    def _config(self, board: _Board, instead: dict[str, dict[str, str]]) -> str:
        sensors = {
            key: described
            | {"unique_id": f"{board.id}_{key}", "state_topic": f"{_ROOT}/{board.id}/{key}/state"}
            for key, described in board.entities.items()
        }
        config = {
            "device": board.device,
            "origin": {"name": "grainwire", "sw_version": __version__},
            "availability": [
                {"topic": f"{_ROOT}/{one}/online"} for one in (self._gateway, board.id)
            ],
            "availability_mode": "all",
            "components": sensors | board.controls | instead,
        }
        return json.dumps(config)

    def _remove(self, sign: str) -> None:
        board = self._boards.pop(sign, _Board(self._id(sign)))
        for key in board.entities:
            self._forms.pop(f"{board.id}_{key}", None)
        if controls := self._controls.pop(sign, None):
            controls.close()
        self._removed.add(sign)
        for topic in (self._config_topic(board.id), f"{_ROOT}/{board.id}/online"):
            self._publisher.publish(topic, "", retain=True)

    def _id(self, sign: str) -> str:
        return f"{self._gateway}_{identifier(sign)}"

    def _config_topic(self, board_id: str) -> str:
        return f"{self._prefix}/device/{board_id}/config"
