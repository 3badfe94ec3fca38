"""What a node does for each reading, in viper. `_entries` does the same, and says what."""

from ._runtime import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as object  # viper knows only its own type names

    from ._viper import micropython, ptr8

_ticks_ms = system.ticks_ms
_lock = system.lock
_unlock = system.unlock


@micropython.viper
def push(ring: object, header: int, value: object) -> int:
    # No scheduled callback runs inside viper, so here it may branch.
    slots = ring.slots
    low = (int(_ticks_ms()) - int(ring._tick_base)) & 0x1FFFFFFF
    capacity = int(ring.capacity)
    state = _lock()
    used = int(ring.used) + (header & 255)
    at = -1
    if used > capacity:
        ring.refused = int(ring.refused) + 1
    else:
        at = int(ring._head)
        head = at + (header & 255)
        ring._head = head - capacity if head >= capacity else head
        ring.used = used
        ring._count = int(ring._count) + 1
        slots[at] = header | int(ring._era) << 16
        slots[at + 1] = low
        slots[at + 2] = value
    _unlock(state)
    return at


@micropython.viper
def pack_plain(run: object, slots: object, capacity: int) -> int:
    out = ptr8(run.out)
    places = ptr8(run.places)
    at = int(run.at)
    to = int(run.end)
    left = int(run.left)
    previous = int(run.offset)
    era = int(run.era)
    limit = int(run.limit)
    while left:
        header = int(slots[at])
        size = header & 255
        place = places[header >> 8 & 127]
        if header >> 15 != era << 1 or not place or to + 5 * size > limit:
            break
        out[to] = place - 1
        to += 1
        for index in range(1, size):
            value = int(slots[at + index])
            if index == 1:
                value = ((value - (era << 27)) & 0x1FFFFFFF) - previous
                previous += value
            bits = 0  # that follow the first byte of the value
            if value > 127 or value < -32:
                out[to] = 0xCC if value > 0 else 0xD0
                magnitude = value if value > 0 else (-1 - value) << 1
                if magnitude >> 8:
                    bits = 24 if magnitude >> 16 else 8
                    out[to] += 2 if magnitude >> 16 else 1
                to += 1
            while bits >= 0:
                out[to] = value >> bits
                to += 1
                bits -= 8
        at += size
        if at >= capacity:
            at -= capacity
        left -= 1
    run.at = at
    run.end = to
    run.left = left
    run.offset = previous
    return 0


@micropython.viper
def differs(tag: ptr8, data: ptr8, at: int, length: int) -> int:
    """The caller makes sure of both lengths."""
    difference = 0
    for index in range(length):
        difference |= tag[index] ^ data[at + index]
    return difference
