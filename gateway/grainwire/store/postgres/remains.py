"""A gateway's share of the hub, as something to repair that gateway from."""

from collections.abc import Collection, Iterator
from typing import Any

from ..audit import AuditEntry
from ..grains import StoredState
from ..remains import KeptEntry, KeptGrain, KeptSegment, Remains
from .connection import HubDatabase
from .segment_rows import PIECE, Piece

_OWN = "gateway = (SELECT id FROM gateways WHERE did = $1)"


class HubRemains(Remains):
    def __init__(self, database: HubDatabase, did: str) -> None:
        self._database = database
        self._did = did

    def entries(self) -> Iterator[KeptEntry]:
        """Where the chain has forked, the newer branch comes first."""
        sql = "SELECT seq, time_ms, kind, subject, detail, hash, signature FROM audit"
        for row in self._each(f"{sql} WHERE {_OWN} ORDER BY number DESC"):
            yield KeptEntry(AuditEntry(*row[:5]), *row[5:])

    def segments(self, seals: Collection[bytes]) -> Iterator[KeptSegment]:
        sql = f"SELECT {PIECE} FROM segments s JOIN shapes h ON h.id = s.shape"
        sql += f" WHERE s.{_OWN} AND (s.seal IS NULL OR s.seal = ANY ($2::bytea[]))"
        return (KeptSegment(None, [Piece.of(row).sealed]) for row in self._each(sql, list(seals)))

    def grains(self, puts: Collection[bytes]) -> Iterator[KeptGrain]:
        sql = "SELECT address, time_ms, stored_ms, key_id, type, blob,"
        sql += f" {', '.join(StoredState._fields)} FROM grains"
        for row in self._each(f"{sql} WHERE {_OWN} AND origin = ANY ($2::bytea[])", list(puts)):
            yield KeptGrain(0, *row[:6], StoredState(*row[6:]))  # type: ignore[call-arg]

    def _each(self, sql: str, *values: object) -> Iterator[tuple[Any, ...]]:
        with self._database.snapshot():
            yield from self._database.each(sql, (self._did, *values))
