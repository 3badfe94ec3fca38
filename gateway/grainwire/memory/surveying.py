"""Telling the memory how things stand in space: poses, transforms, and devices' mounts."""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..oms.errors import brief
from ..store.memory.index import Point
from ..store.memory.rows import FARTHEST, MOUNT, TRANSFORM, Entry
from . import checks
from .config import SpatioTemporalMemoryConfig
from .embeddings import EmbeddingProvider
from .frames import LEVEL, quaternion
from .reader import MemoryReader
from .records import Records
from .tool import ArgumentError
from .view import Look
from .working import Working


class Surveying(MemoryReader):
    """The half of `SpatioTemporalMemory` that is about frames."""

    _writes = True

    def __init__(
        self,
        db_path: str | os.PathLike[str],
        embedding_provider: EmbeddingProvider | None,
        config: SpatioTemporalMemoryConfig | None,
        get_current_time: Callable[[], float] | None,
        extracts: bool,
    ) -> None:
        super().__init__(db_path, embedding_provider, config, get_current_time)
        view = self._view
        self._home = checks.name("frame", view.config.frame)
        self._records = Records(view.folder.keys.gateway_did)
        self._working = Working(view, self._records, extracts)
        self._fixed_frames = {self._home}  # known not to move
        view.flush = self._working.flush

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
        """Where the robot or the moving frame `body` is. An orientation is x, y, z, w."""
        pose = (self._moment(timestamp), *checks.point(x, y, z), *quaternion(yaw, orientation))
        self._add_poses(np.array([pose]), frame, body)

    def add_poses(self, poses: Any, frame: str | None = None, body: str | None = None) -> None:
        """Rows of time, x, y and z, perhaps with qx, qy, qz and qw: the layout of TUM's files."""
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
        """Where `frame` lies within `parent`. A later call for the same two corrects it."""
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
        """Places a device's readings that have no pose of their own: by default, on the robot."""
        frame = checks.name("frame", frame or self._view.config.body_frame)
        return self._revise(MOUNT, checks.name("device", device), frame, checks.point(x, y, z))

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
        return checks.moment(self._view.now() if timestamp is None else timestamp)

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
