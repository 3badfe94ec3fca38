"""Dates, times of day and zones, as they are spelled around the world."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

ORDERS = ("dmy", "mdy", "ymd")

_OFFSET = r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?"
_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,:](\d{1,9}))?)?(?![\d:])"
    r"(?: ?([AaPp])\.? ?[Mm]\b\.?)?"
    r" ?((?:UTC|GMT)? ?[+-]\d\d?:?(?:\d\d)?|[Zz]\b|[Uu]tc\b|[A-Z]{3,4}\b)?",
    re.ASCII,
)
_COMPACT = re.compile(r"((?:19|20)\d\d-?\d\d-?\d\d)[T _-]?(\d\d)[-.]?(\d\d)(?:[-.]?(\d\d))?(Z?)")
_FIGURES = re.compile(r"(\d{1,4})(?:[-/.] ?|年)(\d\d?)(?:[-/.] ?|月)(\d{1,4})[.日]?", re.ASCII)
# How each month starts in English, German, French, Spanish, Italian, Dutch and Portuguese.
_MONTHS = (
    *("jan ene gen", "feb fev", "mar mrz mrt maa", "apr avr abr", "may mai mag mei"),
    *("jun juin giu", "jul juil lug", "aug aou ago", "sep set", "oct okt ott out", "nov"),
    "dec dez dic",
)
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *")
_FIRST_DAY = date(1970, 1, 1)
_QUARTER_MS = 900_000  # clocks change on a quarter of an hour
_MILLISECOND = timedelta(milliseconds=1)


class Moment(NamedTuple):
    date: str  # as written, and empty if there is none
    clock_ms: int | None
    zone: str


@lru_cache(maxsize=64)  # the rows of several sensors share their times
def moment_of(cell: str) -> Moment | None:
    """Splits a cell. `days_of` says whether its date is one."""
    text = cell.strip() if cell.isascii() else unicodedata.normalize("NFKC", cell).strip()
    if len(text) > 64:
        return None
    if ":" not in text and (compact := _COMPACT.fullmatch(text)):
        text = "{} {}:{}:{}{}".format(*compact.groups("00"))
    if not (clock := _CLOCK.search(text)):
        return Moment(text, None, "")
    hours, minutes, seconds, fraction, half, zone = clock.groups("")
    hour = int(hours)
    if half:
        hour = hour % 12 + 12 * (half in "Pp") if hour <= 12 else 99
    second = (hour * 60 + int(minutes)) * 60 + int(seconds or 0)
    if second > 86400 or int(minutes) > 59 or int(seconds or 0) > 60:
        return None
    rest = text[: clock.start()].rstrip("Tt_ ,-") + " " + text[clock.end() :]
    return Moment(rest.strip(), second * 1000 + int((fraction + "000")[:3]), zone)


@lru_cache(maxsize=4096)
def days_of(text: str) -> dict[str, int]:
    """The days since 1970, for each order of day, month and year in which this is a date."""
    plain = unicodedata.normalize("NFKD", text.lower())
    plain = _WEEKDAY.sub("", "".join(c for c in plain if not unicodedata.combining(c)), 1)
    if re.fullmatch(r"(?:19|20)\d{6}", plain):
        plain = f"{plain[:4]}-{plain[4:6]}-{plain[6:]}"
    if figures := _FIGURES.fullmatch(plain):
        first, second, third = figures.groups()
        ways = {"dmy": (third, second, first), "mdy": (third, first, second)}
        ways["ymd"] = (first, second, third)
        if len(first) == 4:
            ways = dict.fromkeys(ORDERS, ways["ymd"])
    else:
        ways = dict.fromkeys(ORDERS, named) if (named := _with_month_name(plain)) else {}
    days = {}
    for order, (year, month, day) in ways.items():
        with suppress(ValueError):
            if len(year) in (2, 4) and len(day) <= 2:
                century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
                days[order] = (date(century + int(year), int(month), int(day)) - _FIRST_DAY).days
    return days


def _with_month_name(text: str) -> tuple[str, str, str] | None:
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|\b(de|of|at)\b", " ", text))
    names, numbers = [w for w in words if w.isalpha()], [w for w in words if w.isdigit()]
    if len(names) == 1 and len(numbers) == 2:
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        for month, starts in enumerate(_MONTHS, 1):
            if names[0].startswith(tuple(starts.split())):
                return year, str(month), day
    return None


def is_date(cell: str) -> bool:
    moment = moment_of(cell)
    return bool(moment and days_of(moment.date))


def is_clock(cell: str) -> bool:
    moment = moment_of(cell)
    return bool(moment and moment.clock_ms is not None and not moment.date)


@lru_cache(maxsize=256)
def offset_ms(zone: str) -> int | None:
    """None for a name such as CST, which several zones share."""
    if zone.upper() in ("Z", "UTC", "GMT"):
        return 0
    offset = re.fullmatch(_OFFSET, zone.strip().upper())
    if not offset or int(offset[2]) > 14 or int(offset[3] or 0) > 59:
        return None
    return int(offset[1] + "1") * (int(offset[2]) * 60 + int(offset[3] or 0)) * 60_000


class WallClock:
    """Reads times in the order of their rows, which tells the two passes of a repeated hour."""

    def __init__(self, zone: tzinfo) -> None:
        self.doubt = ""  # what the order of the rows did not settle
        self._zone = zone
        self._quarter: int | None = None
        self._offsets = (0, 0)
        self._last: int | None = None
        self._step = 0  # the last one between rows that was not zero
        self._repeats = False  # whether rows share a time
        self._twice: int | None = None  # the last row's earlier instant, if it had two
        self._paired = False  # whether the hour's two passes are sorted into each other
        self._way = 1  # -1 where the newest rows come first
        self._passes: set[bool] = set()  # that rows have been put in

    def instant(self, local_ms: int) -> int:
        if (quarter := local_ms // _QUARTER_MS) != self._quarter:
            self._quarter, self._offsets = quarter, self._offsets_at(local_ms)
        early, late = (local_ms - offset for offset in self._offsets)
        if early > late:
            raise ValueError(
                f"never happened in {self._zone}, whose clocks went forward then; a logger that"
                " ignores summer time needs a fixed --timezone, such as UTC+01:00"
            )
        instant = early if early == late else self._which(early, late)
        if early == late and self._passes:
            if len(self._passes) == 1:
                self.doubt = "the rows pass only once through an hour that the clocks repeated"
            self._twice, self._paired, self._passes = None, False, set()
        if self._last is not None:
            self._step = instant - self._last or self._step
            self._repeats |= instant == self._last
        self._last = instant
        return instant

    def _which(self, early: int, late: int) -> int:
        if not self._passes:
            self._way = -1 if self._step < 0 else 1
        first, second = (early, late)[:: self._way]
        again = early == self._twice and not self._repeats
        if self._last is None:
            self.doubt = "it starts in an hour that the clocks repeated"
        elif again and not self._paired and len(self._passes) < 2:
            self._paired = True
            if 0 < abs(self._step) < late - early:
                self.doubt = "an hour that the clocks repeated is sorted into its other pass"
        elif self._twice is not None and (early - self._twice) * self._way < 0:
            self._paired = False  # it goes back, so it is not sorted: a row only stood twice
        behind = self._last is not None and (first - self._last) * self._way < 0
        instant = second if (again if self._paired else behind) else first
        self._twice = early
        self._passes.add(instant == early)
        return instant

    def _offsets_at(self, local_ms: int) -> tuple[int, int]:
        local = datetime(1970, 1, 1) + local_ms * _MILLISECOND
        before, after = (self._zone.utcoffset(local.replace(fold=fold)) for fold in (0, 1))
        assert before is not None and after is not None
        return before // _MILLISECOND, after // _MILLISECOND
