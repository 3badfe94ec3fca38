"""`export --ros`: an MCAP file of ROS 2's standard messages, with /tf and /tf_static."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import groupby
from typing import IO, Any

from ...memory.details import numbers_in
from ...memory.frames import Frames
from ...memory.poses import LEVEL, quaternion
from ...store.filter import Filter
from ...store.memory.entries import DEFAULT_FRAME, MOUNT, NAMESPACE, TRANSFORM
from ...store.readings.sensor import Sensor
from ...store.storage import Storage
from ..as_mcap import check_room
from ..rows import Row, as_text, library, number_of
from . import messages
from .messages import MILLISECOND_NS, SECOND_NS, TF
from .quantities import BATTERY, IMU, JOINT_UNITS, NUMBER, ORIGIN_KEY, RANGE
from .topics import Topic, Topics, token
from .transforms import fixed_entries, stored_poses

_BODY = "base_link"
_END_MS = 2**31 * 1000  # a stamp's seconds are a signed 32-bit number
_LARGEST_FLOAT32 = 3.4e38
_MARGIN_NS = 2 * SECOND_NS  # of poses before and after the readings, to interpolate between
_NEVER = {"sec": 0, "nsec": 0}
# Reliable and transient local, or a listener that starts late would never get /tf_static.
_LATCHED = {"history": 1, "depth": 1, "reliability": 1, "durability": 1, "liveliness": 1}
_LATCHED_QOS = json.dumps(
    [
        _LATCHED
        | dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), _NEVER)
        | {"avoid_ros_namespace_conventions": False}
    ]
)
_POSE_PATHS = [f"transform.translation.{axis}" for axis in "xyz"]
_POSE_PATHS += [f"transform.rotation.{axis}" for axis in "xyzw"]


class BagWriter:
    def __init__(
        self, storage: Storage, wanted: Filter, omitted: Counter[str], tell: Callable[[str], None]
    ) -> None:
        self._storage, self._omitted, self._tell = storage, omitted, tell
        self._topics = Topics(storage.series.sensors(wanted.device, wanted.observer_id))
        self._mounts = {entry.text: entry for entry in fixed_entries(storage, MOUNT)}
        self._transforms = fixed_entries(storage, TRANSFORM)
        # Each is a frame, its parent, and its pose there.
        self._fixed: list[tuple[str, str, Sequence[float]]] = [
            (entry.layer, entry.frame, (*entry.point, *turn))
            for entry in self._transforms
            if entry.layer and entry.frame and (turn := numbers_in(entry, "orientation", 4))
        ]
        self._placings: dict[tuple[object, ...], str] = {}
        self._moving: dict[str, int] = {}  # the time of each body's latest pose
        self._spans: dict[str, tuple[int, int]] = {}  # of the readings in each frame
        self._channels: dict[tuple[str, str], int] = {}
        self._schemas: dict[str, int] = {}
        self._remarks: dict[str, None] = {}
        self._first_ns: int | None = None
        self._undated = 0

    def write(self, file: IO[bytes], rows: Iterable[Row]) -> None:
        messages.types()  # a missing library is named, also if there are no rows
        self._writer = library("mcap.writer", "ros").Writer(file)
        self._writer.start("ros2", "grainwire")
        for time_ms, group in groupby(rows, lambda row: row.time):
            # A sensor's second reading in a millisecond goes to its topic's second message.
            due: dict[tuple[Topic, str, int], dict[str, Any]] = {}
            seen = Counter[Sensor]()
            for row in group:
                if sensor := self._sensor(row):
                    seen[sensor] += 1
                    for topic, path, value in self._values(sensor, row):
                        key = topic, self._frame(row), seen[sensor]
                        due.setdefault(key, {})[path] = value
            for (topic, frame, _), values in due.items():
                self._send_readings(topic, frame, time_ms * MILLISECOND_NS, values)
        self._send_missing_poses()
        self._send_fixed()
        self._writer.finish()
        for remark in self._remarks:
            self._tell(remark)
        if self._undated:
            self._tell(f"readings of unknown time, stamped with the earliest: {self._undated:,}")

    def _sensor(self, row: Row) -> Sensor | None:
        """Of a reading that is to be sent as one. Any other row is dealt with here."""
        details = row.details or {}
        sensor = self._topics.sensor((row.device, row.observer_id, row.unit))
        if row.time >= _END_MS:
            self._omitted["what is dated after January 2038, where ROS's stamps end"] += 1
        elif row.namespace == NAMESPACE and row.observer_type == "pose" and row.type == "fact":
            self._send_stored_pose(details["gw:time"], row)
        elif not sensor or row.namespace == NAMESPACE or "content_refs" in details:
            if details.get("gw:kind") not in (TRANSFORM, MOUNT):
                self._omitted["grains that are neither readings nor poses, which .mg keeps"] += 1
        else:
            self._undated += row.clock == "unknown"
            self._omitted["readings' sync groups, which .csv keeps"] += bool(row.sync_group)
            return None if self._sent_as_pose(row) else sensor
        return None

    def _sent_as_pose(self, row: Row) -> bool:
        """As the memory reads a sensor of the type `pose`."""
        values = {name: float(text) for name, text in row.channels().items()}
        if row.observer_type != "pose" or not {"x", "y"} <= values.keys():
            return False
        parts = [values.get(name, 0.0) for name in ("qx", "qy", "qz", "qw")]
        turn = quaternion(None, parts) if any(parts) else quaternion(values.get("yaw"))
        body = _BODY if row.subject in ("", row.observer_id) else row.subject
        pose = (values["x"], values["y"], values.get("z", 0.0), *turn)
        self._send_pose(row.time * MILLISECOND_NS, body, row.frame_id or DEFAULT_FRAME, pose)
        return values.keys() <= {"x", "y", "z", "yaw", "qx", "qy", "qz", "qw"}

    def _values(self, sensor: Sensor, row: Row) -> Iterable[tuple[Topic, str, Any]]:
        texts = {name: as_text(value) for name, value in row.context.items()}
        for channel, text in (texts | ({"": row.value} if row.value else {})).items():
            number = number_of(text)
            slot = self._topics.slot(sensor, channel, number is None)
            if slot.remark:
                self._remarks[f"{sensor.name} {slot.remark}"] = None
            value = slot.conversion.applied(number or 0.0)
            if slot.topic.message in (RANGE, BATTERY) and abs(value) > _LARGEST_FLOAT32:
                self._omitted["values that are too large for their message"] += 1
            else:
                yield slot.topic, slot.path, text if number is None else value

    def _frame(self, row: Row) -> str:
        """A device that has a pose gets a frame of its name, and a further one for each move."""
        pose, parent = tuple(row.coordinates().values()), row.pose_frame or DEFAULT_FRAME
        name = row.device or row.observer_id
        if not pose and (mount := self._mounts.get(name)):
            pose, parent = mount.point, mount.frame or DEFAULT_FRAME
        if not pose or row.frame_id not in ("", parent):
            return row.frame_id
        if (key := (name, parent, pose)) not in self._placings:
            fixed = (frame := token(name), parent, (*pose, *LEVEL)[:7])
            taken, number = {parent, _BODY, *(n for one in self._fixed for n in one[:2])}, 1
            while frame in taken and (frame, *fixed[1:]) not in self._fixed:
                number += 1
                frame = f"{token(name)}_{number}"
            if frame not in taken:
                self._fixed.append((frame, *fixed[1:]))
            self._placings[key] = frame
        return self._placings[key]

    def _send_readings(
        self, topic: Topic, frame: str, time_ns: int, values: dict[str, Any]
    ) -> None:
        if topic.message == IMU:
            for part in ("linear_acceleration", "angular_velocity", "orientation"):
                if not any(path.startswith(part) for path in values):  # -1 is ROS's mark for that
                    values |= {f"{part}.{axis}": float(axis == "w") for axis in "xyzw"}
                    values[f"{part}_covariance"] = [-1] + [0] * 8
        if topic.message == NUMBER:
            values["data"] = [values["data.0"]]
        for part in JOINT_UNITS if topic.joints else ():
            found = [values.get(f"{part}.{at}", math.nan) for at in range(len(topic.joints))]
            values[part] = [] if all(map(math.isnan, found)) else found
        values |= {"name": topic.joints, "present": True, "min_range": 0, "max_range": math.inf}
        if (topic.name, frame) not in self._channels:
            about = {ORIGIN_KEY: json.dumps(topic.origins(frame))}
            self._register(topic.name, frame, topic.message, about)
        self._spans[frame] = self._spans.get(frame, (time_ns,))[0], time_ns
        data = messages.encoded(topic.message, values | messages.header(time_ns, frame))
        self._send(self._channels[topic.name, frame], time_ns, data)

    def _send_pose(self, time_ns: int, body: str, frame: str, pose: Sequence[float]) -> None:
        if not self._moving:
            self._register("/tf", "", TF, {})
        self._moving[body] = max(time_ns, self._moving.get(body, 0))
        self._send(self._channels["/tf", ""], time_ns, _tf(time_ns, [(body, frame, pose)]))

    def _send_stored_pose(self, time: float, row: Row) -> None:
        time_ns = round(Fraction(time) * SECOND_NS)
        if row.time < _END_MS and time_ns != self._moving.get(row.observer_id):
            self._send_pose(time_ns, row.observer_id, row.pose_frame, [*row.coordinates().values()])

    def _send_missing_poses(self) -> None:
        """Those that place the readings, where a filter such as --device has passed them over."""
        frames = Frames(self._transforms)
        parents = {frame: parent for frame, parent, _ in self._fixed}
        for frame, (first_ns, last_ns) in self._spans.items():
            for body in {**frames.related(frame), **frames.related(parents.get(frame, frame))}:
                first = max(first_ns - _MARGIN_NS, self._moving.get(body, 0)) / SECOND_NS
                last = (last_ns + _MARGIN_NS) / SECOND_NS
                for time, row in stored_poses(self._storage, body, first, last):
                    self._send_stored_pose(time, row)

    def _send_fixed(self) -> None:
        """All in one message, at the time of the first, since a player latches only the last."""
        placed, kept = set(self._moving), []
        for one in self._fixed:
            if one[0] in placed:
                self._omitted["transforms that would give a frame a second parent in /tf"] += 1
            else:
                placed.add(one[0])
                kept.append(one)
        if kept and (time_ns := self._first_ns) is not None:
            self._register("/tf_static", "", TF, {"offered_qos_profiles": _LATCHED_QOS})
            self._send(self._channels["/tf_static", ""], time_ns, _tf(time_ns, kept))
        else:
            self._omitted["transforms, which have no reading or pose to go with"] += len(kept)

    def _register(self, topic: str, frame: str, message: str, about: dict[str, str]) -> None:
        check_room(len(self._channels))
        if message not in self._schemas:
            text = messages.types().generate_msgdef(message, ros_version=2)[0]
            self._schemas[message] = self._writer.register_schema(message, "ros2msg", text.encode())
        self._channels[topic, frame] = self._writer.register_channel(
            topic, "cdr", self._schemas[message], {"offered_qos_profiles": ""} | about
        )

    def _send(self, channel: int, time_ns: int, data: bytes) -> None:
        self._first_ns = time_ns if self._first_ns is None else min(self._first_ns, time_ns)
        self._writer.add_message(channel, time_ns, data, time_ns)


def _tf(time_ns: int, poses: list[tuple[str, str, Sequence[float]]]) -> bytes:
    transforms = [
        messages.made(
            "geometry_msgs/msg/TransformStamped",
            messages.header(time_ns, parent)
            | {"child_frame_id": frame}
            | dict(zip(_POSE_PATHS, pose, strict=True)),
        )
        for frame, parent, pose in poses
    ]
    return messages.encoded(TF, {"transforms": transforms})
