"""Removing old readings in small steps. Their pages are used again, so no VACUUM is needed."""

from collections.abc import Iterator

from .addresses import Addresses
from .database import Database

_ROWS_A_STEP = 32
_CHUNKS_A_STEP = 32


def prune(database: Database, addresses: Addresses, before_ms: int) -> Iterator[int]:
    """Remove each segment that lies wholly before the time. Yields the readings a step removed."""
    for table in ("segments", "journal"):
        while removed := _remove_some(database, table, before_ms):
            yield removed
    with database.snapshot():
        kept = {row_id for (row_id,) in database.each("SELECT id FROM segments")}
        newest = database.one("SELECT seq FROM sqlite_sequence WHERE name = 'segments'") or 0
    after: int | None = 0
    while after is not None:
        with database.transaction():
            after = addresses.sweep(after, _CHUNKS_A_STEP, kept, newest)
        yield 0


def _remove_some(database: Database, table: str, before_ms: int) -> int:
    with database.transaction():
        sql = f"SELECT id, boot, count FROM {table} WHERE last_ms < ? LIMIT ?"
        rows = database.all(sql, (before_ms, _ROWS_A_STEP))
        for row_id, boot, count in rows:
            database.run(f"DELETE FROM {table} WHERE id = ?", (row_id,))
            sql = "UPDATE boots SET stored = stored - ?1, removed = removed + ?1 WHERE row = ?2"
            database.run(sql, (count, boot))
    return sum(count for _, _, count in rows)
