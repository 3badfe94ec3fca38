"""Writing whole grains into a share: puts, changes of state and erasures, in the chain's order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..grains import StoredState, fingerprint
from ..replication import Erased, Put, Trace
from .grain_rows import FOUND_BY
from .memory import filing
from .segment_intake import SegmentIntake, spoken_for
from .share import Share

_STATE = ", ".join(StoredState._fields)
_COLUMNS = (
    *("gateway", "id", "change", "origin", "audited_as", "address", "time_ms", "stored_ms"),
    *("key_id", "blob", "is_source", "doubled", *FOUND_BY),
)
_ID_BITS = 40  # below the gateway's number


class GrainIntake:
    """Inside the share's transaction."""

    def __init__(self, share: Share) -> None:
        self._share = share
        self._database = share.database
        self._table = f"{share.schema}.grains"

    def put(self, puts: Sequence[Put], found_by: Sequence[Mapping[str, Any]]) -> list[int]:
        """Returns the ids of the new rows."""
        share = self._share
        traces = [
            Trace(bytes.fromhex(put.row.grain.address), put.row.grain.time_ms, columns["device"])
            for put, columns in zip(puts, found_by, strict=True)
        ]
        doubled = SegmentIntake(share).take_out(traces)
        rows: list[tuple[Any, ...]] = []
        for put, trace, columns in zip(puts, traces, found_by, strict=True):
            change = share.next_change()
            names = (share.id, share.id << _ID_BITS | change, change, put.origin, put.subject)
            held = (trace.address, trace.time_ms, put.row.stored_ms, put.row.key_id, put.blob)
            rows.append((*names, *held, 0, trace.address in doubled, *columns.values()))
        share.make_periods("grains", (trace.time_ms for trace in traces))
        self._database.copy(self._table, _COLUMNS, rows)
        if rows:  # what is put again after its removal is wanted after all
            sql = f"UPDATE {share.schema}.absences SET address = NULL, device = NULL"
            self._database.run(f"{sql} WHERE address = ANY ($1)", ([t.address for t in traces],))
        ids = [row[1] for row in rows]
        filing.file(self._database, share.id, ids, puts)
        return ids

    def change(
        self, states: Mapping[bytes, StoredState | None], audited: Mapping[bytes, str]
    ) -> None:
        """`audited` has the fingerprint of the last state that the hub's chain knows for each."""
        if not states:
            return
        sql = f"SELECT origin, id, {_STATE} FROM {self._table} WHERE origin = ANY ($1) ORDER BY id"
        rows = {
            origin: (row_id, StoredState(*state))
            for origin, row_id, *state in self._database.all(sql, (list(states),))
        }
        updates = []
        for origin, (row_id, old) in rows.items():
            new = states[origin] or old
            if old.successor not in (None, new.successor):
                # A restored copy of the gateway knows nothing of that successor. Both stand.
                updates.append((row_id, origin, old))
                row_id = self._duplicate(row_id)
            updates.append((row_id, origin, new))
        over = (row_id for row_id, _, new in updates if new.ended_ms is not None or new.is_source)
        filing.forget(self._database, self._share.schema, over)
        self._database.run_many(
            f"UPDATE {self._table} SET state = $4, successor = $5, ended_ms = $6, is_source = $7,"
            " change = $2, signature = $3 WHERE id = $1 AND origin = $8",
            (
                (
                    row_id,
                    self._share.next_change(),
                    self._vouch(origin, state, audited),
                    *state,
                    origin,
                )
                for row_id, origin, state in updates
            ),
        )

    def erase(self, erased: Sequence[Erased]) -> None:
        """With every other copy that this gateway has sent, as before a restore."""
        if not erased:
            return
        kinds = {one.origin: one.kind for one in erased}
        sql = f"SELECT address FROM {self._table} WHERE origin = ANY ($1)"
        addresses = [address for (address,) in self._database.all(sql, (list(kinds),))]
        addresses += [one.trace.address for one in erased if one.trace]
        removed = self.remove(self._share.schema, "address", addresses, "erase")
        found = {one.origin: one._replace(kind=kinds.get(one.origin, one.kind)) for one in removed}
        everything = list(({one.origin: one for one in erased} | found).values())
        SegmentIntake(self._share).take_out(one.trace for one in everything if one.trace)
        self._share.record_erased(self._share.id, everything)

    def withdraw(self, origins: Sequence[bytes]) -> None:
        """No other gateway follows this, as it would an erasure."""
        if origins:
            removed = self.remove(self._share.schema, "origin", origins, "")
            self._share.excuse(one.origin for one in removed)

    def recount(self, traces: Sequence[Trace]) -> None:
        """Let those of these doubled readings count that no other counts, and nobody has erased."""
        digests = [trace.address for trace in traces]
        elsewhere = SegmentIntake(self._share).take_out(traces)
        elsewhere |= {
            a for (a,) in self._database.all(spoken_for("address = ANY ($1)"), (digests,))
        }
        sql = f"UPDATE {self._table} SET doubled = false WHERE address = ANY ($1)"
        self._database.run(sql, (list(set(digests) - elsewhere),))

    def remove(self, schema: str, column: str, values: Iterable[object], kind: str) -> list[Erased]:
        """Of a private grain, not even the address is kept."""
        rows = self._database.all(
            f"DELETE FROM {schema}.grains WHERE {column} = ANY ($1)"
            " RETURNING id, origin, audited_as, key_id, address, time_ms, device",
            (list(values),),
        )
        filing.forget(self._database, schema, (row[0] for row in rows))
        return [
            Erased(origin, subject, kind, None if key_id else Trace(*trace))
            for _, origin, subject, key_id, *trace in rows
        ]

    def _vouch(
        self, origin: bytes, state: StoredState, audited: Mapping[bytes, str]
    ) -> bytes | None:
        digest = fingerprint(*state)
        return None if digest == audited[origin] else self._share.vouch("state", origin, digest)

    def _duplicate(self, row_id: int) -> int:
        new_id = self._share.id << _ID_BITS | self._share.next_change()
        copied = ", ".join("$2" if name == "id" else name for name in _COLUMNS)
        sql = f"INSERT INTO {self._table} ({', '.join(_COLUMNS)}) SELECT {copied}"
        self._database.run(f"{sql} FROM {self._table} WHERE id = $1", (row_id, new_id))
        return new_id
