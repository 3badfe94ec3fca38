"""`import BAG`. The bag is read and checked whole before anything of it is stored."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...oms.errors import GrainwireError, brief, nearest
from ...store.sqlite.folder import DataFolder
from ..choices import Choices, Notes
from ..history import DEFAULT_DEVICE, History
from . import captures, messages
from .bag import Bag, Message, Source
from .messages import MILLISECOND_NS, TF, frame_of
from .readings import ODOMETRY, Names, Readings, has_readings
from .stamps import Stamps
from .transforms import Link, Transforms

_CLOCK = "rosgraph_msgs/msg/Clock"
_TRANSFORM = "geometry_msgs/msg/TransformStamped"
_POSES = {  # where each has its pose
    ODOMETRY: "pose.pose",
    "geometry_msgs/msg/PoseWithCovarianceStamped": "pose.pose",
    "geometry_msgs/msg/PoseStamped": "pose",
}
_OTHERS = {TF, _CLOCK, _TRANSFORM, *_POSES, *captures.CAPTURES}
_CAPTURES = "images and point clouds"


class BagImport:
    def __init__(self, folder: DataFolder, path: Path, choices: Choices, notes: Notes) -> None:
        messages.types()  # a missing library is named before anything else
        self._folder, self._choices, self._notes = folder, choices, notes
        self._bag = Bag(path, notes)
        self._history = History(folder, choices.device, notes, "times are kept to the millisecond")
        self._names = Names()
        self._readings = Readings(self._history, self._names, notes)
        self._transforms = Transforms(folder, notes)
        self._skipped = {f"/{topic.lstrip('/')}" for topic in choices.skip}
        self._counts = Counter[Source]()
        self._captures = Counter[bool]()  # by whether they are new

    def close(self) -> None:
        self._history.close()
        self._transforms.close()

    def read(self, progress: Callable[[int], None]) -> None:
        stamps = Stamps(self._choices)
        for message in self._bag.messages(self._bad):
            source = message.source
            self._counts[source] += 1
            progress(1)
            if not self._why_left_out(source):
                try:
                    self._take(message, stamps)
                except ValueError as error:
                    self._bad(f"a message of {source.topic} is bad: {error}")
        try:
            self._readings.finish()
        except ValueError as error:
            self._bad(f"a message is bad: {error}")
        topics = {source.topic for source in self._bag.sources}
        for topic in sorted(self._skipped - topics):
            raise GrainwireError(f"it has no topic {brief(topic)}{nearest(topic, topics)}")
        if not any(source.encoding == "cdr" for source in self._counts):
            remarks = "".join(f" ({remark})" for remark in self._notes.all())
            advice = "; of our own MCAP files, only those of `export --ros` can be imported"
            raise GrainwireError(f"it has no ROS 2 messages{remarks}{advice * bool(self._counts)}")
        for remark in (*stamps.remarks(), *self._left_out()):
            self._notes.add(remark)

    def file(self, progress: Callable[[int], None], *, pretend: bool) -> None:
        self._history.file(progress, pretend=pretend)
        for line in self._history.summary():
            self._notes.add(line)
        self._transforms.file(pretend=pretend)
        if any(s.type in captures.CAPTURES and not self._why_left_out(s) for s in self._counts):
            self._file_captures(progress, pretend)

    def outcome(self) -> str:
        added = {**self._transforms.added, _CAPTURES: self._captures[True]}
        known = self._history.known + self._transforms.known + self._captures[False]
        more = "".join(f", {count} {what}" for what, count in added.items() if count)
        return f"{self._history.added} readings{more}; {known} were here already"

    def _bad(self, reason: str) -> None:
        if not self._choices.skip_bad:
            raise GrainwireError(f"{reason}. Nothing was imported; --skip-bad takes the rest")
        self._notes.count(f"left out where {reason}")

    def _why_left_out(self, source: Source) -> str | None:
        if source.topic in self._skipped:
            return "--skip names it"
        if source.encoding != "cdr":
            return f"it is encoded as {source.encoding}, not as ROS 2's CDR"
        if source.type not in _OTHERS and not has_readings(source.type):
            return f"{source.type} is not among the types that are imported"
        return None

    def _left_out(self) -> Iterator[str]:
        found = Counter[tuple[str, str | None]]()
        for source in self._bag.sources:
            found[source.topic, self._why_left_out(source)] += self._counts[source]
        for (topic, why), count in found.items():
            if not count:
                yield f"left out {topic}: it has no messages"
            elif why:
                yield f"left out {topic} ({count:,} messages): {why}"

    def _take(self, message: Message, stamps: Stamps) -> None:
        source = message.source
        body = messages.decoded(message.data(), source.type)
        if source.type == _CLOCK:
            stamps.simulated_ns = messages.nanoseconds(body.clock)
            self._notes.add(f"{source.topic} is not stored: it only dates what has no stamp")
        elif source.type in (TF, _TRANSFORM):
            is_fixed = source.topic.endswith("/tf_static")
            for one in body.transforms if source.type == TF else [body]:
                frames = frame_of(one.child_frame_id), frame_of(one.header.frame_id)
                link = Link(*frames, "" if source.type == TF else source.topic)
                time_ns = max(message.recorded_ns, 0) if is_fixed else _time(stamps, message, one)
                pose = one.transform.translation, one.transform.rotation
                self._transforms.add(link, time_ns, *pose, is_fixed=is_fixed)
        else:
            time_ns = _time(stamps, message, body)
            if source.type in captures.CAPTURES:
                captures.check(source.type, body)
            if has_readings(source.type):
                self._readings.add(source, body, time_ns // MILLISECOND_NS)
            if source.type in _POSES:
                self._take_pose(source, body, time_ns)

    def _take_pose(self, source: Source, body: Any, time_ns: int) -> None:
        """One that names no moving frame may be a goal as well as the robot, so it gets its own."""
        name = self._names.of(source.topic)
        own = name if name.endswith("pose") else f"{name}_pose"
        frame = frame_of(getattr(body, "child_frame_id", "")) or own
        link = Link(frame, frame_of(body.header.frame_id), source.topic)
        pose = messages.at(body, _POSES[source.type])
        self._transforms.add(link, time_ns, pose.position, pose.orientation, is_fixed=False)

    def _file_captures(self, progress: Callable[[int], None], pretend: bool) -> None:
        """A second pass, since they are too large to keep. The first has reported what is bad."""
        stamps, device = Stamps(self._choices), self._choices.device or DEFAULT_DEVICE
        for message in self._bag.messages(lambda _reason: None):
            source, fields = message.source, None
            if self._why_left_out(source) or source.type not in (_CLOCK, *captures.CAPTURES):
                continue
            with suppress(ValueError):
                body = messages.decoded(message.data(), source.type)
                if source.type == _CLOCK:
                    stamps.simulated_ns = messages.nanoseconds(body.clock)
                    continue
                captures.check(source.type, body)
                time_ms = _time(stamps, message, body) // MILLISECOND_NS
                name = self._names.of(source.topic)
                fields = captures.observation(device, name, source.type, body, time_ms)
            if fields:
                is_new = not captures.is_stored(self._folder, fields)
                if is_new and not pretend:
                    captures.store(self._folder, fields, source.type, body)
                self._captures[is_new] += 1
                progress(1)


def _time(stamps: Stamps, message: Message, body: Any) -> int:
    stamp = body.header.stamp if hasattr(body, "header") else None
    return stamps.time_ns(message.source.topic, stamp, message.recorded_ns)
