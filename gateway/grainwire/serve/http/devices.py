"""The gateway's state, its devices and its quarantine."""

import shlex
from collections import Counter, deque
from typing import Any

from grainlet import __version__

from ...advice import for_device, for_gateway, for_refusal
from ...ingest.replay import replay
from ...oms.errors import NotFoundError, brief
from ...status import status
from ...store.wall_clock import now_ms
from .operation import API, DEVICE, Call, Json, Operation, Refusal, count, text


def _status(call: Call) -> Json:
    found = status(call.folder)
    now, running = now_ms(), found["gateway"]["running"]
    for device in found["devices"]:
        device["advice"] = [one._asdict() for one in for_device(device, running)]
    advice = [one._asdict() for one in for_gateway(found)]
    found["gateway"]["data"] = call.folder.path and shlex.quote(str(call.folder.path))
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
    folder, wanted = call.folder, call.given["device"]
    causes: Counter[tuple[str, str, str]] = Counter()
    newest: deque[Any] = deque(maxlen=call.given["limit"])
    with folder.database.snapshot():
        names = {device.id: device.name for device in folder.devices.all()}
        for _, held in folder.quarantine.entries():
            if wanted in (None, names[held.device]):
                causes[names[held.device], held.code, held.reason] += 1
                newest.append(held)
        entries = [
            {"time_ms": held.time_ms}
            | held.shown(names[held.device], folder.boots.get(held.boot).label)
            for held in reversed(newest)
        ]
    reasons = [
        {"device": device, "code": code, "reason": reason, "count": times}
        | {"action": for_refusal(code, reason)}
        for (device, code, reason), times in causes.most_common(100)
    ]
    return {"total": sum(causes.values()), "reasons": reasons, "entries": entries}


def _replay(call: Call) -> Json:
    folder, name = call.folder, call.given["device"]
    if not folder.path:
        raise Refusal(400, "each gateway keeps its own quarantine: replay it there")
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
