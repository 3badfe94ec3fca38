"""Whole grains are found by their `timestamp_ms`. A private one keeps its `created_at`."""

from contextlib import suppress
from typing import Any

from ....oms.grain import read_trusted

_A_STEP = 1000


def upgrade(database: Any) -> None:
    sql = "SELECT id, time_ms, blob FROM grains WHERE id > ? AND key_id IS NULL ORDER BY id LIMIT ?"
    moved = "UPDATE samples SET time_ms = ?1 WHERE grain = ?2 AND time_ms = ?3"
    after = 0
    while rows := database.all(sql, (after, _A_STEP)):
        for after, filed_ms, blob in rows:
            time_ms = filed_ms
            with suppress(Exception):  # a damaged grain must not keep the others from their upgrade
                time_ms = read_trusted(blob).time_ms
            if time_ms != filed_ms:
                database.run("UPDATE grains SET time_ms = ? WHERE id = ?", (time_ms, after))
                database.run(
                    f"{moved} AND sensor IN (SELECT id FROM sensors)", (time_ms, after, filed_ms)
                )
