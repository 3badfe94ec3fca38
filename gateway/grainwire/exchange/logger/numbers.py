"""Numbers, as loggers and spreadsheets write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from ...oms.errors import GrainwireError, brief
from ..choices import Notes
from ..history import MAX_SENSORS
from ..units import SYMBOL

_SUFFIX = re.compile(rf"(.*\d) ?({SYMBOL})")
_PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?", re.ASCII)
_FORM = r"([+-]?)(\d*|[1-9]\d{{0,2}}(?:[{} '’]\d{{3}})+)(?:[{}](\d*))?([eE][+-]?\d{{1,3}})?"
_WITH_POINT = re.compile(_FORM.format(",", "."), re.ASCII)
_WITH_COMMA = re.compile(_FORM.format(".", ","), re.ASCII)
_MISSING = re.compile(
    r"|[-–—?.]+|n/?a|n\.a\.|null|none|nil|[+-]?(?:nan|inf|infinity|∞)|ovf|unknown|unavailable|#[a-z/0]+[!?]?",
    re.I,
)
_LONGEST = 64
_FEW = 250  # more different numbers than this are measurements, and no sensors' numbers
# Many loggers write these for no value, but a sensor might measure them.
_LIKELY_CODE = re.compile(r"-(?:[6-9]?999|99999)(?:\.0*|\.9+)?|-99\.99?|9999(?:\.9+)?")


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


def code_of(text: str) -> float | str:
    """What a code for no value is compared by: -9999.0 is -9999."""
    spelling = spelling_of(text)
    return float(spelling.point or spelling.comma or 0) if spelling else text.strip()


def likely_codes(numbers: Iterable[str]) -> list[str]:
    return sorted(number for number in numbers if "99" in number and _LIKELY_CODE.fullmatch(number))


class Column:
    """What a column's cells say: whether they are numbers, and how they are written."""

    def __init__(self, place: int, heading: str) -> None:
        self.place = place
        self.heading = heading
        self.texts = 0
        self.marks: set[str] = set()  # the decimal marks that some cell can only have
        self.different: set[str] = set()  # some cells that have a value, to count names by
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
            else:
                continue
            if len(self.different) <= (_FEW if spelling else MAX_SENSORS):
                self.different.add(cell)

    def join(self, parts: Iterable["Column"]) -> None:
        """Takes in what the rows of each sensor have said."""
        for part in parts:
            self.texts += part.texts
            self.marks |= part.marks
            self.different |= part.different
            self._units += part._units
            self._variety += part._variety

    @property
    def could_be_names(self) -> bool:
        """Sensors may be numbered, too."""
        numbered = len(self.different) <= _FEW and not self.marks
        return len(self.different) > 1 and (numbered or not self.is_numeric)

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
