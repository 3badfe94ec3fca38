"""The record of what each import brought."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..devices import Boot
from .connection import LocalDatabase
from .segment_rows import TABLES

# Temporary triggers fire for this connection alone, and in the commit that stores the data. A
# reading that only moves out of its segment is stored at its own time, and is not the import's.
_RECORDING = """
CREATE TEMP TRIGGER imported_boot AFTER INSERT ON main.boots BEGIN
    INSERT INTO imports (id, time_ms, file, boot) SELECT id, time_ms, file, new.row FROM importing;
END;
CREATE TEMP TRIGGER imported_grain AFTER INSERT ON main.grains
WHEN new.id > (SELECT noted FROM importing)
    AND (new.stored_ms != new.time_ms OR new.stored_ms >= (SELECT time_ms FROM importing)) BEGIN
    UPDATE imports SET last_grain = new.id WHERE row = (SELECT max(row) FROM imports)
        AND last_grain = new.id - 1 AND id = (SELECT id FROM importing);
    INSERT INTO imports (id, time_ms, file, first_grain, last_grain)
        SELECT id, time_ms, file, new.id, new.id FROM importing
        WHERE new.id IS NOT (SELECT last_grain FROM imports ORDER BY row DESC LIMIT 1);
END
"""
_WORTH_EXPECTING = 500  # grains, for a row of their own
_STOPPING = "DROP TRIGGER imported_boot; DROP TRIGGER imported_grain; DROP TABLE importing"


class Part(NamedTuple):
    """A boot, or a range of grains' rows."""

    id: str
    time_ms: int | None
    file: str
    boot: int | None
    first_grain: int | None
    last_grain: int | None


class LocalImports:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database
        self._is_recording = False

    @contextmanager
    def recording(self, import_id: str, time_ms: int, file: str) -> Iterator[None]:
        named = (import_id, time_ms, file.encode(errors="replace").decode())
        sql = "CREATE TEMP TABLE importing AS SELECT ? id, ? time_ms, ? file, 0 noted"
        self._database.run(sql, named)
        self._database.run_script(_RECORDING)
        self._is_recording = True
        try:
            yield
        finally:
            self._is_recording = False
            self._database.run_script(_STOPPING)

    def expect(self, count: int) -> None:
        """Records the next rows of grains at once, which spares the trigger its work for each."""
        if self._is_recording and count >= _WORTH_EXPECTING:
            first, last = (self._database.last_id("grains") + n for n in (1, count))
            self._database.run("UPDATE importing SET noted = ?", (last,))
            sql = "INSERT INTO imports (id, time_ms, file, first_grain, last_grain)"
            self._database.run(
                f"{sql} SELECT id, time_ms, file, ?, ? FROM importing", (first, last)
            )

    def parts(self) -> list[Part]:
        sql = f"SELECT {', '.join(Part._fields)} FROM imports"
        sql += " WHERE boot IS NULL OR boot IN (SELECT row FROM boots) ORDER BY row"
        return [Part(*row) for row in self._database.all(sql)]

    def grains(self, part: Part) -> list[int]:
        """The rows that are still there."""
        sql = "SELECT id FROM grains WHERE id BETWEEN ? AND ?"
        return [n for (n,) in self._database.all(sql, (part.first_grain, part.last_grain))]

    def sensors_in_segments(self) -> set[str]:
        """An observation of any other sensor need not be looked for there."""
        return {name for (name,) in self._database.all("SELECT DISTINCT observer_id FROM shapes")}

    def forget(self, import_id: str) -> None:
        self._database.run("DELETE FROM imports WHERE id = ?", (import_id,))

    def forget_boot(self, boot: Boot) -> None:
        """One that has no readings left, with the sensors that only it had."""
        database = self._database
        for table, column in (("imports", "boot"), ("boot_notes", "boot"), ("boots", "row")):
            database.run(f"DELETE FROM {table} WHERE {column} = ?", (boot.row,))
        unused = " AND ".join(f"id NOT IN (SELECT shape FROM {table})" for table in TABLES)
        unused += " AND observer_id NOT IN (SELECT observer_id FROM rollups WHERE device = ?1)"
        shapes = f"FROM shapes WHERE device = ?1 AND {unused}"
        database.run(f"DELETE FROM stays WHERE shape IN (SELECT id {shapes})", (boot.device,))
        database.run(f"DELETE {shapes}", (boot.device,))
