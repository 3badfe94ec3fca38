"""Reading the fleet's readings back. The merging and rebuilding are a gateway's own."""

from collections.abc import Iterator
from typing import Any

from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ..filter import Filter
from ..lookup import CONSTANT_KEYS, Lookup, has_constants, holders_in, span_of
from ..readings import Readings, Stored
from ..segment import PREFIX
from . import addresses
from .connection import HubDatabase
from .grain_rows import indexable
from .segment_rows import PIECE, Piece
from .views.names import AT, DeviceNames, bare

_PIECES = (
    f"SELECT {PIECE}, g.did FROM segments s JOIN gateways g ON g.id = s.gateway"
    " JOIN shapes h ON h.id = s.shape AND h.gateway = s.gateway WHERE"
)


class HubReadings(Readings):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def pieces(self, where: str, *values: object) -> Iterator[Piece]:
        """Without any whose readings would name another gateway as their author."""
        for row in self._database.all(f"{_PIECES} {where}", values):
            if parse_stamp((piece := Piece.of(row)).sealed.stamp).gateway_did == row[-1]:
                yield piece

    def load(self, table: str, where: str, *values: Any) -> Iterator[Stored]:
        """The segment that `HubLookup` named, with only the readings that it counts."""
        for piece in self.pieces("s.gateway = $1 AND s.id = $2 AND s.last_ms = $3", *values[0]):
            yield piece.stored(piece.counted())

    def waiting_counts(self) -> dict[bytes, int]:
        """A reading comes to the hub once it has its time."""
        return {}


class HubLookup(Lookup):
    def __init__(self, database: HubDatabase, readings: HubReadings) -> None:
        self._database = self._hub = database
        self._readings = self._pieces = readings

    def shapes(self, wanted: Filter) -> list[int]:
        return list(self.gateways_by_shape(wanted))

    def reading(self, digest: bytes) -> tuple[bytes, int] | None:
        """With its gateway."""
        return next(((grain, held.boot >> 32) for held, _, grain in self._holders(digest)), None)

    def gateways_by_shape(self, wanted: Filter) -> dict[int, int]:
        if wanted.type not in (None, "observation") or wanted.user_id is not None:
            return {}
        given = (wanted.device and bare(wanted.device), wanted.observer_id, wanted.observer_type)
        rows = self._database.all(
            "SELECT h.id, h.gateway, sample, d.id FROM shapes h"
            " JOIN devices d ON d.id = h.device AND d.gateway = h.gateway"
            " WHERE ($1::text IS NULL OR name = $1) AND ($2::text IS NULL OR observer_id = $2)"
            " AND ($3::text IS NULL OR observer_type = $3)",
            [text and indexable(text) for text in given],
        )
        if wanted.device and AT in wanted.device:
            meant = DeviceNames(self._hub, wanted.device).devices(wanted.device)
            rows = [row for row in rows if row[3] in meant]
        constants = {
            key: v
            for name, key in CONSTANT_KEYS.items()
            if (v := getattr(wanted, name)) is not None
        }
        return {
            row_id: gateway
            for row_id, gateway, sample, _ in rows
            if not constants or has_constants(shape_of(sample), constants)
        }

    def _rows(self, wanted: Filter, order: str) -> Iterator[Any]:
        sql = "SELECT gateway, id, first_ms, last_ms, count FROM segments"
        sql += " WHERE last_ms >= $1::bigint AND first_ms < $2::bigint AND count > 0"
        values: list[object] = [*(max(-(2**62), min(end, 2**62)) for end in span_of(wanted))]
        if wanted.exact().items() - {("type", "observation")} or wanted.user_id is not None:
            if not (shapes := self.gateways_by_shape(wanted)):
                return
            sql += " AND shape = ANY ($3::bigint[]) AND gateway = ANY ($4::int[])"
            values += (list(shapes), list(set(shapes.values())))
        for gateway, row_id, first_ms, last_ms, count in self._database.each(
            f"{sql} ORDER BY {order}", values
        ):
            yield "segments", (gateway, row_id, last_ms), first_ms, last_ms, count

    def _holders(self, digest: bytes) -> Iterator[tuple[Stored, int, bytes]]:
        for place in sorted(addresses.segments_with(self._hub, digest)):
            for piece in self._pieces.pieces("s.gateway = $1 AND s.id = $2", *place):
                yield from holders_in(piece.stored(piece.segment), digest)
        unsealed = "s.seal IS NULL AND position($1::bytea IN s.prefixes) > 0"
        for piece in self._pieces.pieces(unsealed, digest[:PREFIX]):
            yield from holders_in(piece.stored(piece.segment), digest)
