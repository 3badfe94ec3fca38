"""Which columns hold the time, and the instant that each row's time stands for."""

import re
from collections.abc import Callable
from datetime import datetime, timezone
from decimal import Decimal
from functools import cached_property

from ...oms.compaction import epoch_ms
from ...oms.errors import ArgumentError, GrainwireError, brief
from ...times import DAY_MS, parse_time
from ..choices import Choices, Notes
from .dates import (
    ORDERS,
    Moment,
    WallClock,
    days_of,
    is_clock,
    is_date,
    moment_of,
    offset_ms,
    zone_named,
)
from .layout import Layout, names_a_time
from .numbers import spelling_of

_END_MS = 2**32 * 1000  # a grain's header holds no later time
_SERIAL_1970 = 25569
_COUNTED = {"s": 1000, "ms": 1}
HEADING_ZONE = re.compile(r"(?<![A-Za-z])(?:UTC|GMT)(?: ?[+-]\d\d?(?::?\d\d)?)?", re.IGNORECASE)
_BARE_CLOCK = re.compile(r"([01]\d|2[0-3])[0-5]\d[0-5]\d")


class Times:
    """Reads times as they are spelled. Every text goes through `survey` before any is read."""

    def __init__(self, choices: Choices, notes: Notes, heading: str = "") -> None:
        self._choices = choices
        self._notes = notes
        self._orders = [choices.date_order] if choices.date_order else list(ORDERS)
        self._dates: dict[str, int] = {}  # that depend on the order, and where each first stands
        in_heading = HEADING_ZONE.search(heading)
        zone = choices.timezone or (zone_named(in_heading[0]) if in_heading else None)
        self._wall = WallClock(zone or timezone.utc)
        self._assumed = f"times with no zone were taken as {zone or 'UTC'}"
        self._assumed += "" if zone else "; --timezone says otherwise"
        self._last_ms = 0
        self._start = moment_of(choices.start) if choices.start else None
        self._start_ms = 0
        if choices.start and not (self._start and "ymd" in days_of(self._start.date)):
            try:  # what is no date on the file's own wall clock
                self._start, self._start_ms = None, parse_time(choices.start)
            except ArgumentError as error:
                raise GrainwireError(f"--start {error}") from None

    @cached_property
    def start_ms(self) -> int:
        return self._spelled(self._start) if self._start else self._start_ms

    def survey(self, line: int, text: str) -> None:
        if text[4:5] != "-" and (moment := moment_of(text)) and moment.date not in self._dates:
            days = days_of(moment.date)
            if days and (len(days) < len(ORDERS) or len(set(days.values())) > 1):
                self._dates[moment.date] = line

    def settle(self) -> None:
        """Chooses the order of day and month."""
        if self._choices.date_order or self._choices.time_format:
            return
        for date in self._dates:
            # A date that fits no order that is left will be a bad row.
            self._orders = [
                order for order in self._orders if order in days_of(date)
            ] or self._orders
        if "dmy" in self._orders and all("." in date for date in self._dates):
            self._orders = ["dmy"]  # as everywhere that writes dates with points
        for date, line in self._dates.items():
            if len({days_of(date).get(order) for order in self._orders}) > 1:
                ways = " or ".join(f"--date-order {order}" for order in self._orders)
                raise GrainwireError(
                    f"line {line}: the order of day and month in {brief(date)} is ambiguous,"
                    f" and no other row settles it: add {ways}"
                )

    def read(self, text: str) -> int:
        """Raises ValueError with what to say of the text."""
        form = self._choices.time_format
        instant = self._by_format(text.strip(), form) if form else self._by_itself(text)
        if not 0 <= instant < _END_MS:
            raise ValueError("is not between 1970 and 2106")
        return instant

    def finish(self) -> None:
        if self._wall.guessed:
            self._notes.add("it starts in an hour that the clocks repeated: took that as the first")

    def _by_itself(self, text: str) -> int:
        moment = moment_of(text)
        if moment and days_of(moment.date):
            return self._spelled(moment)
        if moment and not moment.date and moment.clock_ms is not None and self._start:
            return self._time_of_day(moment.clock_ms)
        if (number := decimal_of(text)) is not None and (instant := unix_ms(number)) is not None:
            return instant
        raise ValueError("is not a time (--time-format takes other spellings)")

    def _spelled(self, moment: Moment) -> int:
        if (days := days_of(moment.date).get(self._orders[0])) is None:
            raise ValueError(f"is not a date in the order {self._orders[0]} (see --date-order)")
        local = days * DAY_MS + (moment.clock_ms or 0)
        if moment.zone and (offset := offset_ms(moment.zone)) is not None:
            return local - offset
        if moment.zone and not self._choices.timezone:
            raise ValueError(f"has the zone {moment.zone}, which is ambiguous: add --timezone")
        return self._local(local)

    def _by_format(self, text: str, form: str) -> int:
        if "%" in form:
            try:
                moment = datetime.strptime(text, form)
            except (ValueError, re.error):
                raise ValueError(f"does not fit the --time-format {brief(form)}") from None
            return epoch_ms(moment) if moment.tzinfo else self._local(epoch_ms(moment))
        if (number := decimal_of(text)) is None:
            raise ValueError(f"is not a number, as --time-format {form} needs")
        if form in _COUNTED:
            return self.start_ms + int(number * _COUNTED[form])
        # A day's fraction is rounded, so it is finer than a second only with many digits.
        step = 1 if len(str(number).partition(".")[2]) >= 9 else 1000
        return self._local(round((number - _SERIAL_1970) * DAY_MS / step) * step)

    def _time_of_day(self, clock_ms: int) -> int:
        """On the day of --start, and on the next once the clock has passed midnight."""
        first_day = days_of(self._start.date)["ymd"] * DAY_MS if self._start else self._start_ms
        local = max(self._last_ms // DAY_MS * DAY_MS, first_day) + clock_ms
        self._last_ms = local + DAY_MS * (local < self._last_ms - DAY_MS // 2)
        return self._local(self._last_ms)

    def _local(self, local_ms: int) -> int:
        if not -DAY_MS <= local_ms < _END_MS + DAY_MS:
            return local_ms
        self._notes.add(self._assumed)
        return self._wall.instant(local_ms)


def unix_ms(number: Decimal) -> int | None:
    """Seconds, or thousandths to billionths of one: from 1980 on, the size says which."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 315_532_800 * per_second <= number < 2**32 * per_second:
            return int(number * 1000 / per_second)
    return None


def decimal_of(text: str) -> Decimal | None:
    spelling = spelling_of(text)
    return Decimal(spelling.point or spelling.comma or 0) if spelling else None


def time_columns(layout: Layout, choices: Choices) -> list[int]:
    """One column, or a date's and a clock's."""
    if choices.time_column:
        places = [layout.column(name, "--time-column") for name in choices.time_column]
    else:
        places = _found(layout)
    first = places[0]
    if choices.time_format or len(places) > 1 or _mostly(layout, first, is_date):
        return places
    heading, cell = brief(layout.headings[first]), brief(layout.sample[0][first])
    if _mostly(layout, first, is_clock) and not choices.start:
        raise GrainwireError(f"{heading} has times of day and no dates: add --start 2026-01-15")
    if _mostly(layout, first, spelling_of) and not _mostly(layout, first, _is_unix):
        raise GrainwireError(
            f"{heading} holds numbers such as {cell}, which are no Unix times. For a spreadsheet's"
            " serial dates add --time-format excel; for a count from some moment, --time-format s"
            " or ms, with --start TIME; for another column, --time-column"
        )
    return places


def _found(layout: Layout) -> list[int]:
    headings = layout.headings
    places = sorted(range(len(headings)), key=lambda place: not names_a_time(headings[place]))
    named = [place for place in places if names_a_time(headings[place])]
    # A number of eight digits reads as a date too, so it needs a heading that says so.
    dated = [p for p in places if _mostly(layout, p, is_date if p in named else _is_spelled)]
    clocks = [place for place in places if _mostly(layout, place, is_clock)]
    clocks += [p for p in named if dated and _mostly(layout, p, _BARE_CLOCK.fullmatch)]
    whole = [place for place in dated if _mostly(layout, place, _has_clock)]
    zoned = [p for p in whole if HEADING_ZONE.search(headings[p]) or _mostly(layout, p, _has_zone)]
    unix = [place for place in named or [0] if _mostly(layout, place, _is_unix)]
    if dated and clocks and not whole:
        return [dated[0], clocks[0]]
    if found := zoned or whole or unix or dated or clocks or named:
        return found[:1]
    raise GrainwireError("no column holds the time: name it with --time-column")


def _mostly(layout: Layout, place: int, test: Callable[[str], object]) -> bool:
    cells = [cell for cells in layout.sample[:50] if (cell := cells[place].strip())]
    return 2 * sum(bool(test(cell)) for cell in cells) >= len(cells) > 0


def _is_unix(cell: str) -> bool:
    return (number := decimal_of(cell)) is not None and unix_ms(number) is not None


def _is_spelled(cell: str) -> bool:
    return is_date(cell) and not cell.isdigit()


def _has_clock(cell: str) -> bool:
    return bool((moment := moment_of(cell)) and moment.clock_ms is not None)


def _has_zone(cell: str) -> bool:
    return bool((moment := moment_of(cell)) and moment.zone)
