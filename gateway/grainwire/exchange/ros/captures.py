"""A bag's images and point clouds as content, in formats that other programs open.

A raw image becomes a PNG if it is grey, RGB or BGR in whole numbers. Any other keeps its bytes,
with its layout in the reference's `metadata`. A point cloud becomes a binary PCD file.
"""

import hashlib
import io
from typing import Any

import numpy as np

from ...oms.grain import encode, read_trusted
from ...store.content import SCHEME
from ...store.devices import IMPORTED
from ...store.filter import Filter
from ...store.storage import Storage
from ..history import CLOCK, TAG
from ..rows import library
from .messages import frame_of

_IMAGE, _COMPRESSED, _CLOUD = CAPTURES = tuple(
    f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "PointCloud2")
)
_BYTES = "application/octet-stream"
_MIME_TYPES = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG": "image/png"}
# For each encoding that PNG holds exactly: Pillow's mode, its name for the layout, and the bytes.
_LAYOUTS = {
    **dict.fromkeys(("mono8", "8UC1"), ("L", "L", 1)),
    **dict.fromkeys(("mono16", "16UC1"), ("I;16", "I;16", 2)),
    "rgb8": ("RGB", "RGB", 3),
    "bgr8": ("RGB", "BGR", 3),
    "rgba8": ("RGBA", "RGBA", 4),
    "bgra8": ("RGBA", "BGRA", 4),
}
_POINT_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))
_BOOT = IMPORTED.hex()  # by which it is known as history, and not taken for news
_MESSAGE = "gw:message"  # in the context: a hash, by which a second import knows it


def check(kind: str, message: Any) -> None:
    """Raises ValueError, before anything is stored, for what `store` could not convert."""
    if kind == _CLOUD:
        _points(message)
    elif kind == _IMAGE:
        row = message.width * _LAYOUTS.get(message.encoding, ("", "", 0))[2]
        if message.step < row or len(message.data) < message.step * message.height:
            raise ValueError("its pixels do not fill its size")


def observation(device: str, name: str, kind: str, message: Any, time_ms: int) -> dict[str, Any]:
    """Its words make it a reading, which the memory places by its frame."""
    size = "" if kind == _COMPRESSED else f" {message.width}x{message.height}"
    digest = hashlib.sha256(message.data).hexdigest()[:32]
    return {
        "type": "observation",
        "observer_id": name,
        "observer_type": "point_cloud" if kind == _CLOUD else "camera",
        "relation": "mg:perceives",
        "object": ("point cloud" if kind == _CLOUD else "image") + size,
        "confidence": 1.0,
        "namespace": "shared",
        "source_type": "sensor",
        "created_at": time_ms,
        "frame_id": frame_of(message.header.frame_id) or None,
        "structural_tags": [TAG],
        "context": {"gw:device": device, "gw:boot": _BOOT, "gw:clock": CLOCK, _MESSAGE: digest},
    }


def is_stored(storage: Storage, fields: dict[str, Any]) -> bool:
    """By the message, since another Pillow may make another PNG of it."""
    time_ms, own = fields["created_at"], fields["context"]
    wanted = Filter(own["gw:device"], fields["observer_id"], None, time_ms, time_ms + 1)
    rows = list(storage.queries.rows(wanted, "oldest"))
    return any(row.grain.fields["context"].get(_MESSAGE) == own[_MESSAGE] for row in rows)


def store(storage: Storage, fields: dict[str, Any], kind: str, message: Any) -> None:
    convert = {_IMAGE: _image, _COMPRESSED: _compressed, _CLOUD: _cloud}[kind]
    data, mime_type, metadata = convert(message)
    digest, size = storage.content.put([data])
    reference = {"uri": SCHEME + digest, "checksum": f"sha256:{digest}", "size_bytes": size}
    reference |= {"modality": "point_cloud" if kind == _CLOUD else "image"}
    reference |= {"mime_type": mime_type, "metadata": metadata}
    more = {"author_did": storage.keys.gateway_did, "content_refs": [reference]}
    with storage.writing.transaction():
        storage.writing.add(read_trusted(encode(fields | more)))


def _compressed(message: Any) -> tuple[bytes, str, dict[str, Any]]:
    data = message.data.tobytes()
    known = (name for start, name in _MIME_TYPES.items() if data.startswith(start))
    return data, next(known, _BYTES), {"format": message.format}


def _image(message: Any) -> tuple[bytes, str, dict[str, Any]]:
    data, size = message.data.tobytes(), (message.width, message.height)
    metadata = {"width": size[0], "height": size[1], "encoding": message.encoding}
    if message.encoding not in _LAYOUTS or 0 in size:
        return data, _BYTES, metadata | {"step": message.step, "is_bigendian": message.is_bigendian}
    mode, layout, _ = _LAYOUTS[message.encoding]
    layout += "B" if mode == "I;16" and message.is_bigendian else ""
    image = library("PIL.Image", "ros").frombytes(mode, size, data, "raw", layout, message.step)
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue(), "image/png", metadata


def _points(message: Any) -> Any:
    """A view of them, without the padding of rows."""
    order, fields = ">" if message.is_bigendian else "<", message.fields
    try:
        kind = {
            "names": ["_".join(field.name.split()) for field in fields],
            "formats": [(order + _POINT_TYPES[f.datatype], (f.count or 1,)) for f in fields],
            "offsets": [field.offset for field in fields],
            "itemsize": message.point_step,
        }
        row = max(message.row_step, message.width * message.point_step)
        shape, steps = (message.height, message.width), (row, message.point_step)
        return np.ndarray(shape, np.dtype(kind), message.data, 0, steps)  # type: ignore[call-overload]
    except (ValueError, TypeError, KeyError, OverflowError):
        raise ValueError("its points do not fit its fields and size") from None


def _cloud(message: Any) -> tuple[bytes, str, dict[str, Any]]:
    """As a PCD file."""
    points = _points(message)
    kinds = {name: points.dtype[name] for name in points.dtype.names}
    packed = [(name, kind.base.newbyteorder("<"), kind.shape) for name, kind in kinds.items()]
    lines = {
        "VERSION": ["0.7"],
        "FIELDS": kinds,
        "SIZE": [kind.base.itemsize for kind in kinds.values()],
        "TYPE": [kind.base.kind.upper() for kind in kinds.values()],
        "COUNT": [kind.shape[0] for kind in kinds.values()],
        "WIDTH": [message.width],
        "HEIGHT": [message.height],
        "VIEWPOINT": [0, 0, 0, 1, 0, 0, 0],
        "POINTS": [points.size],
        "DATA": ["binary"],
    }
    head = "".join(f"{key} {' '.join(map(str, words))}\n" for key, words in lines.items())
    metadata = {"format": "pcd", "point_count": points.size}
    return head.encode() + points.astype(packed).tobytes(), _BYTES, metadata
