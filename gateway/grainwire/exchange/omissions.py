"""What an export's format has no room for, so that the command can say it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from ..oms.grain import ENVELOPE_STARTS
from ..store.filter import Filter
from ..store.storage import Storage
from ..times import HOUR_MS
from .content import named_by
from .rows import Row, as_text, number_of
from .vectors import Outgoing

_EXACT_DIGITS = 15  # a float keeps so many


def in_grain(data: bytes, *, as_rows: bool, with_content: bool) -> Iterator[str]:
    if as_rows and data[:1] in ENVELOPE_STARTS:
        yield "signatures, which .jsonl and .mg keep"
    if not with_content and named_by(data):
        yield "grains' content files, which .mg takes with --content"


def in_floats(row: Row) -> Iterator[str]:
    """For the formats in which a number is a float."""
    for text in map(as_text, (row.value, *row.context.values())):
        if len(text) > _EXACT_DIGITS:
            number = number_of(text)
            if number is not None and Decimal(repr(number)) != Decimal(text):
                yield "the last digits of long numbers, which .csv keeps"


def in_store(storage: Storage, wanted: Filter, ending: str, *, only_in_force: bool) -> Counter[str]:
    """What matches the filter, and is in no grain of the export."""
    left, grains = Counter[str](), storage.grains
    if only_in_force:
        ended = grains.count_matching(replace(wanted, superseded=True)) - grains.count_matching(
            wanted
        )
        left["grains that are no longer in force, which .mg keeps"] = ended
    if ending != ".mg":
        states = (row.state for row in grains.matching(wanted, "arrival", "changed"))
        left["grains' states of verification, which .mg keeps"] = sum(
            state.verification_status != "unverified" for state in states
        )
        if outgoing := Outgoing(storage):
            given = sum(bool(outgoing.of(row)) for row in grains.matching(wanted, "arrival"))
            left["vectors given with embedding=, which .mg keeps"] = given
    left["personal grains of this store whose key is missing"] = sum(grains.locked().values())
    if wanted.type in (None, "observation"):
        left.update(_unlisted_readings(storage, wanted))
    return left


def _unlisted_readings(storage: Storage, wanted: Filter) -> dict[str, int]:
    devices = [
        device.id for device in storage.devices.all() if wanted.device in (None, device.name)
    ]
    waiting, totals = storage.segments.waiting_counts(), storage.boots.totals()
    hours = {
        rollup["hour"]
        for rollup in storage.segments.rollups(wanted.device, wanted.observer_id)
        if (wanted.since_ms is None or rollup["hour"] + HOUR_MS > wanted.since_ms)
        and (wanted.until_ms is None or rollup["hour"] < wanted.until_ms)
    }
    return {
        "readings that still wait for their time": sum(waiting.get(one, 0) for one in devices),
        "readings of any time that were refused, as `quarantine list` shows": sum(
            totals[one].quarantined for one in devices if one in totals
        ),
        "hours that retention has summarised, as `retention rollups` shows": len(hours),
    }
