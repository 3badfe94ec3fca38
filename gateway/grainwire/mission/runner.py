"""Running a workflow against the user's functions, one recorded try at a time."""

import copy
import hashlib
import logging
import time
from asyncio import CancelledError
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..oms.errors import GrainwireError, brief
from ..oms.fields import context_of
from ..oms.grain import Grain
from ..store.criteria import criteria_of
from ..store.database import StoreError
from ..store.goals import addresses_in
from ..times import now_ms
from . import checkpoints, run_log
from .awaiting import cause_of
from .functions import Functions, function_name
from .goal import Goal
from .goal_graph import StoredGoal, goal_at, goal_named
from .interruption import Cause, Effect, Interruption, current
from .judging import Devices, Verdict
from .ledger import Ledger
from .logbook import Logbook
from .metrics import Start
from .records import kind, list_in, load, provenance, related
from .run_log import ROLLBACK, WORK, Run, StoredRun, rollbacks_due, runs_of
from .step import Step, Witness
from .watch import Watch
from .workflows import Route, Workflow, workflow_named

_HISTORY = 100  # tries that a checkpoint lists; the run's own records have them all
_MAX_TEXT = 2000
_MAX_BYTES = 1_000_000  # which leaves room in a grain for the rest of the record

_logger = logging.getLogger(__name__)


class Runner:
    """Takes one run through its steps."""

    def __init__(
        self,
        log: Logbook,
        run: StoredRun,
        workflow: Workflow,
        functions: Functions,
        devices: Devices,
        goal: Goal | None,
    ) -> None:
        self._log, self._run, self._workflow = log, run, workflow
        with log.reading() as storage:
            self._steps = functions.steps_of(storage, workflow, run.goal)
        self._conditions = functions.conditions
        self._devices, self._goal = devices, goal
        self._route = Route(workflow)
        self._history: list[dict[str, Any]] = []
        self._failures = self._interruptions = 0  # of the step that is due
        self._error: str | None = None
        self._last: str | None = None

    def go(self, may_go_on: Callable[[], bool]) -> None:
        """From where the record ends."""
        with self._log.reading() as storage:
            for grain in self._run.records(storage):
                self._replay(grain)
        if self._run.is_over:
            return
        # A rollback has to run while the value that called for it is still over its limit.
        is_backing_off = self._run.purpose == ROLLBACK or current().lies_in_a_rollback()
        self._watch = Watch(self._log, self._run, heeds_rules=not is_backing_off)
        with closing(self._watch):
            self._take_steps(may_go_on)

    def _take_steps(self, may_go_on: Callable[[], bool]) -> None:
        while (due := self._route.due) is not None and self._error is None:
            interruption = Interruption(lambda: self._watch.look() or self._given_up())
            interruption.is_in_a_step = True
            interruption.is_rollback = self._run.purpose == ROLLBACK
            with interruption.entered():
                with self._log.writing():  # so no step begins after a cancel is committed
                    cause = interruption.poll()
                    begun = self._begin(due) if not cause and may_go_on() else None
                if begun:
                    self._try(due, begun, interruption)
                elif cause is None:
                    return
                elif cause.effect == Effect.PAUSE:
                    self._pause(f"before {self._route.steps[due]}", cause, [])
                    interruption.check()
                else:
                    self._error = cause.reason
        run_log.finish(self._log, self._run, self._error, self._last)

    def _given_up(self) -> Cause | None:
        """A rollback goes on, whatever becomes of its goal."""
        if self._run.goal is None or self._run.purpose == ROLLBACK:
            return None
        with self._log.reading() as storage:
            goal = goal_at(storage, self._run.goal)
            reason = goal.why_given_up() if goal else "its goal was deleted"
        return Cause(reason, Effect.GIVE_UP) if reason else None

    def _pause(self, where: str, cause: Cause, cited: list[str]) -> None:
        with self._log.writing():
            run_log.note_interruption(self._log, self._run, where, cause.reason, cited)
            # One that a step began ends with that step, or `work` would take it up again.
            if self._run.goal is None and (last := current().given_up()):
                run_log.finish(self._log, self._run, last.reason, self._last)

    def _replay(self, grain: Grain) -> None:
        fields, due = grain.fields, self._route.due
        if kind(grain) == "state":
            self._run.state = context_of(fields)
        elif fields.get("tool_phase") == "call":
            self._interruptions += 1
        elif due is not None:
            name, failed = self._route.steps[due], bool(fields.get("is_error"))
            self._history.append({"step": name, "ok": not failed})
            self._interruptions, self._last = 0, grain.address
            self._failures = self._failures + 1 if failed else 0
            if not failed:
                self._run.results[name] = None if fields["content"] == "" else fields["content"]
                self._route.advance(due, list_in(context_of(fields), "edges", int))
            elif self._failures > self._route.retries(due) or context_of(fields).get("stopped"):
                self._error = f"{name}: {fields.get('error')}"

    def _fields(self, due: int) -> dict[str, Any]:
        """Those that a try's call and result share."""
        name, number = self._route.steps[due], len(self._history) + 1
        link = {"hash": self._workflow.address, "relation_type": f"mg:step_action:{name}"}
        context = {"number": number, "attempt": self._failures + 1}
        context["interruptions"] = self._interruptions
        return {
            "type": "tool",
            "subject": self._log.name,
            "tool_name": name,
            "tool_call_id": f"{self._run.address[:24]}-{number}",
            "run_id": self._run.address,
            "related_to": [link],
            "context": context,
        }

    def _begin(self, due: int) -> Grain:
        return self._log.write(self._fields(due) | {"tool_phase": "call", "input": {}})

    def _try(self, due: int, begun: Grain, interruption: Interruption) -> None:
        name, both = self._route.steps[due], self._fields(due)
        witness = Witness(self._log, self._devices, self._run.goal, self._watch)
        step = self._step(name, begun.fields["tool_call_id"], witness, interruption)
        began = time.monotonic()
        try:
            with self._watch.over(interruption), interruption.watched():
                if self._watch.look():  # between two steps, or before a kill
                    interruption.check()
                outcome, edges = self._outcome(due, step, witness)
                both["context"]["unwatched"] = self._watch.finish_step() or None
            if interruption.was_told:
                interruption.check()
        except (CancelledError, KeyboardInterrupt, SystemExit) as error:
            interruption.interrupt(cause_of(error))
            cause, interruption.was_told = interruption.poll() or cause_of(error), True
            if cause.effect == Effect.PAUSE or not isinstance(error, CancelledError):
                self._pause(f"in {name}", cause, [*witness.cited, *cause.evidence])
                raise
        stop = interruption.cause
        if stop and (stop.effect == Effect.FAULT or interruption.was_told):
            outcome, edges = self._failure(step, stop.reason, CancelledError), []
            both["context"]["stopped"] = True
            witness.cited += stop.evidence
            self._watch.await_evidence()
        outcome |= {
            "tool_phase": "result",
            "derived_from": [begun.address],
            "duration_ms": round((time.monotonic() - began) * 1000),
            "provenance_chain": provenance("observed", *dict.fromkeys(witness.cited)) or None,
            "context": both["context"] | {"edges": edges},
        }
        failed = outcome["is_error"]
        plan = self._route.ahead() if failed else self._route.ahead(due, edges)
        with self._log.writing():
            result = self._log.write(both | outcome)
            self._save(step, plan, [{"step": name, "ok": not failed}])
        self._replay(result)

    def _step(self, name: str, key: str, witness: Witness, interruption: Interruption) -> Step:
        return Step(
            name=name,
            state=copy.deepcopy(self._run.state),
            results=copy.deepcopy(self._run.results),
            attempt=self._failures + 1,
            interrupted=self._interruptions,
            key=key,
            goal=self._goal,
            _witness=witness,
            _interruption=interruption,
            _save=lambda step: self._save(step, self._route.ahead(), []),
        )

    def _outcome(self, due: int, step: Step, witness: Witness) -> tuple[dict[str, Any], list[int]]:
        try:
            value = step._perform(self._steps[step.name])
            value = bool(value) if isinstance(value, Verdict | Run) else value
            conditions = self._route.conditions(due)
            true = [one for one in conditions if self._holds(one, value, step, witness)]
            value = self._storable(value)
            if value is False and not true:
                raise GrainwireError("it returned False")
            self._as_stored(step.state)
            return {"content": value, "is_error": False}, self._route.choose(due, true)
        except Exception as error:
            if not isinstance(error, GrainwireError):
                _logger.warning("the step %s failed", step.name, exc_info=error)
            said = str(error) if isinstance(error, GrainwireError) else repr(error)
            return self._failure(step, said, type(error)), []

    def _failure(self, step: Step, said: str, error: type[BaseException]) -> dict[str, Any]:
        try:
            self._as_stored(step.state)
        except GrainwireError:
            step.state = self._run.state
        text = said[:_MAX_TEXT].encode(errors="replace").decode()
        return {"error": text, "error_type": error.__name__, "content": "", "is_error": True}

    def _holds(self, condition: str, value: Any, step: Step, witness: Witness) -> bool:
        """By the function of that name, by what the step returned, or by the latest readings."""
        if condition in self._conditions:
            step.results[step.name] = value
            return bool(step._perform(self._conditions[condition]))
        if isinstance(value, Mapping) and condition in value:
            return bool(value[condition])
        said = value if isinstance(value, list | tuple | set | frozenset) else [value]
        texts = {str(getattr(one, "name", one)).lower() for one in said}
        if condition.lower() in texts or not set(condition) & set("<>=≤≥"):
            return condition.lower() in texts
        criteria = criteria_of(condition)
        if isinstance(value, Mapping) and criteria[0].metric in value:
            got = value[criteria[0].metric]
            met = [one.is_met_by(got) for one in criteria]
            if None in met:
                raise GrainwireError(f"unknown: {condition} ({brief(got)} cannot be compared)")
            return all(met)
        began = self._run.began_ms if self._run.began_ms <= now_ms() else self._log.opened_ms
        verdict = witness.judge(criteria, Start(began), 0)
        if verdict.state == "unknown":  # neither way is safe to take
            raise GrainwireError(str(verdict))
        return bool(verdict)

    def _storable(self, value: Any) -> Any:
        """As a resumed run will read it back. What no grain can hold is kept as its text."""
        try:
            return self._as_stored({"value": "" if value is None else value})["value"]
        except GrainwireError:
            return ascii(value)[:_MAX_TEXT]

    def _as_stored(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """What could not be recorded after a step would have it run again and again."""
        grain = self._log.sign({"type": "state", "context": values})
        if len(grain.data) > _MAX_BYTES:
            raise GrainwireError(f"a run's state holds {_MAX_BYTES} bytes: put the rest in content")
        return context_of(grain.fields)

    def _save(self, step: Step, plan: list[str], done: list[dict[str, Any]]) -> None:
        with self._log.writing() as storage:
            goal = goal_at(storage, self._run.goal) if self._run.goal else None
            history = (self._history + done)[-_HISTORY:]
            place = [len(self._history) + 1, self._interruptions, bool(done)]
            more = {"run_id": self._run.address, run_log.PLACE: place}
            saved = checkpoints.save(self._log, step.state, plan, history, goal, more)
        self._run.state = saved.state


class BusyError(GrainwireError):
    """Another process or thread is running the same thing."""


class Launcher:
    """Starts and resumes the runs of a goal's workflows, and of workflows that serve none."""

    def __init__(
        self,
        log: Logbook,
        devices: Devices,
        locks: Path,
        ledger: Ledger,
        handle: Callable[[str], Goal],
    ) -> None:
        self._log = log
        self._devices = devices
        self._locks = locks
        self._ledger = ledger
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
            if (grain := load(goal.storage, link)) is None:
                raise GrainwireError(f"{goal} depends on {link}, which is not in this store")
            found += [link] if kind(grain) == "workflow" else []
        allowed = set(list_in(goal.terms, "authorized_tools", str))
        for address in (*found, *addresses_in(goal.terms.get("rollback_on_failure"))):
            workflow = workflow_named(goal.storage, address)
            self.functions.steps_of(goal.storage, workflow, goal.address)
            names = {function_name(goal.storage, workflow, step) for step in workflow.steps}
            if allowed and (others := names - allowed):
                raise GrainwireError(f"{goal} does not authorise the step {min(others)}")
        return found

    def runs(
        self, address: str, workflows: list[str], purpose: str, may_go_on: Callable[[], bool]
    ) -> Iterator[StoredRun]:
        """Each in turn, as far as it gets. A new one starts with the goal's latest state."""
        for place, named in enumerate(workflows):
            with self._log.writing() as storage:
                goal = goal_named(storage, address)
                own = [run for run in runs_of(goal) if run.purpose == purpose]
                if place < len(own):
                    run = own[place]
                else:
                    saved = checkpoints.latest(self._log, goal, None)
                    state = saved.state if saved else {}
                    run = run_log.start(
                        self._log, workflow_named(storage, named), goal, purpose, state
                    )
            yield run if run.is_over else self._go(run, may_go_on)

    def roll_back(self, address: str) -> None:
        """One rollback that fails does not keep the next from being tried."""
        with self._log.writing() as storage:
            goal = goal_named(storage, address)
            for run in runs_of(goal) if goal.state in ("failed", "withdrawn") else ():
                if run.purpose == WORK and not run.is_over:
                    run_log.finish(self._log, run, goal.why_given_up(), None)
            if not rollbacks_due(goal):
                return
            self.checked(goal)
        named = addresses_in(goal.terms.get("rollback_on_failure"))
        list(self.runs(address, named, ROLLBACK, lambda: True))

    def run_alone(self, named: object, state: Mapping[str, Any] | None) -> Run:
        """One that was cut off goes on, in the version and with the state that it had.

        With no `state`, the program has not asked for it, and the ledger is not asked either.
        """
        with self._log.reading() as storage:
            workflow = workflow_named(storage, named, self._log.name)
            lineage = storage.guard.lineage(storage.writing.row(workflow.address))
        versions = [row.grain.address for row in lineage]
        with self.alone(f"{self._log.name} {versions[0]}"):
            with self._log.writing():
                # What a step runs is part of that step, and is done again with it.
                is_own = state is not None and not current().is_in_a_step
                run = self._run_before(versions[0], state or {}) if is_own else None
                cut_off = (r for r in run_log.unfinished(self._log) if r.workflow in versions)
                if (run := run or next(cut_off, None)) is None:
                    self.functions.steps_of(storage, workflow, None)
                    run = run_log.start(self._log, workflow, None, WORK, state or {})
                if is_own:
                    self._ledger.note(versions[0], run.address)
            with self.noting_cuts(run.address):
                self._go(run, lambda: True)
        return Run(run.address, run.ok, run.error, run.results, run.state)

    def _run_before(self, workflow: str, state: Mapping[str, Any]) -> StoredRun | None:
        """An interrupted program's, that began with the same state."""
        storage = self._log.storage
        stored = context_of(self._log.sign({"type": "state", "context": {"state": state}}).fields)

        def is_alike(address: str) -> bool:
            row = storage.grains.find(address)
            return bool(row and StoredRun(storage, row).state == stored.get("state", {}))

        address = self._ledger.claim(workflow, is_alike)
        return StoredRun(storage, storage.writing.row(address)) if address else None

    @contextmanager
    def noting_cuts(self, address: str) -> Iterator[None]:
        """A program that catches what cut its run off has still been interrupted."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, StoreError) or not isinstance(error, GrainwireError):
                with self._log.alone():
                    self._ledger.cut_off(address)
            raise

    def _go(self, run: StoredRun, may_go_on: Callable[[], bool]) -> StoredRun:
        with self._log.reading() as storage:
            workflow = Workflow(storage.writing.row(run.workflow).grain)
        goal = self._handle(run.goal) if run.goal else None
        Runner(self._log, run, workflow, self.functions, self._devices, goal).go(may_go_on)
        return run

    @contextmanager
    def alone(self, task: str) -> Iterator[Path]:
        """The system frees a dead process's lock, which tells cut off from under way."""
        self._locks.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(self._locks / hashlib.sha256(task.encode()).hexdigest()[:24], mode=0o600)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise BusyError("another program or thread is running this just now") from None
        try:
            yield Path(lock.lock_file)
        finally:
            lock.release()
