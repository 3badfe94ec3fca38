"""The fleet's whole grains, each once. What is written here goes into the hub's own share."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from ...oms.grain import Grain
from ..grains import DERIVES, Grains, Row, State, fingerprint
from ..replica.batch import Put, StoredState
from .copies import COPY, Copy
from .grain_intake import GrainIntake
from .grain_rows import found_by, labels
from .migration import HUB

if TYPE_CHECKING:
    from .folder import HubFolder

_ADDRESS = 2  # its place in `COPY`


class HubGrains(Grains):
    def __init__(self, hub: "HubFolder") -> None:
        self._hub = hub
        self._database = hub.database
        self._vault = hub.vault

    def count(self) -> int:
        return int(self._database.one("SELECT count(DISTINCT address) FROM grains"))

    def copies(self, address: str) -> list[Copy]:
        sql = f"SELECT {COPY} FROM grains WHERE address = $1 ORDER BY id"
        rows = self._database.all(sql, (bytes.fromhex(address),))
        return list(filter(None, map(self._hub.copies.opened, rows)))

    def find(self, address: str) -> Row | None:
        copies = self.copies(address)
        return self._hub.copies.merged(copies) if copies else None

    def select(self, where: str, *values: object) -> Iterator[Row]:
        """The grains of which any copy matches. `where` marks its values with ?, as in SQLite."""
        places = count(1)
        sql = (
            f"SELECT address FROM grains WHERE {re.sub('[?]', lambda _: f'${next(places)}', where)}"
        )
        for (address,) in dict.fromkeys(self._database.all(sql, values)):
            if row := self.find(address.hex()):
                yield row

    def merging(self, rows: Iterator[Any]) -> Iterator[Row]:
        """From rows that start with the columns of `COPY`, and have a grain's copies together."""
        for _, group in groupby(rows, itemgetter(_ADDRESS)):
            if copies := list(filter(None, map(self._hub.copies.opened, group))):
                yield self._hub.copies.merged(copies)

    def private(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        for columns in self._database.each(f"SELECT {COPY} FROM grains WHERE key_id IS NOT NULL"):
            if (copy := self._hub.copies.opened(columns)) and copy.row.key_id:
                yield copy.row.key_id, copy.row.grain.fields

    def linking_to(self, address: str, kind: int) -> list[Row]:
        column = "derives" if kind == DERIVES else "cites"
        return list(self.select(f"{column} @> ? ORDER BY id", [bytes.fromhex(address)]))

    def is_cited(self, address: str) -> bool:
        sql = "SELECT 1 FROM grains WHERE derives @> $1 OR cites @> $1 LIMIT 1"
        return bool(self._database.one(sql, ([bytes.fromhex(address)],)))

    def superseded_by(self, address: str) -> list[Row]:
        """Each rival in a conflict has the grain before it in its history."""
        return [row for row in super().superseded_by(address) if row.state.system_valid_to]

    def insert(self, grain: Grain, key_id: str | None, stored_ms: int) -> Row:
        hub = self._hub
        row = Row(0, key_id, stored_ms, grain, State())
        blob = self._vault.seal(key_id, grain.data) if key_id else grain.data
        subject = f"grain {hub.audit.next_seq()}"
        origin = hub.audit.record("put", subject, fingerprint(stored_ms, key_id, blob))
        columns = found_by(grain, key_id is not None, from_hub=True)
        hub.catalogue.add_labels(HUB, labels(columns, key_id is not None))
        (row_id,) = GrainIntake(hub.audit.share).put([Put(origin, subject, row, blob)], [columns])
        return row._replace(id=row_id)

    def insert_many(self, grains: Sequence[Grain], key_id: str | None, stored_ms: int) -> range:
        ids = [self.insert(grain, key_id, stored_ms).id for grain in grains]
        return range(ids[0], ids[-1] + 1) if ids else range(0)

    def change(self, row: Row, kind: str, **changes: Any) -> None:
        hub, digest = self._hub, bytes.fromhex(row.grain.address)
        sql = "SELECT origin, audited_as, key_id FROM grains WHERE gateway = $1 AND address = $2"
        if not self._database.all(sql, (HUB, digest)):
            self.insert(row.grain, row.key_id, row.stored_ms)
        origin, subject, key_id = self._database.all(sql, (HUB, digest))[0]
        state = row.state._replace(**changes)
        known = {k: v for k, v in state._asdict().items() if v != State._field_defaults[k]}
        data = json.dumps(known).encode()
        stored = StoredState(
            self._vault.seal(key_id, data) if key_id else data,
            bytes.fromhex(state.superseded_by) if state.superseded_by else None,
            state.system_valid_to,
            int(state.is_source),
        )
        hub.audit.record(kind, subject, audited := fingerprint(*stored), origin)
        GrainIntake(hub.audit.share).change({origin: stored}, {origin: audited})

    def remove(self, row_id: int, kind: str) -> None:
        """Every gateway's copy. Each gateway removes its own at its next pass."""
        hub = self._hub
        address = self._database.one("SELECT address FROM grains WHERE id = $1", (row_id,))
        sql = "SELECT DISTINCT gateway FROM grains WHERE address = $1"
        for (holder,) in self._database.all(sql, (address,)):
            share = hub.audit.share
            erased = GrainIntake(share).remove(f"grainwire_{holder}", "address", [address], kind)
            for one in erased:
                own = holder == HUB
                subject = one.subject if own else f"{one.subject} of gateway {holder}"
                hub.audit.record(kind, subject, "", one.origin if own else None)
            share.record_erased(holder, erased)
