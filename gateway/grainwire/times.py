"""The one grammar for times and spans, in commands, HTTP, Python and tools.

A time is UTC, unless it is a word such as "today" and the store has a zone.
"""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import cache
from itertools import count

from .oms.compaction import epoch_ms
from .oms.errors import ArgumentError, brief, nearest

When = str | int | float | datetime | date | timedelta

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_LONGEST = 80  # characters
_FARTHEST_MS = 2**61
_MILLISECONDS_FROM = 10**11  # as seconds that is the year 5138; as milliseconds, 1973
_CALENDAR_FROM = 10**8  # seconds, in 1973. A smaller number is more likely a year or a count
_SPELLED = {"second": 1000, "minute": 60_000, "hour": 3_600_000, "day": DAY_MS, "week": 7 * DAY_MS}
_UNITS = {name[:end]: ms for name, ms in _SPELLED.items() for end in range(1, len(name) + 1)}
_UNITS |= {"hr": _UNITS["h"], "wk": _UNITS["w"], "mo": 30 * DAY_MS, "month": 30 * DAY_MS}
_COUNTS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
_AROUND = re.compile(
    r"^(?:(?:in|within|over|for|since) )?(?:the )?(?:(?:last|past|previous) )?(?:now ?-|-)? ?| ago$"
)
_PART = re.compile(
    rf"(?:(\d+(?:\.\d+)?) ?|(half an?|an?|{'|'.join(_COUNTS)}) )?([a-z]+)(?:,? (?:and )?)?"
)
_CLOCK = re.compile(r"(today |yesterday )?(?:at )?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?")
_OFFSET = re.compile(r"(?=.)(?:UTC|GMT|Z)? ?(?:([+-])([01]?\d):?([0-5]\d)?)?")
_MONTHS = re.compile(r"mo|(?<!da)y")
_ADVERBS = {"hourly": "1h", "daily": "1d", "weekly": "1w", "monthly": "1mo", "yearly": "1y"}
_COMPACT = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t ]?(\d\d)(\d\d)(\d\d)?)?(?!\d)")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def parse_time(
    text: str, now: int | None = None, zone: tzinfo | None = None, *, dates_too: bool = False
) -> int:
    """Epoch milliseconds. With `dates_too`, a date that names no zone is in this one as well."""
    moment = _moment(text, now_ms() if now is None else now, _CALENDAR_FROM, zone, dates_too)
    return max(-_FARTHEST_MS, min(math.floor(round(moment, 3)), _FARTHEST_MS))


def parse_seconds(text: str, now: float, zone: tzinfo | None = None) -> float:
    """For a memory, whose clock may be a simulation's that started at 0, and counts seconds."""
    return _moment(text, now * 1000, 0, zone, False) / 1000


def as_time_ms(moment: When, zone: tzinfo | None = None, *, dates_too: bool = False) -> int:
    """Of what a program gives. A number is epoch milliseconds, and a `timedelta` an age."""
    if isinstance(moment, datetime):
        return epoch_ms(moment)
    if isinstance(moment, str | date):
        return parse_time(str(moment), None, zone, dates_too=dates_too)
    if isinstance(moment, timedelta):
        return now_ms() - abs(moment) // timedelta(milliseconds=1)
    return max(-_FARTHEST_MS, min(int(moment), _FARTHEST_MS))


def duration_ms(text: str, year_ms: int = 365 * DAY_MS) -> int | None:
    """Of a text such as 90s, 1h30m or two weeks."""
    plain = " ".join(text.lower().split())
    if not plain or len(plain) > _LONGEST or _PART.sub("", plain):
        return None
    units, total = _UNITS | dict.fromkeys(("y", "yr", "year"), year_ms), 0.0
    for digits, word, unit in _PART.findall(plain):
        size = units.get(unit) or units.get(unit.removesuffix("s"))
        if size is None or unit == "ms":
            return None
        count = 0.5 if word.startswith("half") else _COUNTS.index(word) if word in _COUNTS else 1
        total += float(digits or count) * size
    return round(total)


def age_ms(text: str) -> int | None:
    """Of a text such as -10m, 2 hours ago or in the last week."""
    return duration_ms(_AROUND.sub("", " ".join(text.lower().split())))


def duration_text(seconds: float) -> str:
    """As `duration_ms` reads it: 1h30m, or 2.5s."""
    minutes, rest = divmod(round(seconds, 3), 60)
    parts = zip((*divmod(minutes, 60), round(rest, 3)), "hms", strict=True)
    return "".join(f"{amount:.10g}{unit}" for amount, unit in parts if amount) or "0s"


def format_time(time_ms: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def time_writer(zone: tzinfo) -> Callable[[int], str]:
    """Writes many times with this zone's offset, and with milliseconds only where there are any."""

    @cache
    def around(quarter: int) -> tuple[str, int, str]:
        text = datetime.fromtimestamp(quarter * 900, zone).isoformat()
        return text[:14], int(text[14:16]), text[19:].replace("+00:00", "Z")

    def written(time_ms: int) -> str:
        quarter, ms = divmod(time_ms, 900_000)
        hour, minute, offset = around(quarter)
        fraction = f".{ms % 1000:03}" if ms % 1000 else ""
        return f"{hour}{minute + ms // 60_000:02}:{ms // 1000 % 60:02}{fraction}{offset}"

    return written


def parse_zone(name: str) -> tzinfo:
    """From a name such as Europe/Berlin, in any case, or an offset such as UTC-05:00."""
    from zoneinfo import ZoneInfo, available_timezones

    if offset := _OFFSET.fullmatch(name.strip().upper()):
        ahead = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-ahead if offset[1] == "-" else ahead)
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name)
    known = {one.lower(): one for one in available_timezones()}
    if spelt := known.get(name.strip().lower()):
        return ZoneInfo(spelt)
    cities = [one for one in known.values() if one.lower().endswith(f"/{name.lower()}")]
    raise ArgumentError(
        f"{brief(name)} is not a time zone such as Europe/Berlin or UTC-05:00"
        + nearest(name, cities or known.values())
    )


def span_starts(every: str, zone: tzinfo, since: int, until: int, most: int) -> list[int]:
    """The starts of the spans that cover the range, and then the end of the last.

    Days, weeks, months and years are the calendar's, so a day may have 23 hours or 25. A shorter
    span starts anew at each midnight.
    """
    words = every.strip().lower()
    length = duration_ms(_ADVERBS.get(words, words)) or 0
    if length < 1000 or (length > DAY_MS and length % DAY_MS) or length > 100 * 365 * DAY_MS:
        raise ArgumentError(f"{brief(every)} is not a span such as 15min, 1h, 1d, 1w, 1mo or 1y")
    if (until - since) // length > most:
        raise ArgumentError(f"that is over {most:,} spans of {brief(every)}: ask for longer ones")
    starts: list[int] = []
    for start in _starts(_ADVERBS.get(words, words), length, zone, _day_of(since, zone)):
        starts = [start] if start <= since else starts
        starts += [start] if start > starts[-1] else []
        if start >= until:
            break
    return starts


def _starts(words: str, length: int, zone: tzinfo, day: date) -> Iterator[int]:
    if _MONTHS.search(words):
        months = max(round(length / (365 * DAY_MS / 12 if "y" in words else _UNITS["mo"])), 1)
        first = 12 * day.year + day.month - 1
        for month in count(first - first % (months if 12 % months == 0 else 12), months):
            yield _midnight(date(month // 12, month % 12 + 1, 1), zone)
    days = max(length // DAY_MS, 1)
    day -= timedelta(day.weekday() if days % 7 == 0 else 0)
    for number in count(0, days):
        start, end = (_midnight(day + timedelta(number + n), zone) for n in (0, days))
        yield from range(start, end, length) if length < DAY_MS else [start]


def _day_of(time_ms: float, zone: tzinfo) -> date:
    return (_EPOCH + timedelta(milliseconds=time_ms)).astimezone(zone).date()


def _midnight(day: date, zone: tzinfo, seconds: int = 0) -> int:
    """Or so many seconds after it, by the clock on the wall."""
    moment = datetime(day.year, day.month, day.day, tzinfo=zone) + timedelta(seconds=seconds)
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def _moment(
    text: str, now: float, least_seconds: int, zone: tzinfo | None, dates_too: bool
) -> float:
    plain = " ".join(text.lower().split()) if len(text) <= _LONGEST else ""
    name, clock = plain.removeprefix("since "), _CLOCK.fullmatch(plain)
    if name == "now" or (name == "yesterday" and not zone):
        return now - DAY_MS * (name == "yesterday")
    if clock or name in ("today", "midnight", "yesterday"):
        day = _day_of(now, zone or timezone.utc) - timedelta(name.startswith("yesterday"))
        seconds = int(clock[2]) * 3600 + int(clock[3]) * 60 + int(clock[4] or 0) if clock else 0
        return _midnight(day, zone or timezone.utc, seconds)
    with suppress(ValueError, OverflowError):
        return _iso(plain, zone if zone and dates_too else timezone.utc)
    with suppress(ValueError):
        if (number := float(plain)) == 0 or least_seconds <= number < math.inf:
            return number if number >= _MILLISECONDS_FROM else number * 1000
    if (age := age_ms(plain)) is None:
        raise ArgumentError(
            f"{brief(text)} is not a time: write 2026-01-15T10:00:00Z, 2026-01-15, today,"
            " a Unix time, or an age such as -10m, 1h30m or 2 days ago"
        )
    return now - age


def _iso(text: str, zone: tzinfo) -> float:
    """Python 3.10 reads no compact date, no Z, no zone without a colon, and few fractions."""
    text = _COMPACT.sub(
        lambda m: "-".join(m.groups()[:3]) + (f"t{m[4]}:{m[5]}:{m[6] or '00'}" if m[4] else ""),
        text,
    )
    if text[4:5] != "-":
        raise ValueError
    text = re.sub(r" ?(z|utc)$", "+00:00", text).upper()
    text = re.sub(r"(:\d\d(?:\.\d+)?) ?([+-]\d\d):?(\d\d)$", r"\1\2:\3", text)
    moment = datetime.fromisoformat(re.sub(r"\.(\d+)", lambda part: f".{part[1]:0<6.6}", text))
    moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return (moment - _EPOCH) / timedelta(milliseconds=1)


def milliseconds(since: float, until: float) -> tuple[int, int]:
    """A series' range, which leaves out its end."""
    start, end = (min(max(moment * 1000, -(2.0**61)), 2.0**61) for moment in (since, until))
    return math.ceil(start - 1e-3), math.floor(end + 1e-3) + 1
