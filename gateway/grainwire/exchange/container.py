"""The .mg file of OMS §11, written and read in bounded memory."""

import hmac
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import cbor2
import msgpack
import zstandard

from ..oms import canonical
from ..oms.did import Documents, SigningKey
from ..oms.errors import GrainError, GrainwireError
from ..oms.grain import length_of
from . import statement
from .records import MAX_GRAIN, Blob, Entry, checked_size, damaged
from .region import Region

MAGIC = b"MG"
_HEADER = struct.Struct(">2sBBIBB6s")  # magic, version, flags, count, field map, codec, reserved
_COMPRESSED, _FIELD_MAP, _MANIFEST = 0x04, 0x08, 0x10
_FOOTER = 32
_OFFSETS_A_READ = 4096
_MAX_CBOR_MANIFEST = 1 << 20


def write(
    file: IO[bytes],
    blobs: Iterable[Blob],
    entries: Iterable[Entry],
    key: SigningKey,
    compress: bool,
    scratch: Path,
) -> None:
    """`entries` come in the order of their addresses."""
    with (
        tempfile.TemporaryFile(dir=scratch) as offsets,
        tempfile.TemporaryFile(dir=scratch) as region,
        tempfile.TemporaryFile(dir=scratch) as manifest,
    ):
        packer = zstandard.ZstdCompressor(3, write_checksum=True).compressobj()
        count = size = 0
        for count, blob in enumerate(blobs, 1):
            offsets.write(size.to_bytes(4, "big"))
            size += len(blob.data)
            if _HEADER.size + 4 * count + size >= 2**32:
                raise GrainwireError("an .mg file holds 4 GB: export parts, by --since and --until")
            region.write(packer.compress(blob.data) if compress else blob.data)
        region.write(packer.flush() if compress else b"")
        stated = sum(bool(manifest.write(canonical.pack(dict([e]))[1:])) for e in entries)
        flags = _MANIFEST | _COMPRESSED * compress
        file.write(_HEADER.pack(MAGIC, 1, flags, count, 1, compress, b""))
        base = 0 if compress else _HEADER.size + 4 * count
        for offset in _offsets(offsets, 0, count):
            file.write((base + offset).to_bytes(4, "big"))
        for part, head in ((region, b""), (manifest, msgpack.Packer().pack_map_header(stated + 1))):
            file.write(head)
            part.seek(0)
            shutil.copyfileobj(part, file)
    statement.append(file, count, key)
    file.write(statement.summary(file, file.tell())[0])


def check(file: IO[bytes], documents: Documents) -> str | None:
    """Check the footer and the statement. Returns the DID that signed, if one did."""
    end = _header(file)[2]
    did = statement.signer(file, end, documents)
    if not hmac.compare_digest(statement.summary(file, end)[0], file.read()):
        if did is None:
            for _ in read(file):  # this may be able to say where
                pass
        reason = f"the checksum at byte {end} does not match: the file is damaged or cut short"
        raise GrainError("ERR_INTEGRITY", reason)
    return did


def read(file: IO[bytes]) -> Iterator[Blob | Entry]:
    flags, count, end = _header(file)
    start = _HEADER.size + 4 * count
    region = Region(file, start, end, bool(flags & _COMPRESSED))
    offsets = _offsets(file, _HEADER.size, count)
    offset = next(offsets, 0)
    if offset not in (0, start):  # the specification leaves open where offsets count from
        raise damaged(f"the first offset, at byte {_HEADER.size}, is not the first grain's")
    for number in range(count):
        where = f"grain {number} (offset {offset})"
        following = next(offsets, None)
        try:
            size = length_of(region.peek(MAX_GRAIN)) if following is None else following - offset
            data = region.take(checked_size(size, "it"))
        except GrainError as error:
            raise damaged(f"{where} is damaged: {error}") from None
        yield Blob(data, where)
        offset += size
    position = region.finish()
    if flags & _MANIFEST:
        yield from _entries(file, position, end)
    elif position != end:
        raise damaged(f"bytes follow the last grain, from byte {position}")


def _header(file: IO[bytes]) -> tuple[int, int, int]:
    """The flags, the number of grains, and where the footer starts."""
    end = file.seek(0, 2) - _FOOTER
    file.seek(0)
    if end < _HEADER.size:
        raise damaged("the file is cut short in its header")
    _, version, flags, count, _, codec, _ = _HEADER.unpack(file.read(_HEADER.size))
    if version != 1:
        raise GrainError("ERR_VERSION", f"this .mg file has version {version}; only 1 is known")
    if flags & _FIELD_MAP or flags >> 5 or (flags & _COMPRESSED and codec != 1):
        raise damaged("the header asks for a custom field map, an unknown flag or a codec not zstd")
    if _HEADER.size + 4 * count > end:
        raise damaged(f"the header counts {count} grains, and the file is too short for them")
    return flags, count, end


def _offsets(file: IO[bytes], start: int, count: int) -> Iterator[int]:
    for first in range(0, count, _OFFSETS_A_READ):
        number = min(_OFFSETS_A_READ, count - first)
        file.seek(start + 4 * first)
        yield from struct.unpack(f">{number}I", file.read(4 * number))


def _entries(file: IO[bytes], start: int, end: int) -> Iterator[Entry]:
    file.seek(start)
    is_cbor = b"\xa0" <= file.read(1) <= b"\xbb"
    file.seek(start)
    try:
        if is_cbor:
            manifest = cbor2.load(file) if end - start <= _MAX_CBOR_MANIFEST else None
            if manifest is None:
                raise ValueError(f"in CBOR it may have {_MAX_CBOR_MANIFEST} bytes")
            pairs = iter(manifest.items())
        else:
            reader = msgpack.Unpacker(file, max_buffer_size=MAX_GRAIN, max_array_len=1024)
            pairs = ((reader.unpack(), reader.unpack()) for _ in range(reader.read_map_header()))
        for address, state in pairs:
            if not (isinstance(address, str) and isinstance(state, dict)):
                raise ValueError("it does not map addresses to states")
            if address != statement.ADDRESS:
                yield Entry(address, state)
        if (file.tell() if is_cbor else start + reader.tell()) != end:
            raise ValueError("it does not end at the footer")
    except (ValueError, RecursionError, msgpack.UnpackException, cbor2.CBORError) as error:
        raise damaged(f"the manifest, from byte {start}, is damaged: {error}") from None
