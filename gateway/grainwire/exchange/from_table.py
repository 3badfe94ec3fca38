"""A table as history: a logger's, a database's, or what `export` and `query` wrote.

Our own tables come back with their devices, units and channels, and add nothing to the store that
wrote them. In another store their readings get new addresses, and places, poses and other grains
are left out with a note. A column `Temp (°C)` joins a sensor `temp` that its device already has,
unless the units differ.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import IO, Any

from ..oms.errors import GrainwireError, brief
from ..store.readings.kinds import declared
from . import from_line_protocol, from_parquet
from .as_csv import original_text
from .choices import Choices, Notes
from .history import History, declaring
from .importing import Kind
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
    file: IO[bytes],
    kind: Kind,
    history: History,
    choices: Choices,
    notes: Notes,
    progress: Callable[[int], None],
) -> None:
    """`progress` is told of the file's bytes twice over."""
    if kind is Kind.PARQUET:
        layout = from_parquet.layout_of(file, notes)
    else:
        text = Text(file, choices.encoding)
        notes.add(text.note)
        if kind is Kind.TABLE:
            layout = layout_of(text, choices, notes)
        else:
            layout = from_line_protocol.layout_of(text, notes)
    if kind is not Kind.TABLE:
        choices = replace(choices, decimal="point")
    done = 0

    def tell(passes: int = 1) -> None:
        nonlocal done
        before, done = done, file.tell()
        progress(passes * (done - before if done >= before else done))

    if set(layout.headings) >= _OURS:
        rows = _rows(layout, notes, original_text if kind is Kind.TABLE else str, tell)
        if kind is Kind.LINE_PROTOCOL:
            rows = _with_channels(rows, history)
        _read_ours(rows, layout, history, choices, notes)
    elif layout.sample or kind is Kind.TABLE:
        table = Table(layout, choices, notes)
        table.survey(tell)
        table.read(history, tell)


def _rows(
    layout: Layout, notes: Notes, original: Callable[[str], str], tell: Callable[[int], None]
) -> Iterator[tuple[int, Cells]]:
    for line, row in layout.rows(notes):
        cells = dict(zip(layout.headings, map(original, row), strict=True))
        cells["value"] = cells["value"] or cells.get("text", "")  # Parquet has a column for each
        yield line, cells
        tell(2)


def _with_channels(
    rows: Iterator[tuple[int, Cells]], history: History
) -> Iterator[tuple[int, Cells]]:
    """In line protocol a channel called `value` looks like a sensor's own value."""
    is_channel = cache(partial(history.has_channel, channel="value"))
    for line, cells in rows:
        if (
            cells["value"]
            and not cells["channel"]
            and is_channel(cells["device"], cells["observer_id"])
        ):
            cells["channel"] = "value"
        yield line, cells


def _read_ours(
    rows: Iterator[tuple[int, Cells]],
    layout: Layout,
    history: History,
    choices: Choices,
    notes: Notes,
) -> None:
    times = Times(choices, notes)
    for number, cells in enumerate(layout.sample, layout.first_line):
        times.survey(number, cells[layout.headings.index("time")])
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
            if first.get("place") or first.get("pose"):
                notes.add("took no places or poses from the file; .jsonl and .mg keep them")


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
    if tags := declaring(*declared(re.findall(r'[^][",\s]+', first.get("tags", "")))):
        fields["structural_tags"] = tags
    context |= {"unit": first["unit"]} if first.get("unit") else {}
    return fields | ({"context": context} if context else {})
