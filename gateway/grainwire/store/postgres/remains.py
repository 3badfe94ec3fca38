"""A gateway's share of the hub, as something to repair that gateway from."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...oms.upgrade import parse_stamp, stamp_text
from ..audit import AuditEntry
from ..damage import UNREADABLE
from ..grains import StoredState
from ..readings.joined import pack_joined, shared_stamp
from ..remains import KeptEntry, KeptGrain, KeptSegment, Remains
from ..replication import Sealed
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
        sql = f"SELECT {PIECE}, s.signature, s.seal FROM segments s JOIN shapes h ON h.id = s.shape"
        sql += f" WHERE s.{_OWN} AND (s.seal IS NULL OR s.seal = ANY ($2::bytea[]))"
        for seal, rows in groupby(self._each(f"{sql} ORDER BY s.id", list(seals)), itemgetter(-1)):
            parts = []  # a joined segment is here as a signed row for each boot
            for *row, signature, _ in rows:
                piece = Piece.of(row)
                yield KeptSegment(None, [piece.sealed])
                parts += [piece] if seal and signature else []
            if parts:
                with suppress(*UNREADABLE):
                    yield KeptSegment(None, [_joined(parts)])

    def grains(self, puts: Collection[bytes]) -> Iterator[KeptGrain]:
        sql = "SELECT address, time_ms, stored_ms, key_id, type, blob,"
        sql += f" {', '.join(StoredState._fields)} FROM grains"
        for row in self._each(f"{sql} WHERE {_OWN} AND origin = ANY ($2::bytea[])", list(puts)):
            yield KeptGrain(0, *row[:6], StoredState(*row[6:]))  # type: ignore[call-arg]

    def _each(self, sql: str, *values: object) -> Iterator[tuple[Any, ...]]:
        with self._database.snapshot():
            yield from self._database.each(sql, (self._did, *values))


def _joined(pieces: list[Piece]) -> Sealed:
    whole, data = pack_joined([p.stored(p.segment)._replace(boot=p.sealed.boot) for p in pieces])
    first = pieces[0].sealed
    stamp = stamp_text(shared_stamp(parse_stamp(first.stamp)))
    return first._replace(stamp=stamp, prefixes=whole.prefixes, data=data)
