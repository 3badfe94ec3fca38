"""Checking the store against its audit chain: nothing changed, added or taken away unrecorded."""

from collections.abc import Iterator

from ..oms.errors import GrainwireError
from .filter import EXACT
from .folder import DataFolder
from .grains import fingerprint, indexed, links
from .readings import SEALED, seal_digest
from .replica.batch import CHANGES
from .settings import AUDITED

_REMOVALS = "('delete', 'erase', 'expire')"


def history_faults(folder: DataFolder, did: str | None) -> Iterator[str]:
    database, audit = folder.database, folder.audit
    yield from audit.faults(did)
    for row_id, *sealed in database.each(f"SELECT s.id, {SEALED}"):
        if audit.latest(f"segment {row_id}", "seal", "expire") != seal_digest(sealed):
            yield f"segments row {row_id} does not match its seal"
    sql = "SELECT id, address, stored_ms, key_id, blob, state, successor, ended_ms, is_source"
    sql += " FROM grains"
    for row_id, address, stored_ms, key_id, blob, *state in database.each(sql):
        subject = f"grain {row_id}"
        where = f"{subject} ({address.hex() if isinstance(address, bytes) else address})"
        recorded = audit.latest(subject, *CHANGES) or fingerprint(None, None, None, 0)
        if audit.latest(subject, "put", "delete", "erase", "expire") != fingerprint(
            stored_ms, key_id, blob
        ):
            yield f"{where} is not what the audit chain recorded"
        elif recorded != fingerprint(*state):
            yield f"the state of {where} is not what the audit chain recorded"
        elif not _is_findable(folder, row_id):
            yield f"the indexes do not match {where}"
    for table, kind, word in (("grains", "put", "grain"), ("segments", "seal", "segment")):
        for (subject,) in database.each(
            f"SELECT subject FROM audit a WHERE kind = '{kind}'"
            f" AND NOT EXISTS (SELECT 1 FROM {table}"
            f" WHERE id = CAST(substr(a.subject, {len(word) + 2}) AS INTEGER))"
            f" AND NOT EXISTS (SELECT 1 FROM audit"
            f" WHERE subject = a.subject AND kind IN {_REMOVALS})"
        ):
            yield f"{subject} is missing, and the audit chain records no removal"
    devices = {f"device {device.id.hex()}": device for device in folder.devices.all()}
    audited = {
        s for (s,) in database.all("SELECT DISTINCT subject FROM audit WHERE kind = 'device'")
    }
    for subject in sorted(audited | devices.keys()):
        if subject not in devices or audit.latest(subject, "device") != devices[subject].record():
            yield f"{subject} is not what the audit chain recorded"
    for name in AUDITED:
        if database.setting(name) != audit.latest(name, "setting"):
            yield f"the setting {name} is not what the audit chain recorded"


def _is_findable(folder: DataFolder, row_id: int) -> bool:
    database = folder.database
    try:
        row = next(folder.grains.select("id = ?", row_id), None)
    except GrainwireError:
        return False
    if row is None:  # erased, and brought back unreadable by a restore
        return True
    values, tags, words = indexed(row.grain, row.key_id is not None)
    sql = f"SELECT address, time_ms, {', '.join(EXACT)} FROM grains WHERE id = ?"
    return (
        database.all(sql, (row_id,))
        == [(bytes.fromhex(row.grain.address), row.grain.time_ms, *values)]
        and {tag for (tag,) in database.all("SELECT tag FROM tags WHERE grain = ?", (row_id,))}
        == tags
        and set(database.all("SELECT kind, target FROM links WHERE grain = ?", (row_id,)))
        == links(row.grain)
        and (database.one("SELECT text FROM words WHERE rowid = ?", (row_id,)) or "") == words
    )
