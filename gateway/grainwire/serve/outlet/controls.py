"""What a board declares, as Home Assistant's switches, numbers, texts and buttons."""

import json
import logging
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ...downlink.declarations import MAX_TEXT, NOTHING, Terms
from ...downlink.settings import want_settings
from ...oms.errors import GrainwireError, brief
from ...service import ordering
from ...store.devices import Device
from ...store.sqlite.folder import DataFolder

_ASKED_BY = "Home Assistant, over MQTT"
_PLATFORMS = {"bool": "switch", "int": "number", "float": "number", "str": "text"}
_PRESS = "PRESS"
_WIDEST = 10**9  # Home Assistant would take a number with no bounds for one from 1 to 100
_MAX_WAITING = 64

_log = logging.getLogger(__name__)


class Control(NamedTuple):
    name: str
    is_setting: bool
    argument: str | None  # of a command; one with none is a button
    terms: Terms | None

    def entity(self) -> dict[str, Any]:
        if self.terms is None:
            return {"platform": "button", "name": self.name}
        kind, low, high = self.terms["type"], self.terms.get("low"), self.terms.get("high")
        described: dict[str, Any] = {"platform": _PLATFORMS[kind], "name": self.name}
        if self.is_setting:
            described["entity_category"] = "config"
        if kind in ("int", "float"):
            described["min"] = -_WIDEST if low is None else low
            described["max"] = _WIDEST if high is None else high
            described |= {"step": 1 if kind == "int" else 0.001, "mode": "box"}
        return described | ({"max": MAX_TEXT} if kind == "str" else {})

    def value(self, payload: str) -> Any:
        kind = self.terms["type"] if self.terms else None
        try:
            if kind in ("int", "float"):
                return float(payload) if "." in payload or "e" in payload else int(payload)
            words = {"ON": True, "OFF": False} if kind else {_PRESS: None}
            return payload if kind == "str" else words[payload]
        except (KeyError, ValueError):
            raise GrainwireError(f"{self.name} cannot take {brief(payload)}") from None


def state_text(value: object) -> str:
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    return value if isinstance(value, str) else json.dumps(value)


class Controls:
    """Of one board. Its keys have two underscores in a row, as no sensor's has."""

    def __init__(self, folder: DataFolder) -> None:
        self.by_key: dict[str, Control] = {}
        self.states: dict[str, str] = {}  # a setting as confirmed, a command as last done
        self._folder, self._name = folder, ""
        self._done: deque[tuple[str, str]] = deque()
        self._waiting: deque[object] = deque()
        self._caller = ThreadPoolExecutor(1)  # so that off never overtakes on

    def refresh(self, device: Device) -> None:
        self._name = device.name
        description = self._folder.boards.description(device.id) or NOTHING
        self.by_key = {}
        for name, terms in description["settings"].items():
            self.by_key[f"setting__{name}"] = Control(name, True, None, terms)
            self.states[f"setting__{name}"] = state_text(terms["value"])
        for name, arguments in description["commands"].items():
            if len(arguments) <= 1:
                only = next(iter(arguments.items()), (None, None))
                self.by_key[f"command__{name}"] = Control(name, False, *only)
        while self._done:
            self.states.update([self._done.popleft()])

    def operate(self, key: str, payload: str, heard_at: float) -> None:
        try:
            if (control := self.by_key.get(key)) is None:
                raise GrainwireError(f"it has no {brief(key)}")
            value = control.value(payload)
            if control.is_setting:
                want_settings(self._folder, self._name, {control.name: value}, _ASKED_BY)
            elif len(self._waiting) >= _MAX_WAITING:
                raise GrainwireError("too many commands are waiting")
            else:
                self._waiting.append(key)
                self._caller.submit(self._call, key, control, value, heard_at)
        except GrainwireError as error:
            self._complain(error)

    def close(self) -> None:
        self._caller.shutdown(wait=False, cancel_futures=True)

    def _call(self, key: str, control: Control, value: Any, heard_at: float) -> None:
        self._waiting.pop()
        arguments = {control.argument: value} if control.argument else {}
        left_s = heard_at + ordering.DEFAULT_TIMEOUT_S - time.monotonic()
        try:
            if left_s <= 0:
                raise GrainwireError(f"{control.name} waited too long behind other commands")
            command = (self._name, control.name, arguments)
            ordering.call(self._folder.path, *command, left_s, _ASKED_BY).unwrap()
        except GrainwireError as error:
            self._complain(error)
        else:
            if control.argument:
                self._done.append((key, state_text(value)))

    def _complain(self, error: GrainwireError) -> None:
        _log.warning("%s did not obey Home Assistant: %a", self._name, str(error))
