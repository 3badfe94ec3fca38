"""What each kind of grain rests on, and how to say in a line what it is."""

from collections.abc import Iterator
from typing import NamedTuple

from ..oms.grain import Grain, parents
from ..store.folder import DataFolder
from ..store.grains import strings
from ..store.mission_goals import addresses_in
from .checkpoints import task_of
from .goals import StoredGoal, goal_at
from .observations import Observation
from .records import citing, context_of, kind, list_in, related, text_in
from .runs import ROLLBACK, StoredRun, is_start, runs_of
from .workflows import Workflow

_MAX_SUMMARY = 240
_SAYING = ("content", "description", "conclusion", "name")


class Cause(NamedTuple):
    role: str
    address: str
    is_followed: bool = True  # or only named


def causes(folder: DataFolder, grain: Grain) -> Iterator[Cause]:
    fields, row = grain.fields, folder.grains.find(grain.address)
    if goal := goal_at(folder, grain.address):
        yield from _of_goal(goal)
        return
    if row and (
        start := next(filter(lambda r: is_start(r.grain), folder.guard.lineage(row)), None)
    ):
        yield from _of_run(folder, StoredRun(folder, start))
        return
    is_upgraded = "gw:device" in context_of(fields) and kind(grain) == "observation"
    for address in parents(fields):
        is_call = fields.get("tool_phase") == "result" and "run_id" in fields
        yield Cause("call" if is_call else "board" if is_upgraded else "source", address)
    for address in _sources(grain):
        if address not in parents(fields):
            yield Cause("observed" if kind(grain) == "tool" else "source", address)
    for address in addresses_in(strings(context_of(fields))) if kind(grain) == "state" else ():
        yield Cause("names", address, goal_at(folder, address) is None)
    for address in addresses_in(fields.get("premises")):
        yield Cause("premise", address)
    for address in related(fields) if "run_id" not in fields else ():
        yield Cause("related", address, False)


def purposes(grain: Grain) -> Iterator[Cause]:
    """What a step, a checkpoint or a run was for."""
    yield from (Cause("in run", run) for run in addresses_in(grain.fields.get("run_id")))
    if task := task_of(grain.fields):
        yield Cause("for goal", task, False)


def _sources(grain: Grain) -> list[str]:
    return addresses_in([s.get("source_hash") for s in list_in(grain.fields, "provenance_chain")])


def _of_goal(goal: StoredGoal) -> Iterator[Cause]:
    children, runs = goal.linking("parent_goals"), runs_of(goal)
    shown = {a for child in children for a in child.addresses} | {run.end for run in runs}
    yield from (Cause("evidence", address) for address in goal.evidence if address not in shown)
    children.sort(key=lambda child: child.state != "failed")
    yield from (Cause("sub-goal", child.current) for child in children)
    for run in runs:
        yield Cause("rollback" if run.purpose == ROLLBACK else "run", run.end or run.address)
    own = {run.address for run in runs}
    for grain in (row.grain for row in citing(goal.folder, *goal.addresses)):
        if kind(grain) in ("state", "tool") and grain.fields.get("run_id") not in own:
            yield Cause("checkpoint" if kind(grain) == "state" else "step", grain.address)
    used = {run.workflow for run in runs}
    yield from (
        Cause("workflow", a, False) for a in related(goal.terms, "depends_on") if a not in used
    )
    for address in addresses_in(goal.terms.get("depends_on")):
        yield Cause("depends on", address)
    for address in addresses_in(goal.terms.get("parent_goals")):
        yield Cause("part of", address, False)
    known = {*goal.addresses, *addresses_in(goal.terms.get("parent_goals"))}
    for grain in (version.grain for version in goal.versions):
        yield from (
            Cause("source", a) for a in parents(grain.fields) + _sources(grain) if a not in known
        )
    yield from (Cause("was", address, False) for address in reversed(goal.addresses[:-1]))


def _of_run(folder: DataFolder, run: StoredRun) -> Iterator[Cause]:
    yield Cause("workflow", run.workflow, False)
    records = run.records(folder)
    answered = {call for grain in records for call in parents(grain.fields)}
    for grain in records:
        if grain.address not in answered:
            yield Cause("checkpoint" if kind(grain) == "state" else "step", grain.address)


def summary(grain: Grain) -> str:
    text = _summary(grain)
    return text if len(text) <= _MAX_SUMMARY else text[: _MAX_SUMMARY - 3] + "..."


def _summary(grain: Grain) -> str:
    fields, sort = grain.fields, kind(grain)
    if sort == "goal":
        receiver = f", delegated to {fields['delegate_to']}" if "delegate_to" in fields else ""
        reason = f" ({fields['state_reason']})" if "state_reason" in fields else ""
        return f"{fields.get('description')}: {fields.get('goal_state')}{reason}{receiver}"
    if sort == "observation":
        return str(Observation.of(grain))
    if sort == "workflow":
        return f"{Workflow(grain)}: {', '.join(Workflow(grain).steps)}"
    if sort == "state":
        state = " ".join(f"{name}={value}" for name, value in context_of(fields).items())
        plan = ", ".join(list_in(fields, "plan", str))
        return "; ".join(filter(None, (state, plan and f"to do: {plan}"))) or "nothing left to do"
    if sort == "tool":
        return _of_step(grain)
    if is_start(grain):
        return f"{fields.get('content')}: not finished"
    claim = " ".join(str(fields[n]) for n in ("subject", "relation", "object") if n in fields)
    return next(filter(None, (text_in(fields, name) for name in _SAYING)), claim or sort)


def _of_step(grain: Grain) -> str:
    fields, context = grain.fields, context_of(grain.fields)
    name = str(fields.get("tool_name"))
    name += f", try {context['attempt']}" if context.get("attempt", 1) != 1 else ""
    name += ", resumed" if context.get("interruptions") else ""
    if fields.get("tool_phase") == "call":
        return f"{name}: began, and has no result"
    if fields.get("is_error"):
        return f"{name}: failed ({fields.get('error', fields.get('content'))})"
    return f"{name}: done" + (f" ({fields['content']})" if fields.get("content", "") != "" else "")
