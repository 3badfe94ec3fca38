"""Arrow tables, and pandas frames from them: what a Parquet export holds, with no file."""

import os
from contextlib import ExitStack
from itertools import islice
from typing import Any

from ..store.api import Store, lens_of
from .as_parquet import batches, schema
from .exporting import rows
from .rows import library

Source = Store | str | os.PathLike[str]


def to_arrow(store: Source, *, limit: int | None = None, raw: bool = False, **filters: Any) -> Any:
    """Return the grains that match `Store.query`'s filters as a `pyarrow.Table`.

    They come oldest first. `store` is a `Store`, or where one is. A number is in `value`, anything
    else in `text`. Values are corrected, unless `raw` is set.
    """
    arrow = library("pyarrow", "tables")
    with ExitStack() as stack:
        opened = store if isinstance(store, Store) else stack.enter_context(Store(store))
        grains: Any = opened.blobs(**filters)
        stack.callback(grains.close)  # it holds the store's lock
        shown = rows(islice(grains, limit), lens_of(opened), raw=raw)
        return arrow.Table.from_batches(batches(arrow, shown), schema(arrow))


def to_pandas(store: Source, *, limit: int | None = None, **filters: Any) -> Any:
    """Return `to_arrow`'s table as a `pandas.DataFrame`."""
    library("pandas", "tables")
    return to_arrow(store, limit=limit, **filters).to_pandas()
