"""`mem.store`: the memory as node objects, with eMEM's names and keywords."""

from collections.abc import Iterable
from dataclasses import replace

from ..oms.grain import read_trusted
from ..store.memory.index import Wanted
from ..store.memory.rows import (
    BODY,
    ENTITY,
    EPISODE,
    GIST,
    OBSERVATION,
)
from . import checks, nodes
from .edges import edges, grains_about, is_address
from .entities import edge_entry
from .extras import reading_entry
from .graph_queries import Queries, Span
from .nodes import Edge, EdgeType, EntityNode, EpisodeNode, GistNode, ObservationNode, Tier
from .placing import ALL
from .records import Records, traces_in
from .tool import ArgumentError
from .view import Look, View


class MemoryStore(Queries):
    def __init__(self, view: View, records: Records) -> None:
        super().__init__(view)
        self._records = records
        self.config = view.config

    def get_observation(self, obs_id: str) -> ObservationNode | None:
        """An archived one has lost its text and metadata."""
        return next(iter(self._by_address(Look(self._view), [obs_id])), None)

    def get_episode(self, episode_id: str) -> EpisodeNode | None:
        entry = Look(self._view).one(EPISODE, key=str(episode_id))
        return entry and nodes.episode_node(entry)

    def get_gist(self, gist_id: str) -> GistNode | None:
        entry = Look(self._view).one(GIST, address=str(gist_id))
        return entry and self._nodes([entry])[0]

    def get_entity(self, entity_id: str) -> EntityNode | None:
        entry = Look(self._view).one(ENTITY, key=str(entity_id))
        return entry and nodes.entity_node(entry)

    def get_episode_observations(self, episode_id: str) -> list[ObservationNode]:
        look, wanted = Look(self._view), Wanted(episode=str(episode_id))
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
        seen = self.get_edges(entity_id, None, EdgeType.OBSERVED_IN)
        found = self._by_address(Look(self._view), [edge.target_id for edge in seen])
        return sorted(found, key=lambda node: node.timestamp)

    def get_cooccurring_entities(self, entity_id: str) -> list[EntityNode]:
        ids = [edge.target_id for edge in self.get_edges(entity_id, None, EdgeType.COOCCURS_WITH)]
        ids += [edge.source_id for edge in self.get_edges(None, entity_id, EdgeType.COOCCURS_WITH)]
        return list(filter(None, map(self.get_entity, dict.fromkeys(ids))))

    def get_edges(
        self,
        source_id: str | None = None,
        target_id: str | None = None,
        edge_type: EdgeType | str | None = None,
    ) -> list[Edge]:
        self._view.settle_entities()
        kind = EdgeType(edge_type) if edge_type else None
        return edges(Look(self._view), source_id or None, target_id or None, kind)

    def add_edge(self, edge: Edge) -> str:
        """Between two nodes, by their ids. Returns the address of its grain."""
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
        after, before = time_range or (None, None)
        wanted = Wanted(
            (EPISODE,), label=getattr(status, "value", status), after=after, containing=task_name
        )
        count = last_n if last_n and before is None else ALL
        found = map(nodes.episode_node, Look(self._view).entries(wanted, "newest", count))
        return [e for e in found if before is None or (e.end_time or before) <= before][
            : last_n or None
        ]

    def count_observations(self, tier: str | None = None) -> int:
        """Sensors' readings are not counted."""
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
        with self._view.lock:
            self._view.refresh()
            found = self._tiers.observations(tier == Tier.LONG_TERM, older_than, None, 0, ALL)
        stored = self._nodes(sorted(found.values(), key=lambda entry: entry.time))
        return [node for node in stored if node.tier == tier]

    def get_latest_by_source_type(
        self, source_type: str, layers: list[str] | None = None
    ) -> dict[str, ObservationNode]:
        look = Look(self._view)
        if source_type == BODY:
            entries = look.body_state(layers)
        else:
            every = look.entries(Wanted(label=source_type), "oldest", ALL)
            entries = list({e.layer: e for e in every if not layers or e.layer in layers}.values())
        entries.sort(key=lambda entry: entry.time)
        return {node.layer_name: node for node in self._nodes(entries)}

    def _by_address(self, look: Look, addresses: Iterable[str]) -> list[ObservationNode]:
        found: list[ObservationNode] = []
        with self._view.lock:
            for address in filter(is_address, addresses):
                if entry := look.one(OBSERVATION, address=address):
                    found += self._nodes([entry])
                elif data := self._view.folder.finding.grain(address):
                    found += self._nodes(
                        list(filter(None, [reading_entry(look, read_trusted(data))]))
                    )
                else:
                    traces = (t for grain in grains_about(look, address) for t in traces_in(grain))
                    own = [trace for trace in traces if trace.address == address][:1]
                    found += [nodes.observation_node(trace, Tier.ARCHIVED) for trace in own]
        return found
