"""Sorting more texts than fit in memory."""

from collections.abc import Iterator

from .database import Database


class Sorter:
    def __init__(self) -> None:
        self._database = Database("", 0)  # SQLite's own temporary file, which has no name
        self._database.run("CREATE TABLE items (first, second, text)")

    def add(self, first: int, second: int, text: str) -> None:
        self._database.run("INSERT INTO items VALUES (?, ?, ?)", (first, second, text))

    def texts(self) -> Iterator[str]:
        return (
            row[0] for row in self._database.each("SELECT text FROM items ORDER BY first, second")
        )

    def close(self) -> None:
        self._database.close()
