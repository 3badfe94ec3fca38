"""Times as a model writes them, and as it is shown them. All are UTC, in epoch seconds."""

import math
import re
import time
from datetime import datetime, timezone

from ..oms.errors import brief
from .tool import ArgumentError

_DAY = 86400
_UNITS = {
    name: seconds
    for names, seconds in (
        ("s sec second", 1),
        ("m min minute", 60),
        ("h hr hour", 3600),
        ("d day", _DAY),
        ("w wk week", 7 * _DAY),
        ("mo month", 30 * _DAY),
        ("y yr year", 365 * _DAY),
    )
    for name in names.split()
}
_COUNTS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
_AROUND = re.compile(
    r"^(?:(?:in|within|over|for|since) )?(?:the )?(?:(?:last|past|previous) )?(?:now ?-|-)? ?| ago$"
)
_PART = re.compile(
    rf"(?:(\d+(?:\.\d+)?) ?|(half an?|an?|{'|'.join(_COUNTS)}) )?([a-z]+)(?:,? (?:and )?)?"
)
_CLOCK = re.compile(r"(today |yesterday )?(?:at )?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?")
_MILLISECONDS_FROM = 1e11  # as seconds, the year 5138
_LONGEST = 80


def parse_time(text: str, now: float) -> float:
    plain = " ".join(text[: _LONGEST + 1].lower().split())
    midnight = now - now % _DAY
    named = {"now": now, "today": midnight, "midnight": midnight, "yesterday": now - _DAY}
    if (name := plain.removeprefix("since ")) in named:
        return named[name]
    if clock := _CLOCK.fullmatch(plain):
        day = midnight - _DAY * (clock[1] == "yesterday ")
        return day + int(clock[2]) * 3600 + int(clock[3]) * 60 + int(clock[4] or 0)
    for read in (_unix, _iso, lambda plain: now - _age(plain)):
        try:
            if len(text) <= _LONGEST and math.isfinite(moment := read(plain)):
                return moment
        except (ValueError, KeyError):
            continue
    raise ArgumentError(
        f"{brief(text)} is not a time. Write an age such as -10m or 2 hours ago, today,"
        " 2026-01-15T10:00:00Z, or Unix seconds"
    )


def _unix(text: str) -> float:
    if (number := float(text)) < 0:  # an age, most likely, but in what unit?
        raise ValueError
    return number / 1000 if number >= _MILLISECONDS_FROM else number


def _iso(text: str) -> float:
    # Python 3.10 reads neither a Z, nor a zone with no colon, nor most lengths of fraction.
    text = re.sub(r" ?(z|utc)$", "+00:00", text).upper()
    text = re.sub(r"(:\d\d(?:\.\d+)?) ?([+-]\d\d):?(\d\d)$", r"\1\2:\3", text)
    moment = datetime.fromisoformat(re.sub(r"\.(\d+)", lambda part: f".{part[1]:0<6.6}", text))
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()


def _age(text: str) -> float:
    text, total = _AROUND.sub("", text), 0.0
    if not text or _PART.sub("", text):
        raise ValueError
    for digits, word, unit in _PART.findall(text):
        count = 0.5 if word.startswith("half") else _COUNTS.index(word) if word in _COUNTS else 1
        if unit == "ms":
            raise ValueError
        total += float(digits or count) * (_UNITS.get(unit) or _UNITS[unit.removesuffix("s")])
    return total


def shown(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(min(max(moment, 0), 2**33)))


def ago(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.0f}s ago"
    return f"{seconds / 60:.0f}min ago" if seconds < 3600 else f"{seconds / 3600:.1f}h ago"
