"""Numbers and units, as loggers and spreadsheets write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from ...oms.errors import GrainwireError, brief
from ..choices import Notes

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


class Column:
    """What a whole column says of itself: whether it holds numbers, and how it writes them."""

    def __init__(self, place: int, heading: str) -> None:
        self.place = place
        self.heading = heading
        self.texts = 0
        self.marks: set[str] = set()  # the decimal marks that some cell can only have
        self._units: Counter[str] = Counter()  # how many numbers have each
        self._variety = 0  # different numbers, less different texts
        self._ambiguous: tuple[int, str] | None = None
        self._mark = "point"
        self._either = False

    def survey(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        for cell, count in Counter(cells).items():
            if spelling := spelling_of(cell):
                point, comma, unit = spelling
                self._units[unit] += count
                self._variety += 1
                if point is None or comma is None:
                    self.marks.add("comma" if comma else "point")
                elif point != comma and not self._ambiguous:
                    self._ambiguous = (lines[cells.index(cell)], cell)
            elif not is_missing(cell):
                self.texts += count
                self._variety -= 1

    @property
    def is_numeric(self) -> bool:
        """Also where a failing sensor has written one word in most rows."""
        return bool(self._units) and (self._units.total() >= self.texts or self._variety > 0)

    @property
    def unit(self) -> str:
        """The one that stands in its cells."""
        return self._units.most_common(1)[0][0] if self._units else ""

    def settle(self, told: str | None, in_file: set[str], separator: str, notes: Notes) -> None:
        """Chooses the decimal mark, which matters for cells such as 1,234."""
        marks = {told} if told else self.marks or in_file
        self._either = not told
        if len(marks) == 1:
            (self._mark,) = marks
            if self._ambiguous and (read := self.read(cell := self._ambiguous[1])) != cell.strip():
                notes.add(f"read {brief(cell)} as {read}; --decimal says otherwise")
        elif self._ambiguous:
            line, cell = self._ambiguous
            if marks or "," in cell or separator == ";":
                raise GrainwireError(
                    f"line {line}: {brief(cell)} under {brief(self.heading)} is ambiguous, since"
                    " its mark may stand before decimals or between thousands: add --decimal"
                    " point or --decimal comma"
                )

    def read(self, cell: str) -> str | None:
        """Plain digits; empty for a missing value; None for what is no number."""
        spelling = spelling_of(cell)
        if spelling is None:
            return "" if is_missing(cell) else None
        if spelling.unit and spelling.unit != self.unit:
            return None
        digits = spelling.point if self._mark == "point" else spelling.comma
        return digits or (spelling.point or spelling.comma if self._either else None)
