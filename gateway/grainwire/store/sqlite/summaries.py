"""What is kept so that a long series is quick to read. It is written with its source.

A segment's numbers are summarised by the hour. Small segments share one row an hour, so a year
has few rows however it was cut up. A whole grain's numbers are listed in `samples`.
"""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ...oms.grain import Grain
from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ...times import HOUR_MS
from ..readings.kinds import full_turn, may_be_angle
from ..readings.segment import Segment
from ..readings.sensor import (
    grain_placing,
    reading_of,
    sensor_of,
    sensor_text,
    slots,
    stamp_placing,
)
from ..readings.series import Bucket, merged
from ..readings.tally import Column, Tally, join, tallied
from .connection import LocalDatabase

SMALL = 256

_BUCKET = ("first_ms", "last_ms", "count", "minimum", "maximum", "total")
_DETAIL = ("minimum_at", "minimum_id", "maximum_at", "maximum_id", *Tally._fields[10:])
_COLUMNS = ("shape", "hour", "slot", "segment", *_BUCKET, *_DETAIL)

# A year's statistics test half a million summaries, so their checksum is arithmetic that SQL does
# itself. A sum would hide a small number behind a large one; a product keeps the digits of each.
# The fourth migration has both checksums too, without the columns that came later.
_NUDGE = "1.0 / (1 << 62)"  # keeps a zero from wiping out the product
_CHECKSUM = (
    "({} + {} + {} + {} + {} % 1000003 + {} % 1000003 + {})"
    " * ({} + {nudge}) / ({} + {nudge}) * ({} + {nudge})"
    " * ifnull({} + {} + {} + {} + 1, 1)"
    " / ifnull({} + {nudge}, 1) * ifnull({} + {nudge}, 1) / ifnull({} + {nudge}, 1)"
    " * ifnull({} + {nudge}, 1) / ifnull({} + {nudge}, 1)"
)
SUMMARY_CHECKSUM = _CHECKSUM.format(*_COLUMNS, nudge=_NUDGE)
SUMMARY_IS_SOUND = f"checksum IS {SUMMARY_CHECKSUM}"
TALLY = (
    f"{', '.join(_BUCKET)}, hour * {HOUR_MS} + minimum_at, minimum_id,"
    f" hour * {HOUR_MS} + maximum_at, maximum_id, {', '.join(_DETAIL[4:])}"
)
# Damage can make a column text that is not UTF-8, so each is passed as bytes or as a number.
ROLLUP_CHECKSUM = (
    "crc32(CAST(rollups.device || observer_id || channel || unit AS BLOB), CAST(detail AS BLOB),"
    " hour_ms + 0, count + 0, minimum + 0, maximum + 0, total + 0)"
)
ROLLUP_IS_SOUND = f"checksum IS {ROLLUP_CHECKSUM}"
_MARKS = [f"?{place}" for place in range(1, 1 + len(_COLUMNS))]
_SAVE = (
    f"REPLACE INTO summaries ({', '.join(_COLUMNS)}, checksum)"
    f" VALUES ({', '.join(_MARKS)}, {_CHECKSUM.format(*_MARKS, nudge=_NUDGE)})"
)
_SHARED = (
    f"SELECT hour, slot, {SUMMARY_IS_SOUND} AND count NOT NULL, {TALLY} FROM summaries"
    " WHERE shape = ? AND hour BETWEEN ? AND ? AND segment = 0"
)


def note_segment(
    database: LocalDatabase, segment_id: int, about: tuple[Any, ...], segment: Segment
) -> None:
    """`about` has its shape's row and sample, its stamp, and its first and last time."""
    shape, sample, stamp, *extent = about
    database.run(
        "INSERT INTO stays VALUES (?1, ?2, ?3, ?4) ON CONFLICT (shape, placing) DO UPDATE SET"
        " first_ms = min(first_ms, ?3), last_ms = max(last_ms, ?4)",
        (shape, _placing_text(stamp), *extent),
    )
    owner = segment_id if len(segment) >= SMALL else 0
    channels, radians = _channels(sample)
    hours = [time // HOUR_MS for time in extent]
    shared = {row[:2]: row[2:] for row in ([] if owner else database.all(_SHARED, (shape, *hours)))}
    rows = []
    for slot in channels:
        for tally in tallied(Column.of(segment, slot), (), radians):
            hour = tally.first_ms // HOUR_MS
            rows.append((shape, hour, slot, owner, *_as_kept(tally, shared.get((hour, slot)))))
    database.run_many(_SAVE, rows)


@lru_cache(maxsize=1024)
def _placing_text(stamp: str) -> str:
    return json.dumps(stamp_placing(parse_stamp(stamp)))


@lru_cache(maxsize=4096)
def _channels(sample: bytes) -> tuple[tuple[int, ...], float | None]:
    """Their slots, and the radians in a unit if they may be angles."""
    sensor = sensor_of(None, shape := shape_of(sample))
    radians = math.tau / full_turn(sensor.unit) if may_be_angle(sensor.kind, sensor.unit) else None
    return tuple(slots(shape).values()), radians


def _as_kept(tally: Tally, shared: Sequence[Any] | None) -> tuple[Any, ...]:
    """Joined with the row of the small segments of its hour, whose first column is if it holds."""
    if shared:
        holds, known = shared[0], Tally(*shared[1:])
        if not holds:  # then the whole hour is read
            start = tally.first_ms - tally.first_ms % HOUR_MS
            return start, start + HOUR_MS - 1, *[None] * (len(tally) - 2)
        if known.minimum_id is None:  # from before there was any detail
            return *merged([Bucket(*known[:6]), Bucket(*tally[:6])]), *[None] * len(_DETAIL)
        tally = join(known, tally)
    extremes = (tally.minimum_ms % HOUR_MS, tally.minimum_id, tally.maximum_ms % HOUR_MS)
    return *tally[:6], *extremes, *tally[9:]


def note_grain(database: LocalDatabase, row_id: int, grain: Grain) -> None:
    """Not for a private grain."""
    if (reading := reading_of(grain)) is None:
        return
    named = (sensor_text(reading.sensor), json.dumps(grain_placing(grain)))
    sensor = database.one("SELECT id FROM sensors WHERE described = ? AND placing = ?", named)
    sensor = sensor or database.run(
        "INSERT INTO sensors (observer_id, described, placing) VALUES (?, ?, ?)",
        (reading.sensor.observer_id, *named),
    )
    values = reading.values
    database.run_many(
        "INSERT INTO samples VALUES (?, ?, ?, ?, ?)",
        [
            (sensor, reading.time_ms, row_id, slot, values.get(channel))
            for slot, channel in enumerate(reading.sensor.channels)
        ],
    )
