"""The quarantine as its reader needs it: which sensor, for what cause, and what to change.

The quarantine keeps a refusal's words. Its cause is found by checking the kept bytes again, which
works as well for what an earlier release refused.
"""

from collections import Counter
from contextlib import suppress
from typing import Any

import msgpack

from ..ingest.foreign.source import is_foreign
from ..ingest.replay import refusal_today
from ..oms.errors import GrainError
from ..oms.fields import fields_of
from ..store.devices import Device, Quarantined
from ..store.sqlite.folder import DataFolder

_MAX_REASONS = 100
_HEADER_BYTES = 9
_MAX_NAME = 100
_SENSOR = fields_of("observation")["observer_id"].key
_NEW_OPTIONS = "with `grainwire device options NAME`, and then check again."
_REMEDIES = {
    "not a grain": "Have it publish on a topic of its own, and add it with"
    " `grainwire device add NAME --topic FILTER`.",
    "not an observation": "Have the board send observations, and store other grains from a host.",
    "claim": "Take that field out of the board's program: a device may only describe a reading.",
    "source type": 'Leave `source_type` out of the board\'s program, or set it to "sensor".',
    "reserved name": "Rename the channel or field, so that it does not start with `gw:`.",
    "reserved namespace": "Give the sensor another namespace.",
    "too large": "Shorten its texts, or split its channels among several sensors.",
    "not composed": "Type the board's texts in composed form (NFC). `grainwire flash` does that.",
    "newer": "If the board is newer than the gateway, upgrade the gateway, and then check again.",
    "lost shape": "The board's flash lost a part of its spool. If this goes on, replace the board.",
    "time": f"Set its clock, or correct --time or --timezone {_NEW_OPTIONS}",
    "fields": f"Choose its fields by --field {_NEW_OPTIONS}",
    "unreadable": "Correct what it sends. If its readings come too, this was a greeting or a log.",
    "invalid": "The bytes are not a valid grain: correct the program that builds them.",
    "mended": "It would be accepted now: check again to store it.",
}


def cause_of(error: GrainError | None, *, foreign: bool) -> str:
    """An error that names no cause of its own has the usual one for its kind of device."""
    if error is None:
        return "mended"
    return error.cause or ("unreadable" if foreign else "invalid")


def review(folder: DataFolder, name: str | None, limit: int) -> dict[str, Any]:
    """The newest entries, and all of them counted by device, sensor and cause."""
    with folder.database.snapshot():
        devices = {one.id: one for one in folder.devices.ever() if name in (None, one.name)}
        kept = [entry for entry in folder.quarantine.entries() if entry[1].device in devices]
        diagnoses: dict[tuple[bytes, str], dict[str, str]] = {}
        counts: Counter[tuple[Any, ...]] = Counter()
        reasons = {}
        entries: list[dict[str, Any]] = []
        for number, held in reversed(kept):
            device = devices[held.device]
            if (alike := (device.id, held.reason)) not in diagnoses:
                diagnoses[alike] = _diagnosis(folder, device, held)
            sensor = None if is_foreign(device.link) else _sensor_in(held.grain)
            told = {"device": device.name, "sensor": sensor, "time_ms": held.time_ms}
            told |= diagnoses[alike]
            cause = diagnoses[alike]["cause"]
            counts[group := (device.name, sensor, cause, told["code"])] += 1
            if group not in reasons:
                reasons[group] = told | {"action": _REMEDIES[cause]}
            if len(entries) < limit:
                place = {"id": number, "boot": folder.boots.get(held.boot).label, "seq": held.seq}
                entries.append(told | place | {"bytes": held.grain})
    commonest = [reasons[group] | {"count": n} for group, n in counts.most_common(_MAX_REASONS)]
    return {"total": len(kept), "reasons": commonest, "entries": entries}


def _diagnosis(folder: DataFolder, device: Device, held: Quarantined) -> dict[str, str]:
    error = refusal_today(folder, device, held)
    told = error or held
    cause = cause_of(error, foreign=is_foreign(device.link))
    return {"code": told.code, "reason": told.reason, "cause": cause}


def _sensor_in(grain: bytes) -> str | None:
    """The bytes are not valid, and may be cut short, so they are read only as far as its name."""
    reader = msgpack.Unpacker(unicode_errors="replace", strict_map_key=False)
    reader.feed(grain[_HEADER_BYTES:])
    with suppress(ValueError, TypeError, msgpack.UnpackException):
        for _ in range(reader.read_map_header()):
            key, value = reader.unpack(), reader.unpack()
            if key == _SENSOR and isinstance(value, str):
                return value[:_MAX_NAME]
    return None
