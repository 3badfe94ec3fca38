"""Queries over the whole fleet."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..filter import Filter
from ..finding import Finding
from ..grains import Row
from .copies import COPY
from .grain_rows import PRIVATE, indexable, search_for
from .views.names import AT, DeviceNames, without_gateway

if TYPE_CHECKING:
    from .folder import HubFolder

_NEVER = 2**62
_ORDERS = {
    "id": "first",
    "address": "address",
    "time_ms, id": "time_ms, first",
    "time_ms DESC, id DESC": "time_ms DESC, first DESC",
}


def _bounded(time_ms: int) -> int:
    return max(-_NEVER, min(time_ms, _NEVER))


class HubFinding(Finding):
    """SQL settles the grains whose copies agree. The few others are opened and judged."""

    def __init__(self, hub: "HubFolder") -> None:
        super().__init__(hub)
        self._hub = hub

    def rows(self, wanted: Filter, order: str, only: str = "1") -> Iterator[Row]:
        copies, values = self._copies(wanted, "true" if only == "1" else only)
        sql = f"SELECT {COPY} FROM {copies} ORDER BY {_ORDERS[order]}"
        return self._judged(wanted, sql, values)

    def count(self, wanted: Filter) -> int:
        copies, values = self._copies(wanted, "true")
        sql = (
            f"SELECT count(*) FILTER (WHERE plain AND id = first), bool_or(NOT plain) FROM {copies}"
        )
        ((total, others),) = self._hub.database.all(sql, values)
        if others:
            sql = f"SELECT {COPY} FROM {copies} AND NOT plain ORDER BY first"
            total += sum(1 for _ in self._judged(wanted, sql, values))
        return int(total) + self._hub.lookup.count(wanted)

    def _best(self, words: list[str], wanted: Filter, end: int) -> tuple[list[Row], int]:
        copies, values = self._copies(wanted, "true", search_for(words))
        sql = f"SELECT address, plain FROM {copies} AND id = first"
        found = self._hub.database.all(f"{sql} ORDER BY ts_rank(words, $1, 1) DESC, first", values)
        rows, total = [], 0
        for address, plain in found:
            row = self._hub.grains.find(address.hex()) if total < end or not plain else None
            if plain or (row and self._stands(row, wanted)):
                rows += [row] if row and total < end else []
                total += 1
        return rows, total

    def _judged(self, wanted: Filter, sql: str, values: list[Any]) -> Iterator[Row]:
        wanted = without_gateway(wanted)
        for row in self._hub.grains.merging(self._hub.database.each(sql, values)):
            if self._stands(row, wanted) and wanted.matches(row.grain.fields):
                yield row

    def _stands(self, row: Row, wanted: Filter) -> bool:
        ended, moment = row.state.system_valid_to, _moment(wanted)
        return wanted.superseded or ended is None or ended > moment

    def _copies(self, wanted: Filter, only: str, search: str = "") -> tuple[str, list[Any]]:
        """All copies of the grains that may match, with the id of each grain's first."""
        values: list[Any] = [search] if search else []

        def mark(value: object) -> str:
            values.append(value)
            return f"${len(values)}"

        exact = {name: indexable(text) for name, text in without_gateway(wanted).exact().items()}
        tests = ["words @@ $1::tsquery"] if search else []
        if wanted.device and AT in wanted.device:
            shares = DeviceNames(self._hub.database, wanted.device).gateways(wanted.device)
            tests.append(f"gateway = ANY ({mark(shares)}::int[])")
            tests += [] if "device" in exact else ["device IS NULL"]
        tests += [f"type = {mark(exact.pop('type'))}"] if "type" in exact else []
        times = {"time_ms >=": wanted.since_ms, "time_ms <": wanted.until_ms}
        times["stored_ms <="] = wanted.as_of_ms
        tests += [f"{t} {mark(_bounded(ms))}::bigint" for t, ms in times.items() if ms is not None]
        public = [f"{name} = {mark(text)}" for name, text in exact.items()]
        public += [f"tags @> {mark([*map(indexable, wanted.tags)])}::text[]"] if wanted.tags else []
        public += ["false"] if wanted.user_id is not None else []
        tests += [f"(key_id IS NOT NULL OR {' AND '.join(public)})"] if public else []
        if label := next(
            (f"{n} {exact[n]}" for n in ("device", "observer_id") if n in exact), None
        ):
            sql = "SELECT DISTINCT gateway FROM labels WHERE label IN ($1, $2)"
            shares = [gateway for (gateway,) in self._hub.database.all(sql, (label, PRIVATE))]
            tests.append(f"gateway = ANY ({mark(shares)}::int[])")
        ended = "false"
        if not wanted.superseded:
            ended = f"coalesce(ended_ms <= {mark(_moment(wanted))}::bigint, false)"
        return (
            f"(SELECT {COPY}, time_ms, words, min(id) OVER same AS first,"
            f" bool_and(key_id IS NULL AND NOT {ended}) OVER same AS plain,"
            f" bool_or(is_source = 0 AND NOT doubled AND NOT {ended}) OVER same"
            f" AND bool_or({only}) OVER same AS listed FROM grains"
            f" WHERE {' AND '.join(tests) or 'true'}"
            " WINDOW same AS (PARTITION BY time_ms, address)) copies WHERE listed"
        ), values


def _moment(wanted: Filter) -> int:
    return _NEVER if wanted.as_of_ms is None else _bounded(wanted.as_of_ms)
