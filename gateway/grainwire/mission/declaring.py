"""Setting goals. A program that starts again finds the goals that it set before."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypedDict

from ..oms.errors import GrainwireError, brief
from ..oms.grain import Grain
from ..store.goals import OPEN, addresses_in
from ..times import When, age_ms
from .criteria import Written, criteria_of
from .delegation import checked_did
from .goal_graph import WAITING, StoredGoal, goal_named, stored_goals
from .judging import several
from .logbook import Logbook, checked_text, checked_time
from .records import provenance, related
from .run_log import rollbacks_due
from .workflows import workflow_named

_SAME = ("description", "subject", "criteria_structured", "context", "evidence_required")


class Terms(TypedDict, total=False):
    """Where several things may be given, so may one."""

    until: Written | Iterable[Written] | None
    device: str | None
    priority: int | None
    parents: object
    after: object
    workflow: object
    rollback: object
    deadline: When | None
    delegate_to: str | None
    evidence_required: int | None


def fields_of(log: Logbook, description: str, terms: Terms) -> dict[str, Any]:
    storage = log.storage
    if unknown := terms.keys() - Terms.__annotations__.keys():
        known = ", ".join(Terms.__annotations__)
        raise TypeError(f"a goal has no {brief(min(unknown))}: it takes {known}")
    parents, after = (
        [goal_named(storage, g) for g in several(terms.get(n))] for n in ("parents", "after")
    )
    workflows, rollbacks = (
        [workflow_named(storage, one, log.name).address for one in several(terms.get(name))]
        for name in ("workflow", "rollback")
    )
    priority, device = terms.get("priority"), terms.get("device")
    if priority is not None and not (type(priority) is int and 1 <= priority <= 5):
        raise GrainwireError(f"a priority is from 1, the most urgent, to 5, not {brief(priority)}")
    above = {goal.address for parent in parents for goal in parent.ancestry()}
    if circular := next((goal for goal in after if goal.address in above), None):
        raise GrainwireError(f"a sub-goal of {circular} cannot also wait for it")
    deadline = terms.get("deadline")
    if isinstance(deadline, timedelta) or (isinstance(deadline, str) and age_ms(deadline)):
        raise GrainwireError(f"a deadline is a moment, and {brief(deadline)} is a length of time")
    criteria = criteria_of(terms.get("until"))
    receiver = terms.get("delegate_to")
    waits = any(goal.state != "satisfied" for goal in after)
    sources = list(dict.fromkeys(parent.address for parent in parents))
    method = "goal_delegation" if receiver else "goal_decomposition"
    links = [{"hash": address, "relation_type": "depends_on"} for address in workflows]
    return {
        "type": "goal",
        "subject": log.name,
        "description": checked_text("a goal's description", description),
        "goal_state": "suspended" if waits else "active",
        "state_reason": WAITING if waits else None,
        "source_type": "agent_inferred" if parents else "system",
        "priority": priority,
        "criteria": list(map(str, criteria)) or None,
        "criteria_structured": [one.fields() for one in criteria] or None,
        "context": None if device is None else {"device": checked_text("a device", device)},
        "parent_goals": sources or None,
        "provenance_chain": provenance(method, *sources) or None,
        "depends_on": [goal.address for goal in after] or None,
        "related_to": links or None,
        "rollback_on_failure": rollbacks or None,
        "deadline": checked_time("a deadline", deadline),
        "evidence_required": terms.get("evidence_required"),
    } | ({} if receiver is None else delegating(log, receiver, parents))


def delegating(log: Logbook, receiver: str, goals: list[StoredGoal]) -> dict[str, Any]:
    """`goals` are the one to delegate, or its parents."""
    depths = []
    for goal in (above for one in goals for above in one.ancestry()):
        depth = goal.terms.get("delegation_depth")
        if goal.terms.get("delegate_to") == log.did and type(depth) is int:
            if depth < 1:
                raise GrainwireError(f"the sender of {goal} does not let it be delegated on")
            depths.append(depth - 1)
    fields = {"delegate_to": checked_did(log.storage, receiver), "delegate_from": log.did}
    return fields | {"return_to": log.did} | ({"delegation_depth": min(depths)} if depths else {})


def declare(
    log: Logbook, description: str, terms: Terms, taken: set[str] | None, source: str | None = None
) -> str:
    """With `taken`, the like goals of a mission under way are handed out first, each once."""
    with log.writing() as storage:
        fields = fields_of(log, description, terms)
        if source:  # an operator's or a model's, for whichever robot it names
            fields |= {"source_type": source, "subject": log.name if log.is_named else None}
        new = log.sign(fields)
        parents = [goal_named(storage, parent) for parent in fields["parent_goals"] or ()]
        if taken is not None:
            for goal in parents[0].linking("parent_goals") if parents else _under_way(log):
                if goal.address not in taken and goal.state != "withdrawn" and _is_alike(goal, new):
                    return goal.address
        if ended := next((parent for parent in parents if parent.state not in OPEN), None):
            raise GrainwireError(f"{ended} is {ended.state}, and takes no more sub-goals")
        while storage.grains.find(new.address):  # the same goal twice in one millisecond
            new = log.sign(fields | {"created_at": new.time_ms + 1})
        storage.writing.put(new)
        return new.address


def _under_way(log: Logbook) -> list[StoredGoal]:
    found = stored_goals(log.storage, *OPEN)
    found += [goal for goal in stored_goals(log.storage, "failed") if rollbacks_due(goal)]
    seen = {goal.address for goal in found}
    for goal in found:
        if not goal.terms.get("parent_goals"):
            earlier = [one for one in goal.linked("depends_on") if one.address not in seen]
            seen.update(one.address for one in earlier)
            found += earlier
    return sorted(found, key=lambda goal: goal.versions[0].id)


def _is_alike(goal: StoredGoal, new: Grain) -> bool:
    """A workflow that has been defined anew meanwhile is still the same one."""
    storage, old = goal.storage, goal.versions[0].grain.fields

    def firsts(fields: Mapping[str, Any]) -> list[list[str]]:
        named = (fields.get(name) for name in ("parent_goals", "depends_on", "rollback_on_failure"))
        rows = [
            filter(None, map(storage.grains.find, addresses_in(n)))
            for n in (*named, related(fields))
        ]
        return [[storage.guard.lineage(row)[0].grain.address for row in some] for some in rows]

    same = all(
        old.get(name) == new.fields.get(name) for name in (*_SAME, "delegate_to", "priority")
    )
    return same and firsts(old) == firsts(new.fields)
