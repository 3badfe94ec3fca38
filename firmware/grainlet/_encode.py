"""Filling an Observation's slots, in bytecode. `_encode_viper` writes the same bytes, faster."""

from struct import pack_into

from ._pack import put_time
from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    Plan = tuple[int, list[tuple[str, bytes, int]]]

_HEADER_TIME_AT = const(5)
_CREATED_AT = const(25)
_SMALL = "the buffer is too small for this grain"


def plan(parts: list[bytes], decimals: int) -> "Plan":
    # `pack_into` with a prepared format is the one copy that allocates on no runtime.
    return decimals, [(str(len(part)) + "s", part, len(part)) for part in parts]


def put_part(buffer: bytearray, at: int, plan: "Plan", index: int) -> int:
    layout, part, length = plan[1][index]
    if at + length > len(buffer):
        raise ValueError(_SMALL)
    pack_into(layout, buffer, at, part)
    return at + length


def begin(buffer: bytearray, plan: "Plan", seconds: int, millis: int) -> int:
    at = put_part(buffer, 0, plan, 0)
    put_time(buffer, _HEADER_TIME_AT, _CREATED_AT, seconds, millis)
    return at


def put_decimal(buffer: bytearray, at: int, value: int, decimals: int) -> int:
    first = at + 1
    if value < 0:
        value = -value
        first += 1
    last = first
    rest = value
    while rest > 9:
        rest //= 10
        last += 1
    if decimals:
        last = (last if last > first + decimals else first + decimals) + 1
    if last >= len(buffer):
        raise ValueError(_SMALL)
    buffer[at] = 0xA0 + last - at
    buffer[at + 1] = 45  # a minus sign, which a digit overwrites where there is none
    point = last - decimals if decimals else 0
    at = last
    while at >= first:
        if at == point:
            buffer[at] = 46
        else:
            buffer[at] = 48 + value % 10
            value //= 10
        at -= 1
    return last + 1


def encode(buffer: bytearray, plan: "Plan", value: int, seconds: int, millis: int) -> int:
    at = put_part(buffer, 0, plan, 0)
    put_time(buffer, _HEADER_TIME_AT, _CREATED_AT, seconds, millis)
    return put_part(buffer, put_decimal(buffer, at, value, plan[0]), plan, 1)
