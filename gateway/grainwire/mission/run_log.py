"""The record of a workflow's run, from which it resumes.

An Event starts the run, and another supersedes it at the end. Each try of a step is a Tool grain
for the call, on the disk before the step begins, and one for its result. Another Event says why a
run was interrupted, where its program lived to write that.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..oms.errors import GrainwireError
from ..oms.fields import context_of
from ..oms.grain import Grain
from ..store.filter import Filter
from ..store.goals import RUNS, addresses_in
from ..store.grains import Row
from ..store.storage import Storage
from .goal_graph import StoredGoal
from .interruption import Cause, Effect
from .logbook import Logbook
from .records import citing, grains, kind, list_in, map_in, provenance, related, text_in
from .workflows import Workflow

WORK, ROLLBACK = "work", "rollback"
PLACE = "gw:step"  # of a checkpoint: the try, its interruptions, and whether it is over
_ENDED = "gw:ran"
INTERRUPTED = "gw:interrupted"
_FAULT = "gw:fault"
_VERSION = 1


def is_start(grain: Grain) -> bool:
    return kind(grain) == "event" and grain.fields.get("relation") == RUNS


@dataclass(frozen=True, repr=False)
class Run:
    """What `Robot.run` returns. It is true if it ended well."""

    address: str
    ok: bool
    error: str | None
    results: dict[str, Any]
    state: dict[str, Any]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Run {'done' if self.ok else self.error}>"


class StoredRun:
    def __init__(self, storage: Storage, start: Row) -> None:
        context = context_of(start.grain.fields)
        if context.get("gw:version") != _VERSION:
            raise GrainwireError("this run was recorded by a newer grainwire: upgrade this one")
        self.address = start.grain.address
        self.purpose = context.get("purpose")
        self.name = text_in(start.grain.fields, "object")
        self.began_ms = start.grain.time_ms
        self.state = map_in(context, "state")
        self.workflow = next(iter(related(start.grain.fields)), "")
        self.goal = next(iter(addresses_in(start.grain.fields.get("parent_task_id"))), None)
        self.is_over = start.state.system_valid_to is not None
        end = storage.grains.find(start.state.superseded_by) if start.state.superseded_by else None
        self.end = end.grain.address if end else None
        outcome = context_of(end.grain.fields) if end else {}
        self.ok = outcome.get("ok") is True
        self.error = text_in(outcome, "error")
        self.results: dict[str, Any] = {}

    def records(self, storage: Storage) -> list[Grain]:
        """Its calls, results and checkpoints, in the order in which they came about."""
        found = [row.grain for row in citing(storage, self.address)]
        own = [grain for grain in found if grain.fields.get("run_id") == self.address]
        return sorted((grain for grain in own if kind(grain) in ("tool", "state")), key=_place)


def _place(grain: Grain) -> tuple[int, ...]:
    """Within a try: the call, checkpoints on the way, the result, and the checkpoint after it."""
    fields, context = grain.fields, context_of(grain.fields)
    if kind(grain) == "state":
        number, interruptions, is_after = [*list_in(fields, PLACE, int), 0, 0, 0][:3]
        return number, interruptions, 3 if is_after else 1, grain.time_ms
    numbers = (context.get(name) for name in ("number", "interruptions"))
    phase = 2 if fields.get("tool_phase") == "result" else 0
    return *(number if type(number) is int else 0 for number in numbers), phase


def runs_of(goal: StoredGoal) -> list[StoredRun]:
    starts = (row for row in citing(goal.storage, *goal.addresses) if is_start(row.grain))
    return [
        run
        for run in (StoredRun(goal.storage, row) for row in starts)
        if run.goal in goal.addresses
    ]


def unfinished(log: Logbook) -> list[StoredRun]:
    """This robot's runs that serve no goal."""
    wanted = Filter(type="event", subject=log.name, relation=RUNS)
    starts = (log.storage.writing.row(grain.address) for grain in list(grains(log.storage, wanted)))
    return [run for run in (StoredRun(log.storage, row) for row in starts) if run.goal is None]


def start(
    log: Logbook,
    workflow: Workflow,
    goal: StoredGoal | None,
    purpose: str,
    state: Mapping[str, Any],
) -> StoredRun:
    fields = {
        "type": "event",
        "subject": log.name,
        "relation": RUNS,
        "object": str(workflow),
        "content": f"{'roll back with' if purpose == ROLLBACK else 'run'} {workflow}",
        "context": {"gw:version": _VERSION, "purpose": purpose, "state": state},
        "related_to": [{"hash": workflow.address, "relation_type": "depends_on"}],
        "parent_task_id": goal and goal.address,
        "session_id": os.urandom(8).hex(),  # two runs in one millisecond are two runs
    }
    with log.writing() as storage:
        return StoredRun(storage, storage.writing.row(log.write(fields).address))


def finish(log: Logbook, run: StoredRun, error: str | None, last: str | None) -> None:
    fields = {
        "type": "event",
        "subject": log.name,
        "relation": _ENDED,
        "object": run.name,
        "content": f"{run.name} {f'failed: {error}' if error else 'is done'}",
        "context": {"ok": error is None, "error": error},
        "derived_from": [run.address],
        "provenance_chain": provenance("workflow_step", last) if last else None,
        "parent_task_id": run.goal,
    }
    run.end = log.write(fields, supersedes=run.address).address
    run.is_over, run.ok, run.error = True, error is None, error


def note_interruption(
    log: Logbook, run: StoredRun, where: str, reason: str, cited: Iterable[str]
) -> None:
    _note(log, run, INTERRUPTED, f"{where}: {reason}", cited)


def note_fault(log: Logbook, run: StoredRun, cause: Cause) -> None:
    """If its program dies before the step has ended, the run must not go on at the next start."""
    _note(log, run, _FAULT, cause.reason, cause.evidence)


def fault_of(storage: Storage, run: StoredRun) -> Cause | None:
    for grain in grains(storage, Filter(relation=_FAULT, run_id=run.address)):
        cited = [one.get("source_hash") for one in list_in(grain.fields, "provenance_chain")]
        return Cause(str(grain.fields.get("content")), Effect.FAULT, tuple(addresses_in(cited)))
    return None


def _note(log: Logbook, run: StoredRun, relation: str, text: str, cited: Iterable[str]) -> None:
    fields = {
        "type": "event",
        "subject": log.name,
        "relation": relation,
        "object": run.name,
        "content": text,
        "provenance_chain": provenance("observed", *dict.fromkeys(cited)) or None,
        "run_id": run.address,
        "parent_task_id": run.goal,
    }
    log.write(fields)


def rollbacks_due(goal: StoredGoal) -> bool:
    named = addresses_in(goal.terms.get("rollback_on_failure")) if goal.state == "failed" else []
    over = (
        [run for run in runs_of(goal) if run.purpose == ROLLBACK and run.is_over] if named else []
    )
    return len(over) < len(named)
