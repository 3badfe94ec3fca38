"""`Goal`: what a robot's program holds. It always shows the goal as the store has it now."""

import os
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..oms.errors import GrainwireError
from ..store.goals import OPEN
from . import transitions
from .awaiting import in_thread, is_in_a_loop
from .declaring import Terms, delegating
from .delegation import check_may_act
from .goal_graph import StoredGoal
from .judging import Devices, Verdict, several
from .logbook import Logbook, checked_text

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Driver(Protocol):
    """What sees a goal through. Its steps are given the goal in their turn."""

    log: Logbook
    devices: Devices

    def running(self) -> AbstractContextManager[None]: ...

    def goal(self, address: str) -> StoredGoal: ...

    def children(self, address: str) -> list[StoredGoal]: ...

    def run(self, address: str, timeout: float) -> bool: ...

    def run_in_turn(self, address: str, timeout: float) -> bool: ...

    def roll_back_if_able(self, address: str) -> None: ...


class Goal:
    """Something to achieve, made by `Robot.goal`.

    It always shows the goal as the store has it now. Each change is a new grain that supersedes the
    last. `address` is that of the first, and names the goal for good.

    An active goal can be satisfied, failed or suspended, and a suspended one resumed or failed. Any
    other change raises ERR_INVALIDATION_DENIED. So does resuming or satisfying a goal whose
    dependencies are not satisfied.
    """

    def __init__(self, set_goal: Callable[..., "Goal"], driver: Driver, address: str) -> None:
        self.address = address
        self._set_goal = set_goal
        self._driver = driver
        self._log = driver.log

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Goal) and other.address == self.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __repr__(self) -> str:
        return f"<Goal {self.description!r}: {self.state}>"

    def __await__(self) -> Generator[Any, None, bool]:
        return self.run_async().__await__()

    @property
    def key(self) -> str | None:
        """The `key` that it was set with, or None."""
        return self._driver.goal(self.address).key

    @property
    def description(self) -> str:
        """What it is to achieve, in words."""
        return self._driver.goal(self.address).description

    @property
    def state(self) -> str:
        """`active`, `suspended`, `satisfied` or `failed`; or `withdrawn`, through the store."""
        return self._driver.goal(self.address).state

    @property
    def reason(self) -> str | None:
        """Why it is in its present state."""
        return self._driver.goal(self.address).reason

    @property
    def evidence(self) -> list[str]:
        """The addresses of the grains that its state rests on."""
        return self._driver.goal(self.address).evidence

    @property
    def history(self) -> list[str]:
        """The addresses of its versions, oldest first."""
        return self._driver.goal(self.address).addresses

    @property
    def current(self) -> str:
        """The address of its latest version."""
        return self._driver.goal(self.address).current

    @property
    def fields(self) -> dict[str, Any]:
        """Its terms, by their names in OMS."""
        return self._driver.goal(self.address).terms

    @property
    def parents(self) -> list["Goal"]:
        """The goals that it serves."""
        with self._log.reading():
            found = self._driver.goal(self.address).linked("parent_goals")
        return [Goal(self._set_goal, self._driver, goal.address) for goal in found]

    @property
    def children(self) -> list["Goal"]:
        """Its sub-goals."""
        found = self._driver.children(self.address)
        return [Goal(self._set_goal, self._driver, goal.address) for goal in found]

    def subgoal(self, description: str, **terms: "Unpack[Terms]") -> "Goal":
        """Set a goal below this one.

        The terms are those of `Robot.goal`.
        """
        terms["parents"] = several(self, terms.get("parents"))
        return self._set_goal(description, **terms)

    def check(self, device: Devices = None) -> Verdict:
        """Return a `Verdict` on its criteria now.

        This changes nothing. It first has the gateway commit what the devices still hold, and waits
        up to 2 s for that. The latest reading of each metric decides, so both ends of a range are
        judged on one reading.

        The board is the first that is named by: the criterion; the goal or an ancestor; `device`,
        here or on the robot; the goal's `subject`. If none is, the metric must fit exactly one
        sensor.
        """
        return transitions.judged(self._log, self.address, device or self._driver.devices)

    def wait(self, timeout: float = 10) -> Verdict:
        """Satisfy it as soon as its criteria are met.

        Returns the verdict, and those readings become the evidence. Each reading taken while it
        waits is judged, so a brief peak counts. One that was over before the call does not.
        """
        with self._driver.running():
            return transitions.satisfy_when_met(
                self._log, self.address, self._driver.devices, timeout
            )

    async def wait_async(self, timeout: float = 10) -> Verdict:
        """Do `wait` under asyncio."""
        return await in_thread(lambda: self.wait(timeout))

    def run(self, timeout: float = 10) -> bool:
        """Do or resume its work. Returns True once satisfied.

        It runs its sub-goals by priority and dependency, then its workflows, and then waits up to
        `timeout` seconds for its criteria.

        It fails, and its rollback runs, if a sub-goal or a step fails, its deadline passes, or its
        criteria are unmet after its workflows. Its sub-goals that have not begun then stay as they
        are. To try another way instead, run the sub-goals yourself. Rollbacks run in their order,
        with the goal's latest state, and one that fails does not stop the next.

        It stays active if the verdict is unknown, or a sub-goal is delegated, suspended or waiting.
        Another `run` then repeats no step. A run that another process has under way is refused.
        """
        with self._driver.running():
            return self._driver.run(self.address, timeout)

    async def run_async(self, timeout: float = 10) -> bool:
        """Do `run` under asyncio, as `await goal` does.

        If another task or program is running the goal, it waits for that. Async steps run in your
        event loop, and plain ones in a thread. Use this and not `asyncio.to_thread`, which passes
        no cancel on. Cancelling the task leaves the goal active, to be resumed.
        """

        def run() -> bool:
            with self._driver.running():
                return self._driver.run_in_turn(self.address, timeout)

        return await in_thread(run)

    def cancel(self, reason: str | None = None) -> bool:
        """Stop it, fail it and roll it back.

        Any thread or program may call it. Returns False if the goal was over. Its running sub-goals
        fail too, and are rolled back first. Called in an event loop, it leaves the rollback to the
        run under way, or to the next `await goal`.
        """
        is_cancelled = transitions.cancel(self._log, self.address, reason)
        if is_cancelled and not is_in_a_loop():
            self._roll_back()
        return is_cancelled

    def _roll_back(self) -> None:
        with self._driver.running():
            self._driver.roll_back_if_able(self.address)

    def satisfy(self, *evidence: object, reason: str | None = None) -> None:
        """Mark it as achieved.

        A goal with measurable criteria must meet them, by the readings that you cite or else by the
        latest. Any other needs stored grains as evidence, or sub-goals that are all satisfied.
        Otherwise this raises ERR_EVIDENCE_REQUIRED.
        """
        transitions.satisfy(
            self._log, self.address, several(*evidence), self._driver.devices, reason
        )

    def fail(self, reason: str, *evidence: object) -> None:
        """Mark it as failed.

        Its rollback runs now if this robot has the steps. Otherwise it is due until one that has
        them calls `run` or `work`.
        """
        why = checked_text("a reason", reason)
        transitions.fail(self._log, self.address, why, several(*evidence), self._driver.devices)
        self._roll_back()

    def suspend(self, reason: str | None = None) -> None:
        """Pause it after the running step."""
        transitions.change(self._log, self.address, "suspended", reason)

    def resume(self, reason: str | None = None) -> None:
        """Make it active again."""
        transitions.change(self._log, self.address, "active", reason)

    def delegate(self, did: str) -> None:
        """Hand it to another robot.

        `export` or a hub takes it there. That robot must `trust` this one, and needs the functions
        of the goal's workflows.
        """
        with self._log.writing():
            goal = self._driver.goal(self.address)
            if goal.state not in OPEN:
                raise GrainwireError(f"{goal} is {goal.state}, and cannot be delegated")
            check_may_act(self._log, goal, does_the_work=False)
            fields = delegating(self._log, did, [goal])
            if goal.terms.get("delegate_to") != fields["delegate_to"]:
                fields["state_reason"] = goal.reason
                transitions.revise(self._log, goal, "goal_delegation", fields)

    def export(self, path: str | os.PathLike[str], *, content: bool = True) -> None:
        """Write a signed file for `Robot.receive`.

        It holds the goal and all that it rests on: not its parents, and of the goals that it
        depends on only their state. With `content`, the large files that they refer to go in the
        folder PATH.content. Move the two together.
        """
        from .parcels import write_parcel

        write_parcel(self._log, self.address, Path(path).expanduser(), content)
