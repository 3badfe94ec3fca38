"""Arrow tables, and Parquet files and pandas frames from them: a row for each value."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import IO, Any

from ..store.api import Store
from .rows import Row, as_text, library, number_of, row_of

_BATCH_ROWS = 32_768
_FIRST = ("time", "device", "observer_id", "channel", "value", "text", "unit")
_COLUMNS = (*_FIRST, *(name for name in Row._fields if name not in _FIRST))

Source = Store | str | os.PathLike[str]


def to_arrow(store: Source, *, limit: int | None = None, **filters: Any) -> Any:
    """The grains that match `Store.query`'s filters as a `pyarrow.Table`, oldest first.

    `store` is a `Store`, or where one is. A number is in `value`, anything else in `text`.
    """
    arrow = library("pyarrow", "tables")
    with ExitStack() as stack:
        opened = store if isinstance(store, Store) else stack.enter_context(Store(store))
        grains: Any = opened.blobs(**filters)
        stack.callback(grains.close)  # it holds the store's lock
        return arrow.Table.from_batches(_batches(arrow, islice(grains, limit)), _schema(arrow))


def to_pandas(store: Source, *, limit: int | None = None, **filters: Any) -> Any:
    """`to_arrow`'s table as a `pandas.DataFrame`."""
    library("pandas", "tables")
    return to_arrow(store, limit=limit, **filters).to_pandas()


def write(file: IO[bytes], grains: Iterable[bytes]) -> None:
    arrow, parquet = library("pyarrow", "tables"), library("pyarrow.parquet", "tables")
    with parquet.ParquetWriter(file, _schema(arrow), compression="zstd") as writer:
        for batch in _batches(arrow, grains):
            writer.write_batch(batch)


def _schema(arrow: Any) -> Any:
    kinds = {"time": arrow.timestamp("ms", "UTC"), "value": arrow.float64(), "seq": arrow.int64()}
    return arrow.schema([(name, kinds.get(name, arrow.string())) for name in _COLUMNS])


def _batches(arrow: Any, grains: Iterable[bytes]) -> Iterator[Any]:
    rows = (row for grain in grains for row in row_of(grain).by_channel())
    while batch := list(islice(rows, _BATCH_ROWS)):
        cells = dict(zip(Row._fields, zip(*batch, strict=True), strict=True))
        columns = {name: [cell or None for cell in column] for name, column in cells.items()}
        numbers = list(map(number_of, cells["value"]))
        texts = zip(columns["value"], numbers, strict=True)
        columns["text"] = [text if number is None else None for text, number in texts]
        columns["value"] = numbers
        columns["time"] = list(cells["time"])
        columns["context"] = [context and as_text(context) for context in columns["context"]]
        columns["seq"] = [int(n) if n.isdecimal() and len(n) < 19 else None for n in cells["seq"]]
        yield arrow.RecordBatch.from_pydict(columns, _schema(arrow))
