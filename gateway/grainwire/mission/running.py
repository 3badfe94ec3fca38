"""Running a workflow against the user's functions, one recorded try at a time."""

import copy
import logging
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..oms.errors import GrainwireError, brief
from ..oms.grain import Grain
from ..store.wall_clock import now_ms
from . import checkpoints, runs
from .criteria import criteria_of
from .functions import Functions, call
from .goals import goal_at
from .judging import Devices, Verdict
from .logbook import Logbook
from .metrics import Start
from .records import context_of, kind, list_in, provenance
from .runs import Run, StoredRun
from .step import Step, Witness
from .workflows import Route, Workflow

if TYPE_CHECKING:
    from .goal import Goal

_HISTORY = 100  # tries that a checkpoint lists; the run's own records have them all
_MAX_TEXT = 2000
_MAX_BYTES = 1_000_000  # which leaves room in a grain for the rest of the record

_logger = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        log: Logbook,
        run: StoredRun,
        workflow: Workflow,
        functions: Functions,
        devices: Devices,
        goal: "Goal | None",
    ) -> None:
        self._log, self._run, self._workflow = log, run, workflow
        with log.reading() as folder:
            self._steps = functions.steps_of(folder, workflow, run.goal)
        self._conditions = functions.conditions
        self._devices, self._goal = devices, goal
        self._route = Route(workflow)
        self._history: list[dict[str, Any]] = []
        self._failures = self._interruptions = 0  # of the step that is due
        self._error: str | None = None
        self._last: str | None = None

    def go(self, may_go_on: Callable[[], bool]) -> None:
        """From where the record ends."""
        with self._log.reading() as folder:
            for grain in self._run.records(folder):
                self._replay(grain)
        while (due := self._route.due) is not None and self._error is None:
            if not may_go_on():
                return
            self._try(due)
        runs.finish(self._log, self._run, self._error, self._last)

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
            elif self._failures > self._route.retries(due):
                self._error = f"{name}: {fields.get('error')}"

    def _try(self, due: int) -> None:
        name, number = self._route.steps[due], len(self._history) + 1
        link = {"hash": self._workflow.address, "relation_type": f"mg:step_action:{name}"}
        context = {"number": number, "attempt": self._failures + 1}
        context["interruptions"] = self._interruptions
        both = {
            "type": "tool",
            "subject": self._log.name,
            "tool_name": name,
            "tool_call_id": f"{self._run.address[:24]}-{number}",
            "run_id": self._run.address,
            "related_to": [link],
            "context": context,
        }
        begun = self._log.write(both | {"tool_phase": "call", "input": {}})
        witness = Witness(self._log, self._devices, self._run.goal)
        step = self._step(name, begun.fields["tool_call_id"], witness)
        began = time.monotonic()
        outcome, edges = self._outcome(due, step, witness)
        outcome |= {
            "tool_phase": "result",
            "derived_from": [begun.address],
            "duration_ms": round((time.monotonic() - began) * 1000),
            "provenance_chain": provenance("observed", *dict.fromkeys(witness.cited)) or None,
            "context": context | {"edges": edges},
        }
        failed = outcome["is_error"]
        plan = self._route.ahead() if failed else self._route.ahead(due, edges)
        with self._log.writing():
            result = self._log.write(both | outcome)
            self._save(step, plan, [{"step": name, "ok": not failed}])
        self._replay(result)

    def _step(self, name: str, key: str, witness: Witness) -> Step:
        return Step(
            name=name,
            state=copy.deepcopy(self._run.state),
            results=copy.deepcopy(self._run.results),
            attempt=self._failures + 1,
            interrupted=self._interruptions,
            key=key,
            goal=self._goal,
            _witness=witness,
            _save=lambda step: self._save(step, self._route.ahead(), []),
        )

    def _outcome(self, due: int, step: Step, witness: Witness) -> tuple[dict[str, Any], list[int]]:
        try:
            value = call(self._steps[step.name], step)
            value = bool(value) if isinstance(value, Verdict | Run) else value
            conditions = self._route.conditions(due)
            true = [one for one in conditions if self._holds(one, value, step, witness)]
            value = self._storable(value)
            if value is False and not true:
                raise GrainwireError("it returned False")
            self._as_stored(step.state)
            return {"content": value, "is_error": False}, self._route.choose(due, true)
        except Exception as error:
            try:
                self._as_stored(step.state)
            except GrainwireError:
                step.state = self._run.state
            if not isinstance(error, GrainwireError):
                _logger.warning("the step %s failed", step.name, exc_info=error)
            said = str(error) if isinstance(error, GrainwireError) else repr(error)
            text = said[:_MAX_TEXT].encode(errors="replace").decode()
            failure = {"error": text, "error_type": type(error).__name__}
            return failure | {"content": "", "is_error": True}, []

    def _holds(self, condition: str, value: Any, step: Step, witness: Witness) -> bool:
        """By the function of that name, by what the step returned, or by the latest readings."""
        if condition in self._conditions:
            step.results[step.name] = value
            return bool(call(self._conditions[condition], step))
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
        with self._log.writing() as folder:
            goal = goal_at(folder, self._run.goal) if self._run.goal else None
            history = (self._history + done)[-_HISTORY:]
            place = [len(self._history) + 1, self._interruptions, bool(done)]
            more = {"run_id": self._run.address, runs.PLACE: place}
            saved = checkpoints.save(self._log, step.state, plan, history, goal, more)
        self._run.state = saved.state
