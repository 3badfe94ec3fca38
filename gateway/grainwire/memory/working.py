"""The working buffer: what has been added and is not yet committed."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np

from ..oms.grain import Grain
from ..store.memory.entries import BODY, POSES_SPAN
from ..store.memory.index import Added
from ..store.memory.scoring import Vector, as_stored, unit
from .nodes import Array
from .poses import stretches
from .records import Records
from .view import View

_POSES_A_COMMIT = 2048
_WHOLE_COMMITS, _BURST_S = 4, 10.0  # batches beyond so many in so long go to the journal
_MAX_JOURNALLED = 4000  # observations


class Working:
    """All of it is used under the view's lock."""

    def __init__(self, view: View, records: Records, extracts: bool) -> None:
        self._view = view
        self._records = records
        self._extracts = extracts
        self._whole_commits = deque[float](maxlen=_WHOLE_COMMITS)  # when the last few were
        self.buffer: list[Added] = []
        self.recent = deque[tuple[Grain, Vector | None]](
            maxlen=int(view.config.working_memory_size)
        )
        self.on_add: Callable[[], None] = lambda: None
        self.flushes = 0  # since entities were last looked for
        self._poses: dict[tuple[str, str], list[Array]] = {}  # by body and frame
        self._last_poses: dict[str, tuple[str, Array]] = {}  # by body: the last committed
        self._pose_count = 0

    def add(self, grain: Grain, vector: Vector | None) -> None:
        """If this raises, the observation was not taken, and the earlier ones are still held."""
        fields = grain.fields
        worldly = self._extracts and fields["source_type"] != BODY and "frame_id" in fields
        stored = None if vector is None else as_stored(unit(vector[None]))[0]
        self.buffer.append(Added(grain, stored, bool(worldly and fields["object"])))
        if len(self.buffer) >= self._view.config.flush_batch_size:
            try:
                self._commit(journalled=self._is_burst())
            except Exception:
                self.buffer.pop()
                raise
        self.recent.append((grain, vector))
        self.on_add()

    def add_poses(self, body: str, frame: str, poses: Array) -> None:
        if self._pose_count >= _POSES_A_COMMIT:
            self.flush()
        self._poses.setdefault((body, frame), []).append(poses)
        self._pose_count += len(poses)
        self.on_add()

    def flush(self) -> None:
        if self._view.index.writer is None:
            return
        self._commit(journalled=False)
        if self._poses:
            with self._view.storage.writing.transaction():
                last_poses = {
                    body: (frame, self._write_poses(body, frame, np.concatenate(parts)))
                    for (body, frame), parts in self._poses.items()
                }
            self._last_poses |= last_poses
            self._poses, self._pose_count = {}, 0

    def _is_burst(self) -> bool:
        now, earlier = time.monotonic(), self._whole_commits
        if len(earlier) == _WHOLE_COMMITS and now - earlier[0] < _BURST_S:
            return self._view.writer().journalled() < _MAX_JOURNALLED
        earlier.append(now)
        return False

    def _commit(self, journalled: bool) -> None:
        journal = self._view.writer()
        try:
            (journal.append if journalled else journal.empty)(self.buffer)
        except (KeyboardInterrupt, SystemExit):  # it may have come just after the commit
            journal.recover()
            writing = self._view.storage.writing
            self.buffer = [added for added in self.buffer if not writing.holds(added.grain)]
            raise
        self.flushes += bool(self.buffer)
        self.buffer = []

    def _write_poses(self, body: str, frame: str, poses: Array) -> Array:
        poses = poses[np.argsort(poses[:, 0], kind="stable")]
        last_frame, last = self._last_poses.get(body, ("", poses[0]))
        if last_frame == frame and 0 < poses[0, 0] - last[0] <= POSES_SPAN:
            poses = np.vstack([last, poses])
        for entry, packed in stretches(body, frame, poses):
            self._view.storage.writing.add_new(self._records.grain(entry, poses=packed))
        return np.array(poses[-1])
