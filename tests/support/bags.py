"""ROS 2 bags, written and read by `rosbags` itself."""

import math
from collections import defaultdict

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

JAZZY, HUMBLE = get_typestore(Stores.ROS2_JAZZY), get_typestore(Stores.ROS2_HUMBLE)
START = 1_750_000_000  # in seconds
_CLASSES = {name.rpartition("/")[2]: name for name in JAZZY.types if "example" not in name}


def make(kind, types=JAZZY, **given):
    """A field that is not given is zero or empty, and a dict stands for a message."""
    name, fields = _CLASSES.get(kind, kind), {}
    for field, (node, detail) in types.fielddefs[name][1]:
        value = given.pop(field, None)
        if node.name == "NAME":
            fields[field] = make(detail, types, **(value or {}))
        elif node.name == "BASE":
            fields[field] = ("" if detail[0] == "string" else 0) if value is None else value
        elif detail[0][0].name == "NAME":
            fields[field] = [make(detail[0][1], types, **one) for one in value or ()]
        elif detail[0][1][0] == "string":
            fields[field] = value or []
        else:
            fields[field] = np.array([0] * detail[1] if value is None else value, detail[0][1][0])
    assert not given
    return types.types[name](**fields)


def head(seconds, frame="", start=START):
    sec, nanosec = divmod(start * 10**9 + round(seconds * 1e9), 10**9)
    return {"stamp": {"sec": sec, "nanosec": nanosec}, "frame_id": frame}


def turn(yaw):
    return {"z": math.sin(yaw / 2), "w": math.cos(yaw / 2)}


def tf(header, child, x=0.0, y=0.0, yaw=0.0):
    transform = {"translation": {"x": x, "y": y}, "rotation": turn(yaw)}
    one = {"header": header, "child_frame_id": child, "transform": transform}
    return make("TFMessage", transforms=[one])


def write(path, messages, storage="MCAP", compression=None, types=JAZZY):
    """Each is a topic, the seconds after START at which it was recorded, and a message."""
    writer, connections = Writer(path, version=8, storage_plugin=StoragePlugin[storage]), {}
    if compression:
        writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        for topic, seconds, message in messages:
            if not isinstance(message, bytes):
                kind = message.__msgtype__
                message = types.serialize_cdr(message, kind)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=types)
            writer.write(connections[topic], START * 10**9 + round(seconds * 1e9), message)
    return path


def read(path):
    """By topic, decoded by the definitions that the file itself carries."""
    found = defaultdict(list)
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            found[connection.topic].append(reader.deserialize(data, connection.msgtype))
    return dict(found)


def patrol():
    """A robot drives 10 m along odom's x, which is the map's y, with a probe 0.5 m ahead."""
    yield "/tf_static", 0, tf(head(0, "base_link", 0), "probe", x=0.5)
    for step in range(101):
        at = step / 10
        if step % 10 == 0:
            yield "/tf", at, tf(head(at, "map"), "odom", x=100, yaw=math.pi / 2)
        yield "/tf", at, tf(head(at, "odom"), "base_link", x=at)
        air = make("Temperature", header=head(at, "probe"), temperature=20 + step / 4)
        yield "/cabin/air", at + 0.03, air
