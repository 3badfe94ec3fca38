"""One SQLite connection, with durable transactions."""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgpack

from ...oms.errors import GrainError
from ..damage import REPAIR, Skips
from ..database import DamagedError, Database, FullError, StoreError
from .reserve import Reserve

_FAILURES = (sqlite3.Error, UnicodeDecodeError)  # a message may quote a damaged schema
_DAMAGE_SIGNS = ("Could not decode", "unsupported file format", "malformed", "vtable constructor")
_TIGHT_BYTES = 64 << 20  # with less free, the log is kept short and growth is bounded
_LOG_PAGES, _TIGHT_LOG_PAGES = 1000, 64
_MOST_PAGES = (1 << 30) - 1
_FAILED_READS = 10_000  # so many are remembered, of those in a transaction that writes
_ROWS_AT_ONCE = 256
_PAST_THE_END = 500  # unreadable ids in a row, at which a table of unknown length is taken to end


def _crc32(*values: object) -> int:
    return zlib.crc32(msgpack.packb(values))


class LocalDatabase(Database):
    def __init__(self, path: str, busy_s: float, reserve: Reserve | None = None) -> None:
        self.path = path
        self.skips = Skips()
        self.version: int | None = None  # that a write must find the store to have
        self.before_commit: Callable[[], None] | None = None  # for this transaction only
        self.after_commit: list[Callable[[], None]] = []  # likewise
        self.only_read_for: DamagedError | None = None  # the damage that rules out any write
        self.is_alone = False  # it locks all others out
        self._reserve = reserve
        self._is_urgent = self._is_tight = self._is_writing = False
        self._failed_reads: set[tuple[str, tuple[Any, ...]]] = set()
        with self._explained():
            self._connection = sqlite3.connect(
                path, timeout=busy_s, isolation_level=None, check_same_thread=False
            )
        self._connection.create_function("crc32", -1, _crc32, deterministic=True)

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Execute a statement. Returns the id of the row that it inserted."""
        try:
            return self._connection.execute(sql, values).lastrowid or 0
        except _FAILURES as error:
            raise self._explain(error) from error

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._explained():
            self._connection.executemany(sql, rows)

    def one(self, sql: str, values: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(sql, values)
        return rows[0][0] if rows else None

    def all(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """SQLite commits no transaction that has met damage, so a second try leaves it alone."""
        if self._failed_reads and (sql, tuple(values)) in self._failed_reads:
            raise self._explain(sqlite3.DatabaseError("a page cannot be read"))
        try:
            return self._connection.execute(sql, values).fetchall()
        except _FAILURES as error:
            explained = self._explain(error)
            is_kept = self._is_writing and len(self._failed_reads) < _FAILED_READS
            if is_kept and isinstance(explained, DamagedError):
                self._failed_reads.add((sql, tuple(values)))
            raise explained from error

    def each(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        with self._explained():
            for row in self._connection.execute(sql, values):  # noqa: UP028  # closing is left to the cursor
                yield row

    def readable(
        self, table: str, columns: str, where: str, values: Sequence[Any] = ()
    ) -> Iterator[Any]:
        """The slow way round a damaged page: with no index, and by ever smaller ranges of ids."""
        select = f"SELECT {columns} FROM {table} s NOT INDEXED WHERE ({where}) AND id"
        rows_of = f"rows of {table}" + ("" if table == "grains" else ", each a run of readings")
        first, last = (self._id(f"SELECT {end}(id) FROM {table}") for end in ("min", "max"))
        if first is None and last is None:  # the page at its root
            self.skips.add(f"all {rows_of}")
            return
        at, lost, in_a_row = first or 1, 0, 0
        while at <= last if last is not None else in_a_row < _PAST_THE_END:
            ids = range(at, at + _ROWS_AT_ONCE)
            try:
                rows = self.all(f"{select} BETWEEN {ids[0]} AND {ids[-1]}", values)
            except DamagedError:
                rows = []
                for row_id in ids:
                    try:
                        rows += self.all(f"{select} = {row_id}", values)
                        in_a_row = 0
                    except DamagedError:
                        lost, in_a_row = lost + 1, in_a_row + 1
            yield from rows
            following = self._id(f"SELECT min(id) FROM {table} WHERE id >= {ids.stop}")
            if following == 0:
                break
            at = max(ids.stop, following or 0)
        if lost:
            self.skips.add(f"{'the last' if last is None else f'up to {lost:,}'} {rows_of}")

    def read_schema(self) -> None:
        """SQLite refuses a whole file that is cut short, or has one bad definition, unless told."""
        try:
            self.all("SELECT 1 FROM sqlite_master LIMIT 1")
        except DamagedError as error:
            self.run("PRAGMA writable_schema = ON")
            self.run("PRAGMA query_only = ON")
            self.all("SELECT 1 FROM sqlite_master LIMIT 1")
            self.only_read_for = error

    def mark(self) -> tuple[int, int]:
        """It changes with any write: another connection's, and then this one's."""
        return self.one("PRAGMA data_version"), self.changes()

    def changes(self) -> int:
        return self._connection.total_changes

    def has_table(self, name: str) -> bool:
        return bool(self.one("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)))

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
        except _FAILURES as error:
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
        return spare + (self._reserve.spare() if self._reserve else _MOST_PAGES)

    @contextmanager
    def urgently(self) -> Iterator[None]:
        was_urgent, self._is_urgent = self._is_urgent, True
        try:
            yield
        finally:
            self._is_urgent = was_urgent

    def _id(self, sql: str) -> int | None:
        """0 if there is none, and None if damage hides it."""
        with suppress(DamagedError):
            return self.one(sql) or 0
        return None

    def _mind_the_room(self, reserve: Reserve) -> None:
        """A page that went into the log and then found no room in the file would block the log."""
        was_tight, self._is_tight = self._is_tight, reserve.free() < _TIGHT_BYTES
        if not (was_tight or self._is_tight):
            return
        pages = _MOST_PAGES
        if self._is_tight:
            reserve.make_way(urgently=self._is_urgent)
            room = reserve.spare() + (reserve.size // 2 if self._is_urgent else 0)
            pages = (os.stat(self.path).st_size + room) // self.one("PRAGMA page_size")
        self.all(f"PRAGMA max_page_count = {max(pages, 1)}")
        self.all(
            f"PRAGMA wal_autocheckpoint = {_TIGHT_LOG_PAGES if self._is_tight else _LOG_PAGES}"
        )

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        if writes and self._reserve:
            self._mind_the_room(self._reserve)
        self.run("BEGIN IMMEDIATE" if writes else "BEGIN")
        self._is_writing, changes = writes, self._connection.total_changes
        try:
            if writes and self.version and self.one("PRAGMA user_version") != self.version:
                raise StoreError(
                    f"a newer grainwire has upgraded {self.path}: upgrade and restart this one"
                )
            yield
            if self.before_commit:
                self.before_commit()
            try:
                self.run("COMMIT")
            except DamagedError:  # a read met damage, and went on
                if self._connection.total_changes != changes:
                    raise
                self._connection.rollback()
        except BaseException:
            with self._explained():
                self._connection.rollback()
            raise
        finally:
            self._is_writing, self.before_commit = False, None
            done, self.after_commit = self.after_commit, []
        for step in done:
            step()

    def _explain(self, error: Exception) -> StoreError:
        said = str(error)
        if self.only_read_for:
            return DamagedError(*self.only_read_for.args)
        if type(error) in (sqlite3.DatabaseError, sqlite3.DataError, UnicodeDecodeError) or any(
            sign in said for sign in _DAMAGE_SIGNS
        ):
            reason = said.partition(" with text")[0]  # the rest is the damaged text itself
            return DamagedError(f"{self.path} is damaged ({reason}); {REPAIR}")
        reserve = self._reserve
        if "is full" in said or ("I/O error" in said and reserve and reserve.is_spent()):
            advice = "remove other files from it, or readings with `grainwire prune`"
            return FullError(f"the disk of {self.path} is full: {advice}")
        return StoreError(f"cannot use {self.path}: {said}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._explain(error) from error
