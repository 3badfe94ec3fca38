"""What kind of quantity a sensor measures, and which of its values can be true.

Where nobody has said, a sensor is a level, unless its words leave little doubt, as `kWh` and `door`
do.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

LEVEL, COUNTER, TOTAL, ANGLE, STATE = KINDS = ("level", "counter", "total", "angle", "state")
KIND_TAG, VALID_TAG = "kind:", "valid:"  # by which a grain declares them

_DEGREES = ("°", "deg", "degree", "degrees")
_ENERGY = ("Wh", "kWh", "MWh")
_BULK = ("m³", "m3", "ft³", "CCF")
_ROUND = {"wind", "direction", "dir", "heading", "bearing", "azimuth", "yaw", "course", "compass"}
_HELD = {"battery", "storage", "stored", "capacity", "tank", "level", "remaining"}
_SWITCHED = {"door", "window", "gate", "contact", "motion", "presence", "leak", "switch", "relay"}


class Valid(NamedTuple):
    """Both ends are in the range. None leaves an end open."""

    low: float | None
    high: float | None

    @classmethod
    def of(cls, text: str) -> "Valid | None":
        """From a text such as -55..84, or None."""
        with suppress(ValueError):
            low, high = (float(end) if end.strip() else None for end in text.split(".."))
            ends = [end for end in (low, high) if end is not None]
            if all(map(math.isfinite, ends)) and ends == sorted(ends):
                return cls(low, high)
        return None

    def __str__(self) -> str:
        return "..".join("" if end is None else repr(end).removesuffix(".0") for end in self)

    def holds(self, value: float) -> bool:
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)


def declared(tags: Iterable[str]) -> tuple[str, Valid | None]:
    """The kind is empty where the tags name none."""
    kind, valid = "", None
    for tag in sorted(tags):
        if tag.startswith(KIND_TAG) and tag.removeprefix(KIND_TAG) in KINDS:
            kind = tag.removeprefix(KIND_TAG)
        elif tag.startswith(VALID_TAG):
            valid = Valid.of(tag.removeprefix(VALID_TAG))
    return kind, valid


def guessed(observer_id: str, observer_type: str, unit: str) -> str:
    """For a sensor of which nobody has said. It is a level unless its words leave little doubt."""
    words = set(re.findall("[a-z]+", f"{observer_id} {observer_type}".lower()))
    if unit in (*_DEGREES, "rad") and words & _ROUND:
        return ANGLE
    if not words & _HELD and (unit in _ENERGY or (unit in _BULK and words & {"water", "gas"})):
        return TOTAL if words & {"net", "balance"} else COUNTER
    return STATE if not unit and observer_type.lower() in {*_SWITCHED, STATE} else LEVEL


def full_turn(unit: str) -> float:
    return math.tau if unit.startswith("rad") else 360.0


def may_be_angle(kind: str, unit: str) -> bool:
    return kind == ANGLE or unit in (*_DEGREES, "rad")
