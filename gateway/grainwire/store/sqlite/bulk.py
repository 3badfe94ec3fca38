"""Inserting many rows in about half the time that `executemany` takes."""

from collections.abc import Collection, Sequence
from typing import Any

from .connection import LocalDatabase

_MANY_ROWS = 40
_MOST_ROWS, _MOST_VALUES = 100, 999  # of a statement; any SQLite takes so many values


def insert_rows(
    database: LocalDatabase, table: str, names: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    if len(rows) >= _MANY_ROWS:
        insert_columns(database, table, names, list(zip(*rows, strict=True)))
    elif rows:
        database.run_many(_statement(table, names, 1), rows)


def insert_columns(
    database: LocalDatabase, table: str, names: Sequence[str], columns: Sequence[Sequence[Any]]
) -> None:
    """In a transaction that a failure rolls back. No column that may be null has a default.

    SQLite opens a table, its indexes and its triggers anew for each statement, so each takes many
    rows. With OR FAIL it does not copy every page that a statement changes, to be able to undo it.
    """
    if (count := len(columns[0])) < _MANY_ROWS:
        insert_rows(database, table, names, list(zip(*columns, strict=True)))
        return
    used = _quick_to_bind(names, columns)
    values: list[Any] = [None] * (count * len(used))
    for place, column in enumerate(used.values()):
        values[place :: len(used)] = column
    most = min(_MOST_ROWS, _MOST_VALUES // len(used))
    whole = count - count % most
    for rows, first, end in ((most, 0, whole), (1, whole, count)):
        parts = (values[n * len(used) : (n + rows) * len(used)] for n in range(first, end, rows))
        database.run_many(_statement(table, used, rows), parts)


def _quick_to_bind(
    names: Sequence[str], columns: Sequence[Sequence[Any]]
) -> dict[str, Sequence[Any]]:
    """The columns that are not all null. Python's sqlite3 looks for an adapter for each None and
    each `bytes`, which takes several times as long as to bind it, but not for a `bytearray`."""
    used: dict[str, Sequence[Any]] = {}
    for name, column in zip(names, columns, strict=True):
        if type(column[0]) is bytes and set(map(type, column)) == {bytes}:
            used[name] = list(map(bytearray, column))
        elif column[0] is not None or column.count(None) < len(column):
            used[name] = column
    return used


def _statement(table: str, names: Collection[str], rows: int) -> str:
    marks = ", ".join([f"(?{', ?' * (len(names) - 1)})"] * rows)
    return f"INSERT OR FAIL INTO {table} ({', '.join(names)}) VALUES {marks}"
