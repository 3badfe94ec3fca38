"""A `Wanted` as PostgreSQL's SQL, in terms that a data server can judge by itself."""

import math
from typing import Any

from ...memory.entries import FARTHEST, OBSERVATION, POSES, POSES_SPAN, digest_of
from ...memory.index import UP, Area, Wanted
from ..grain_rows import indexable
from ..names import Robots
from .filing import flushed

_LONGEST_S: dict[tuple[str, ...], int] = {(OBSERVATION,): 0, (POSES,): POSES_SPAN + 1}


class Statement:
    """Gathers the values of one statement."""

    def __init__(self, robots: Robots) -> None:
        self.robots = robots
        self.values: list[Any] = []

    def mark(self, value: object) -> str:
        self.values.append(value)
        return f"${len(self.values)}"

    def number(self, value: float) -> str:
        return f"{self.mark(flushed(float(value)))}::float8"

    def where(self, wanted: Wanted) -> str:
        """Every test but `containing`."""
        # An equality, unlike a list of one, lets an index give the order.
        tests = [f"kind IN ({', '.join(map(self.mark, wanted.kinds)) or 'NULL'})"]
        if wanted.layer is not None:
            tests += self._named("layer", wanted.layer, wanted.kinds == (POSES,))
        for name in ("label", "episode", "key"):
            if (text := getattr(wanted, name)) is not None:
                tests.append(f"{name} = {self.mark(indexable(text))}")
        if wanted.not_label is not None:
            tests.append(f"label IS DISTINCT FROM {self.mark(indexable(wanted.not_label))}")
        if wanted.address is not None:
            tests.append(f"address = {self.mark(digest_of(wanted.address))}")
        if wanted.after is not None:
            tests.append(f"until >= {self.number(wanted.after)}")
        if wanted.before is not None:
            tests.append(f"time <= {self.number(wanted.before)}")
            if (longest := _LONGEST_S.get(wanted.kinds)) is not None:
                tests.append(f"until <= {self.number(wanted.before + longest)}")
        if wanted.near:
            tests.append(f"({' OR '.join(self._inside(a, wanted.reach) for a in wanted.near)})")
        tests += [f"NOT {self._inside(area, False)}" for area in wanted.away]
        return " AND ".join(tests)

    def distance(self, area: Area) -> str:
        """Squared."""
        named = zip("xy" if area.axis == UP else "xyz", area.centre, strict=False)
        offsets = [f"({name} - {self.number(middle)})" for name, middle in named]
        whole = " + ".join(f"{offset} * {offset}" for offset in offsets)
        if area.axis is None or area.axis == UP:
            return whole
        along = " + ".join(
            f"{o} * {self.number(a)}" for o, a in zip(offsets, area.axis, strict=True)
        )
        return f"{whole} - ({along}) * ({along})"

    def _named(self, column: str, name: str, is_frame: bool) -> list[str]:
        """A bare layer means every robot's, and a bare frame none that is a robot's own."""
        plain, gateway = self.robots.split(name)
        tests = [f"{column} = {self.mark(indexable(plain))}"]
        if gateway is not None:
            return [*tests, f"gateway = {gateway}"]
        return tests + [f"gateway <> {g}" for g in self.robots.holders(name) if is_frame]

    def _inside(self, area: Area, reach: bool) -> str:
        tests = ["frame IS NOT NULL", *self._named("frame", area.frame, True)]
        if area.radius < FARTHEST * 1000:
            limit = f"({self.number(area.radius)}{' + radius' if reach else ''})"
            tests.append(f"{self.distance(area)} <= {limit} * {limit}")
            if area.axis in (None, UP) and not reach:
                margin = math.nextafter(area.radius + 1e-9, math.inf)
                for name, middle in zip("xy", area.centre, strict=False):
                    ends = (self.number(middle - margin), self.number(middle + margin))
                    tests.append(f"{name} BETWEEN {' AND '.join(ends)}")
        return f"({' AND '.join(tests)})"
