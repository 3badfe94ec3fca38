"""Checking a data folder: every grain is rebuilt and hashed, and every count and index compared.

Nothing may have been changed, added or taken away without an entry in the audit chain.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from ...oms.errors import GrainwireError
from ...oms.grain import decode
from ..content import FileContent
from ..filter import EXACT
from ..grains import fingerprint, indexed, links
from ..readings.segment import Stored, seal_digest
from ..replication import CHANGES
from ..settings import AUDITED
from .addresses import Addresses, entries_of
from .audit import LocalAudit
from .connection import LocalDatabase
from .devices import LocalBoots, LocalDevices
from .grains import LocalGrains
from .readings import SEALED, TABLES, LocalSegments

# What rebuilding grains from damaged columns may raise.
_DAMAGE = (GrainwireError, ValueError, TypeError, KeyError, OverflowError, AttributeError)
_REMOVALS = "('delete', 'erase', 'expire')"


class Checked(Protocol):
    """The parts of a data folder that are held against each other."""

    database: LocalDatabase
    audit: LocalAudit
    devices: LocalDevices
    boots: LocalBoots
    segments: LocalSegments
    grains: LocalGrains
    content: FileContent


def faults(folder: Checked, checked: Callable[[int], None], did: str | None) -> Iterator[str]:
    database = folder.database
    with database.snapshot():
        for (finding,) in database.all("PRAGMA integrity_check"):
            if finding != "ok":
                yield f"SQLite reports: {finding}"
        held: Counter[int] = Counter()
        numbers: Counter[int] = Counter()
        indexed = 0
        segments = set()
        for table in TABLES:
            sql = f"SELECT id, boot, count, first_seq, last_seq, first_ms, last_ms FROM {table}"
            for row_id, boot, *extent in database.each(sql):
                held[boot] += extent[0]
                try:
                    (stored,) = folder.segments.load(table, "s.id = ?", row_id)
                    _check_segment(stored, extent)
                except _DAMAGE as error:
                    where = f"{table} row {row_id} (readings {extent[1]} to {extent[2]})"
                    yield f"{where} is damaged: {error}"
                    continue
                numbers[boot] += sum(stored.segment.sequences)
                if table == "segments":
                    segments.add(row_id)
                    indexed += _fingerprint(entries_of(row_id, stored.segment.prefixes))
                checked(extent[0])
        found = (e for e in Addresses(database).findable_entries() if e & 0xFFFFFFFF in segments)
        if _fingerprint(found) != indexed:
            yield "the address index does not match the readings"
        yield from _check_counts(folder, held, numbers)
        yield from _check_shapes(folder)
        yield from _history_faults(folder, did)
    yield from folder.content.faults()


def _fingerprint(entries: Iterable[int]) -> int:
    return sum(entry * entry for entry in entries)


def _check_segment(stored: Stored, extent: list[int]) -> None:
    segment = stored.segment
    numbers, times = segment.sequences, segment.times
    if extent != [len(segment), min(numbers), max(numbers), min(times), max(times)]:
        raise ValueError("its count or range does not match its readings")
    if segment.address_prefixes(stored.shape, stored.stamp) != segment.prefixes:
        raise ValueError("ERR_INTEGRITY: a grain no longer has the address that it was stored with")
    if stored.stamp:
        decode(segment.cut(0, 1).upgraded(stored.shape, stored.stamp)[0], profile="standard")


def _check_counts(folder: Checked, held: Counter[int], numbers: Counter[int]) -> Iterator[str]:
    names = {device.id: device.name for device in folder.devices.all()}
    for boot in folder.boots.all():
        where = f"{names.get(boot.device, 'a device that is missing')}, boot {boot.label}"
        if (count := held.pop(boot.row, 0)) != boot.stored:
            yield f"{where}: {boot.stored} readings were stored, but {count} are there"
        elif boot.stored + boot.quarantined + boot.lost + boot.removed != boot.next_seq:
            yield f"{where}: the counts do not add up to its {boot.next_seq} readings"
        elif count == boot.next_seq and numbers[boot.row] != count * (count - 1) // 2:
            yield f"{where}: a reading is doubled and another missing"
        elif boot.device not in names:
            yield f"{where}: its readings have no device"
    for row, count in held.items():
        yield f"{count} readings belong to boot row {row}, which is missing"


def _check_shapes(folder: Checked) -> Iterator[str]:
    sql = "SELECT id, sample, observer_id, observer_type FROM shapes"
    for row_id, sample, *names in folder.database.each(sql):
        try:
            fields = decode(sample)
            if [fields.get("observer_id"), fields.get("observer_type")] != names:
                raise ValueError("it is filed under another sensor")
        except _DAMAGE as error:
            yield f"shapes row {row_id} is damaged: {error}"


def _history_faults(folder: Checked, did: str | None) -> Iterator[str]:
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


def _is_findable(folder: Checked, row_id: int) -> bool:
    database = folder.database
    try:
        row = folder.grains.numbered(row_id)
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
