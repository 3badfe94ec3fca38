"""An export's signed statement: the manifest's last entry, which covers every byte before it."""

import hashlib
import hmac
import zlib
from typing import IO

from ..oms import canonical, cose
from ..oms.did import Documents, SigningKey
from ..oms.errors import GrainError, GrainwireError
from ..store.wall_clock import now_ms

ADDRESS = "f" * 64  # no grain has it, so other readers pass the entry over
_FIELD = "gw:statement"
_START = canonical.pack({ADDRESS: {_FIELD: 0}})[1:-1]
_TYPE = "application/vnd.grainwire.export"
_VERSION = 1
_MIN_BLOCK, _MAX_BLOCKS = 1024, 16384
_MAX_BYTES = 1 << 17


def summary(file: IO[bytes], size: int) -> tuple[bytes, list[int], int]:
    """Of the first `size` bytes: their SHA-256, a CRC for each block, and a block's size."""
    block = max(_MIN_BLOCK, size // _MAX_BLOCKS + 1)
    digest, checks = hashlib.sha256(), []
    file.seek(0)
    for start in range(0, size, block):
        digest.update(data := file.read(min(block, size - start)))
        checks.append(zlib.crc32(data))
    return digest.digest(), checks, block


def append(file: IO[bytes], count: int, key: SigningKey) -> None:
    size = file.tell()
    digest, checks, _ = summary(file, size)
    said = {"blocks": checks, "count": count, "created_at": now_ms()}
    said |= {"sha256": digest, "size": size, "version": _VERSION}
    envelope = cose.wrap(canonical.pack(said), key, _TYPE)
    file.write(canonical.pack({ADDRESS: {_FIELD: envelope}})[1:])


def signer(file: IO[bytes], end: int, documents: Documents) -> str | None:
    """Who vouches for the file up to its footer at `end`. Raises, saying where, if it differs."""
    start = file.seek(max(0, end - _MAX_BYTES))
    tail = file.read(end - start)
    if (at := tail.rfind(_START)) < 0:
        return None
    try:
        wrapped = canonical.parse(b"\x81" + tail[at:], 4)[ADDRESS][_FIELD]
        envelope = cose.parse(wrapped if isinstance(wrapped, bytes) else b"")
        did = cose.signer(envelope, documents)
        said = canonical.parse(envelope.payload, 4)
        version, size, digest, blocks = (said[n] for n in ("version", "size", "sha256", "blocks"))
        if version > _VERSION:
            raise GrainwireError("this export is from a newer grainwire: upgrade this one")
        found, checks, block = summary(file, min(size, end))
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
