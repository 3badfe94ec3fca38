"""Workflows in the list form and the graph form, and the order of their steps (OMS §8.4).

A plain grain has the list form with `steps`, or the graph form with `nodes`, `edges`, `retries` and
`bindings`. `Robot.workflow` says how a graph runs.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from ..oms.errors import GrainwireError, NotFoundError, brief
from ..oms.grain import Grain
from ..store.filter import Filter
from ..store.storage import Storage
from .logbook import Logbook, checked_text
from .records import SHORT, grains, kind, list_in, map_in, resolve, text_in

_IMPORTANCE = 0.7
_DEFINING = ("steps", "nodes", "edges", "retries")


class Edge(NamedTuple):
    src: str
    dst: str
    cond: str | None = None
    max_cycles: int | None = None


class Workflow:
    """Named steps, from `Robot.workflow`."""

    def __init__(self, grain: Grain) -> None:
        fields = self.fields = grain.fields
        self.address = grain.address
        self.trigger = text_in(fields, "trigger")
        self.steps: list[str] = list_in(fields, "nodes", str) or list_in(fields, "steps", str)
        if kind(grain) == "tool":  # a rollback may name a single call
            self.steps = [str(fields.get("tool_name"))]

    def __str__(self) -> str:
        return self.trigger or f"workflow {self.address[:SHORT]}"

    def __repr__(self) -> str:
        return f"<Workflow {self}: {', '.join(self.steps)}>"


class Route:
    """A way through a workflow. Steps are numbered by their place, since a list may repeat one.

    The step that is due is the first of those pending, in an order that puts each after all that
    lead to it. So a join waits for every branch that was taken, and for no other.
    """

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self.steps = steps = workflow.steps
        self._retries = map_in(workflow.fields, "retries")
        if not steps or not all(type(n) is int and n >= 0 for n in self._retries.values()):
            raise GrainwireError(f"{workflow} needs steps, and retries that are whole numbers")
        place = {step: number for number, step in enumerate(steps)}
        self.edges = [
            Edge._make(map(e.get, Edge._fields)) for e in list_in(workflow.fields, "edges")
        ]
        if not all(_is_sound(edge, place) for edge in self.edges):
            raise GrainwireError(f"{workflow} has an edge that is not between two of its steps")
        self._ends = [(place[edge.src], place[edge.dst]) for edge in self.edges]
        if not self.edges:
            self._ends = list(pairwise(range(len(steps))))
            self.edges = [Edge(*pair) for pair in pairwise(steps)]
        self._leaving: list[list[int]] = [[] for _ in steps]
        for number, (source, _) in enumerate(self._ends):
            self._leaving[source].append(number)
        sources, targets = ({ends[side] for ends in self._ends} for side in (0, 1))
        self._pending = {0} | (sources - targets)
        self._back = self._back_edges()
        self._order = self._in_order()
        self._taken: Counter[int] = Counter()

    @property
    def due(self) -> int | None:
        return min(self._pending, key=self._order.__getitem__, default=None)

    def retries(self, step: int) -> int:
        return int(self._retries.get(self.steps[step], 0))

    def conditions(self, step: int) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.edges[n].cond for n in self._leaving[step]))))

    def choose(self, step: int, true: Iterable[str]) -> list[int]:
        """The edges to take, given the conditions that hold. Raises where there is no way on."""
        holding = {None, "", *true}
        open_edges = [n for n in self._leaving[step] if self.edges[n].cond in holding]
        back = [n for n in open_edges if n in self._back]
        if again := [n for n in back if self._taken[n] < self._back[n]]:
            return again  # what lies ahead waits until the loop is left
        forward = [n for n in open_edges if n not in self._back]
        spent = [n for n in back if self.edges[n].cond]
        if spent and not any(self.edges[n].cond for n in forward):
            edge, times = self.edges[spent[0]], self._back[spent[0]]
            raise GrainwireError(
                f"{edge.cond} still holds after going back to {edge.dst} {times} times"
            )
        if not forward and any(n not in self._back for n in self._leaving[step]):
            raise GrainwireError(
                f"none of its conditions holds: {', '.join(self.conditions(step))}"
            )
        return forward

    def advance(self, step: int, edges: list[int]) -> None:
        self._pending.discard(step)
        self._pending.update(self._ends[number][1] for number in edges)
        self._taken.update(edges)

    def ahead(self, after: int | None = None, edges: Iterable[int] = ()) -> list[str]:
        """The steps that may still run, now or once that step has taken those edges."""
        found = (self._pending - {after}) | {self._ends[number][1] for number in edges}
        queue = list(found)
        for step in queue:
            new = {self._ends[n][1] for n in self._leaving[step] if n not in self._back} - found
            found |= new
            queue += new
        return [self.steps[step] for step in sorted(found, key=self._order.__getitem__)]

    def _back_edges(self) -> dict[int, int]:
        """Each edge that closes a loop, and how often it may be taken."""
        back, seen = {}, set()
        for root in (*sorted(self._pending), *range(len(self.steps))):
            path = {} if root in seen else {root: iter(self._leaving[root])}
            seen.add(root)
            while path:
                number = next(path[next(reversed(path))], None)
                if number is None:
                    path.popitem()
                elif (target := self._ends[number][1]) in path:
                    back[number] = self._bound(self.edges[number])
                elif target not in seen:
                    seen.add(target)
                    path[target] = iter(self._leaving[target])
        return back

    def _bound(self, edge: Edge) -> int:
        bound = self._retries.get(edge.dst) if edge.max_cycles is None else edge.max_cycles
        if bound is None:
            loop = f"the loop from {edge.src} back to {edge.dst}"
            raise GrainwireError(f"{self._workflow}: {loop} has no end: give its edge max_cycles")
        return int(bound)

    def _in_order(self) -> dict[int, int]:
        waiting = Counter(end[1] for n, end in enumerate(self._ends) if n not in self._back)
        ready, order = [step for step in range(len(self.steps)) if not waiting[step]], []
        while ready:
            order.append(step := heapq.heappop(ready))
            for target in (self._ends[n][1] for n in self._leaving[step] if n not in self._back):
                waiting[target] -= 1
                if not waiting[target]:
                    heapq.heappush(ready, target)
        return {step: number for number, step in enumerate(order)}


def _is_sound(edge: Edge, steps: Mapping[str, int]) -> bool:
    kinds = zip(edge, (str, str, str | None, int | None), strict=True)
    return all(isinstance(*pair) for pair in kinds) and edge.src in steps and edge.dst in steps


def define(
    log: Logbook,
    trigger: str,
    steps: Sequence[str],
    edges: Iterable[Sequence[Any] | Mapping[str, Any]] | None,
    retries: Mapping[Any, int] | None,
) -> Workflow:
    """The same definition is the one that is there. Another for its trigger supersedes ours."""
    if not isinstance(retries, Mapping | None):
        raise GrainwireError(
            f"retries map steps to numbers, such as {{'grasp': 2}}, not {brief(retries)}"
        )
    names = list(map(_step_name, steps))
    retries = {_step_name(step): count for step, count in (retries or {}).items()}
    fields: dict[str, Any] = {"type": "workflow", "trigger": checked_text("a trigger", trigger)}
    if edges is None and len(set(names)) < len(names):
        fields["steps"] = names  # only the list form can repeat a step
    else:
        pairs = pairwise(names) if edges is None else edges
        fields |= {"nodes": names, "edges": list(map(_edge_fields, pairs))}
    if stray := set(retries) - set(names):
        raise GrainwireError(f"{brief(min(stray))} has retries, but is not one of the steps")
    fields |= {"retries": retries or None, "importance": _IMPORTANCE, "subject": log.name}
    new = log.sign(fields)
    Route(Workflow(new))
    with log.writing() as storage:
        known = [w for w in with_trigger(storage, fields["trigger"]) if _is_for(w, log.name)]
        for old in known:
            if all(old.fields.get(name) == new.fields.get(name) for name in _DEFINING):
                return old
        ours = (w for w in known if w.fields.get("subject") == log.name)
        older = next((w.address for w in ours if w.fields.get("author_did") == log.did), None)
        return Workflow(log.write(fields | {"derived_from": older and [older]}, older))


def _step_name(step: object) -> str:
    return checked_text("a step's name", getattr(step, "__name__", step))


def _edge_fields(edge: Sequence[Any] | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(edge, Mapping):
        return edge
    if isinstance(edge, str) or not isinstance(edge, Sequence) or not 2 <= len(edge) <= 4:
        raise GrainwireError(f"an edge is (from, to[, condition[, max_cycles]]), not {brief(edge)}")
    return dict(zip(Edge._fields, (getattr(end, "__name__", end) for end in edge), strict=False))


def _is_for(workflow: Workflow, robot: str) -> bool:
    return workflow.fields.get("subject", robot) in (robot, "*")


def with_trigger(storage: Storage, trigger: str | None, robot: str | None = None) -> list[Workflow]:
    """Those in force: the most important first, and among equals the newest.

    For a robot, those of other robots come last, since one may arrive with any delegation.
    """
    found = map(Workflow, grains(storage, Filter(type="workflow"), newest=True))
    chosen = [workflow for workflow in found if trigger in (None, workflow.trigger)]

    def rank(workflow: Workflow) -> tuple[bool, float]:
        stated = workflow.fields.get("importance")
        importance = stated if isinstance(stated, float) else _IMPORTANCE
        return robot is None or _is_for(workflow, robot), importance

    return sorted(chosen, key=rank, reverse=True)


def workflow_named(storage: Storage, named: object, robot: str | None = None) -> Workflow:
    """By itself, its trigger or its address. A superseded one stands for its successor."""
    if isinstance(named, str):
        if found := with_trigger(storage, checked_text("a trigger", named), robot):
            return found[0]
        try:
            resolve(storage, named)
        except GrainwireError:
            raise NotFoundError(f"no workflow has the trigger or address {brief(named)}") from None
    row = storage.grains.find(address := resolve(storage, named))
    last = row and storage.guard.lineage(row)[-1]
    if not last or kind(last.grain) not in ("workflow", "tool") or last.state.system_valid_to:
        raise NotFoundError(f"{address[:SHORT]} is not a workflow in force")
    return Workflow(last.grain)
