"""Devices and totals: what the store holds, joined with what the running gateway knows."""

from collections import Counter
from typing import Any

from ..ingest.frames import parse_health
from ..store.devices import Device, Totals
from ..store.sqlite.folder import DataFolder
from ..store.storage import Storage
from ..times import now_ms
from .control import live_state

_ONLINE_MS = 45_000  # a board that polls speaks every 20 s
_GAPS_SHOWN = 20


def status(storage: Storage) -> dict[str, Any]:
    live = live_state(storage.path) if storage.path else None
    heard = live.pop("devices") if live else {}
    with storage.database.snapshot():
        totals = storage.boots.totals()
        waiting = storage.segments.waiting_counts()
        devices: list[dict[str, Any]] = [
            _device(storage, device, totals.get(device.id, Totals()), heard.get(device.id.hex()))
            | {"waiting": waiting.get(device.id, 0)}
            for device in storage.devices.all()
        ]
        rejected = Counter(storage.quarantine.rejections())
        homes = storage.devices.homes()
        # Heartbeats do not travel, so only a device's own gateway knows if it is online.
        for one in devices:
            if home := homes.get(bytes.fromhex(one["id"])):
                one |= {"name": home[0], "online": None, "gateway": home[1]}
        replication = _replication(storage)
    rejected.update(live.pop("rejected") if live else {})
    counts = ("stored", "quarantined", "waiting", "lost")
    return {name: sum(device[name] for device in devices) for name in counts} | {
        "rejected": dict(rejected),
        "gateway": {"running": live is not None, "is_hub": storage.path is None, **(live or {})},
        "devices": devices,
        **replication,
    }


def _replication(storage: Storage) -> dict[str, Any]:
    found: dict[str, Any] = {"conflicts": [one.as_fields() for one in storage.conflicts()]}
    if (own := storage.replication()).get("replicates"):
        found["hub"] = {"unsent_entries": own["unsent_entries"], "refused": len(own["refused"])}
    return found


def _device(
    storage: Storage, device: Device, totals: Totals, heard: dict[str, Any] | None
) -> dict[str, Any]:
    boot = storage.boots.latest(device.id)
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
        "gaps": [gap._asdict() for gap in storage.boots.gaps(device.id, _GAPS_SHOWN)],
        "restarts": max(0, totals.boots - 1) if is_board else 0,
        "clock": boot and boot.clock,
        "last_crash": _last_crash(storage, device),
        **(heard or saved),
    }


def _last_crash(storage: Storage, device: Device) -> dict[str, Any] | None:
    """A board's log stays on its own gateway."""
    line = storage.boards.last_crash(device.id) if isinstance(storage, DataFolder) else None
    return line and {"time_ms": line.time_ms, "error": line.text.rpartition("\n")[2]}
