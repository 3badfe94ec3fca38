"""The quick checks that a running gateway makes of its own store, and the note of what they found.

They find what a failing disk does. Unlike `verify`, they rebuild no grains, check no signatures,
and hold no snapshot for long.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...oms.errors import GrainwireError
from ...times import now_ms
from ..audit import AuditEntry, link_hash
from ..damage import UNREADABLE
from ..database import StoreError, is_other_trouble
from ..files import read_versioned, write_versioned
from ..readings.bundle import is_bundle
from . import verify, witness
from .connection import LocalDatabase
from .folder import DataFolder
from .segment_rows import LOAD, TABLES, checksum, opened, sound_pieces

NOTE = "damage.json"
_ROWS_A_STEP = 100


def steps(folder: DataFolder) -> Iterator[str | None]:
    """Each is short, and yields None or a fault. Trouble that is no damage raises StoreError."""
    database = folder.database
    try:
        yield witness.fault(database, witness.read(folder.keys))
        yield from verify.schema_faults(database)
        for table in verify.tables(database):
            yield next(verify.page_faults(database, table), None)
        for table in TABLES:
            yield from _segment_faults(database, table)
        for rows in _in_steps(database, "SELECT id FROM grains WHERE id > ? ORDER BY id"):
            span = (rows[0][0], rows[-1][0])
            list(folder.grains.select("id BETWEEN ? AND ? AND key_id IS NULL", *span))
            yield None
        yield from _chain_faults(database)
        with database.snapshot():
            found = [*verify.count_faults(folder), *verify.record_faults(folder)]
        yield from found
    except UNREADABLE as error:
        if is_other_trouble(error):
            raise
        yield f"a part of it cannot be read: {verify.cause(error)}"
    yield from folder.content.checks()


def note(folder: DataFolder, fault: str | None) -> None:
    """For `status`. It lies beside the database, which may take no more writes."""
    path = folder.own_folder(NOTE)
    with suppress(OSError):
        if fault is None:
            path.unlink(missing_ok=True)
        elif noted(folder) is None:
            write_versioned(path, {"damage": {"found_ms": now_ms(), "fault": fault}})


def noted(folder: DataFolder) -> dict[str, Any] | None:
    with suppress(GrainwireError, OSError):
        found: dict[str, Any] | None = read_versioned(folder.own_folder(NOTE), "damage")
        return found
    return None


def _in_steps(database: LocalDatabase, sql: str) -> Iterator[list[Any]]:
    after = 0
    while rows := list(database.each(f"{sql} LIMIT {_ROWS_A_STEP}", (after,))):
        yield rows
        after = max(after + 1, rows[-1][0])


def _segment_faults(database: LocalDatabase, table: str) -> Iterator[str | None]:
    """A segment from an older release gets its checksum once it has passed."""
    for rows in _in_steps(database, LOAD.format(table, "s.id > ? ORDER BY s.id")):
        passed = []
        for row_id, boot, *kept, known in rows:
            try:
                if is_bundle(kept[3]):
                    sound_pieces(kept[2], kept[3], known)
                elif known != (actual := checksum(*kept)):
                    opened(row_id, boot, *kept, known)  # type: ignore[call-arg]
                    passed.append((actual, row_id))
            except UNREADABLE:
                yield f"{table} row {row_id} is damaged"
        if passed and table == "segments":
            with suppress(StoreError), database.transaction():
                database.run_many("UPDATE segments SET checksum = ? WHERE id = ?", passed)
        yield None


def _chain_faults(database: LocalDatabase) -> Iterator[str | None]:
    previous = b""
    for rows in _in_steps(database, "SELECT * FROM audit WHERE seq > ? ORDER BY seq"):
        for *fields, digest, _ in rows:
            if link_hash(previous, AuditEntry(*fields)) != digest:
                yield f"audit entry {fields[0]} does not follow from the one before"
            previous = digest
        yield None
