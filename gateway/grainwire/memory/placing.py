"""Where each sensor is: at a fixed place, riding on a moving frame, or nowhere that is known.

A reading keeps the pose that its device had when it arrived. Without one, its device's mount
counts, or else the origin of its `frame_id`, if that frame moves or has a transform. A riding
sensor is placed when a question is asked, so poses may arrive before its readings or after.
"""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..oms.grain import read_trusted
from ..store.memory.entries import DEFAULT_FRAME, MOUNT, POSES, TRANSFORM, Entry, point_of
from ..store.memory.index import MemoryIndex, Point, Wanted
from ..store.readings.sensor import Reading, Sensor, Stay, grain_placing
from ..store.storage import Storage
from .config import SpatioTemporalMemoryConfig
from .frames import Frames

if TYPE_CHECKING:
    from .poses import Track

ALL = 2**62  # as a count
_BODY_TAG = "body"
ORIGIN = (0.0, 0.0, 0.0)


class Placed(NamedTuple):
    stay: Stay
    frame: str | None
    point: Point
    track: "Track | None"  # of `frame`, if that moves
    is_body: bool

    def at(self, time: float) -> tuple[str, Point] | None:
        if self.track:
            return self.track.places([time], self.point)[0]
        return (self.frame, self.point) if self.frame else None


class Placing:
    """What one question needs of frames and pose streams, read when first needed."""

    def __init__(
        self, index: MemoryIndex, storage: Storage, config: SpatioTemporalMemoryConfig
    ) -> None:
        self._index = index
        self._series = storage.series
        self._grains = storage.grains
        self._config = config
        self._tracks: dict[str, Track | None] = {}
        self.frames = Frames(index.entries(Wanted((TRANSFORM,)), "oldest", ALL))

    @cached_property
    def sensors(self) -> list[Placed]:
        """Without those that report a pose."""
        stays = [stay for stay in self._stays if not self._moves(stay)]
        mounts = self._index.entries(Wanted((MOUNT,)), "oldest", ALL) if stays else []
        by_name = {entry.text: entry for entry in mounts}
        return [self._placed(stay, by_name) for stay in stays]

    def of(self, reading: Reading) -> Placed | None:
        """Stays overlap where a sensor has come back to a place, so its grain decides."""
        stays = self.during(reading.sensor, reading.time_ms)
        own = grain_placing(read_trusted(reading.grain))[:3] if len(stays) > 1 else None
        return next((p for p in stays if p.stay[1:4] == own), stays[0] if stays else None)

    def during(self, sensor: Sensor, time_ms: int) -> list[Placed]:
        return [
            placed
            for placed in self.sensors
            if placed.stay.sensor.key == sensor.key
            and placed.stay.first_ms <= time_ms <= placed.stay.last_ms
        ]

    def track(self, body: str) -> "Track | None":
        if body not in self._tracks:
            self._tracks[body] = self._track_of(body)
        return self._tracks[body]

    def carrier(self, frame: str, point: Point) -> "tuple[str, Point, Track] | None":
        """The moving frame that this one is, or is fixed to, and the point within it."""
        for body in self.frames.related(frame):
            if track := self.track(body):
                return body, self.frames.related(body)[frame].apply(point), track
        return None

    def last_pose(self) -> Entry | None:
        track = self.track(self._config.body_frame)
        return next(iter(track.path(-math.inf, math.inf, 1)), None) if track else None

    @cached_property
    def _stays(self) -> list[Stay]:
        return self._series.stays()

    def _track_of(self, body: str) -> "Track | None":
        sensor = next((s.sensor for s in self._stays if self._moves(s) == body), None)
        is_stored = self._index.entries(Wanted((POSES,), body), "newest", 1)
        if not (is_stored or sensor):
            return None
        from .poses import SensorTrack, StoredTrack  # they bring numpy

        gap = self._config.pose_max_gap
        if sensor and not is_stored:
            return SensorTrack(self._series, sensor, gap)
        return StoredTrack(self._index, self._grains, body, gap)

    def _moves(self, stay: Stay) -> str | None:
        """The frame whose pose a sensor reports: its subject, or else the robot's own."""
        sensor = stay.sensor
        if sensor.observer_type != "pose" or not {"x", "y"} <= set(sensor.channels):
            return None
        return (
            self._config.body_frame
            if sensor.subject in ("", sensor.observer_id)
            else sensor.subject
        )

    def _placed(self, stay: Stay, mounts: dict[str, Entry]) -> Placed:
        sensor, tagged = stay.sensor, _BODY_TAG in stay.tags
        frame, point = sensor.frame_id, ORIGIN
        # On a hub, a host's sensor may be of the device "@north".
        device = None if (sensor.device or "").startswith("@") else sensor.device
        if stated := _point_in(stay.pose):
            frame, point = stay.pose_frame or DEFAULT_FRAME, stated
        elif mount := mounts.get(device or sensor.observer_id + (sensor.device or "")):
            frame, point = mount.frame, mount.point
        elif frame and len(self.frames.related(frame)) == 1 and not self.track(frame):
            # A sensor's `frame_id` names its axes. It is a place only if the frame has one.
            frame = frame if frame == self._config.body_frame else None
        if frame is None:
            return Placed(stay, None, point, None, tagged or bool(device and not stay.place))
        if carrier := self.carrier(frame, point):
            return Placed(stay, *carrier, True)
        on_body = self._config.body_frame in self.frames.related(frame)
        return Placed(stay, frame, point, None, tagged or on_body)


def _point_in(pose: str | None) -> Point | None:
    try:
        return point_of(map(float, pose.split(","))) if pose else None
    except ValueError:
        return None
