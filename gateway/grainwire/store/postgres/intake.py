"""A gateway's batch, taken whole or not at all. The chain that comes with it is its cursor."""

import json
import logging
from collections import defaultdict
from hashlib import sha256
from typing import NamedTuple

from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ..audit import WITHDRAWAL
from ..database import DamagedError
from ..readings.sensor import sensor_of, stamp_placing
from ..replication import CHANGES, Batch, Erased, JournalMark, Trace, by_boot
from .connection import HubDatabase
from .grain_intake import GrainIntake
from .grain_rows import found_by, labels
from .hub import Hub
from .names import note_robot
from .segment_intake import SegmentIntake
from .segment_rows import Piece
from .share import Share

_log = logging.getLogger(__name__)


class Taken(NamedTuple):
    readings: int
    grains: int
    changes: int
    erasures: int
    forked: bool  # the batch starts a new branch of the gateway's chain


class Intake:
    def __init__(self, hub: Hub, share: Share) -> None:
        self._hub = hub
        self._share = share

    def journal_mark(self) -> JournalMark:
        progress = self._share.stored_progress()
        return JournalMark(progress.journal_id, progress.journal_digest)

    def take(self, batch: Batch) -> Taken | None:
        """None if another pass of the same gateway has sent these entries meanwhile."""
        hub, share = self._hub, self._share
        # The small tables come first, in a commit of their own: a data server commits apart from
        # the front, and its rows must never name what the front then loses.
        with hub.database.transaction():
            pieces = self._pieces(batch)
            _note_stays(hub.database, pieces)
            dead = self._deposit_keys(batch)
            puts = [put for put in batch.puts if put.row.key_id not in dead]
            columns = [found_by(p.row.grain, bool(p.row.key_id), from_hub=False) for p in puts]
            named = (labels(c, bool(p.row.key_id)) for p, c in zip(puts, columns, strict=True))
            hub.catalogue.add_labels(share.id, set().union(*named))
        boards = {piece.sealed.device for piece in pieces}
        with share.transaction(hub.catalogue.gateways_of(boards)):
            first = batch.links[0] if batch.links else None
            if first and share.has_entry(first.entry.seq, first.hash):
                return None
            forked = first is not None and share.has_sibling(first)
            share.progress.forks += forked
            share.append(batch.links)
            share.excuse([*batch.gone, *(p.origin for p in batch.puts if p.row.key_id in dead)])
            segments, grains = SegmentIntake(share), GrainIntake(share)
            withdrawals = [link for link in batch.links if link.entry.kind == WITHDRAWAL]
            for link in withdrawals:
                if link.entry.subject.startswith("readings "):
                    segments.withdraw(*link.entry.subject.split()[1:])
            grains.withdraw(batch.withdrawn)
            if withdrawals:  # news for the gateways whose readings have yielded to these
                share.record_erased(share.id, [Erased(withdrawals[-1].hash, "", WITHDRAWAL, None)])
            readings = segments.take(pieces, hub.catalogue.gateways_of(boards))
            grains.erase(batch.erased)  # first: each put is of a row that is still there
            grains.put(puts, columns)
            segments.renew_seals()
            audited = {k.origin: k.entry.detail for k in batch.links if k.entry.kind in CHANGES}
            grains.change(batch.states, {origin: d for origin, d in audited.items() if origin})
            if batch.journal:
                share.progress.journal_id, share.progress.journal_digest = batch.journal
        return Taken(readings, len(puts), len(batch.states), len(batch.erased), forked)

    def recount(self) -> None:
        """After a withdrawal: this gateway's readings that had yielded to what has gone count
        again. Whoever withdrew cannot see to that, since it may not write in this share."""
        share, database = self._share, self._hub.database
        sql = f"SELECT id FROM {share.schema}.segments WHERE cardinality(hidden) > 0"
        hiding = database.all(sql)
        sql = f"SELECT address, time_ms, device FROM {share.schema}.grains WHERE doubled"
        doubled = [Trace(*row) for row in database.all(sql)]
        if not (hiding or doubled):
            return
        gateways = self._hub.catalogue.sharing_boots(share.id)
        for (segment_id,) in hiding:
            with share.transaction(gateways):
                SegmentIntake(share).recount(segment_id, gateways)
        if doubled:
            with share.transaction(gateways):
                GrainIntake(share).recount(doubled)

    def destroy_keys(self, key_ids: set[str]) -> int:
        """With all that they encrypted, which a restored gateway may no longer know of."""
        share = self._share
        with share.transaction():
            erased = GrainIntake(share).remove(share.schema, "key_id", key_ids, "erase")
            share.record_erased(share.id, erased)
            for key_id in key_ids:
                self._hub.vault.destroy(key_id)
        return len(erased)

    def _pieces(self, batch: Batch) -> list[Piece]:
        """A damaged segment is passed over, so that it holds up no other. `verify` names it."""
        pieces = []
        for seal, sealed in batch.segments:
            try:
                parts = [Piece(self._share.id, 0, 0, seal, set(), one) for one in by_boot(sealed)]
                for piece in parts:
                    piece.amended = piece.sealed is not sealed
                    piece.prepare()
            except DamagedError as error:
                _log.warning("not sent: %s", error)
                continue
            for piece in parts:
                piece.shape_id = self._hub.catalogue.shape_id(piece.gateway, sealed)
            pieces += parts
        return pieces

    def _deposit_keys(self, batch: Batch) -> set[str]:
        """Returns those that were destroyed on the hub."""
        if not batch.keys:
            return set()
        vault = self._hub.vault
        vault.deposit(self._share.id, batch.keys)
        return {key_id for key_id in batch.keys if vault.key(key_id) is None}


def _note_stays(database: HubDatabase, pieces: list[Piece]) -> None:
    """Of one gateway's segments."""
    if not pieces:
        return
    sensors = (sensor_of(None, shape_of(sample)) for sample in {p.sealed.sample for p in pieces})
    note_robot(database, pieces[0].gateway, (), sensors)
    spans: dict[tuple[int, int, str], list[int]] = defaultdict(list)
    for piece in pieces:
        placing = json.dumps(stamp_placing(parse_stamp(piece.sealed.stamp)))
        spans[piece.gateway, piece.shape_id, placing] += piece.extent[2:]
    database.run_many(
        "INSERT INTO stays VALUES ($1, $2, $4, $3, $5, $6) ON CONFLICT (gateway, shape, digest)"
        " DO UPDATE SET first_ms = least(stays.first_ms, $5),"
        " last_ms = greatest(stays.last_ms, $6)",
        [
            (*key, sha256(key[2].encode()).digest(), min(times), max(times))
            for key, times in sorted(spans.items())
        ],
    )
