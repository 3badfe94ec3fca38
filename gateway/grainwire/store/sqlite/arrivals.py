"""Whole grains by the order in which they came to this store, whatever dates they claim."""

from ...oms.fields import context_of
from ..grains import Row
from ..readings.corrections import MARK, Correction
from ..readings.sensor import Reading, reading_of, renamed
from .folder import DataFolder


def last_row(folder: DataFolder) -> int:
    return int(folder.database.one("SELECT max(id) FROM grains") or 0)


def has_facts_after(folder: DataFolder, row_id: int) -> bool:
    sql = "SELECT 1 FROM grains WHERE id > ? AND +type = 'fact' LIMIT 1"
    return bool(folder.database.one(sql, (row_id,)))


def observed_after(folder: DataFolder, row_id: int) -> list[Reading]:
    """On this host. Unlike the feed, this has texts too, and no other robot's evidence."""
    where = "id > ? AND +type = 'observation' AND device IS NULL AND key_id IS NULL"
    rows = folder.grains.select(f"{where} AND NOT is_source ORDER BY id", row_id)
    found = []
    for grain in (row.grain for row in rows):
        context = context_of(grain.fields)
        # Only a device's texts count as readings, so it is read as a device's.
        as_devices = grain._replace(fields=grain.fields | {"context": context | {"gw:device": "-"}})
        is_ours = "gw:host" not in context or folder.is_ours(context["gw:host"])
        if is_ours and (reading := reading_of(as_devices)):
            found.append(renamed(reading, None))
    return found


def corrections_at(folder: DataFolder, moment: Row | None) -> list[Correction]:
    """Those in force when that grain came, or now. Each has its device's id, in hex."""
    if moment is None:
        rows = folder.grains.corrections()
    else:
        where = "relation = ? AND id < ? AND (ended_ms IS NULL OR ended_ms >= ?)"
        order = "ORDER BY time_ms, id"
        rows = folder.grains.select(f"{where} {order}", MARK, moment.id, moment.stored_ms)
    found = filter(None, (Correction.of(row.grain) for row in rows))
    return [
        one
        for one in found
        if one.device or (one.grain and folder.is_ours(one.grain.fields.get("author_did", "")))
    ]
