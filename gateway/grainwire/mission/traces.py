"""Why did this happen? The tree of a grain's causes, down to the boards' own bytes."""

import heapq
import textwrap
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from ..oms.errors import printable
from ..oms.fields import context_of
from ..oms.grain import Grain, parents
from ..store.breaches import is_breach
from ..store.content import SCHEME, digests_in
from ..store.goals import addresses_in, signer_of
from ..store.grains import DERIVES, strings
from ..store.storage import Storage
from ..times import format_time
from . import surroundings
from .checkpoints import task_of
from .goal_graph import StoredGoal, goal_at
from .observations import Observation
from .records import SHORT, citing, kind, list_in, load, map_in, related, resolve, text_in
from .run_log import INTERRUPTED, ROLLBACK, StoredRun, is_start, runs_of
from .workflows import Workflow

_MAX_SUMMARY = 240
_SAYING = ("content", "description", "conclusion", "name")
Node = dict[str, Any]

MAX_DEPTH = 100
MAX_NODES = 2000
_BYTES_A_LINE = 32
_MAX_FAILURES = 3  # whose surroundings are shown
_SAME_FAILURE_MS = 1000  # as it passes from a step up to its goals


class Cause(NamedTuple):
    role: str
    address: str
    is_followed: bool = True  # or only named


def causes(storage: Storage, grain: Grain) -> Iterator[Cause]:
    fields, row = grain.fields, storage.grains.find(grain.address)
    if goal := goal_at(storage, grain.address):
        yield from _of_goal(goal)
        return
    if row and (
        start := next(filter(lambda r: is_start(r.grain), storage.guard.lineage(row)), None)
    ):
        yield from _of_run(storage, StoredRun(storage, start))
        return
    is_upgraded = "gw:device" in context_of(fields) and kind(grain) == "observation"
    for address in parents(fields):
        is_call = fields.get("tool_phase") == "result" and "run_id" in fields
        yield Cause("call" if is_call else "board" if is_upgraded else "source", address)
    for address in _sources(grain):
        if address not in parents(fields):
            role = _role_of_source(storage, grain, address)
            yield Cause(role, _outcome_of(storage, address) if role == "command" else address)
    for address in addresses_in(strings(context_of(fields))) if kind(grain) == "state" else ():
        yield Cause("names", address, goal_at(storage, address) is None)
    for address in addresses_in(fields.get("premises")):
        yield Cause("premise", address)
    for address in related(fields) if "run_id" not in fields else ():
        yield Cause("related", address, False)


def _role_of_source(storage: Storage, grain: Grain, address: str) -> str:
    if is_breach(grain):
        return "rule" if address == context_of(grain.fields).get("rule") else "observed"
    if kind(grain) != "tool" and grain.fields.get("relation") != INTERRUPTED:
        return "source"
    if _is_order(grain):
        return "rule"
    source = load(storage, address)
    if source and is_breach(source):
        return "breach"
    return "command" if source and _is_order(source) else "observed"


def _outcome_of(storage: Storage, order: str) -> str:
    """A step that was cancelled did not wait for it, and cites the call."""
    results = [r.grain for r in storage.grains.linking_to(order, DERIVES) if _is_order(r.grain)]
    return results[-1].address if results else order


def _is_order(grain: Grain) -> bool:
    return kind(grain) == "tool" and "gw:order" in context_of(grain.fields)


def purposes(grain: Grain) -> Iterator[Cause]:
    """What a step, a checkpoint or a run was for."""
    yield from (Cause("in run", run) for run in addresses_in(grain.fields.get("run_id")))
    if task := task_of(grain.fields):
        yield Cause("for goal", task, False)


def _sources(grain: Grain) -> list[str]:
    return addresses_in([s.get("source_hash") for s in list_in(grain.fields, "provenance_chain")])


def _of_goal(goal: StoredGoal) -> Iterator[Cause]:
    children, runs = goal.linking("parent_goals"), runs_of(goal)
    shown = {a for child in children for a in child.addresses} | {run.end for run in runs}
    yield from (Cause("evidence", address) for address in goal.evidence if address not in shown)
    children.sort(key=lambda child: child.state != "failed")
    yield from (Cause("sub-goal", child.current) for child in children)
    for run in runs:
        yield Cause("rollback" if run.purpose == ROLLBACK else "run", run.end or run.address)
    own = {run.address for run in runs}
    for grain in (row.grain for row in citing(goal.storage, *goal.addresses)):
        if kind(grain) in ("state", "tool") and grain.fields.get("run_id") not in own:
            yield Cause("checkpoint" if kind(grain) == "state" else "step", grain.address)
    used = {run.workflow for run in runs}
    yield from (
        Cause("workflow", a, False) for a in related(goal.terms, "depends_on") if a not in used
    )
    for address in addresses_in(goal.terms.get("depends_on")):
        yield Cause("depends on", address)
    for address in addresses_in(goal.terms.get("parent_goals")):
        yield Cause("part of", address, False)
    known = {*goal.addresses, *addresses_in(goal.terms.get("parent_goals"))}
    for grain in (version.grain for version in goal.versions):
        yield from (
            Cause("source", a) for a in parents(grain.fields) + _sources(grain) if a not in known
        )
    yield from (Cause("was", address, False) for address in reversed(goal.addresses[:-1]))


def _of_run(storage: Storage, run: StoredRun) -> Iterator[Cause]:
    yield Cause("workflow", run.workflow, False)
    records = run.records(storage)
    answered = {call for grain in records for call in parents(grain.fields)}
    notes = [row.grain for row in citing(storage, run.address)]
    notes = [grain for grain in notes if grain.fields.get("relation") == INTERRUPTED]
    for grain in (one for one in records if one.address not in answered):
        while notes and notes[0].time_ms < grain.time_ms:
            yield Cause("interrupted", notes.pop(0).address)
        yield Cause("checkpoint" if kind(grain) == "state" else "step", grain.address)
    yield from (Cause("interrupted", note.address) for note in notes)


def _has_failed(grain: Grain) -> bool:
    """Of a step, a command, a breach, or the end of a run."""
    is_bad_end = kind(grain) == "event" and context_of(grain.fields).get("ok") is False
    return is_bad_end or grain.fields.get("is_error") is True or is_breach(grain)


def summary(grain: Grain) -> str:
    text = _summary(grain)
    return text if len(text) <= _MAX_SUMMARY else text[: _MAX_SUMMARY - 3] + "..."


def _summary(grain: Grain) -> str:
    fields, sort = grain.fields, kind(grain)
    if sort == "goal":
        receiver = f", delegated to {fields['delegate_to']}" if "delegate_to" in fields else ""
        reason = f" ({fields['state_reason']})" if "state_reason" in fields else ""
        return f"{fields.get('description')}: {fields.get('goal_state')}{reason}{receiver}"
    if sort == "observation":
        return str(Observation.of(grain))
    if sort == "workflow":
        return f"{Workflow(grain)}: {', '.join(Workflow(grain).steps)}"
    if sort == "state":
        state = " ".join(f"{name}={value}" for name, value in context_of(fields).items())
        plan = ", ".join(list_in(fields, "plan", str))
        return "; ".join(filter(None, (state, plan and f"to do: {plan}"))) or "nothing left to do"
    if sort == "tool":
        return _of_order(grain) if _is_order(grain) else _of_step(grain)
    if is_start(grain):
        return f"{fields.get('content')}: not finished"
    claim = " ".join(str(fields[n]) for n in ("subject", "relation", "object") if n in fields)
    return next(filter(None, (text_in(fields, name) for name in _SAYING)), claim or sort)


def _of_order(grain: Grain) -> str:
    fields, name = grain.fields, grain.fields.get("tool_name")
    if fields.get("tool_phase") == "call":
        given = ", ".join(f"{key}={value!r}" for key, value in map_in(fields, "input").items())
        return f"{name}({given}), asked by {context_of(fields).get('gw:asked_by')}"
    said = fields.get("content")
    return f"{name}: {said}" if fields.get("is_error") else f"{name}: done ({said})"


def _of_step(grain: Grain) -> str:
    fields, context = grain.fields, context_of(grain.fields)
    name = str(fields.get("tool_name"))
    name += f", try {context['attempt']}" if context.get("attempt", 1) != 1 else ""
    name += ", resumed" if context.get("interruptions") else ""
    if unwatched := list_in(context, "unwatched", str):
        name += f", without all readings of {', '.join(unwatched)}"
    if fields.get("tool_phase") == "call":
        return f"{name}: began, and has no result"
    if context.get("stopped"):
        return f"{name}: stopped ({fields.get('error')})"
    if fields.get("is_error"):
        return f"{name}: failed ({fields.get('error', fields.get('content'))})"
    return f"{name}: done" + (f" ({fields['content']})" if fields.get("content", "") != "" else "")


def trace(storage: Storage, named: object, depth: int = MAX_DEPTH, limit: int = MAX_NODES) -> Node:
    """Plain data. A goal is shown as it is now, and a grain that comes up again is `repeated`.

    Where `depth` or `limit` cuts the tree short, `more` counts the causes that were left out.
    The root's `around` has the surroundings of the latest failures. Hold no snapshot for this.
    """
    with storage.database.snapshot():
        tracer = _Tracer(storage, limit)
        root = tracer.node(Cause("", resolve(storage, named)))
        # Level by level, but goals that went well come last, so a limit spares what went wrong.
        queue, order = [(False, 0, 0, root)], count(1)
        while queue:
            is_aside, level, _, node = heapq.heappop(queue)
            for child in tracer.expand(node, node is root, level < min(depth, MAX_DEPTH)):
                aside = is_aside or tracer.is_satisfied(child)
                heapq.heappush(queue, (aside, level + 1, next(order), child))
    root["around"] = _around_failures(storage, root)
    return root


def _around_failures(storage: Storage, root: Node) -> list[Node]:
    """One failure shows at every level above it, and its deepest node is closest to the cause."""
    nodes = [node for _, node in sorted(walk(root), key=lambda pair: pair[0])][::-1]
    chosen: list[Node] = []
    for node in (one for one in nodes if one.get("failed")):
        if all(abs(node["time_ms"] - other["time_ms"]) > _SAME_FAILURE_MS for other in chosen):
            chosen.append(node)
    if not chosen:
        return []
    (index := storage.memory_index()).refresh()
    devices = {node["device"] for node in nodes if "device" in node}
    with storage.database.snapshot():
        return [
            {"address": node["address"]}
            | surroundings.around(storage, index, node["time_ms"], devices)
            for node in sorted(chosen, key=lambda node: node["time_ms"])[-_MAX_FAILURES:]
        ]


def _particulars(grain: Grain) -> Node:
    fields = grain.fields
    found: Node = {"time_ms": grain.time_ms, "time": format_time(grain.time_ms)}
    if type(fields.get("duration_ms")) is int:
        found["duration_ms"] = fields["duration_ms"]
    if device := text_in(context_of(fields), "gw:device"):
        found["device"] = device
    if fields.get("is_error") or fields.get("goal_state") == "failed" or is_breach(grain):
        found["failed"] = True
    return found


class _Tracer:
    def __init__(self, storage: Storage, room: int) -> None:
        self._storage = storage
        self._room = room
        self._grains: dict[str, Grain] = {}  # those that are expanded, once each
        self._followed: set[int] = set()  # the nodes that stand for those

    def node(self, cause: Cause) -> Node:
        self._room -= 1
        goal = None if cause.role == "was" else goal_at(self._storage, cause.address)
        address = goal.current if goal else cause.address
        node: Node = {"address": address, "role": cause.role, "children": []}
        if (grain := load(self._storage, address)) is None:
            unknown = {"type": None, "time_ms": None, "time": None, "signer": None, "missing": True}
            return node | unknown | {"summary": "not in this store"}
        node |= {"type": kind(grain), "summary": summary(grain), **_particulars(grain)}
        if cause.role != "board" and (now := self._corrected(grain)):
            node["corrected"] = now
        if goal and goal.state == "withdrawn":  # its last version does not say so
            node["summary"] = f"{goal.description[:_MAX_SUMMARY]}: withdrawn"
        if state := goal.state if goal else _has_failed(grain) and "failed":
            node["state"] = state
        node["signer"] = signer_of(self._storage.guard, grain)
        if cause.role == "board":
            node["bytes"] = grain.data.hex()
        if digests := digests_in(grain.fields):
            node["content"] = [SCHEME + digest for digest in sorted(digests)]
        if cause.is_followed and address in self._grains:
            node["repeated"] = True
        elif cause.is_followed:
            self._grains[address] = grain
            self._followed.add(id(node))
        return node

    def _corrected(self, grain: Grain) -> str | None:
        """What a reading counts as now, if a correction has changed that."""
        if kind(grain) != "observation":
            return None
        stored, seen = Observation.of(grain), Observation.seen(self._storage, grain)
        if seen.texts() == stored.texts():
            return None
        return str(seen)[:_MAX_SUMMARY] if seen.texts() else "discarded or out of range"

    def expand(self, node: Node, is_root: bool, may_deepen: bool) -> list[Node]:
        if id(node) not in self._followed:
            return []
        grain = self._grains[node["address"]]
        found = [*causes(self._storage, grain), *(purposes(grain) if is_root else ())]
        found = [cause for cause in dict.fromkeys(found) if not self._is_plain_to_see(cause)]
        room = max(self._room, 0) if may_deepen else 0
        if len(found) > room:
            room = (room + 1) // 2  # the rest is for what lies below these
            node["more"] = len(found) - room
            found = found[node["more"] :] if node["type"] == "event" else found  # a run's end
        node["children"] = [self.node(cause) for cause in found[:room]]
        return list(node["children"])

    def is_satisfied(self, node: Node) -> bool:
        grain = self._grains.get(node["address"])
        return bool(grain and grain.fields.get("goal_state") == "satisfied")

    def _is_plain_to_see(self, cause: Cause) -> bool:
        goal = goal_at(self._storage, cause.address) if cause.role == "part of" else None
        return cause.role == "call" or bool(goal and goal.current in self._grains)


def walk(node: Node, depth: int = 0) -> Iterator[tuple[int, Node]]:
    yield depth, node
    for child in node["children"]:
        yield from walk(child, depth + 1)


def closure(storage: Storage, address: str) -> list[str]:
    """What must travel with a goal, as far as it is here.

    That is all that it rests on, but no parent; and of a goal that it depends on, only the state.
    """
    found, queue, seen = [], [address], {address}
    earlier: list[str] = []
    for current in queue:
        if (grain := load(storage, current)) is None:
            continue
        found.append(current)
        named = _versions(storage, current) + _named_by(grain)
        for cause in causes(storage, grain):
            if cause.role == "depends on":
                earlier += _versions(storage, cause.address)
            elif cause.is_followed or cause.role not in ("part of", "names"):
                named.append(cause.address)
        queue += [one for one in dict.fromkeys(named) if one not in seen]
        seen.update(named)
    for grain in filter(None, (load(storage, one) for one in earlier if one not in seen)):
        cited = addresses_in(grain.fields.get("satisfaction_evidence"))
        is_protected = "invalidation_policy" in grain.fields  # its change needs the evidence
        found += [grain.address, *(one for one in cited if is_protected and load(storage, one))]
    return list(dict.fromkeys(found))


def _versions(storage: Storage, address: str) -> list[str]:
    row = storage.grains.find(address)
    return [version.grain.address for version in storage.guard.lineage(row)] if row else []


def _named_by(grain: Grain) -> list[str]:
    fields = grain.fields
    lists = ("rollback_on_failure", "satisfaction_evidence", "context_grains", "output_grain")
    more = [address for name in lists for address in addresses_in(fields.get(name))]
    bound = addresses_in(list(map_in(fields, "bindings").values()))
    return parents(fields) + related(fields) + bound + more


def as_text(root: Node) -> Iterator[str]:
    yield from tree_lines(root, with_bytes=True)
    yield from around_lines(root)


def around_lines(root: Node) -> Iterator[str]:
    for found in root["around"]:
        yield from map(printable, surroundings.lines_of(found))


def _when(node: Node) -> str:
    took = f", took {node['duration_ms'] / 1000:.3f} s" if "duration_ms" in node else ""
    return f"{node['time']}{took}" if node["time"] else ""


def tree_lines(root: Node, *, with_bytes: bool) -> Iterator[str]:
    for depth, node in walk(root):
        indent = "  " * depth
        again = " (shown elsewhere)" if node.get("repeated") else ""
        label = printable(f"{node['role'] or node['type']}: {node['summary']}")
        when = f" at {_when(node)}" if node["time"] else ""
        yield f"{indent}{label}{again}{when} [{node['address'][:SHORT]}]"
        if "corrected" in node:
            yield f"{indent}  corrected: {printable(node['corrected'])}"
        for uri in node.get("content", ()):
            yield f"{indent}  content: {uri}"
        data = bytes.fromhex(node.get("bytes", "")) if with_bytes and not again else b""
        for start in range(0, len(data), _BYTES_A_LINE):
            yield f"{indent}  | {data[start : start + _BYTES_A_LINE].hex()}"
        if more := node.get("more"):
            yield f"{indent}  ... and {more} more"


def as_dot(root: Node) -> Iterator[str]:
    yield 'digraph trace {\n  rankdir=LR;\n  node [shape=box, fontname="sans-serif"];'
    drawn, edges = set(), set()
    for _, node in walk(root):
        if (address := node["address"]) not in drawn:
            drawn.add(address)
            lines = [f"{node['type'] or 'missing'} {address[:SHORT]}", _when(node)]
            lines += textwrap.wrap(printable(node["summary"]), 48)
            lines += textwrap.wrap(node.get("bytes", ""), 48)
            label = "\\n".join(_escaped(printable(line)) for line in lines)
            yield f'  "{address}" [label="{label}"];'
        for child in node["children"]:
            edge = f'  "{address}" -> "{child["address"]}" [label="{child["role"]}"];'
            if edge not in edges:
                edges.add(edge)
                yield edge
    for found in root["around"]:
        label = "".join(f"{_escaped(printable(line))}\\l" for line in surroundings.lines_of(found))
        yield f'  "around {found["address"]}" [shape=note, label="{label}"];'
        yield f'  "{found["address"]}" -> "around {found["address"]}" [style=dashed];'
    yield "}"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
