"""The fleet's whole grains, each once. What is written here goes into the hub's own share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...oms.grain import Grain
from ..filter import EXACT, Filter
from ..grains import (
    DERIVES,
    POLICY_MARKS,
    Grains,
    Only,
    Row,
    RowOrder,
    State,
    address_range,
    fingerprint,
    stored_state,
)
from ..guard import Guard
from ..readings.merging import Readings
from ..replication import Put
from ..settings import Settings
from ..vault import Vault
from ..words import POORLY_INDEXED
from .audit import HubAudit
from .catalogue import Catalogue
from .connection import HUB, HubDatabase
from .copies import COPY, Copies, Copy, opened_copy
from .grain_intake import GrainIntake
from .grain_rows import FIRST_FILTERS, PRIVATE, found_by, indexable, labels, search_for
from .names import AT, DeviceNames, without_gateway

_ADDRESS = 2  # its place in `COPY`
_POORLY_INDEXED = f"words::text ~ '[{POORLY_INDEXED}]'"
_NEVER = 2**62
_ORDERS = {
    "arrival": "first",
    "address": "address",
    "oldest": "time_ms, first",
    "newest": "time_ms DESC, first DESC",
}
_ONLY = {None: "true", "private": "key_id IS NOT NULL", "changed": "state IS NOT NULL"}


class HubGrains(Grains):
    def __init__(
        self,
        database: HubDatabase,
        audit: HubAudit,
        vault: Vault,
        readings: Readings,
        settings: Settings,
    ) -> None:
        self._database = database
        self._audit = audit
        self._vault = vault
        self._merger = Copies(Guard(self, readings, settings))

    def count(self) -> int:
        return int(self._database.one("SELECT count(DISTINCT address) FROM grains"))

    def copies(self, address: str) -> list[Copy]:
        sql = f"SELECT {COPY} FROM grains WHERE address = $1 ORDER BY id"
        rows = self._database.all(sql, (bytes.fromhex(address),))
        return self._opened(rows)

    def find(self, address: str) -> Row | None:
        copies = self.copies(address)
        return self._merger.merged(copies) if copies else None

    def credible(self, address: str) -> list[Copy]:
        """The copies whose states the grain's policies allow."""
        copies = self.copies(address)
        states = self._merger.credible([copy.row for copy in copies]) if copies else []
        return [copy for copy in copies if copy.row.state in states]

    def starting_with(self, prefix: str, limit: int) -> list[Row]:
        where = "address BETWEEN $1 AND $2 GROUP BY address LIMIT $3"
        return list(self._having(where, *address_range(prefix), limit))

    def under_key(self, key_id: str) -> list[Row]:
        return list(self._having("key_id = $1", key_id))

    def protected_facts(self) -> list[Row]:
        marks = (f"position(${n + 1}::bytea IN blob) > 0" for n in range(len(POLICY_MARKS)))
        where = f"type = 'fact' AND (key_id IS NOT NULL OR {' OR '.join(marks)})"
        return list(self._having(where, *POLICY_MARKS))

    def checkpoints(self) -> Iterator[Row]:
        return self._having("type = 'state' AND ended_ms IS NULL ORDER BY id DESC")

    def matching(self, wanted: Filter, order: RowOrder, only: Only = None) -> Iterator[Row]:
        copies, values = self._copies(wanted, _ONLY[only])
        return self._judged(
            wanted, f"SELECT {COPY} FROM {copies} ORDER BY {_ORDERS[order]}", values
        )

    def count_matching(self, wanted: Filter) -> int:
        """SQL settles the grains whose copies agree. The few others are opened and judged."""
        copies, values = self._copies(wanted, "true")
        sql = "SELECT count(*) FILTER (WHERE plain AND id = first), bool_or(NOT plain)"
        ((total, others),) = self._database.all(f"{sql} FROM {copies}", values)
        if others:
            sql = f"SELECT {COPY} FROM {copies} AND NOT plain ORDER BY first"
            total += sum(1 for _ in self._judged(wanted, sql, values))
        return int(total)

    def with_words(self, words: list[str], wanted: Filter, end: int) -> tuple[list[Row], int]:
        copies, values = self._copies(wanted, "true", search_for(words))
        sql = f"SELECT address, plain FROM {copies} AND id = first AND NOT {_POORLY_INDEXED}"
        found = self._database.all(f"{sql} ORDER BY ts_rank(words, $1, 1) DESC, first", values)
        rows, total = [], 0
        for address, plain in found:
            row = self.find(address.hex()) if total < end or not plain else None
            if plain or (row and _stands(row, without_gateway(wanted))):
                rows += [row] if row and total < end else []
                total += 1
        return rows, total

    def poorly_indexed(self, wanted: Filter, may_match: Callable[[str], bool]) -> Iterator[Row]:
        copies, values = self._copies(wanted, "true", having=_POORLY_INDEXED)
        sql = f"SELECT address, words::text FROM {copies} AND id = first ORDER BY first"
        found = [address for address, text in self._database.each(sql, values) if may_match(text)]
        rows = (self.find(address.hex()) for address in found)
        return (row for row in rows if row and _stands(row, without_gateway(wanted)))

    def linking_to(self, address: str, kind: int) -> list[Row]:
        column = "derives" if kind == DERIVES else "cites"
        return list(self._having(f"{column} @> $1 ORDER BY id", [bytes.fromhex(address)]))

    def is_cited(self, address: str) -> bool:
        sql = "SELECT 1 FROM grains WHERE derives @> $1 OR cites @> $1 LIMIT 1"
        return bool(self._database.one(sql, ([bytes.fromhex(address)],)))

    def superseded_by(self, address: str) -> list[Row]:
        """Each rival in a conflict has the grain before it in its history."""
        rows = self._having("successor = $1 ORDER BY id", bytes.fromhex(address))
        return [row for row in rows if row.state.system_valid_to]

    def insert(self, grain: Grain, key_id: str | None, stored_ms: int) -> Row:
        row = Row(0, key_id, stored_ms, grain, State())
        blob = self._vault.seal(key_id, grain.data)
        subject = f"grain {self._audit.next_seq()}"
        origin = self._audit.record("put", subject, fingerprint(stored_ms, key_id, blob))
        columns = found_by(grain, key_id is not None, from_hub=True)
        Catalogue(self._database).add_labels(HUB, labels(columns, key_id is not None))
        (row_id,) = GrainIntake(self._audit.share).put([Put(origin, subject, row, blob)], [columns])
        return row._replace(id=row_id)

    def change(self, row: Row, kind: str, **changes: Any) -> None:
        own = (HUB, bytes.fromhex(row.grain.address))
        sql = "SELECT origin, audited_as, key_id FROM grains WHERE gateway = $1 AND address = $2"
        if not (held := self._database.all(sql, own)):
            self.insert(row.grain, row.key_id, row.stored_ms)
            held = self._database.all(sql, own)
        origin, subject, key_id = held[0]
        stored = stored_state(self._vault, key_id, row.state._replace(**changes))
        self._audit.record(kind, subject, audited := fingerprint(*stored), origin)
        GrainIntake(self._audit.share).change({origin: stored}, {origin: audited})

    def remove(self, row_id: int, kind: str) -> None:
        """Every gateway's copy. Each gateway removes its own at its next pass."""
        address = self._database.one("SELECT address FROM grains WHERE id = $1", (row_id,))
        sql = "SELECT DISTINCT gateway FROM grains WHERE address = $1"
        for (holder,) in self._database.all(sql, (address,)):
            share = self._audit.share
            erased = GrainIntake(share).remove(f"grainwire_{holder}", "address", [address], kind)
            for one in erased:
                own = holder == HUB
                subject = one.subject if own else f"{one.subject} of gateway {holder}"
                self._audit.record(kind, subject, "", one.origin if own else None)
            share.record_erased(holder, erased)

    def _having(self, where: str, *values: object) -> Iterator[Row]:
        """The grains of which any copy matches."""
        rows = self._database.all(f"SELECT address FROM grains WHERE {where}", values)
        return filter(None, (self.find(address.hex()) for (address,) in dict.fromkeys(rows)))

    def _judged(self, wanted: Filter, sql: str, values: list[Any]) -> Iterator[Row]:
        """The query gives the columns of `COPY`, with a grain's copies together."""
        wanted = without_gateway(wanted)
        for _, group in groupby(self._database.each(sql, values), itemgetter(_ADDRESS)):
            copies = self._opened(group)
            if copies and _stands(row := self._merger.merged(copies), wanted):
                yield row

    def _opened(self, rows: Iterable[Sequence[Any]]) -> list[Copy]:
        return [copy for row in rows if (copy := opened_copy(self._vault, row))]

    def _copies(
        self, wanted: Filter, only: str, search: str = "", having: str = ""
    ) -> tuple[str, list[Any]]:
        """All copies of the grains that may match, with the id of each grain's first."""
        values: list[Any] = [search] if search else []

        def mark(value: object) -> str:
            values.append(value)
            return f"${len(values)}"

        exact = {name: indexable(text) for name, text in without_gateway(wanted).exact().items()}
        tests = ["words @@ $1::tsquery"] if search else []
        tests += [having] if having else []
        if wanted.device and AT in wanted.device:
            shares = DeviceNames(self._database, wanted.device).gateways(wanted.device)
            tests.append(f"gateway = ANY ({mark(shares)}::int[])")
            tests += [] if "device" in exact else ["device IS NULL"]
        tests += [f"type = {mark(exact.pop('type'))}"] if "type" in exact else []
        times = {"time_ms >=": wanted.since_ms, "time_ms <": wanted.until_ms}
        times["stored_ms <="] = wanted.as_of_ms
        tests += [f"{t} {mark(_bounded(ms))}::bigint" for t, ms in times.items() if ms is not None]
        # An older gateway's rows lack the later columns, so only opening them can tell.
        filled = f"coalesce(filters, {FIRST_FILTERS})"
        late = {name: EXACT.index(name) for name in exact if name in EXACT[FIRST_FILTERS:]}
        public = [f"{name} = {mark(text)}" for name, text in exact.items() if name not in late]
        public += [
            f"({name} = {mark(exact[name])} OR {filled} <= {at})" for name, at in late.items()
        ]
        sure = f"{filled} > {max(late.values())}" if late else "true"
        public += [f"tags @> {mark([*map(indexable, wanted.tags)])}::text[]"] if wanted.tags else []
        public += ["false"] if wanted.user_id is not None else []
        tests += [f"(key_id IS NOT NULL OR {' AND '.join(public)})"] if public else []
        if label := next(
            (f"{n} {exact[n]}" for n in ("device", "observer_id") if n in exact), None
        ):
            sql = "SELECT DISTINCT gateway FROM labels WHERE label IN ($1, $2)"
            shares = [gateway for (gateway,) in self._database.all(sql, (label, PRIVATE))]
            tests.append(f"gateway = ANY ({mark(shares)}::int[])")
        ended = "false"
        if not wanted.superseded:
            ended = f"coalesce(ended_ms <= {mark(_moment(wanted))}::bigint, false)"
        return (
            f"(SELECT {COPY}, time_ms, words, min(id) OVER same AS first,"
            f" bool_and(key_id IS NULL AND {sure} AND NOT {ended}) OVER same AS plain,"
            f" bool_or(is_source = 0 AND NOT doubled AND NOT {ended}) OVER same"
            f" AND bool_or({only}) OVER same AS listed FROM grains"
            f" WHERE {' AND '.join(tests) or 'true'}"
            " WINDOW same AS (PARTITION BY time_ms, address)) copies WHERE listed"
        ), values


def _bounded(time_ms: int) -> int:
    return max(-_NEVER, min(time_ms, _NEVER))


def _moment(wanted: Filter) -> int:
    return _NEVER if wanted.as_of_ms is None else _bounded(wanted.as_of_ms)


def _stands(row: Row, wanted: Filter) -> bool:
    ended = row.state.system_valid_to
    in_force = wanted.superseded or ended is None or ended > _moment(wanted)
    return in_force and wanted.matches(row.grain.fields)
