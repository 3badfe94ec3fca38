"""What a node does for each reading, in bytecode. `_entries_viper` does the same, faster."""

from ._pack import put_integer
from ._runtime import TICKS, const, system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._ring import Ring
    from ._run import Run

_SLOTS_A_STEP = const(72)

_ticks_ms = system.ticks_ms
_lock = system.lock
_unlock = system.unlock


def push(ring: "Ring", header: int, value: "Any") -> int:
    # Scheduled callbacks run only at a branch, and there is none while interrupts are masked.
    # With no room, the entry goes to three spare slots at the end.
    low = (_ticks_ms() - ring._tick_base) & TICKS
    state = _lock()
    fits = ring.used + (header & 255) <= ring.capacity
    at = (ring._head + 3) * fits - 3
    ring._head = (ring._head + (header & 255) * fits) % ring.capacity
    ring.used += (header & 255) * fits
    ring._count += fits
    ring.refused += 1 - fits
    ring.slots[at] = header | ring._era << 16
    ring.slots[at + 1] = low
    ring.slots[at + 2] = value
    _unlock(state)
    return at


def pack_plain(run: "Run", slots: "list[Any]", capacity: int) -> int:
    """Add to a run the entries that need no thought: integers, of its sensors and its era.

    Returns how many slots it has worked through in bytecode, which is kept to a few milliseconds.
    """
    out = run.out
    places = run.places
    at = run.at
    to = run.end
    left = run.left
    previous = run.offset
    plain = run.era << 1
    start = (run.era & 3) << 27
    done = 0
    while left and done < _SLOTS_A_STEP:
        header = slots[at]
        size = header & 255
        place = places[header >> 8 & 127]
        if header >> 15 != plain or not place or to + 5 * size > run.limit:
            break
        out[to] = place - 1
        offset = (slots[at + 1] - start) & TICKS
        to = put_integer(out, to + 1, offset - previous)
        previous = offset
        for index in range(at + 2, at + size):
            to = put_integer(out, to, slots[index])
        at = (at + size) % capacity
        left -= 1
        done += size
    run.at = at
    run.end = to
    run.left = left
    run.offset = previous
    return done


def differs(tag: bytes | bytearray, data: bytes | bytearray, at: int, length: int) -> int:
    """Compare in constant time."""
    difference = 0
    for index in range(length):
        difference |= tag[index] ^ data[at + index]
    return difference
