"""Checkpoints: State grains that a robot resumes from (OMS §8.3).

A new one is dated after the one before it even when the clock has gone back, so any reader that
takes the most recent is right. `timestamp_ms` then has what the clock said.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from ..oms.errors import GrainwireError, brief
from ..oms.fields import context_of
from ..oms.grain import ORDERED, Grain
from ..store.filter import Filter, tags
from ..store.goals import addresses_in
from ..store.grains import DERIVES
from ..store.storage import Storage
from ..times import now_ms
from .goal_graph import StoredGoal
from .logbook import Logbook
from .records import citing, grains, kind, list_in, text_in


class Checkpoint(NamedTuple):
    """A saved state, from `Robot.checkpoint` or `Robot.resume`."""

    address: str
    state: dict[str, Any]
    plan: list[str]
    history: list[dict[str, Any]]
    goal: str | None  # an address
    robot: str | None
    time_ms: int

    @classmethod
    def of(cls, grain: Grain) -> "Checkpoint":
        """For this package: read it from its State grain."""
        fields = grain.fields
        lists = (list_in(fields, "plan", str), list_in(fields, "history"))
        whose = (task_of(fields), text_in(fields, "subject"))
        return cls(grain.address, context_of(fields), *lists, *whose, grain.time_ms)


def task_of(fields: Mapping[str, Any]) -> str | None:
    named = [fields.get("parent_task_id"), context_of(fields).get("current_task")]
    return next(iter(addresses_in(named)), None)


def save(
    log: Logbook,
    state: Mapping[str, Any],
    plan: Iterable[str],
    history: Iterable[Mapping[str, Any] | str],
    goal: StoredGoal | None,
    more: Mapping[str, Any] | None = None,
) -> Checkpoint:
    if not isinstance(state, Mapping):
        raise GrainwireError(f"a checkpoint's state is a mapping, not {brief(state)}")
    if isinstance(plan, str) or isinstance(history, str | Mapping):
        raise GrainwireError("a checkpoint's plan and history are lists")
    with log.writing() as storage:
        now = now_ms()
        own, for_goal = _of_robot(log, None), _of_goal(goal)
        ahead = grains(storage, Filter(type="state", since_ms=now), newest=True)
        with closing(ahead):
            time_ms = next((g.time_ms + 1 for g in ahead if own(g) or for_goal(g)), now)
        fields = {
            "type": "state",
            "subject": log.name,
            "context": state,
            "plan": list(plan),
            "history": [{"step": done} if isinstance(done, str) else done for done in history],
            "parent_task_id": goal and goal.address,
            "structural_tags": ["checkpoint", ORDERED],
            "created_at": time_ms,
            "timestamp_ms": now,
        }
        return Checkpoint.of(log.write({**fields, **(more or {})}))


def latest(log: Logbook, goal: StoredGoal | None, robot: str | None) -> Checkpoint | None:
    """Other programs' checkpoints have no such dates, so the last one stored is the latest."""
    by_robot, for_goal = _of_robot(log, robot), _of_goal(goal)

    def fits(grain: Grain) -> bool:
        return for_goal(grain) and (not robot or by_robot(grain)) if goal else by_robot(grain)

    with log.reading() as storage:
        rows = citing(storage, *goal.addresses)[::-1] if goal else storage.grains.checkpoints()
        saved = (r.grain for r in rows if kind(r.grain) == "state" and not r.state.system_valid_to)
        last = next(filter(fits, saved), None)
        if last and ORDERED in tags(last.fields):
            later = grains(storage, Filter(type="state", since_ms=last.time_ms), newest=True)
            with closing(later):
                last = next(filter(fits, later), last)
        while last and (following := list(filter(fits, _derived_from(storage, last)))):
            last = following[-1]
    return Checkpoint.of(last) if last else None


def _derived_from(storage: Storage, grain: Grain) -> list[Grain]:
    rows = storage.grains.linking_to(grain.address, DERIVES)
    return [r.grain for r in rows if kind(r.grain) == "state" and not r.state.system_valid_to]


def _of_goal(goal: StoredGoal | None) -> Callable[[Grain], bool]:
    return lambda grain: bool(goal and task_of(grain.fields) in goal.addresses)


def _of_robot(log: Logbook, robot: str | None) -> Callable[[Grain], bool]:
    names = {robot} if robot else {log.name, log.did}

    def is_its(grain: Grain) -> bool:
        fields = grain.fields
        if subject := text_in(fields, "subject"):
            return subject in names or bool(robot and fields.get("author_did") == robot)
        is_anyones = not (robot or log.is_named or "author_did" in fields)
        return is_anyones or bool(names & {*tags(fields), text_in(fields, "author_did")})

    return is_its
