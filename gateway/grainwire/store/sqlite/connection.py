"""One SQLite connection, with durable transactions."""

import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from ...oms.errors import GrainError
from ..database import Database, StoreError


class LocalDatabase(Database):
    def __init__(self, path: str, busy_s: float) -> None:
        self.path = path
        self.version: int | None = None  # that a write must find the store to have
        self.before_commit: Callable[[], None] | None = None  # for this transaction only
        with self._explained():
            self._connection = sqlite3.connect(
                path, timeout=busy_s, isolation_level=None, check_same_thread=False
            )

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

    def transaction(self) -> AbstractContextManager[None]:
        return self._transaction(writes=True)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.run("SAVEPOINT step")
        try:
            yield
        except GrainError:
            self.run("ROLLBACK TO step")
            self.run("RELEASE step")
            raise
        self.run("RELEASE step")

    def snapshot(self) -> AbstractContextManager[None]:
        return self._transaction(writes=False)

    def run_script(self, script: str) -> None:
        """`executescript` would commit. A trigger's semicolons do not end it."""
        statement = ""
        for part in script.split(";"):
            statement += part + ";"
            if sqlite3.complete_statement(statement):
                self.run(statement)
                statement = ""

    def copy_to(self, path: Path) -> None:
        """In one step, so from one snapshot."""
        try:
            with closing(sqlite3.connect(path, timeout=30)) as target:
                self._connection.backup(target)
        except sqlite3.Error as error:
            raise StoreError(f"cannot copy {self.path}: {error}") from error

    def lock_others_out(self) -> bool:
        """Until it is closed. False if any other connection has the store open, even idly."""
        try:
            self.run("PRAGMA locking_mode = EXCLUSIVE")
            self.run_script("BEGIN EXCLUSIVE; COMMIT")
        except StoreError as error:
            if "locked" not in str(error.__cause__):
                raise
            return False
        return True

    def room(self) -> int:
        """The bytes that it can grow by. It uses its own free pages before it asks for more."""
        spare: int = self.one("PRAGMA freelist_count") * self.one("PRAGMA page_size")
        return spare + shutil.disk_usage(Path(self.path).parent).free

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE" if writes else "BEGIN")
        try:
            if writes and self.version and self.one("PRAGMA user_version") != self.version:
                raise StoreError(
                    f"a newer grainwire has upgraded {self.path}: upgrade and restart this one"
                )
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

    def _explain(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"cannot use {self.path}: {error}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explain(error) from error
