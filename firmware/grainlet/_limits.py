"""Safety rules' limits: kept in flash, and held against each reading as it is recorded.

The gateway sends them in the sensor's own numbers, so a board knows nothing of calibrations.
"""

from binascii import hexlify

from ._declared import keep, read_kept
from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._orders import Orders
    from ._sensor import Sensor

_PLACES = const(18)  # the most decimals that a sensor has
_MAX_SHIFT = const(400)  # beyond any float, and no great number to make
_SPARE_PLACE = const(2)  # settings have the first


def _finest(text: str) -> int | None:
    """A number's text in units of its 18th decimal, exactly on single precision too."""
    text = text.strip().lower()
    digits, _, power = {"true": "1", "false": "0"}.get(text, text).partition("e")
    whole, _, part = digits.partition(".")
    try:
        number, shift = int(whole + part, 10), _PLACES + int(power or "0", 10) - len(part)
    except ValueError:
        return None
    factor: int = 10 ** min(abs(shift), _MAX_SHIFT)
    return number * factor if shift >= 0 else number // factor


class _Span:
    """Whole numbers, with both ends. With a `turn`, it comes round again."""

    def __init__(self, limit: "dict[str, Any]", step: int) -> None:
        low, high, turn = (_finest(limit.get(name, "")) for name in ("low", "high", "turn"))
        self.low: Any = low and -(-low // step)
        self.high = high and high // step
        self.turn = turn and (turn + step // 2) // step

    def holds(self, value: int) -> bool:
        if self.turn:
            value = (value - self.low) % self.turn + self.low
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)


class _Limit:
    """They are chained, since a `for` would put the frame of `check` on the heap."""

    def __init__(self, limit: "dict[str, Any]", sensor: "Sensor", other: "_Limit | None") -> None:
        channels = sensor._names[1]
        self.index = channels.index(limit["channel"]) if channels else None
        self.next = other
        self._forbids = bool(limit.get("not"))
        self._text = limit.get("text")
        self._scaled = _Span(limit, 10**_PLACES // sensor._scale)
        self._written = _Span(limit, 1)

    def is_broken_by(self, value: "Any") -> bool:
        if self._text is not None:
            return value is not None and value != "" and (value == self._text) is self._forbids
        if isinstance(value, str):
            value = _finest(value)
            return value is not None and self._written.holds(value) is self._forbids
        return value is not None and self._scaled.holds(int(value)) is self._forbids


class _Guard:
    def __init__(self, sensor: "Sensor", function: "Callable[[], object]") -> None:
        self.function = function
        self.first: _Limit | None = None
        self._session = sensor._ring.node._session
        self._was_broken = False

    def check(self, values: "Any") -> None:
        limit = self.first
        while limit:
            if limit.is_broken_by(values if limit.index is None else values[limit.index]):
                if not self._was_broken:  # the next poll sends it, as if it were live
                    self._was_broken = self._session.pressing = True
                    self._session.calm_below = 0
                self.function()
                return
            limit = limit.next
        self._was_broken = False


class Limits:
    def __init__(self, orders: "Orders") -> None:
        self._orders = orders
        self._path = orders.node._stem + ".limits"
        self._sensors: list[Sensor] = []
        self._held = read_kept(self._path, _SPARE_PLACE).get("limits", [])

    def guard(self, sensor: "Sensor", function: "Callable[[], object]") -> None:
        if sensor._guard:
            sensor._guard.function = function
        else:
            sensor._guard = _Guard(sensor, function)
            self._sensors.append(sensor)
        try:
            self._hold(self._held)
        except (AttributeError, KeyError, TypeError):  # damaged: the gateway sends them again
            self._hold([])

    def change(self, limits: "list[dict[str, Any]]") -> None:
        """They hold even if they cannot be kept, and the description says so."""
        self._hold(limits)
        facts = self._orders.facts
        try:
            keep(self._path, {"version": 1, "limits": limits}, _SPARE_PLACE)
            facts.pop("unkept", None)
        except ValueError as error:
            facts["unkept"] = str(error)
        self._orders.announce()

    def _hold(self, limits: "list[dict[str, Any]]") -> None:
        """An interrupt may record meanwhile, and meets all the old limits or all the new."""
        for sensor in self._sensors:
            name, channels = sensor._names
            first = None
            for limit in limits:
                if limit["sensor"] == name and limit["channel"] in (channels or ("",)):
                    first = _Limit(limit, sensor, first)
            sensor._guard.first = first
            if first:
                sensor._plain = None
        facts = self._orders.facts
        facts["limits"] = self._held = limits
        facts["guarded"] = [hexlify(sensor._definition).decode() for sensor in self._sensors]
        self._orders.announce()
