"""Checking a hub: each gateway's chain, and that its share holds just what the chain says."""

import json
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, Protocol

from ...oms.did import public_keys, verifies
from ...oms.errors import GrainwireError
from ...oms.upgrade import parse_stamp
from ..damage import UNREADABLE
from ..devices import COLUMNS, Device
from ..filter import EXACT
from ..grains import UNCHANGED, fingerprint
from ..readings.segment import seal_digest
from ..replication import CHANGES, ERASURES
from . import addresses
from .administration import Member, Members
from .audit import chain_faults
from .catalogue import shape_columns
from .connection import HUB, HubDatabase
from .copies import COPY, opened_copy
from .grain_rows import FIRST_FILTERS, FOUND_BY, found_by, labels
from .grains import HubGrains
from .keys import HubVault, statement
from .memory.filing import memory_faults
from .readings import HubSegments
from .segment_rows import DERIVED, PIECE, Piece, signed_form

_PLAIN = [name for name in FOUND_BY if name not in ("words", "reading")]


class Checked(Protocol):
    """The parts of a hub that are held against each other."""

    database: HubDatabase
    members: Members
    vault: HubVault
    segments: HubSegments
    grains: HubGrains


def faults(hub: Checked, checked: Callable[[int], None], did: str | None) -> Iterator[str]:
    """With a `did`, only the gateway that has that key."""
    with hub.database.snapshot():
        # Partitions often have no statistics, and then a nested loop looks cheap.
        hub.database.run("SET LOCAL enable_nestloop = off")
        members = hub.members.all()
        if did is not None and did not in (member.did for member in members):
            raise GrainwireError(f"no gateway of this hub has the DID {did}")
        for member in members:
            if member.did and did in (None, member.did):
                check = _Check(hub, member, members[HUB])
                yield from (f"{member.name}: {fault}" for fault in check.faults(checked))


class _Check:
    def __init__(self, hub: Checked, member: Member, own: Member) -> None:
        self._hub = hub
        self._database = hub.database
        self._member = member
        self._id = member.id
        self._keys = {one.id: public_keys(one.did or "", {})[0] for one in (member, own)}

    def faults(self, checked: Callable[[int], None]) -> Iterator[str]:
        yield from chain_faults(self._database, self._id, self._keys[self._id])
        yield from self._catalogue()
        yield from self._segments(checked)
        yield from self._grains()
        yield from self._missing()
        yield from memory_faults(self._database, self._id)

    def _vouched(self, by: int, signature: bytes | None, *said: Any) -> bool:
        return signature is not None and verifies(self._keys[by], signature, statement(*said))

    def _catalogue(self) -> Iterator[str]:
        sql = "SELECT id, sample, observer_id, observer_type, subject, unit, channels, EXISTS"
        sql += " (SELECT FROM devices d WHERE d.id = device AND d.gateway = $1) FROM shapes"
        for row_id, sample, *columns, has_device in self._database.each(
            f"{sql} WHERE gateway = $1", (self._id,)
        ):
            try:
                if not has_device or tuple(columns) != shape_columns(sample):
                    raise ValueError("it is filed under another sensor, or under no device")
            except UNREADABLE as error:
                yield f"shape {row_id} is damaged: {error}"

    def _segments(self, checked: Callable[[int], None]) -> Iterator[str]:
        sql = f"SELECT {', '.join(COLUMNS)} FROM devices WHERE gateway = $1"
        names = {row[0]: Device.of(row).names for row in self._database.all(sql, (self._id,))}
        sums: dict[int, int] = {}
        addresses.checksums(addresses.findable_entries(self._database, self._id), sums)
        for row in self._database.each(
            f"SELECT {PIECE}, s.signature, a.detail, h.device, s.{', s.'.join(DERIVED)}"
            " FROM segments s LEFT JOIN shapes h ON h.id = s.shape AND h.gateway = $1"
            " LEFT JOIN audit a ON a.gateway = $1 AND a.hash = s.seal AND a.kind = 'seal'"
            " WHERE s.gateway = $1",
            (self._id,),
        ):
            piece, (signature, digest, device, *derived) = Piece.of(row), row[12:]
            try:
                self._check_piece(piece, signature, digest)
                if parse_stamp(piece.sealed.stamp).device not in names.get(device, ()):
                    raise ValueError("it is filed under another device")
                if tuple(derived) != piece.derived(packed=False):
                    raise ValueError("its count, range or columns do not match its readings")
                if piece.seal and not self._is_indexed(piece, sums, signature is not None):
                    raise ValueError("the address index does not match its readings")
            except UNREADABLE as error:
                yield f"segment {piece.id} (readings {derived[1]} to {derived[2]}): {error}"
            checked(derived[list(DERIVED).index("count")])
        sql = "SELECT min(id) FROM segments WHERE gateway = $1 AND count > 0"
        sql += " GROUP BY coalesce(seal, signature), boot HAVING count(*) > 1"
        for (row_id,) in self._database.each(sql, (self._id,)):
            yield f"segment {row_id} is here twice"

    def _check_piece(self, piece: Piece, signature: bytes | None, digest: str | None) -> None:
        as_sealed = digest == seal_digest(piece.sealed) and not piece.hidden
        if not (as_sealed or self._vouched(self._id, signature, "segment", *signed_form(piece))):
            raise ValueError("it does not match its seal")
        _, _, shape, stamp, segment = piece.stored(piece.segment)
        if stamp is None or not piece.may_be_from(self._member.did):
            raise ValueError("its readings name another gateway as their author")
        if segment.address_prefixes(shape, stamp) != piece.sealed.prefixes:
            raise ValueError("ERR_INTEGRITY: a grain no longer has the address that it came with")

    def _is_indexed(self, piece: Piece, sums: dict[int, int], amended: bool) -> bool:
        """One that has lost readings since keeps their entries."""
        own: dict[int, int] = {}
        addresses.checksums([addresses.entries_of(piece.id, piece.sealed.prefixes)], own)
        found = sums.get(piece.id, 0)
        return found >= own[piece.id] if amended else found == own[piece.id]

    def _grains(self) -> Iterator[str]:
        sql = "SELECT label FROM labels WHERE gateway = $1"
        labelled = {label for (label,) in self._database.all(sql, (self._id,))}
        for row in self._database.each(
            f"SELECT g.{COPY.replace(', ', ', g.')}, g.successor, g.ended_ms, g.is_source,"
            " g.origin, g.signature, a.detail, c.detail, c.kind, g.doubled, g.time_ms,"
            f" g.{', g.'.join(_PLAIN)}, g.words::text, g.reading FROM grains g"
            " LEFT JOIN audit a ON a.gateway = $1 AND a.hash = g.origin AND a.kind = 'put'"
            " LEFT JOIN (SELECT DISTINCT ON (origin) origin, kind, detail FROM audit"
            " WHERE gateway = $1 AND kind = ANY ($2) ORDER BY origin, number DESC) c"
            " ON c.origin = g.origin WHERE g.gateway = $1",
            (self._id, [*CHANGES, *ERASURES]),
        ):
            _, _, address, key_id, stored_ms, blob = row[:6]
            state, (origin, signature, put, changed, last) = fingerprint(*row[6:10]), row[10:15]
            if put != fingerprint(stored_ms, key_id, blob):
                yield f"grain {address.hex()} is not what the audit chain recorded"
            elif last in ERASURES:
                yield f"grain {address.hex()} was erased, and is still here"
            elif state != (changed or UNCHANGED) and not self._vouched(
                self._id, signature, "state", origin, state
            ):
                yield f"the state of grain {address.hex()} is not what the audit chain recorded"
            elif fault := self._grain_fault(row[:7], row[15:], labelled):
                yield f"grain {address.hex()} {fault}"

    def _grain_fault(self, columns: Any, indexes: Any, labelled: set[str]) -> str | None:
        hub, key_id = self._hub, columns[3]
        if key_id and hub.vault.key(key_id) is None:  # erased, or not for this role to read
            return None
        if (copy := opened_copy(hub.vault, columns)) is None:
            return "does not have the address that it claims"
        grain = copy.row.grain
        expected = found_by(grain, key_id is not None, from_hub=self._id == HUB)
        doubled, time_ms, *plain, words, reading = indexes
        expected["filters"] = filled = plain[_PLAIN.index("filters")]
        expected |= dict.fromkeys(EXACT[max(filled or 0, FIRST_FILTERS) :])
        if (
            time_ms not in (grain.time_ms, grain.created_ms)  # as earlier releases filed it
            or plain != [expected[name] for name in _PLAIN]
            or _lexemes(words) != _lexemes(expected["words"])
            or reading != (expected["reading"] and json.loads(expected["reading"]))
            or not labels(expected, key_id is not None) <= labelled
            or (doubled and not self._is_counted_elsewhere(bytes.fromhex(grain.address)))
        ):
            return "does not match its indexes"
        credible = hub.grains.credible(grain.address) if columns[6] else [copy]
        if copy.row.state not in (other.row.state for other in credible):
            return "was changed here in a way that its policy does not allow"
        return None

    def _is_counted_elsewhere(self, address: bytes) -> bool:
        """Or was, until its own gateway took it out of its segment."""
        sql = "SELECT 1 FROM {} WHERE address = $1 AND gateway <> $2"
        either = f"{sql.format('grains')} UNION {sql.format('absences')}"
        return bool(
            self._hub.segments.reading(address) or self._database.one(either, (address, self._id))
        )

    def _missing(self) -> Iterator[str]:
        """What the chain names must be here, unless the gateway or the hub has signed it away."""
        for kind, table, column in (("seal", "segments", "seal"), ("put", "grains", "origin")):
            rows = self._database.each(
                "SELECT a.subject, a.hash, b.gateway, b.kind, b.signature FROM audit a"
                " LEFT JOIN absences b ON b.gateway IN ($1, $3) AND b.entry = a.hash"
                f" WHERE a.gateway = $1 AND a.kind = $2 AND NOT EXISTS (SELECT FROM {table}"
                f" WHERE gateway = $1 AND {column} = a.hash) ORDER BY a.number",
                (self._id, kind, HUB),
            )
            for (subject, digest), words in groupby(rows, itemgetter(0, 1)):
                if not any(self._vouched(by, s, "absent", digest, why) for *_, by, why, s in words):
                    yield f"{subject} is missing, and nobody has signed for its removal"


def _lexemes(vector: str | None) -> set[str]:
    return {part.partition(":")[0] for part in (vector or "").split()}
