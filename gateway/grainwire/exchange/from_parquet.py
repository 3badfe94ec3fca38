"""A Parquet file as a table of texts, which is then read as a CSV file is."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import IO, Any

from ..oms.errors import GrainwireError, brief
from .choices import Notes
from .logger.layout import Layout, Line
from .rows import library

_BATCH_CELLS = 100_000


def layout_of(file: IO[bytes], notes: Notes) -> Layout:
    arrow, parquet = library("pyarrow", "tables"), library("pyarrow.parquet", "tables")
    with _or_damaged(arrow):
        source = parquet.ParquetFile(file)
        schema = _flat(arrow, source.schema_arrow.empty_table()).schema
        headings = list(schema.names)
    kept = [place for place, field in enumerate(schema) if _has_text(arrow, field.type)]
    if not kept:
        raise GrainwireError("it has no column of times, numbers or texts")
    for place in sorted(set(range(len(headings))) - set(kept)):
        notes.add(f"left out {brief(headings[place])}, which holds {schema.types[place]}")

    def rows(_: Notes) -> Iterator[Line]:
        numbers = count(1)
        with _or_damaged(arrow):
            for batch in source.iter_batches(_BATCH_CELLS // len(headings) + 1, use_threads=False):
                table = _flat(arrow, arrow.Table.from_batches([batch]))
                columns = [_texts(arrow, table.column(place)) for place in kept]
                yield from ((next(numbers), list(row)) for row in zip(*columns, strict=True))

    return Layout.of([headings[place] for place in kept], rows)


@contextmanager
def _or_damaged(arrow: Any) -> Iterator[None]:
    try:
        yield
    except (arrow.ArrowException, OSError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise GrainwireError(f"this Parquet file is damaged or cut short: {reason}") from None


def _flat(arrow: Any, table: Any) -> Any:
    """A column `pose` of structures becomes `pose.x` and `pose.y`."""
    while any(map(arrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _has_text(arrow: Any, kind: Any) -> bool:
    is_bytes = "binary" in str(kind) or isinstance(kind, arrow.BaseExtensionType)
    return not (is_bytes or arrow.types.is_nested(kind))


def _texts(arrow: Any, column: Any) -> list[str]:
    """Arrow writes the shortest digits that give a float back, so a float32 of 21.3 stays 21.3."""
    if arrow.types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(arrow.timestamp(column.type.unit, "UTC"))
    texts: list[str] = column.cast(arrow.string()).fill_null("").to_pylist()
    return texts
