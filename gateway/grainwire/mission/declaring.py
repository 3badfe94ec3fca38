"""Setting goals. A program that starts again finds the goals that it set before."""

import logging
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypedDict

from ..oms.errors import GrainwireError, brief
from ..oms.grain import Grain
from ..store.criteria import Written, criteria_of
from ..store.filter import Filter
from ..store.goals import KEY, OPEN, addresses_in
from ..times import When, age_ms
from .delegation import checked_did
from .goal_graph import WAITING, StoredGoal, goal_at, goal_named, stored_goals
from .interruption import current
from .judging import several
from .ledger import Ledger
from .logbook import Logbook, checked_text, checked_time
from .records import grains, provenance, related
from .run_log import rollbacks_due
from .transitions import revise
from .workflows import workflow_named

_SAME = ("description", "subject", "criteria_structured", "context", "evidence_required")
_MAX_KEY = 200  # characters, which leaves room for any order number or path

_logger = logging.getLogger(__name__)


class Terms(TypedDict, total=False):
    """Where several things may be given, so may one."""

    key: str | int | None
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
        "structural_tags": _key_tags(terms.get("key")),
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


def _key_tags(key: object) -> list[str] | None:
    if key is None:
        return None
    text = checked_text("a goal's key", str(key) if type(key) is int else key).strip()
    if len(text) > _MAX_KEY:
        raise GrainwireError(f"a goal's key has at most {_MAX_KEY} characters, not {len(text)}")
    return [KEY + text]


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
    log: Logbook, description: str, terms: Terms, ledger: Ledger | None, source: str | None = None
) -> str:
    """A key gives the goal that has it. A program is handed its like goals first, each once."""
    with log.writing() as storage:
        fields = fields_of(log, description, terms)
        if source:  # an operator's or a model's, for whichever robot it names
            fields |= {"source_type": source, "subject": log.name if log.is_named else None}
        new = log.sign(fields)
        parents = [goal_named(storage, parent) for parent in fields["parent_goals"] or ()]
        if fields["structural_tags"]:
            if goal := _with_key(log, fields["structural_tags"][0]):
                _set_again(log, goal, new, parents)
                return goal.address
            ledger = None
        # A sub-goal is found by its parent, and what a step sets is part of that step.
        is_top = not (parents or current().is_in_a_step)
        address = _set_before(log, ledger, new, parents, is_top) if ledger else None
        if address is None:
            if ended := next((parent for parent in parents if parent.state not in OPEN), None):
                raise GrainwireError(f"{ended} is {ended.state}, and takes no more sub-goals")
            while storage.grains.find(new.address):  # the same goal twice in one millisecond
                new = log.sign(fields | {"created_at": new.time_ms + 1})
            storage.writing.put(new)
            address = new.address
        if ledger and is_top:
            ledger.note(new.fields["description"], address)
        elif ledger:
            ledger.taken.add(address)
        return address


def _with_key(log: Logbook, tag: str) -> StoredGoal | None:
    """Each robot has keys of its own, and shares those of the goals that name no robot."""
    for grain in list(grains(log.storage, Filter(type="goal", tags=(tag,), superseded=True))):
        is_for_it = not log.is_named or grain.fields.get("subject") in (None, log.name, log.did)
        if is_for_it and grain.fields.get("delegate_from", log.did) == log.did:
            return goal_at(log.storage, grain.address)
    return None


def _set_again(log: Logbook, goal: StoredGoal, new: Grain, parents: list[StoredGoal]) -> None:
    """It keeps its terms, but comes to serve new parents too."""
    if any(goal.terms.get(name) != new.fields.get(name) for name in ("description", "criteria")):
        _logger.warning("the key %r belongs to %s, which keeps its terms", goal.key, goal)
    known = [parent.address for parent in goal.linked("parent_goals")]
    added = [parent for parent in parents if parent.address not in known and parent.state in OPEN]
    if any(above.address == goal.address for parent in added for above in parent.ancestry()):
        raise GrainwireError(f"the key {goal.key!r} belongs to {goal}, which cannot serve itself")
    if added and goal.state != "withdrawn":
        links = addresses_in(goal.terms.get("parent_goals")) + [one.address for one in added]
        kept = {name: goal.terms.get(name) for name in ("state_reason", "satisfaction_evidence")}
        revise(log, goal, "goal_decomposition", kept | {"parent_goals": links})


def _set_before(
    log: Logbook, ledger: Ledger, new: Grain, parents: list[StoredGoal], is_top: bool
) -> str | None:
    """By an interrupted program, or as part of a mission under way."""

    def fits(goal: StoredGoal | None) -> bool:
        return bool(goal and goal.state != "withdrawn" and not goal.key and _is_alike(goal, new))

    name = new.fields["description"]
    if is_top and (found := ledger.claim(name, lambda one: fits(goal_at(log.storage, one)))):
        return found
    known = parents[0].linking("parent_goals") if parents else _under_way(log)
    return next((g.address for g in known if g.address not in ledger.taken and fits(g)), None)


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
