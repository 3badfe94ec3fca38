"""Packs the ring's entries as a run, which is how readings travel and how they are spooled."""

from struct import pack_into

from ._pack import packed, put_integer
from ._ring import WHOLE_GRAIN
from ._runtime import TICKS, const, quickest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._ring import Ring
    from ._sensor import Sensor

# A run's header: the boot id and the first number, then these.
COUNT_AT = const(16)
BASE_AT = const(18)
RUN_SYNC_AT = const(26)
RUN_HEADER = const(44)  # its last byte is the number of shapes
SHAPE_ENTRY = const(9)
_SPARE = const(80)  # for an entry's fixed part, a sync group and one more shape
_EFFORT = const(72)  # a step in bytecode, in slots of plain entries
_ENTRY_EFFORT = const(6)  # what any other entry adds

_pack_plain = quickest("_entries").pack_plain


class Run:
    """`begin`, then `extend` until it returns False. The run is then `out[:end]`."""

    def __init__(self, ring: "Ring", out: memoryview) -> None:
        self._ring = ring
        self.out = out
        self.sensors: list[Sensor] = []  # its table of shapes
        self.places = bytearray(128)  # by a sensor's number: its place in the table, from 1
        self.count = 0
        self.at = 0  # the next entry's place in the ring

    def begin(self, first: int, at: int, limit: int, base: int = -1) -> None:
        """Start at reading `first`, whose entry is at `at`, and stay within `out[:limit]`.

        Given a `base`, times count from it, and the table starts with `sensors` as they are.
        """
        ring = self._ring
        self.left = ring.first + ring.count() - first
        self._sync = ring.sync
        if ring.switch is not None:
            if first >= ring.switch:
                self._sync = ring.next_sync
            else:
                self.left = ring.switch - first
        self.count = self.left
        self.first = first
        self.at = at
        self.end = RUN_HEADER
        self._base = base
        self.era = base >> 27  # and `offset` into it: the time of the last reading
        self.offset = base & 0x7FFFFFF
        self._start_table(limit)

    def extend(self) -> bool:
        """Pack for a few milliseconds at most. True while there is more to do."""
        effort = 0
        while effort < _EFFORT:
            if self.left and self.sensors:
                effort += _pack_plain(self, self._ring.slots, self._ring.capacity)
            size = self.left and self._ring.slots[self.at] & 255
            if not size or self.end + 5 * size > self.limit:
                self._finish()
                return False
            self._pack_entry(self._ring.slots[self.at])
            effort += size + _ENTRY_EFFORT
        return True

    def last_uptime(self) -> int:
        return (self.era << 27) + self.offset

    def _start_table(self, limit: int) -> None:
        if self._base < 0:
            self.sensors.clear()
        pack_into("128s", self.places, 0, b"")
        self.limit = limit - _SPARE - SHAPE_ENTRY * len(self.sensors)
        for place in range(len(self.sensors)):
            self.places[self.sensors[place]._header >> 8 & 127] = place + 1

    def _pack_entry(self, header: int) -> None:
        number = header >> 8 & 127
        sensor = None if number == WHOLE_GRAIN else self._ring.sensors[number]
        if sensor and not self.places[number]:
            self.sensors.append(sensor)
            self.places[number] = len(self.sensors)
            self.limit -= SHAPE_ENTRY
        self.out[self.end] = self.places[number] - 1 if sensor else WHOLE_GRAIN
        self._pack_time(header >> 16)
        self._pack_values(sensor._width if sensor else 1)
        if sensor and sensor._group:
            self._pack_group(self.at + 2 + sensor._width)
        self.at = (self.at + (header & 255)) % self._ring.capacity
        self.left -= 1

    def _pack_time(self, era: int) -> None:
        offset = (self._ring.slots[self.at + 1] - ((era & 3) << 27)) & TICKS
        if self._base < 0:
            self._base = (era << 27) + offset
            step = 0
        else:
            step = ((era - self.era) << 27) + offset - self.offset
        self.era = era
        self.offset = offset
        self.end = put_integer(self.out, self.end + 1, step)

    def _pack_values(self, width: int) -> None:
        for index in range(self.at + 2, self.at + 2 + width):
            value = self._ring.slots[index]
            if type(value) is bytes:
                self._pack_text(value)
            else:
                self.end = put_integer(self.out, self.end, value)

    def _pack_group(self, at: int) -> None:
        name = self._ring.slots[at]
        number = self._ring.slots[at + 1]
        self._pack_text(name + b"-" + str(number).encode() if number else name)

    def _pack_text(self, text: bytes) -> None:
        item = packed(text)
        self.out[self.end : self.end + len(item)] = item
        self.end += len(item)

    def _finish(self) -> None:
        self.count -= self.left
        if self.count:
            out = self.out
            pack_into(">8sQ", out, 0, self._ring.boot, self.first)
            pack_into(">HQ", out, COUNT_AT, self.count, self._base)
            pack_into(">17sB", out, RUN_SYNC_AT, self._sync, len(self.sensors))
            for place in range(len(self.sensors)):
                self._pack_shape(self.sensors[place])

    def _pack_shape(self, sensor: "Sensor") -> None:
        values = sensor._width + (1 if sensor._group else 0)
        pack_into(">8sB", self.out, self.end, sensor._id, values)
        self.end += SHAPE_ENTRY
