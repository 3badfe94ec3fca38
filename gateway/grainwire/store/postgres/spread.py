"""Having data servers sort and count their own rows, so that they send only what is wanted.

The front has no statistics of their tables, and would fetch every row to sort it itself.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

from .connection import HubDatabase


class Ordered(NamedTuple):
    """A query over every share."""

    columns: str
    source: str  # FROM and WHERE
    keys: tuple[str, ...]  # numbers
    descending: bool
    values: Sequence[Any]
    only: Mapping[int, str] | None = None  # a further test for some of the shares that are here


@contextmanager
def pushed_down(database: HubDatabase, gateways: Sequence[int]) -> Iterator[None]:
    """Inside a snapshot, for statements that are planned meanwhile. Only for shares elsewhere."""
    sql = (
        "SELECT set_config('enable_sort', $2, true),"
        " set_config('enable_partitionwise_aggregate', $3, true) WHERE EXISTS"
        " (SELECT FROM gateways WHERE id = ANY ($1::int[]) AND server IS NOT NULL)"
    )
    changed = database.all(sql, (list(gateways), "off", "on"))
    yield
    if changed:
        database.all(sql, (list(gateways), "on", "off"))


def streamed(database: HubDatabase, gateways: Sequence[int], rows: Iterator[Any]) -> Iterator[Any]:
    """A query is planned when its first row is asked for."""
    with pushed_down(database, gateways):
        first = list(islice(rows, 1))
    return chain(first, rows)


class Spread:
    """Where the shares are, when it is made."""

    def __init__(self, database: HubDatabase) -> None:
        self._database = database
        sql = "SELECT id FROM gateways WHERE server IS NOT NULL ORDER BY id"
        self.elsewhere = [gateway for (gateway,) in database.all(sql)]
        here = " AND ".join(f"gateway <> {gateway}" for gateway in self.elsewhere) or "true"
        self.parts = [here, *(f"gateway = {gateway}" for gateway in self.elsewhere)]

    def rows(self, query: Ordered, limit: int | None) -> Iterator[Any]:
        """Inside a snapshot. A row ends in its first key. A share elsewhere is asked alone."""
        database, width = self._database, len(query.keys)
        order = ", ".join(f"{n + 1}{' DESC' if query.descending else ''}" for n in range(width))
        select = f"SELECT {', '.join(query.keys)}, {query.columns} {query.source}"
        (rest, *others), only = self.parts, query.only or {}
        here = [" AND ".join([rest, *(f"gateway <> {gateway}" for gateway in only)])]
        here += (f"gateway = {gateway} AND {test}" for gateway, test in only.items())

        def started(part: str) -> Iterator[Any]:
            sql = f"{select} AND {part} ORDER BY {order}"
            if limit is not None:
                return iter(database.all(f"{sql} LIMIT {limit}", query.values))
            rows = database.each(sql, query.values)
            return chain(list(islice(rows, 1)), rows)

        each = list(map(started, here))
        if others:
            with pushed_down(database, self.elsewhere):
                each += map(started, others)
        merged = heapq.merge(*each, key=lambda row: row[:width], reverse=query.descending)
        return ((*row[width:], row[0]) for row in islice(merged, limit))
