"""A bag's transforms and poses, as the memory's fixed frames and pose streams.

The memory places a point through one moving frame. So where /tf has a chain of them, such as map,
odom and base_link, each gets its poses in the frame at the chain's top.

While a link above it is unknown, as before the robot has localised itself, its poses stay in the
frame below that link. Where /tf and a topic both say where a body is, /tf counts. A transform that
the store has already, or a pose for the same moment, is never replaced.
"""

import json
import math
import struct
import tempfile
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ...memory.details import numbers_in
from ...memory.frames import Frames
from ...memory.nodes import Array
from ...memory.poses import stretches
from ...memory.records import Records
from ...store.filter import Filter
from ...store.memory.entries import (
    FARTHEST,
    NAMESPACE,
    POSES,
    POSES_SPAN,
    TRANSFORM,
    Entry,
    entries_of,
)
from ...store.sqlite.sorter import Sorter
from ...store.storage import Storage
from ..choices import Notes
from ..rows import Row, library, rows_of
from .messages import SECOND_NS

_POSE = struct.Struct("<8d")  # the time, x, y, z, and a quaternion's x, y, z, w
_AT_ONCE = 8192
_HOLD_S = 1.0  # how long a parent's pose stands before and after its own time
_MAX_GAP_S = 10.0  # between two that are interpolated: tf2 remembers no longer
_SAME_S = 1e-6  # a float's seconds are no finer


class Link(NamedTuple):
    frame: str
    parent: str
    topic: str  # empty for /tf


def fixed_entries(storage: Storage, kind: str) -> list[Entry]:
    """The memory's transforms or mounts as they now are, whether or not it has indexed them."""
    rows = storage.queries.rows(Filter(namespace=NAMESPACE, relation=f"gw:{kind}"), "arrival")
    entries = [entry for row in rows for entry in entries_of(row.grain)]
    entries.sort(key=lambda entry: (entry.revision, entry.address))
    return list({entry.key: entry for entry in entries}.values())


def stored_poses(
    storage: Storage, body: str, first: float, last: float
) -> Iterator[tuple[float, Row]]:
    """Each with its time in seconds. A grain of poses is dated by the last that it has."""
    since, until = int(first - 1) * 1000, int(last + POSES_SPAN + 2) * 1000
    wanted = Filter(since_ms=since, until_ms=until, relation=f"gw:{POSES}", object=body)
    for found in storage.queries.rows(wanted, "oldest"):
        for row in rows_of(found.grain):
            if first <= (time := (row.details or {}).get("gw:time", math.nan)) <= last:
                yield time, row


class Transforms:
    """Poses are gathered on disk, so that a long bag takes no more memory."""

    def __init__(self, storage: Storage, notes: Notes) -> None:
        self.added, self.known = Counter[str](), 0
        self._storage, self._notes = storage, notes
        self._fixed: dict[str, Entry] = {}  # by frame
        self._links: dict[Link, int] = {}
        self._gathered, self._sorted = Sorter(), tempfile.TemporaryFile()  # noqa: SIM115
        self._pending: list[tuple[int, int, str]] = []
        self._moving: dict[Link, Array] = {}

    @cached_property
    def _records(self) -> Records:
        """Not before it is needed, since a dry run may have no store to keep a key in."""
        return Records(self._storage.keys.gateway_did)

    def close(self) -> None:
        self._gathered.close()
        self._sorted.close()

    def add(self, link: Link, time_ns: int, point: Any, turn: Any, *, is_fixed: bool) -> None:
        place, parts = (point.x, point.y, point.z), (turn.x, turn.y, turn.z, turn.w)
        length = math.hypot(*parts)
        if not (link.frame and link.parent) or link.frame == link.parent:
            self._notes.count(f"left out of {link.topic or '/tf'}, poses that lack a frame")
        elif not (length and all(abs(number) <= FARTHEST for number in (*place, length))):
            self._notes.count(f"left out of {link.topic or '/tf'}, poses with NaN or no rotation")
        elif is_fixed:
            pair, time = json.dumps(sorted(link[:2])), min(time_ns / SECOND_NS, 2**32 - 1)
            detail = json.dumps({"orientation": [part / length for part in parts]})
            entry = Entry("", TRANSFORM, pair, time, time, link.parent, *place)
            self._fixed[link.frame] = entry._replace(layer=link.frame, detail=detail)
        else:
            packed = _POSE.pack(time_ns / SECOND_NS, *place, *(part / length for part in parts))
            number = self._links.setdefault(link, len(self._links))
            self._pending.append((number, time_ns, packed.hex()))
            if len(self._pending) >= _AT_ONCE:
                self._gathered.add_all(self._pending)
                self._pending = []

    def file(self, *, pretend: bool) -> None:
        for frame in sorted({link.frame for link in self._links if not link.topic}):
            if self._fixed.pop(frame, None):
                self._notes.add(f"left out the fixed transform of {frame}, since /tf moves it")
        self._choose(self._in_order())
        self._file_fixed(pretend)
        for link, poses in self._moving.items():
            counts = Counter[str]()
            for start in range(0, len(poses), _AT_ONCE):
                part = np.array(poses[start : start + _AT_ONCE])
                parents = np.full(len(part), link.parent, object)
                self._lift(part, parents, np.arange(len(part)), link.parent, {link.frame})
                counts.update(parents)
                self._file_poses(link.frame, part, parents, pretend)
            where = ", ".join(f"{count:,} in {parent}" for parent, count in counts.items())
            self._notes.add(f"poses of {link.frame}: {where}")

    def _in_order(self) -> dict[Link, Array]:
        """Of poses with one time, the first counts, as in tf2."""
        self._gathered.add_all(self._pending)
        sizes = Counter[int]()
        last = None
        for number, _, text in self._gathered.rows():
            if last == (last := (number, text[:16])):
                self._notes.count("poses left out, since they repeat another's stamp")
            else:
                self._sorted.write(bytes.fromhex(text))
                sizes[number] += 1
        self._sorted.flush()
        if not sizes:
            return {}
        every = np.memmap(self._sorted, "<f8", "r").reshape(-1, 8)
        parts = np.split(every, np.cumsum(list(sizes.values()))[:-1])
        return dict(zip(self._links, parts, strict=True))

    def _choose(self, streams: dict[Link, Array]) -> None:
        """A body has one stream: /tf's, or else that of the first topic by name."""
        frames = Frames(self._fixed.values())
        for link in sorted(streams, key=lambda link: link.topic):
            body = frames.related(link.frame)
            rivals = (m for m in self._moving if m.frame in body and m.topic != link.topic)
            if rival := next(rivals, None):
                why = f"{rival.topic or '/tf'} says where {link.frame} is"
                self._notes.add(f"left out the poses of {link.topic}, since {why}")
            else:
                self._moving[link] = streams[link]

    def _file_fixed(self, pretend: bool) -> None:
        """A transform holds for all time, so another value would move what is stored already."""
        stored = {entry.text: entry for entry in fixed_entries(self._storage, TRANSFORM)}
        for frame, entry in self._fixed.items():
            old = stored.get(entry.text)
            if old and _is_same(old, entry):
                self.known += 1
            elif old or entry.frame in Frames(stored.values()).related(frame):
                self._notes.add(
                    f"left out the transform of {frame} in {entry.frame}, since they are related"
                    " otherwise already; memory.set_transform corrects that"
                )
            else:
                stored[entry.text] = entry
                self.added["transforms"] += 1
                if not pretend:
                    with self._storage.writing.transaction():
                        self._storage.writing.add_new(self._records.grain(entry))

    def _lift(self, poses: Array, parents: Any, rows: Any, frame: str, below: set[str]) -> None:
        """Move these rows from `frame` up the chain, as far as it is known at their times."""
        if frame in below or not len(rows):  # a loop ends where it closes
            return
        steps = [(link.parent, s) for link, s in self._moving.items() if link.frame == frame]
        if (fixed := self._fixed.get(frame)) and fixed.frame and self._is_carried(fixed.frame):
            turn = numbers_in(fixed, "orientation", 4) or ()
            steps.append((fixed.frame, np.array([[math.nan, *fixed.point, *turn]])))
        for parent, stream in steps:
            known, points, turns = _interpolated(stream, poses[rows, 0])
            if len(lifted := rows[known]) and parent not in below:
                poses[lifted, 1:4] = points + turns.apply(poses[lifted, 1:4])
                poses[lifted, 4:] = (turns * _rotations(poses[lifted, 4:])).as_quat()
                parents[lifted] = parent
                self._lift(poses, parents, lifted, parent, below | {frame})
                rows = rows[~known]
            if not len(rows):
                return

    def _is_carried(self, frame: str) -> bool:
        related = Frames(self._fixed.values()).related(frame)
        return any(link.frame in related for link in self._moving)

    def _file_poses(self, body: str, poses: Array, parents: Any, pretend: bool) -> None:
        storage = self._storage
        with storage.database.snapshot() if pretend else storage.writing.transaction():
            found = stored_poses(storage, body, poses[0, 0] - _SAME_S, poses[-1, 0] + _SAME_S)
            stored = np.array(sorted([math.inf, *(time for time, _ in found)]))
            is_new = stored[np.searchsorted(stored, poses[:, 0] - _SAME_S)] > poses[:, 0] + _SAME_S
            self.added["poses"] += int(is_new.sum())
            self.known += int((~is_new).sum())
            start = 0
            for (parent, new), run in groupby(zip(parents, is_new, strict=True)):
                end = start + len(list(run))
                if new and not pretend:
                    for entry, packed in stretches(body, parent, poses[start:end]):
                        storage.writing.add_new(self._records.grain(entry, poses=packed))
                start = end


def _rotations(quaternions: Array) -> Any:
    return library("scipy.spatial.transform", "ros").Rotation.from_quat(np.array(quaternions))


def _interpolated(stream: Array, times: Array) -> tuple[Any, Array, Any]:
    """At which of the times its pose is known, and the points and rotations at those."""
    if math.isnan(stream[0, 0]):  # a fixed transform
        return np.full(len(times), True), stream[0, 1:4], _rotations(stream[0, 4:])
    first = max(bisect_right(stream, times[0], key=itemgetter(0)) - 1, 0)
    near = np.array(stream[first : bisect_left(stream, times[-1], key=itemgetter(0)) + 1])
    late = np.searchsorted(near[:, 0], times).clip(0, len(near) - 1)
    before, after = near[np.where(near[late, 0] <= times, late, (late - 1).clip(0))], near[late]
    gap, since, until = after[:, 0] - before[:, 0], times - before[:, 0], after[:, 0] - times
    bridged = (gap > 0) & (gap <= _MAX_GAP_S)
    known = bridged | (np.minimum(abs(since), abs(until)) <= _HOLD_S)
    if not known.any():
        return known, near[:0], None
    share = np.where(bridged, since / np.maximum(gap, _SAME_S), since > until)[known, None]
    before, after = before[known], after[known]
    start = _rotations(before[:, 4:])
    way = (start.inv() * _rotations(after[:, 4:])).as_rotvec()
    points = before[:, 1:4] + (after[:, 1:4] - before[:, 1:4]) * share
    return known, points, start * start.from_rotvec(way * share)


def _is_same(old: Entry, new: Entry) -> bool:
    one, other = (Frames([e]).related(new.frame or "").get(new.layer or "") for e in (old, new))
    if not (one and other):
        return False
    return np.allclose(one.rotation, other.rotation) and np.allclose(
        one.translation, other.translation
    )
