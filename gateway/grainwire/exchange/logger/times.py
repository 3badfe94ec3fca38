"""The instant that each row's time stands for."""

import re
from datetime import datetime, timezone
from decimal import Decimal
from functools import cached_property

from ...oms.compaction import epoch_ms
from ...oms.errors import GrainwireError, brief
from ..choices import Choices, Notes
from .dates import DAY_MS, ORDERS, Moment, days_of, moment_of, offset_ms, zone_named
from .numbers import spelling_of
from .zone import WallClock

_END_MS = 2**32 * 1000  # a grain's header holds no later time
_SERIAL_1970 = 25569
_COUNTED = {"s": 1000, "ms": 1}
HEADING_ZONE = re.compile(r"(?<![A-Za-z])(?:UTC|GMT)(?: ?[+-]\d\d?(?::?\d\d)?)?", re.IGNORECASE)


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
        if choices.start and not (self._start and "ymd" in days_of(self._start.date)):
            raise GrainwireError(f"--start {brief(choices.start)}: write 2026-01-15T10:00")

    @cached_property
    def start_ms(self) -> int:
        return self._spelled(self._start) if self._start else 0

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
        first_day = days_of(self._start.date)["ymd"] * DAY_MS if self._start else 0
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
