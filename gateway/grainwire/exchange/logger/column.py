"""What a whole column says of itself: whether it holds numbers, and how it writes them."""

from collections import Counter
from collections.abc import Sequence

from ...oms.errors import GrainwireError, brief
from ..choices import Notes
from .numbers import is_missing, spelling_of


class Column:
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
