"""Which columns hold the time: one, a date and a clock, or a column for each part."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta, tzinfo
from typing import NamedTuple

from ...oms.errors import GrainwireError, brief
from ...times import parse_zone
from ..choices import Choices
from .dates import is_clock, is_date, moment_of, offset_ms
from .layout import Layout, names_a_time
from .numbers import spelling_of
from .times import decimal_of, unix_ms

_HEADING_ZONE = re.compile(r"(?<![A-Za-z])(?:UTC|GMT)(?: ?[+-]\d\d?(?::?\d\d)?)?", re.IGNORECASE)
# Hours from UTC, of the names that only one zone has.
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1}
_ZONES |= {"CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE_HEADING = re.compile(r"time.?zone|tz|(?:utc|gmt|tz).?offset", re.IGNORECASE)
_BARE_CLOCK = re.compile(r"([01]\d|2[0-3])[0-5]\d[0-5]\d")
_STAMP = re.compile(r"(?:^|header[./_])stamp(?:[./_]secs?)?$")  # of a ROS message
_STAMP_PART = re.compile(r"header[./_]stamp(?:[./_](?:nano|n)?secs?)?$")
# How the heading of each part ends. NOAA's buoys have MM for the month, and mm for the minute.
_PARTS = {
    "year": "year|yr|yy|yyyy|jahr|année|año",
    "month": "month|mon|mo|(?-i:MM)|monat|mois|mes",
    "ordinal": "doy|jday|yday|day.?of.?year|julian.?day",
    "day": "day|dd|dy|tag|jour|día",
    "hhmm": "hhmm|hour.?min(?:ute)?|hrmn",
    "hour": "hour|hr|hh|stunde|heure|hora",
    "minute": "minute|min|mn|mi|mm",
    "second": "seconds?|secs?|ss|sekunde",
    "milli": "ms|msecs?|millis|millisec(?:ond)?s?",
    "micro": "[uµ]s|usecs?|micros|microsec(?:ond)?s?",
    "nano": "ns|nsecs?|nanos|nanosec(?:ond)?s?",
}
# The parts that are added to a time: how many make the next larger, and how many a minute.
_FINE = {"minute": (60, 1), "second": (61, 60), "milli": (10**3, 60 * 10**3)}
_FINE |= {"micro": (10**6, 60 * 10**6), "nano": (10**9, 60 * 10**9)}

Cells = Sequence[Sequence[str]]  # by column


class TimeColumns(NamedTuple):
    whole: list[int]  # which are read as one text
    parts: dict[str, int]

    @property
    def places(self) -> list[int]:
        return [*self.whole, *self.parts.values()]

    def texts(self, cells: Cells) -> list[str]:
        """Each row's time, but for what `rest_ms` gives."""
        columns = [cells[place] for place in self.whole]
        parts = {name: cells[place] for name, place in self.parts.items()}
        if "ordinal" in parts:
            columns = [list(map(_ordinal_date, parts["year"], parts["ordinal"]))]
        elif "year" in parts:
            columns = [list(map(_date, parts["year"], parts["month"], parts["day"]))] + columns
        if "hhmm" in parts:
            columns.append([f"{t[:-2]}:{t[-2:]}" for t in (c.zfill(4) for c in parts["hhmm"])])
        elif "hour" in parts:
            columns.append([f"{cell.strip()}:00" for cell in parts["hour"]])
        if "zone" in parts:
            columns.append(parts["zone"])
        return list(map(" ".join, zip(*columns, strict=True)))

    def rest_ms(self, row: Sequence[str]) -> int:
        """Raises ValueError with what to say of the time."""
        total = 0
        for name in self.parts.keys() & _FINE.keys():
            cell, (limit, a_minute) = row[self.parts[name]], _FINE[name]
            if (number := decimal_of(cell)) is None or not 0 <= number < limit:
                raise ValueError(f"goes on with {brief(cell)}, which is not from 0 to {limit - 1}")
            total += int(number * 60_000 / a_minute)
        return total


def _date(year: str, month: str, day: str) -> str:
    year = year.strip()
    century = "" if len(year) != 2 else "19" if year >= "70" else "20"
    return f"{century}{year}-{month.strip()}-{day.strip()}"


def _ordinal_date(year: str, day: str) -> str:
    with suppress(ValueError, OverflowError):
        if (found := date(int(year), 1, 1) + timedelta(int(day) - 1)).year == int(year):
            return found.isoformat()
    return f"day {day} of {year}"


def time_columns(layout: Layout, choices: Choices) -> TimeColumns:
    told = [layout.column(name, "--time-column") for name in choices.time_column]
    if choices.time_format:
        return TimeColumns(told or plain_time(layout), {})
    skipped = {layout.column(name, "--skip") for name in choices.skip}
    places = told if len(told) > 1 else range(len(layout.headings))
    parts: dict[str, list[int]] = {}
    for place in places:
        name = _part_named(layout.headings[place])
        if name and place not in skipped and _mostly(layout, place, spelling_of):
            parts.setdefault(name, []).append(place)
    seconds = [place for place in parts.get("second", ()) if _mostly(layout, place, _is_unix)]
    whole = told or _stamp(layout) or plain_time(layout)
    if seconds and not told and not _mostly(layout, whole[0], _is_time):
        whole = seconds[:1]
    found = TimeColumns(whole, {})
    calendar = ("year", "month", "day") if {"month", "day"} <= set(parts) else ("year", "ordinal")
    in_parts = set(calendar) <= set(parts) and (len(told) > 1 or not told)
    if in_parts and not any(_mostly(layout, place, _is_time) for place in whole):
        clock = [p for p in whole[:1] + told if _mostly(layout, p, is_clock)][:1]
        found = TimeColumns(clock, {name: parts[name][0] for name in calendar})
    elif len(told) > 1:
        found = TimeColumns([p for p in told if p == told[0] or [p] not in parts.values()], {})
    else:
        _check(layout, whole, choices)
    if not told:
        _check_it_is_the_only(layout, whole[0], skipped)
    _add_finer(found, parts, layout, sure=len(told) > 1)
    first = [[cell] for cells in layout.sample[:1] for cell in cells]
    for place, heading in enumerate(layout.headings):
        is_zone = _ZONE_HEADING.fullmatch(heading) and place not in (*skipped, *found.places)
        if is_zone and _mostly(layout, place, _is_offset) and _is_local(found.texts(first)[0]):
            found.parts["zone"] = place
    return found if set(told) <= set(found.places) else TimeColumns(told, {})


def _add_finer(time: TimeColumns, parts: dict[str, list[int]], layout: Layout, sure: bool) -> None:
    """`min` may be a minimum and `ms` a delay, so a part counts only where the time lacks it."""
    texts = time.texts(list(zip(*layout.sample, strict=True))) if layout.sample else []
    last = _part_named(layout.headings[time.places[-1]])
    sure = sure or len(set(texts)) < len(texts) or last == "second" or bool(time.parts)
    moments = list(filter(None, map(moment_of, texts)))
    clocks = [moment.clock_ms for moment in moments if moment.clock_ms is not None]
    if any(map(_is_unix, texts[:50])):
        clocks = [unix_ms(number) or 0 for number in map(decimal_of, texts) if number]

    def add(name: str, limit: int) -> bool:
        free = [place for place in parts.get(name, ()) if place not in time.places]
        for place in sorted(free, key=lambda place: place < time.places[0])[:1]:
            numbers = filter(None, (decimal_of(cells[place]) for cells in layout.sample))
            if all(0 <= number < limit for number in numbers):
                time.parts[name] = place
        return name in time.parts

    if not clocks:
        if not (add("hhmm", 2401) or add("hour", 25) and add("minute", 60)):
            return
        sure = True
    if sure and not any(clock % 60_000 for clock in clocks) and last != "second":
        add("second", 61)
    if not any(clock % 1000 for clock in clocks):
        for name in ("nano", "micro", "milli"):
            # These short headings are as likely to be a delay, or the time since a board started.
            named = {layout.headings[p].lower() for p in parts.get(name, ())} - {"ms", "millis"}
            if (sure or named - {"us", "micros"}) and add(name, _FINE[name][0]):
                break


def _part_named(heading: str) -> str | None:
    for name, words in _PARTS.items():
        if re.search(rf"(?:^|(?:stamp|time|tv|utc|local|rtc)[ ./_])(?:{words})$", heading, re.I):
            return name
    return None


def _stamp(layout: Layout) -> list[int]:
    """When a ROS message was measured, where its first column says when it was received."""
    named = [place for place, heading in enumerate(layout.headings) if _STAMP.search(heading)]
    if {"stamp", "secs"} <= set(layout.headings):  # as nested fields, with their last names only
        named = [layout.headings.index("secs")]
    return named if len(named) == 1 and _mostly(layout, named[0], _is_unix) else []


def _check(layout: Layout, whole: list[int], choices: Choices) -> None:
    if len(whole) > 1 or _mostly(layout, first := whole[0], is_date) or not layout.sample:
        return
    heading, cell = brief(layout.headings[first]), brief(layout.sample[0][first])
    if _mostly(layout, first, is_clock) and not choices.start:
        raise GrainwireError(f"{heading} has times of day and no dates: add --start 2026-01-15")
    if _mostly(layout, first, spelling_of) and not _mostly(layout, first, _is_unix):
        raise GrainwireError(
            f"{heading} holds numbers such as {cell}, which are no Unix times. For a spreadsheet's"
            " serial dates add --time-format excel; for a count from some moment, --time-format s"
            " or ms, with --start TIME; for another column, --time-column"
        )


def _check_it_is_the_only(layout: Layout, place: int, skipped: set[int]) -> None:
    """In `time,a,time 2,b`, each sensor has times of its own."""
    stems = [re.sub(r"[\W\d_]", "", heading) for heading in layout.headings]
    for other in set(range(place + 2, len(stems) - 1)) - skipped:
        differ = (cells[other] not in (cells[place], "") for cells in layout.sample)
        if stems[other] == stems[place] and _mostly(layout, other, _is_time) and any(differ):
            raise GrainwireError(
                f"columns {place + 1} and {other + 1} hold different times: import once for"
                " each, with its --time-column and a --skip for each column of the other"
                " (--headings gives them different names)"
            )


def plain_time(layout: Layout) -> list[int]:
    """One column, or a date's and a clock's. Version 0.1 took no others."""
    headings = layout.headings
    places = sorted(range(len(headings)), key=lambda place: not names_a_time(headings[place]))
    named = [place for place in places if names_a_time(headings[place])]
    # A number of eight digits reads as a date too, so it needs a heading that says so.
    dated = [p for p in places if _mostly(layout, p, is_date if p in named else _is_spelled)]
    clocks = [place for place in places if _mostly(layout, place, is_clock)]
    clocks += [p for p in named if dated and _mostly(layout, p, _BARE_CLOCK.fullmatch)]
    whole = [place for place in dated if _mostly(layout, place, _has_clock)]
    zoned = [p for p in whole if offset_in(headings[p]) or _mostly(layout, p, _has_zone)]
    unix = [place for place in named or [0] if _mostly(layout, place, _is_unix)]
    if dated and clocks and not whole:
        return [dated[0], clocks[0]]
    parts = [place for place in places if _part_named(headings[place])]
    if found := zoned or whole or unix or dated or clocks or named or parts:
        return found[:1]
    raise GrainwireError("no column holds the time: name it with --time-column")


def is_another_time(layout: Layout, place: int) -> bool:
    """Of a column beside the time's, such as when a row was received."""
    heading = layout.headings[place]
    timed = re.search(r"(?i)timestamp|(?<![a-z])(?:unix|epoch|time)(?![a-z])", heading)
    return bool(_STAMP_PART.search(heading) or timed and _mostly(layout, place, _is_unix))


def offset_in(heading: str) -> tzinfo | None:
    return parse_zone(found[0]) if (found := _HEADING_ZONE.search(heading)) else None


def zone_in(heading: str) -> tzinfo | None:
    """Of `Date Time, GMT+02:00` or `Date-Time (EDT)`, but not of `Date-Time (EST/EDT)`."""
    hours = [_ZONES[word] for word in re.findall("[A-Z]+", heading) if word in _ZONES]
    one = len(hours) == 1 and "T/" not in heading
    return offset_in(heading) or (parse_zone(f"UTC{hours[0]:+}") if one else None)


def _mostly(layout: Layout, place: int, test: Callable[[str], object]) -> bool:
    cells = [cell for cells in layout.sample[:50] if (cell := cells[place].strip())]
    return 2 * sum(bool(test(cell)) for cell in cells) >= len(cells) > 0


def _is_time(cell: str) -> bool:
    return is_date(cell) or _is_unix(cell)


def _is_local(cell: str) -> bool:
    return is_date(cell) and _has_clock(cell) and not _has_zone(cell)


def _is_offset(cell: str) -> bool:
    return offset_ms(cell) is not None


def _is_unix(cell: str) -> bool:
    return (number := decimal_of(cell)) is not None and unix_ms(number) is not None


def _is_spelled(cell: str) -> bool:
    return is_date(cell) and not cell.isdigit()


def _has_clock(cell: str) -> bool:
    return bool((moment := moment_of(cell)) and moment.clock_ms is not None)


def _has_zone(cell: str) -> bool:
    return bool((moment := moment_of(cell)) and moment.zone)
