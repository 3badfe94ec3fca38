"""Checking a data folder: every grain is rebuilt and hashed, and every count and index compared.

Nothing may have been changed, added or taken away without an entry in the audit chain.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cache
from typing import Protocol

from ...oms.errors import GrainwireError
from ...oms.grain import decode
from ..audit import REMOVALS, WITHDRAWAL
from ..damage import UNREADABLE
from ..database import DamagedError
from ..filter import EXACT
from ..grains import fingerprint, indexed, links
from ..readings.segment import Stored, seal_digest
from ..readings.sensor import reading_of
from ..replication import CHANGES
from ..settings import AUDITED
from . import witness
from .addresses import Addresses, entries_of
from .audit import LocalAudit
from .connection import LocalDatabase
from .devices import LocalBoots, LocalDevices
from .grains import LocalGrains
from .migrations import open_database
from .readings import LocalSegments
from .segment_rows import SEALED, TABLES
from .summaries import ROLLUP_IS_SOUND, SUMMARY_IS_SOUND


class Checked(Protocol):
    """The parts of a data folder that are held against each other."""

    database: LocalDatabase
    audit: LocalAudit
    devices: LocalDevices
    boots: LocalBoots
    segments: LocalSegments
    grains: LocalGrains


def faults(
    folder: Checked, checked: Callable[[int], None], did: str | None, head: witness.Head | None
) -> Iterator[str]:
    database = folder.database
    with database.snapshot():
        checks = {
            "the schema": schema_faults(database),
            "the pages": _page_faults(database),
            "the readings": _segment_faults(folder, checked),
            "the counts": count_faults(folder),
            "the sensors": _check_shapes(folder),
            "the audit chain": folder.audit.faults(did),
            "the end of the audit chain": filter(None, map(witness.fault, [database], [head])),
            "the seals": _seal_faults(folder),
            "the grains": _grain_faults(folder),
            "the devices, settings and summaries": record_faults(folder),
        }
        for what, check in checks.items():
            try:
                yield from check
            except UNREADABLE as error:
                if isinstance(error, GrainwireError) and not isinstance(error, DamagedError):
                    raise
                yield f"{what} cannot be checked to the end: {cause(error)}"


def cause(error: BaseException) -> str:
    """Without the advice that a command has already given."""
    while isinstance(error, DamagedError) and error.__cause__:
        error = error.__cause__
    return str(error).partition(" with text")[0][:200]


def schema_faults(database: LocalDatabase) -> Iterator[str]:
    """A flipped bit there may still be good SQL."""
    if database.only_read_for:
        yield f"its schema is damaged, or its file is cut short: {cause(database.only_read_for)}"
    found = _schema(database)
    for name, sql in _sound_schema().items():
        if found.get(name) != sql:
            yield f"the definition of {name} is damaged"


def _schema(database: LocalDatabase) -> dict[str, str]:
    """Without what SQLite makes for itself, which differs between its versions."""
    sql = "SELECT name, sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"
    rows = database.all(f"{sql} AND name NOT GLOB '*words_[cdi]*'")
    return {name: "".join(text.split()) for name, text in rows}


@cache
def _sound_schema() -> dict[str, str]:
    with closing(open_database(":memory:", 0)) as fresh:
        return _schema(fresh)


def tables(database: LocalDatabase) -> list[str]:
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    return [name for (name,) in database.all(sql)]


def page_faults(database: LocalDatabase, table: str) -> Iterator[str]:
    """With its indexes."""
    try:
        quoted = table.replace('"', '""')
        findings = [text for (text,) in database.each(f'PRAGMA integrity_check("{quoted}")')]
    except DamagedError:
        findings = ["a page cannot be read"]
    if findings != ["ok"]:
        first = findings[0].removeprefix("*** in database main ***\n").partition("\n")[0]
        yield f"the table {table} is damaged: {first}"


def _page_faults(database: LocalDatabase) -> Iterator[str]:
    with suppress(DamagedError):
        if list(database.each("PRAGMA integrity_check")) == [("ok",)]:
            return
    found = [fault for table in tables(database) for fault in page_faults(database, table)]
    yield from found or ["the list of free pages is damaged"]


def _segment_faults(folder: Checked, checked: Callable[[int], None]) -> Iterator[str]:
    database = folder.database
    held: Counter[int] = Counter()
    numbers: Counter[int] = Counter()
    indexed, segments = 0, set()
    for table in TABLES:
        columns = "id, count, first_seq, last_seq, first_ms, last_ms, stamp"
        for row_id, *extent, stamp in database.readable(table, columns, "1"):
            try:
                parts = list(folder.segments.load(table, "s.id = ?", row_id))
                _check_row(parts, extent, is_bundle=table == "journal" and stamp is None)
            except UNREADABLE as error:
                told = f" (readings {extent[1]} to {extent[2]})" if extent[2] else ""
                yield f"{table} row {row_id}{told} is damaged: {cause(error)}"
                continue
            for _, row, _, _, segment in parts:
                held[row] += len(segment)
                numbers[row] += sum(segment.sequences)
                if table == "segments":
                    segments.add(row_id)
                    indexed += _fingerprint(entries_of(row_id, segment.prefixes))
            checked(extent[0])
    for boot in folder.boots.all():
        count = held[boot.row]
        if count == boot.next_seq and numbers[boot.row] != count * (count - 1) // 2:
            yield f"boot {boot.label}: a reading is doubled and another missing"
    found = (e for e in Addresses(database).findable_entries() if e & 0xFFFFFFFF in segments)
    if _fingerprint(found) != indexed:
        yield "the address index does not match the readings"


def _fingerprint(entries: Iterable[int]) -> int:
    return sum(entry * entry for entry in entries)


def _check_row(parts: list[Stored], extent: list[int], *, is_bundle: bool) -> None:
    """A bundle gives no range of numbers, and only bounds on its times."""
    numbers = [number for part in parts for number in part.segment.sequences]
    times = [time for part in parts for time in part.segment.times]
    found = [len(numbers), min(numbers), max(numbers), min(times), max(times)]
    if is_bundle:
        found[1:] = 0, 0, min(found[3], extent[3]), max(found[4], extent[4])
    if found != extent:
        raise ValueError("its count or range does not match its readings")
    for part in parts:
        _check_segment(part)


def _check_segment(stored: Stored) -> None:
    segment = stored.segment
    if segment.address_prefixes(stored.shape, stored.stamp) != segment.prefixes:
        raise ValueError("ERR_INTEGRITY: a grain no longer has the address that it was stored with")
    if stored.stamp:
        decode(segment.cut(0, 1).upgraded(stored.shape, stored.stamp)[0], profile="standard")


def count_faults(folder: Checked) -> Iterator[str]:
    held: Counter[int] = Counter()
    for table in TABLES:
        for counts in folder.segments.counts(table):
            held.update(counts)
    names = {device.id: device.name for device in folder.devices.ever()}
    for boot in folder.boots.all():
        where = f"{names.get(boot.device, 'a device that is missing')}, boot {boot.label}"
        if (count := held.pop(boot.row, 0)) != boot.stored:
            yield f"{where}: {boot.stored} readings were stored, but {count} are there"
        elif not boot.adds_up:
            yield f"{where}: the counts do not add up to its {boot.next_seq} readings"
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
        except UNREADABLE as error:
            yield f"shapes row {row_id} is damaged: {error}"


def _seal_faults(folder: Checked) -> Iterator[str]:
    database, audit = folder.database, folder.audit
    for row_id, *sealed in database.each(f"SELECT s.id, {SEALED}"):
        if audit.latest(f"segment {row_id}", "seal", "expire") != seal_digest(sealed):
            yield f"segments row {row_id} does not match its seal"
    yield from _missing(database, "segments", "seal", "segment")


def _grain_faults(folder: Checked) -> Iterator[str]:
    database, audit = folder.database, folder.audit
    locked = folder.grains.locked()
    sql = "SELECT id, address, stored_ms, key_id, blob, state, successor, ended_ms, is_source"
    sql += " FROM grains"
    for row_id, address, stored_ms, key_id, blob, *state in database.each(sql):
        subject = f"grain {row_id}"
        where = f"{subject} ({address.hex() if isinstance(address, bytes) else address})"
        recorded = audit.latest(subject, *CHANGES) or fingerprint(None, None, None, 0)
        if audit.latest(subject, "put", "delete", "erase", "expire", WITHDRAWAL) != fingerprint(
            stored_ms, key_id, blob
        ):
            yield f"{where} is not what the audit chain recorded"
        elif recorded != fingerprint(*state):
            yield f"the state of {where} is not what the audit chain recorded"
        elif key_id not in locked and not _is_findable(folder, row_id):
            yield f"the indexes do not match {where}"
    yield from _missing(database, "grains", "put", "grain")


def _missing(database: LocalDatabase, table: str, kind: str, word: str) -> Iterator[str]:
    for (subject,) in database.each(
        f"SELECT subject FROM audit a WHERE kind = '{kind}'"
        f" AND NOT EXISTS (SELECT 1 FROM {table}"
        f" WHERE id = CAST(substr(a.subject, {len(word) + 2}) AS INTEGER))"
        f" AND NOT EXISTS (SELECT 1 FROM audit WHERE subject = a.subject AND kind IN {REMOVALS})"
    ):
        yield f"{subject} is missing, and the audit chain records no removal"


def record_faults(folder: Checked) -> Iterator[str]:
    database, audit = folder.database, folder.audit
    devices = {f"device {device.id.hex()}": device for device in folder.devices.ever()}
    audited = {
        s for (s,) in database.all("SELECT DISTINCT subject FROM audit WHERE kind = 'device'")
    }
    for subject in sorted(audited | devices.keys()):
        if subject not in devices or audit.latest(subject, "device") != devices[subject].record():
            yield f"{subject} is not what the audit chain recorded"
    for name in AUDITED:
        if database.setting(name) != audit.latest(name, "setting"):
            yield f"the setting {name} is not what the audit chain recorded"
    for table, is_sound in (("summaries", SUMMARY_IS_SOUND), ("rollups", ROLLUP_IS_SOUND)):
        if count := database.one(
            f"SELECT count(*) FROM {table} WHERE count NOT NULL AND NOT {is_sound}"
        ):
            yield f"{count} rows of {table} are damaged"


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
    found = database.all(sql, (row_id,))
    # Earlier releases filed a grain under its `created_at`, even if it had a `timestamp_ms`.
    time_ms = row.grain.created_ms if found[0][1] == row.grain.created_ms else row.grain.time_ms
    reading = (
        None
        if row.key_id or row.state.system_valid_to or row.state.is_source
        else reading_of(row.grain)
    )
    sampled = (
        "SELECT value FROM sensors CROSS JOIN samples ON sensor = id"
        " WHERE observer_id = ? AND time_ms = ? AND grain = ? ORDER BY slot"
    )
    if reading and database.all(sampled, (reading.sensor.observer_id, time_ms, row_id)) != [
        (reading.values.get(channel),) for channel in reading.sensor.channels
    ]:
        return False
    return (
        found == [(bytes.fromhex(row.grain.address), time_ms, *values)]
        and {tag for (tag,) in database.all("SELECT tag FROM tags WHERE grain = ?", (row_id,))}
        == tags
        and set(database.all("SELECT kind, target FROM links WHERE grain = ?", (row_id,)))
        == links(row.grain)
        and (database.one("SELECT text FROM words WHERE rowid = ?", (row_id,)) or "") == words
    )
