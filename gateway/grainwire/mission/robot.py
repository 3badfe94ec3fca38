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
    """One robot's goals, workflows and safety rules.

    All that it writes is signed, and is on the disk when the call returns. Threads may share one,
    and any process may open one beside a running gateway.

    - `path` is a data folder or a database file.
    - `name` is the `subject` of what it writes, and is its DID by default.
    - `key` signs what it writes, and is the store's own by default.
    - `device` names the board whose readings count where a goal names none: one for all metrics, or
      a mapping with one for each.
    - `steps` is a mapping, object or module that has the steps' functions.
    - With `afresh`, what an interrupted program had finished is done anew.

    Goals, workflows, checkpoints and rules that came as plain grains, through `Store.put`, an
    import or a hub, work like its own.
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
        """Stop its runs, and close it.

        Their goals stay active. Called in a `finally`, it sees the error that is ending the
        program.
        """
        self._lifetime.close(sys.exc_info()[1])

    def __enter__(self) -> "Robot":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._lifetime.close(error)

    def goal(self, description: str, **terms: "Unpack[Terms]") -> Goal:
        """Set a goal, or find it again after a restart. The terms are `until`, `workflow`,
        `rollback`, `key`, `priority`, `deadline`, `after`, `parents`, `device`, `delegate_to` and
        `evidence_required`.

        Where a term takes several things, it also takes one.

        - `key` is a text or a whole number that always gives the goal that first had it, with its
          first terms. Each robot has its own keys, and shares those of goals that name no robot.
          Retention keeps such goals. Set under a new parent, one serves that parent too.
        - `until` has its criteria, each a text such as "force < 50" or a mapping.
        - `device` is the board for its criteria and its sub-goals'.
        - `priority` is from 1, the most urgent, to 5. By default it is its nearest ancestor's, or
          3.
        - `parents` are the goals that it serves.
        - `after` has the goals that must be satisfied first. Until then it is suspended.
        - `workflow` and `rollback` are workflows, or their triggers.
        - `deadline` is epoch milliseconds or a written time, but no age. At that time `run` stops
          its step and fails it.
        - `evidence_required` is how many grains it takes to satisfy it.
        - `delegate_to` is the DID of the robot that is to do it.

        A criterion's mapping has these keys. The first three are needed.

        - `metric` is a sensor's id, or `sensor.channel`. A channel alone or a sensor's `subject`
          will do too, but not for the host's texts.
        - `operator` is lt, gt, lte, gte, eq or neq.
        - `threshold` is a number, compared as a decimal, where true is 1. For eq and neq it may be
          a text.
        - `window_ms` is how old the reading may be: 60,000 by default.
        - `device` and `measurement_ns` are the board and the namespace that it must come from.
        - `unit` is the threshold's, and by default the sensor's own. Nothing is converted.
        """
        address = declare(self._log, description, terms, self._ledger)
        for workflow in several(terms.get("workflow"), terms.get("rollback")):
            self._functions.add_listed(workflow, address)
        return Goal(self.goal, self._scheduler, address)

    def find(self, address: object) -> Goal:
        """Return the goal with that address.

        That of any of its versions will do, or the first eight digits or more.
        """
        with self._log.reading() as folder:
            return self._handles([goal_named(folder, address)])[0]

    def goals(self, *states: str) -> list[Goal]:
        """List goals, the most urgent first.

        With no `states`, it lists those in every state.
        """
        with self._log.reading() as folder:
            return self._handles(sorted(stored_goals(folder, *states), key=StoredGoal.rank))

    def next_goal(self) -> Goal | None:
        """Return the most urgent goal that can start.

        That is one of this robot's that waits for nothing and has no open sub-goal. A robot's goals
        are those whose `assigned_agent` or `subject` it is, the local ones that name no robot, and
        verified delegations. A robot with no name takes all local goals.
        """
        for goal in self._scheduler.ready():
            if not any(child.state in OPEN for child in self._scheduler.children(goal.address)):
                self._scheduler.begin(goal.address)
                return self.find(goal.address)
        return None

    def work(self, timeout: float = 10) -> None:
        """Run its goals until none can get further.

        It first finishes what was cut off, and any rollback that is due. `timeout` is as for
        `Goal.run`.
        """
        with self._lifetime.running():
            self._scheduler.work(timeout)

    async def work_async(self, timeout: float = 10) -> None:
        """Do `work` under asyncio."""
        await in_thread(lambda: self.work(timeout))

    def step(self, function: Function) -> Function:
        """Decorate the function for the step of its name."""
        self._functions.add_steps(by_name([function]))
        return function

    def condition(self, function: Function) -> Function:
        """Decorate the function for the condition of its name."""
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
        """Define steps to run, under the name `trigger`.

        Steps are functions or their names, and run one at a time. A function is a `def` or an
        `async def` of one `Step`, or of nothing. A parameter with a default keeps it, unless it is
        named `step`. If a function is missing or takes more, a run is refused before anything
        moves.

        The same definition again is the one that is there. A new one for that trigger supersedes
        this robot's earlier one, also for the goals that have not begun it. A run that was cut off
        ends in the version that it began with.

        `retries` says, by step, how often it is tried again. With no `edges`, the steps run in
        their order. An edge is (from, to[, condition[, max_cycles]]).

        - A run starts at the first step, and at any other that only has edges out. A step with no
          edge never runs.
        - Where several edges lead out, each branch runs, in the order of the steps. Where several
          lead in, the step waits for every branch that was taken.
        - An edge with a condition is taken if that holds. If no way forward is open, the step
          fails.
        - An edge back is a loop of at most `max_cycles`, or else its target's `retries`. With
          neither it is refused. If its condition still holds when the loop is spent, the step
          fails, unless a condition forward holds too.

        A condition is the first of these that fits:

        - a function, given in the edge or by `condition`, and called like a step;
        - a key of the mapping that the step returned, true or false;
        - what the step returned, or one of the things in it, in any case, or an enum's name;
        - a criterion such as "weight > 5", on the returned mapping or on the readings since the run
          began. If its verdict is unknown, the step fails.
        """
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
        """List the workflows in force.

        They come as `run` prefers them: the highest `importance` first, then the newest. Those of
        other robots come last.
        """
        trigger = trigger and checked_text("a trigger", trigger)
        with self._log.reading() as folder:
            return workflows.with_trigger(folder, trigger, self.name)

    def run(self, workflow: object, /, **state: Any) -> Run:
        """Run or resume a workflow without a goal.

        Give the workflow or its trigger. The keywords are the first `state` of its steps.
        """
        self._functions.add_listed(workflow)
        with self._lifetime.running():
            return self._launcher.run_alone(workflow, state)

    async def run_async(self, workflow: object, /, **state: Any) -> Run:
        """Do `run` under asyncio."""
        return await in_thread(lambda: self.run(workflow, **state))

    def checkpoint(
        self,
        state: Mapping[str, Any],
        plan: Iterable[str] = (),
        history: Iterable[Mapping[str, Any] | str] = (),
        *,
        goal: object = None,
    ) -> Checkpoint:
        """Save the program's state.

        It holds up to 1 MB of finite numbers, texts, bytes, lists, and mappings with text keys.
        Tuples and NumPy arrays come back as lists, and a goal or an observation as its address. A
        key whose value is None is left out.
        """
        with self._log.writing() as folder:
            task = None if goal is None else goal_named(folder, goal)
            return checkpoints.save(self._log, state, plan, history, task)

    def resume(self, goal: object = None, *, of: str | None = None) -> Checkpoint | None:
        """Return the latest `Checkpoint`, or None.

        It is this robot's, that `of` another robot, or any robot's for a `goal`. A plain State
        grain counts if it has the robot's name as its `subject`, or as a tag where it has no
        subject; or the goal as `context.current_task`. Among those the last one stored is the
        latest, unless another is derived from it.
        """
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
        """Lay down a safety rule.

        Only the DIDs in `changed_by` can change it: by default, nobody. The robot's own is refused
        there. `limit` has criteria such as "force <= 50". The rule is for this robot, or for all if
        this one has no name. Laying it down again gives the rule that is there, as it was last
        changed.
        """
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
        """Replace a rule, if `key` may.

        With no `limit`, it keeps its own.
        """
        return rules.change_rule(self._log, rule, text, limit, key)

    def rules(self) -> list[Rule]:
        """List the store's safety rules in force.

        They come in the order of their arrival. A plain Fact is one if its policy takes more than a
        justification to meet, from its `valid_from` until its `valid_to`.
        """
        with self._log.reading() as folder:
            return rules.rules_in_force(folder)

    def permits(self, **values: object) -> bool:
        """Tell whether values are within this robot's limits.

        A name that no rule limits, or whose limit is not valid, is an error.
        """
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
        """Run a board's command, and return its result.

        It goes through the running gateway, and raises `CommandError` unless the command is done.
        Give its arguments as keywords, or as a dict if one is named `timeout`.

        A safety rule's limit applies to every argument that has its name, and a value that cannot
        be compared with it is refused too. If the command declares such an argument you must give
        it, since the board's own default cannot be checked.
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
        """Record a reading from this computer.

        `value` is a number, a text or a dict of channels. Goals are judged on it as on a board's.
        `content` has references from `robot.content.put`.

        With `sources` it is a fused observation. It names them in `derived_from` and in its
        `provenance_chain`, and joins their sync group if they share one. Criteria take it to be as
        old as the oldest. A source must be stored and dated.
        """
        more: dict[str, Any] = {"observer_type": type, "frame_id": frame_id, "namespace": namespace}
        more |= {"sync_group": sync_group, "content_refs": several(content) or None}
        with self._log.writing() as folder:
            fused = {} if sources is None else observations.fusing(folder, several(sources))
            given = {k: v for k, v in more.items() if v is not None}
            return observations.observe(self._log, sensor, value, unit, fused | given)

    def capture(self, sync_group: str, since: When | None = None) -> list[Observation]:
        """List the readings that were taken together.

        They are all that boards and the host observed in the sync group, oldest first. A board's
        reading is there once it has been delivered and dated. A board's `SyncGroup` counts from 1
        at each start, so pass `since`, or name captures outright. `since` also spares reading all
        of those sensors' history.
        """
        since_ms = checked_time("`since`", since or None)
        with self._log.reading() as folder:
            return observations.captured(folder, sync_group, since_ms)

    def trust(self, did: str, trusted: bool = True) -> None:
        """Accept goals from another robot.

        This holds for all of this store's robots, until a call with `trusted=False`.
        """
        with self._log.writing() as folder:
            set_trust(folder, did, trusted)

    def receive(self, path: str | os.PathLike[str]) -> list[Goal]:
        """Verify and store what `Goal.export` wrote.

        Returns its topmost goals. Nothing is stored unless the file is whole, and is signed by a
        trusted DID or by the robot that was given the goal. If the sender has suspended or failed
        the goal meanwhile, it stores the result and reports that the goal was already superseded.
        """
        from .parcels import read_parcel

        return list(map(self.find, read_parcel(self._log, Path(path).expanduser())))

    def trace(self, address: object) -> dict[str, Any]:
        """Return the tree of a grain's causes.

        It is plain data, as `grainwire trace --format json` prints it. Each node has `address`,
        `type`, `role`, `summary`, `time_ms`, `time` in UTC, `signer` and `children`. Where they
        apply, it has `duration_ms`, `failed`, `device`, `bytes`, `content`, `missing`, `repeated`
        and `more`. A reading appears as it was stored, with `corrected` if a correction has changed
        it. Where the tree is too large, the branch that failed is cut last.

        `around` has the surroundings of the last three failures: the robot's `pose`, the `readings`
        of up to 12 sensors from 10 s before to 2 s after, and the memory's six closest
        `observations`.
        """
        with self._log.alone() as folder:
            return trace(folder, address)

    def _handles(self, goals: list[StoredGoal]) -> list[Goal]:
        return [Goal(self.goal, self._scheduler, goal.address) for goal in goals]
