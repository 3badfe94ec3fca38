"""Which columns hold the time."""

import re
from collections.abc import Callable

from ...oms.errors import GrainwireError, brief
from ..choices import Choices
from .dates import is_clock, is_date, moment_of
from .layout import Layout, names_a_time
from .numbers import spelling_of
from .times import HEADING_ZONE, decimal_of, unix_ms

_BARE_CLOCK = re.compile(r"([01]\d|2[0-3])[0-5]\d[0-5]\d")


def time_columns(layout: Layout, choices: Choices) -> list[int]:
    """One column, or a date's and a clock's."""
    if choices.time_column:
        places = [layout.column(name, "--time-column") for name in choices.time_column]
    else:
        places = _found(layout)
    first = places[0]
    if choices.time_format or len(places) > 1 or _mostly(layout, first, is_date):
        return places
    heading, cell = brief(layout.headings[first]), brief(layout.sample[0][first])
    if _mostly(layout, first, is_clock) and not choices.start:
        raise GrainwireError(f"{heading} has times of day and no dates: add --start 2026-01-15")
    if _mostly(layout, first, spelling_of) and not _mostly(layout, first, _is_unix):
        raise GrainwireError(
            f"{heading} holds numbers such as {cell}, which are no Unix times. For a spreadsheet's"
            " serial dates add --time-format excel; for a count from some moment, --time-format s"
            " or ms, with --start TIME; for another column, --time-column"
        )
    return places


def _found(layout: Layout) -> list[int]:
    headings = layout.headings
    places = sorted(range(len(headings)), key=lambda place: not names_a_time(headings[place]))
    named = [place for place in places if names_a_time(headings[place])]
    # A number of eight digits reads as a date too, so it needs a heading that says so.
    dated = [p for p in places if _mostly(layout, p, is_date if p in named else _is_spelled)]
    clocks = [place for place in places if _mostly(layout, place, is_clock)]
    clocks += [p for p in named if dated and _mostly(layout, p, _BARE_CLOCK.fullmatch)]
    whole = [place for place in dated if _mostly(layout, place, _has_clock)]
    zoned = [p for p in whole if HEADING_ZONE.search(headings[p]) or _mostly(layout, p, _has_zone)]
    unix = [place for place in named or [0] if _mostly(layout, place, _is_unix)]
    if dated and clocks and not whole:
        return [dated[0], clocks[0]]
    if found := zoned or whole or unix or dated or clocks or named:
        return found[:1]
    raise GrainwireError("no column holds the time: name it with --time-column")


def _mostly(layout: Layout, place: int, test: Callable[[str], object]) -> bool:
    cells = [cell for cells in layout.sample[:50] if (cell := cells[place].strip())]
    return 2 * sum(bool(test(cell)) for cell in cells) >= len(cells) > 0


def _is_unix(cell: str) -> bool:
    return (number := decimal_of(cell)) is not None and unix_ms(number) is not None


def _is_spelled(cell: str) -> bool:
    return is_date(cell) and not cell.isdigit()


def _has_clock(cell: str) -> bool:
    return bool((moment := moment_of(cell)) and moment.clock_ms is not None)


def _has_zone(cell: str) -> bool:
    return bool((moment := moment_of(cell)) and moment.zone)
