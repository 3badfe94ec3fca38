"""Frames, and the fixed transforms between them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..oms.errors import ArgumentError, brief
from ..store.memory.entries import Entry
from ..store.memory.index import Area, Point
from .checks import number
from .nodes import Array, numbers_in

LEVEL = (0.0, 0.0, 0.0, 1.0)  # the quaternion of no rotation: x, y, z, w


def quaternion(yaw: Any = None, orientation: Any = None) -> tuple[float, ...]:
    """From an angle about z in radians, or from x, y, z and w."""
    if orientation is None:
        half = 0.0 if yaw is None else number("yaw", yaw) / 2
        return 0.0, 0.0, math.sin(half), math.cos(half)
    if yaw is not None:
        raise ArgumentError("give a yaw or an orientation, not both")
    parts = [number("an orientation", part) for part in np.ravel(orientation)]
    if len(parts) != 4 or not (length := math.hypot(*parts)):
        raise ArgumentError(f"an orientation is a quaternion x, y, z, w, not {brief(orientation)}")
    return tuple(part / length for part in parts)


def rotated(quaternions: Array, vectors: Any) -> Array:
    """Either may be one, or one a row."""
    axes = quaternions[..., :3]
    twice = 2 * np.cross(axes, vectors)
    turned: Array = vectors + quaternions[..., 3:] * twice + np.cross(axes, twice)
    return turned


class Transform(NamedTuple):
    rotation: Array
    translation: Array

    def apply(self, point: Iterable[float]) -> Point:
        x, y, z = (self.rotation @ np.array(point) + self.translation).tolist()
        return x, y, z

    def inverse(self) -> "Transform":
        return Transform(self.rotation.T, -self.rotation.T @ self.translation)

    def after(self, first: "Transform") -> "Transform":
        return Transform(self.rotation @ first.rotation, np.array(self.apply(first.translation)))


_SAME = Transform(np.eye(3), np.zeros(3))


class Frames:
    """Made from the entries of transforms: each places the frame `layer` within `frame`."""

    def __init__(self, transforms: Iterable[Entry]) -> None:
        self._steps: dict[str, dict[str, Transform]] = {}
        self._into: dict[str, dict[str, Transform]] = {}
        for entry in transforms:
            orientation = numbers_in(entry, "orientation", 4)
            if entry.frame and entry.layer and orientation and any(orientation):
                turn = np.array(quaternion(None, orientation))
                step = Transform(rotated(turn, np.eye(3)).T, np.array(entry.point))
                self._steps.setdefault(entry.frame, {})[entry.layer] = step
                self._steps.setdefault(entry.layer, {})[entry.frame] = step.inverse()

    def related(self, frame: str) -> dict[str, Transform]:
        """From each frame that is related to this one, itself first, into it."""
        if frame not in self._steps:
            return {frame: _SAME}
        if frame not in self._into:
            found, queue = {frame: _SAME}, [frame]
            for known in queue:
                for other, step in self._steps[known].items():
                    if other not in found:
                        found[other] = found[known].after(step)
                        queue.append(other)
            self._into[frame] = found
        return self._into[frame]

    def are_joined(self, one: str, other: str) -> bool:
        """By a transform of their own."""
        return other in self._steps.get(one, ())

    def everywhere(self, area: Area) -> tuple[Area, ...]:
        """The same area in each related frame, its own first."""
        areas = [area]
        for frame, transform in list(self.related(area.frame).items())[1:]:
            back = transform.inverse()
            axis = area.axis and back._replace(translation=_SAME.translation).apply(area.axis)
            if axis and math.hypot(*axis[:2]) < 1e-9:
                axis = (0.0, 0.0, 1.0)
            areas.append(Area(frame, back.apply(area.centre), area.radius, axis))
        return tuple(areas)

    def moved(self, entry: Entry, frame: str) -> Entry:
        """In that frame if its own is related to it, and otherwise as it is."""
        if entry.frame in (None, frame) or not (way := self.related(frame).get(entry.frame or "")):
            return entry
        x, y, z = way.apply(entry.point)
        return entry._replace(frame=frame, x=x, y=y, z=z)
