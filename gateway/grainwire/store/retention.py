"""Retention rules, by age and by size. There are none until the operator makes one.

Where rules overlap, each applies. A reading is judged by the latest time that it can have: by
`gw:not_after` if its clock is unknown, and by its sealing if its time is estimated or from before a
jump of the clock.
"""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from ..oms.errors import GrainError, GrainwireError
from ..oms.fields import context_of, standard_type
from ..oms.protection import Attempt
from .database import DamagedError
from .filter import Filter, tags
from .goals import KEY, OPEN, RUNS, addresses_in, is_goal, state_at, state_of
from .grains import CITES, Row
from .jumps import Jumps
from .readings.corrections import MARK as CORRECTS
from .settings import YEAR_MS
from .sqlite import checkup
from .sqlite.folder import DataFolder

_GRAINS_A_STEP = 200
_LONGEST_TERM_MS = 100 * YEAR_MS
_LOW_BYTES = 100_000_000  # with less room, retention no longer waits for a hub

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
    with folder.database.urgently(), folder.database.transaction():
        others = [old for old in rules(folder) if old[:2] != rule[:2]]
        kept = others if rule[2:] == (None, None) else [*others, rule]
        folder.settings.set("retention", [old._asdict() for old in kept])


def apply_rules(folder: DataFolder, clock: Jumps | None) -> Iterator[int]:
    """Each step is one small transaction, and yields how many grains it removed.

    With no clock, as while it is not trusted, nothing is removed for its age.
    """
    removed = 0
    for rule in rules(folder):
        now_ms = clock.earliest_now_ms(rule.max_age_ms or 0) if clock else 0
        before = -1 if rule.max_age_ms is None else now_ms - rule.max_age_ms
        for count in _expire_readings(folder, rule, before, _kept_from(folder, clock), clock):
            removed += count
            yield count
        if clock:  # a policy's own term may be of any length
            yield from _expire_grains(folder, rule, before, clock.earliest_now_ms(_LONGEST_TERM_MS))
    if removed:
        yield from folder.expiry.sweep()
    if not checkup.noted(folder):  # a damaged index may not know all that grains name
        yield from (0 for _ in folder.content.collect())


def held_back_ms(folder: DataFolder) -> int:
    """By how much a rule's ages are reckoned short just now, since the clock has jumped."""
    clock = Jumps.load(folder.database)
    ages = [rule.max_age_ms for rule in rules(folder) if rule.max_age_ms]
    return max(map(clock.held_back_ms, ages), default=0)


def prune(folder: DataFolder, before_ms: int, clock: Jumps) -> Iterator[int]:
    """Once, for all readings."""
    if before_ms > (kept_from := _kept_from(folder, clock)):
        raise GrainwireError("this store's preset keeps readings for longer than that")
    yield from _expire_readings(folder, RetentionRule(), before_ms, kept_from, None)
    yield from folder.expiry.sweep()


def _kept_from(folder: DataFolder, clock: Jumps | None) -> int:
    if not (term := folder.settings.preset().keep_years * YEAR_MS):
        return 2**62
    return clock.earliest_now_ms(term) - term if clock else 0


def _disk_is_full(folder: DataFolder) -> bool:
    return folder.database.room() < _LOW_BYTES


def _expire_readings(
    folder: DataFolder, rule: RetentionRule, before_ms: int, kept_from_ms: int, clock: Jumps | None
) -> Iterator[int]:
    """Whole segments, oldest first. Readings are compacted when the oldest of them is due."""
    database = folder.database
    covered = Filter(namespace=rule.namespace, observer_type=rule.observer_type)
    for compacted in (False, True):  # the segments first, since compacting needs room
        if compacted:
            try:
                if not folder.expiry.journal_has_older(covered, before_ms):
                    return
                with database.urgently():
                    folder.segments.compact()
            except DamagedError:
                database.skips.add("the readings that are not sealed yet")
                return
        segments = folder.expiry.by_age(covered)
        size = sum(segment[2] for segment in segments)
        unsent = folder.replica.unsent("segment")
        # What a hub has yet to get goes last, and only for want of room.
        for segment_id, last_ms, own_size in sorted(segments, key=lambda s: s[0] in unsent):
            too_large = rule.max_bytes is not None and size > rule.max_bytes
            too_old = last_ms < before_ms and (segment_id not in unsent or _disk_is_full(folder))
            if not (too_old or too_large):
                continue
            due_ms = kept_from_ms if too_large else min(before_ms, kept_from_ms)
            try:
                with database.urgently(), database.transaction():
                    count = folder.expiry.expire(segment_id, due_ms, clock, folder.writing.row)
            except DamagedError:
                database.skips.add(f"row {segment_id} of segments")
                count = 0
            if count is None:
                yield 0
                continue
            if segment_id in unsent:
                _log.warning("out of room: removing readings that the hub has not got")
            size -= own_size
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
        with folder.database.snapshot():
            rows = folder.grains.matching(old, "arrival", after=after)
            batch = [row for row, _ in zip(rows, range(_GRAINS_A_STEP), strict=False)]
            del rows
        if not batch:
            return
        after = batch[-1].id
        due = [row.id for row in batch if _latest_ms(row) < before_ms]
        try:
            removed = _expire_rows(folder, due, now_ms)
        except DamagedError:
            for row_id in due:
                try:
                    removed += _expire_rows(folder, [row_id], now_ms)
                except DamagedError:
                    folder.database.skips.add(f"grain {row_id}")
        yield removed


def _expire_rows(folder: DataFolder, ids: list[int], now_ms: int) -> int:
    removed = 0
    with folder.database.urgently(), folder.database.transaction():
        for row in filter(None, map(folder.grains.numbered, ids)):
            if not folder.replica.has_sent(f"grain {row.id}") and not _disk_is_full(folder):
                continue
            try:
                folder.guard.check_removal(row, Attempt(row.grain, None, None, now_ms, {}))
            except GrainError:
                continue
            if not (folder.grains.is_cited(row.grain.address) or is_needed(folder, row)):
                folder.writing.expire(row)
                removed += 1
    return removed


def _latest_ms(row: Row) -> int:
    """A reading whose clock is unknown bears the earliest time that it can have."""
    bound = context_of(row.grain.fields).get("gw:not_after")
    is_time = isinstance(bound, str) and bound.isdecimal() and len(bound) < 18
    return max(row.grain.time_ms, row.grain.created_ms, int(str(bound)) if is_time else 0)


def is_needed(folder: DataFolder, row: Row) -> bool:
    """Whether a mission under way, or a sensor, cannot do without it."""
    fields = row.grain.fields
    kind = standard_type(fields["type"])
    if fields.get("relation") == CORRECTS:  # it may be older than the readings that it corrects
        return not row.state.system_valid_to
    if kind == "goal":
        has_key = any(tag.startswith(KEY) for tag in tags(fields))  # it is the same goal for good
        return has_key or state_of(row) in OPEN or _serves_an_open_goal(folder, row)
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
    goals = addresses_in([fields.get("parent_task_id"), context_of(fields).get("current_task")])
    tasks = [goal for goal in goals if state_at(folder.guard, goal) in OPEN]
    tasks += [run for run in addresses_in(fields.get("run_id")) if _is_running(folder, run)]
    return folder.grains.is_latest_checkpoint(row, tasks)
