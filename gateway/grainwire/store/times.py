"""Times as people type and read them."""

import re
from datetime import datetime, timedelta, timezone

from ..oms.compaction import epoch_ms
from ..oms.errors import GrainwireError, brief
from .wall_clock import now_ms

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)")
_UNIX = re.compile(r"(0|\d{9,14})(?:\.(\d+))?")
_SECONDS_BELOW = 10**11  # as seconds that is the year 5138; as milliseconds, 1973


def parse_time(text: str) -> int:
    """Epoch milliseconds."""
    plain = text.strip().lower()
    now = now_ms()
    if plain == "now":
        return now
    if unix := _UNIX.fullmatch(plain):
        whole, millis = int(unix[1]), int(f"{unix[2] or ''}000"[:3])
        return whole * 1000 + millis if whole < _SECONDS_BELOW else whole
    if (age := duration_ms(plain.removeprefix("-").removesuffix(" ago"))) is not None:
        return now - age
    # Python 3.10 reads neither a Z nor most lengths of fraction.
    iso = re.sub(r" ?(z|utc)$", "+00:00", plain).upper()
    iso = re.sub(r"\.(\d+)", lambda fraction: f".{fraction[1]:0<6.6}", iso)
    try:
        return epoch_ms(datetime.fromisoformat(iso))
    except ValueError:
        raise GrainwireError(
            f"{brief(text)} is not a time: write 2026-01-15T10:00:00Z, 2026-01-15, a Unix time,"
            " or an age such as 10m, 2h or 7d"
        ) from None


def duration_ms(text: str) -> int | None:
    """Of a text such as 90s, 10m or 2 hours."""
    if span := _DURATION.fullmatch(text.strip().lower()):
        for unit, seconds in _UNITS.items():
            if unit.startswith(span[2].removesuffix("s") or "s") and span[2] != "ms":
                return round(float(span[1]) * seconds * 1000)
    return None


def format_time(time_ms: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
