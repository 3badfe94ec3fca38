"""ROS 2's standard messages, which `rosbags` defines and turns into bytes."""

import math
from functools import cache
from typing import Any

import numpy as np

from ..rows import library

TF = "tf2_msgs/msg/TFMessage"
SECOND_NS, MILLISECOND_NS = 10**9, 10**6


@cache
def types(release: str = "ROS2_JAZZY") -> Any:
    typesys = library("rosbags.typesys", "ros")
    return typesys.get_typestore(typesys.Stores[release])


def decoded(data: bytes, name: str) -> Any:
    """Raises ValueError if these bytes are no such message."""
    errors = library("rosbags.serde", "ros").SerdeError
    # Of those that we read, only Range has changed: until Humble it had no variance.
    for release in ("ROS2_JAZZY", "ROS2_HUMBLE"):
        try:
            return types(release).deserialize_cdr(data, name)
        except errors:
            continue
    raise ValueError(f"it is no sound {name}")


def at(message: Any, path: str) -> Any:
    """A path is such as `wrench.force.x` or `position.2`."""
    for step in path.split("."):
        message = message[int(step)] if step.isdigit() else getattr(message, step)
    return message


def encoded(name: str, values: dict[str, Any]) -> bytes:
    """`values` are by their paths. Any other number is NaN, or 0 if it is whole or a variance."""
    return bytes(types().serialize_cdr(made(name, values), name))


def made(name: str, values: dict[str, Any], prefix: str = "") -> Any:
    fields = {}
    for field, (node, detail) in types().fielddefs[name][1]:
        path = prefix + field
        if node.name == "NAME":
            fields[field] = made(detail, values, f"{path}.")
        elif node.name == "BASE":
            fields[field] = values.get(path, _blank(field, detail[0]))
        elif (item := detail[0][1][0]) in ("float32", "float64"):
            fields[field] = np.array(values.get(path, [0] * detail[1]), item)
        else:
            fields[field] = values.get(path, [])
    return types().types[name](**fields)


def _blank(field: str, kind: str) -> object:
    if kind == "string":
        return ""
    return math.nan if kind.startswith("float") and field != "variance" else 0


def header(time_ns: int, frame: str) -> dict[str, Any]:
    seconds, rest = divmod(time_ns, SECOND_NS)
    return {"header.stamp.sec": seconds, "header.stamp.nanosec": rest, "header.frame_id": frame}


def nanoseconds(stamp: Any) -> int:
    return int(stamp.sec * SECOND_NS + stamp.nanosec)


def frame_of(text: str) -> str:
    """ROS 1 wrote a slash before a frame's name, and bags that came from it still do."""
    return text.lstrip("/")
