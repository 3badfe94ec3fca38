"""Starting and resuming the runs of a goal's workflows, and of workflows that serve none."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from ..oms.errors import GrainwireError, brief
from ..store.content import beside_the_keys
from ..store.mission_goals import addresses_in
from . import checkpoints, runs
from .functions import Functions, function_name
from .goals import StoredGoal, goal_named
from .judging import Devices
from .logbook import Logbook
from .records import kind, list_in, load, related
from .running import Runner
from .runs import ROLLBACK, WORK, Run, StoredRun, runs_of
from .workflows import Workflow, workflow_named

if TYPE_CHECKING:
    from .goal import Goal


class BusyError(GrainwireError):
    """Another process or thread is running the same thing."""


def rollbacks_due(goal: StoredGoal) -> bool:
    named = addresses_in(goal.terms.get("rollback_on_failure")) if goal.state == "failed" else []
    over = (
        [run for run in runs_of(goal) if run.purpose == ROLLBACK and run.is_over] if named else []
    )
    return len(over) < len(named)


class Performer:
    def __init__(self, log: Logbook, devices: Devices, handle: Callable[[str], "Goal"]) -> None:
        self._log = log
        self._devices = devices
        self._handle = handle
        self.functions = Functions()

    def checked(self, goal: StoredGoal) -> list[str]:
        """A goal's workflows. What would stop it half-way is refused before anything moves."""
        links = list_in(goal.terms, "related_to")
        named = [one.get("hash") for one in links if one.get("relation_type") == "depends_on"]
        for one in (*named, *list_in(goal.terms, "rollback_on_failure", str)):
            if not addresses_in(one):
                raise GrainwireError(f"{goal} names {brief(one)}, which is not an address")
        found = []
        for link in related(goal.terms, "depends_on") if goal.state != "failed" else ():
            if (grain := load(goal.folder, link)) is None:
                raise GrainwireError(f"{goal} depends on {link}, which is not in this store")
            found += [link] if kind(grain) == "workflow" else []
        allowed = set(list_in(goal.terms, "authorized_tools", str))
        for address in (*found, *addresses_in(goal.terms.get("rollback_on_failure"))):
            workflow = workflow_named(goal.folder, address)
            self.functions.steps_of(goal.folder, workflow, goal.address)
            names = {function_name(goal.folder, workflow, step) for step in workflow.steps}
            if allowed and (others := names - allowed):
                raise GrainwireError(f"{goal} does not authorise the step {min(others)}")
        return found

    def runs(
        self, address: str, workflows: list[str], purpose: str, may_go_on: Callable[[], bool]
    ) -> Iterator[StoredRun]:
        """Each in turn, as far as it gets. A new one starts with the goal's latest state."""
        for place, named in enumerate(workflows):
            with self._log.writing() as folder:
                goal = goal_named(folder, address)
                own = [run for run in runs_of(goal) if run.purpose == purpose]
                if place < len(own):
                    run = own[place]
                else:
                    saved = checkpoints.latest(self._log, goal, None)
                    state = saved.state if saved else {}
                    run = runs.start(self._log, workflow_named(folder, named), goal, purpose, state)
            yield run if run.is_over else self._go(run, may_go_on)

    def roll_back(self, address: str) -> None:
        """One rollback that fails does not keep the next from being tried."""
        with self._log.writing() as folder:
            goal = goal_named(folder, address)
            for run in runs_of(goal) if goal.state == "failed" else ():
                if run.purpose == WORK and not run.is_over:
                    runs.finish(self._log, run, "its goal failed", None)
            if not rollbacks_due(goal):
                return
            self.checked(goal)
        named = addresses_in(goal.terms.get("rollback_on_failure"))
        list(self.runs(address, named, ROLLBACK, lambda: True))

    def run_alone(self, named: object, state: Mapping[str, Any]) -> Run:
        """One that was cut off goes on, in the version and with the state that it had."""
        with self._log.reading() as folder:
            workflow = workflow_named(folder, named, self._log.name)
            lineage = folder.guard.lineage(folder.writing.row(workflow.address))
        versions = [row.grain.address for row in lineage]
        with self.alone(f"{self._log.name} {versions[0]}"):
            with self._log.writing():
                run = next((r for r in runs.unfinished(self._log) if r.workflow in versions), None)
                if run is None:
                    self.functions.steps_of(folder, workflow, None)
                    run = runs.start(self._log, workflow, None, WORK, state)
            self._go(run, lambda: True)
        return Run(run.address, run.ok, run.error, run.results, run.state)

    def _go(self, run: StoredRun, may_go_on: Callable[[], bool]) -> StoredRun:
        with self._log.reading() as folder:
            workflow = Workflow(folder.writing.row(run.workflow).grain)
        goal = self._handle(run.goal) if run.goal else None
        Runner(self._log, run, workflow, self.functions, self._devices, goal).go(may_go_on)
        return run

    @contextmanager
    def alone(self, task: str) -> Iterator[Path]:
        """The system frees a dead process's lock, which tells cut off from under way."""
        locks = beside_the_keys(self._log.folder, "runs")
        locks.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(locks / hashlib.sha256(task.encode()).hexdigest()[:24], mode=0o600)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise BusyError("another program or thread is running this just now") from None
        try:
            yield Path(lock.lock_file)
        finally:
            lock.release()
