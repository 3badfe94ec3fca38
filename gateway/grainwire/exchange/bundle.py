"""areev's bundles: its log of operations, each with its grain."""

import struct
from collections.abc import Iterable, Iterator
from typing import IO

from ..oms.grain import read_trusted
from .records import Blob, Deletion, checked_size, damaged, exactly

MAGIC = b"MGB1"
_RECORD = struct.Struct("<Bq32sI")  # operation, clock, address, length
_ADD, _SUPERSEDE, _FORGET = 1, 2, 3


def write(file: IO[bytes], blobs: Iterable[Blob]) -> None:
    file.write(MAGIC)
    clock = 0
    for blob in blobs:
        grain = read_trusted(blob.data)
        clock = max(clock + 1, grain.time_ms << 16)
        operation = _SUPERSEDE if blob.supersedes else _ADD
        file.write(_RECORD.pack(operation, clock, bytes.fromhex(grain.address), len(blob.data)))
        file.write(blob.data)


def read(file: IO[bytes]) -> Iterator[Blob | Deletion]:
    if (magic := file.read(4)) != MAGIC:
        raise damaged(f"this bundle starts {magic!r}, and only {MAGIC!r} is known")
    number = 0
    while first := file.read(1):
        where = f"record {number} (byte {file.tell() - 1})"
        operation, _, digest, size = _RECORD.unpack(first + exactly(file, _RECORD.size - 1, where))
        data = exactly(file, checked_size(size, where), where)
        if operation not in (_ADD, _SUPERSEDE, _FORGET):
            raise damaged(f"{where} has the unknown operation {operation}")
        if operation == _FORGET:
            yield Deletion(digest.hex())
        elif data:  # a grain that was forgotten later has no bytes
            yield Blob(data, where, digest.hex(), operation == _SUPERSEDE)
        number += 1
