"""Goals as the store has them: each a chain of versions, in a graph of parents and dependencies."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..oms.errors import GrainwireError, NotFoundError
from ..oms.fields import context_of
from ..store.criteria import Criterion, criteria_of
from ..store.filter import Filter, tags
from ..store.goals import KEY, OPEN, addresses_in, is_goal, signer_of, state_of, terms_of, waits_for
from ..store.grains import Row
from ..store.readings.corrections import ALWAYS
from ..store.storage import Storage
from ..times import now_ms
from .judging import Devices, Judge, Snapshot, Verdict, on_devices
from .metrics import AHEAD_MS, Start
from .observations import Observation
from .records import SHORT, citing, grains, list_in, load, resolve, text_in

STATES = ("active", "suspended", "satisfied", "failed", "withdrawn")
WAITING = "waiting for the goals that it depends on"  # the reason of one that starts by itself
USUAL_PRIORITY = 3
LATE = "its deadline has passed"


class StoredGoal:
    """One goal at one moment. Any of its versions names it; its `address` is the first."""

    def __init__(self, storage: Storage, row: Row) -> None:
        self.storage = storage
        self.versions = storage.guard.lineage(row)
        self.addresses = [version.grain.address for version in self.versions]
        self.address, self.current = self.addresses[0], self.addresses[-1]
        self.terms = terms_of(self.versions)
        self.state = state_of(self.versions[-1])
        self.description = text_in(self.terms, "description") or ""
        self.reason = text_in(self.terms, "state_reason")
        self.evidence = addresses_in(self.terms.get("satisfaction_evidence"))

    def __str__(self) -> str:
        return f"the goal {self.description[:60]!r} ({self.address[:SHORT]})"

    @property
    def is_waiting(self) -> bool:
        return self.state == "suspended" and self.reason == WAITING

    @property
    def key(self) -> str | None:
        keys = (tag for tag in tags(self.versions[0].grain.fields) if tag.startswith(KEY))
        return min((tag.removeprefix(KEY) for tag in keys), default=None)

    @property
    def is_late(self) -> bool:
        deadline = self.terms.get("deadline")
        return type(deadline) is int and now_ms() >= deadline

    def why_given_up(self) -> str | None:
        """Why work on it must end for good: by itself, or by a goal on every way up from it."""
        rising, seen, reasons = [self], {self.address}, []
        for goal in rising:
            whose = "its goal" if goal is self else str(goal)
            if goal.state == "failed":
                is_plain = goal is self and goal.reason
                reasons.append(
                    goal.reason
                    if is_plain
                    else f"{whose} failed: {goal.reason or 'no reason was given'}"
                )
            elif goal.state == "withdrawn":
                reasons.append(f"{whose} was withdrawn")
            elif goal.state in OPEN and goal.is_late:
                reasons.append(LATE if goal is self else f"the deadline of {goal} has passed")
            elif parents := goal.linked("parent_goals"):
                rising += [parent for parent in parents if parent.address not in seen]
                seen.update(parent.address for parent in parents)
            else:
                return None
        return next(iter(reasons), None)

    def linked(self, name: str) -> list["StoredGoal"]:
        """Its `parent_goals` or its `depends_on`, as far as they are here."""
        found = (goal_at(self.storage, address) for address in addresses_in(self.terms.get(name)))
        return list({goal.address: goal for goal in found if goal}.values())

    def linking(self, name: str) -> list["StoredGoal"]:
        """Its children, or the goals that depend on it."""
        rows = (row for row in citing(self.storage, *self.addresses) if is_goal(row.grain.fields))
        own = set(self.addresses)
        naming = (row for row in rows if own & set(addresses_in(row.grain.fields.get(name))))
        found, seen = [], set()
        for row in naming:
            if row.grain.address not in seen:
                found.append(goal := StoredGoal(self.storage, row))
                seen.update(goal.addresses)
        return [goal for goal in found if own & set(addresses_in(goal.terms.get(name)))]

    def ancestry(self) -> Iterator["StoredGoal"]:
        """Itself, then its parents and theirs, each once."""
        found, seen = [self], {self.address}
        for goal in found:
            yield goal
            new = [parent for parent in goal.linked("parent_goals") if parent.address not in seen]
            seen.update(parent.address for parent in new)
            found += new

    def waits_for(self) -> list[str]:
        return waits_for(self.storage.guard, self.terms) if self.state in OPEN else []

    def priority(self) -> int:
        """1 is the most urgent. A goal that has none takes its nearest ancestor's."""
        stated = (goal.terms.get("priority") for goal in self.ancestry())
        return next((number for number in stated if type(number) is int), USUAL_PRIORITY)

    def rank(self) -> tuple[int, int]:
        return self.priority(), self.versions[0].id

    def criteria(self) -> list[Criterion]:
        return criteria_of(self.terms.get("criteria_structured"))

    def start(self, fallback_ms: int) -> Start:
        """When it last became active, with nothing left to wait for."""
        states = [version.grain.fields.get("goal_state") for version in self.versions]
        turns = [
            n for n, now in enumerate(states) if now == "active" and (not n or states[n - 1] != now)
        ]
        rows = [self.versions[turns[-1] if turns else -1]]
        rows += [goal.versions[-1] for goal in self.linked("depends_on")]
        # The time on a delegation is by another robot's clock.
        is_foreign = "delegate_to" in self.terms
        starts = (Start(r.stored_ms if is_foreign else r.grain.time_ms, r.id) for r in rows)
        start, now = max(starts), now_ms()
        return start if start.time_ms <= now + AHEAD_MS else Start(min(fallback_ms, now))

    def placed(self, criteria: list[Criterion], devices: Devices) -> list[Criterion]:
        named = (text_in(context_of(goal.terms), "device") for goal in self.ancestry())
        subject = text_in(self.terms, "subject")
        subject = subject and self.storage.names().present(subject, ALWAYS - 1)
        is_device = any(sensor.device == subject for sensor in self.storage.series.sensors())
        return on_devices(criteria, *named, devices, subject if is_device else None)

    def judge(self, devices: Devices, opened_ms: int) -> Judge:
        return Judge(self.storage, self.placed(self.criteria(), devices), self.start(opened_ms))

    def verdict(self, devices: Devices, opened_ms: int, judge: Judge | None = None) -> Verdict:
        """For a goal that is over, on the evidence that it ended with. Else see `verdict_now`."""
        if self.state == "suspended" or self.waits_for():
            return Verdict((), "it has not begun, or is suspended")
        try:
            if self.state != "active":
                cited = filter(None, (load(self.storage, address) for address in self.evidence))
                judge = Judge(self.storage, self.placed(self.criteria(), devices), Start(0))
                return judge.given([Observation.seen(self.storage, grain) for grain in cited], None)
            return (judge or self.judge(devices, opened_ms)).now()
        except GrainwireError as error:
            return Verdict((), str(error))

    def shortfall(self, devices: Devices, opened_ms: int) -> list[str]:
        """The last stored readings, unless they meet its criteria. No board is waited for."""
        with suppress(GrainwireError):
            judge = self.judge(devices, opened_ms)
            judge.takes_what_is_stored = True
            if not (verdict := self.verdict(devices, opened_ms, judge)):
                return verdict.evidence
        return []

    def data(self) -> dict[str, Any]:
        try:
            criteria = list(map(str, self.criteria()))
        except GrainwireError as error:
            criteria = [f"not valid: {error}"]
        last, progress = self.versions[-1].grain, self.terms.get("progress")
        return {
            "address": self.address,
            "current": self.current,
            "key": self.key,
            "description": self.description,
            "state": self.state,
            "reason": self.reason,
            "priority": self.priority(),
            "progress": progress if isinstance(progress, float) else None,
            "subject": text_in(self.terms, "subject"),
            "deadline_ms": due if type(due := self.terms.get("deadline")) is int else None,
            "delegate_to": text_in(self.terms, "delegate_to"),
            "parents": [goal.address for goal in self.linked("parent_goals")],
            "depends_on": [goal.address for goal in self.linked("depends_on")],
            "blocked": bool(self.waits_for()),
            "criteria": criteria or list_in(self.terms, "criteria", str),
            "evidence": self.evidence,
            "time_ms": last.time_ms,
            "signer": signer_of(self.storage.guard, last),
        }


def goal_at(storage: Storage, address: str) -> StoredGoal | None:
    row = storage.grains.find(address)
    return StoredGoal(storage, row) if row and is_goal(row.grain.fields) else None


def goal_named(storage: Storage, named: object) -> StoredGoal:
    address = resolve(storage, named)
    if goal := goal_at(storage, address):
        return goal
    raise NotFoundError(f"{address[:SHORT]} is not a goal")


def verdict_now(
    storage: Storage, named: object, devices: Devices, opened_ms: int, snapshot: Snapshot
) -> Verdict:
    """Once its devices have sent what they hold. The caller must hold no lock on the store."""
    judge = None
    with snapshot():
        goal = goal_named(storage, named)
        with suppress(GrainwireError):  # the verdict says what is wrong
            judge = goal.judge(devices, opened_ms) if goal.state == "active" else None
    if judge:
        judge.catch_up(snapshot)
    with snapshot():
        return goal_named(storage, named).verdict(devices, opened_ms, judge)


def stored_goals(storage: Storage, *states: str) -> list[StoredGoal]:
    """In these states or in any, in the order of their arrival."""
    if unknown := set(states) - set(STATES):
        raise GrainwireError(f"a goal is {', '.join(STATES)}, and never {min(unknown)}")
    with_ended = not states or "withdrawn" in states
    found, seen = [], set()
    for grain in list(grains(storage, Filter(type="goal", superseded=with_ended))):
        may_fit = with_ended or grain.fields.get("goal_state") in states
        if may_fit and grain.address not in seen and (goal := goal_at(storage, grain.address)):
            seen.update(goal.addresses)
            found += [goal] if not states or goal.state in states else []
    return sorted(found, key=lambda goal: goal.versions[0].id)


def list_goals(storage: Storage, state: str | None = None) -> list[dict[str, Any]]:
    """Plain data, oldest first. `open` stands for active and suspended."""
    with storage.database.snapshot():
        found = {goal.address: goal.data() for goal in stored_goals(storage)}
    for goal in found.values():
        goal["children"] = []
    for goal in found.values():
        for parent in filter(None, map(found.get, goal["parents"])):
            parent["children"].append(goal["address"])
    states = OPEN if state == "open" else (state,)
    return [goal for goal in found.values() if state is None or goal["state"] in states]
