"""`SpatioTemporalMemory`: eMEM's interface, on the grain store."""

import atexit
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..oms.errors import ArgumentError, brief
from ..store.memory.entries import BODY, ENTITY, FARTHEST, MOUNT, TRANSFORM, Entry, entries_of
from ..store.memory.index import Point
from ..tools import Tool
from . import checks
from .background import Background
from .catalogue import writing_tools
from .config import SpatioTemporalMemoryConfig
from .consolidation import Consolidation
from .deadlines import TimedClient
from .entities import Entities
from .episodes import Episodes
from .graph import MemoryStore
from .models.embeddings import EmbeddingProvider
from .models.language import LLMClient
from .nodes import Array, EpisodeStatus, ObservationNode, Tier, observation_node
from .poses import LEVEL, quaternion
from .reader import MemoryReader
from .records import Records
from .view import NOTED, Look
from .working import Working


class SpatioTemporalMemory(MemoryReader):
    """What a robot saw, where and when.

    `db_path` is a gateway's data folder, a file named *.db, *.sqlite or *.sqlite3, or ":memory:". A
    hub's URL opens for reading. Threads may share a memory, and processes may share its store.

    Models are called after the commit, mostly on a thread of their own. A question waits
    `model_patience` for one, then answers from what is there and says so. A search first lets an
    embedder that is answering finish its backlog. Consolidation, `maintenance`, `save` and `close`
    wait for the language model, up to `llm_timeout` a call. While a call is overdue, others fail at
    once.

    A bad argument raises ValueError at once, and affects nothing else. `call_tool` and
    `dispatch_tool_call` answer with a message instead.
    """

    _writes = True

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
        super().__init__(place, embedding_provider, config, get_current_time)
        view = self._view
        self._home = checks.name("frame", view.config.frame)
        self._fixed_frames = {self._home}  # known not to move
        self._records = records = Records(view.storage.keys.gateway_did)
        self._working = Working(view, records, llm_client is not None)
        view.flush = self._working.flush
        self._has_llm = llm_client is not None and view.index.writer is not None  # it only writes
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
        """Remember an observation. Returns its id.

        The id is its grain's address. Coordinates are finite metres. `timestamp` is Unix seconds or
        a datetime, from 1970 to 2106. `confidence` is from 0 to 1. A text has at most 200,000
        characters. `metadata` is kept as JSON, with numpy's values made plain.

        The observation waits in a buffer until the next commit. If a commit fails, this call raises
        and is not taken, and the earlier ones stay in the buffer.

        A point in a frame that moves, such as a camera's, is stored where it then was on the map.
        If no pose is known for that moment, it stays in that frame.
        """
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
        """Remember the robot's own state.

        That is an observation with the source type "interoception". It does not move the robot.
        """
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
        """Remember an object, person or landmark.

        With `merge`, an entity of the same meaning nearby counts as seen again. Returns its id.
        """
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
        """Begin a task, to which later observations belong."""
        self._view.check_writable()
        parent = checks.name("parent_episode_id", parent_episode_id) if parent_episode_id else None
        return self._episodes.start(
            checks.name("name", name), checks.metadata(metadata), parent, self._moment(None)
        )

    def end_episode(self, consolidate: bool = True, abandoned: bool = False) -> str | None:
        """End the task, and summarise it.

        Returns its id. The episode that was active before it becomes so again.
        """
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
        """The episode that new observations belong to. It survives a restart."""
        return self._episodes.active

    @property
    def current_position(self) -> Array | None:
        """Where the robot last was. It survives a restart.

        It is in the configured frame, if the robot's frame is related to that.
        """
        look = Look(self._view, flush=False)
        if (place := look.position()) is None:
            return None
        way = look.frames.related(look.config.frame).get(place[0])
        return np.array(way.apply(place[1]) if way else place[1])

    def get_recent(self, n: int | None = None) -> list[ObservationNode]:
        """List the observations just added.

        They are those that this object was given, oldest first.
        """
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
        """Summarise old observations as gists.

        It clusters those older than `consolidation_window` on the floor plan, with DBSCAN. One that
        is in no cluster stays short-term. Returns the gists' ids.
        """
        self._view.check_writable()
        gists = self._consolidation.time_window()
        self._entities.extract()
        return gists

    def maintenance(self) -> int:
        """Remove old observations that have a gist.

        Returns how many it archived. They are older than `archive_after_seconds`. It leaves those
        that a policy or preset protects, that a grain from outside the memory cites, that a hub has
        yet to receive, or that the language model has yet to read; and the latest of each layer of
        body state. It never touches boards' readings, nor Observations that other programs stored.
        SQLite uses the freed pages again, so the file does not shrink.
        """
        self._view.check_writable()
        self._entities.extract()
        return self._consolidation.archive(spare_unextracted=self._has_llm)

    def tools(self, extra: bool = False, writes: bool = False) -> list[Tool]:
        """List the tools for a language model.

        They are eMEM's ten. `extra` adds `sensor_statistics`, `look_up` and `list_sensors`.
        `writes` adds `remember` and `remember_entity`, which `dispatch_tool_call` does not reach.
        """
        found = super().tools(extra)
        return found + writing_tools(self._view, self._note, self._name) if writes else found

    def save(self) -> None:
        """Commit now, and wait for the models."""
        self._view.refresh()
        self._entities.extract()
        self._view.refresh()
        self._view.embedder.catch_up()

    def close(self) -> None:
        """Save and close it.

        If the commit fails, the memory stays open with its buffer.
        """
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

    def add_pose(
        self,
        x: float,
        y: float,
        z: float = 0.0,
        timestamp: float | None = None,
        yaw: float | None = None,
        orientation: Any = None,
        frame: str | None = None,
        body: str | None = None,
    ) -> None:
        """Record where the robot is.

        `body` names another moving frame. `yaw` is in radians, and `orientation` is a quaternion x,
        y, z, w.
        """
        pose = (self._moment(timestamp), *checks.point(x, y, z), *quaternion(yaw, orientation))
        self._add_poses(np.array([pose]), frame, body)

    def add_poses(self, poses: Any, frame: str | None = None, body: str | None = None) -> None:
        """Record rows of time, x, y, z.

        Each may go on with qx, qy, qz and qw, which is how `numpy.loadtxt` reads a TUM file.
        """
        try:
            rows = np.array(poses, float, ndmin=2)
        except (TypeError, ValueError):
            rows = np.zeros((1, 1))
        if not rows.size:
            return
        if rows.ndim != 2 or rows.shape[1] not in (4, 8):
            raise ArgumentError("a pose is a row of time, x, y, z, and perhaps qx, qy, qz, qw")
        if rows.shape[1] == 4:
            rows = np.hstack([rows, np.tile(LEVEL, (len(rows), 1))])
        sound = (np.abs(rows) <= FARTHEST).all(axis=1) & rows[:, 4:].any(axis=1)
        if not sound.all():
            raise ArgumentError(
                f"row {sound.argmin()} of the poses is not finite, or has a quaternion of zeros"
            )
        for moment in (rows[:, 0].min(), rows[:, 0].max()):
            checks.moment(float(moment))
        rows[:, 4:] /= np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
        self._add_poses(rows, frame, body)

    def set_transform(
        self,
        frame: str,
        parent: str,
        x: float = 0.0,
        y: float = 0.0,
        z: float = 0.0,
        yaw: float | None = None,
        orientation: Any = None,
    ) -> str:
        """Fix one coordinate frame within another.

        A later call for the same two corrects it, for old observations too. One that would close a
        loop is refused. `yaw` and `orientation` are as for `add_pose`.
        """
        frame, parent = checks.name("frame", frame), checks.name("parent", parent)
        detail = json.dumps({"orientation": quaternion(yaw, orientation)})
        with self._view.lock:
            frames = Look(self._view).frames
            if parent in frames.related(frame) and not frames.are_joined(frame, parent):
                raise ArgumentError(f"{brief(frame)} and {brief(parent)} are related already")
            pair = json.dumps(sorted((frame, parent)))
            return self._revise(
                TRANSFORM, pair, parent, checks.point(x, y, z), layer=frame, detail=detail
            )

    def mount(
        self, device: str, x: float = 0.0, y: float = 0.0, z: float = 0.0, frame: str | None = None
    ) -> str:
        """Say that a device rides on the robot.

        It is at that offset in `frame`, which is the robot's by default. This places all its
        readings that have no pose of their own, old ones too.
        """
        frame = checks.name("frame", frame or self._view.config.body_frame)
        return self._revise(MOUNT, checks.name("device", device), frame, checks.point(x, y, z))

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

    def _revise(self, kind: str, name: str, frame: str, point: Point, **more: Any) -> str:
        view, now = self._view, self._moment(None)
        view.check_writable()
        with view.lock:
            entry = Entry("", kind, name, now, now, frame, *point)._replace(**more)
            if old := Look(view).one(kind, key=f"{kind}:{name}"):
                if (old.frame, old.point, old.layer, old.detail) == (
                    frame,
                    point,
                    entry.layer,
                    entry.detail,
                ):
                    return old.address
                entry = entry._replace(revision=old.revision + 1)
            self._fixed_frames = {self._home}
            return view.store(self._records.grain(entry, [old.address] if old else []))

    def _add_poses(self, rows: np.ndarray, frame: str | None, body: str | None) -> None:
        view = self._view
        frame, body = (
            checks.name("frame", frame or self._home),
            checks.name("body", body or view.config.body_frame),
        )
        if frame == body:
            raise ArgumentError("a pose places one frame within another, not within itself")
        with view.lock:
            view.check_writable()
            self._working.add_poses(body, frame, rows)
            self._fixed_frames.discard(body)
            if body == view.config.body_frame:
                time, x, y, z = rows[rows[:, 0].argmax(), :4].tolist()
                view.last_pose = (time, frame, (x, y, z))

    def _moment(self, timestamp: float | None) -> float:
        now = self._view.now()
        return checks.moment(now if timestamp is None else timestamp, now)

    def _place(self, frame: str | None, point: Point, moment: float) -> tuple[str, Point]:
        """A point in a frame that moves is stored where it then was, if that is known."""
        frame = self._home if frame is None else checks.name("frame", frame)
        if frame in self._fixed_frames:
            return frame, point
        with self._view.lock:
            look = Look(self._view)
            if carrier := look.placing.carrier(frame, point):
                return carrier[2].places([moment], carrier[1])[0] or (frame, point)
            if self._view.config.body_frame not in look.frames.related(frame):
                self._fixed_frames.add(frame)
        return frame, point
