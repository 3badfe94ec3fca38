"""CSV as history: a logger's table, or what `export` and `query` wrote."""

import json
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from ..oms.errors import GrainwireError, brief
from .as_csv import original_text
from .choices import Choices, Notes
from .history import History
from .logger.layout import Layout, layout_of
from .logger.numbers import spelling_of
from .logger.table import Table
from .logger.times import Times
from .rows import as_text, number_of
from .text import Text

_OURS = {"time", "device", "observer_id", "observer_type", "value", "content_address"}
_KEPT = ("observer_id", "observer_type", "subject", "namespace", "frame_id")

Cells = dict[str, str]


def read(
    text: Text, history: History, choices: Choices, notes: Notes, progress: Callable[[int], None]
) -> None:
    """`progress` is told of the file's bytes twice over."""
    layout = layout_of(text, choices, notes)
    if set(layout.headings) >= _OURS:
        _read_ours(_rows(text, layout, notes, progress), layout, history, choices, notes)
    else:
        table = Table(text, layout, choices, notes)
        table.survey(progress)
        table.read(history, progress)


def _rows(
    text: Text, layout: Layout, notes: Notes, progress: Callable[[int], None]
) -> Iterator[tuple[int, Cells]]:
    done = 0
    for line, cells in layout.rows(text, notes):
        yield line, dict(zip(layout.headings, map(original_text, cells), strict=True))
        progress(2 * (text.position() - done))
        done = text.position()


def _read_ours(
    rows: Iterator[tuple[int, Cells]],
    layout: Layout,
    history: History,
    choices: Choices,
    notes: Notes,
) -> None:
    times = Times(choices, notes)
    for cells in layout.sample:
        times.survey(layout.first_line, cells[layout.headings.index("time")])
    times.settle()
    # The channels of one reading are rows with one address.
    for _, group in groupby(
        rows, lambda row: row[1].get("channel") and row[1]["content_address"] or row[0]
    ):
        (line, first), *more = group
        numeric = first.get("channel") or number_of(first["value"]) is not None
        if not (first["observer_id"] and (first["device"] or numeric)):
            notes.count("grains left out that are no readings, which need .jsonl or .mg")
        elif not first["device"] and history.holds(first["content_address"]):
            history.known += 1
        else:
            try:
                fields = _fields([first, *(cells for _, cells in more)], layout.separator)
                history.add_one(first["device"] or None, fields, _time(times, first["time"]))
            except (GrainwireError, ValueError) as error:
                notes.bad(line, str(error))


def _time(times: Times, text: str) -> int:
    try:
        return times.read(text)
    except ValueError as error:
        raise ValueError(f"{brief(text)} {error}") from None


def _fields(rows: list[Cells], separator: str) -> dict[str, Any]:
    first = rows[0]
    fields: dict[str, Any] = {n: first[n] for n in (*_KEPT, "sync_group") if first.get(n)}
    try:
        context = {k: as_text(v) for k, v in json.loads(first.get("context") or "{}").items()}
    except (ValueError, AttributeError, RecursionError):
        raise ValueError("its context is not a map in JSON") from None
    for cells in rows:
        value = cells["value"]
        if separator == ";" and "," in value and (spelling := spelling_of(value)):
            value = spelling.comma or value  # a spreadsheet has saved it again
        if cells.get("channel"):
            context[cells["channel"]] = value
        elif value or not context:
            fields["object"] = value
    context |= {"unit": first["unit"]} if first.get("unit") else {}
    return fields | ({"context": context} if context else {})
