"""The .mg file of OMS §11, written and read in bounded memory.

The manifest's last entry is our signed statement, which covers every byte before it.

That entry has the address of 64 `f`s. Its `gw:statement` is the gateway's COSE Sign1 of a
MessagePack map: `version`, `count`, `created_at`, and the `size` and `sha256` of those bytes. Its
`blocks` has a CRC-32 for each `max(1024, size // 16384 + 1)` bytes, by which `verify` says where a
file differs. Offsets count from the file's start or, when it is compressed, from the inflated
region's; either is read. The grains take 4 GB at most.
"""

import hashlib
import hmac
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import cbor2
import msgpack
import zstandard

from ..oms import canonical, cose
from ..oms.did import Documents, SigningKey
from ..oms.errors import GrainError, GrainwireError
from ..oms.grain import length_of
from ..oms.payload import MAX_WINDOW
from ..times import now_ms
from .records import MAX_GRAIN, Blob, ManifestEntry, checked_size, damaged

_PIECE = 256  # so little cannot inflate to more than 8 MB
_MAX_RATIO, _FREE_BYTES = 1000, 1 << 24
MAGIC = b"MG"
_HEADER = struct.Struct(">2sBBIBB6s")  # magic, version, flags, count, field map, codec, reserved
_COMPRESSED, _FIELD_MAP, _MANIFEST = 0x04, 0x08, 0x10
_FOOTER = 32
_OFFSETS_A_READ = 4096
_MAX_CBOR_MANIFEST = 1 << 20
_STATEMENT = "f" * 64  # no grain has it, so other readers pass the entry over
_FIELD = "gw:statement"
_START = canonical.pack({_STATEMENT: {_FIELD: 0}})[1:-1]
_TYPE = "application/vnd.grainwire.export"
_STATEMENT_VERSION = 1
_MIN_BLOCK, _MAX_BLOCKS = 1024, 16384
_MAX_STATEMENT = 1 << 17


class Region:
    """An .mg file's grains as a stream of bytes, inflated a little at a time."""

    def __init__(self, file: IO[bytes], start: int, end: int, compressed: bool) -> None:
        self._file = file
        self._start = self._position = start
        self._end = end
        self._held = bytearray()
        self._inflated = 0
        inflater = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW)
        self._inflater = inflater.decompressobj() if compressed else None

    def peek(self, size: int) -> bytes:
        while len(self._held) < size and self._position < self._end:
            if self._inflater and self._inflater.eof:
                break
            self._fill()
        return bytes(self._held[:size])

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        if len(data) < size:
            raise damaged("the file is cut short")
        del self._held[:size]
        return data

    def finish(self) -> int:
        """Where the region ends, once its last grain has been taken."""
        if self._inflater is None:
            return self._position - len(self._held)
        if self.peek(1) or not self._inflater.eof:
            raise damaged(f"the grains do not end where the index says, by byte {self._position}")
        return self._position - len(self._inflater.unused_data)

    def _fill(self) -> None:
        self._file.seek(self._position)
        data = self._file.read(min(_PIECE if self._inflater else 65536, self._end - self._position))
        if not data:
            raise damaged("the file shrank while it was read")
        self._position += len(data)
        try:
            data = self._inflater.decompress(data) if self._inflater else data
        except zstandard.ZstdError as error:
            raise damaged(f"zstd fails by byte {self._position}: {error}") from None
        self._inflated += len(data)
        if self._inflated > _FREE_BYTES + _MAX_RATIO * (self._position - self._start):
            raise damaged(f"the grains inflate to over {_MAX_RATIO} times their size")
        self._held += data


def write(
    file: IO[bytes],
    blobs: Iterable[Blob],
    entries: Iterable[ManifestEntry],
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
    _append_statement(file, count, key)
    file.write(_checksums(file, file.tell())[0])


def check(file: IO[bytes], documents: Documents) -> str | None:
    """Check the footer and the statement. Returns the DID that signed, if one did."""
    end = _header(file)[2]
    did = _signer(file, end, documents)
    if not hmac.compare_digest(_checksums(file, end)[0], file.read()):
        if did is None:
            for _ in read(file):  # this may be able to say where
                pass
        reason = f"the checksum at byte {end} does not match: the file is damaged or cut short"
        raise GrainError("ERR_INTEGRITY", reason)
    return did


def read(file: IO[bytes]) -> Iterator[Blob | ManifestEntry]:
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


def _entries(file: IO[bytes], start: int, end: int) -> Iterator[ManifestEntry]:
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
            if address != _STATEMENT:
                yield ManifestEntry(address, state)
        if (file.tell() if is_cbor else start + reader.tell()) != end:
            raise ValueError("it does not end at the footer")
    except (ValueError, RecursionError, msgpack.UnpackException, cbor2.CBORError) as error:
        raise damaged(f"the manifest, from byte {start}, is damaged: {error}") from None


def _checksums(file: IO[bytes], size: int) -> tuple[bytes, list[int], int]:
    """Of the first `size` bytes: their SHA-256, a CRC for each block, and a block's size."""
    block = max(_MIN_BLOCK, size // _MAX_BLOCKS + 1)
    digest, checks = hashlib.sha256(), []
    file.seek(0)
    for start in range(0, size, block):
        digest.update(data := file.read(min(block, size - start)))
        checks.append(zlib.crc32(data))
    return digest.digest(), checks, block


def _append_statement(file: IO[bytes], count: int, key: SigningKey) -> None:
    size = file.tell()
    digest, checks, _ = _checksums(file, size)
    said = {"blocks": checks, "count": count, "created_at": now_ms()}
    said |= {"sha256": digest, "size": size, "version": _STATEMENT_VERSION}
    envelope = cose.wrap(canonical.pack(said), key, _TYPE)
    file.write(canonical.pack({_STATEMENT: {_FIELD: envelope}})[1:])


def _signer(file: IO[bytes], end: int, documents: Documents) -> str | None:
    """Who vouches for the file up to its footer at `end`. Raises, saying where, if it differs."""
    start = file.seek(max(0, end - _MAX_STATEMENT))
    tail = file.read(end - start)
    if (at := tail.rfind(_START)) < 0:
        return None
    try:
        wrapped = canonical.parse(b"\x81" + tail[at:], 4)[_STATEMENT][_FIELD]
        envelope = cose.parse(wrapped if isinstance(wrapped, bytes) else b"")
        did = cose.signer(envelope, documents)
        said = canonical.parse(envelope.payload, 4)
        version, size, digest, blocks = (said[n] for n in ("version", "size", "sha256", "blocks"))
        if version > _STATEMENT_VERSION:
            raise GrainwireError("this export is from a newer grainwire: upgrade this one")
        found, checks, block = _checksums(file, min(size, end))
        differing = [n for n, (a, b) in enumerate(zip(checks, blocks, strict=False)) if a != b]
        whole = size == start + at and hmac.compare_digest(found, digest)
    except (GrainError, KeyError, TypeError) as error:
        reason = f"the statement from byte {start + at} on is damaged or cut short ({error})"
        raise GrainError("ERR_INTEGRITY", reason) from None
    if not whole:
        first = differing[0] * block if differing else 0
        last = min(first + block, size) if differing else size
        raise GrainError("ERR_INTEGRITY", f"bytes {first} to {last - 1} are not what was signed")
    return did
