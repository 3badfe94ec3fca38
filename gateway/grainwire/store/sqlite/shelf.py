"""Putting aside more objects than fit in memory."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from .connection import LocalDatabase

_Item = TypeVar("_Item")


class Shelf(Generic[_Item]):
    def __init__(self) -> None:
        self._database = LocalDatabase("", 0)  # SQLite's own temporary file, which has no name
        self._database.run("CREATE TABLE items (name, item)")
        self._database.run("CREATE INDEX items_by_name ON items (name)")

    def add(self, named: Iterable[tuple[str, _Item]]) -> None:
        with self._database.transaction():
            rows = ((name, pickle.dumps(item)) for name, item in named)
            self._database.run_many("INSERT INTO items VALUES (?, ?)", rows)

    def __iter__(self) -> Iterator[_Item]:
        """By name. Those with equal names stay in their order."""
        rows = self._database.each("SELECT item FROM items ORDER BY name, rowid")
        return (pickle.loads(item) for (item,) in rows)

    def close(self) -> None:
        self._database.close()
