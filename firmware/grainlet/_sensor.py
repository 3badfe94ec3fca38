"""A sensor: takes readings and puts them in the ring."""

from ._pack import decimal_text
from ._ring import MIXED, push_entry
from ._runtime import const, system
from ._sha256 import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from ._layout import Layout
    from ._ring import Ring
    from ._session import Session

    Function = TypeVar("Function", bound=Callable[[], object])

_LARGEST = const(0x3FFFFFFF)  # of the integers that a 32-bit board does not allocate
_ONE_A_CHANNEL = "this sensor takes one value a channel"


class Sensor:
    """One sensor of a board, made by `Node.sensor`."""

    _guard: "Any" = None  # holds it to its limits, once it has an `on_breach`

    def __init__(self, ring: "Ring", name: str, layout: "Layout", rounds: bool) -> None:
        self._ring = ring
        self._names = layout.names
        self._definition = layout.definition()
        self._id = digest(self._definition)[:8]
        self._order = layout.order
        self._group = layout.group
        self._room = layout.room
        self._decimals = layout.decimals
        self._scale: int = 10**layout.decimals
        self._rounds = rounds
        self._width = len(layout.order) or 1
        self._header = len(ring.sensors) << 8 | 2 + self._width + (MIXED + 2 if layout.group else 0)
        self._valid = layout.valid
        self._unlogged = name  # until its first fault is in the log
        self._fault = ""
        # The type with a short path.
        self._plain = None if layout.order or layout.group or layout.valid else int

    def record(self, value: "Any") -> bool:
        """Record a number, a text, or a value for each channel.

        Returns False, and counts it, for None, NaN, infinity, a text too long, or no room. So it
        does for a number outside `valid`, but that is sent, since the gateway's range prevails.
        """
        if not self._order or value is None:
            return self.record_scaled(self._scaled(value))
        if isinstance(value, (str, int, float)):
            raise ValueError(_ONE_A_CHANNEL)
        return self.record_scaled([self._scaled(item) for item in value])

    def record_scaled(self, value: "Any") -> bool:
        """Record the value times `10**decimals`, as an integer.

        Give one for each channel. Below 2**30 this allocates nothing, and is safe in an interrupt
        handler.
        """
        if type(value) is self._plain and -_LARGEST <= value <= _LARGEST:
            return push_entry(self._ring, self._header, value) >= 0
        if value is None:
            return self._ring.fault(self, "a reading was None, NaN or infinite")
        if self._are_small(value):
            is_kept = self._ring.push_several(self, self._header, value)
        else:
            is_kept = self._record_texts(value if self._order else (value,))
        if self._guard:
            self._guard.check(value)
        return is_kept and (not self._valid or self._are_valid(value))

    def on_breach(self, function: "Function") -> "Function":
        """Have `record` call a function whenever a safety limit is broken.

        It gets no arguments, and its exception comes out of `record`. Where an interrupt handler
        records, it runs in that handler. A second function replaces the first.
        """
        if not callable(function):
            raise TypeError("on_breach takes a function, and not what it returns")
        self._ring.node._obeying().guard(self, function)
        return function

    def _are_valid(self, values: "Any") -> bool:
        for index in range(self._width):
            if not self._is_valid(values[index] if self._order else values):
                return self._ring.fault(self, "a reading was outside its valid range")
        return True

    def _is_valid(self, item: "Any") -> bool:
        """It has no `try`, with which its frame would be taken from the heap."""
        if isinstance(item, str):
            item = self._number_in(item)
        return item is None or self._valid[0] <= item <= self._valid[1]

    def _number_in(self, text: str) -> float | None:
        try:
            return float(text) * self._scale
        except ValueError:
            return None

    def _are_small(self, values: "Any") -> bool:
        if self._order and len(values) != self._width:
            raise ValueError(_ONE_A_CHANNEL)
        for index in range(self._width):
            item = values[index] if self._order else values
            if type(item) is not int or not -_LARGEST <= item <= _LARGEST:
                return False
        return True

    def _scaled(self, value: "Any") -> "Any":
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, int):
            return value * self._scale
        scaled = value * self._scale
        if scaled - scaled != 0:  # NaN or infinity
            return None
        if not self._rounds and value != int(value):
            return str(value)
        return round(scaled)

    def _record_texts(self, values: "Any") -> bool:
        texts = []
        for value in values:
            if value is None:
                return self.record_scaled(None)
            if isinstance(value, str):
                texts.append(system.utf8(value[1:] if value[:1] == "\ufeff" else value))
            elif isinstance(value, int) or hasattr(value, "__index__"):
                texts.append(decimal_text(int(value), self._decimals))
            else:
                raise TypeError("record_scaled takes integers: use record for a float")
        length = sum(len(text) + 1 + (len(text) > 31) + (len(text) > 255) for text in texts)
        if length > self._room:
            return self._ring.fault(self, "a reading was too long for a grain of 512 bytes")
        values = texts if self._order else texts[0]
        return self._ring.push_several(self, self._header + length // 4 | MIXED, values)


class LiveSensor(Sensor):
    """The next `poll` sends each of its readings, with whatever was recorded before."""

    session: "Session"

    def record_scaled(self, value: "Any") -> bool:
        is_kept = Sensor.record_scaled(self, value)
        self.session.pressing = True
        self.session.calm_below = 0
        return is_kept
