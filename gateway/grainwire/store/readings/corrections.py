"""What the operator has said of a sensor: a calibration, a discard, or its kind and valid range.

Each is one Fact. Its terms are its tags, so that a hub's SQL can read them too.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from ...oms.grain import Grain
from ..filter import tags
from .kinds import KINDS, Valid

MARK = "gw:corrects"  # the relation of every such grain, and one of its tags
NAMESPACE = "gw:sensors"
CALIBRATION, DISCARD, DESCRIPTION = "calibration", "discard", "description"
AS_DECLARED = "declared"  # in a description, for a kind or a range that is the board's again
ALWAYS = 2**62
# The hub's view `corrections` takes the same.
NUMBER = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,30})?")
_VERSION = "1"


class Correction(NamedTuple):
    action: str
    device: str  # its id in hex, or empty for the host. Its present name, once a store has read it
    sensor: str
    channel: str | None = None  # None for all
    unit: str | None = None
    since: int = -ALWAYS
    until: int = ALWAYS
    scale: Decimal = Decimal(1)
    offset: Decimal = Decimal(0)
    turn: Decimal = Decimal(0)  # at which a calibrated angle wraps round
    kind: str | None = None
    valid: str | None = None
    grain: Grain | None = None

    @classmethod
    def of(cls, grain: Grain) -> "Correction | None":
        """None for a grain that is none, or is of a later version."""
        terms: dict[str, Any] = dict(tag.partition("=")[::2] for tag in tags(grain.fields))
        is_marked = MARK in terms and grain.fields.get("relation") == MARK
        if not (is_marked and terms.get("version") == _VERSION and "sensor" in terms):
            return None
        for name in terms.keys() & {"since", "until", "scale", "offset", "turn"}:
            if not NUMBER.fullmatch(terms[name]):
                return None
            number = Decimal(terms[name])
            terms[name] = int(number) if name in ("since", "until") else number
        if terms.get("action") not in (CALIBRATION, DISCARD, DESCRIPTION):
            return None
        terms.setdefault("device", "")
        return cls(**{name: terms[name] for name in cls._fields[:-1] if name in terms}, grain=grain)

    @property
    def named_device(self) -> str:
        """The name that its device had when it was made."""
        return str(self.grain and self.grain.fields.get("subject")).partition("/")[0]

    def tags(self) -> list[str]:
        given = {n: v for n, v in self._asdict().items() if v != self._field_defaults.get(n)}
        terms = (f"{n}={v:f}" if isinstance(v, Decimal) else f"{n}={v}" for n, v in given.items())
        return [MARK, f"version={_VERSION}", *terms]

    def applied(self, text: str) -> str:
        """To a number's digits. Decimals keep 21.53 less 1.5 from being 20.029999."""
        value = Decimal(text) * self.scale + self.offset
        if self.turn:
            value = (value % self.turn + self.turn) % self.turn
        return f"{value + 0:f}"

    def on(self, value: float) -> float:
        return float(self.applied(repr(value)))


def described(
    corrections: Iterable[Correction], channel: str | None, kind: str, valid: Valid | None
) -> tuple[str, Valid | None]:
    """The operator's last word on each, or else what was declared."""
    said_kind, said_valid = kind, valid
    for one in corrections:
        if one.action == DESCRIPTION and one.channel in (None, channel):
            if one.kind:
                said_kind = one.kind if one.kind in KINDS else kind
            if one.valid:
                said_valid = valid if one.valid == AS_DECLARED else Valid.of(one.valid)
    return said_kind, None if said_valid == (None, None) else said_valid


class Stretch(NamedTuple):
    since: int
    until: int
    calibration: Correction | None


class Course:
    """How one channel's values are to be taken, over all time."""

    def __init__(self, corrections: list[Correction], channel: str, valid: Valid | None) -> None:
        """`corrections` are the sensor's, oldest first. Of two calibrations, the later counts."""
        own = [one for one in corrections if one.channel in (None, channel)]
        self.valid = described([one for one in own if one.channel], channel, "", valid)[1]
        spans = [one for one in own if one.action != DESCRIPTION]
        self._starts = sorted({-ALWAYS, *(end for one in spans for end in (one.since, one.until))})
        self._ruling: list[Correction | None] = []
        for start in self._starts:
            covering = [one for one in spans if one.since <= start < one.until]
            covering.sort(key=lambda one: one.action == DISCARD)
            self._ruling.append(covering[-1] if covering else None)

    @property
    def changes_nothing(self) -> bool:
        return not (self.valid or any(self._ruling))

    def at(self, time_ms: int) -> Correction | None:
        return self._ruling[bisect_right(self._starts, time_ms) - 1]

    def is_discarded(self, time_ms: int) -> bool:
        ruling = self.at(time_ms)
        return ruling is not None and ruling.action == DISCARD

    def admits(self, *values: float) -> bool:
        """The range is of the values as they were read, since a sensor's error codes are."""
        return self.valid is None or all(map(self.valid.holds, values))

    def stretches(self, since: int, until: int) -> Iterator[Stretch]:
        """All of the range that is not discarded."""
        ends = [*self._starts[1:], ALWAYS]
        for start, end, ruling in zip(self._starts, ends, self._ruling, strict=True):
            if max(start, since) < min(end, until) and not self.is_discarded(start):
                yield Stretch(max(start, since), min(end, until), ruling)
