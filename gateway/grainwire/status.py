"""Devices and totals: what the store holds, joined with what the running gateway knows."""

from collections import Counter
from typing import Any

from .control import live_state
from .ingest.frames import parse_health
from .store.boots import Totals
from .store.devices import Device
from .store.folder import DataFolder
from .store.opening import as_hub
from .store.replica.state import Replica, conflicts
from .store.wall_clock import now_ms

_ONLINE_MS = 45_000  # a board that polls speaks every 20 s
_GAPS_SHOWN = 20


def status(folder: DataFolder) -> dict[str, Any]:
    hub = as_hub(folder)
    live = None if hub else live_state(folder.path)
    heard = live.pop("devices") if live else {}
    with folder.database.snapshot():
        totals = folder.boots.totals()
        waiting = folder.readings.waiting_counts()
        devices: list[dict[str, Any]] = [
            _device(folder, device, totals.get(device.id, Totals()), heard.get(device.id.hex()))
            | {"waiting": waiting.get(device.id, 0)}
            for device in folder.devices.all()
        ]
        rejected = Counter(folder.quarantine.rejections())
        if hub:  # heartbeats do not travel, so only a device's own gateway knows if it is online
            gateways = {device.id.hex(): name for device, name in hub.devices.placed()}
            names = hub.series.device_names()
            for one in devices:
                one["name"] = names.of(bytes.fromhex(one["id"]), one["name"])
                one |= {"online": None, "gateway": gateways[one["id"]]}
        replication = _replication(folder)
    rejected.update(live.pop("rejected") if live else {})
    counts = ("stored", "quarantined", "waiting", "lost")
    return {name: sum(device[name] for device in devices) for name in counts} | {
        "rejected": dict(rejected),
        "gateway": {"running": live is not None, "is_hub": hub is not None, **(live or {})},
        "devices": devices,
        **replication,
    }


def _replication(folder: DataFolder) -> dict[str, Any]:
    found: dict[str, Any] = {"conflicts": [one.as_fields() for one in conflicts(folder)]}
    if not folder.is_hub and (replica := Replica(folder)).standing():
        found["hub"] = {"unsent_entries": replica.backlog(), "refused": len(replica.refusals())}
    return found


def _device(
    folder: DataFolder, device: Device, totals: Totals, heard: dict[str, Any] | None
) -> dict[str, Any]:
    boot = folder.boots.latest(device.id)
    saved = {
        "boot": boot and boot.label,
        "uptime_ms": boot and boot.uptime_ms,
        "seen_ms": boot and boot.seen_ms,
        "health": parse_health(boot.health if boot else None),
        "port": None,
    }
    revoked = device.revoked_ms is not None and not device.imported  # a file has no key
    is_board = not (device.plain or device.imported)  # the others send no heartbeat
    recent = heard is not None and now_ms() - heard["seen_ms"] < _ONLINE_MS
    return {
        "name": device.name,
        "id": device.id.hex(),
        "link": device.link or "plain",
        "place": device.place,
        "revoked": revoked,
        "online": recent and not revoked if is_board else None,
        "stored": totals.stored,
        "removed": totals.removed,
        "quarantined": totals.quarantined,
        "lost": totals.lost,
        "gaps": [gap._asdict() for gap in folder.boots.gaps(device.id, _GAPS_SHOWN)],
        "restarts": max(0, totals.boots - 1) if is_board else 0,
        "clock": boot and boot.clock,
        **(heard or saved),
    }
