"""Numbers and units, as loggers and spreadsheets write them."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

_UNIT = (
    r"[°º] ?[CF]?|deg ?[CF]?|[CFK]|% ?(?:RH|rH|rF)?|RH|[hkM]?Pa|m?bar|psi|[mk]?[VAW]|k?Wh|m?Ah|lx"
    r"|[Ll]ux|pp[mb]|[uµμm]g/m[3³]|[mck]?m|m/s[2²]?|km/h|mph|k?g|Nm?|k?Hz|rpm|dB[mA]?|m?s|m?[lL]"
)
_SUFFIX = re.compile(rf"(.*\d) ?({_UNIT})")
_BRACKETED = re.compile(r"[(\[]\s*([^()\[\]]{1,16}?)\s*[)\]]$")
_PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?", re.ASCII)
_FORM = r"([+-]?)(\d*|[1-9]\d{{0,2}}(?:[{} '’]\d{{3}})+)(?:[{}](\d*))?([eE][+-]?\d{{1,3}})?"
_WITH_POINT = re.compile(_FORM.format(",", "."), re.ASCII)
_WITH_COMMA = re.compile(_FORM.format(".", ","), re.ASCII)
_MISSING = re.compile(
    r"|[-–—?.]+|n/?a|n\.a\.|null|none|nil|[+-]?(?:nan|inf|infinity|∞)|ovf|unknown|unavailable|#[a-z/0]+[!?]?",
    re.I,
)
_LONGEST = 64


class Spelling(NamedTuple):
    """A cell's number in plain digits, if the decimal mark is a point, and if it is a comma."""

    point: str | None
    comma: str | None
    unit: str = ""


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell.strip()))


def spelling_of(cell: str) -> Spelling | None:
    if _PLAIN.fullmatch(cell):
        if "." not in cell:
            return Spelling(cell, cell)
        if cell[-4:-3] != ".":
            return Spelling(cell, None)
    if len(cell) > _LONGEST:
        return None
    text, unit = unicodedata.normalize("NFKC", cell).strip().replace("−", "-"), ""
    if suffixed := _SUFFIX.fullmatch(text):
        text, unit = suffixed.groups()
    point, comma = _digits(_WITH_POINT, text), _digits(_WITH_COMMA, text)
    return Spelling(point, comma, unit) if point or comma else None


def _digits(form: re.Pattern[str], text: str) -> str | None:
    """The decimals stay as they were written, since they say how fine the sensor is."""
    parts = form.fullmatch(text)
    if not parts or not (parts[2] or parts[3]):
        return None
    whole = re.sub(r"\D", "", parts[2]).lstrip("0") or "0"
    digits = parts[1].strip("+") + whole + (f".{parts[3]}" if parts[3] else "")
    if not parts[4]:
        return digits
    number = Decimal(digits + parts[4]).normalize()
    if number.adjusted() > 280:
        return None
    return f"{number:f}" if abs(number.adjusted()) < 24 else f"{number:e}"


def unit_in(heading: str) -> str:
    """Of a heading such as `Temperature (°C)`."""
    found = _BRACKETED.search(heading)
    is_unit = found and (found[0][0] == "[" or re.fullmatch(_UNIT, found[1]) or "/" in found[1])
    return found[1] if found and is_unit else ""


def looks_like_unit(cell: str) -> bool:
    spelled_out = re.fullmatch(r"(?i)units?|celsius|fahrenheit|percent|volts?|[ymd/.-]{8}.*", cell)
    return bool(spelled_out or re.fullmatch(_UNIT, cell) or _BRACKETED.fullmatch(cell))
