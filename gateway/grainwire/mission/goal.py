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
    """Made by a `Robot`. `address` is that of its first version, and names it for good."""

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
        return self._driver.goal(self.address).key

    @property
    def description(self) -> str:
        return self._driver.goal(self.address).description

    @property
    def state(self) -> str:
        """`active`, `suspended`, `satisfied` or `failed`; or `withdrawn`, through the store."""
        return self._driver.goal(self.address).state

    @property
    def reason(self) -> str | None:
        return self._driver.goal(self.address).reason

    @property
    def evidence(self) -> list[str]:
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
        return self._driver.goal(self.address).terms

    @property
    def parents(self) -> list["Goal"]:
        with self._log.reading():
            found = self._driver.goal(self.address).linked("parent_goals")
        return [Goal(self._set_goal, self._driver, goal.address) for goal in found]

    @property
    def children(self) -> list["Goal"]:
        found = self._driver.children(self.address)
        return [Goal(self._set_goal, self._driver, goal.address) for goal in found]

    def subgoal(self, description: str, **terms: "Unpack[Terms]") -> "Goal":
        """As `Robot.goal`, with this goal as its first parent."""
        terms["parents"] = several(self, terms.get("parents"))
        return self._set_goal(description, **terms)

    def check(self, device: Devices = None) -> Verdict:
        """Judge its criteria on the readings up to this moment. This changes nothing."""
        return transitions.judged(self._log, self.address, device or self._driver.devices)

    def wait(self, timeout: float = 10) -> Verdict:
        """Satisfy it as soon as its criteria are met, with those readings as the evidence."""
        with self._driver.running():
            return transitions.satisfy_when_met(
                self._log, self.address, self._driver.devices, timeout
            )

    async def wait_async(self, timeout: float = 10) -> Verdict:
        return await in_thread(lambda: self.wait(timeout))

    def run(self, timeout: float = 10) -> bool:
        """Do or resume all that it takes. `timeout` is for each goal's criteria to be met."""
        with self._driver.running():
            return self._driver.run(self.address, timeout)

    async def run_async(self, timeout: float = 10) -> bool:
        """What `await goal` does. If another is running the goal, it waits for that."""

        def run() -> bool:
            with self._driver.running():
                return self._driver.run_in_turn(self.address, timeout)

        return await in_thread(run)

    def cancel(self, reason: str | None = None) -> bool:
        """Fail it as cancelled, unless it is over. An event loop is not held up by its rollback."""
        is_cancelled = transitions.cancel(self._log, self.address, reason)
        if is_cancelled and not is_in_a_loop():
            self._roll_back()
        return is_cancelled

    def _roll_back(self) -> None:
        with self._driver.running():
            self._driver.roll_back_if_able(self.address)

    def satisfy(self, *evidence: object, reason: str | None = None) -> None:
        transitions.satisfy(
            self._log, self.address, several(*evidence), self._driver.devices, reason
        )

    def fail(self, reason: str, *evidence: object) -> None:
        """Its rollback runs now if this robot has the steps, and is due until one does."""
        why = checked_text("a reason", reason)
        transitions.fail(self._log, self.address, why, several(*evidence), self._driver.devices)
        self._roll_back()

    def suspend(self, reason: str | None = None) -> None:
        transitions.change(self._log, self.address, "suspended", reason)

    def resume(self, reason: str | None = None) -> None:
        transitions.change(self._log, self.address, "active", reason)

    def delegate(self, did: str) -> None:
        """Hand it to another robot. `export` or a hub takes it there."""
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
        """Write a signed .mg file of it and all that it rests on, for `Robot.receive`."""
        from .parcels import write_parcel

        write_parcel(self._log, self.address, Path(path).expanduser(), content)
