"""A grain's payload in each of its forms: MessagePack or CBOR, and either one in zstd."""

from typing import Any

import msgpack
import zstandard

from . import canonical, cbor
from .errors import GrainError

COMPRESSED, CBOR = 0x04, 0x20
MAX_WINDOW = 1 << 25


def write(payload: dict[str, Any], flags: int) -> bytes:
    data = canonical.pack(payload)  # for CBOR too, since it refuses what UTF-8 cannot hold
    data = cbor.pack(payload) if flags & CBOR else data
    return zstandard.compress(data, 3) if flags & COMPRESSED else data


def inflate(data: bytes, max_bytes: int) -> tuple[bytes, int]:
    """What the zstd frame at the start of `data` holds, and the frame's length."""
    stream = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW).decompressobj()
    plain = bytearray()
    at = 0
    try:
        while not stream.eof and at < len(data):
            piece = data[at : at + 64]  # so little cannot grow to more than a few megabytes
            plain += stream.decompress(piece)
            at += len(piece)
            if len(plain) > max_bytes:
                raise GrainError("ERR_CORRUPT", f"too large: over {max_bytes} bytes once inflated")
    except zstandard.ZstdError as error:
        raise GrainError(
            "ERR_CORRUPT", "the payload is flagged compressed, but is not zstd"
        ) from error
    if not stream.eof:
        raise GrainError("ERR_CORRUPT", "the compressed payload is cut short")
    return bytes(plain), at - len(stream.unused_data)


def plain(data: bytes, flags: int, max_bytes: int) -> bytes:
    if not flags & COMPRESSED:
        return data
    inflated, used = inflate(data, max_bytes)
    if used != len(data):
        raise GrainError("ERR_CORRUPT", "bytes follow the payload")
    return inflated


def is_cbor(data: bytes, flags: int) -> bool:
    """areev sets the flag on MessagePack. The two formats' maps start with different bytes."""
    return bool(flags & CBOR) and b"\xa0" <= data[:1] <= b"\xbf"


def read_strictly(data: bytes, flags: int, max_depth: int) -> dict[str, Any]:
    if not flags & CBOR:
        return canonical.unpack(data, max_depth)
    if not is_cbor(data, flags):
        raise GrainError("ERR_CORRUPT", "the payload is flagged CBOR, but is no CBOR map")
    payload: dict[str, Any] = cbor.unpack(data, max_depth)
    normal = canonical.normalise(payload, max_depth)
    if data != cbor.pack(normal) and data != cbor.pack_with_float64(normal):
        raise GrainError("ERR_CORRUPT", "not canonical: the CBOR is not deterministic")
    return payload


def read_loosely(data: bytes, flags: int, max_depth: int) -> dict[str, Any]:
    """Any map of sound values, canonical or not."""
    payload = (
        cbor.unpack(data, max_depth) if is_cbor(data, flags) else canonical.parse(data, max_depth)
    )
    canonical.normalise(payload, max_depth, loose=True)
    return dict(payload)


def read_trusted(data: bytes, flags: int) -> dict[str, Any]:
    return dict(cbor.unpack(data, 32)) if is_cbor(data, flags) else canonical.unpack_trusted(data)


def length(data: bytes, flags: int, max_bytes: int) -> int:
    """Of the payload at the start of `data`."""
    if flags & COMPRESSED:
        return inflate(data, max_bytes)[1]
    if is_cbor(data, flags):
        return cbor.item_end(data, 32)
    unpacker = msgpack.Unpacker()
    unpacker.feed(data)
    try:
        unpacker.skip()
    except (ValueError, msgpack.UnpackException) as error:
        raise GrainError(
            "ERR_CORRUPT", "the payload is cut short, or is not MessagePack"
        ) from error
    return int(unpacker.tell())
