"""Arrow's batches, and Parquet files of them: a row for each value."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

from .rows import AXES, COLUMNS, Row, as_text, library, number_of

_BATCH_ROWS = 32_768
_FIRST = ("time", "device", "observer_id", "channel", "value", "text", "unit")
_COLUMNS = (*_FIRST, *(name for name in COLUMNS if name not in _FIRST))


def write(file: IO[bytes], rows: Iterable[Row]) -> None:
    arrow, parquet = library("pyarrow", "tables"), library("pyarrow.parquet", "tables")
    with parquet.ParquetWriter(file, schema(arrow), compression="zstd") as writer:
        for batch in batches(arrow, rows):
            writer.write_batch(batch)


def schema(arrow: Any) -> Any:
    kinds = dict.fromkeys(("value", *AXES), arrow.float64())
    kinds |= {"time": arrow.timestamp("ms", "UTC"), "seq": arrow.int64()}
    kinds["tags"] = arrow.list_(arrow.field("element", arrow.string()))  # as Parquet names it
    return arrow.schema([(name, kinds.get(name, arrow.string())) for name in _COLUMNS])


def batches(arrow: Any, rows: Iterable[Row]) -> Iterator[Any]:
    lines = (part.cells() for row in rows for part in row.by_channel())
    while batch := list(islice(lines, _BATCH_ROWS)):
        cells = dict(zip(COLUMNS, zip(*batch, strict=True), strict=True))
        columns = {name: [cell or None for cell in column] for name, column in cells.items()}
        numbers = list(map(number_of, cells["value"]))
        texts = zip(columns["value"], numbers, strict=True)
        columns["text"] = [text if number is None else None for text, number in texts]
        columns["value"] = numbers
        columns["time"] = list(cells["time"])
        columns["seq"] = [int(n) if n.isdecimal() and len(n) < 19 else None for n in cells["seq"]]
        for name in ("context", "details"):
            columns[name] = [cell and as_text(cell) for cell in columns[name]]
        for name in AXES:
            columns[name] = [cell and float(cell) for cell in columns[name]]
        yield arrow.RecordBatch.from_pydict(columns, schema(arrow))
