"""The segments of the whole fleet."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ...oms.errors import GrainwireError
from ..filter import Filter
from ..readings.merging import Segments, Span, shapes_matching, span_of, takes_every_shape
from ..readings.segment import PREFIX, Stored
from . import addresses
from .connection import HubDatabase
from .grain_rows import indexable
from .names import AT, DeviceNames, bare
from .segment_rows import PIECE, Piece

_SEALED = (
    "a board's reading is sealed in its gateway's chain: change or delete it on that gateway, and"
    " the hub follows"
)
_PIECES = (
    f"SELECT {PIECE}, g.did FROM segments s JOIN gateways g ON g.id = s.gateway"
    " JOIN shapes h ON h.id = s.shape AND h.gateway = s.gateway WHERE"
)


class HubSegments(Segments):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def pieces(self, where: str, *values: object) -> Iterator[Piece]:
        """Without any whose readings would name another gateway as their author."""
        for row in self._database.all(f"{_PIECES} {where}", values):
            if (piece := Piece.of(row)).may_be_from(row[-1]):
                yield piece

    def spans(self, wanted: Filter, newest: bool) -> Iterator[Span]:
        shapes = None if takes_every_shape(wanted) else self._shapes(wanted)
        return self.spans_of(shapes, wanted, newest)

    def spans_of(
        self, shapes: Mapping[int, int] | None, wanted: Filter, newest: bool
    ) -> Iterator[Span]:
        """`shapes` has the gateway of each. None stands for them all."""
        sql = "SELECT first_ms, last_ms, count, gateway, id FROM segments"
        sql += " WHERE last_ms >= $1::bigint AND first_ms < $2::bigint AND count > 0"
        values: list[object] = [*span_of(wanted)]
        if shapes is not None:
            if not shapes:
                return
            sql += " AND shape = ANY ($3::bigint[]) AND gateway = ANY ($4::int[])"
            values += (list(shapes), list(set(shapes.values())))
        rows = self._database.each(f"{sql} ORDER BY {'2 DESC' if newest else '1'}", values)
        for first_ms, last_ms, size, gateway, row_id in rows:
            yield Span(first_ms, last_ms, size, partial(self._counted, gateway, row_id, last_ms))

    def near(self, digest: bytes) -> Iterator[Stored]:
        for place in sorted(addresses.segments_with(self._database, digest)):
            for piece in self.pieces("s.gateway = $1 AND s.id = $2", *place):
                yield piece.stored(piece.segment)
        unsealed = "s.seal IS NULL AND position($1::bytea IN s.prefixes) > 0"
        for piece in self.pieces(unsealed, digest[:PREFIX]):
            yield piece.stored(piece.segment)

    def reading(self, digest: bytes) -> tuple[bytes, int] | None:
        """With its gateway."""
        return next(((grain, held.boot >> 32) for held, _, grain in self.holders(digest)), None)

    def extract(self, digest: bytes) -> list[bytes]:
        if self.reading(digest) is None:
            return []
        raise GrainwireError(_SEALED)

    def extract_all(self, wanted: Filter) -> Iterator[tuple[bytes, bytes]]:
        raise GrainwireError(_SEALED)

    def waiting_counts(self) -> dict[bytes, int]:
        """A reading comes to the hub once it has its time."""
        return {}

    def rollups(self, device: str | None, observer_id: str | None) -> Iterator[dict[str, Any]]:
        """The hub keeps the readings themselves."""
        return iter(())

    def _counted(self, *place: int) -> Iterator[Stored]:
        for piece in self.pieces("s.gateway = $1 AND s.id = $2 AND s.last_ms = $3", *place):
            yield piece.stored(piece.counted())

    def _shapes(self, wanted: Filter) -> dict[int, int]:
        given = (wanted.device and bare(wanted.device), wanted.observer_id, wanted.observer_type)
        rows = self._database.all(
            "SELECT h.id, sample, h.gateway, d.id FROM shapes h"
            " JOIN devices d ON d.id = h.device AND d.gateway = h.gateway"
            " WHERE ($1::text IS NULL OR name = $1) AND ($2::text IS NULL OR observer_id = $2)"
            " AND ($3::text IS NULL OR observer_type = $3)",
            [text and indexable(text) for text in given],
        )
        if wanted.device and AT in wanted.device:
            meant = DeviceNames(self._database, wanted.device).devices(wanted.device)
            rows = [row for row in rows if row[3] in meant]
        chosen = set(shapes_matching(wanted, (row[:2] for row in rows)))
        return {row[0]: row[2] for row in rows if row[0] in chosen}
