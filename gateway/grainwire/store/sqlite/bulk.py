"""Inserting many rows in about half the time that `executemany` takes."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from .connection import LocalDatabase

_ROWS_A_STATEMENT = 40  # of up to 24 columns, within the 999 values that any SQLite takes


def insert_rows(
    database: LocalDatabase, table: str, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    """In a transaction that a failure rolls back. No column that may be null has a default.

    Python's sqlite3 is slow to bind None, so a column with nothing else is left out. And SQLite
    opens a table, its indexes and its triggers anew for each statement, so each takes many rows.
    With OR FAIL it does not copy every page that a statement changes, to be able to undo that.
    """
    if len(rows) >= _ROWS_A_STATEMENT:
        columns = zip(names, zip(*rows, strict=True), strict=True)
        used = {name: column for name, column in columns if column.count(None) < len(rows)}
        names, rows = list(used), list(zip(*used.values(), strict=True))
    start = f"INSERT OR FAIL INTO {table} ({', '.join(names)}) VALUES "
    marks, rest = f"(?{', ?' * (len(names) - 1)})", len(rows) % _ROWS_A_STATEMENT
    if whole := len(rows) - rest:
        parts = (rows[at : at + _ROWS_A_STATEMENT] for at in range(0, whole, _ROWS_A_STATEMENT))
        sql = start + ", ".join([marks] * _ROWS_A_STATEMENT)
        database.run_many(sql, (list(chain.from_iterable(part)) for part in parts))
    if rest:
        database.run_many(start + marks, rows[whole:])
