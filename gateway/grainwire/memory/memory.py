"""`SpatioTemporalMemory`: eMEM's interface, on the grain store."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..store.memory.index import Point
from ..store.memory.rows import BODY, ENTITY, Entry, entries_of
from . import checks
from .background import Background
from .config import SpatioTemporalMemoryConfig
from .consolidation import Consolidation
from .deadlines import TimedClient
from .embeddings import EmbeddingProvider
from .entities import Entities
from .episodes import Episodes
from .graph import MemoryStore
from .models.language import LLMClient
from .nodes import Array, EpisodeStatus, ObservationNode, Tier, observation_node
from .surveying import Surveying
from .tool import Tool
from .view import NOTED, Look
from .writing_tools import writing_tools


class SpatioTemporalMemory(Surveying):
    """What a robot saw, where and when. `db_path` is a database file or a gateway's data folder.

    Threads may share one. Models are called after the commit, mostly on a thread of their own.
    """

    def __init__(
        self,
        db_path: str | os.PathLike[str] = "memory.db",
        config: SpatioTemporalMemoryConfig | None = None,
        embedding_provider: EmbeddingProvider | None = None,
        llm_client: LLMClient | None = None,
        get_current_time: Callable[[], float] | None = None,
    ) -> None:
        # eMEM ignores `db_path` beside a config, even one that names no path of its own.
        if config and config.db_path != SpatioTemporalMemoryConfig.db_path:
            db_path = config.db_path
        self._scratch = tempfile.mkdtemp(prefix="grainwire-") if db_path == ":memory:" else None
        place = self._scratch or db_path
        super().__init__(
            place, embedding_provider, config, get_current_time, llm_client is not None
        )
        view, records = self._view, self._records
        self._has_llm = llm_client is not None and not view.folder.is_hub  # it only serves writing
        llm = (
            TimedClient(llm_client, view.config.llm_timeout)
            if llm_client is not None and self._has_llm
            else None
        )
        self._episodes = Episodes(view, records)
        self._entities = Entities(view, records, llm)
        self._consolidation = Consolidation(view, records, llm)
        extract = self._entities.extract if self._has_llm else None
        self._background = Background(view, self._working, extract)
        view.settle_entities = self._background.settle_entities
        self._working.on_add = self._background.added
        self._dim: int | None = None  # of supplied vectors
        self.store = MemoryStore(view, records)
        atexit.register(self._at_exit)

    def add(
        self,
        text: str,
        x: float,
        y: float,
        z: float = 0.0,
        timestamp: float | None = None,
        layer_name: str = "default",
        source_type: str = "manual",
        confidence: float = 1.0,
        metadata: Mapping[str, Any] | None = None,
        embedding: Any = None,
        frame: str | None = None,
    ) -> str:
        """Returns the observation's id, which is its grain's address."""
        moment = self._moment(timestamp)
        place = self._place(frame, checks.point(x, y, z), moment)
        return self._add(
            text, place, moment, layer_name, source_type, confidence, metadata, embedding
        )

    def add_body_state(
        self,
        text: str,
        layer_name: str,
        x: float = 0.0,
        y: float = 0.0,
        z: float = 0.0,
        timestamp: float | None = None,
        confidence: float = 1.0,
        metadata: Mapping[str, Any] | None = None,
        frame: str | None = None,
    ) -> str:
        return self.add(
            text, x, y, z, timestamp, layer_name, BODY, confidence, metadata, None, frame
        )

    def add_entity(
        self,
        name: str,
        x: float,
        y: float,
        z: float = 0.0,
        timestamp: float | None = None,
        entity_type: str | None = None,
        confidence: float = 1.0,
        layer_name: str = "default",
        metadata: Mapping[str, Any] | None = None,
        frame: str | None = None,
        merge: bool = False,
    ) -> str:
        """With `merge`, an entity of the same meaning nearby counts as seen again."""
        self._view.check_writable()
        moment = self._moment(timestamp)
        frame, point = self._place(frame, checks.point(x, y, z), moment)
        name, layer = checks.name("name", name), checks.name("layer_name", layer_name)
        entity = Entry("", ENTITY, name, moment, moment, frame, *point)._replace(
            layer=layer,
            label=checks.name("entity_type", entity_type) if entity_type else None,
            confidence=checks.number("confidence", confidence, 0, 1),
            detail=checks.metadata(metadata),
        )
        return self._entities.add(entity, merge)

    def start_episode(
        self,
        name: str,
        metadata: Mapping[str, Any] | None = None,
        parent_episode_id: str | None = None,
    ) -> str:
        self._view.check_writable()
        parent = checks.name("parent_episode_id", parent_episode_id) if parent_episode_id else None
        return self._episodes.start(
            checks.name("name", name), checks.metadata(metadata), parent, self._moment(None)
        )

    def end_episode(self, consolidate: bool = True, abandoned: bool = False) -> str | None:
        """Returns its id. The episode that was active before it becomes so again."""
        self._view.check_writable()
        if (episode := self._episodes.leave()) is None:
            return None
        ended = self._moment(None)
        gist = self._consolidation.episode(episode.id) if consolidate else ""
        status = EpisodeStatus.ABANDONED if abandoned else EpisodeStatus.COMPLETED
        self._episodes.end(episode, status, gist, ended)
        self._entities.extract()
        return episode.id

    @property
    def active_episode_id(self) -> str | None:
        return self._episodes.active

    @property
    def current_position(self) -> Array | None:
        """In the configured frame, if the robot's is related to it."""
        look = Look(self._view, flush=False)
        if (place := look.position()) is None:
            return None
        way = look.frames.related(look.config.frame).get(place[0])
        return np.array(way.apply(place[1]) if way else place[1])

    def get_recent(self, n: int | None = None) -> list[ObservationNode]:
        """The last that this object was given, oldest first."""
        with self._view.lock:
            recent = list(self._working.recent)[-(n or 0) :]
            buffered = {added.grain.address for added in self._working.buffer}
        found = []
        for grain, vector in recent:
            tier = Tier.WORKING if grain.address in buffered else Tier.SHORT_TERM
            found.append(observation_node(entries_of(grain)[0], tier))
            found[-1].embedding = vector
        return found

    def consolidate_time_window(self) -> list[str]:
        """Summarises clusters of observations older than the window. Returns the gists' ids."""
        self._view.check_writable()
        gists = self._consolidation.time_window()
        self._entities.extract()
        return gists

    def maintenance(self) -> int:
        """Archives long-term observations that are old enough. Returns how many."""
        self._view.check_writable()
        self._entities.extract()
        return self._consolidation.archive(spare_unextracted=self._has_llm)

    def tools(self, extra: bool = False, writes: bool = False) -> list[Tool]:
        found = super().tools(extra)
        return found + writing_tools(self._view, self._note, self._name) if writes else found

    def save(self) -> None:
        """Commits the buffer, and then waits for the models to catch up."""
        self._view.refresh()
        self._entities.extract()
        self._view.refresh()
        self._view.embedder.catch_up()

    def close(self) -> None:
        """If the commit fails the memory stays open, with its buffer."""
        if self._view.closed:
            return
        self._view.refresh()
        try:
            self._background.stop()
            self.save()
        finally:
            atexit.unregister(self._at_exit)
            super().close()
            if self._scratch:
                shutil.rmtree(self._scratch, ignore_errors=True)

    def _add(
        self,
        text: str,
        place: tuple[str, Point] | None,
        moment: float,
        layer: str,
        source_type: str,
        confidence: float = 1.0,
        metadata: Mapping[str, Any] | None = None,
        embedding: Any = None,
    ) -> str:
        view = self._view
        view.check_writable()
        vector = None if embedding is None else self._vector(embedding)
        described = (
            checks.name("layer_name", layer),
            checks.name("source_type", source_type),
            checks.number("confidence", confidence, 0, 1),
            None if metadata is None else checks.metadata(metadata),
        )
        with view.lock:
            grain = self._records.observation(
                checks.text("text", text), place, moment, *described, self._episodes.active
            )
            self._working.add(grain, vector)
            if place and source_type not in (BODY, NOTED):
                view.last_seen = (moment, *place)
        return grain.address

    def _vector(self, embedding: Any) -> Array:
        if self._dim is None:
            self._dim = self._view.embedder.dim(len(checks.vector(embedding, None)))
        return checks.vector(embedding, self._dim)

    def _note(self, text: str, place: tuple[str, Point] | None, layer: str) -> str:
        place = place and (checks.name("frame", place[0]), checks.point(*place[1]))
        return self._add(text, place, self._moment(None), layer, NOTED)

    def _name(self, name: str, place: tuple[str, Point], kind: str | None) -> str:
        return self.add_entity(name, *place[1], entity_type=kind, frame=place[0], merge=True)

    def _at_exit(self) -> None:
        with self._view.lock:
            self._working.flush()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
