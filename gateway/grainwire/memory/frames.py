"""Frames, and the fixed transforms between them."""

import math
from collections.abc import Iterable, Sequence
from operator import add, mul
from typing import NamedTuple

from ..store.memory.entries import Entry
from ..store.memory.index import Area, Point
from .details import numbers_in


class Transform(NamedTuple):
    """In plain numbers, so that the page's map need not load numpy."""

    rotation: tuple[tuple[float, ...], ...]  # the rows of its matrix
    translation: Point

    def turn(self, vector: Sequence[float]) -> Point:
        x, y, z = (sum(map(mul, row, vector)) for row in self.rotation)
        return x, y, z

    def apply(self, point: Sequence[float]) -> Point:
        x, y, z = map(add, self.turn(point), self.translation)
        return x, y, z

    def inverse(self) -> "Transform":
        back = self._replace(rotation=tuple(zip(*self.rotation, strict=True)))
        return back._replace(translation=back.turn([-part for part in self.translation]))

    def after(self, first: "Transform") -> "Transform":
        columns = map(self.turn, zip(*first.rotation, strict=True))
        return Transform(tuple(zip(*columns, strict=True)), self.apply(first.translation))


def _transform(orientation: Sequence[float], translation: Point) -> Transform:
    """From a quaternion of any length."""
    x, y, z, w = (part / math.hypot(*orientation) for part in orientation)
    rotation = (
        (1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)),
        (2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)),
        (2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)),
    )
    return Transform(rotation, translation)


_SAME = _transform((0, 0, 0, 1), (0.0, 0.0, 0.0))


class Frames:
    """Made from the entries of transforms: each places the frame `layer` within `frame`."""

    def __init__(self, transforms: Iterable[Entry]) -> None:
        self._steps: dict[str, dict[str, Transform]] = {}
        self._into: dict[str, dict[str, Transform]] = {}
        for entry in transforms:
            orientation = numbers_in(entry, "orientation", 4)
            if entry.frame and entry.layer and orientation and any(orientation):
                step = _transform(orientation, entry.point)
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
            axis = area.axis and back.turn(area.axis)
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
