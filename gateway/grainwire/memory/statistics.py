"""A sensor's numbers over a period, and where its extremes were measured."""

import math
from typing import Any

from ..oms.errors import ArgumentError, brief
from ..store.filter import Filter
from ..store.memory.entries import Entry, words_in
from ..store.memory.index import Wanted
from ..store.readings.sensor import Sensor
from ..store.stats import statistics
from ..times import milliseconds, parse_time, parse_zone
from ..tools import Answer
from .answers import Arguments, wanted_by
from .boards import LABEL, READING, Place, described, is_called, suited
from .placing import ORIGIN
from .questions import words_among
from .reply import Line, Reply, one_line
from .view import Look
from .wording import shown

Row = dict[str, Any]

_MAX_SENSORS = 12
_MAX_ROWS = 400
_MAX_NAMED = 40
_ENDS = {"min": "minimum", "max": "maximum"}
_ROBOT = "robot"  # the label of an extreme that has the robot's position, for want of its own


def sensor_statistics(look: Look, given: Arguments, reply: Reply) -> Answer:
    look.zone = parse_zone(given["timezone"]) if given["timezone"] else look.zone
    span = _span(wanted_by(look, given))
    with look.view.lock:
        sensors = _sensors_asked(look, given)
        rows = _rows(look, sensors, span, given["place"], given["every"], given["by"])
        rows = [row for row in rows if given["channel"] in (None, row["channel"])]
        is_split = given["every"] or given["place"] or given["by"] == "place"
        for row in rows[:_MAX_ROWS]:
            extremes = {
                end: _extreme(look, sensors, row, end) for end in _ENDS if row[f"{end}_time"]
            }
            last, address = (None, None) if is_split else _last(look, sensors, row, span)
            parts = [_heading(row, given), *suited(row)]
            parts += [_in_words(row, end, entry, reply) for end, entry in extremes.items()]
            parts += [f"{row['faults']} faults"] * bool(row["faults"])
            parts += [] if last is None else [f"last {last:.10g}{reply.citation(address)}"]
            reply.line(Line(one_line(", ".join(parts))))
            more = {"last": last, "address": address or row["max_address"]}
            reply.data["results"].append(_as_data(row, extremes) | more)
    if len(rows) > _MAX_ROWS:
        reply.say(f"These are the first {_MAX_ROWS} of {len(rows)} rows: ask for longer spans.")
    return reply.answer("No numeric readings in that time.")


def extremes_of(look: Look, end: str, words: tuple[str, ...], wanted: Wanted) -> list[Entry] | None:
    """Of each channel that the words name, the most extreme first. None if they name no sensor."""

    def is_named(text: str) -> bool:
        return bool(words) and len(words_among(words, text)) == len(words)

    with look.view.lock:
        sensors = [
            sensor
            for sensor in look.view.storage.series.sensors()
            if is_named(described(sensor)) and is_called(sensor, wanted.layer or "sensors")
        ]
        by_name = {sensor.name: sensor for sensor in sensors}
        rows = [
            row
            for row in _rows(look, sensors, _span(wanted))
            if row[end] is not None
            and is_named(
                described(by_name[row[f"{end}_sensor"]]._replace(channels=(row["channel"],)))
            )
        ]
        rows.sort(key=lambda row: row[end], reverse=end == "max")
        found = [_extreme(look, sensors, row, end) for row in rows[:_MAX_SENSORS]]
    return found if sensors else None


def _span(wanted: Wanted) -> tuple[int, int]:
    return milliseconds(
        -math.inf if wanted.after is None else wanted.after,
        math.inf if wanted.before is None else wanted.before,
    )


def _rows(
    look: Look,
    sensors: list[Sensor],
    span: tuple[int, int],
    place: str | None = None,
    every: str | None = None,
    by: str | None = None,
) -> list[Row]:
    if span[0] >= span[1] or not sensors:
        return []
    wanted = Filter(since_ms=span[0], until_ms=span[1], place=place)
    return statistics(look.view.storage, wanted, every, by, look.zone, among=sensors)


def _sensors_asked(look: Look, given: Arguments) -> list[Sensor]:
    sensors, name, device = look.view.storage.series.sensors(), given["sensor"], given["device"]
    # On a hub, `boiler` means `boiler@north` and `boiler@south`.
    here = [s for s in sensors if device in (None, s.device, (s.device or "").partition("@")[0])]
    words = set(words_in(name))
    found = (
        [s for s in here if name in (s.observer_id, s.name)]
        or [s for s in here if is_called(s, name)]
        or [s for s in here if words and words <= set(words_in(described(s)))]
    )
    if not found or (len(found) > _MAX_SENSORS and not given["by"]):
        known = [f"{s.name} ({s.observer_type})" for s in (found or sensors)[:_MAX_NAMED]]
        trouble = f"{len(found)} sensors match" if found else "no sensor is called"
        raise ArgumentError(f"{trouble} {brief(name)}. Choose from: {', '.join(known) or 'none'}")
    if not any(given["channel"] in (None, *sensor.channels) for sensor in found):
        channels = dict.fromkeys(c for sensor in found for c in sensor.channels if c)
        raise ArgumentError(f"there is no such channel. It has: {', '.join(channels) or 'none'}")
    return found


def _last(
    look: Look, sensors: list[Sensor], row: Row, span: tuple[int, int]
) -> tuple[float | None, str | None]:
    """The value and its address, if the row is of one sensor."""
    for sensor in sensors:
        if sensor[:3] == (row["device"], row["sensor"], row["unit"]):
            for reading in look.view.boards.read(sensor, span, True, 1):
                return reading.values.get(row["channel"]), reading.address
    return None, None


def _extreme(look: Look, sensors: list[Sensor], row: Row, end: str) -> Entry:
    """A row's `min` or `max`, where it was measured."""
    sensor = next(s for s in sensors if (s.name, s.unit) == (row[f"{end}_sensor"], row["unit"]))
    time_ms, place = parse_time(row[f"{end}_time"]), row[f"{end}_place"]
    words = (sensor.name, row["channel"], end, f"{row[end]:.10g}", sensor.unit)
    text = " ".join(filter(None, (*words, place and f"in {place}")))
    position, whose = _position(look, sensor, time_ms, place)
    frame, point = position or (None, ORIGIN)
    address, time = row[f"{end}_address"] or "", time_ms / 1000
    entry = Entry(address, READING, text, time, time, frame, *point, 0, sensor.observer_type, whose)
    return look.frames.moved(entry, look.frame)


def _position(look: Look, sensor: Sensor, time_ms: int, place: str | None) -> tuple[Place, str]:
    """The sensor's at that moment, or else the robot's; and whose it is."""
    stays = [
        placed for placed in look.placing.during(sensor, time_ms) if placed.stay.place == place
    ]
    own = stays[0] if stays else None
    has_own = any(placed.frame for placed in stays)
    is_carried = not has_own and (not place or any(placed.is_body for placed in stays))
    robot = look.placing.track(look.config.body_frame) if is_carried else None
    if robot or len(stays) > 1 or (own and own.track):  # otherwise no segment need be opened
        readings = look.view.boards.read(sensor, (time_ms, time_ms + 1), False, 1)
        if any(reading.clock == "unknown" for reading in readings):
            return None, LABEL
        if len({(placed.frame, placed.point) for placed in stays}) > 1:
            # Only the reading says which, and retention may have removed it.
            own = look.placing.of(readings[0]) if readings else None
    if robot:
        return robot.places([time_ms / 1000], ORIGIN)[0], _ROBOT
    return own.at(time_ms / 1000) if own else None, LABEL


def _heading(row: Row, given: Arguments) -> str:
    sensor = "/".join(filter(None, (row["device"], row["sensor"])))
    named = {"place": row["place"] or "no place", "type": "all"}
    name = f"{named.get(given['by'], sensor or 'the host')} {row['channel']}".strip()
    first, last = (shown((row[end] or 0) / 1000) for end in ("first_ms", "last_ms"))
    span = f"from {row['start']}" if given["every"] else f"from {first} to {last}"
    return f"[{row['type']}] {name}: {row['count']} readings {span}"


def _in_words(row: Row, end: str, extreme: Entry, reply: Reply) -> str:
    text = f"{end} {row[end]:.10g} at {shown(extreme.time)}"
    if row[f"{end}_sensor"] not in (row["sensor"], f"{row['device']}/{row['sensor']}"):
        text += f" by {row[f'{end}_sensor']}"
    if place := row[f"{end}_place"]:
        text += f" in {place}"
    if extreme.frame:
        text += " with the robot at" if extreme.label == _ROBOT else " at"
        text += " ({:.2f}, {:.2f}, {:.2f})".format(*extreme.point) + reply.frame_note(extreme.frame)
    return text + reply.citation(extreme.address)


def _as_data(row: Row, extremes: dict[str, Entry]) -> Row:
    data = dict(row)
    for end, name in _ENDS.items():
        extreme = extremes.get(end)
        placed = extreme if extreme and extreme.frame else None
        data |= {
            name: row[end],
            f"{name}_ms": extreme and round(extreme.time * 1000),
            f"{end}_position": placed and list(placed.point),
            f"{end}_position_of": placed and placed.label,
            f"{end}_frame": placed and placed.frame,
        }
    return data
