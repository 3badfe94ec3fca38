"""The six kinds of edge. Most are read off the grains at their ends, and are not stored apart."""

import hashlib
from collections.abc import Iterator

from ..oms.grain import Grain, parents
from ..store.grains import CITES, DERIVES
from ..store.memory.entries import EDGE, ENTITY, EPISODE, GIST, OBSERVATION, Entry, entries_of
from ..store.memory.index import Wanted
from ..store.queries import typed_address
from .details import detail_of
from .nodes import Edge, EdgeType
from .placing import ALL
from .records import traces_in
from .view import Look

_KINDS = {
    EdgeType.BELONGS_TO: (OBSERVATION, GIST),
    EdgeType.FOLLOWS: (EPISODE,),
    EdgeType.SUBTASK_OF: (EPISODE,),
    EdgeType.SUMMARIZES: (GIST,),
    EdgeType.OBSERVED_IN: (ENTITY,),
    EdgeType.COOCCURS_WITH: (),
}


def is_address(text: object) -> bool:
    return isinstance(text, str) and len(text) == 64 and typed_address(text) == text


def grains_about(look: Look, node: str) -> list[Grain]:
    """A node's own grain, and those in force that name it. Under the view's lock."""
    if not is_address(node):
        return []
    grains = look.view.storage.grains
    rows = [grains.find(node), *grains.linking_to(node, DERIVES), *grains.linking_to(node, CITES)]
    return [row.grain for row in rows if row and not (row.key_id or row.state.system_valid_to)]


def edges(look: Look, source: str | None, target: str | None, kind: EdgeType | None) -> list[Edge]:
    with look.view.lock:
        if node := source or target:
            grains = grains_about(look, node)
            if not source and (episode := look.one(EPISODE, key=node)):  # `follows` names no grain
                grains += _grains_of(look, Wanted((EPISODE,), after=episode.time))
        else:
            kinds = _KINDS[kind] if kind else (OBSERVATION, GIST, ENTITY, EPISODE)
            grains = _grains_of(look, Wanted((*kinds, EDGE)))
    found = {
        (edge.source_id, edge.target_id, edge.edge_type): edge
        for grain in grains
        for edge in _edges_in(grain)
        if source in (None, edge.source_id) and target in (None, edge.target_id)
    }
    return [edge for edge in found.values() if kind in (None, edge.edge_type)]


def _grains_of(look: Look, wanted: Wanted) -> list[Grain]:
    found: list[Grain] = []
    for entry in look.entries(wanted, "oldest", ALL):
        if entry.kind == ENTITY:  # each of its revisions names some of its observations
            found += grains_about(look, entry.id)
        elif row := look.view.storage.grains.find(entry.address):
            found.append(row.grain)
    return found


def _edges_in(grain: Grain) -> Iterator[Edge]:
    for entry in entries_of(grain)[:1]:
        if entry.kind == EDGE and entry.label in [kind.value for kind in EdgeType]:
            yield Edge(
                entry.layer or "",
                entry.text,
                EdgeType(entry.label),
                detail_of(entry),
                entry.address,
            )
        for source, target, kind in _implied(entry, grain):
            if target:
                name = hashlib.sha256(f"{source}{target}{kind.value}".encode()).hexdigest()
                yield Edge(source, target, kind, {}, name[:32])


def _implied(entry: Entry, grain: Grain) -> Iterator[tuple[str, str | None, EdgeType]]:
    if entry.kind == OBSERVATION:
        yield entry.id, entry.episode, EdgeType.BELONGS_TO
    elif entry.kind == EPISODE:
        yield entry.id, entry.episode, EdgeType.SUBTASK_OF
        yield entry.id, detail_of(entry).get("follows"), EdgeType.FOLLOWS
    elif entry.kind == ENTITY:
        yield from ((entry.id, source, EdgeType.OBSERVED_IN) for source in parents(grain.fields))
    for trace in traces_in(grain) if entry.kind == GIST else ():
        yield entry.id, trace.address, EdgeType.SUMMARIZES
        yield trace.address, entry.episode, EdgeType.BELONGS_TO
