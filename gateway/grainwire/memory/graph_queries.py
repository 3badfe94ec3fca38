"""The searches of `mem.store`: by meaning, place and time."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..oms.grain import parents, read_trusted
from ..store.memory.index import Query, Wanted
from ..store.memory.rows import (
    ENTITY,
    GIST,
    HIGHLIGHT,
    OBSERVATION,
    SEARCHED,
    Entry,
)
from ..store.memory.tiers import Tiers
from ..store.memory.vectors import unit
from . import checks, nodes
from .answers import gists_matching
from .nodes import EntityNode, GistNode, ObservationNode, Tier
from .view import Look, View

Span = tuple[float | None, float | None] | None
Node = ObservationNode | GistNode | EntityNode


class Queries:
    """A point of two numbers stands for any height. Queries take a `frame`, as the tools do."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._tiers = getattr(view.index, "tiers", None) or Tiers(view.folder.database)

    def semantic_search(
        self,
        query: str,
        n_results: int = 5,
        layer: str | None = None,
        time_range: Span = None,
        spatial_center: Any = None,
        spatial_radius: float | None = None,
        episode_id: str | None = None,
        reference_time: float | None = None,
        frame: str | None = None,
    ) -> list[Node]:
        look = self._look(frame, reference_time)
        wanted = _wanted(
            look, SEARCHED, layer, time_range, spatial_center, spatial_radius, episode_id
        )
        return self._nodes(
            [m.entry for m in look.search(checks.text("query", query), wanted, int(n_results))]
        )

    def semantic_search_by_vector(
        self,
        query_vector: Any,
        n_results: int = 5,
        layer: str | None = None,
        time_range: Span = None,
        spatial_center: Any = None,
        spatial_radius: float | None = None,
        episode_id: str | None = None,
        reference_time: float | None = None,
        frame: str | None = None,
    ) -> list[Node]:
        """By cosine alone."""
        look = self._look(frame, reference_time)
        self._view.embedder.catch_up()
        query = Query((), unit(checks.vector(query_vector, self._view.embedder.dim())), 0)
        wanted = _wanted(
            look, SEARCHED, layer, time_range, spatial_center, spatial_radius, episode_id
        )
        return self._nodes([match.entry for match in look.ranked(query, wanted, int(n_results))])

    def spatial_query(
        self,
        center: Any,
        radius: float,
        layer: str | None = None,
        time_range: Span = None,
        n_results: int = 10,
        source_type: str | None = None,
        exclude_source_type: str | None = None,
        frame: str | None = None,
    ) -> list[ObservationNode]:
        look = self._look(frame)
        wanted = _wanted(look, (OBSERVATION,), layer, time_range, center, radius)
        wanted = replace(wanted, label=source_type or None, not_label=exclude_source_type or None)
        return self._nodes(look.observed(wanted, "nearest", int(n_results)))

    def spatial_nearest(
        self, point: Any, k: int = 5, frame: str | None = None
    ) -> list[ObservationNode]:
        return self.spatial_query(point, math.inf, n_results=k, frame=frame)

    def temporal_query(
        self,
        time_range: Span = None,
        last_n_seconds: float | None = None,
        layer: str | None = None,
        spatial_center: Any = None,
        spatial_radius: float | None = None,
        order: str = "newest",
        n_results: int = 10,
        reference_time: float | None = None,
        source_type: str | None = None,
        exclude_source_type: str | None = None,
        frame: str | None = None,
    ) -> list[ObservationNode]:
        look = self._look(frame, reference_time)
        if last_n_seconds and not time_range:
            time_range = (look.now - last_n_seconds, None)
        wanted = _wanted(look, (OBSERVATION,), layer, time_range, spatial_center, spatial_radius)
        wanted = replace(wanted, label=source_type or None, not_label=exclude_source_type or None)
        return self._nodes(
            look.observed(wanted, "newest" if order == "newest" else "oldest", int(n_results))
        )

    def search_gists(
        self, query: str, n_results: int = 5, time_range: Span = None
    ) -> list[GistNode]:
        look = Look(self._view)
        wanted = _wanted(look, (GIST, HIGHLIGHT), None, time_range)
        return self._nodes(
            [gist for gist, _ in gists_matching(look, query, wanted, int(n_results))]
        )

    def search_gists_by_area(
        self, center: Any, radius: float, n_results: int = 5, frame: str | None = None
    ) -> list[GistNode]:
        look = self._look(frame)
        wanted = _wanted(look, (GIST,), None, None, center, radius)
        return self._nodes(look.entries(wanted, "nearest", int(n_results)))

    def get_recent_gists(
        self,
        time_after: float | None = None,
        time_before: float | None = None,
        layer: str | None = None,
        order: str = "newest",
        n_results: int = 10,
    ) -> list[GistNode]:
        look = Look(self._view)
        wanted = _wanted(look, (GIST,), layer, (time_after, time_before))
        return self._nodes(
            look.entries(wanted, "newest" if order == "newest" else "oldest", int(n_results))
        )

    def query_entities(
        self,
        name: str | None = None,
        entity_type: str | None = None,
        near_coordinates: Any = None,
        spatial_radius: float | None = None,
        last_seen_after: float | None = None,
        n_results: int = 10,
        frame: str | None = None,
    ) -> list[EntityNode]:
        self._view.settle_entities()
        look = self._look(frame)
        wanted = _wanted(
            look, (ENTITY,), None, (last_seen_after, None), near_coordinates, spatial_radius
        )
        wanted = replace(wanted, label=entity_type or None, containing=name)
        return self._nodes(look.entries(wanted, "newest", int(n_results)))

    def _look(self, frame: str | None, now: float | None = None) -> Look:
        look = Look(self._view, frame)
        look.now = look.now if now is None else now
        return look

    def _grain(self, address: str) -> Any:
        return read_trusted(self._view.folder.finding.grain(address))

    def _nodes(self, entries: Sequence[Entry]) -> list[Any]:
        found: list[Node] = []
        with self._view.lock:
            long_term = self._tiers.long_term([e.address for e in entries if e.kind == OBSERVATION])
            for entry in entries:
                if entry.kind == ENTITY:
                    found.append(nodes.entity_node(entry))
                elif entry.kind == HIGHLIGHT:
                    found.append(nodes.gist_node(entry, [nodes.detail_of(entry)["source"]]))
                elif entry.kind == GIST:
                    found.append(nodes.gist_node(entry, parents(self._grain(entry.address).fields)))
                else:
                    tier = Tier.LONG_TERM if long_term.get(entry.address) else Tier.SHORT_TERM
                    found.append(nodes.observation_node(entry, tier))
        return found


def _wanted(
    look: Look,
    kinds: tuple[str, ...],
    layer: str | None,
    span: Span,
    centre: Any = None,
    radius: float | None = None,
    episode: str | None = None,
) -> Wanted:
    after, before = (None if end is None else float(end) for end in span or (None, None))
    wanted = Wanted(kinds, layer or None, episode=episode or None, after=after, before=before)
    if centre is None:
        return wanted
    x, y, z = checks.point(*centre[:3])
    reach = (
        look.config.near_radius if radius is None else checks.number("radius", radius, 0, math.inf)
    )
    return replace(wanted, near=look.around(x, y, z if len(centre) > 2 else None, reach))
