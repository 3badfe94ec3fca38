"""The readings in RAM: recorded without allocating, and packed into runs when they leave.

The ring is a list of slots. An entry is a header, a time, then one slot a value: a small integer,
or a reference to the bytes of a text. The header holds the entry's size in slots (8 bits), its
sensor (7 bits) and the era of its time (15 bits).

Uptime is kept as two small integers: its low 29 bits, straight from the tick counter, and an era
of 2**27 ms that `now` advances. They overlap by two bits, so an era may lag by up to four days.
"""

from struct import pack_into

from ._pack import packed, put_integer
from ._runtime import const, system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._sensor import Sensor

    Buffer = bytearray | memoryview

TICKS = const(0x1FFFFFFF)
WHOLE_GRAIN = const(127)  # in place of a sensor's number
RUN_HEADER = const(44)
NO_SYNC = bytes(17)
_OVERHANG = const(180)  # the largest entry: it runs past the end rather than wrap

_ticks_ms = system.ticks_ms
_lock = system.lock
_unlock = system.unlock


class Ring:
    def __init__(self, readings: int, boot: bytes, first: int, uptime: int, sync: bytes) -> None:
        self.capacity = max(3 * readings, _OVERHANG)
        self._slots: list[Any] = [0] * (self.capacity + _OVERHANG + 3)
        self.boot = boot
        self.sensors: list[Sensor] = []
        self.packed_sensors: list[Sensor] = []  # those in the run that was packed last
        self.packed_until = 0  # and the uptime of its last reading
        self.first = first  # the sequence number of the entry at `tail`
        self.tail = self._head = self.used = self._count = 0
        self.faults = self.refused = 0
        self.last_fault: str | None = None
        self._era = uptime >> 27
        self._tick_base = (_ticks_ms() - uptime) & TICKS
        # A resent reading must be the same grain, so a new sync applies from `_switch` onwards.
        self._sync = self._next_sync = sync
        self._switch: int | None = None

    def now(self) -> int:
        """The low 29 bits of the uptime in milliseconds."""
        low = (_ticks_ms() - self._tick_base) & TICKS
        self._era += ((low >> 27) - self._era) & 3
        return low

    def uptime(self) -> int:
        low = self.now()
        return self._era << 27 | low & 0x7FFFFFF

    @system.exclusive
    def count(self) -> int:
        return self._count

    def oldest_age_ms(self) -> int:
        recorded: int = self._slots[self.tail + 1]
        return (self.now() - recorded) & TICKS

    def oldest_size(self) -> int:
        header: int = self._slots[self.tail]
        return header & 255

    def fault(self, reason: str) -> bool:
        self.faults += 1
        self.last_fault = reason
        return False

    @system.exclusive
    def push(self, header: int, values: "Any", order: bytes, group: "Any") -> bool:
        """Add an entry. With channels, `order` indexes `values` in the grain's order."""
        # Scheduled callbacks run only at a branch, and there is none between lock and unlock.
        # With no room, the entry's start goes to three spare slots at the end.
        slots = self._slots
        low = (_ticks_ms() - self._tick_base) & TICKS
        state = _lock()
        fits = self.used + (header & 255) <= self.capacity
        size = (header & 255) * fits
        at = (self._head + 3) * fits - 3
        self._head = (self._head + size) % self.capacity
        self.used += size
        self._count += fits
        self.refused += 1 - fits
        slots[at] = header | self._era << 15
        slots[at + 1] = low
        slots[at + 2] = values
        _unlock(state)
        if size > 3 or (order and fits):
            end = at + size
            at += 2
            for index in range(len(order)):
                slots[at + index] = values[order[index]]
            at += len(order) or 1
            if group:
                slots[at] = group._name
                slots[at + 1] = group._number
                at += 2
            while at < end:  # padding stands for the bytes of a text, which bounds the heap held
                slots[at] = 0
                at += 1
        return fits

    @system.exclusive
    def release(self, until: int) -> None:
        """Forget every reading numbered below `until`."""
        slots = self._slots
        capacity = self.capacity
        count = until - self.first
        at = self.tail
        freed = 0
        for _ in range(count):
            size = slots[at] & 255
            freed += size
            at = (at + size) % capacity
        self.tail = at
        self.first = until
        state = _lock()
        self.used -= freed
        self._count -= count
        _unlock(state)
        if self._switch is not None and until >= self._switch:
            self._sync = self._next_sync
            self._switch = None

    def adopt(self, sync: bytes) -> None:
        """Date the readings recorded from now on by `sync`, unless a change is still on its way."""
        if self._switch is None and sync != self._sync:
            self._next_sync = sync
            self._switch = self.first + self.count()
            self.release(self.first)

    def pack(
        self, out: "Buffer", start: int, limit: int, at: int, first: int, base: int = -1
    ) -> tuple[int, ...]:
        """Write a run to `out[start:limit]`, from reading `first`, whose entry is at `at`.

        Given a `base`, times count from it, and the run's table starts with `packed_sensors`.
        Returns the run's end in `out`, its count (0 if none fits), and the next entry's place.
        """
        slots = self._slots
        capacity = self.capacity
        wanted = self.first + self.count() - first
        sync = self._sync
        if self._switch is not None:
            if first >= self._switch:
                sync = self._next_sync
            else:
                wanted = self._switch - first
        used = self.packed_sensors
        if base < 0:
            used.clear()
        to = start + RUN_HEADER
        limit -= 80 + 9 * len(used)  # with an entry's fixed part, a sync group and one more shape
        count = 0
        era = base >> 27
        ms = base & 0x7FFFFFF
        while count < wanted:
            header = slots[at]
            size = header & 255
            if to + 5 * size > limit:
                break
            low = slots[at + 1]
            entry_era = (header >> 15) + (((low >> 27) - (header >> 15)) & 3)
            low &= 0x7FFFFFF
            if base < 0:
                era = entry_era
                ms = low
                base = era << 27 | ms
            number = header >> 8 & 127
            sensor = None if number == WHOLE_GRAIN else self.sensors[number]
            if sensor:
                if sensor not in used:
                    used.append(sensor)
                    limit -= 9
                number = used.index(sensor)
            out[to] = number
            to = put_integer(out, to + 1, ((entry_era - era) << 27) + low - ms)
            era = entry_era
            ms = low
            if size == 3 and type(slots[at + 2]) is int:
                to = put_integer(out, to, slots[at + 2])
            else:
                to = self._pack_values(out, to, at + 2, sensor)
            at = (at + size) % capacity
            count += 1
        if count:
            for sensor in used:
                pack_into(">8sB", out, to, sensor._id, sensor._width + bool(sensor._group))
                to += 9
            self.packed_until = era << 27 | ms
            pack_into(">8sQHQ17sB", out, start, self.boot, first, count, base, sync, len(used))
        return to, count, at

    def _pack_values(self, out: "Buffer", to: int, at: int, sensor: "Sensor | None") -> int:
        width = sensor._width if sensor else 1
        for index in range(at, at + width):
            value = self._slots[index]
            to = _put_bytes(out, to, value) if type(value) is bytes else put_integer(out, to, value)
        if sensor and sensor._group:
            name = self._slots[at + width]
            number = self._slots[at + width + 1]
            to = _put_bytes(out, to, name + b"-" + str(number).encode() if number else name)
        return to


def _put_bytes(out: "Buffer", to: int, data: bytes) -> int:
    item = packed(data)
    out[to : to + len(item)] = item
    return to + len(item)
