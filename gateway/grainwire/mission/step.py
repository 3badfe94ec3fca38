"""What a step's function is given."""

import inspect
import threading
from asyncio import CancelledError
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from ..downlink.records import UNKNOWN
from ..oms.errors import GrainwireError
from ..service.ordering import DEFAULT_TIMEOUT_S
from ..store.criteria import Criterion, Written, criteria_of
from ..times import now_ms
from . import acting
from .awaiting import Pending, in_thread, is_in_a_loop, on_loop
from .functions import call
from .goal import Goal
from .goal_graph import goal_named
from .interruption import Interruption, current
from .judging import Devices, Judge, Verdict, check_seconds, on_devices, several, wait
from .logbook import Logbook
from .metrics import Start
from .records import resolve
from .watch import Watch


class Witness:
    """Judges for one try of a step, and keeps the addresses of what it rests on."""

    def __init__(self, log: Logbook, devices: Devices, goal: str | None, watch: Watch) -> None:
        self._log, self._devices, self._goal, self._watch = log, devices, goal, watch
        self.start = Start(now_ms())
        self.cited: list[str] = []

    def cite(self, grains: Iterable[object]) -> None:
        with self._log.reading() as storage:
            self.cited += [resolve(storage, grain) for grain in grains]

    def call(self, device: str, command: str, arguments: Mapping[str, Any], timeout: float) -> Any:
        ending = acting.call(self._log, device, command, arguments, timeout)
        self.cited += filter(None, [ending.address])
        if ending.outcome == UNKNOWN:
            current().check()
        return ending.unwrap()

    def judge(self, criteria: list[Criterion], start: Start, timeout: float) -> Verdict:
        with self._log.reading() as storage:
            judge = Judge(storage, self._placed(criteria), start)
        judge.doubts_silence = True  # a goal's window says how old a reading may be
        verdict = wait(self._log, judge, timeout)
        self.cited += verdict.evidence
        return verdict

    def hold(self, criteria: list[Criterion]) -> None:
        self._watch.hold(self._placed(criteria))

    def _placed(self, criteria: list[Criterion]) -> list[Criterion]:
        with self._log.reading() as storage:
            if self._goal:
                criteria = goal_named(storage, self._goal).placed(criteria, self._devices)
        return on_devices(criteria, self._devices)


@dataclass(kw_only=True, eq=False)
class Step:
    """What a step's function is given, made by a `Robot` for each try.

    `state` belongs to the run, and is saved after each try. The try fails if no checkpoint can hold
    it. `results` has what the earlier steps returned, or its text where no grain can hold it.
    `attempt` counts from 1.

    `interrupted` counts how often this same try began before and was cut off, so any part of it may
    have happened. `key` is the same then, and only then. That uses up no retry, so a step that may
    crash its own process should raise when `interrupted` is high.

    A step fails by raising an exception, whose traceback goes to `logging`, or by returning False
    where no condition takes that. In an `async def`, await `call`, `check`, `wait`, `require` and
    `sleep`. A forgotten `await` fails the step.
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
    _interruption: Interruption = field(repr=False)
    _pending: list[Pending] | None = field(default=None, repr=False)  # while it is awaited

    @property
    def cancelled(self) -> str | None:
        """Why it should stop now, or None.

        A step that has read a reason here does not count as done. A plain function that returns
        without having been told does, unless a limit was broken.
        """
        if (cause := self._interruption.cause) is None:
            return None
        self._interruption.was_told = True
        return cause.reason

    def checkpoint(self, **changes: Any) -> None:
        """Change `state`, and save it now.

        If the step is cut off later, it finds this state when it runs again.
        """
        self.state.update(changes)
        self._save(self)

    def cite(self, *grains: object) -> None:
        """Add grains to its trace."""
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
        """Do `Robot.call`, and add it to the trace.

        If the step is cancelled, a command that has not yet been sent is dropped.
        """
        given = {**(arguments or {}), **more}
        return self._do("call", lambda: self._witness.call(device, command, given, timeout))

    def check(self, criteria: Written | Iterable[Written]) -> Verdict:
        """Judge the readings since this try began.

        Returns a `Verdict`, and cites its readings.
        """
        return cast(Verdict, self._do("check", lambda: self._judge(criteria, 0)))

    def wait(self, criteria: Written | Iterable[Written], timeout: float = 10) -> Verdict:
        """Wait until the criteria are met, and return the `Verdict`."""
        return cast(Verdict, self._do("wait", lambda: self._judge(criteria, timeout)))

    def require(self, criteria: Written | Iterable[Written], timeout: float = 10) -> Any:
        """Wait as `wait` does, and fail the step unless they are met."""

        def insist() -> None:
            if not (verdict := self._judge(criteria, timeout)):
                raise GrainwireError(str(verdict))

        return self._do("require", insist)

    def hold(self, criteria: Written | Iterable[Written]) -> None:
        """Fail the step at any later reading that breaks the criteria.

        This lasts until the step ends, on the values as they are now calibrated. The step also
        fails if no sensor fits, or if its device does not answer at the end. It needs no `await`.
        """
        self._witness.hold(criteria_of(criteria))

    def sleep(self, seconds: float) -> Any:
        """Pause, unless it is cancelled."""
        check_seconds("a sleep", seconds)
        return self._do("sleep", lambda: current().sleep(min(seconds, threading.TIMEOUT_MAX)))

    def _judge(self, criteria: Written | Iterable[Written], timeout: float) -> Verdict:
        return self._witness.judge(criteria_of(criteria), self._witness.start, timeout)

    def _do(self, name: str, work: Callable[[], Any]) -> Any:
        """Nothing begins once the step is cancelled, until the step knows of that."""
        own, is_cleaning_up = self._interruption, self._interruption.was_told
        if self._pending is None or not is_in_a_loop():
            with Interruption(outer=own).entered() as interruption:
                interruption.check()
                return work()

        def unless_cancelled() -> Any:
            if not is_cleaning_up and (cause := own.poll()):
                raise CancelledError(cause.reason)
            return work()

        self._pending[:] = [one for one in self._pending if not one.has_begun]
        self._pending.append(pending := Pending(name, in_thread(unless_cancelled)))
        return pending

    def _perform(self, function: Callable[..., Any]) -> Any:
        """Call a step's or a condition's function, and await what that returns."""
        value = call(function, self)
        if isinstance(value, Goal) or not inspect.isawaitable(value):
            return value
        self._pending = []
        try:
            value = on_loop(value, self._interruption)
        finally:
            forgotten, self._pending = [p for p in self._pending if not p.has_begun], None
            for pending in forgotten:
                pending.close()
        if forgotten:
            raise forgotten[0].mistake
        return value
