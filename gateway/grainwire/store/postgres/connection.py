"""One connection to PostgreSQL. Parameters are $1, $2 and so on."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from itertools import chain, count
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg import ProgrammingError, errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import Identifier, Literal

from ...oms.errors import GrainError, GrainwireError
from ..damage import Skips
from ..database import Database, StoreError

_FORM = "a hub's URL looks like postgresql://USER@HOST:PORT/DATABASE"
# With a second @, or a / before the first, libpq would take part of a password for the host.
_PARTS = re.compile(r"postgres(?:ql)?(?:\+\w+)?://((?:[^@/]*@)?[^@\s]*)", re.IGNORECASE)
_OLDEST_SERVER = 14
_ROWS_A_FETCH = (64, 256, 1024)  # a query with a limit stops early
_LOCKS = 0x47524E57  # the class of our advisory locks
# Either side notices a dead link within a minute. The URL's own values come first.
_DEFAULTS = {
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"),
    "keepalives_idle": "20",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "grainwire",
}
_SESSION = """
    SET search_path = grainwire, public;
    SET plan_cache_mode = force_custom_plan;  -- so that only the partitions in play are locked
    SET jit = off;
    SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SELECT set_config(name, 'lz4', false) FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals);
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
HUB = 0  # the number of the hub's own share
SCHEMA_LOCK = -1
UPGRADE_LOCK = -2  # every writer shares it
INDEX_LOCK = -3


class HubUrl:
    """It may hold a password, so no message ever repeats it."""

    def __init__(self, text: str) -> None:
        parts = _PARTS.fullmatch(text.strip())
        try:
            given = conninfo_to_dict(f"postgresql://{parts[1]}") if parts else None
        except (ProgrammingError, UnicodeError):
            given = None
        if given is None or not re.fullmatch("[0-9,]*", str(given.get("port", ""))):
            raise GrainwireError(f"{_FORM}; in a password, write @ as %40, / as %2F and % as %25")
        self.parameters = {name: str(value) for name, value in given.items()}

    @classmethod
    def of(cls, options: Mapping[str, str]) -> "HubUrl":
        """From a foreign server's options, some of which are not libpq's."""
        url, known = (
            cls("postgresql://"),
            {o.keyword.decode() for o in psycopg.pq.Conninfo.get_defaults()},
        )
        url.parameters = {name: value for name, value in options.items() if name in known}
        return url

    def __str__(self) -> str:
        user, host, port, name = map(self.parameters.get, ("user", "host", "port", "dbname"))
        login, at = f"{user}@" if user else "", f":{port}" if port else ""
        return f"postgresql://{login}{host or ''}{at}/{name or ''}"

    __repr__ = __str__


class UnreachableError(StoreError):
    """The hub does not answer, or the link to it broke."""


class HubDatabase(Database):
    def __init__(self, url: HubUrl) -> None:
        self.skips = Skips()
        self.url = url
        self.path = str(url)
        self.version: int | None = None  # of the newest hub that it may write to
        self._cursors = count()
        self._current: object = None  # stands for the open transaction
        self._link = self._connect()

    @cached_property
    def is_owner(self) -> bool:
        sql = "SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = 'grainwire'"
        return bool(self.one(sql))

    def close(self) -> None:
        self._link.close()

    def url_for(self, role: str, passfile: str) -> str:
        """This database, as another role."""
        info, given = self._link.info, self.url.parameters
        host = f"[{info.host}]" if ":" in info.host else quote(info.host, safe="")
        query = {name: given[name] for name in ("sslmode", "sslrootcert") if name in given}
        options = urlencode(query | {"passfile": passfile}, quote_via=quote)
        return f"postgresql://{quote(role)}@{host}:{info.port}/{quote(info.dbname)}?{options}"

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Execute a statement, or several that take no values. Returns the rows affected."""
        with self._explained():
            return self._live().execute(sql, values or None).rowcount

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            with self._explained():
                self._live().cursor().executemany(sql, rows)

    def each(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        """Streamed inside a transaction, and read at once outside one."""
        if (transaction := self._current) is None:
            yield from self.all(sql, values)
            return
        name = f"rows_{next(self._cursors)}"
        self.run(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", values)
        try:
            for fetches in count():
                size = _ROWS_A_FETCH[min(fetches, len(_ROWS_A_FETCH) - 1)]
                yield from (rows := self.all(f"FETCH {size} FROM {name}"))
                if len(rows) < size:
                    return
        finally:
            if self._current is transaction:
                with suppress(StoreError):
                    self.run(f"CLOSE {name}")

    def copy(self, table: str, columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> None:
        """Where `columns` maps each to its type, the rows go in the faster binary form.

        The server takes each row while the next is made, so making one must not ask it anything.
        """
        rest = iter(rows)
        if first := next(rest, None):
            sql = f"COPY {table} ({', '.join(columns)}) FROM STDIN"
            sql += " (FORMAT binary)" if isinstance(columns, Mapping) else ""
            with self._explained(), self._live().cursor().copy(sql) as stream:
                if isinstance(columns, Mapping):
                    stream.set_types(list(columns.values()))
                for row in chain([first], rest):
                    stream.write_row(row)

    def setting(self, name: str) -> Any:
        return self.one("SELECT value FROM settings WHERE name = $1", (name,))

    def set(self, name: str, value: object) -> None:
        sql = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2"
        self.run(sql, (name, str(value)))

    def lock(self, number: int) -> None:
        """Until the transaction ends. A gateway's number guards its share."""
        self.run("SELECT pg_advisory_xact_lock($1::int, $2::int)", (_LOCKS, number))

    def try_lock(self, number: int) -> bool:
        """Until the connection ends. False if another has it."""
        return bool(self.one("SELECT pg_try_advisory_lock($1::int, $2::int)", (_LOCKS, number)))

    def name(self, text: str) -> str:
        """Quoted, for a statement that takes no parameters."""
        return Identifier(text).as_string(self._link)

    def literal(self, text: str) -> str:
        return Literal(text).as_string(self._link)

    def verifier(self, role: str, password: str) -> str:
        """What a server keeps of a password, so that its log never sees the password itself."""
        method = b"scram-sha-256"
        return self._link.pgconn.encrypt_password(password.encode(), role.encode(), method).decode()

    def run_script(self, script: str) -> None:
        self.run(script)

    def transaction(self) -> AbstractContextManager[None]:
        return self._transaction(writes=True)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._transaction(writes=False)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.run("SAVEPOINT step")
        try:
            yield
        except GrainError:
            self.run("ROLLBACK TO step; RELEASE step")
            raise
        self.run("RELEASE step")

    def check_version(self) -> None:
        """A hub may be upgraded under a connection that is open."""
        if self.version and (needed := int(self.setting("version"))) > self.version:
            raise StoreError(
                f"the hub {self.path} has version {needed}, from a newer grainwire: upgrade this"
                " one. Until then, a gateway keeps all that it has not sent"
            )

    def attempt(self, sql: str) -> bool:
        """Inside a transaction: a statement that the server may not allow."""
        self.run("SAVEPOINT attempt")
        try:
            self.run(sql)
        except UnreachableError:
            raise
        except StoreError:
            self.run("ROLLBACK TO attempt")
            return False
        return True

    def one(self, sql: str, values: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.all(sql, values)), None)

    def all(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._explained():
            return self._live().execute(sql, values or None).fetchall()

    def _live(self) -> "psycopg.Connection[Any]":
        if self._link.broken and self._current is None:
            self._link = self._connect()
        return self._link

    def _connect(self) -> "psycopg.Connection[Any]":
        given: dict[str, Any] = _DEFAULTS | self.url.parameters | {"client_encoding": "UTF8"}
        try:
            link = psycopg.connect(
                autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=None, **given
            )
            link.execute(_SESSION)
        except psycopg.Error as error:
            reason = _reason(error).rpartition("failed: ")[2].removeprefix("FATAL:").strip()
            raise UnreachableError(f"cannot reach the hub {self.path}: {reason}") from None
        encoding = link.info.parameter_status("server_encoding")
        if link.info.server_version < _OLDEST_SERVER * 10_000 or encoding != "UTF8":
            link.close()
            raise StoreError(
                f"{self.path} must be on PostgreSQL {_OLDEST_SERVER} or later, with ENCODING 'UTF8'"
            )
        return link

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if self._link.broken or (error.sqlstate or "").startswith("08"):
                raise UnreachableError(f"lost the hub {self.path}: {_reason(error)}") from None
            if isinstance(error, errors.InsufficientPrivilege):
                raise StoreError(f"{self.path} may not do that: {_reason(error)}") from None
            raise StoreError(f"cannot use {self.path}: {_reason(error)}") from None

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[None]:
        if self._current is not None:
            yield
            return
        begin = "BEGIN ISOLATION LEVEL " + ("READ COMMITTED" if writes else "REPEATABLE READ")
        if writes and self.version:
            begin += f"; SELECT pg_advisory_xact_lock_shared({_LOCKS}, {UPGRADE_LOCK})"
        try:
            self.run(begin)
        except UnreachableError:
            if not self._link.broken:
                raise
            self.run(begin)  # the link broke while it was idle
        self._current = object()
        try:
            if writes:
                self.check_version()
            yield
            if self._link.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
                raise StoreError(f"cannot use {self.path}: a statement failed, so all is undone")
            self.run("COMMIT")
        except BaseException:
            with suppress(psycopg.Error):
                self._link.rollback()
            raise
        finally:
            self._current = None


def _reason(error: psycopg.Error) -> str:
    return (error.diag.message_primary or str(error)).partition("\n")[0]
