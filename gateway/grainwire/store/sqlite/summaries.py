"""What is kept so that a long series is quick to read. It is written with its source.

A segment's numbers are summarised by the hour. Small segments share one row an hour, so a year
has few rows however it was cut up. A whole grain's numbers are listed in `samples`.
"""

import json

from ...oms.grain import Grain
from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ..readings.segment import Segment
from ..readings.sensor import grain_placing, numbers, reading_of, sensor_text, slots, stamp_placing
from ..readings.series import HOUR_MS, cut
from .connection import LocalDatabase

SMALL = 256

# SQL can keep and test these checksums at next to no cost. The fourth migration has them too.
_SUMMARY_SUM = "{} % 1000003 + {} % 1000003 + {} + {} + {} + {}"
_ROLLUP_SUM = "(crc32(CAST({} AS BLOB)) + {}) % 1000003 + {} + {} + {} + {}"
_NUMBERS = ("count", "minimum", "maximum", "total")
SUMMARY_IS_SOUND = f"checksum IS {_SUMMARY_SUM.format('first_ms', 'last_ms', *_NUMBERS)}"
ROLLUP_SUM = _ROLLUP_SUM.format(
    "rollups.device || observer_id || channel || unit", "hour_ms", *_NUMBERS
)
ROLLUP_IS_SOUND = f"checksum IS {ROLLUP_SUM}"
_MERGED = {
    "first_ms": "min(first_ms, ?5)",
    "last_ms": "max(last_ms, ?6)",
    "count": "(count + ?7)",
    "minimum": "min(minimum, ?8)",
    "maximum": "max(maximum, ?9)",
    "total": "(total + ?10)",
}
_NOTE = (
    "INSERT INTO summaries (shape,hour,slot,segment,first_ms,last_ms,count,minimum,maximum,total,checksum) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
    f" {_SUMMARY_SUM.format('?5', '?6', '?7', '?8', '?9', '?10')})"
    " ON CONFLICT (shape, hour, slot, segment) DO UPDATE SET"
    f" {', '.join(map(' = '.join, _MERGED.items()))},"
    f" checksum = CASE WHEN {SUMMARY_IS_SOUND} THEN {_SUMMARY_SUM.format(*_MERGED.values())} END"
)
ROLL_UP = (
    "INSERT INTO rollups VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9,"
    f" {_ROLLUP_SUM.format('?1 || ?2 || ?3 || ?4', '?5', '?9', '?6', '?8', '?7')}, NULL)"
    " ON CONFLICT (device, observer_id, channel, unit, hour_ms) DO UPDATE SET"
    " minimum = min(minimum, ?6), total = total + ?7, maximum = max(maximum, ?8),"
    f" count = count + ?9, checksum = CASE WHEN {ROLLUP_IS_SOUND} THEN "
    + _ROLLUP_SUM.format(
        "?1 || ?2 || ?3 || ?4",
        "?5",
        "(count + ?9)",
        "min(minimum, ?6)",
        "max(maximum, ?8)",
        "(total + ?7)",
    )
    + " END"
)


def note_segment(database: LocalDatabase, segment_id: int, segment: Segment) -> None:
    ((shape, sample, stamp, *extent),) = database.all(
        "SELECT shape, sample, text, first_ms, last_ms FROM segments s"
        " JOIN shapes ON shapes.id = shape JOIN stamps ON stamps.id = stamp WHERE s.id = ?",
        (segment_id,),
    )
    database.run(
        "INSERT INTO stays VALUES (?1, ?2, ?3, ?4) ON CONFLICT (shape, placing) DO UPDATE SET"
        " first_ms = min(first_ms, ?3), last_ms = max(last_ms, ?4)",
        (shape, json.dumps(stamp_placing(parse_stamp(stamp))), *extent),
    )
    owner = segment_id if len(segment) >= SMALL else 0
    database.run_many(
        _NOTE,
        [
            (shape, bucket.first_ms // HOUR_MS, slot, owner, *bucket)
            for slot in slots(shape_of(sample)).values()
            for bucket in cut(numbers(segment.times, segment.columns[slot]))
        ],
    )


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
