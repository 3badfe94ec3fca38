"""`Robot`: one robot's goals, workflows, checkpoints and rules, beside a running gateway."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..oms.did import SigningKey
from ..oms.errors import GrainwireError, brief
from ..service.ordering import DEFAULT_TIMEOUT_S
from ..store.criteria import Written
from ..store.goals import OPEN
from ..store.replication import EVERYONE
from ..store.sqlite.folder import DataFolder
from ..times import When
from . import acting, checkpoints, observations, rules, workflows
from .attachments import Attachments
from .awaiting import in_thread
from .checkpoints import Checkpoint
from .declaring import Terms, declare
from .delegation import set_trust
from .functions import by_name
from .goal import Goal
from .goal_graph import StoredGoal, goal_named, stored_goals
from .judging import Devices, several
from .ledger import Ledger
from .lifetime import Lifetime
from .logbook import NAMESPACE, Logbook, checked_text, checked_time
from .observations import Observation
from .rules import Rule
from .run_log import Run
from .runner import Launcher
from .scheduler import Scheduler
from .traces import trace
from .workflows import Workflow

if TYPE_CHECKING:
    from typing_extensions import Unpack

Function = TypeVar("Function", bound=Callable[..., Any])


class Robot:
    """All that it writes is signed, and on the disk when the call returns. Threads may share one.

    It signs with its store's own key unless given another. `device` names the board whose readings
    count where a goal names none: one for all metrics, or a mapping with one for each. With
    `afresh`, what an interrupted program had finished is done anew.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        *,
        key: SigningKey | None = None,
        device: Devices = None,
        steps: object = None,
        namespace: str = NAMESPACE,
        afresh: bool = False,
    ) -> None:
        if "://" in str(path):
            raise GrainwireError("a robot works on a data folder of its own, not on a hub")
        folder = DataFolder(Path(path).expanduser())
        self._log = Logbook(folder, name, key, namespace)
        runs = folder.own_folder("runs")
        self._ledger = Ledger(self._log, runs, afresh)
        self._lifetime = Lifetime(self._log, self._ledger)
        self._launcher = Launcher(self._log, device, runs, self._ledger, self.find)
        self._functions = self._launcher.functions
        self._scheduler = Scheduler(self._log, device, self._launcher, self._lifetime)
        self.name, self.did = self._log.name, self._log.did
        self.content = Attachments(self._log)
        if steps is not None:
            self._functions.add_steps(steps)

    def close(self) -> None:
        """This stops its runs. In a `finally`, it sees the error that is ending the program."""
        self._lifetime.close(sys.exc_info()[1])

    def __enter__(self) -> "Robot":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._lifetime.close(error)

    def goal(self, description: str, **terms: "Unpack[Terms]") -> Goal:
        """Set a goal. After a restart, the same call gives the one that it gave before."""
        address = declare(self._log, description, terms, self._ledger)
        for workflow in several(terms.get("workflow"), terms.get("rollback")):
            self._functions.add_listed(workflow, address)
        return Goal(self.goal, self._scheduler, address)

    def find(self, address: object) -> Goal:
        """By the address of any of its versions, or the first eight digits or more."""
        with self._log.reading() as folder:
            return self._handles([goal_named(folder, address)])[0]

    def goals(self, *states: str) -> list[Goal]:
        """In these states, or in any: the most urgent first."""
        with self._log.reading() as folder:
            return self._handles(sorted(stored_goals(folder, *states), key=StoredGoal.rank))

    def next_goal(self) -> Goal | None:
        """The most urgent of this robot's goals that waits for nothing and has no open sub-goal."""
        for goal in self._scheduler.ready():
            if not any(child.state in OPEN for child in self._scheduler.children(goal.address)):
                self._scheduler.begin(goal.address)
                return self.find(goal.address)
        return None

    def work(self, timeout: float = 10) -> None:
        """Finish what was cut off, then run this robot's goals until none can get further."""
        with self._lifetime.running():
            self._scheduler.work(timeout)

    async def work_async(self, timeout: float = 10) -> None:
        await in_thread(lambda: self.work(timeout))

    def step(self, function: Function) -> Function:
        """A decorator: the function does the step of its name."""
        self._functions.add_steps(by_name([function]))
        return function

    def condition(self, function: Function) -> Function:
        """A decorator: the function decides the edges whose condition is its name."""
        self._functions.conditions |= by_name([function])
        return function

    def workflow(
        self,
        trigger: str,
        steps: Sequence[Any],
        *,
        edges: Iterable[Sequence[Any] | Mapping[str, Any]] | None = None,
        retries: Mapping[Any, int] | None = None,
    ) -> Workflow:
        """Steps are names or functions. An edge is (from, to[, condition[, max_cycles]])."""
        if isinstance(steps, str) or not isinstance(steps, Iterable):
            raise GrainwireError(f"a workflow's steps are a list, not {brief(steps)}")
        steps, listed = list(steps), None if edges is None else list(edges)
        own = by_name(steps)
        deciding = by_name(e[2] for e in listed or () if isinstance(e, tuple | list) and len(e) > 2)
        defined = workflows.define(self._log, trigger, steps, listed, retries)
        self._functions.made_with[defined] = own
        self._functions.add_listed(defined)
        self._functions.conditions |= deciding
        return defined

    def workflows(self, trigger: str | None = None) -> list[Workflow]:
        """Those in force, in the order in which `run` prefers them."""
        trigger = trigger and checked_text("a trigger", trigger)
        with self._log.reading() as folder:
            return workflows.with_trigger(folder, trigger, self.name)

    def run(self, workflow: object, /, **state: Any) -> Run:
        """Run or resume a workflow, by its trigger, that serves no goal."""
        self._functions.add_listed(workflow)
        with self._lifetime.running():
            return self._launcher.run_alone(workflow, state)

    async def run_async(self, workflow: object, /, **state: Any) -> Run:
        return await in_thread(lambda: self.run(workflow, **state))

    def checkpoint(
        self,
        state: Mapping[str, Any],
        plan: Iterable[str] = (),
        history: Iterable[Mapping[str, Any] | str] = (),
        *,
        goal: object = None,
    ) -> Checkpoint:
        with self._log.writing() as folder:
            task = None if goal is None else goal_named(folder, goal)
            return checkpoints.save(self._log, state, plan, history, task)

    def resume(self, goal: object = None, *, of: str | None = None) -> Checkpoint | None:
        """The latest checkpoint: this robot's, that `of` another, or anyone's for a goal."""
        with self._log.reading() as folder:
            task = None if goal is None else goal_named(folder, goal)
            return checkpoints.latest(self._log, task, of)

    def rule(
        self,
        text: str,
        *,
        limit: Written | Iterable[Written] | None = None,
        changed_by: str | Iterable[str] = (),
        reason: str | None = None,
        key: SigningKey | None = None,
    ) -> Rule:
        """A safety rule that only the DIDs in `changed_by` can change: by default, nobody."""
        subject = self.name if self._log.is_named else EVERYONE
        return rules.lay_down(self._log, text, subject, limit, changed_by, reason, key)

    def change_rule(
        self,
        rule: object,
        text: str,
        *,
        limit: Written | Iterable[Written] | None = None,
        key: SigningKey | None = None,
    ) -> Rule:
        return rules.change_rule(self._log, rule, text, limit, key)

    def rules(self) -> list[Rule]:
        """Every safety rule in force in this store, oldest first."""
        with self._log.reading() as folder:
            return rules.rules_in_force(folder)

    def permits(self, **values: object) -> bool:
        """Are these values within the limits of all this robot's rules?"""
        return rules.permits(self._log, values)

    def call(
        self,
        device: str,
        command: str,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        timeout: float = DEFAULT_TIMEOUT_S,
        **more: Any,
    ) -> Any:
        """Run a board's command through the gateway, and return its result.

        It raises `CommandError` unless the command is done, as when a rule limits an argument.
        """
        return acting.call(
            self._log, device, command, {**(arguments or {}), **more}, timeout
        ).unwrap()

    def observe(
        self,
        sensor: str,
        value: object = None,
        *,
        type: str = "host",
        unit: str | None = None,
        frame_id: str | None = None,
        sync_group: str | None = None,
        content: object = None,
        sources: object = None,
        namespace: str | None = None,
    ) -> Observation:
        """Record a number, a text or a dict of channels. With `sources` it is a fused one."""
        more: dict[str, Any] = {"observer_type": type, "frame_id": frame_id, "namespace": namespace}
        more |= {"sync_group": sync_group, "content_refs": several(content) or None}
        with self._log.writing() as folder:
            fused = {} if sources is None else observations.fusing(folder, several(sources))
            given = {k: v for k, v in more.items() if v is not None}
            return observations.observe(self._log, sensor, value, unit, fused | given)

    def capture(self, sync_group: str, since: When | None = None) -> list[Observation]:
        """All that boards and the host observed in a sync group, oldest first."""
        since_ms = checked_time("`since`", since or None)
        with self._log.reading() as folder:
            return observations.captured(folder, sync_group, since_ms)

    def trust(self, did: str, trusted: bool = True) -> None:
        """Let this store's robots take goals from a DID, or no longer."""
        with self._log.writing() as folder:
            set_trust(folder, did, trusted)

    def receive(self, path: str | os.PathLike[str]) -> list[Goal]:
        """Verify and store what `Goal.export` wrote. Returns its topmost goals."""
        from .parcels import read_parcel

        return list(map(self.find, read_parcel(self._log, Path(path).expanduser())))

    def trace(self, address: object) -> dict[str, Any]:
        """Why did this happen? A tree of plain data, as `grainwire trace` prints it."""
        with self._log.alone() as folder:
            return trace(folder, address)

    def _handles(self, goals: list[StoredGoal]) -> list[Goal]:
        return [Goal(self.goal, self._scheduler, goal.address) for goal in goals]
