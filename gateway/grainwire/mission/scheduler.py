"""Seeing a goal through: its sub-goals, then its workflows, then its criteria; or its rollback."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..oms.errors import GrainError, GrainwireError
from ..store.database import StoreError
from ..store.goals import OPEN
from . import run_log, transitions
from .delegation import check_may_act, is_own
from .functions import MissingStepError
from .goal_graph import StoredGoal, goal_named, stored_goals
from .interruption import POLL_S, current
from .judging import Devices
from .lifetime import Lifetime
from .logbook import Logbook
from .run_log import rollbacks_due
from .runner import BusyError, Launcher


def is_held_up(goal: StoredGoal) -> bool:
    """Is it suspended, waiting or over, or is that so on every way up from it?"""
    rising, seen = [goal], {goal.address}
    for one in rising:
        if (one.state == "active" or one.is_waiting) and not one.waits_for():
            if not (parents := one.linked("parent_goals")):
                return False
            rising += [parent for parent in parents if parent.address not in seen]
            seen.update(parent.address for parent in parents)
    return True


def _is_midway(goal: StoredGoal) -> bool:
    """Is a run of it not over or a rollback due, or is that so below it?"""
    below, seen = [goal], {goal.address}
    for one in below:
        if rollbacks_due(one) or not all(run.is_over for run in run_log.runs_of(one)):
            return True
        new = [child for child in _to_wind_up(one) if child.address not in seen]
        seen.update(child.address for child in new)
        below += new
    return False


def _to_wind_up(goal: StoredGoal) -> list[StoredGoal]:
    """The sub-goals that it has taken with it, if it was given up. A suspended one stays so."""
    children = (one for one in goal.linking("parent_goals") if one.state in ("active", "failed"))
    return [child for child in children if child.why_given_up()] if goal.why_given_up() else []


@contextmanager
def _noting(refusals: list[GrainwireError]) -> Iterator[None]:
    """A goal that cannot be run does not hold up the others. A store in trouble stops them all."""
    try:
        yield
    except BusyError:
        pass
    except StoreError:
        raise
    except GrainwireError as error:
        refusals.append(error)


class Scheduler:
    def __init__(
        self, log: Logbook, devices: Devices, launcher: Launcher, lifetime: Lifetime
    ) -> None:
        self.running = lifetime.running
        self.log = log
        self.devices = devices
        self._launcher = launcher

    def goal(self, address: str) -> StoredGoal:
        with self.log.reading() as storage:
            return goal_named(storage, address)

    def children(self, address: str) -> list[StoredGoal]:
        with self.log.reading():
            children = self.goal(address).linking("parent_goals")
        return [child for child in children if child.state != "withdrawn"]

    def ready(self) -> list[StoredGoal]:
        """This robot's goals that nothing holds up, the most urgent first."""
        with self.log.reading() as storage:
            goals = (goal for goal in stored_goals(storage, *OPEN) if is_own(self.log, goal))
            return sorted((goal for goal in goals if not is_held_up(goal)), key=StoredGoal.rank)

    def begin(self, address: str) -> None:
        with self.log.writing():
            transitions.wake(self.log, self.goal(address))

    def work(self, timeout: float) -> None:
        with self.log.reading() as storage:
            failed = filter(_is_midway, stored_goals(storage, "failed"))
            due = [goal.address for goal in failed if is_own(self.log, goal)]
            cut_off = run_log.unfinished(self.log)
        refusals: list[GrainwireError] = []
        for address in due:
            with _noting(refusals):
                self._pursue(address, timeout)
        for run in cut_off:
            with _noting(refusals):
                self._launcher.run_alone(run.workflow, None)
        tried: set[str] = set()
        while untried := [address for address in self._tops() if address not in tried]:
            before = self.log.goal_changes
            with _noting(refusals):
                self.run(untried[0], timeout)
            tried = {untried[0]} | (tried if self.log.goal_changes == before else set())
        if refusals:
            raise refusals[0]

    def run(self, address: str, timeout: float) -> bool:
        """A missing function anywhere below the goal is refused before anything moves."""
        with self.log.reading():
            below, seen = [self.goal(address)], {address}
            for goal in below:
                if goal.state in OPEN and self._is_local(goal):
                    self._launcher.checked(goal)
                    new = [g for g in self.children(goal.address) if g.address not in seen]
                    seen.update(child.address for child in new)
                    below += new
        was_open = below[0].state in OPEN
        if self._pursue(address, timeout):
            return True
        with self.log.reading():  # a rollback above it has waited for its step to end
            above = [goal for goal in self.goal(address).ancestry() if rollbacks_due(goal)]
        for goal in above if was_open else ():
            self.roll_back_if_able(goal.address)
        return False

    def run_in_turn(self, address: str, timeout: float) -> bool:
        """If another is running it, wait for that. A step could be waiting for itself."""
        while True:
            try:
                return self.run(address, timeout)
            except BusyError:
                if current().is_in_a_step:
                    raise
            current().sleep(POLL_S)

    def _is_local(self, goal: StoredGoal) -> bool:
        return "delegate_to" not in goal.terms or is_own(self.log, goal)

    def _pursue(self, address: str, timeout: float) -> bool:
        with self.log.reading():
            goal = self.goal(address)
            if goal.state not in OPEN and not (_is_midway(goal) and self._is_local(goal)):
                return goal.state == "satisfied"
            has_begun = not goal.why_given_up() or _is_midway(goal)
        with self._launcher.alone(address) as lock, self._launcher.noting_cuts(address):
            with self.log.writing():
                goal = self.goal(address)
                check_may_act(self.log, goal, does_the_work=True)
                if unmet := goal.waits_for():
                    raise GrainwireError(f"{goal} depends on {unmet[0]}, which is not satisfied")
                transitions.wake(self.log, goal)
            if self.goal(address).state in ("active", "satisfied"):
                self._attempt(address, timeout)
            with self.log.reading():
                goal = self.goal(address)
                reason, below = goal.why_given_up(), _to_wind_up(goal)
                below = [child for child in below if self._is_local(child) and _is_midway(child)]
            if reason and (has_begun or goal.is_late):
                self._fail(address, reason)
            for child in below:  # the innermost is rolled back first
                self._pursue(child.address, timeout)
            self._launcher.roll_back(address)
            if self.goal(address).state not in OPEN:  # nothing is left for a lock to guard
                with suppress(OSError):
                    lock.unlink()
        return self.goal(address).state == "satisfied"

    def roll_back_if_able(self, address: str) -> None:
        """Otherwise it stays due, for the program that has the functions or is running the goal."""
        with self.log.reading():
            try:
                check_may_act(self.log, self.goal(address), does_the_work=True)
                self._launcher.checked(self.goal(address))
            except GrainwireError:
                return
        with suppress(BusyError, MissingStepError):
            self._pursue(address, 0)

    def _tops(self) -> list[str]:
        with self.log.reading():
            ready = {goal.address: goal for goal in self.ready()}
            above = ((a, {p.address for p in g.linked("parent_goals")}) for a, g in ready.items())
            return [address for address, parents in above if not parents & ready.keys()]

    def _attempt(self, address: str, timeout: float) -> None:
        with self.log.reading():
            goal = self.goal(address)
            if goal.state == "active" and goal.why_given_up():
                return
            criteria, workflows = goal.criteria(), self._launcher.checked(goal)
        if not self._children_are_done(address, timeout):
            return
        done = []
        for run in self._launcher.runs(
            address, workflows, run_log.WORK, lambda: self._is_on(address)
        ):
            if run.is_over and not run.ok:
                self._fail(address, run.error or "its run was withdrawn", run.end)
            if not run.ok:
                return
            done.append(run.end)
        if self.goal(address).state != "active":
            return
        try:
            if criteria:
                verdict = transitions.satisfy_when_met(
                    self.log,
                    address,
                    self.devices,
                    timeout,
                    goes_on=lambda: self._is_wanted(address),
                )
                if verdict.state == "unmet" and done and self._is_wanted(address):
                    self._fail(address, str(verdict), *verdict.evidence, *done)
            elif evidence := [child.current for child in self.children(address)] + done:
                transitions.satisfy(self.log, address, evidence, self.devices)
        except GrainError as error:
            if error.code != "ERR_EVIDENCE_REQUIRED":  # that leaves it active, for more evidence
                raise

    def _children_are_done(self, address: str, timeout: float) -> bool:
        """They are listed again after each round, since a step may have added one."""
        tried: set[str] = set()
        while self._is_on(address):
            with self.log.reading():
                children = self.children(address)
                local = list(filter(self._is_local, children))
                failed = next((child for child in children if child.state == "failed"), None)
                untried = (g for g in local if g.state in OPEN and g.address not in tried)
                queue = [goal.address for goal in sorted(untried, key=StoredGoal.rank)]
            if failed:
                if failed in local:  # its rollback may have been cut off
                    self._pursue(failed.address, timeout)
                reason = ": ".join(filter(None, (failed.description, failed.reason)))
                self._fail(address, reason, failed.current)
            elif done := self._round(address, queue, timeout):
                tried.update(done)
            else:
                return all(child.state == "satisfied" for child in children)
        return False

    def _round(self, parent: str, queue: list[str], timeout: float) -> list[str]:
        """Always the first that is free to go, until one is not satisfied. Returns those tried."""
        tried: list[str] = []
        while self._is_on(parent):
            with self.log.reading():
                child = next((one for one in queue if not is_held_up(self.goal(one))), None)
            if child is None:
                break
            queue.remove(child)
            tried.append(child)
            if not self._pursue(child, timeout):
                break
        return tried

    def _is_on(self, address: str) -> bool:
        """A goal that a step satisfied early still runs its workflow to the end."""
        with self.log.reading():
            goal = self.goal(address)
            return goal.state == "satisfied" or not (goal.why_given_up() or is_held_up(goal))

    def _is_wanted(self, address: str) -> bool:
        with self.log.reading():
            return not self.goal(address).why_given_up()

    def _fail(self, address: str, reason: str, *evidence: str | None) -> None:
        with self.log.writing():
            if self.goal(address).state in OPEN:
                transitions.change(self.log, address, "failed", reason, filter(None, evidence))
