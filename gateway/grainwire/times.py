"""The one grammar for times and spans, in commands, HTTP, Python and tools. All times are UTC."""

import math
import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone

from .oms.compaction import epoch_ms
from .oms.errors import ArgumentError, brief

When = str | int | float | datetime | date | timedelta

DAY_MS = 86_400_000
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
_COMPACT = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[t ]?(\d\d)(\d\d)(\d\d)?)?(?!\d)")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def parse_time(text: str, now: int | None = None) -> int:
    """Epoch milliseconds."""
    moment = _moment(text, now_ms() if now is None else now, _CALENDAR_FROM)
    return max(-_FARTHEST_MS, min(math.floor(round(moment, 3)), _FARTHEST_MS))


def parse_seconds(text: str, now: float) -> float:
    """For a memory, whose clock may be a simulation's that started at 0, and counts seconds."""
    return _moment(text, now * 1000, 0) / 1000


def as_time_ms(moment: When) -> int:
    """Of what a program gives. A number is epoch milliseconds, and a `timedelta` an age."""
    if isinstance(moment, str):
        return parse_time(moment)
    if isinstance(moment, timedelta):
        return now_ms() - abs(moment) // timedelta(milliseconds=1)
    if isinstance(moment, date):
        return epoch_ms(moment) if isinstance(moment, datetime) else parse_time(moment.isoformat())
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


def format_time(time_ms: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _moment(text: str, now: float, least_seconds: int) -> float:
    plain = " ".join(text.lower().split()) if len(text) <= _LONGEST else ""
    midnight = now - now % DAY_MS
    named = {"now": now, "today": midnight, "midnight": midnight, "yesterday": now - DAY_MS}
    if (name := plain.removeprefix("since ")) in named:
        return named[name]
    if clock := _CLOCK.fullmatch(plain):
        day = midnight - DAY_MS * (clock[1] == "yesterday ")
        return day + (int(clock[2]) * 3600 + int(clock[3]) * 60 + int(clock[4] or 0)) * 1000
    with suppress(ValueError, OverflowError):
        return _iso(plain)
    with suppress(ValueError):
        if (number := float(plain)) == 0 or least_seconds <= number < math.inf:
            return number if number >= _MILLISECONDS_FROM else number * 1000
    if (age := age_ms(plain)) is None:
        raise ArgumentError(
            f"{brief(text)} is not a time: write 2026-01-15T10:00:00Z, 2026-01-15, today,"
            " a Unix time, or an age such as -10m, 1h30m or 2 days ago"
        )
    return now - age


def _iso(text: str) -> float:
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
    moment = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return (moment - _EPOCH) / timedelta(milliseconds=1)
