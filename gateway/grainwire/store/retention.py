"""Retention rules, by age and by size. There are none until the operator makes one."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from ..oms.errors import GrainError, GrainwireError
from ..oms.fields import standard_type
from ..oms.protection import Attempt
from .filter import Filter
from .goals import OPEN, RUNS, addresses_in, is_goal, state_at, state_of
from .grains import CITES, Row
from .settings import YEAR_MS
from .sqlite.folder import DataFolder

_GRAINS_A_STEP = 200
_RESERVE_BYTES = 100_000_000

_log = logging.getLogger(__name__)


class RetentionRule(NamedTuple):
    namespace: str | None = None
    observer_type: str | None = None
    max_age_ms: int | None = None
    max_bytes: int | None = None  # of the readings that the rule covers


def rules(folder: DataFolder) -> list[RetentionRule]:
    return [RetentionRule(**rule) for rule in folder.settings.get("retention", [])]


def set_rule(folder: DataFolder, rule: RetentionRule) -> None:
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
        yield from folder.expiry.sweep()
    for _ in folder.content.collect():
        yield 0


def prune(folder: DataFolder, before_ms: int, now_ms: int) -> Iterator[int]:
    """Once, for all readings."""
    if before_ms > _kept_from(folder, now_ms):
        raise GrainwireError("this store's preset keeps readings for longer than that")
    yield from _expire_readings(folder, RetentionRule(), before_ms, now_ms)
    yield from folder.expiry.sweep()


def _kept_from(folder: DataFolder, now_ms: int) -> int:
    preset = folder.settings.preset()
    return now_ms - preset.keep_years * YEAR_MS if preset.keep_years else 2**62


def _disk_is_full(folder: DataFolder) -> bool:
    return folder.database.room() < _RESERVE_BYTES


def _expire_readings(
    folder: DataFolder, rule: RetentionRule, before_ms: int, now_ms: int
) -> Iterator[int]:
    """Whole segments, oldest first. Readings are compacted when the oldest of them is due."""
    database = folder.database
    covered = Filter(namespace=rule.namespace, observer_type=rule.observer_type)
    for compacted in (False, True):  # the segments first, since compacting needs room
        if compacted:
            if not folder.expiry.journal_has_older(covered, before_ms):
                return
            folder.segments.compact()
        segments = folder.expiry.by_age(covered)
        size = sum(segment[2] for segment in segments)
        unsent = folder.replica.unsent("segment")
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
                count = folder.expiry.expire(segment_id, folder.writing.row)
            yield count


def _expire_grains(
    folder: DataFolder, rule: RetentionRule, before_ms: int, now_ms: int
) -> Iterator[int]:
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
            rows = folder.grains.matching(old, "arrival", after=after)
            batch = [row for row, _ in zip(rows, range(_GRAINS_A_STEP), strict=False)]
            del rows
            replica = folder.replica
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


def is_needed(folder: DataFolder, row: Row) -> bool:
    """Whether a mission under way cannot do without it."""
    fields = row.grain.fields
    kind = standard_type(fields["type"])
    if kind == "goal":
        return state_of(row) in OPEN or _serves_an_open_goal(folder, row)
    if kind == "state":
        return _is_latest(folder, row)
    if kind == "tool":
        return any(_is_running(folder, run) for run in addresses_in(fields.get("run_id")))
    if kind == "event" and str(fields.get("relation")).startswith("gw:"):
        goals = addresses_in(fields.get("parent_task_id"))
        is_open = any(state_at(folder.guard, goal) in OPEN for goal in goals)
        return is_open or _is_running(folder, row.grain.address)
    return False


def _is_running(folder: DataFolder, address: str) -> bool:
    row = folder.grains.find(address)
    return bool(row and row.grain.fields.get("relation") == RUNS and not row.state.system_valid_to)


def _serves_an_open_goal(folder: DataFolder, row: Row) -> bool:
    around = addresses_in(row.grain.fields.get("parent_goals"))
    for version in folder.guard.lineage(row):
        citing = folder.grains.linking_to(version.grain.address, CITES)
        around += [other.grain.address for other in citing if is_goal(other.grain.fields)]
    return any(state_at(folder.guard, address) in OPEN for address in around)


def _is_latest(folder: DataFolder, row: Row) -> bool:
    """Of its robot, or of a goal or a run that is not over."""
    fields = row.grain.fields
    context = fields["context"] if isinstance(fields.get("context"), dict) else {}
    goals = addresses_in([fields.get("parent_task_id"), context.get("current_task")])
    tasks = [goal for goal in goals if state_at(folder.guard, goal) in OPEN]
    tasks += [run for run in addresses_in(fields.get("run_id")) if _is_running(folder, run)]
    return folder.grains.is_latest_checkpoint(row, tasks)
