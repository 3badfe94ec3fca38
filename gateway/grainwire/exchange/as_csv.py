"""CSV that a spreadsheet opens without running anything."""

import codecs
import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import IO, Any

from ..times import format_time
from .rows import COLUMNS, NUMBER, Row, as_text

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write(file: IO[bytes], rows: Iterable[Row]) -> None:
    write_rows(codecs.getwriter("utf-8")(file), (part for row in rows for part in row.by_channel()))


def write_rows(file: Any, rows: Iterable[Row], shown: Callable[[str], str] = str) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    for row in rows:
        cells = [shown(spreadsheet_safe(as_text(c))) if c else "" for c in row.cells()[1:]]
        writer.writerow([format_time(row.time), *cells])


def write_table(
    file: Any,
    names: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    shown: Callable[[str], str] = str,
) -> None:
    """Of rows that have these names, in this order."""
    safe = cache(lambda text: shown(spreadsheet_safe(text)))
    writer = csv.writer(file)
    writer.writerow(names)
    for row in rows:
        writer.writerow(
            [safe(as_text(v)) if isinstance(v, str | dict) else v for v in row.values()]
        )


def omissions(row: Row) -> Iterator[str]:
    if any("\0" in cell for cell in row if isinstance(cell, str)):
        yield "NUL characters in rows, which .jsonl keeps"


def spreadsheet_safe(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the cell as a formula."""
    text = text.replace("\0", "\ufffd")  # most readers stop at a NUL, or refuse the file
    return f"'{text}" if not text[:1].isalnum() and _is_risky(text) else text


def original_text(cell: str) -> str:
    """Undoes `spreadsheet_safe`."""
    return cell[1:] if cell.startswith("'") and _is_risky(cell[1:]) else cell


def _is_risky(text: str) -> bool:
    bare = text.lstrip("'")
    risky = bare.lstrip().startswith(_FORMULA_STARTS) or bare.startswith(("\t", "\r", " "))
    return risky and not NUMBER.fullmatch(text)
