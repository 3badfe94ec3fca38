"""Writing the hub's small tables: what each gateway says of its devices, boots and sensors."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...oms.shape import shape_of
from ..devices import COLUMNS, Boot, Device
from ..readings.sensor import sensor_of
from ..replication import BootPage, Sealed
from .connection import HubDatabase
from .grain_rows import indexable
from .segment_rows import channels, shown

BOOT = (
    *("device", "id", "life", "next_seq", "quarantined", "lost", "last_ms", "clock"),
    *("uptime_ms", "seen_ms", "health", "first_sync", "last_sync"),
)
SHAPE = (
    "gateway",
    "device",
    "sample",
    "observer_id",
    "observer_type",
    "subject",
    "unit",
    "channels",
)


class Catalogue:
    """It remembers what it has written, so make a new one after a failure."""

    def __init__(self, database: HubDatabase) -> None:
        self._database = database
        self._shapes: dict[tuple[int, bytes, bytes], int] = {}
        self._marks: dict[int, Mapping[BootPage, int]] = {}
        # The hash of each row by its key, for a table, a gateway and perhaps a page.
        self._written: dict[tuple[str, int, BootPage | None], dict[tuple[Any, ...], int]] = {}

    def save_devices(self, gateway: int, devices: Iterable[Device]) -> None:
        self._save("devices", gateway, COLUMNS, 1, map(Device.row, devices))

    def changed_pages(self, gateway: int, marks: Mapping[BootPage, int]) -> Iterator[BootPage]:
        """Each is to be saved before the next. Its rows are remembered while it keeps changing."""
        known, self._marks[gateway] = self._marks.get(gateway, {}), marks
        for page, mark in marks.items():
            is_new, is_same = page not in known, mark == known.get(page)
            if not is_same:
                yield page
            if is_new or is_same:
                self._written.pop(("boots", gateway, page), None)

    def save_boots(
        self,
        gateway: int,
        page: BootPage,
        boots: Iterable[Boot],
        gaps: Mapping[int, Sequence[Sequence[int]]],
    ) -> None:
        """`gaps` has the first number and the size of each, by the boot's row."""
        rows = (
            (*(getattr(boot, name) for name in BOOT), json.dumps(gaps.get(boot.row, [])))
            for boot in boots
        )
        self._save("boots", gateway, (*BOOT, "gaps"), 3, rows, page)

    def save_report(
        self, gateway: int, documents: Mapping[str, Any], rejections: Mapping[str, int]
    ) -> None:
        row = (json.dumps(documents), json.dumps(rejections))
        self._save("reports", gateway, ("documents", "rejections"), 0, [row])

    def add_labels(self, gateway: int, labels: Iterable[str]) -> None:
        sql = "INSERT INTO labels VALUES ($1, $2) ON CONFLICT DO NOTHING"
        self._database.run_many(sql, [(label, gateway) for label in sorted(labels)])

    def shape_id(self, gateway: int, sealed: Sealed) -> int:
        key = (gateway, sealed.device, sealed.sample)
        find = "SELECT id FROM shapes WHERE gateway = $1 AND device = $2 AND sample = $3"
        if key not in self._shapes:
            self._shapes[key] = self._database.one(find, key) or (
                self._add_shape(*key) or self._database.one(find, key)
            )
            if valid := sensor_of(None, shape_of(sealed.sample)).valid:
                sql = "INSERT INTO declared_ranges VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
                self._database.run(sql, (gateway, self._shapes[key], str(valid)))
        return self._shapes[key]

    def gateways_of(self, devices: Iterable[bytes]) -> list[int]:
        """Those that have, or have had, any of these boards."""
        sql = "SELECT DISTINCT gateway FROM shapes WHERE device = ANY ($1)"
        return [gateway for (gateway,) in self._database.all(sql, (list(devices),))]

    def sharing_boots(self, gateway: int) -> list[int]:
        """Those that have heard or imported any boot that this one has."""
        sql = "SELECT DISTINCT gateway FROM boots"
        sql += " WHERE id IN (SELECT id FROM boots WHERE gateway = $1)"
        return [other for (other,) in self._database.all(sql, (gateway,))]

    def _add_shape(self, gateway: int, device: bytes, sample: bytes) -> int | None:
        added: int | None = self._database.one(
            f"INSERT INTO shapes ({', '.join(SHAPE)}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)"
            " ON CONFLICT DO NOTHING RETURNING id",
            (gateway, device, sample, *shape_columns(sample)),
        )
        return added

    def _save(
        self,
        table: str,
        gateway: int,
        columns: Sequence[str],
        key_size: int,
        rows: Iterable[tuple[Any, ...]],
        page: BootPage | None = None,
    ) -> None:
        """The first columns, with the gateway, name a row."""
        written = self._written.setdefault((table, gateway, page), {})
        named = {row[:key_size]: row for row in rows}
        changed = {key: row for key, row in named.items() if written.get(key) != hash(row)}
        rest = columns[key_size:]
        new, old = (", ".join(f"{t}.{name}" for name in rest) for t in ("excluded", table))
        marks = ", ".join(f"${place + 1}" for place in range(len(columns) + 1))
        self._database.run_many(
            f"INSERT INTO {table} (gateway, {', '.join(columns)}) VALUES ({marks})"
            f" ON CONFLICT ({', '.join(('gateway', *columns[:key_size]))})"
            f" DO UPDATE SET ({', '.join(rest)}) = ({new}) WHERE ({old}) IS DISTINCT FROM ({new})",
            ((gateway, *row) for _, row in sorted(changed.items())),
        )
        written |= {key: hash(row) for key, row in changed.items()}


def shape_columns(sample: bytes) -> tuple[Any, ...]:
    shape = shape_of(sample)
    texts = (shape.payload.get("s"), shape.payload.get("ctx", {}).get("unit"))
    return (
        *(indexable(shape.observer_id), indexable(shape.observer_type)),
        *(shown(text) if isinstance(text, str) else None for text in texts),
        [shown(name) for name in channels(shape)],
    )
