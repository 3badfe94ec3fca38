"""Retention rules, by age and by size. There are none until the operator makes one."""

import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..oms.errors import GrainError, GrainwireError
from ..oms.protection import Attempt
from .filter import Filter
from .folder import DataFolder
from .mission_needs import is_needed
from .replica.state import Replica
from .settings import YEAR_MS

_GRAINS_A_STEP = 200
# A segment's columns, its address prefixes, and their entries in the index.
_SEGMENT_BYTES = "length(data) + 3 * length(prefixes) + 200"
_RESERVE_BYTES = 100_000_000

_log = logging.getLogger(__name__)


class Rule(NamedTuple):
    namespace: str | None = None
    observer_type: str | None = None
    max_age_ms: int | None = None
    max_bytes: int | None = None  # of the readings that the rule covers


def rules(folder: DataFolder) -> list[Rule]:
    return [Rule(**rule) for rule in folder.settings.get("retention", [])]


def set_rule(folder: DataFolder, rule: Rule) -> None:
    """Replaces the rule for the same grains. One with no limit removes it."""
    with folder.database.transaction():
        others = [old for old in rules(folder) if old[:2] != rule[:2]]
        kept = others if rule[2:] == (None, None) else [*others, rule]
        folder.settings.set("retention", [old._asdict() for old in kept])


def apply_rules(folder: DataFolder, now_ms: int) -> Iterator[int]:
    """Each step is one small transaction, and yields how many grains it removed."""
    removed = 0
    for rule in rules(folder):
        before = -1 if rule.max_age_ms is None else now_ms - rule.max_age_ms
        for count in _expire_readings(folder, rule, before, now_ms):
            removed += count
            yield count
        yield from _expire_grains(folder, rule, before, now_ms)
    if removed:
        yield from folder.removal.sweep()
    for _ in folder.content.collect():
        yield 0


def prune(folder: DataFolder, before_ms: int, now_ms: int) -> Iterator[int]:
    """Once, for all readings."""
    if before_ms > _kept_from(folder, now_ms):
        raise GrainwireError("this store's preset keeps readings for longer than that")
    yield from _expire_readings(folder, Rule(), before_ms, now_ms)
    yield from folder.removal.sweep()


def _kept_from(folder: DataFolder, now_ms: int) -> int:
    preset = folder.settings.preset()
    return now_ms - preset.keep_years * YEAR_MS if preset.keep_years else 2**62


def _disk_is_full(folder: DataFolder) -> bool:
    """SQLite uses its own free pages before it asks for more."""
    database = folder.database
    spare = database.one("PRAGMA freelist_count") * database.one("PRAGMA page_size")
    return bool(spare + shutil.disk_usage(Path(database.path).parent).free < _RESERVE_BYTES)


def _expire_readings(folder: DataFolder, rule: Rule, before_ms: int, now_ms: int) -> Iterator[int]:
    """Whole segments, oldest first. Readings are compacted when the oldest of them is due."""
    database = folder.database
    covered = Filter(namespace=rule.namespace, observer_type=rule.observer_type)
    where = "shape IN (SELECT value FROM json_each(?))"
    shapes = json.dumps(folder.lookup.shapes(covered))
    for compacted in (False, True):  # the segments first, since compacting needs room
        if compacted:
            if not database.one(
                f"SELECT 1 FROM journal WHERE {where} AND last_ms < ?", (shapes, before_ms)
            ):
                return
            folder.readings.compact()
        sql = f"SELECT id, last_ms, {_SEGMENT_BYTES} FROM segments WHERE {where} ORDER BY last_ms"
        segments = database.all(sql, (shapes,))
        size = sum(segment[2] for segment in segments)
        unsent = Replica(folder).unsent("segment")
        # What a hub has yet to get goes last, and only for want of room.
        for segment_id, last_ms, own_size in sorted(segments, key=lambda s: s[0] in unsent):
            too_large = rule.max_bytes is not None and size > rule.max_bytes
            too_old = last_ms < before_ms and (segment_id not in unsent or _disk_is_full(folder))
            if not (too_old or too_large) or last_ms >= _kept_from(folder, now_ms):
                continue
            if segment_id in unsent:
                _log.warning("out of room: removing readings that the hub has not got")
            size -= own_size
            with database.transaction():
                count = folder.removal.expire(segment_id)
            yield count


def _expire_grains(folder: DataFolder, rule: Rule, before_ms: int, now_ms: int) -> Iterator[int]:
    """Whole grains that no policy covers and no grain cites."""
    old = Filter(
        namespace=rule.namespace,
        observer_type=rule.observer_type,
        until_ms=before_ms,
        superseded=True,
    )
    after = 0
    while before_ms >= 0:
        removed = 0
        with folder.database.transaction():
            rows = folder.finding.rows(old, "id", f"id > {after}")
            batch = [row for row, _ in zip(rows, range(_GRAINS_A_STEP), strict=False)]
            del rows
            replica = Replica(folder)
            for row in batch:
                if not replica.has_sent(f"grain {row.id}") and not _disk_is_full(folder):
                    continue
                try:
                    folder.guard.check_removal(row, Attempt(row.grain, None, None, now_ms, {}))
                except GrainError:
                    continue
                if not (folder.grains.is_cited(row.grain.address) or is_needed(folder, row)):
                    folder.writing.expire(row)
                    removed += 1
        if not batch:
            return
        after = batch[-1].id
        yield removed
