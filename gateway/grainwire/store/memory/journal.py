"""Committing the memory's observations, one batch at a time or through a journal.

A commit of grains dirties a page in each of some twenty tables and indexes. So in a burst each
batch is committed as one row of a journal, just as durably, and the journal becomes grains in bulk:
within the flush interval, or after a crash as soon as anything opens the store.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import msgpack

from ...oms.grain import Grain, read_trusted
from ..database import StoreError
from .rows import PARTS

if TYPE_CHECKING:
    from ..folder import DataFolder


class Added(NamedTuple):
    grain: Grain
    vector: tuple[float, bytes, bytes] | None  # the caller's own, as `memory_vectors` keeps it
    has_entities: bool  # whether a language model is to look for them


class Journal:
    def __init__(self, folder: "DataFolder") -> None:
        self._folder = folder
        self._database = folder.database
        self._decoded: dict[bytes, Grain] = {}

    def __len__(self) -> int:
        """How many this object has appended since it last emptied the journal."""
        return len(self._decoded)

    def append(self, batch: Sequence[Added]) -> None:
        packed = msgpack.packb([(added.grain.data, *added[1:]) for added in batch])
        self._database.run("INSERT INTO memory_journal (batch) VALUES (?)", (packed,))
        self._decoded |= {added.grain.data: added.grain for added in batch}

    def empty(self, then: Sequence[Added] = ()) -> None:
        """Store what the journal holds, and after it a further batch, in one commit."""
        database = self._database
        if then or database.one("SELECT 1 FROM memory_journal LIMIT 1"):
            with self._folder.writing.transaction():
                held = [
                    Added(self._decoded.get(data) or read_trusted(data), *rest)
                    for (packed,) in database.all("SELECT batch FROM memory_journal ORDER BY id")
                    for data, *rest in msgpack.unpackb(packed)
                ]
                if held:
                    database.run("DELETE FROM memory_journal")
                self._store([*held, *then])
        self._decoded = {}

    def recover(self) -> None:
        """A store that cannot be written just now can still be read."""
        with suppress(StoreError):
            self.empty()

    def _store(self, batch: list[Added]) -> None:
        if not batch:
            return
        rows = self._folder.writing.add_observations([added.grain for added in batch])
        stored = [(row * PARTS, added) for row, added in zip(rows, batch, strict=True)]
        self._database.run_many(
            "INSERT INTO memory_vectors SELECT ?1, 1, ?2, ?3, ?4 WHERE length(?3) ="
            " (SELECT json_extract(value, '$[1]') FROM settings WHERE name = 'memory_model')",
            [(row_id, *added.vector) for row_id, added in stored if added.vector],
        )
        self._database.run_many(
            "INSERT INTO memory_jobs VALUES ('extract', ?)",
            [(row_id,) for row_id, added in stored if added.has_entities],
        )
