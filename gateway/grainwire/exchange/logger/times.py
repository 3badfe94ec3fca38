"""The instant that a time stands for, as a file spells it."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timezone, tzinfo
from decimal import Decimal

from ...oms.compaction import epoch_ms
from ...oms.errors import ArgumentError, GrainwireError, brief
from ...times import DAY_MS, parse_time
from ..choices import Choices, Notes
from .dates import ORDERS, Moment, WallClock, days_of, moment_of, offset_ms
from .numbers import spelling_of

_END_MS = 2**32 * 1000  # a grain's header holds no later time
_SERIAL_1970 = 25569
_COUNTED = {"s": 1000, "ms": 1}
_ELAPSED = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d{1,9})?)", re.ASCII)


class Times:
    """Reads times as they are spelled. Every text goes through `survey` before any is read."""

    def __init__(
        self,
        choices: Choices,
        notes: Notes,
        zone: tzinfo | None = None,
        clock: type[WallClock] = WallClock,
    ) -> None:
        """`zone` is the one that the file names."""
        self.is_relative = False  # whether times have counted from --start
        self.took_utc = False  # whether some had no zone, and nothing named one
        self._choices = choices
        self._notes = notes
        self._orders = [choices.date_order] if choices.date_order else list(ORDERS)
        self._dates: dict[str, int] = {}  # that depend on the order, and where each first stands
        self._zone = choices.timezone or zone
        # Each sensor's rows pass through a repeated hour by themselves.
        self._walls: dict[object, WallClock] = defaultdict(
            lambda: clock(self._zone or timezone.utc)
        )
        self._series: object = None
        self._more_ms = 0
        self._had_no_zone = False
        self._starts = list(dict.fromkeys(choices.start))
        self._start: Moment | None = None
        self._start_ms: int | None = 0
        self._last_ms = 0
        self.next_run()

    def like(self, zone: tzinfo | None, clock: type[WallClock]) -> "Times":
        """With the order of day and month that this has settled."""
        return Times(replace(self._choices, date_order=self._orders[0]), Notes(), zone, clock)

    def next_run(self) -> bool:
        """Goes on to the next --start, if there is one."""
        if not self._starts:
            return False
        start = self._starts.pop(0)
        self._start, self._start_ms, self._last_ms = moment_of(start), None, 0
        self._walls.clear()
        if not (self._start and "ymd" in days_of(self._start.date)):
            try:  # what is no date on the file's own wall clock
                self._start, self._start_ms = None, parse_time(start)
            except ArgumentError as error:
                raise GrainwireError(f"--start {error}") from None
        return True

    @property
    def start_ms(self) -> int:
        if self._start_ms is None:
            assert self._start
            self._start_ms = self._spelled(self._start)
        return self._start_ms

    def on_the_wall(self, instant: int) -> datetime:
        return datetime.fromtimestamp(instant / 1000, self._zone or timezone.utc)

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

    def read(self, text: str, series: object = None, more_ms: int = 0) -> int:
        """Raises ValueError with what to say of the text. `more_ms` is from other columns."""
        form, self._series, self._more_ms = self._choices.time_format, series, more_ms
        instant = self._by_format(text.strip(), form) if form else self._by_itself(text)
        if not 0 <= instant < _END_MS:
            raise ValueError("is not between 1970 and 2106")
        return instant

    def finish(self) -> None:
        for doubt in {wall.doubt for wall in self._walls.values()} - {""}:
            self._notes.add(f"{doubt}: took the rows that stand first for its first pass")
        if self._starts and self.is_relative:
            raise GrainwireError(
                f"--start {brief(self._starts[0])} is for a run that the file does not have"
            )

    def _by_itself(self, text: str) -> int:
        moment = moment_of(text)
        if moment and days_of(moment.date):
            return self._spelled(moment)
        if moment and not moment.date and moment.clock_ms is not None and self._start:
            return self._time_of_day(moment.clock_ms + self._more_ms)
        if (number := decimal_of(text)) is not None and (instant := unix_ms(number)) is not None:
            return instant + self._more_ms
        raise ValueError("is not a time (--time-format takes other spellings)")

    def _spelled(self, moment: Moment) -> int:
        if (days := days_of(moment.date).get(self._orders[0])) is None:
            raise ValueError(f"is not a date in the order {self._orders[0]} (see --date-order)")
        local = days * DAY_MS + (moment.clock_ms or 0) + self._more_ms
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
        self.is_relative = form in _COUNTED and bool(self._choices.start)
        if form == "s" and (clock := _ELAPSED.fullmatch(text)):
            text = str((int(clock[1]) * 60 + int(clock[2])) * 60 + Decimal(clock[3]))
        if (number := decimal_of(text)) is None:
            raise ValueError(f"is not a number, as --time-format {form} needs")
        if form in _COUNTED:
            return self.start_ms + int(number * _COUNTED[form])
        # A day's fraction is rounded, so it is finer than a second only with many digits.
        step = 1 if len(str(number).partition(".")[2]) >= 9 else 1000
        return self._local(round((number - _SERIAL_1970) * DAY_MS / step) * step)

    def _time_of_day(self, clock_ms: int) -> int:
        """On the day of --start, and on the next once the clock has passed midnight."""
        assert self._start
        self.is_relative = True
        first_day = days_of(self._start.date)["ymd"] * DAY_MS
        local = max(self._last_ms // DAY_MS * DAY_MS, first_day) + clock_ms
        if local < self._last_ms - DAY_MS // 2:
            local += DAY_MS
            self._notes.add(
                "where the time of day falls by over 12 hours, took the next day; for times that"
                " count from --start, add --time-format s"
            )
        self._last_ms = local
        return self._local(local)

    def _local(self, local_ms: int) -> int:
        if not -DAY_MS <= local_ms < _END_MS + DAY_MS:
            return local_ms
        if not self._had_no_zone:
            self._had_no_zone, self.took_utc = True, not self._zone
            taken = self._zone or "UTC; --timezone says otherwise"
            self._notes.add(f"times with no zone were taken as {taken}")
        return self._walls[self._series].instant(local_ms)


def unix_ms(number: Decimal) -> int | None:
    """Seconds, or thousandths to billionths of one: from 1980 on, the size says which."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 315_532_800 * per_second <= number < 2**32 * per_second:
            return int(number * 1000 / per_second)
    return None


def decimal_of(text: str) -> Decimal | None:
    spelling = spelling_of(text)
    return Decimal(spelling.point or spelling.comma or 0) if spelling else None
