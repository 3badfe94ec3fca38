"""Goals, safety rules and traces as tools for a language model. None of them touches a rule."""

from typing import Any

from ..oms.errors import printable
from ..store.breaches import list_breaches
from ..store.storage import Storage
from ..times import now_ms
from ..tools import Answer, Tool, parameter, schema
from . import transitions
from .declaring import Terms, declare
from .goal_graph import STATES, goal_named, list_goals, verdict_now
from .logbook import Logbook
from .records import SHORT
from .rules import list_rules, with_limits
from .traces import around_lines, trace, tree_lines

_BUDGET = 6000  # characters in one answer
_GOAL = parameter("string", "The goal's address, or its first 8 or more digits.")
_DEVICE = parameter("string", "The board to judge on, if the goal names none.")
_OF_TEXTS = {"items": {"type": "string"}}


def goal_line(goal: dict[str, Any]) -> str:
    notes = [f"priority {goal['priority']}"]
    notes += [f"key {goal['key']}"] if goal["key"] else []
    notes += [goal["reason"]] if goal["reason"] else ["blocked"] * goal["blocked"]
    notes += [f"until {' and '.join(goal['criteria'])}"] if goal["criteria"] else []
    notes += [f"part of {address[:SHORT]}" for address in goal["parents"]]
    notes += [f"after {address[:SHORT]}" for address in goal["depends_on"]]
    notes += [f"delegated to {goal['delegate_to']}"] if goal["delegate_to"] else []
    start = f"[{goal['address'][:SHORT]}] {goal['state']}: {goal['description'][:300]}"
    return printable(f"{start} ({'; '.join(notes)})")[:1000]


def _fitted(lines: list[str], total: int, advice: str, room: int = _BUDGET) -> str:
    kept = []
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            break
        kept.append(line)
    rest = [f"... and {total - len(kept)} more. {advice}"] if len(kept) < total else []
    return "\n".join(kept + rest)


class _Answers:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def goals(self, asked: dict[str, Any]) -> Answer:
        found = list_goals(self._storage, None if asked["state"] == "all" else asked["state"])
        found.sort(
            key=lambda g: (0, g["priority"]) if g["state"] == "active" else (1, -g["time_ms"])
        )
        shown = found[: asked["limit"]]
        text = _fitted(list(map(goal_line, shown)), len(found), "Ask for one state.")
        return Answer(text or "There are no such goals.", {"results": shown, "total": len(found)})

    def check(self, asked: dict[str, Any]) -> Answer:
        snapshot = self._storage.database.snapshot
        verdict = verdict_now(self._storage, asked["goal"], asked["device"], now_ms(), snapshot)
        with snapshot():
            data = goal_named(self._storage, asked["goal"]).data()
        cited = "".join(f" [{address[:SHORT]}]" for address in verdict.evidence)
        text = f"{goal_line(data)}\nIts criteria are {printable(verdict)[:2000]}{cited}"
        return Answer(text, {"goal": data, "verdict": verdict.data()})

    def rules(self, _: dict[str, Any]) -> Answer:
        found = list_rules(self._storage)
        lines = [
            printable(
                f"[{r['address'][:SHORT]}] {r['mode']}: {r['subject']} {r['relation']}: "
                + with_limits(r)
            )
            for r in found
        ]
        lines += ["All of them bind. Where two differ, the stricter holds."] * (len(lines) > 1)
        # A rule that a model did not see is one that it may break, so none is left out.
        return Answer("\n".join(lines) or "No safety rule is in force.", {"results": found})

    def breaches(self, asked: dict[str, Any]) -> Answer:
        found = list_breaches(self._storage, asked["limit"])
        lines = [printable(f"[{b['address'][:SHORT]}] {b['time']}: {b['text']}") for b in found]
        text = _fitted(lines, len(lines), "Ask for fewer.")
        return Answer(text or "No breach is recorded.", {"results": found})

    def trace(self, asked: dict[str, Any]) -> Answer:
        tree = trace(self._storage, asked["address"], asked["depth"], asked["limit"])
        lines, near = list(tree_lines(tree, with_bytes=False)), list(around_lines(tree))
        around = _fitted(near, len(near), "Trace one failure's address.", _BUDGET // 2)
        text = _fitted(lines, len(lines), "Trace one of these addresses.", _BUDGET - len(around))
        return Answer(f"{text}\n{around}".rstrip(), {"trace": tree})

    def add(self, asked: dict[str, Any]) -> Answer:
        terms: Terms = {"until": asked["criteria"], "priority": asked["priority"]}
        terms |= {"parents": asked["parents"], "after": asked["depends_on"], "key": asked["key"]}
        log = Logbook(self._storage, asked["robot"])
        return self._shown(declare(log, asked["description"], terms, None, "llm_generated"))

    def update(self, asked: dict[str, Any]) -> Answer:
        log, evidence = Logbook(self._storage), asked["evidence"] or ()
        transitions.ask_for(log, asked["goal"], asked["state"], asked["reason"], evidence)
        return self._shown(asked["goal"])

    def _shown(self, address: str) -> Answer:
        with self._storage.database.snapshot():
            goal = goal_named(self._storage, address).data()
        return Answer(goal_line(goal), {"goal": goal})


def tools(storage: Storage) -> list[Tool]:
    """Call one at a time. A hub has no key to sign with, so it gets none that write."""
    answers = _Answers(storage)
    state = parameter("string", "Which goals.", enum=["all", "open", *STATES], default="all")
    limit = parameter("integer", "At most so many.", default=40, minimum=1, maximum=500)
    depth = parameter("integer", "How many levels.", default=8, minimum=1, maximum=100)
    address = parameter(
        "string", "The address of a goal or any grain, or its first 8 or more digits."
    )
    reading = [
        Tool(
            "list_goals",
            "List the robot's goals, their states and criteria: active ones first, by priority.",
            schema(state=state, limit=limit),
            answers.goals,
        ),
        Tool(
            "judge_goal",
            "Judge one goal's criteria on the latest sensor readings: met, unmet or unknown.",
            schema("goal", goal=_GOAL, device=_DEVICE),
            answers.check,
        ),
        Tool(
            "list_safety_rules",
            "List the safety rules in force. All of them bind, whatever a newer fact says.",
            schema(),
            answers.rules,
        ),
        Tool(
            "list_breaches",
            "List the sensor readings that broke a safety rule's limit, newest first.",
            schema(limit=limit),
            answers.breaches,
        ),
        Tool(
            "trace",
            "Explain why and when something happened: the goals, steps and readings behind it,"
            " and where the robot was and what it saw around a failure.",
            schema("address", address=address, depth=depth, limit=limit | {"default": 80}),
            answers.trace,
        ),
    ]
    writing = [
        Tool(
            "add_goal",
            "Set a new goal, or a sub-goal of others.",
            schema(
                "description",
                description=parameter("string", "What is to be achieved."),
                criteria=parameter("array", "Such as '4.8 <= torque <= 5.2'.", **_OF_TEXTS),
                priority=parameter("integer", "1 is the most urgent.", minimum=1, maximum=5),
                parents=parameter("array", "Addresses of the goals that it serves.", **_OF_TEXTS),
                depends_on=parameter("array", "Addresses of goals to satisfy first.", **_OF_TEXTS),
                key=parameter(
                    "string", "Such as an order's number. The same key gives the same goal."
                ),
                robot=parameter("string", "The name of the robot that is to do it."),
            ),
            answers.add,
            writes=True,
        ),
        Tool(
            "update_goal",
            "Change a goal's state. To be satisfied it needs its criteria met, or evidence."
            " To cancel it and stop its running step, fail it.",
            schema(
                *("goal", "state"),
                goal=_GOAL,
                state=parameter("string", "The new state.", enum=list(STATES[:4])),
                reason=parameter("string", "Why."),
                evidence=parameter("array", "Addresses of grains that show it.", **_OF_TEXTS),
            ),
            answers.update,
            writes=True,
        ),
    ]
    return reading + writing
