"""The gateway's state, its devices and its quarantine."""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from grainlet import __version__

from ...oms.errors import GrainwireError, NotFoundError, brief
from ...provision.identity import broker_link
from ...service.advice import Advice, for_device, for_gateway
from ...service.status import status
from ...store.opening import own_folder
from ...store.sqlite.folder import DataFolder
from ...times import now_ms
from .operation import API, DEVICE, Call, Json, Operation, count, text

_CALM_MS = 3_600_000  # a trouble that has not recurred for so long is only a note


def _dated(advice: Iterable[Advice], calm_since: dict[str, int]) -> list[Json]:
    found = [one._asdict() | {"calm_since_ms": calm_since.get(one.topic)} for one in advice]
    for one in found:
        one["is_over"] = now_ms() - (one["calm_since_ms"] or now_ms()) > _CALM_MS
        if one["is_over"]:
            one["level"] = "note"
    return found


def _status(call: Call) -> Json:
    found = status(call.storage)
    now, running = now_ms(), found["gateway"]["running"]
    for device in found["devices"]:
        device["advice"] = _dated(for_device(device, running), device["calm_since"])
    advice = _dated(for_gateway(found), found["calm_since"])
    with suppress(GrainwireError):  # it has no broker, or this host no one address
        found["gateway"]["board_link"] = broker_link(found["gateway"] if running else None)
    found["gateway"]["data"] = call.storage.path and shlex.quote(str(call.storage.path.absolute()))
    return found | {"advice": advice, "now_ms": now, "version": __version__}


def _devices(call: Call) -> Json:
    return {"devices": _status(call)["devices"]}


def _device(call: Call) -> Any:
    name = call.given["name"]
    named = [device for device in _status(call)["devices"] if device["name"] == name]
    if not named:
        raise NotFoundError(f"no device is named {brief(name)}")
    return min(reversed(named), key=lambda one: (one["revoked"], one["link"] == "file"))


def _quarantine(call: Call) -> Json:
    from ...service.refusals import review  # it brings all of ingest

    if not isinstance(call.storage, DataFolder):  # each gateway keeps its own
        return {"total": 0, "reasons": [], "entries": []}
    return review(call.storage, call.given["device"], call.given["limit"])


def _replay(call: Call) -> Json:
    from ...ingest.replay import replay

    folder = own_folder(call.storage, "each gateway keeps its own quarantine: replay it there")
    name = call.given["device"]
    stored, refused = replay(folder, None if name is None else folder.devices.named(name).id)
    return {"stored": stored, "refused": refused}


OPERATIONS = (
    Operation(
        "getStatus",
        f"{API}/status",
        "Totals, the gateway's state and every device, with advice",
        _status,
        "Status",
        quick=True,
    ),
    Operation("listDevices", f"{API}/devices", "Every device", _devices, "Devices", quick=True),
    Operation(
        "getDevice",
        f"{API}/devices/{{name}}",
        "One device",
        _device,
        "Device",
        (text("name", "The device's name", required=True),),
        quick=True,
    ),
    Operation(
        "listQuarantine",
        f"{API}/quarantine",
        "Readings that were refused, newest first, and their reasons counted",
        _quarantine,
        "Quarantine",
        (DEVICE, count("limit", "At most so many entries", 100, 1000)),
    ),
    Operation(
        "replayQuarantine",
        f"{API}/quarantine/replay",
        "Check the refused readings again, and store those that are valid now",
        _replay,
        "Replay",
        (DEVICE,),
        method="POST",
        writes=True,
    ),
)
