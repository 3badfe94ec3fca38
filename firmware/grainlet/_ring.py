"""The readings in RAM, recorded without allocating.

The ring is a list of slots. An entry is a header, a time, then one slot a value: a small integer,
or a reference to the bytes of a text. From its low bits up, the header holds the entry's size in
slots (8 bits), its sensor (7), whether it has anything but integers (1), and its time's era (14).

Uptime is kept as two small integers: its low 29 bits, straight from the tick counter, and an era
of 2**27 ms that `now` advances. They overlap by two bits, so an era may lag by up to four days.
"""

from ._runtime import TICKS, const, quickest, system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._sensor import Sensor

MIXED = const(0x8000)  # in a header
WHOLE_GRAIN = const(127)  # in place of a sensor's number
NO_SYNC = bytes(17)
_LARGEST_ENTRY = const(180)  # slots, with padding
_OVERHANG = const(48)  # an entry runs past the end rather than wrap, as far as its values go

_ticks_ms = system.ticks_ms
_lock = system.lock
_unlock = system.unlock
# Adds an entry to a ring, with its first value. Returns its place: below 0 if there is no room.
push_entry: "Callable[[Ring, int, Any], int]" = system.exclusive(quickest("_entries").push)


class Ring:
    node: "Any"  # by which a sensor finds its node, at no cost to each

    def __init__(self, readings: int, boot: bytes, first: int, uptime: int, sync: bytes) -> None:
        self.capacity = max(3 * readings, _LARGEST_ENTRY)
        self.slots: list[Any] = [0] * (self.capacity + _OVERHANG + 3)
        self.boot = boot
        self.sensors: list[Sensor] = []
        self.first = first  # the sequence number of the entry at `tail`
        self.tail = self._head = self.used = self._count = 0
        self.faults = self.refused = 0
        self.last_fault: str | None = None
        self.faulty: Sensor | None = None  # the next to be named in the log
        self._era = uptime >> 27
        self._tick_base = (_ticks_ms() - uptime) & TICKS
        # A resent reading must be the same grain, so a new sync applies from `switch` onwards.
        self.sync = self.next_sync = sync
        self.switch: int | None = None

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
        recorded: int = self.slots[self.tail + 1]
        return (self.now() - recorded) & TICKS

    def oldest_size(self) -> int:
        header: int = self.slots[self.tail]
        return header & 255

    def fault(self, sensor: "Sensor", reason: str) -> bool:
        self.faults += 1
        if sensor._unlogged:
            sensor._fault = reason
            self.faulty = sensor
        self.last_fault = reason
        return False

    @system.exclusive
    def push_several(self, sensor: "Sensor", header: int, values: "Any") -> bool:
        """Add an entry with a value for each channel, or with one, and then any sync group."""
        at = push_entry(self, header, 0 if sensor._order else values)
        if at >= 0:
            self._put_channels(at + 2, sensor._order, values)
            header = at + (header & 255)  # now the entry's end
            self._end_entry(sensor._group, at + 2 + sensor._width, header)
        return at >= 0

    @system.exclusive
    def push_grain(self, header: int, grain: bytes) -> bool:
        at = push_entry(self, header, grain)
        if at >= 0:
            self._end_entry(None, at + 3, at + (header & 255))
        return at >= 0

    def _put_channels(self, at: int, order: bytes, values: "Any") -> None:
        for index in range(len(order)):
            self.slots[at + index] = values[order[index]]

    def _end_entry(self, group: "Any", at: int, end: int) -> None:
        if group:
            self.slots[at] = group._name
            self.slots[at + 1] = group._number
            at += 2
        # Padding stands for the bytes of a text, which bounds the heap held.
        while at < end and at < self.capacity:
            self.slots[at] = 0
            at += 1

    def place_of(self, number: int) -> int:
        at = self.tail
        for _ in range(number - self.first):
            at = (at + (self.slots[at] & 255)) % self.capacity
        return at

    @system.exclusive
    def release(self, until: int, at: int) -> None:
        """Forget every reading numbered below `until`, whose entry is or will be at `at`."""
        count = until - self.first
        freed = count and (at - self.tail - 1) % self.capacity + 1
        self.tail = at
        self.first = until
        state = _lock()
        self.used -= freed
        self._count -= count
        _unlock(state)
        if self.switch is not None and until >= self.switch:
            self.sync = self.next_sync
            self.switch = None

    def adopt(self, sync: bytes) -> None:
        """Date the readings recorded from now on by `sync`, unless a change is still on its way."""
        if self.switch is None and sync != self.sync:
            self.next_sync = sync
            self.switch = self.first + self.count()
            self.release(self.first, self.tail)
