"""Which sensor a row belongs to, in a table that has the rows of several.

With `--by room`, the table `time,room,t` gives the sensors `kitchen t` and `hall t`. Home
Assistant's history, InfluxDB's CSV and a table such as `time,sensor,value` need no option, and
their texts are imported as states.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from ..choices import Choices
from ..units import is_unit, name_and_unit, quantity_of
from .layout import HOME_ASSISTANT, Layout
from .numbers import spelling_of

Key = tuple[str, ...]  # a row's cells that name its sensors, and then those with their units

_VALUE = re.compile(r"_?value|val|state|reading|wert|valeur|valor", re.IGNORECASE)
_UNIT = re.compile(r"(?:(.*?)[ _.-]+)?(?:units?|unit.of.measure(?:ment)?|uom|einheit|unité)", re.I)
_QUANTITY = re.compile("_?field|metric|parameter|variable|measurement|quantity", re.IGNORECASE)
_WHAT = f"{_QUANTITY.pattern}|entity|statistic|sensor|topic"
_WHERE = "device|node|station|site|room|location|probe|channel|host|logger|serial|addr|address|mac"
_NAMING = re.compile(rf"(?:{_WHAT}|{_WHERE})(?:[ _.-]?(?:id|name|type|no|nr|number))?", re.I)
_MAY_NAME = re.compile(rf"{_NAMING.pattern}|name|tags?|zone|place|unit|ch|.*(?<![a-z])id", re.I)
_FIGURES = ("min", "max", "mean", "avg", "median", "sum")
INFLUX_OWN = ("result", "table", "_start", "_stop")  # which say nothing of a reading


class Description(NamedTuple):
    name: str
    quantity: str
    unit: str


def is_value(heading: str) -> bool:
    """Of a heading that names no sensor."""
    return bool(_VALUE.fullmatch(heading))


def may_name(heading: str) -> bool:
    return bool(_MAY_NAME.fullmatch(heading))


def is_influx(layout: Layout) -> bool:
    return "_time" in layout.headings and bool({"_field", "_measurement"} & set(layout.headings))


def plain(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


class Series:
    """Of the columns at `free`, it takes those that name sensors or give their units."""

    def __init__(self, layout: Layout, choices: Choices, free: list[int]) -> None:
        self._layout, headings = layout, layout.headings
        self._told = list(dict.fromkeys(layout.column(name, "--by") for name in choices.by))
        as_text = {layout.column(name, "--text") for name in choices.text}
        free = [place for place in free if place not in self._told]
        texts = [place for place in free if place not in as_text and not self._has_numbers(place)]
        values = [place for place in free if is_value(headings[place])]
        units = [p for p in texts if _UNIT.fullmatch(headings[p]) and self._has_units(p)]
        others = [place for place in free if place not in (*units, *values, *as_text)]
        self._found = self._naming(values, others, texts)
        self.by = self._told + self._found
        if self._found:  # the last word of a name is the sensor's type
            self.by.sort(key=lambda place: bool(_QUANTITY.fullmatch(headings[place])))
        # A table of names and values, where a sensor's values may be texts.
        self.is_long = bool(self._found) or not set(others) - set(texts)
        numeric = [
            p for p in free if p not in (*self.by, *units) and (p in values or p not in texts)
        ]
        self._units = {p: unit for unit in units for p in self._measured(unit, numeric)}
        self.places = [*self.by, *dict.fromkeys(self._units.values())]
        self._names: dict[str, object] = {}

    def keys(self, cells: Sequence[Sequence[str]]) -> list[Key]:
        """From the cells of some rows, by column."""
        if not self.places:
            return [()] * len(cells[0])
        raw = list(zip(*(cells[place] for place in self.places), strict=True))
        tidy = {key: tuple(map(plain, key)) for key in set(raw)}
        return list(map(tidy.__getitem__, raw))

    def settle(self, keys: Sequence[Key]) -> None:
        """Beside --by, a column that was found is part of the names only if it has to be."""
        for place in self._found if self._told else ():
            at = self.places.index(place)
            if len({key[at] for key in keys}) < 2:
                self.by.remove(place)

    def describe(self, place: int, heading: str, key: Key) -> Description:
        """A sensor's name is its row's names, and then its column's."""
        layout, cells = self._layout, dict(zip(self.places, key, strict=True))
        unit = cells.get(self._units.get(place, -1)) or layout.units[place]
        words = {p: cells[p] for p in self.by if cells[p] and cells[p] != "value"}
        if is_influx(layout) and "_measurement" in layout.headings:
            # Home Assistant's measurements are named for their units.
            at = layout.headings.index("_measurement")
            if "entity_id" in layout.headings and is_unit(words.get(at, "")):
                unit = words.pop(at)
        if not (words and is_value(heading)):
            words[place] = heading
        name = " ".join(words.values())
        if self._names.setdefault(name, words) != words:  # `a` is a host, and a room too
            name = " ".join(f"{layout.headings[p]}={word}" for p, word in words.items())
        bare, named_unit = name_and_unit(list(words.values())[-1], layout.headings)
        return Description(name, quantity_of(bare), unit or named_unit)

    def _naming(self, values: list[int], others: list[int], texts: list[int]) -> list[int]:
        """Where the headings leave no doubt. Elsewhere `Order` asks for --by."""
        layout, headings = self._layout, self._layout.headings
        if is_influx(layout):
            tags = [p for p in others if values or headings[p] in layout.tags or p in texts]
            tags = [place for place in tags if headings[place] not in INFLUX_OWN]
            return sorted(tags, key=lambda p: (headings[p] != "_measurement", headings[p]))
        named = [p for p in others if _NAMING.fullmatch(headings[p])]
        named = [p for p in named if p in texts or headings[p].lower().endswith("id")]
        if headings[:3] == HOME_ASSISTANT:
            return [place for place in named if place == 0]
        return named if values and set(others) <= {*named, *texts} else []

    def _measured(self, unit: int, numeric: list[int]) -> list[int]:
        """The columns that a column of units is for."""
        headings = self._layout.headings
        stem = _UNIT.sub(r"\1", headings[unit]).lower()
        named = [place for place in numeric if headings[place].lower() == stem]
        general = [p for p in numeric if is_value(headings[p]) or headings[p].lower() in _FIGURES]
        is_alone = sum(map(bool, map(_UNIT.fullmatch, headings))) == 1
        before = [place for place in numeric if place < unit]
        return named or general * is_alone or before[-1:] or numeric[:1]

    def _has_units(self, place: int) -> bool:
        """A `unit` may be a machine, such as AHU1, too."""
        cells = {cells[place].strip() for cells in self._layout.sample} - {""}
        return not cells or any(is_unit(c) or not c[-1].isdigit() and len(c) > 1 for c in cells)

    def _has_numbers(self, place: int) -> bool:
        cells = [cell for cells in self._layout.sample[:50] if (cell := cells[place].strip())]
        return 2 * sum(map(bool, map(spelling_of, cells))) >= len(cells)
