"""Taking a gateway's segments so that each reading counts once.

A reading may be here already: from the gateway's journal, in a segment that was sealed again, from
before a restore, from the board's previous gateway, from an imported export, or as a whole grain.
What the same gateway has sent with the same address is left out. Any other twin is kept, since its
address may be cited, but is hidden from queries. Whichever came later yields, until the other is
withdrawn.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ..devices import COPIED, boot_id
from ..readings.segment import PREFIX
from ..replication import Sealed, Trace
from . import addresses
from .grain_rows import indexable
from .segment_rows import DERIVED, PIECE, Piece, signed_form, stream_of
from .share import Share

_COLUMNS = {
    "gateway": "int4",
    "id": "int8",
    "shape": "int8",
    "seal": "bytea",
    "hidden": "int8[]",
    "signature": "bytea",
    "salt": "bytea",
    "stamp": "text",
    "boot": "int8",
    "prefixes": "bytea",
    "data": "bytea",
    **DERIVED,
}
_NEAR = 1024


class SegmentIntake:
    """Inside the share's transaction."""

    def __init__(self, share: Share) -> None:
        self._share = share
        self._database = share.database
        self._sealed_again: dict[int, tuple[bytes, Sealed]] = {}  # by the row that has its readings

    def take(self, pieces: list[Piece], gateways: Sequence[int]) -> int:
        """`gateways` are all that have had these boards. Returns how many readings are new."""
        if not pieces:
            return 0
        replaced, remnants, given_up = [], [], 0
        for newer, older in self._overlapping(pieces, gateways):
            given_up += sum(map(_counted, older))
            for piece in newer:
                if piece.size:
                    self._yield_to_segments(piece, older)
            given_up -= sum(map(_counted, older))
            replaced += [piece.id for piece in older if piece.amended]
            remnants += [piece for piece in older if piece.amended and piece.size]
        self._yield_to_grains(pieces)
        self._replace(replaced, remnants)
        for piece in pieces:
            self._share.progress.segments += 1
            piece.id = self._share.progress.segments
        self._insert(pieces)
        sealed = (addresses.entries_of(p.id, p.sealed.prefixes) for p in pieces if p.seal)
        if entries := b"".join(sealed):
            addresses.add(self._share, entries)
        return sum(map(_counted, pieces)) - given_up

    def take_out(self, traces: Iterable[Trace]) -> set[bytes]:
        """Cut these readings from this gateway's segments. Returns those that another counts."""
        by_device = defaultdict(list)
        for trace in traces:
            if trace.device is not None:
                by_device[trace.device].append(trace)
        elsewhere = set()
        for device, wanted in by_device.items():
            digests = {trace.address for trace in wanted}
            for piece in self._around(device, sorted(trace.time_ms for trace in wanted)):
                found = _numbers_of(piece, digests)
                if piece.gateway != self._share.id:
                    elsewhere |= {found[number] for number in found.keys() - piece.hidden}
                elif found:
                    piece.cut_out(set(found))
                    self._replace([piece.id], [piece])
        return elsewhere

    def renew_seals(self) -> None:
        """Once what left a segment has been taken out, its row gets the seal that the gateway has
        put on the rest. A repair asks for it by that one."""
        for segment_id, (seal, sealed) in self._sealed_again.items():
            for piece in self._with_id(self._share.id, segment_id):
                if piece.seal and piece.sealed.prefixes == sealed.prefixes:
                    self._share.excuse([piece.seal])
                    piece.seal, piece.sealed, piece.amended = seal, sealed, True
                    self._replace([piece.id], [piece])

    def withdraw(self, device: str, boot: str | None = None) -> None:
        """All that this gateway has sent of a device, by its id in hex, or of one of its boots."""
        share, database = self._share, self._database
        sql = "SELECT id FROM shapes WHERE gateway = $1 AND device = $2"
        shapes = [shape for (shape,) in database.all(sql, (share.id, bytes.fromhex(device)))]
        sql = (
            f"SELECT id, seal, stamp FROM {share.schema}.segments WHERE shape = ANY ($1::bigint[])"
        )
        rows = [r for r in database.all(sql, (shapes,)) if boot in (None, parse_stamp(r[2]).boot)]
        self._replace([row[0] for row in rows], [])
        share.excuse({row[1] for row in rows if row[1]})

    def recount(self, segment_id: int, gateways: Sequence[int]) -> None:
        """Show those of a segment's hidden readings that no other counts, and nobody has erased."""
        for piece in self._with_id(self._share.id, segment_id):
            device, times = parse_stamp(piece.sealed.stamp).device, piece.extent[2:]
            where = "device = $1 AND time_ms BETWEEN $2 AND $3"
            rows = self._database.all(spoken_for(where), (device, *times))
            elsewhere = set(_numbers_of(piece, {address for (address,) in rows}))
            own = dict(piece.segment.named())
            for _, older in self._overlapping([piece], gateways):
                for other in older:
                    if (other.gateway, other.id) != (piece.gateway, piece.id):
                        elsewhere |= _twins(piece, own, other).keys() - other.hidden
            if piece.hidden - elsewhere:
                piece.hidden &= elsewhere
                piece.amended = True
                self._replace([piece.id], [piece])

    def _copied_streams(self, pieces: list[Piece]) -> Iterator[tuple[int, int, Piece]]:
        """An import files a boot's readings under a copy of their device, so in other streams."""
        by_boot = defaultdict(list)
        for piece in pieces:
            sensor = indexable(shape_of(piece.sealed.sample).observer_id)
            by_boot[boot_id(piece.boot), sensor].append(piece)
        has_copies = any(piece.sealed.device.startswith(COPIED) for piece in pieces)
        for gateway, device, sample, *named in self._database.all(
            "SELECT d.gateway, d.id, h.sample, b.id, h.observer_id FROM devices d"
            " JOIN boots b ON b.gateway = d.gateway AND b.device = d.id"
            " JOIN shapes h ON h.gateway = d.gateway AND h.device = d.id"
            " WHERE b.id = ANY ($1) AND ($2 OR position($3::bytea IN d.id) = 1)",
            (list({boot for boot, _ in by_boot}), has_copies, COPIED),
        ):
            for piece in by_boot.get((named[0], named[1]), ()):
                own = piece.sealed.device
                if own != device and (own.startswith(COPIED) or device.startswith(COPIED)):
                    yield gateway, stream_of(device, piece.boot, sample), piece

    def _yield_to_segments(self, piece: Piece, older: list[Piece]) -> None:
        first, last = piece.extent[:2]
        older = [o for o in older if o.size and first <= o.extent[1] and o.extent[0] <= last]
        own = dict(piece.segment.named()) if older else {}
        repeated = set()
        for other in older:
            twins, mine = _twins(piece, own, other), other.gateway == piece.gateway
            same = {n for n, pair in twins.items() if mine and own[n] == pair}
            piece.hidden |= twins.keys() - same - other.hidden
            if piece.seal and not other.seal:
                other.cut_out(same)
            else:
                repeated |= same
                if piece.seal and len(same) == piece.size:
                    self._sealed_again[other.id] = piece.seal, piece.sealed
        if repeated:
            piece.cut_out(repeated)

    def _yield_to_grains(self, pieces: list[Piece]) -> None:
        """To readings that are whole grains here, and to those that this gateway has erased."""
        database, share = self._database, self._share
        pieces = [piece for piece in pieces if piece.size]
        names = {id(piece): parse_stamp(piece.sealed.stamp).device for piece in pieces}
        if not names:
            return
        devices = sorted(set(names.values()))
        sql = "SELECT DISTINCT gateway FROM labels WHERE label = ANY ($1)"
        holders = [g for (g,) in database.all(sql, ([f"device {name}" for name in devices],))]
        first = min(piece.extent.first_ms for piece in pieces)
        last = max(piece.extent.last_ms for piece in pieces)
        where = "device = ANY ($1) AND time_ms BETWEEN $2 AND $3"
        rows = database.all(
            f"SELECT device, gateway, address FROM grains WHERE {where} AND NOT doubled"
            " AND gateway = ANY ($4::int[])"
            f" UNION ALL SELECT device, gateway, address FROM {share.schema}.absences"
            f" WHERE {where}",
            (devices, first, last, holders),
        )
        digests: dict[tuple[str, bool], set[bytes]] = defaultdict(set)
        for device, gateway, address in rows:
            digests[device, gateway == share.id].add(address)
        for piece in pieces:
            if others := digests.get((names[id(piece)], False)):
                piece.hidden |= _numbers_of(piece, others).keys()
            if own := digests.get((names[id(piece)], True)):
                piece.cut_out(set(_numbers_of(piece, own)))

    def _overlapping(
        self, pieces: list[Piece], gateways: Sequence[int]
    ) -> Iterator[tuple[list[Piece], list[Piece]]]:
        """Some of the pieces, and the rows that may have their readings.

        A stream at a time, since an hour of passes leaves many small rows from the journal.
        """
        streams = defaultdict(list)
        for piece in pieces:
            streams[piece.stream].append(piece)
        for gateway, stream, piece in self._copied_streams(pieces):
            streams[stream].append(piece)
            gateways = list({*gateways, gateway})
        spans = [(stream, *span) for stream, own in streams.items() for span in _spans(own)]
        rows = self._database.each(
            f"SELECT {PIECE}, w.id"
            " FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) w (id, low, high),"
            " LATERAL (SELECT * FROM segments WHERE gateway = ANY ($4::int[]) AND stream = w.id"
            " AND last_seq >= w.low AND first_seq <= w.high OFFSET 0) s"
            " JOIN shapes h ON h.id = s.shape AND h.gateway = s.gateway ORDER BY w.id",
            (*map(list, zip(*spans, strict=True)), list(gateways)),
        )
        for stream, group in groupby(rows, itemgetter(-1)):
            yield streams[stream], list({row[:2]: Piece.of(row) for row in group}.values())

    def _around(self, device: str, times: list[int]) -> Iterable[Piece]:
        """The segments that span any of these times, of the boards that may have had this name."""
        rows = self._database.all(
            "SELECT s.* FROM devices d JOIN shapes h ON h.device = d.id AND h.gateway = d.gateway,"
            " LATERAL (SELECT gateway, id, first_ms, last_ms FROM segments WHERE shape = h.id"
            " AND gateway = h.gateway AND last_ms >= $2 AND first_ms <= $3 OFFSET 0) s"
            " WHERE d.name = $1 OR strpos(d.history, to_json($1::text)::text) > 0",
            (device, times[0], times[-1]),
        )
        for gateway, segment_id, first_ms, last_ms in rows:
            if times[bisect_left(times, first_ms)] <= last_ms:
                yield from self._with_id(gateway, segment_id)

    def _with_id(self, gateway: int, segment_id: int) -> Iterator[Piece]:
        sql = f"SELECT {PIECE} FROM segments s JOIN shapes h ON h.id = s.shape"
        sql += " WHERE s.gateway = $1 AND s.id = $2"
        return map(Piece.of, self._database.all(sql, (gateway, segment_id)))

    def _replace(self, ids: list[int], pieces: list[Piece]) -> None:
        if ids:
            sql = f"DELETE FROM {self._share.schema}.segments WHERE id = ANY ($1::bigint[])"
            self._database.run(sql, (ids,))
            self._insert(pieces)

    def _insert(self, pieces: list[Piece]) -> None:
        share = self._share
        share.excuse(piece.seal for piece in pieces if piece.seal and not piece.size)
        kept = [piece for piece in pieces if piece.size]
        share.make_periods("segments", (piece.extent.last_ms for piece in kept))
        self._database.copy(f"{share.schema}.segments", _COLUMNS, map(self._row, kept))

    def _row(self, piece: Piece) -> tuple[Any, ...]:
        as_sealed = piece.seal and not piece.amended and not piece.hidden
        signature = None if as_sealed else self._share.vouch("segment", *signed_form(piece))
        salt, _, _, *rest = piece.sealed
        names = (piece.gateway, piece.id, piece.shape_id, piece.seal, sorted(piece.hidden))
        return (*names, signature, salt, *rest, *piece.derived())


def spoken_for(where: str) -> str:
    """A query for the addresses of readings that count as whole grains, or were erased."""
    return (
        f"SELECT address FROM grains WHERE {where} AND NOT doubled"
        f" UNION SELECT address FROM absences WHERE {where}"
    )


def _twins(piece: Piece, own: Mapping[int, bytes], other: Piece) -> dict[int, bytes]:
    """The other's readings that the piece has too. `own` has its prefixes, by number."""
    if other.gateway == piece.gateway and other.boot != piece.boot:
        return {}  # the board used its boot id again
    theirs = other.segment.named()
    return {n: pair for n, pair in theirs if own.get(n, b"")[:PREFIX] == pair[:PREFIX]}


def _spans(pieces: list[Piece]) -> list[list[int]]:
    """Ranges of numbers that cover the pieces, and nothing much between them."""
    spans: list[list[int]] = []
    for first, last in sorted(piece.extent[:2] for piece in pieces):
        if spans and first <= spans[-1][1] + _NEAR:
            spans[-1][1] = max(spans[-1][1], last)
        else:
            spans.append([first, last])
    return spans


def _counted(piece: Piece) -> int:
    return piece.size - len(piece.hidden)


def _numbers_of(piece: Piece, digests: set[bytes]) -> dict[int, bytes]:
    """The readings whose upgraded grains have these addresses."""
    starts = {digest[:PREFIX] for digest in digests}
    places = [at for at, (_, pair) in enumerate(piece.segment.named()) if pair[PREFIX:] in starts]
    if not places:
        return {}
    _, _, shape, stamp, part = piece.stored(piece.segment.pick(places))
    assert stamp
    found = (sha256(grain).digest() for grain in part.upgraded(shape, stamp))
    return {n: digest for n, digest in zip(part.sequences, found, strict=True) if digest in digests}
