"""Checking a store: every grain is rebuilt and hashed, and every count and index compared."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ..oms.errors import GrainwireError
from ..oms.grain import decode
from .addresses import entries_of
from .folder import DataFolder
from .opening import as_hub
from .readings import TABLES, Stored
from .verify_history import history_faults

# What rebuilding grains from damaged columns may raise.
_DAMAGE = (GrainwireError, ValueError, TypeError, KeyError, OverflowError, AttributeError)


def faults(
    folder: DataFolder, checked: Callable[[int], None], did: str | None = None
) -> Iterator[str]:
    """Everything that is wrong. `checked` is told of each batch of readings."""
    if hub := as_hub(folder):
        from .hub.verify import faults as hub_faults

        yield from hub_faults(hub, checked, did)
        return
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
                    (stored,) = folder.readings.load(table, "s.id = ?", row_id)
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
        found = (e for e in folder.addresses.findable_entries() if e & 0xFFFFFFFF in segments)
        if _fingerprint(found) != indexed:
            yield "the address index does not match the readings"
        yield from _check_counts(folder, held, numbers)
        yield from _check_shapes(folder)
        yield from history_faults(folder, did)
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


def _check_counts(folder: DataFolder, held: Counter[int], numbers: Counter[int]) -> Iterator[str]:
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


def _check_shapes(folder: DataFolder) -> Iterator[str]:
    sql = "SELECT id, sample, observer_id, observer_type FROM shapes"
    for row_id, sample, *names in folder.database.each(sql):
        try:
            fields = decode(sample)
            if [fields.get("observer_id"), fields.get("observer_type")] != names:
                raise ValueError("it is filed under another sensor")
        except _DAMAGE as error:
            yield f"shapes row {row_id} is damaged: {error}"
