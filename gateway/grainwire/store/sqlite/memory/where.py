"""A `Wanted` as SQL."""

import math
from typing import Any

from ...memory.entries import FARTHEST, OBSERVATION, PARTS, POSES, POSES_SPAN, Entry, digest_of
from ...memory.index import UP, Area, Wanted

Clause = tuple[str, list[Any]]

COLUMNS = ", ".join(Entry._fields)
_MAX_STRIPS = 64
AMONG = "id IN (SELECT value FROM json_each(?))"


def entry_from(row: Any) -> Entry:
    """From the values of `COLUMNS`."""
    return Entry._make((row[0].hex(), *row[1:12], row[12] and row[12].hex(), *row[13:]))


def squared_distance(area: Area) -> Clause:
    x, y, z = area.centre
    flat = "(x - ?) * (x - ?) + (y - ?) * (y - ?)"
    if area.axis == UP:
        return flat, [x, x, y, y]
    whole, values = f"{flat} + (z - ?) * (z - ?)", [x, x, y, y, z, z]
    if area.axis is None:
        return whole, values
    along = "((x - ?) * ? + (y - ?) * ? + (z - ?) * ?)"
    pairs = [number for pair in zip(area.centre, area.axis, strict=True) for number in pair]
    return f"{whole} - {along} * {along}", values + pairs * 2


def inside(area: Area, reach: bool = False) -> Clause:
    distance, values = squared_distance(area)
    limit = "(? + radius) * (? + radius)" if reach else "? * ?"
    return f"(frame IS ? AND {distance} <= {limit})", [area.frame, *values, *[area.radius] * 2]


def box(area: Area) -> Clause:
    """What lets the index of places find an area."""
    if area.axis not in (None, UP) or area.radius > FARTHEST:
        return "frame = ?", [area.frame]
    (x, y, _), radius = area.centre, area.radius + 1e-9
    first, last = math.floor(x - radius), math.floor(x + radius)
    if last - first < _MAX_STRIPS:
        strips, values = f"IN (?{', ?' * (last - first)})", list(range(first, last + 1))
    else:
        strips, values = "BETWEEN ? AND ?", [first, last]
    sql = f"frame = ? AND strip {strips} AND y BETWEEN ? AND ?"
    return sql, [area.frame, *values, y - radius, y + radius]


def indexed_part(kind: str, wanted: Wanted) -> tuple[str, Clause]:
    """The best index other than that of places, and the tests that it answers."""
    tests: dict[str, Any] = {"kind = ?": kind, "until >= ?": wanted.after}
    tests["until <= ?" if kind == OBSERVATION else "time <= ?"] = wanted.before
    if kind == POSES and wanted.before is not None:
        tests["until <= ?"] = wanted.before + POSES_SPAN + 1
    index = "INDEXED BY memories_by_time"
    if wanted.address is not None:
        index = "NOT INDEXED"
        first = f"(SELECT id * {PARTS} FROM grains WHERE address = ?)"
        tests[f"id >= {first}"] = tests[f"id < {first} + {PARTS}"] = digest_of(wanted.address)
    elif wanted.key is not None:
        index, tests["key = ?"] = "INDEXED BY memories_by_key", wanted.key
    elif wanted.episode is not None:
        index, tests["episode = ?"] = "INDEXED BY memories_by_episode", digest_of(wanted.episode)
    elif wanted.layer is not None:
        index, tests["layer = ?"] = "INDEXED BY memories_by_layer", wanted.layer
    return index, _all_of(tests)


def where(kind: str, wanted: Wanted) -> tuple[str, Clause]:
    """The same index, and every test but `containing`."""
    index, (sql, values) = indexed_part(kind, wanted)
    rest = _all_of(
        {
            "+layer = ?": wanted.layer,
            "+label = ?": wanted.label,
            "label IS NOT ?": wanted.not_label,
            "+episode = ?": wanted.episode and digest_of(wanted.episode),
            "+key = ?": wanted.key,
        }
    )
    sql, values = f"{sql} AND {rest[0]}", values + rest[1]
    for areas, lead in ((wanted.near, "AND"), (wanted.away, "AND NOT")):
        if areas:
            clauses = [inside(area, wanted.reach and lead == "AND") for area in areas]
            sql += f" {lead} ({' OR '.join(test for test, _ in clauses)})"
            values += [value for _, more in clauses for value in more]
    return index, (sql, values)


def _all_of(tests: dict[str, Any]) -> Clause:
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(given) or "1", list(given.values())
