"""What boards declare, what they were asked to do, and what they wrote to their logs."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from .connection import LocalDatabase

KEPT_LINES = 1000  # a device
_KEPT_ORDERS = 200  # a device, of those that have ended. Their grains stay.


class Order(NamedTuple):
    id: str
    device: bytes
    kind: str
    name: str  # of the command, or `set` or `update`
    given: dict[str, Any]  # empty once it has ended, since only its grain can be erased
    call: str  # the addresses of its two grains
    outcome: str | None = None
    result: str | None = None


class LogLine(NamedTuple):
    name: str  # the same line may come twice
    time_ms: int
    kind: str
    text: str


class LocalBoards:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def states(self) -> dict[bytes, int]:
        """The checksums of the descriptions, as the boards' frames gave them."""
        return dict(self._database.all("SELECT device, state FROM declarations"))

    def description(self, device: bytes) -> dict[str, Any] | None:
        text = self._database.one(
            "SELECT description FROM declarations WHERE device = ?", (device,)
        )
        return None if text is None else dict(json.loads(text))

    def describe(self, device: bytes, state: int, description: dict[str, Any]) -> None:
        sql = "INSERT OR REPLACE INTO declarations VALUES (?, ?, ?)"
        with self._database.transaction():
            self._database.run(sql, (device, state, json.dumps(description)))

    def order(self, order_id: str) -> Order | None:
        return next(iter(self._orders("id = ?", order_id)), None)

    def last_order(self, device: bytes, kind: str) -> Order | None:
        newest = "device = ? AND kind = ? ORDER BY row DESC LIMIT 1"
        return next(iter(self._orders(newest, device, kind)), None)

    def open_orders(self) -> list[Order]:
        """Oldest first."""
        return self._orders("outcome IS NULL ORDER BY row")

    def drop_open_orders(self) -> None:
        """Commands and updates are left, since a gateway that starts ends those by itself."""
        self._database.run(
            "DELETE FROM orders WHERE outcome IS NULL AND kind NOT IN ('command', 'update')"
        )

    def add_order(self, order: Order) -> None:
        self._database.run(
            "INSERT INTO orders (id, device, kind, name, given, call) VALUES (?, ?, ?, ?, ?, ?)",
            (order.id, order.device, order.kind, order.name, json.dumps(order.given), order.call),
        )
        self._trim("orders", order.device, _KEPT_ORDERS, "outcome IS NOT NULL")

    def end_order(self, order_id: str, outcome: str, result: str) -> None:
        sql = "UPDATE orders SET given = NULL, outcome = ?, result = ? WHERE id = ?"
        self._database.run(sql, (outcome, result, order_id))

    def add_lines(self, device: bytes, lines: Sequence[LogLine]) -> None:
        with self._database.transaction():
            self._database.run_many(
                "INSERT OR IGNORE INTO log_lines (device, name, time_ms, kind, text)"
                " VALUES (?, ?, ?, ?, ?)",
                [(device, *line) for line in lines],
            )
            self._trim("log_lines", device, KEPT_LINES)

    def lines(self, device: bytes, after: int = 0) -> list[tuple[int, LogLine]]:
        """In the order in which they came, each with a number to go on `after`."""
        rows = self._database.all(
            "SELECT row, name, time_ms, kind, text FROM log_lines"
            " WHERE device = ? AND row > ? ORDER BY row",
            (device, after),
        )
        return [(row, LogLine(*line)) for row, *line in rows]

    def last_crash(self, device: bytes) -> LogLine | None:
        rows = self._database.all(
            "SELECT name, time_ms, kind, text FROM log_lines"
            " WHERE device = ? AND kind = 'crash' ORDER BY row DESC LIMIT 1",
            (device,),
        )
        return LogLine(*rows[0]) if rows else None

    def texts_starting(self, device: bytes, boot: str, start: str) -> list[str]:
        """Of the lines from one boot, whose id begins their names."""
        sql = "SELECT text FROM log_lines WHERE device = ? AND instr(name, ?) = 1"
        rows = self._database.all(f"{sql} AND instr(text, ?) = 1", (device, boot, start))
        return [text for (text,) in rows]

    def _orders(self, condition: str, *values: object) -> list[Order]:
        sql = f"SELECT {', '.join(Order._fields)} FROM orders WHERE {condition}"
        rows = self._database.all(sql, values)
        return [Order(*row)._replace(given=json.loads(row[4] or "{}")) for row in rows]

    def _trim(self, table: str, device: bytes, kept: int, condition: str = "1") -> None:
        self._database.run(
            f"DELETE FROM {table} WHERE device = ?1 AND {condition} AND row <= (SELECT row"
            f" FROM {table} WHERE device = ?1 ORDER BY row DESC LIMIT 1 OFFSET ?2)",
            (device, kept),
        )
