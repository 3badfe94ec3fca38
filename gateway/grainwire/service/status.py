"""Devices and totals: what the store holds, joined with what the running gateway knows."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar, cast

from ..ingest.foreign.source import is_board, shown_link
from ..ingest.frames import parse_health
from ..oms.errors import GrainwireError
from ..store import retention
from ..store.damage import UNREADABLE
from ..store.database import DamagedError
from ..store.devices import FILE_LINK, Device, Totals, boot_id
from ..store.sqlite import backup, checkup
from ..store.sqlite.folder import DataFolder
from ..store.storage import Storage
from ..times import now_ms
from .control import live_state
from .troubles import GATEWAY

_ONLINE_MS = 45_000  # a board that polls speaks every 20 s
_HUNG_S = 3  # where no gateway runs, the line to it fails at once
_FAULT = "sensor fault: "  # starts the line that a board logs for a sensor's first
_GAPS_SHOWN = 20
_SUMMED = ("stored", "removed", "quarantined", "lost", "waiting")
_T = TypeVar("_T")


def status(storage: Storage) -> dict[str, Any]:
    asked = time.monotonic()
    live = live_state(storage.path) if storage.path else None
    is_hung = live is None and time.monotonic() - asked > _HUNG_S
    heard, calm = (live.pop("devices"), live.pop("calm_since", {})) if live else ({}, {})
    has_just_started = bool(live and live.get("uptime_ms", _ONLINE_MS) < _ONLINE_MS)
    with storage.database.snapshot():
        totals = _part(storage, "counts of readings", storage.boots.totals, {})
        waiting = _part(storage, "waiting readings", storage.segments.waiting_counts, {})
        devices: list[dict[str, Any]] = [
            _device(storage, device, totals.get(device.id, Totals()), heard.get(device.id.hex()))
            | {"waiting": waiting.get(device.id, 0)}
            for device in _part(storage, "devices", storage.devices.all, [])
        ]
        rejected = Counter(_part(storage, "dropped messages", storage.quarantine.rejections, {}))
        homes = storage.devices.homes()
        # Heartbeats do not travel, so only a device's own gateway knows if it is online.
        for one in devices:
            is_missed = one["online"] is False and one["seen_ms"] and not one["revoked"]
            one["awaited"] = bool(has_just_started and is_missed)
            one["calm_since"] = calm.get(one["id"], {})
            if home := homes.get(bytes.fromhex(one["id"])):
                one |= {"name": home[0], "online": None, "gateway": home[1]}
        devices = _one_a_name(devices)
        replication = _part(
            storage, "hub's state", partial(_replication, storage), {"conflicts": []}
        )
        store = {"store": _store(storage, live)} if isinstance(storage, DataFolder) else {}
    rejected.update(live.pop("rejected") if live else {})
    counts = ("stored", "quarantined", "waiting", "lost")
    return {name: sum(device[name] for device in devices) for name in counts} | {
        "rejected": dict(rejected),
        "calm_since": calm.get(GATEWAY, {}),
        "gateway": {"running": live is not None, "is_hung": is_hung, "is_hub": storage.path is None}
        | (live or {}),
        "devices": devices,
        **replication,
        **store,
    }


def damage_of(storage: Storage, live: dict[str, Any] | None) -> dict[str, Any] | None:
    """What a check has found since the last repair. A full disk may have taken no note of it."""
    noted = checkup.noted(storage) if isinstance(storage, DataFolder) else None
    return noted or (live or {}).get("damage")


def _store(folder: DataFolder, live: dict[str, Any] | None) -> dict[str, Any]:
    last = next(iter(backup.history(folder.keys.folder)), None)
    return {
        "damage": damage_of(folder, live),
        "room_bytes": folder.reserve and folder.database.room(),
        "disk_bytes": folder.reserve and folder.reserve.disk_bytes,
        "last_backup": last and last._asdict(),
        "locked_grains": _part(
            folder, "personal grains", lambda: sum(folder.grains.locked().values()), 0
        ),
        "held_back_ms": _part(folder, "settings", lambda: retention.held_back_ms(folder), 0),
    }


def _part(storage: Storage, what: str, read: Callable[[], _T], without: Any) -> _T:
    """The status is most needed when the store is damaged."""
    try:
        return read()
    except UNREADABLE as error:
        if isinstance(error, GrainwireError) and not isinstance(error, DamagedError):
            raise
        storage.database.skips.add(f"the {what}")
        return cast(_T, without)


def _replication(storage: Storage) -> dict[str, Any]:
    found: dict[str, Any] = {"conflicts": [one.as_fields() for one in storage.conflicts()]}
    if (own := storage.replication()).get("replicates"):
        found["hub"] = {"unsent_entries": own["unsent_entries"], "refused": len(own["refused"])}
    return found


def _device(
    storage: Storage, device: Device, totals: Totals, heard: dict[str, Any] | None
) -> dict[str, Any]:
    boot = _part(storage, "boots", partial(storage.boots.latest, device.id), None)
    gaps = _part(storage, "gaps", partial(storage.boots.gaps, device.id, _GAPS_SHOWN), [])
    saved = {
        "boot": boot and boot.label,
        "uptime_ms": boot and boot.uptime_ms,
        "seen_ms": boot and boot.seen_ms,
        "health": parse_health(boot.health if boot else None),
        "port": None,
        "twin_ms": None,
        "clock_bound_ms": None,
        "clock_drift_ppm": None,
    }
    revoked = device.revoked_ms is not None and not device.imported  # a file has no key
    recent = heard is not None and now_ms() - heard["seen_ms"] < _ONLINE_MS
    return {
        "name": device.name,
        "id": device.id.hex(),
        "link": shown_link(device),
        "place": device.place,
        "pose": device.pose,
        "pose_frame": device.pose_frame,
        "tags": device.tags,
        "enrolled_ms": device.enrolled_ms,
        "revoked": revoked,
        "online": recent and not revoked if is_board(device) else None,
        "stored": totals.stored,
        "removed": 0 if device.is_copy else totals.removed,  # or only left out of its file
        "quarantined": totals.quarantined,
        "lost": totals.lost,
        "gaps": [gap._asdict() for gap in gaps],
        "restarts": max(0, totals.boots - 1) if is_board(device) else 0,
        "clock": boot and boot.clock,
        "last_crash": _part(storage, "logs", partial(_last_crash, storage, device), None),
        "sensor_faults": _part(
            storage, "logs", partial(_faults, storage, device, heard or saved), []
        ),
        **(heard or saved),
    }


def _one_a_name(devices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Its present board stands for a name, with the counts of earlier ones and of its imports."""
    found = []
    for _, same in groupby(sorted(devices, key=itemgetter("name")), itemgetter("name")):
        every = list(same)[::-1]
        present = min(every, key=lambda one: (one["link"] == FILE_LINK, one["revoked"]))
        counts = {name: sum(one[name] for one in every) for name in _SUMMED}
        gaps = [gap for one in every for gap in one["gaps"]]
        earlier = sum(one["revoked"] for one in every if one is not present)
        found.append(present | counts | {"gaps": gaps, "earlier_boards": earlier})
    return found


def _faults(storage: Storage, device: Device, last: dict[str, Any]) -> list[str]:
    """What the board has logged of the faults that it counts: a sensor's id, and the cause."""
    if not (last["health"].get("faults") and isinstance(storage, DataFolder)):
        return []
    lines = storage.boards.texts_starting(device.id, boot_id(last["boot"]).hex(), _FAULT)
    return sorted({line.removeprefix(_FAULT) for line in lines})


def _last_crash(storage: Storage, device: Device) -> dict[str, Any] | None:
    """A board's log stays on its own gateway."""
    line = storage.boards.last_crash(device.id) if isinstance(storage, DataFolder) else None
    return line and {"time_ms": line.time_ms, "error": line.text.rpartition("\n")[2]}
