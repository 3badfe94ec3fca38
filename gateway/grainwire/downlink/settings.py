"""Settings wait in the store until their board is next heard, with or without a gateway running.

The values of one change are taken together or not at all. A password waits in the `keys` folder,
and never enters the database.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..oms.errors import GrainwireError
from ..store.devices import Device
from ..store.sqlite.boards import Order
from ..store.sqlite.folder import DataFolder
from .declarations import NOTHING, fitted, listening_device, one_of
from .jobs import Job, Pause, Rank, RefusedError, Request, Steps, as_request, asked, obeyed
from .messages import Kind
from .records import (
    DONE,
    FAILED,
    LINK,
    SETTINGS,
    UNKNOWN,
    Outcome,
    end_order,
    open_order,
    outcome_of,
)

SECRET = "(secret)"  # stands for a password in the records
_SECRETS = ("wifi_password", "password")
_MAX_WAITING = 32  # a device
_ASK_AGAIN_MS = 250
_MAX_TRIES = 3  # of a link, should the board start again in the middle of each


def want_settings(folder: DataFolder, name: str, values: Mapping[str, Any], asked_by: str) -> Order:
    with folder.writing.transaction():
        device = listening_device(folder, name)
        description = folder.boards.description(device.id)
        if description is None:
            raise GrainwireError(f"{name} has not declared any settings to this gateway")
        if not values:
            raise GrainwireError("name a setting and its value")
        given = {
            key: fitted(key, one_of(description["settings"], key, f"{name} has no setting"), value)
            for key, value in values.items()
        }
        as_request(Kind.SET, given)
        return _queue(folder, device, SETTINGS, given, asked_by)


def want_link(
    folder: DataFolder, name: str, changes: Mapping[str, str | None], new_key: bool, asked_by: str
) -> Order:
    """`changes` are to the board's configuration, where None removes a setting."""
    with folder.writing.transaction():
        device = listening_device(folder, name)
        as_request(Kind.RELINK, ["0" * 160, dict(changes)])  # with room for the id and a key
        secrets = {key: value for key in _SECRETS if (value := changes.get(key))}
        given: dict[str, Any] = {**changes, **dict.fromkeys(secrets, SECRET)}
        if new_key:
            given["key_number"] = folder.devices.rotate(device).number
        order = _queue(folder, device, LINK, given, asked_by)
        if secrets:
            folder.keys.hold(order.id, secrets)
        return order


def waiting(folder: DataFolder, device: bytes) -> list[Order]:
    orders = folder.boards.open_orders()
    return [one for one in orders if one.device == device and one.kind in (SETTINGS, LINK)]


def offered(folder: DataFolder, device: Device) -> dict[str, Any]:
    """What the board has declared, with each setting's confirmed `value` and any `wanted` one."""
    description = folder.boards.description(device.id) or NOTHING
    wanted: dict[str, dict[str, Any]] = {SETTINGS: {}, LINK: {}}
    for order in waiting(folder, device.id):
        wanted[order.kind] |= order.given
    return {
        "commands": description["commands"],
        "settings": {
            name: terms | {"wanted": wanted[SETTINGS].get(name)}
            for name, terms in description["settings"].items()
        },
        "wanted_link": wanted[LINK],
        "is_stopped": "stopped" in description,
        "is_on_trial": "update" in description,
    }


def awaited(folder: DataFolder, order: Order, wait_s: float) -> Outcome | None:
    """None if the board has not answered by then. The change goes on waiting for it."""
    deadline = time.monotonic() + wait_s
    while not (ending := outcome_of(folder, order.id)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return ending


def _queue(
    folder: DataFolder, device: Device, kind: str, given: dict[str, Any], asked_by: str
) -> Order:
    for earlier in waiting(folder, device.id):
        if earlier.kind == kind and earlier.given.keys() <= given.keys():
            # It may be on its way this moment, and then the board's answer corrects this.
            end_order(folder, earlier.id, Outcome(UNKNOWN, reason="a later change replaced it"))
    if len(waiting(folder, device.id)) >= _MAX_WAITING:
        raise GrainwireError(f"{_MAX_WAITING} changes are already waiting for {device.name}")
    return open_order(folder, device, kind, "set", given, asked_by)


class Changes(Job):
    """Delivers all that waits for one board, oldest first."""

    rank = Rank.SETTINGS

    def __init__(self, folder: DataFolder, device: bytes) -> None:
        self._folder = folder
        self._device = device
        self._tries: dict[str, int] = {}

    def steps(self) -> Steps[None]:
        while waiting(self._folder, self._device):
            yield Request(None)  # until the board is there, what waits may yet be replaced
            for order in waiting(self._folder, self._device)[:1]:
                try:
                    yield from self._set(order) if order.kind == SETTINGS else self._relink(order)
                except RefusedError as error:
                    end_order(self._folder, order.id, Outcome(FAILED, reason=str(error)))

    def _set(self, order: Order) -> Steps[None]:
        yield from asked(Kind.SET, order.given)
        with self._folder.writing.transaction():
            boards = self._folder.boards
            if description := boards.description(self._device):
                for name in order.given.keys() & description["settings"].keys():
                    description["settings"][name]["value"] = order.given[name]
                boards.describe(self._device, boards.states()[self._device], description)
            end_order(self._folder, order.id, Outcome(DONE))

    def _relink(self, order: Order) -> Steps[None]:
        changes = self._with_secrets(order)
        is_new_try = True
        while True:
            answer = yield from obeyed(as_request(Kind.RELINK, [order.id, changes]))
            if answer.data == b'"done"':
                break
            self._tries[order.id] = self._tries.get(order.id, 0) + is_new_try
            is_new_try = False
            yield Pause(_ASK_AGAIN_MS)
        with self._folder.writing.transaction():
            if changes.get("link") and (device := self._folder.devices.with_id(self._device)):
                self._folder.devices.update(replace(device, link=changes["link"]))
            end_order(self._folder, order.id, Outcome(DONE))

    def _with_secrets(self, order: Order) -> dict[str, Any]:
        if self._tries.get(order.id, 0) >= _MAX_TRIES:
            raise RefusedError("the board started again each time that it tried the new link")
        keys = self._folder.keys
        changes = order.given | keys.held(order.id)
        for key in keys.of_device(self._device):
            if key.number == changes.get("key_number"):
                changes["key"] = key.secret.hex()
        if SECRET in changes.values() or ("key_number" in changes and "key" not in changes):
            raise RefusedError("its password or its key is no longer in the gateway's keys folder")
        return changes
