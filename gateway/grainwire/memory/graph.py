"""`mem.store`: the memory as node objects, with eMEM's names and keywords."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..oms.errors import ArgumentError, NotFoundError
from ..oms.grain import parents, read_trusted
from ..store.memory.entries import (
    BODY,
    ENTITY,
    EPISODE,
    GIST,
    HIGHLIGHT,
    OBSERVATION,
    SEARCHED,
    Entry,
)
from ..store.memory.index import Query, Wanted
from ..store.memory.scoring import unit
from ..times import When
from . import checks, nodes
from .answers import gists_matching
from .checks import seconds_of
from .details import detail_of
from .edges import edges, grains_about, is_address
from .entities import edge_entry
from .extras import reading_entry
from .nodes import Edge, EdgeType, EntityNode, EpisodeNode, GistNode, ObservationNode, Tier
from .placing import ALL
from .records import Records, traces_in
from .search import Search
from .view import Look, View

Span = tuple[When | None, When | None] | None
Node = ObservationNode | GistNode | EntityNode


class MemoryStore:
    """`memory.store`, which answers with node objects instead of text.

    A point of two numbers stands for any height. Queries take a `frame`, as the tools do. A
    `time_range` is a start and an end, either of which may be None.
    """

    def __init__(self, view: View, records: Records) -> None:
        self._view = view
        self._tiers = view.index.tiers
        self._records = records
        self.config = view.config

    def get_observation(self, obs_id: str) -> ObservationNode | None:
        """Return the observation with that id, or None.

        An archived one has lost its text and metadata.
        """
        look = Look(self._view)
        return next(iter(self._by_address(look, [look.whole_id(obs_id)])), None)

    def get_episode(self, episode_id: str) -> EpisodeNode | None:
        """Return the episode with that id, or None."""
        look = Look(self._view)
        entry = look.one(EPISODE, key=look.whole_id(episode_id))
        return entry and nodes.episode_node(entry)

    def get_gist(self, gist_id: str) -> GistNode | None:
        """Return the gist with that id, or None."""
        look = Look(self._view)
        entry = look.one(GIST, address=look.whole_id(gist_id))
        return entry and self._nodes([entry])[0]

    def get_entity(self, entity_id: str) -> EntityNode | None:
        """Return the entity with that id, or None."""
        look = Look(self._view)
        entry = look.one(ENTITY, key=look.whole_id(entity_id))
        return entry and nodes.entity_node(entry)

    def get_episode_observations(self, episode_id: str) -> list[ObservationNode]:
        """List an episode's observations.

        They come oldest first, with the archived ones.
        """
        look = Look(self._view)
        wanted = Wanted(episode=look.whole_id(episode_id))
        with self._view.lock:
            stored = self._view.index.entries(wanted, "oldest", ALL)
            gists = look.entries(replace(wanted, kinds=(GIST,)), "oldest", ALL)
            traces = [t for gist in gists for t in traces_in(self._grain(gist.address))]
        kept = {entry.address for entry in stored}
        archived = [
            nodes.observation_node(t, Tier.ARCHIVED) for t in traces if t.address not in kept
        ]
        return sorted(archived + self._nodes(stored), key=lambda node: node.timestamp)

    def get_entity_observations(self, entity_id: str) -> list[ObservationNode]:
        """List an entity's sightings."""
        seen = self.get_edges(entity_id, None, EdgeType.OBSERVED_IN)
        found = self._by_address(Look(self._view), [edge.target_id for edge in seen])
        return sorted(found, key=lambda node: node.timestamp)

    def get_cooccurring_entities(self, entity_id: str) -> list[EntityNode]:
        """List entities seen with it."""
        ids = [edge.target_id for edge in self.get_edges(entity_id, None, EdgeType.COOCCURS_WITH)]
        ids += [edge.source_id for edge in self.get_edges(None, entity_id, EdgeType.COOCCURS_WITH)]
        return list(filter(None, map(self.get_entity, dict.fromkeys(ids))))

    def get_edges(
        self,
        source_id: str | None = None,
        target_id: str | None = None,
        edge_type: EdgeType | str | None = None,
    ) -> list[Edge]:
        """List matching edges."""
        self._view.settle_entities()
        kind = EdgeType(edge_type) if edge_type else None
        look = Look(self._view)
        source, target = (look.whole_id(end) if end else None for end in (source_id, target_id))
        return edges(look, source, target, kind)

    def add_edge(self, edge: Edge) -> str:
        """Link two nodes.

        Returns the address of the edge's grain.
        """
        if not (is_address(edge.source_id) and is_address(edge.target_id)):
            raise ArgumentError("an edge joins two ids that this memory gave")
        kind, view = EdgeType(edge.edge_type), self._view
        entry = edge_entry(edge.source_id, edge.target_id, kind, checks.moment(view.now()))
        view.check_writable()
        return view.store(
            self._records.grain(entry._replace(detail=checks.metadata(edge.metadata)))
        )

    def list_episodes(
        self,
        task_name: str | None = None,
        time_range: Span = None,
        last_n: int | None = None,
        status: str | None = None,
    ) -> list[EpisodeNode]:
        """List episodes, newest first."""
        look = Look(self._view)
        after, before = _ends(look, time_range)
        wanted = Wanted(
            (EPISODE,), label=getattr(status, "value", status), after=after, containing=task_name
        )
        count = last_n if last_n and before is None else ALL
        found = map(nodes.episode_node, look.entries(wanted, "newest", count))
        return [e for e in found if before is None or (e.end_time or before) <= before][
            : last_n or None
        ]

    def count_observations(self, tier: str | None = None) -> int:
        """Count observations, without sensors' readings."""
        with self._view.lock:
            self._view.refresh()
            if not tier:
                return self._tiers.count(None) + self._tiers.count_archived()
            if tier == Tier.ARCHIVED:
                return self._tiers.count_archived()
            stored = tier in (Tier.SHORT_TERM, Tier.LONG_TERM)
            return self._tiers.count(tier == Tier.LONG_TERM) if stored else 0

    def get_observations_for_consolidation(
        self, older_than: float, tier: str = "short_term"
    ) -> list[ObservationNode]:
        """List a tier's older observations.

        `older_than` is in Unix seconds.
        """
        with self._view.lock:
            self._view.refresh()
            found = self._tiers.observations(tier == Tier.LONG_TERM, older_than, None, 0, ALL)
        stored = self._nodes(sorted(found.values(), key=lambda entry: entry.time))
        return [node for node in stored if node.tier == tier]

    def get_latest_by_source_type(
        self, source_type: str, layers: list[str] | None = None
    ) -> dict[str, ObservationNode]:
        """Return each layer's latest observation."""
        look = Look(self._view)
        if source_type == BODY:
            entries = look.body_state(layers)
        else:
            every = look.entries(Wanted(label=source_type), "oldest", ALL)
            entries = list({e.layer: e for e in every if not layers or e.layer in layers}.values())
        entries.sort(key=lambda entry: entry.time)
        return {node.layer_name: node for node in self._nodes(entries)}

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
        """Find nodes by words and meaning."""
        look = self._look(frame, reference_time)
        wanted = _wanted(
            look, SEARCHED, layer, time_range, spatial_center, spatial_radius, episode_id
        )
        matches = look.search(look.query(checks.text("query", query)), wanted, int(n_results))
        return self._nodes([match.entry for match in matches])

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
        """Find nodes by cosine alone."""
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
        """List observations around a point."""
        look = self._look(frame)
        wanted = _wanted(look, (OBSERVATION,), layer, time_range, center, radius)
        wanted = replace(wanted, label=source_type or None, not_label=exclude_source_type or None)
        return self._nodes(look.observed(wanted, "nearest", int(n_results)))

    def spatial_nearest(
        self, point: Any, k: int = 5, frame: str | None = None
    ) -> list[ObservationNode]:
        """List the nearest observations."""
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
        """List a period's observations."""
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
        """Find gists by text."""
        look = Look(self._view)
        wanted = _wanted(look, (GIST, HIGHLIGHT), None, time_range)
        matches = gists_matching(Search(look, query, latest=False), wanted, int(n_results))
        return self._nodes([match.entry for match in matches])

    def search_gists_by_area(
        self, center: Any, radius: float, n_results: int = 5, frame: str | None = None
    ) -> list[GistNode]:
        """List gists around a point."""
        look = self._look(frame)
        wanted = _wanted(look, (GIST,), None, None, center, radius)
        return self._nodes(look.entries(wanted, "nearest", int(n_results)))

    def get_recent_gists(
        self,
        time_after: When | None = None,
        time_before: When | None = None,
        layer: str | None = None,
        order: str = "newest",
        n_results: int = 10,
    ) -> list[GistNode]:
        """List a period's gists."""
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
        last_seen_after: When | None = None,
        n_results: int = 10,
        frame: str | None = None,
    ) -> list[EntityNode]:
        """List entities, last seen first."""
        self._view.settle_entities()
        look = self._look(frame)
        wanted = _wanted(
            look, (ENTITY,), None, (last_seen_after, None), near_coordinates, spatial_radius
        )
        wanted = replace(wanted, label=entity_type or None, containing=name)
        return self._nodes(look.entries(wanted, "newest", int(n_results)))

    def _by_address(self, look: Look, addresses: Iterable[str]) -> list[ObservationNode]:
        found: list[ObservationNode] = []
        with self._view.lock:
            for address in filter(is_address, addresses):
                if entry := look.one(OBSERVATION, address=address):
                    found += self._nodes([entry])
                elif data := self._view.storage.queries.grain(address):
                    found += self._nodes(
                        list(filter(None, [reading_entry(look, read_trusted(data))]))
                    )
                else:
                    traces = (t for grain in grains_about(look, address) for t in traces_in(grain))
                    own = [trace for trace in traces if trace.address == address][:1]
                    found += [nodes.observation_node(trace, Tier.ARCHIVED) for trace in own]
        return found

    def _look(self, frame: str | None, now: float | None = None) -> Look:
        look = Look(self._view, frame)
        look.now = look.now if now is None else now
        return look

    def _grain(self, address: str) -> Any:
        if (data := self._view.storage.queries.grain(address)) is None:
            raise NotFoundError(f"no grain has the address {address}")
        return read_trusted(data)

    def _nodes(self, entries: Sequence[Entry]) -> list[Any]:
        found: list[Node] = []
        with self._view.lock:
            long_term = self._tiers.long_term([e.address for e in entries if e.kind == OBSERVATION])
            for entry in entries:
                if entry.kind == ENTITY:
                    found.append(nodes.entity_node(entry))
                elif entry.kind == HIGHLIGHT:
                    found.append(nodes.gist_node(entry, [detail_of(entry)["source"]]))
                elif entry.kind == GIST:
                    found.append(nodes.gist_node(entry, parents(self._grain(entry.address).fields)))
                else:
                    tier = Tier.LONG_TERM if long_term.get(entry.address) else Tier.SHORT_TERM
                    found.append(nodes.observation_node(entry, tier))
        return found


def _ends(look: Look, span: Span) -> list[float | None]:
    return [None if end is None else float(seconds_of(end, look.now)) for end in span or [None] * 2]


def _wanted(
    look: Look,
    kinds: tuple[str, ...],
    layer: str | None,
    span: Span,
    centre: Any = None,
    radius: float | None = None,
    episode: str | None = None,
) -> Wanted:
    after, before = _ends(look, span)
    wanted = Wanted(
        kinds,
        layer or None,
        episode=episode and look.whole_id(episode) or None,
        after=after,
        before=before,
    )
    if centre is None:
        return wanted
    x, y, z = checks.point(*centre[:3])
    reach = (
        look.config.near_radius if radius is None else checks.number("radius", radius, 0, math.inf)
    )
    return replace(wanted, near=look.around(x, y, z if len(centre) > 2 else None, reach))
