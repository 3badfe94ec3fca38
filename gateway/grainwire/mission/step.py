"""What a step's function is given."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..oms.errors import GrainwireError
from ..service.ordering import DEFAULT_TIMEOUT_S
from ..times import now_ms
from . import acting
from .criteria import Criterion, Written, criteria_of
from .goal import Goal
from .goal_graph import goal_named
from .judging import Devices, Judge, Verdict, on_devices, several, wait
from .logbook import Logbook
from .metrics import Start
from .records import resolve


class Witness:
    """Judges for one try of a step, and keeps the addresses of what it rests on."""

    def __init__(self, log: Logbook, devices: Devices, goal: str | None) -> None:
        self._log, self._devices, self._goal = log, devices, goal
        self.start = Start(now_ms())
        self.cited: list[str] = []

    def cite(self, grains: Iterable[object]) -> None:
        with self._log.reading() as storage:
            self.cited += [resolve(storage, grain) for grain in grains]

    def call(self, device: str, command: str, arguments: Mapping[str, Any], timeout: float) -> Any:
        ending = acting.call(self._log, device, command, arguments, timeout)
        self.cited += filter(None, [ending.address])
        return ending.unwrap()

    def judge(self, criteria: list[Criterion], start: Start, timeout: float) -> Verdict:
        with self._log.reading() as storage:
            if self._goal:
                criteria = goal_named(storage, self._goal).placed(criteria, self._devices)
            judge = Judge(storage, on_devices(criteria, self._devices), start)
        verdict = wait(self._log, judge, timeout)
        self.cited += verdict.evidence
        return verdict


@dataclass(kw_only=True, eq=False)
class Step:
    """One try of one step, made by a `Robot`.

    `state` belongs to the run, and is saved after each try. `results` has what the earlier steps
    returned. `attempt` counts from 1. `interrupted` says that this same try began before and was
    cut off, so any part of it may have happened; `key` is the same then, and only then.
    """

    name: str
    state: dict[str, Any]
    results: dict[str, Any]
    attempt: int
    interrupted: int
    key: str
    goal: Goal | None
    _witness: Witness = field(repr=False)
    _save: Callable[["Step"], None] = field(repr=False)

    def checkpoint(self, **changes: Any) -> None:
        """Change `state` and save it now, for a step that is cut off later to find."""
        self.state.update(changes)
        self._save(self)

    def cite(self, *grains: object) -> None:
        """Name what this step rests on, for its trace."""
        self._witness.cite(several(*grains))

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
        """As `Robot.call`, and the call and its outcome become part of this step's trace."""
        return self._witness.call(device, command, {**(arguments or {}), **more}, timeout)

    def check(self, criteria: Written | Iterable[Written]) -> Verdict:
        """Judge the latest readings since this step began, and cite them."""
        return self.wait(criteria, 0)

    def wait(self, criteria: Written | Iterable[Written], timeout: float = 10) -> Verdict:
        """The same, but for up to `timeout` seconds until they are met."""
        return self._witness.judge(criteria_of(criteria), self._witness.start, timeout)

    def require(self, criteria: Written | Iterable[Written], timeout: float = 10) -> None:
        """Wait, and fail the step unless they are met."""
        if not (verdict := self.wait(criteria, timeout)):
            raise GrainwireError(str(verdict))
