"""Why did this happen? The tree of a grain's causes, down to the boards' own bytes."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import Any

from ..oms.grain import Grain, parents
from ..store.content import SCHEME, digests_in
from ..store.folder import DataFolder
from ..store.mission_goals import addresses_in, signer_of
from .causes import Cause, causes, purposes, summary
from .goals import goal_at
from .records import kind, load, map_in, related, resolve

Node = dict[str, Any]

MAX_DEPTH = 100
MAX_NODES = 2000


def trace(
    folder: DataFolder, named: object, depth: int = MAX_DEPTH, limit: int = MAX_NODES
) -> Node:
    """Plain data. A goal is shown as it is now, and a grain that comes up again is `repeated`.

    Where `depth` or `limit` cuts the tree short, `more` counts the causes that were left out.
    """
    with folder.database.snapshot():
        tracer = _Tracer(folder, limit)
        root = tracer.node(Cause("", resolve(folder, named)))
        # Level by level, but goals that went well come last, so a limit spares what went wrong.
        queue, order = [(False, 0, 0, root)], count(1)
        while queue:
            is_aside, level, _, node = heapq.heappop(queue)
            for child in tracer.expand(node, node is root, level < min(depth, MAX_DEPTH)):
                aside = is_aside or tracer.is_satisfied(child)
                heapq.heappush(queue, (aside, level + 1, next(order), child))
    return root


class _Tracer:
    def __init__(self, folder: DataFolder, room: int) -> None:
        self._folder = folder
        self._room = room
        self._grains: dict[str, Grain] = {}  # those that are expanded, once each
        self._followed: set[int] = set()  # the nodes that stand for those

    def node(self, cause: Cause) -> Node:
        self._room -= 1
        goal = None if cause.role == "was" else goal_at(self._folder, cause.address)
        address = goal.current if goal else cause.address
        node: Node = {"address": address, "role": cause.role, "children": []}
        if (grain := load(self._folder, address)) is None:
            unknown = {"type": None, "time_ms": None, "signer": None, "missing": True}
            return node | unknown | {"summary": "not in this store"}
        node |= {"type": kind(grain), "summary": summary(grain), "time_ms": grain.time_ms}
        node["signer"] = signer_of(self._folder, grain)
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

    def expand(self, node: Node, is_root: bool, may_deepen: bool) -> list[Node]:
        if id(node) not in self._followed:
            return []
        grain = self._grains[node["address"]]
        found = [*causes(self._folder, grain), *(purposes(grain) if is_root else ())]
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
        goal = goal_at(self._folder, cause.address) if cause.role == "part of" else None
        return cause.role == "call" or bool(goal and goal.current in self._grains)


def walk(node: Node, depth: int = 0) -> Iterator[tuple[int, Node]]:
    yield depth, node
    for child in node["children"]:
        yield from walk(child, depth + 1)


def closure(folder: DataFolder, address: str) -> list[str]:
    """What must travel with a goal, as far as it is here.

    That is all that it rests on, but no parent; and of a goal that it depends on, only the state.
    """
    found, queue, seen = [], [address], {address}
    earlier: list[str] = []
    for current in queue:
        if (grain := load(folder, current)) is None:
            continue
        found.append(current)
        named = _versions(folder, current) + _named_by(grain)
        for cause in causes(folder, grain):
            if cause.role == "depends on":
                earlier += _versions(folder, cause.address)
            elif cause.is_followed or cause.role not in ("part of", "names"):
                named.append(cause.address)
        queue += [one for one in dict.fromkeys(named) if one not in seen]
        seen.update(named)
    for grain in filter(None, (load(folder, one) for one in earlier if one not in seen)):
        cited = addresses_in(grain.fields.get("satisfaction_evidence"))
        is_protected = "invalidation_policy" in grain.fields  # its change needs the evidence
        found += [grain.address, *(one for one in cited if is_protected and load(folder, one))]
    return list(dict.fromkeys(found))


def _versions(folder: DataFolder, address: str) -> list[str]:
    row = folder.grains.find(address)
    return [version.grain.address for version in folder.guard.lineage(row)] if row else []


def _named_by(grain: Grain) -> list[str]:
    fields = grain.fields
    lists = ("rollback_on_failure", "satisfaction_evidence", "context_grains", "output_grain")
    more = [address for name in lists for address in addresses_in(fields.get(name))]
    bound = addresses_in(list(map_in(fields, "bindings").values()))
    return parents(fields) + related(fields) + bound + more
