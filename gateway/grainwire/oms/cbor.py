"""Deterministic CBOR (OMS §16.2), and the part of CBOR that is safe to take from outside."""

import struct
from typing import Any

import cbor2

from .errors import GrainError


def pack(value: Any) -> bytes:
    return cbor2.dumps(value, canonical=True)


def item_end(data: bytes, max_depth: int, at: int = 0) -> int:
    """Where the item at `at` ends. Tags are refused, since a decoder would act on them."""
    due = [1]
    while due:
        if not due[-1]:
            due.pop()
            continue
        due[-1] -= 1
        if at >= len(data):
            raise GrainError("ERR_CORRUPT", "the CBOR is cut short")
        major, count = data[at] >> 5, data[at] & 31
        if major == 6 or count > 27:
            raise GrainError("ERR_CORRUPT", "the CBOR has a tag, or an item of no fixed length")
        width = 1 << count - 24 if count > 23 else 0
        count = int.from_bytes(data[at + 1 : at + 1 + width], "big") if width else count
        at += 1 + width + (count if major in (2, 3) else 0)
        if major in (4, 5):
            if len(due) > max_depth:
                raise GrainError("ERR_CORRUPT", f"nested deeper than {max_depth} levels")
            due.append(count * (major - 3))
    if at > len(data):
        raise GrainError("ERR_CORRUPT", "the CBOR is cut short")
    return at


def unpack(data: bytes, max_depth: int) -> Any:
    if item_end(data, max_depth) != len(data):
        raise GrainError("ERR_CORRUPT", "bytes follow the CBOR")
    try:
        return cbor2.loads(data)
    except (cbor2.CBORError, ValueError, TypeError) as error:
        raise GrainError("ERR_CORRUPT", "invalid CBOR") from error


def pack_with_float64(value: Any) -> bytes:
    """§4.3 asks for 64-bit floats where §16.2 asks for the shortest, so both are read."""
    if isinstance(value, float):
        return struct.pack(">Bd", 0xFB, value)
    if not isinstance(value, list | dict):
        return pack(value)
    head = bytearray(pack(len(value)))
    head[0] |= 0xA0 if isinstance(value, dict) else 0x80
    if isinstance(value, dict):
        value = [item for key in sorted(value, key=pack) for item in (key, value[key])]
    return bytes(head) + b"".join(map(pack_with_float64, value))
