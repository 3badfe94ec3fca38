"""One SQLite connection: durable transactions, and the format's version."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..oms.errors import GrainError, GrainwireError
from .schema import APPLICATION_ID, MIGRATIONS


class StoreError(GrainwireError):
    """The store cannot be used just now: locked, full or unreadable."""


class DamagedError(StoreError):
    """One row cannot be read, and waiting will not help."""


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit. A trigger's semicolons do not end it."""
    statement = ""
    for part in script.split(";"):
        statement += part + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


class Database:
    def __init__(self, path: str, busy_s: float) -> None:
        self.path = path
        self.before_commit: Callable[[], None] | None = None  # for this transaction only
        with self._explained():
            self._connection = sqlite3.connect(
                path, timeout=max(busy_s, 10), isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
            self.run(f"PRAGMA busy_timeout = {round(busy_s * 1000)}")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Execute a statement. Returns the id of the row that it inserted."""
        try:
            return self._connection.execute(sql, values).lastrowid or 0
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._explained():
            self._connection.executemany(sql, rows)

    def one(self, sql: str, values: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(sql, values)
        return rows[0][0] if rows else None

    def all(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def each(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        with self._explained():
            for row in self._connection.execute(sql, values):  # noqa: UP028  # closing is left to the cursor
                yield row

    def last_id(self, table: str) -> int:
        """The highest id that an AUTOINCREMENT table has given, even if its row is gone."""
        return self.one("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)) or 0

    def setting(self, name: str) -> Any:
        return self.one("SELECT value FROM settings WHERE name = ?", (name,))

    def set(self, name: str, value: object) -> None:
        self.run("REPLACE INTO settings VALUES (?, ?)", (name, value))

    def advance(self, counter: str) -> int:
        value: int = (self.setting(counter) or 0) + 1
        self.set(counter, value)
        return value

    @contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        """All of it is on the disk when the block ends, or none of it is."""
        if self._connection.in_transaction:
            yield
            return
        self.run(f"BEGIN {mode}")
        try:
            yield
            if self.before_commit:
                self.before_commit()
            self.run("COMMIT")
        except BaseException:
            with self._explained():
                self._connection.rollback()
            raise
        finally:
            self.before_commit = None

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Inside a transaction: a block that is refused is undone, and the rest stands."""
        self.run("SAVEPOINT step")
        try:
            yield
        except GrainError:
            self.run("ROLLBACK TO step")
            self.run("RELEASE step")
            raise
        self.run("RELEASE step")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads in the block see one state of the store, and hold up no writer."""
        with self.transaction("DEFERRED"):
            yield

    def _prepare(self) -> None:
        with self.snapshot():
            version = self._version()
        self.run("PRAGMA synchronous = FULL")
        self.run("PRAGMA journal_size_limit = 16777216")
        if version == len(MIGRATIONS):
            return
        self._use_wal()
        with self.transaction():
            for step in MIGRATIONS[self._version() :]:
                for statement in _statements(step):
                    self.run(statement)
            self.run(f"PRAGMA application_id = {APPLICATION_ID}")
            self.run(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _use_wal(self) -> None:
        # SQLite does not wait for the lock that this needs, and two commands may start at once.
        for tries_left in reversed(range(50)):
            try:
                self.run("PRAGMA journal_mode = WAL")
                return
            except StoreError:
                if not tries_left:
                    raise
                time.sleep(0.05)

    def _version(self) -> int:
        version: int = self.one("PRAGMA user_version")
        ours = self.one("PRAGMA application_id") == APPLICATION_ID
        if not ours and self.one("SELECT count(*) FROM sqlite_master"):
            raise StoreError(f"{self.path} is another program's database")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} has format version {version}, from a newer grainwire: upgrade"
            )
        return version

    def _explain(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"cannot use {self.path}: {error}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from error
