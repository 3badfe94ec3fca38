"""What a mission under way cannot do without, so that retention leaves it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..oms.fields import standard_type
from .grains import CITES, Row
from .mission_goals import OPEN, addresses_in, is_goal, state_at, state_of

if TYPE_CHECKING:
    from .folder import DataFolder

RUNS = "gw:runs"  # the relation of the event that starts a run; its end supersedes it
_SAME_OWNER = "FROM grains a, grains b WHERE a.id = ? AND b.type = 'state'"
_SAME_OWNER += " AND b.subject IS a.subject"


def checkpoints_last_stored_first(folder: "DataFolder") -> Iterator[Row]:
    return folder.grains.select("type = 'state' AND ended_ms IS NULL ORDER BY id DESC")


def is_needed(folder: "DataFolder", row: Row) -> bool:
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
        is_open = any(state_at(folder, goal) in OPEN for goal in goals)
        return is_open or _is_running(folder, row.grain.address)
    return False


def _is_running(folder: "DataFolder", address: str) -> bool:
    row = folder.grains.find(address)
    return bool(row and row.grain.fields.get("relation") == RUNS and not row.state.system_valid_to)


def _serves_an_open_goal(folder: "DataFolder", row: Row) -> bool:
    around = addresses_in(row.grain.fields.get("parent_goals"))
    for version in folder.guard.lineage(row):
        citing = folder.grains.linking_to(version.grain.address, CITES)
        around += [other.grain.address for other in citing if is_goal(other.grain.fields)]
    return any(state_at(folder, address) in OPEN for address in around)


def _is_latest(folder: "DataFolder", row: Row) -> bool:
    """Of its robot, by time or by arrival; or of a goal or a run that is not over."""
    database, fields = folder.database, row.grain.fields
    for later in ("b.time_ms > a.time_ms", "b.id > a.id"):
        if not database.one(f"SELECT 1 {_SAME_OWNER} AND {later} LIMIT 1", (row.id,)):
            return True
    context = fields["context"] if isinstance(fields.get("context"), dict) else {}
    goals = addresses_in([fields.get("parent_task_id"), context.get("current_task")])
    tasks = [goal for goal in goals if state_at(folder, goal) in OPEN]
    tasks += [run for run in addresses_in(fields.get("run_id")) if _is_running(folder, run)]
    sql = "SELECT 1 FROM links CROSS JOIN grains ON id = grain"
    sql += " WHERE target = ? AND grain > ? AND type = 'state' LIMIT 1"
    return any(not database.one(sql, (bytes.fromhex(task), row.id)) for task in tasks)
