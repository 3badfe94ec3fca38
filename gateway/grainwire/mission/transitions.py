"""A goal's changes of state. Each is a signed grain that supersedes the one before."""

from collections.abc import Callable, Iterable
from typing import Any

from ..oms.errors import GrainError
from ..oms.protection import TRANSITION_FIELDS
from ..store.goals import OPEN, TRANSITIONS
from ..store.guard import refusal
from ..times import now_ms
from .delegation import check_may_act, is_own
from .goal_graph import StoredGoal, goal_named, verdict_now
from .judging import Devices, Verdict, wait
from .logbook import Logbook, checked_text
from .observations import Observation
from .records import kind, load, provenance, resolve


def revise(log: Logbook, goal: StoredGoal, method: str, changes: dict[str, Any]) -> None:
    last = goal.versions[-1].grain.fields
    kept = {name: value for name, value in last.items() if name not in TRANSITION_FIELDS}
    kept |= {name: last.get(name) for name in ("goal_state", "source_type", "progress")}
    links = {"derived_from": [goal.current], "provenance_chain": provenance(method, goal.current)}
    log.write({"namespace": None} | kept | links | changes, supersedes=goal.current)


def check_legal(goal: StoredGoal, state: str) -> None:
    if state not in TRANSITIONS.get(goal.state, ()):
        reason = f"{goal} is {goal.state}, and cannot become {state}"
        raise refusal("ERR_INVALIDATION_DENIED", goal.current, reason)


def change(
    log: Logbook, address: str, state: str, reason: str | None, evidence: Iterable[object] = ()
) -> None:
    with log.writing() as storage:
        goal = goal_named(storage, address)
        check_legal(goal, state)
        check_may_act(log, goal, does_the_work=state == "satisfied")
        cited = list(dict.fromkeys(resolve(storage, one) for one in evidence))
        new = {"goal_state": state, "state_reason": reason, "satisfaction_evidence": cited or None}
        revise(log, goal, "goal_state_transition", new)
        for dependant in goal.linking("depends_on") if state == "satisfied" else ():
            if is_own(log, dependant):
                wake(log, dependant)


def judged(log: Logbook, address: str, devices: Devices) -> Verdict:
    return verdict_now(log.storage, address, devices, log.opened_ms, log.reading)


def fail(
    log: Logbook, address: str, reason: str | None, evidence: Iterable[object], devices: Devices
) -> None:
    """With no evidence given, the readings that do not meet its criteria are cited."""
    with log.writing() as storage:
        goal = goal_named(storage, address)
        cited = list(evidence) or goal.shortfall(devices, log.opened_ms)
        change(log, address, "failed", reason, cited)


def cancel(log: Logbook, address: str, reason: str | None) -> bool:
    """OMS has no such state, so the goal fails. False if it was over already."""
    why = "cancelled" if reason is None else f"cancelled: {checked_text('a reason', reason)}"
    with log.writing() as storage:
        if is_open := goal_named(storage, address).state in OPEN:
            change(log, address, "failed", why)
    return is_open


def wake(log: Logbook, goal: StoredGoal) -> None:
    """Start a goal that was waiting, if it has no more to wait for."""
    if goal.is_waiting and not goal.waits_for():
        change(log, goal.address, "active", "the goals that it depends on are satisfied")


def satisfy(
    log: Logbook,
    address: str,
    evidence: Iterable[object],
    devices: Devices,
    reason: str | None = None,
) -> None:
    """Measurable criteria must be met, by the evidence or by the latest readings."""
    with log.reading() as storage:
        goal = goal_named(storage, address)
        evidence = list(evidence)
        needs_latest = goal.criteria() and not _on_evidence(log, goal, evidence, devices).evidence
    latest = judged(log, address, devices) if needs_latest else None
    with log.writing() as storage:
        wake(log, goal_named(storage, address))
        goal = goal_named(storage, address)
        check_legal(goal, "satisfied")
        check_may_act(log, goal, does_the_work=True)
        cited = [_evidence(goal, one) for one in evidence]
        if goal.criteria() and not goal.waits_for():
            verdict = _on_evidence(log, goal, evidence, devices) if latest is None else latest
            if not verdict:
                reason = f"the criteria of {goal} are {verdict}"
                raise refusal("ERR_EVIDENCE_REQUIRED", goal.current, reason)
            cited, reason = verdict.evidence + cited, reason or str(verdict)
        elif not cited:
            children = [g for g in goal.linking("parent_goals") if g.state != "withdrawn"]
            if not children or any(child.state != "satisfied" for child in children):
                needs = "needs evidence, or sub-goals that are all satisfied"
                raise refusal("ERR_EVIDENCE_REQUIRED", goal.current, f"{goal} {needs}")
            cited = [child.current for child in children]
        change(log, address, "satisfied", reason, cited)


def _on_evidence(
    log: Logbook, goal: StoredGoal, evidence: list[object], devices: Devices
) -> Verdict:
    given = filter(None, (load(goal.storage, _evidence(goal, one)) for one in evidence))
    seen = [Observation.seen(goal.storage, one) for one in given if kind(one) == "observation"]
    return goal.judge(devices, log.opened_ms).given(seen, now_ms())


def satisfy_when_met(
    log: Logbook,
    address: str,
    devices: Devices,
    timeout: float,
    reason: str | None = None,
    evidence: Iterable[object] = (),
    goes_on: Callable[[], bool] = lambda: True,
) -> Verdict:
    def state() -> str:
        with log.reading() as storage:
            return goal_named(storage, address).state

    with log.writing() as storage:
        wake(log, goal_named(storage, address))
        goal = goal_named(storage, address)
        if goal.state in ("failed", "withdrawn"):
            return Verdict((), f"it is {goal.state}")
        if goal.state != "active" or goal.waits_for() or not goal.criteria():
            return goal.verdict(devices, log.opened_ms)
        check_may_act(log, goal, does_the_work=True)
        judge, cited = goal.judge(devices, log.opened_ms), [_evidence(goal, e) for e in evidence]
    verdict = wait(log, judge, timeout, lambda: state() == "active" and goes_on())
    with log.writing():
        if (now := state()) not in ("active", "satisfied"):
            return Verdict((), f"it is {now}")
        if verdict and now == "active":
            change(log, address, "satisfied", reason or str(verdict), verdict.evidence + cited)
    return verdict


def ask_for(
    log: Logbook,
    address: str,
    state: str,
    reason: str | None,
    evidence: Iterable[object],
    devices: Devices = None,
) -> None:
    """Any state by its name, as an operator or a model asks for it."""
    if state == "satisfied":
        satisfy(log, address, evidence, devices, reason)
    elif state == "failed":
        fail(log, address, reason, evidence, devices)
    else:
        change(log, address, state, reason, evidence)


def _evidence(goal: StoredGoal, named: object) -> str:
    try:
        address = resolve(goal.storage, getattr(named, "current", named))
    except LookupError as error:
        raise GrainError("ERR_EVIDENCE_REQUIRED", f"the evidence is not here: {error}") from None
    if address in goal.addresses:
        raise GrainError("ERR_EVIDENCE_REQUIRED", f"{goal} cannot be its own evidence")
    row = goal.storage.grains.find(address)
    if row and (row.state.contradicted or row.state.verification_status == "retracted"):
        raise GrainError("ERR_EVIDENCE_REQUIRED", f"the evidence {address} has been withdrawn")
    return address
