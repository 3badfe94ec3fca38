"""Sorting more texts than fit in memory."""

from collections.abc import Iterable, Iterator

from .connection import LocalDatabase


class Sorter:
    def __init__(self) -> None:
        self._database = LocalDatabase("", 0)  # SQLite's own temporary file, which has no name
        self._database.run("CREATE TABLE items (first, second, text)")

    def add(self, first: int, second: int, text: str) -> None:
        self._database.run("INSERT INTO items VALUES (?, ?, ?)", (first, second, text))

    def add_all(self, rows: Iterable[tuple[int, int, str]]) -> None:
        with self._database.transaction():
            self._database.run_many("INSERT INTO items VALUES (?, ?, ?)", rows)

    def rows(self) -> Iterator[tuple[int, int, str]]:
        """Those with equal numbers stay in their order."""
        return self._database.each("SELECT * FROM items ORDER BY first, second, rowid")

    def texts(self) -> Iterator[str]:
        return (text for _, _, text in self.rows())

    def close(self) -> None:
        self._database.close()
